"""Depth from normals and a rough depth map: HumanSfP's Eqs. 20-25, as one sparse least squares."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from phspd.benchmark.clothed.laplacian import least_squares
from phspd.benchmark.metrics.alignment import lengths
from phspd.geometry.mesh import unit

JUMP_PIXELS = 5
"""Neighbours whose depths differ by more than this many pixels' width are on different parts."""


@dataclass(frozen=True)
class Energy:
    """The weights of the squared terms, beside 1 for the normals."""

    data: float
    smoothness: float
    reach_m: float = np.inf
    """The normals decide what is smaller than this, and the rough depth what is larger."""
    keeps_slopes: bool = False
    """Smooth the change of depth. Smoothing the depth itself flattens every real slope."""
    robust: bool = False
    """Trust a normal less the more it disagrees with the rough surface, as on a misplaced limb."""


ENERGIES = {
    "detail": Energy(data=0, smoothness=0.01, reach_m=0.15, keeps_slopes=True, robust=True),
    "paper": Energy(data=0.06, smoothness=0.55),
}


def neighbour_pairs(depth: np.ndarray, pixel_m: float) -> np.ndarray:
    """(2, N) flat indices of pixels that lie side by side on one surface. Zero depth is empty."""
    index = np.arange(depth.size).reshape(depth.shape)
    across, down = (index[:, :-1], index[:, 1:]), (index[:-1], index[1:])
    pairs = np.hstack([np.reshape(across, (2, -1)), np.reshape(down, (2, -1))])
    ends = depth.ravel()[pairs]
    return pairs[:, (ends > 0).all(axis=0) & (np.abs(ends[0] - ends[1]) < JUMP_PIXELS * pixel_m)]


def refine_depth(
    rays: np.ndarray, depth: np.ndarray, normals: np.ndarray, pixel_m: float, energy: Energy
) -> np.ndarray:
    """A new (H, W) z-depth on the same pixels, from (H, W, 3) rays with z = 1 and normals.

    A zero normal is no data. `pixel_m` is a pixel's width at the surface.
    """
    covered = depth > 0
    i, j = (covered.cumsum() - 1)[neighbour_pairs(depth, pixel_m)]
    rays, rough, normals = rays[covered].astype(float), depth[covered], unit(normals[covered])

    def rows(at_i: np.ndarray, at_j: np.ndarray) -> sparse.csr_array:
        places = np.tile(np.arange(len(i)), 2), np.r_[i, j]
        return sparse.csr_array((np.r_[-at_i, at_j], places), shape=(len(i), len(rough)))

    # The chord between two points is perpendicular to the mean of their normals.
    known = lengths(normals) > 0
    between = unit(normals[i] + normals[j]) * (known[i] & known[j])[:, None]
    if energy.robust:
        chords = unit(rays[j] * rough[j, None] - rays[i] * rough[i, None])
        between *= 1 - (between * chords).sum(axis=1, keepdims=True) ** 2
    tangents = rows((between * rays[i]).sum(axis=1), (between * rays[j]).sum(axis=1))
    steps = rows(*np.full((2, len(i)), energy.smoothness**0.5))
    stay = sparse.diags_array(lengths(rays) * np.hypot(energy.data**0.5, pixel_m / energy.reach_m))

    slopes = np.zeros(len(i)) if energy.keeps_slopes else steps @ rough
    residuals = np.r_[tangents @ rough, slopes, np.zeros(len(rough))]
    refined = np.zeros(depth.shape)
    refined[covered] = rough - least_squares(sparse.vstack([tangents, steps, stay]), residuals)
    return refined
