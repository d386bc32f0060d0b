"""Undo a detector's left/right swaps: of the whole body, of a limb, or of one part of a limb."""

import numpy as np

from phspd.annotation.keypoints.anatomy import KEYPOINT_COUNT, TWIN, keypoints_of
from phspd.annotation.keypoints.fusion import agreement, crossings, found_rays, fuse_points
from phspd.annotation.keypoints.lifting import Sightings
from phspd.geometry.triangulation import length

_PARTS = np.array(
    [
        keypoints_of("eye", "ear"),
        keypoints_of("shoulder"),
        keypoints_of("elbow"),
        keypoints_of("wrist", "hand"),
        keypoints_of("hip"),
        keypoints_of("knee"),
        keypoints_of("ankle", "heel", "big_toe", "small_toe"),
    ],
    dtype=float,
)
"""(7, K) keypoints that are only ever swapped together."""
_LEVELS = (np.array([0] * 7), np.array([0, 1, 1, 1, 2, 2, 2]), np.arange(7))
"""The parts grouped as a body, as limbs and singly. Each level starts from the one before."""
SWAP_COST = 0.4
"""The agreement that calling a group swapped must gain, in confident keypoints."""
JUMP_M = 0.12
MOST_JUMP_VOTES = 2.0
"""A part that leaps by `JUMP_M` weighs as two views' votes. The cap lets them mend a bad start."""
MEMORY_S = 0.3


class SideSorter:
    """Makes the views agree on sides, then names the sides by their vote and by continuity."""

    def __init__(self, origins: np.ndarray):
        self._origins = origins
        self._last = np.full((1, KEYPOINT_COUNT, 3), np.nan)
        self._last_time = -np.inf
        self._margins = np.zeros(len(_PARTS))

    def sort(self, times: np.ndarray, views: Sightings) -> tuple[Sightings, np.ndarray]:
        """The next (T, C, K) sightings with their swaps undone, and the (T, K, 3) fused points."""
        swapped = _swaps_between_views(self._origins, views)
        fused = fuse_points(self._origins, _swap(views, swapped))
        renamed = self._misnamed(times, fused, views)
        fused = fused[np.arange(len(fused))[:, None], _order(renamed)]
        self._last, self._last_time = fused[-1:], times[-1]
        return _swap(views, swapped ^ renamed[:, None]), fused

    def _misnamed(self, times: np.ndarray, fused: np.ndarray, views: Sightings) -> np.ndarray:
        """(T, 7) parts whose fused left is the person's right."""
        both = np.stack([fused, fused[:, TWIN]], axis=1)
        backing = agreement(both, self._origins, views) @ _PARTS.T
        votes = (backing[:, 0] - backing[:, 1]).clip(-1, 1).sum(1)
        # A tie leaves the part on the side that the rest of its limb gave it.
        votes = (votes + 0.3) / 2

        before = np.concatenate([self._last, fused[:-1]])
        moves = length(both - before[:, None])
        known = np.isfinite(moves).all(1)
        extra = np.where(known, moves[:, 1] - moves[:, 0], 0) @ _PARTS.T
        extra /= (known @ _PARTS.T).clip(1)
        recent = np.diff(times, prepend=self._last_time) < MEMORY_S
        jumps = (extra / JUMP_M).clip(-MOST_JUMP_VOTES, MOST_JUMP_VOTES) * recent[:, None]
        labels, self._margins = _cheapest_labels(self._margins, votes, jumps)
        return labels


def _cheapest_labels(
    gap: np.ndarray, set_costs: np.ndarray, change_costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Viterbi over (T, N) chains of booleans that start false by a margin of `gap`.

    Either cost may be negative. Also returns the margins by which the last labels won.
    """
    gaps = np.empty_like(set_costs)
    for t, (cost, change) in enumerate(zip(set_costs, change_costs, strict=True)):
        gap = gaps[t] = cost + np.minimum(gap, change) - np.minimum(0, gap + change)
    labels = gaps < 0
    for t in range(len(gaps) - 2, -1, -1):
        labels[t] = gaps[t] + np.where(labels[t + 1], -1, 1) * change_costs[t + 1] < 0
    return labels, np.abs(gap)


def _swaps_between_views(origins: np.ndarray, views: Sightings) -> np.ndarray:
    """(T, C, 7) parts to swap so that the views agree, changing as little as will do."""
    rays = found_rays(views)
    straight, crossed = crossings(origins, rays, rays), crossings(origins, rays, rays[:, :, TWIN])
    guesses = np.concatenate([straight, crossed, views.lifted], axis=1)
    as_named = agreement(guesses, origins, views) @ _PARTS.T
    as_twin = agreement(guesses[:, :, TWIN], origins, views) @ _PARTS.T
    # Either side of a guess may be the left.
    kept, turned = np.hstack([as_named, as_twin]), np.hstack([as_twin, as_named])

    swapped = np.zeros((len(rays), len(origins), len(_PARTS)), bool)
    for group in _LEVELS:
        members = (group[:, None] == np.unique(group)).astype(float)
        stay = np.where(swapped[:, None], turned, kept) @ members
        change = np.where(swapped[:, None], kept, turned) @ members - SWAP_COST
        best = np.maximum(stay, change).sum(2, keepdims=True).argmax(1, keepdims=True)
        swapped ^= np.take_along_axis(change > stay, best, 1)[:, 0][..., group]
    return swapped


def _order(swapped: np.ndarray) -> np.ndarray:
    return np.where(swapped @ _PARTS > 0, TWIN, np.arange(KEYPOINT_COUNT))


def _swap(views: Sightings, swapped: np.ndarray) -> Sightings:
    frame, view = np.indices(swapped.shape[:2])[..., None]
    return views[frame, view, _order(swapped)]
