"""Which pixels can be trusted, and the gain of each channel."""

import numpy as np

from phspd.errors import PhspdError
from phspd.geometry.camera import Array
from phspd.polarization.arrays import library_of

SATURATED = 0.98
"""Of the white level: 250 in 8 bits, which leaves room for JPEG's ringing."""
DARK = 0.02
"""At five grey levels of 255, rounding alone is more polarization than clothes have."""


def saturated_pixels(samples: Array, white: float = 1.0) -> Array:
    """(..., H, W) bool: where any of the (..., 4, H, W) samples clips, before gain correction."""
    return library_of(samples).amax(samples, -3) >= SATURATED * white


def dark_pixels(samples: Array, white: float = 1.0) -> Array:
    """(..., H, W) bool: where even the brightest of the four samples is mostly noise."""
    return library_of(samples).amax(samples, -3) < DARK * white


def estimate_gains(flat: np.ndarray, white: float = 1.0) -> np.ndarray:
    """The (4,) gains, with mean 1, seen in (4, H, W) samples of unpolarized light.

    Shading and vignetting do no harm. Divide channels by the gains to correct them.
    """
    usable = ~saturated_pixels(flat, white) & ~dark_pixels(flat, white)
    # Where most of a field clips, the pixels that remain are those whose noise happened to be low.
    if usable.sum() < max(16, usable.size / 2) or not flat[:, usable].any(axis=1).all():
        raise PhspdError(
            "The flat field is too small, or mostly saturated or dark. "
            "Use an evenly lit matt surface, exposed to about half of white."
        )
    means = flat[:, usable].mean(axis=1, dtype=np.float64)
    return means / means.mean()
