"""From a detector's skeletons of everybody in each view to the subject's keypoints."""

from collections.abc import Sequence

import numpy as np

from phspd.annotation.keypoints.fusion import judge_views
from phspd.annotation.keypoints.lifting import Sightings, lift_keypoints
from phspd.annotation.keypoints.people import Midlines, find_people
from phspd.annotation.keypoints.sides import SideSorter
from phspd.annotation.keypoints.source import DepthFrame, Detections, SubjectKeypoints
from phspd.annotation.keypoints.subject_choice import SubjectChooser
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig

MIN_CONFIDENCE = 0.1
MIN_KEYPOINTS = 4
MOST_PEOPLE = 8
"""In one view. Beyond this the smallest and faintest skeletons are ignored."""


def depth_camera_of(rig: Rig, camera: Camera) -> Camera | None:
    return camera if camera.kind == "depth" else rig.sibling(camera, "depth")


class SubjectTracker:
    """Follows one person past bystanders, misses and left/right swaps, a few frames at a time."""

    def __init__(self, rig: Rig, cameras: Sequence[Camera]):
        self.cameras = tuple(cameras)
        self._rig = rig
        self._origins = np.array([camera.position for camera in cameras])
        self._chooser = SubjectChooser(cameras)
        self._sides = SideSorter(self._origins)

    def follow(
        self, frames: np.ndarray, detections: Detections, depths: list[DepthFrame]
    ) -> SubjectKeypoints:
        return self.follow_sightings(
            frames, *lift_views(self._rig, self.cameras, detections, depths)
        )

    def follow_sightings(
        self, frames: np.ndarray, everybody: Sightings, frame_index: np.ndarray, view: np.ndarray
    ) -> SubjectKeypoints:
        """The same from N lifted skeletons, each with its index into `frames` and `cameras`."""
        times = np.asarray(frames) / self._rig.fps
        midlines = Midlines.of(everybody, view, self._origins)
        in_frame = [np.flatnonzero(frame_index == t) for t in range(len(times))]
        people = [find_people(midlines[skeletons]) for skeletons in in_frame]
        chosen = np.full((len(times), len(self.cameras)), -1)
        for t, subject in enumerate(self._chooser.choose(times, people)):
            if subject is not None:
                skeletons = in_frame[t][subject.skeletons]
                chosen[t, view[skeletons]] = skeletons
        views = Sightings.concatenate([everybody, Sightings.nobody()])[chosen]
        return judge_views(self.cameras, *self._sides.sort(times, views))


def lift_views(
    rig: Rig, cameras: Sequence[Camera], detections: Detections, depths: list[DepthFrame]
) -> tuple[Sightings, np.ndarray, np.ndarray]:
    """All N skeletons, each with its index into `depths` and into `cameras`."""
    parts, frame_index = [], []
    for camera, found in zip(cameras, detections, strict=True):
        skeletons = [usable_skeletons(people) for people in found]
        index = np.repeat(np.arange(len(depths)), [len(people) for people in skeletons])
        sensor = depth_camera_of(rig, camera)
        images = [depths[t].get(sensor.name) if sensor else None for t in index]
        parts.append(lift_keypoints(camera, np.concatenate(skeletons), sensor, images))
        frame_index.append(index)
    view = np.repeat(np.arange(len(cameras)), [len(index) for index in frame_index])
    return Sightings.concatenate(parts), np.concatenate(frame_index), view


def usable_skeletons(people: np.ndarray) -> np.ndarray:
    """(people, K, 3) without faint keypoints, fragments of skeletons, or the back of a crowd."""
    found = (people[..., 2] >= MIN_CONFIDENCE) & np.isfinite(people).all(-1)
    people = np.where(found[..., None], people, 0)[found.sum(-1) >= MIN_KEYPOINTS]
    people[..., 2] = np.minimum(people[..., 2], 1)
    if len(people) > MOST_PEOPLE:
        size = np.array([np.ptp(p[p[:, 2] > 0, :2], axis=0).max() for p in people])
        people = people[np.argsort(-size * people[..., 2].sum(-1))[:MOST_PEOPLE]]
    return people
