"""Angles between normal maps."""

import numpy as np

from phspd.benchmark.metrics.alignment import lengths

THRESHOLDS_DEG = {"under_11_25": 11.25, "under_22_5": 22.5, "under_30": 30.0}


def has_normal(normals: np.ndarray) -> np.ndarray:
    """As `any` along the last axis, which is many times slower."""
    return (normals[..., 0] != 0) | (normals[..., 1] != 0) | (normals[..., 2] != 0)


def angles_deg(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Between (..., 3) vectors of any length. A prediction of zero or NaN gets the worst, 180."""
    predicted, truth = predicted.astype(float), truth.astype(float)
    with np.errstate(invalid="ignore", over="ignore"):
        # An arccosine would lose the small angles.
        sine, cosine = lengths(np.cross(predicted, truth)), np.einsum("...i,...i", predicted, truth)
        answered = np.isfinite(sine + cosine) & (lengths(predicted) > 0)
    return np.where(answered, np.degrees(np.arctan2(sine, cosine)), 180.0)


def normal_errors(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Of one image, from the (N, 3) normals of the pixels that have a true one."""
    angles = angles_deg(predicted, truth)
    shares = {name: float((angles < limit).mean()) for name, limit in THRESHOLDS_DEG.items()}
    return {"mae_deg": float(angles.mean()), "median_deg": float(np.median(angles)), **shares}
