"""The space that a person may fill, judged from whichever of their keypoints are known."""

from dataclasses import dataclass

import numpy as np

from phspd.annotation.keypoints.anatomy import keypoint_pairs, keypoints_of, mean_of_known
from phspd.body.skeleton import KEYPOINT_NAMES
from phspd.geometry.camera import Camera

# From, to and the keypoint after; then the radius with clothes and a detector's scatter, the
# greatest length, and how far the body goes on past "to".
_SEGMENTS = (
    ("neck", "mid_hip", "mid_hip", 0.20, 0.8, 0.8),
    ("shoulder", "hip", "hip", 0.15, 0.0, 0.0),
    ("neck", "shoulder", "shoulder", 0.12, 0.0, 0.0),
    ("mid_hip", "hip", "hip", 0.16, 0.0, 0.0),
    ("neck", "head_top", "head_top", 0.15, 0.42, 0.0),
    ("shoulder", "elbow", "wrist", 0.10, 0.4, 0.5),
    ("elbow", "wrist", "hand", 0.08, 0.35, 0.2),
    ("wrist", "hand", "hand", 0.085, 0.25, 0.0),
    ("hip", "knee", "ankle", 0.135, 0.55, 0.6),
    ("knee", "ankle", "big_toe", 0.10, 0.5, 0.2),
    ("ankle", "big_toe", "big_toe", 0.085, 0.27, 0.0),
)
_ENDS = np.array([pair for row in _SEGMENTS for pair in keypoint_pairs(row[0], row[1])])
_NEXT = np.array([pair[1] for row in _SEGMENTS for pair in keypoint_pairs(row[0], row[2])])
_RADII, _LENGTHS, _BEYOND = np.array(
    [row[3:] for row in _SEGMENTS for _ in keypoint_pairs(row[0], row[1])]
).T
_MID_HIP, _HEAD = KEYPOINT_NAMES.index("mid_hip"), KEYPOINT_NAMES.index("head_top")
_GIRDLES = (keypoints_of("neck", "shoulder"), keypoints_of("mid_hip", "hip"))
_FACE = keypoints_of("nose", "eye", "ear", "head_top")
_ELBOWS, _WRISTS = np.array(keypoint_pairs("elbow", "wrist")).T
_HANDS = np.array(keypoint_pairs("wrist", "hand"))[:, 1]


@dataclass(frozen=True)
class Capsules:
    """For T skeletons, in the frame of their keypoints. What is unknown is NaN."""

    segments: np.ndarray
    """(T, N, 7): two ends and a radius. A keypoint on its own is a segment of no length."""
    reaches: np.ndarray
    """(T, N, 4): the centre and radius of a ball that holds a part whose keypoints are unknown."""
    hips: np.ndarray
    """(T, 3)"""

    @classmethod
    def around(cls, keypoints: np.ndarray) -> "Capsules":
        keypoints = _completed(keypoints)
        start, end, after = (keypoints[:, index] for index in (*_ENDS.T, _NEXT))
        has_start, has_end = np.isfinite(start[..., :1]), np.isfinite(end[..., :1])
        start, end = np.where(has_start, start, end), np.where(has_end, end, start)
        radii = np.broadcast_to(_RADII[:, None], has_start.shape)
        reach = _LENGTHS[:, None] + _BEYOND[:, None] * (has_start & np.isnan(after[..., :1]))
        reaches = np.dstack([start, np.where(has_start != has_end, reach, np.nan)])
        segments = np.dstack([start, end, radii])
        return cls(*map(np.ascontiguousarray, (segments, reaches, keypoints[:, _MID_HIP])))

    def boxes(self, camera: Camera) -> np.ndarray:
        """(T, N, 4) left, top, right and bottom of the pixels that each segment may cover.

        The capsules are in the camera's frame. The boxes keep one pixel from the image's edge.
        """
        ends, radii = np.stack([self.segments[..., :3], self.segments[..., 3:6]]), _RADII[:, None]
        z = np.maximum(ends[..., 2:], radii + 0.05)
        plane = ends[..., :2] / z
        margin = radii / (z - radii) * np.sqrt(1 + plane * plane)
        low, high = (plane - margin).min(0), (plane + margin).max(0)
        corners = [*camera.image_plane_to_pixels(*low.T), *camera.image_plane_to_pixels(*high.T)]
        boxes = np.nan_to_num(np.array(corners).T + np.array([0, 0, 2, 2]))
        return boxes.clip(1, [camera.width - 1, camera.height - 1] * 2).astype(np.int64, order="C")


def _completed(keypoints: np.ndarray) -> np.ndarray:
    """Fill in what detectors often lack, with the middle of the face in the head top's place."""
    keypoints, missing = keypoints.copy(), np.isnan(keypoints[..., :1])
    for girdle in _GIRDLES:
        middle = mean_of_known(keypoints[:, girdle], 1)[:, None]
        np.copyto(keypoints, middle, where=missing & girdle[:, None])
    keypoints[:, _HEAD] = mean_of_known(keypoints[:, _FACE], 1)
    straight_on = 1.45 * keypoints[:, _WRISTS] - 0.45 * keypoints[:, _ELBOWS]
    keypoints[:, _HANDS] = np.where(missing[:, _HANDS], straight_on, keypoints[:, _HANDS])
    return keypoints
