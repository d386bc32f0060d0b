"""What every source of keypoints gives the recipes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from phspd.geometry.camera import Camera

DepthFrame = Mapping[str, np.ndarray]
"""One frame's depth images in metres by camera name, without the views that it lacks."""
Detections = Sequence[Sequence[np.ndarray]]
"""For each camera, for each frame, (people, K, 3): x, y and confidence."""


@dataclass(frozen=True)
class SubjectKeypoints:
    """The subject's K `KEYPOINT_NAMES` in T frames as C cameras saw them, with swaps undone."""

    cameras: tuple[Camera, ...]
    pixels: np.ndarray
    """(T, C, K, 2)"""
    confidence: np.ndarray
    """(T, C, K) from 0 to 1; 0 where the keypoint was not found or was ruled out."""
    lifted: np.ndarray
    """(T, C, K, 3) world points from each view's own depth; NaN where it has none."""
    fused: np.ndarray
    """(T, K, 3) world points from all views together; NaN where unknown."""
    fused_confidence: np.ndarray
    """(T, K) from 0 to 1."""


class KeypointSource(Protocol):
    def detect(self, frames: np.ndarray, depths: list[DepthFrame]) -> SubjectKeypoints:
        """Follow the subject through the next few frames. Calls come in frame order."""
        ...


class Detector(Protocol):
    """What `sanity.check_take` needs of a source, since the rig may be wrong."""

    cameras: tuple[Camera, ...]

    def detections(self, frames: np.ndarray, depths: list[DepthFrame]) -> Detections:
        """Everybody in each view, from that view alone. Frames come in any order."""
        ...
