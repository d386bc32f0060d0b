"""What a take holds, found without decoding any image."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from phspd.geometry.camera import Camera
from phspd.storage.take import Take


def summarise_take(take: Take) -> dict[str, Any]:
    """Plain values, ready for JSON. A camera's `missing` frames are those that another has."""
    frames = take.frames
    first, last = frames[[0, -1]].tolist() if len(frames) else (None, None)
    span = np.ptp(take.label_times(frames[[0, -1]])) + 1 / take.rig.fps if len(frames) else 0.0
    return {
        "name": take.name,
        "path": str(take.path),
        "calibrated": take.rig.calibrated,
        "fps": take.rig.fps,
        "frames": len(frames),
        "first_frame": first,
        "last_frame": last,
        "gaps": [[a[1], b[0]] for a, b in pairwise(frame_ranges(frames))],
        "seconds": round(float(span), 3),
        "gap_reasons": [
            {"camera": camera, "frames": [lost.start, lost.stop], "reason": reason}
            for camera, lost, reason in take.gaps()
        ],
        "metadata": take.metadata,
        "cameras": [_summarise_camera(take, camera) for camera in take.rig.cameras],
    }


def describe_gaps(summary: dict[str, Any]) -> list[str]:
    """One line for each camera and reason."""
    runs = defaultdict(list)
    for gap in summary["gap_reasons"]:
        runs[gap["camera"], gap["reason"]].append(gap["frames"])
    return [f"{name} lacks {describe_ranges(lost)}: {why}" for (name, why), lost in runs.items()]


def frame_ranges(frames: np.ndarray) -> list[list[int]]:
    """Sorted frame numbers as half-open [start, stop] runs."""
    starts = np.diff(frames, prepend=-2) != 1
    ends = np.diff(frames, append=-2) != 1
    return np.column_stack([frames[starts], frames[ends] + 1]).tolist()


def describe_ranges(ranges: list[list[int]], limit: int = 6) -> str:
    """Half-open runs as people read them: `3, 7-9`."""
    shown = [str(a) if b == a + 1 else f"{a}-{b - 1}" for a, b in ranges[:limit]]
    return ", ".join(shown) + (", ..." if len(ranges) > limit else "")


def _summarise_camera(take: Take, camera: Camera) -> dict[str, Any]:
    frames = take.frames_of(camera)
    streams_events = camera.kind == "event" and not any(
        g.camera == camera.name for g in take.gaps()
    )
    missing = (
        frames[:0] if streams_events else np.setdiff1d(take.frames, frames, assume_unique=True)
    )
    keypoints = len(take.keypoint_files(camera))
    return {
        "name": camera.name,
        "kind": camera.kind,
        "device": camera.device,
        "width": camera.width,
        "height": camera.height,
        "frames": len(frames),
        "missing": len(missing),
        "missing_frames": frame_ranges(missing),
        "timestamps": len(take.timestamps(camera)),
        "keypoints": keypoints,
        "keypoint_layout": take.keypoint_layout(camera) if keypoints else None,
        "position": camera.position.round(4).tolist() if take.rig.calibrated else None,
    }
