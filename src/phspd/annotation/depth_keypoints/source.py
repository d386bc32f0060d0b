"""The subject's keypoints from depth alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from phspd.annotation.depth_keypoints.fusion import confidence_of, fuse
from phspd.annotation.depth_keypoints.search import Searcher
from phspd.annotation.depth_keypoints.tracking import DepthTracker
from phspd.annotation.depth_keypoints.views import Viewer
from phspd.annotation.keypoints.anatomy import KEYPOINT_COUNT
from phspd.annotation.keypoints.people import aim_point
from phspd.annotation.keypoints.source import DepthFrame, Detections, SubjectKeypoints
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.learning.depth_net import WEIGHTS_PATH


class DepthKeypoints:
    """A `KeypointSource` that needs no colour, no files and no frames of the empty room."""

    def __init__(self, rig: Rig, device: torch.device | str = "cpu", weights: Path = WEIGHTS_PATH):
        self.cameras = rig.of_kind("depth")
        if not self.cameras:
            raise PhspdError("Keypoints from depth need a depth camera, and the rig has none.")
        self._fps = rig.fps
        self._viewer = Viewer(self.cameras, torch.device(device), weights)
        self._tracker = DepthTracker(self._viewer)
        alone = [replace(camera, T_camera_world=np.eye(4)) for camera in self.cameras]
        self._each_alone = [
            (c, Searcher(Viewer([c], torch.device(device), weights))) for c in alone
        ]

    @property
    def up(self) -> np.ndarray | None:
        """The world's up within a few degrees, once somebody has been seen."""
        return self._tracker.up

    def detect(self, frames: np.ndarray, depths: list[DepthFrame]) -> SubjectKeypoints:
        """Follow the subject through the next few frames. Calls come in frame order."""
        looks = self._tracker.follow(np.asarray(frames) / self._fps, depths)
        lifted, error, fused, fused_error = fuse(self._viewer.origins, looks)
        known = np.nan_to_num(lifted)
        pixels = [camera.project(known[:, c])[0] for c, camera in enumerate(self.cameras)]
        return SubjectKeypoints(
            cameras=self.cameras,
            pixels=np.stack(pixels, axis=1) * np.isfinite(error)[..., None],
            confidence=confidence_of(error),
            lifted=lifted,
            fused=fused,
            fused_confidence=confidence_of(fused_error),
        )

    def detections(self, frames: np.ndarray, depths: list[DepthFrame]) -> Detections:
        """Everybody whom each camera sees by itself, whatever its pose. This is much slower."""
        return [[_people_in(frame, *view) for frame in depths] for view in self._each_alone]


def _people_in(frame: DepthFrame, camera: Camera, searcher: Searcher) -> np.ndarray:
    people = [np.zeros((0, KEYPOINT_COUNT, 3))]
    for person in searcher.everybody(frame, aim_point([camera])):
        pixels, _ = camera.project(person.looks.points[0])
        confidence = confidence_of(person.looks.sigma[0, ..., 0]) * camera.contains(pixels)
        people.append(np.dstack([pixels, confidence]))
    return np.concatenate(people)
