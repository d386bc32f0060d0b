"""COCO keypoints: the body as each colour and polarization camera saw it, in pixels."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from phspd.annotation.export.source import Source, batches
from phspd.body.skeleton import KEYPOINT_NAMES
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.files import write_text
from phspd.geometry.camera import Camera
from phspd.geometry.raster import Window, render_depth
from phspd.storage.images import write_image
from phspd.storage.openpose import COCO_17_NAMES

SKELETON = [
    [16, 14], [14, 12], [17, 15], [15, 13], [12, 13], [6, 12], [7, 13], [6, 7], [6, 8], [7, 9],
    [8, 10], [9, 11], [2, 3], [1, 2], [1, 3], [2, 4], [3, 5], [4, 6], [5, 7],
]  # fmt: skip
UNDER_SKIN_M = np.repeat([0.03, 0.14, 0.09, 0.07, 0.2, 0.11, 0.11], [5, 2, 2, 2, 2, 2, 2])
"""How far behind the nearest surface each keypoint can be and still be in view."""
OUT_OF_VIEW, HIDDEN, VISIBLE = 0, 1, 2
OUTLINE_FOCAL_PX = 400.0
"""Outlines are drawn at about this focal length, where a pixel is under a centimetre."""


def write(source: Source, out: Path) -> None:
    take, accepted = source.take, source.accepted.frame
    cameras = [camera for camera in take.rig.cameras if camera.kind in ("color", "polarization")]
    frames = {camera: np.intersect1d(take.frames_of(camera), accepted) for camera in cameras}
    total = sum(map(len, frames.values()))
    if not total:
        raise PhspdError(f"{take.path} has no colour or polarization image of an accepted frame.")
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    in_place = any(take.image_file(c, int(f[0])) for c, f in frames.items() if len(f))
    folder = take.path if in_place else out.with_name(f"{out.stem}_images")
    with source.progress(total) as advance:
        for camera in cameras:
            for frame, person in _people(source, camera, frames[camera]):
                advance(1)
                with suppress(UnreadableFrameError):  # counted in the note below
                    name = _image_file(source, camera, frame, folder).relative_to(folder).as_posix()
                    number, (height, width) = len(images) + 1, camera.image_shape
                    image = {"id": number, "file_name": name, "width": width, "height": height}
                    images.append(image | {"camera": camera.name, "frame": frame})
                    if person is not None:
                        annotations.append({"id": number, "image_id": number, **person})
    category = {"id": 1, "name": "person", "supercategory": "person"}
    content = {
        "info": {"description": f"Model-labelled keypoints of {take.name}"},
        "licenses": [],
        "categories": [category | {"keypoints": COCO_17_NAMES, "skeleton": SKELETON}],
        "images": images,
        "annotations": annotations,
    }
    write_text(out, json.dumps(content))
    source.notes.append(f"Its {len(images)} file names are relative to {folder}.")
    if len(images) < total:
        source.notes.append(f"{total - len(images)} damaged images are left out.")
    source.note_gaps("are left out")


def _image_file(source: Source, camera: Camera, frame: int, folder: Path) -> Path:
    """The take's own file, or a copy for a take whose images are packed or mirrored."""
    if own := source.take.image_file(camera, frame):
        return own
    path = folder / camera.name / f"{frame:06d}{'.jpg' if camera.kind == 'color' else '.png'}"
    write_image(path, source.take.read(camera, frame))
    return path


def _people(
    source: Source, camera: Camera, frames: np.ndarray
) -> Iterator[tuple[int, dict[str, Any] | None]]:
    if not len(frames):
        return
    clip, faces = source.as_seen_by(camera, frames), source.body.faces.int().numpy()
    keypoints = clip.keypoints()[:, [KEYPOINT_NAMES.index(name) for name in COCO_17_NAMES]]
    stored = _resized(camera, camera.image_shape[1] / camera.width)
    small = _resized(camera, min(1.0, OUTLINE_FOCAL_PX / camera.K[0, 0]))
    for rows in batches(len(frames)):
        meshes = clip.vertices(rows, clothed=True)
        for frame, vertices, points in zip(frames[rows], meshes, keypoints[rows], strict=True):
            yield int(frame), _person(stored, small, vertices, faces, points)


def _person(
    camera: Camera, small: Camera, vertices: np.ndarray, faces: np.ndarray, keypoints: np.ndarray
) -> dict[str, Any] | None:
    outline, distance = camera.project(vertices)
    outline = outline[camera.contains(outline) & (distance > 0)]
    if not len(outline):
        return None
    window = Window.around(small, vertices)
    surface = render_depth(small, vertices, faces, window)
    pixels, depth = camera.project(keypoints)
    inside = camera.contains(pixels) & (depth > 0)
    cells = small.project(keypoints)[0].round() - (window.left, window.top)
    columns, rows = cells.clip(0, (window.width - 1, window.height - 1)).astype(int).T
    covered = (surface[rows, columns] > 0) & (depth - surface[rows, columns] > UNDER_SKIN_M)
    flags = np.where(inside, np.where(covered, HIDDEN, VISIBLE), OUT_OF_VIEW).tolist()
    places = np.where(inside[:, None], pixels.clip(0), 0).astype(float).round(2).tolist()
    # A box runs along the edges of pixels, whose centres are at integers.
    low, high = (
        np.array([edge(axis) for axis in outline.T], float) + 0.5 for edge in (np.min, np.max)
    )
    return {
        "category_id": 1,
        "iscrowd": 0,
        "bbox": np.append(low, high - low).round(2).tolist(),
        "area": round(np.count_nonzero(surface) * float(camera.K[0, 0] / small.K[0, 0]) ** 2),
        "num_keypoints": int(inside.sum()),
        "keypoints": [v for place, flag in zip(places, flags, strict=True) for v in (*place, flag)],
    }


def _resized(camera: Camera, scale: float) -> Camera:
    width, height = (int(np.ceil(scale * side)) for side in (camera.width, camera.height))
    return camera.scaled(scale, width, height)
