"""Keypoints from the OpenPose files that come with a take."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from phspd.annotation.keypoints.source import DepthFrame, Detections, SubjectKeypoints
from phspd.annotation.keypoints.subject import SubjectTracker
from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera
from phspd.storage.openpose import no_people
from phspd.storage.take import Take


class ImageKeypoints(ABC):
    """A `KeypointSource` over any detector that finds 2D skeletons in single images."""

    def __init__(self, take: Take, cameras: Sequence[Camera]):
        self.take = take
        self.cameras = tuple(cameras)
        self.problems: list[str] = []
        """One message for each view of a frame that was lost to a damaged file."""
        self._named: set[str] = set()
        self._tracker = SubjectTracker(take.rig, cameras)

    @abstractmethod
    def people_in(self, camera: Camera, frame: int) -> np.ndarray:
        """(people, K, 3): x, y and confidence of everybody in one image."""

    def detections(self, frames: np.ndarray, depths: list[DepthFrame]) -> Detections:
        """Everybody in every view. Unlike `detect`, this takes any frames in any order."""
        return [[self.people_in(camera, int(frame)) for frame in frames] for camera in self.cameras]

    def detect(self, frames: np.ndarray, depths: list[DepthFrame]) -> SubjectKeypoints:
        return self._tracker.follow(frames, self.detections(frames, depths), depths)

    def _lose_view(self, error: PhspdError) -> np.ndarray:
        if str(error) not in self._named:
            self._named.add(str(error))
            self.problems.append(str(error))
        return no_people()


class FileKeypoints(ImageKeypoints):
    def __init__(self, take: Take):
        cameras = [camera for camera in take.rig.cameras if take.keypoint_files(camera)]
        if not cameras:
            raise PhspdError(
                f"{take.path} has no keypoint files for these cameras. Put OpenPose's output in "
                "keypoints/<camera>/, or use --keypoints depth."
            )
        super().__init__(take, cameras)

    def people_in(self, camera: Camera, frame: int) -> np.ndarray:
        try:
            return self.take.keypoints(camera, frame)
        except UnreadableFrameError as error:
            return self._lose_view(error)
