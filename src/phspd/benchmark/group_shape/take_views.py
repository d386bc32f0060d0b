"""Pictures of a take's subject, with masks from its depth."""

from pathlib import Path

import cv2
import numpy as np

from phspd.annotation.evidence.observation import Observation as Sighting
from phspd.annotation.job import open_job
from phspd.annotation.settings import AnnotationSettings
from phspd.benchmark.group_shape.occlusion import lie_on
from phspd.benchmark.group_shape.proxy import Picture, found_keypoints, make_picture
from phspd.benchmark.tasks import ViewName
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera
from phspd.storage.take import Take

MOST_FRAMES = 8
_GAP_PIXELS = 4
"""Of a depth camera: the widest hole that is closed."""


def take_pictures(
    take: Take, view: ViewName, frames: range | None = None, gpu: bool | None = None
) -> dict[str, Picture]:
    """Every camera of that kind, at a few frames spread over the take or over `frames`."""
    pictures = {}
    with open_job(take, AnnotationSettings(frames=frames, gpu=gpu), Path()) as job:
        pictured = [frame for camera in take.rig.of_kind(view) for frame in take.frames_of(camera)]
        parts = np.array_split(job.frames[np.isin(job.frames, pictured)], MOST_FRAMES)
        for frame in (part[[len(part) // 2]] for part in parts if len(part)):
            (sighting,) = job.observer.observe(frame, job.new_source(), lambda seen: seen)
            for camera in take.rig.of_kind(view):
                if (picture := _picture(take, camera, sighting)) is not None:
                    pictures[f"{camera.name}/{frame[0]}"] = picture
    if not pictures:
        raise PhspdError(
            f"No {view} image of {take.path} shows a person that its depth shows too. Check it "
            "with `phspd info`, or choose other --frames."
        )
    return pictures


def _picture(take: Take, camera: Camera, sighting: Sighting) -> Picture | None:
    own = take.rig.sibling(camera, "depth")
    sources = [own] if own else take.rig.of_kind("depth")
    clouds = [found.points for c in sources for found in sighting.person(c).values()]
    try:
        image = take.read(camera, int(sighting.frames[0]))
    except UnreadableFrameError:
        return None
    mask = _covered(camera, np.concatenate([np.zeros((0, 3)), *clouds]), sources[0].K[0, 0])
    if not mask.any():
        return None
    seen = sighting.keypoints
    if camera.name in (names := [each.name for each in seen.cameras]):
        place = 0, names.index(camera.name)
        detected = np.column_stack([seen.pixels[place], seen.confidence[place]])
    else:
        detected = np.column_stack([camera.project(seen.fused[0])[0], seen.fused_confidence[0]])
    keypoints = found_keypoints(detected)
    return make_picture(camera, image, mask, keypoints) if lie_on(mask, keypoints).any() else None


def _covered(camera: Camera, points: np.ndarray, depth_focal: float) -> np.ndarray:
    """The pixels under the points, found on a grid no finer than the depth camera's."""
    size = np.array([camera.width, camera.height])
    coarse = np.rint(size * min(depth_focal / camera.K[0, 0], 1)).astype(int)
    pixels, depth = camera.project(points)
    cells = ((pixels[camera.contains(pixels) & (depth > 0)] + 0.5) * coarse / size).astype(int)
    hits = np.zeros(coarse[::-1], np.uint8)
    hits[cells[:, 1], cells[:, 0]] = 255
    closed = cv2.morphologyEx(hits, cv2.MORPH_CLOSE, np.ones((_GAP_PIXELS + 1,) * 2, np.uint8))
    return cv2.resize(closed, size.tolist()) > 127
