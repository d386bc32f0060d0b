"""One skeleton from the views' own 3D estimates, each weighed by the error that it predicts."""

import numpy as np

from phspd.annotation.depth_keypoints.views import Looks
from phspd.annotation.keypoints.anatomy import TWIN, keypoints_of
from phspd.geometry.mesh import unit
from phspd.geometry.triangulation import dot, intersect_rays, length
from phspd.learning.depth_crops import crop_centre

PRESENT = 0.5
BLURRED_M = 0.4
"""A view whose median keypoint is less sure than this has only guessed at a person."""
OTHER_PERSON_M = 0.35
BETWEEN_VIEWS_M = 0.01
"""What calibration and the cameras' different instants add to any view's error."""
HALF_CONFIDENCE_M = 0.06
_TRUNK = keypoints_of("neck", "shoulder", "mid_hip", "hip")
_LEGS = keypoints_of("hip", "knee", "ankle", "heel", "big_toe", "small_toe")
_SWAPS = np.array(
    [np.where(part, TWIN, np.arange(len(TWIN))) for part in (False, True, _LEGS & ~_TRUNK)]
)
"""The ways to rename a view's keypoints: none, all (it took the front for the back), the legs."""
_SWAP_COST = 8.0
"""What a renaming must gain in log likelihood."""
_TAIL = 6.0
"""Errors follow Student's t with this many degrees of freedom."""


def confidence_of(error_m: np.ndarray) -> np.ndarray:
    return 1 / (1 + (error_m / HALF_CONFIDENCE_M) ** 2)


def witnesses(looks: Looks) -> np.ndarray:
    """(N, C) the views that see a person, and the same one as most others do."""
    blur = looks.blur
    sees = (looks.presence > PRESENT) & (blur < BLURRED_M)
    trunks = looks.points[:, :, _TRUNK].mean(axis=2)
    same = length(trunks[:, :, None] - trunks[:, None]) < OTHER_PERSON_M
    backing = (same * (sees / (blur + 0.05))[:, None]).sum(axis=2) * sees
    return sees & same[np.arange(len(same)), backing.argmax(axis=1)]


def locate(looks: Looks) -> np.ndarray:
    """(N, 3) where to aim the next crops; NaN where nobody is."""
    weights = (witnesses(looks)[..., None] / np.square(looks.sigma).sum(-1))[..., None]
    total = weights.sum(axis=1)
    return crop_centre((weights * looks.points).sum(axis=1) / np.where(total > 0, total, np.nan))


class _Estimates:
    """(T, C, K) keypoints, each an ellipsoid along its camera's ray."""

    def __init__(
        self, origins: np.ndarray, points: np.ndarray, sigma: np.ndarray, used: np.ndarray
    ):
        self.points, self.used = points, used[..., None]
        self.rays = unit(points - origins[:, None])
        # Mean errors, of a distance in the plane and of a depth, become variances along an axis.
        self.across, self.along = np.moveaxis(
            (sigma * [0.8, 1.25]) ** 2 + BETWEEN_VIEWS_M**2, -1, 0
        )

    def misfit(self, places: np.ndarray, spread: np.ndarray | float = 0.0) -> np.ndarray:
        """Squared Mahalanobis distances to places that have a variance of their own."""
        offsets = places - self.points
        depth = dot(offsets, self.rays) ** 2
        return (dot(offsets, offsets) - depth) / (self.across + spread) + depth / (
            self.along + spread
        )

    def fuse(self) -> tuple[np.ndarray, np.ndarray]:
        """(T, K, 3) points and their (T, K) mean error, starting from the best-backed view."""
        guesses = np.moveaxis(self.points, 1, 0)[:, :, None]
        costs = (np.log1p(self.misfit(guesses) / _TAIL) * self.used).sum(axis=2)
        best = np.where(np.moveaxis(self.used, 1, 0), costs, np.inf).argmin(axis=0)
        fused = np.take_along_axis(self.points, best[:, None, :, None], axis=1)[:, 0]
        for _ in range(3):
            misfit = self.misfit(fused[:, None])
            trust = self.used * np.minimum((_TAIL + 3) / (_TAIL + misfit), 1)
            arrays = (self.points, self.rays, trust / self.across, trust / self.along)
            refined = intersect_rays(*(values.swapaxes(1, 2) for values in arrays))
            fused = np.where(np.isfinite(refined), refined, fused)
        information = (trust / (2 * self.across + self.along)).sum(axis=1)
        # Views that contradict each other were all too sure.
        conflict = (misfit.clip(max=30) * self.used).sum(axis=1) / (3 * self.used.sum(axis=1)).clip(
            1
        )
        return fused, np.sqrt(np.maximum(conflict, 1) / information.clip(1e-9))


def _renamed(values: np.ndarray, choice: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, _SWAPS[choice][..., None], axis=2)


def _agreeing_names(origins: np.ndarray, looks: Looks, used: np.ndarray) -> np.ndarray:
    """(T, C) which of `_SWAPS` makes each view agree with the view that explains the rest best."""
    variances = np.square(looks.sigma).mean(-1)
    costs = np.empty((len(_SWAPS), len(origins), *used.shape))
    for index, order in enumerate(_SWAPS):
        renamed = _Estimates(origins, looks.points[:, :, order], looks.sigma[:, :, order], used)
        misfit = renamed.misfit(
            *(np.moveaxis(v, 1, 0)[:, :, None] for v in (looks.points, variances))
        )
        costs[index] = np.log1p(misfit / _TAIL).sum(-1) + _SWAP_COST * (index > 0)
    totals = np.where(used.T, (costs.min(axis=0) * used).sum(-1), np.inf)
    leader = (totals + 20 * np.sqrt(variances).mean(-1).T).argmin(axis=0)
    return costs.argmin(axis=0)[leader, np.arange(len(used))]


def fuse(
    origins: np.ndarray, looks: Looks
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each view's (T, C, K, 3) points with sides sorted out and their (T, C, K) expected errors,
    then the same for all views together. Points are NaN, and errors infinite, for nobody."""
    used = witnesses(looks)
    choice = _agreeing_names(origins, looks, used)
    points, sigma = _renamed(looks.points, choice), _renamed(looks.sigma, choice)
    estimates = _Estimates(origins, points, sigma, used)
    fused, fused_error = estimates.fuse()
    # A view's error is at least its distance from a fused point that is surer than itself.
    error = np.hypot(sigma[..., 0], sigma[..., 1])
    error = np.maximum(error, length(points - fused[:, None]) - fused_error[:, None])
    anybody = used.sum(axis=1) > 0
    return (
        np.where(used[..., None, None], points, np.nan),
        np.where(used[..., None], error, np.inf),
        np.where(anybody[:, None, None], fused, np.nan),
        np.where(anybody[:, None], fused_error, np.inf),
    )
