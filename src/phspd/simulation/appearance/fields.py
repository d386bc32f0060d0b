"""Smooth functions of position, from which flesh, folds and patterns are made."""

import numpy as np

from phspd.geometry.mesh import unit


def ramp(values: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    """A smooth step from 0 to 1, in either direction."""
    share = ((values - zero_at) / (one_at - zero_at)).clip(0, 1)
    return share * share * (3 - 2 * share)


def random_waves(
    rng: np.random.Generator,
    points: np.ndarray,
    wavelengths_m: tuple[float, float],
    heading: tuple[float, float, float] = (1, 1, 1),
    count: int = 10,
) -> np.ndarray:
    """(2, P) noise of unit variance, and the same noise a quarter of a period later.

    `heading` is how much the waves tend to travel along each axis. What is drawn from `rng` does
    not depend on the points, so a finer mesh samples the same noise.
    """
    directions = unit(rng.normal(size=(count, 3)) * heading)
    vectors = 2 * np.pi * directions / rng.uniform(*wavelengths_m, (count, 1))
    offsets = rng.uniform(0, 2 * np.pi, (count, 1))
    phases = vectors.astype(np.float32) @ points.T.astype(np.float32) + offsets.astype(np.float32)
    return np.stack([np.cos(phases).sum(0), np.sin(phases).sum(0)]) * (2 / count) ** 0.5
