"""An MP4 of the body over each device's images, at the take's frame rate."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from phspd.annotation.export.clip import Clip
from phspd.annotation.export.source import Source, batches
from phspd.annotation.pictures import draw_views
from phspd.cores import tensor_threads
from phspd.errors import PhspdError
from phspd.files import atomic_path
from phspd.geometry.camera import Camera
from phspd.storage.labels import Labels

FRAMING_POSES = 100
FRAMING_SECONDS = 1.5
"""The close-ups follow the body, smoothed over this long so that they do not shake."""
WARNING_COLOR = (220, 30, 30)


def write(source: Source, out: Path) -> None:
    sheets = _sheets(source)
    with atomic_path(out) as partial, av.open(str(partial), "w", format="mp4") as container:
        rate = Fraction(source.rate).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "20"})
        for number, sheet in enumerate(sheets):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = sheet.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(sheet, format="rgb24")))
        container.mux(stream.encode())
    source.note_gaps("are marked in red")


def _sheets(source: Source) -> Iterator[np.ndarray]:
    take, cameras, faces = source.take, _cameras(source), source.body.faces.int().numpy()
    labels = source.labels.select(np.isfinite(source.labels.joints).all(axis=(1, 2)))
    if not len(labels):
        raise PhspdError(f"{source.path} has no body to draw. See why in quality.csv.")
    as_fitted, (centres, reach) = Clip.of(source.body, labels), _framing(source, labels)
    row_of = {frame: row for row, frame in enumerate(labels.frame.tolist())}

    def draw(frame: int, centre: np.ndarray, *seen: np.ndarray) -> np.ndarray:
        body: np.ndarray | dict[str, np.ndarray]
        row, warning = row_of.get(frame), None
        if row is None:
            body, warning = np.full((len(source.body.mesh.template), 3), np.nan), "no label"
        elif not labels.accepted[row]:
            body, warning = as_fitted.vertices(slice(row, row + 1))[0], "rejected"
        else:
            body = {camera.name: mesh for camera, mesh in zip(cameras, seen, strict=True)}
        sheet = draw_views(take, frame, body, faces, cameras, centre + reach)
        return sheet if warning is None else _marked(sheet, warning)

    with source.progress(len(source.rows)) as advance, tensor_threads() as pool:
        for rows in batches(len(source.rows)):
            frames, timed = source.rows[rows], cameras if labels.accepted.any() else []
            meshes = [source.as_seen_by(camera, frames).vertices(slice(None)) for camera in timed]
            yield from pool.map(draw, frames.tolist(), centres[rows], *meshes)
            advance(len(frames))


def _cameras(source: Source) -> list[Camera]:
    """For each device, the most telling camera among those that have most of the frames."""
    take = source.take
    best: dict[str, Camera] = {}
    for kind in ("polarization", "color", "infrared", "depth"):
        for camera in take.rig.of_kind(kind):
            if np.isin(source.rows, take.frames_of(camera)).mean() >= 0.5:
                best.setdefault(camera.device, camera)
    if not best:
        raise PhspdError(
            f"{take.path} lacks the labelled frames. Give their take with --from TAKE."
        )
    return list(best.values())


def _framing(source: Source, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """The body's smoothed centre in each row, and (N, 3) places around it that the body reaches."""
    trusted = labels.select(labels.accepted) if labels.accepted.any() else labels
    joints = trusted.joints[np.searchsorted(trusted.frame, source.rows).clip(max=len(trusted) - 1)]
    middle = (joints.min(axis=1) + joints.max(axis=1)) / 2
    centre = gaussian_filter1d(middle, FRAMING_SECONDS * source.rate / 6, axis=0, mode="nearest")
    reach = (joints - centre[:, None])[:: len(joints) // FRAMING_POSES + 1]
    return centre, reach.reshape(-1, 3)


def _marked(sheet: np.ndarray, warning: str) -> np.ndarray:
    sheet[-30:] = WARNING_COLOR
    corner = (8, len(sheet) - 9)
    cv2.putText(sheet, warning, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255,) * 3, 2, cv2.LINE_AA)
    return sheet
