"""The least-squares rotation and scale between sets of points."""

import numpy as np


def best_rotation(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (..., 3, 3) sums of target times source-transposed, the rotations of source onto target.

    They never mirror. The second value, over the source's sum of squares, is the best scale.
    """
    U, spread, Vt = np.linalg.svd(covariance)
    sign = np.sign(np.linalg.det(U @ Vt))
    U[..., 2] *= sign[..., None]
    return U @ Vt, spread[..., 0] + spread[..., 1] + sign * spread[..., 2]


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))
