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
    """In the frame of the keypoints that they were made from."""

    segments: np.ndarray
    """(N, 7): two ends and a radius. A keypoint on its own is a segment of no length."""
    reaches: np.ndarray
    """(M, 4): the centre and radius of a ball that holds a part whose keypoints are unknown."""
    hips: np.ndarray
    """(3,), or NaN."""

    @classmethod
    def around(cls, keypoints: np.ndarray) -> "Capsules":
        keypoints = _completed(keypoints)
        ends = keypoints[_ENDS]
        known = np.isfinite(ends[..., 0])
        ends = np.where(known[..., None], ends, ends[:, ::-1])
        segments = np.column_stack([ends.reshape(-1, 6), _RADII])[known.any(1)]
        reach = _LENGTHS + _BEYOND * (known[:, 0] & np.isnan(keypoints[_NEXT, 0]))
        reaches = np.column_stack([ends[:, 0], reach])[known[:, 0] != known[:, 1]]
        return cls(segments, reaches, keypoints[_MID_HIP])

    def boxes(self, camera: Camera) -> np.ndarray:
        """(N, 4) left, top, right and bottom of the pixels that each segment may cover.

        The capsules are in the camera's frame. The boxes keep one pixel from the image's edge.
        """
        ends, radii = self.segments[:, :6].reshape(-1, 2, 3), self.segments[:, 6, None, None]
        z = np.maximum(ends[..., 2:], radii + 0.05)
        plane = ends[..., :2] / z
        margin = radii / (z - radii) * np.sqrt(1 + plane * plane)
        low, high = (plane - margin).min(1), (plane + margin).max(1)
        corners = [*camera.image_plane_to_pixels(*low.T), *camera.image_plane_to_pixels(*high.T)]
        boxes = np.array(corners).T + np.array([0, 0, 2, 2])
        return boxes.clip(1, [camera.width - 1, camera.height - 1] * 2).astype(np.int64, order="C")


def _completed(keypoints: np.ndarray) -> np.ndarray:
    """Fill in what detectors often lack, with the middle of the face in the head top's place."""
    keypoints = keypoints.copy()
    missing = np.isnan(keypoints[:, 0])
    for girdle in _GIRDLES:
        if (gaps := girdle & missing).any():
            keypoints[gaps] = mean_of_known(keypoints[girdle], 0)
    keypoints[_HEAD] = mean_of_known(keypoints[_FACE], 0)
    straight_on = 1.45 * keypoints[_WRISTS] - 0.45 * keypoints[_ELBOWS]
    keypoints[_HANDS] = np.where(missing[_HANDS, None], straight_on, keypoints[_HANDS])
    return keypoints
