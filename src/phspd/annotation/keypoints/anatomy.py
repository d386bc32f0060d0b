"""What is known of any adult's keypoints, whatever the body model."""

import numpy as np

from phspd.body.skeleton import KEYPOINT_NAMES, mirrored_order

KEYPOINT_COUNT = len(KEYPOINT_NAMES)
TWIN = np.array(mirrored_order(KEYPOINT_NAMES))
"""For each keypoint, the same one on the other side."""

_PARTS = tuple(name.removeprefix("left_").removeprefix("right_") for name in KEYPOINT_NAMES)


def keypoints_of(*parts: str) -> np.ndarray:
    """(K,) true for these parts, on both sides."""
    return np.isin(_PARTS, parts)


def keypoint_pairs(start: str, end: str) -> list[tuple[int, int]]:
    """The indices of two parts, once for each side of the body that has them."""
    names = [
        [part if part in KEYPOINT_NAMES else f"{side}_{part}" for part in (start, end)]
        for side in ("left", "right")
    ]
    return sorted({(KEYPOINT_NAMES.index(a), KEYPOINT_NAMES.index(b)) for a, b in names})


_DEPTH_UNDER_SURFACE = {
    "nose": 0.005, "eye": 0.01, "ear": 0.015, "head_top": 0.03, "neck": 0.08, "shoulder": 0.065,
    "elbow": 0.045, "wrist": 0.03, "hand": 0.015, "mid_hip": 0.11, "hip": 0.1, "knee": 0.06,
    "ankle": 0.05, "heel": 0.02, "big_toe": 0.015, "small_toe": 0.015,
}  # fmt: skip
DEPTH_UNDER_SURFACE = np.array([_DEPTH_UNDER_SURFACE[part] for part in _PARTS])
"""(K,) metres from the clothed surface that a camera sees to the keypoint behind it."""

_LONGEST = {
    ("neck", "shoulder"): 0.35, ("shoulder", "elbow"): 0.48, ("elbow", "wrist"): 0.44,
    ("wrist", "hand"): 0.28, ("mid_hip", "hip"): 0.28, ("hip", "knee"): 0.66,
    ("knee", "ankle"): 0.64, ("ankle", "heel"): 0.24, ("ankle", "big_toe"): 0.36,
    ("ankle", "small_toe"): 0.36, ("shoulder", "hip"): 0.85, ("neck", "mid_hip"): 0.85,
    ("shoulder", "nose"): 0.55, ("nose", "eye"): 0.18, ("nose", "ear"): 0.28,
    ("nose", "head_top"): 0.36,
}  # fmt: skip
BONES = np.array([pair for parts in _LONGEST for pair in keypoint_pairs(*parts)])
"""(N, 2) keypoints that stay close together, the one nearer to the torso first."""
LONGEST_BONES = np.array([most for p, most in _LONGEST.items() for _ in keypoint_pairs(*p)])
"""(N,) metres that the tallest person's bones do not exceed, a detector's scatter included."""


def mean_of_known(points: np.ndarray, axis: int) -> np.ndarray:
    """`np.nanmean` that is silent, and NaN, where nothing is known."""
    known = np.isfinite(points)
    count = known.sum(axis)
    return np.where(known, points, 0).sum(axis) / np.where(count > 0, count, np.nan)
