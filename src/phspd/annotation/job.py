"""One take, ready to be annotated: its frames, body, device and source of keypoints."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from phspd.annotation.checks.sanity import check_take
from phspd.annotation.evidence.observation import Observer
from phspd.annotation.keypoints.files import FileKeypoints
from phspd.annotation.settings import AnnotationSettings, Keypoints
from phspd.body.loading import load_body
from phspd.body.model import Body
from phspd.cores import choose_device, tensor_threads
from phspd.errors import PhspdError
from phspd.storage.summary import describe_ranges, frame_ranges
from phspd.storage.take import Take


@dataclass
class Job:
    take: Take
    settings: AnnotationSettings
    frames: np.ndarray
    body: Body
    device: torch.device
    keypoints: Keypoints
    new_source: Callable[[], Any]
    """A source follows the subject forwards, so each pass over the take needs its own."""
    pool: Executor
    observer: Observer
    notes: list[str] = field(default_factory=list)


@contextmanager
def open_job(take: Take, settings: AnnotationSettings, cache: Path) -> Iterator[Job]:
    """Refuse what cannot be annotated. Live OpenPose keeps its detections in `cache`."""
    frames = _chosen_frames(take, settings.frames)
    body, device = load_body(settings.body), choose_device(settings.gpu)
    has_files = any(take.keypoint_files(camera) for camera in take.rig.cameras)
    kind = settings.keypoints or ("files" if has_files else "depth")
    with ExitStack() as stack:
        pool = stack.enter_context(tensor_threads())
        stack.enter_context(torch.no_grad())
        observer = Observer(take, pool)

        def new_source() -> Any:
            if kind == "files":
                return FileKeypoints(take)
            if kind == "openpose":
                from phspd.annotation.keypoints.openpose_live import LiveKeypoints

                # OpenPose fills a GPU's memory, so the last pass's must stop first.
                sources.close()
                return sources.enter_context(
                    closing(LiveKeypoints(take, cache, settings.openpose_models))
                )
            from phspd.annotation.depth_keypoints.source import DepthKeypoints

            return DepthKeypoints(take.rig, device)

        sources = stack.enter_context(ExitStack())
        notes = check_take(take, new_source(), frames)
        yield Job(take, settings, frames, body, device, kind, new_source, pool, observer, notes)


def _chosen_frames(take: Take, wanted: range | None) -> np.ndarray:
    depth_frames = [take.frames_of(camera) for camera in take.rig.of_kind("depth")]
    if not any(map(len, depth_frames)):
        raise PhspdError(
            f"{take.path} has no depth images for these devices, and annotation needs them. "
            "Check the take with `phspd info`."
        )
    frames = take.frames
    if wanted is not None:
        frames = frames[(frames >= wanted.start) & (frames < wanted.stop)]
    if not len(frames):
        raise PhspdError(
            f"{take.path} has no frame in the range given. Choose --frames among "
            f"{describe_ranges(frame_ranges(take.frames))}."
        )
    return frames
