"""Linear Stokes vectors, and the degree and angle of linear polarization."""

import math

from phspd.geometry.camera import Array
from phspd.polarization.arrays import as_float, library_of, planes, stack_planes

ANGLES_DEG = (0, 45, 90, 135)


def channels_to_stokes(channels: Array) -> Array:
    """(..., 4, H, W) to (..., 3, H, W): the least-squares S0, S1 and S2."""
    i0, i45, i90, i135 = planes(as_float(channels))
    return stack_planes((i0 + i45 + i90 + i135) * 0.5, i0 - i90, i45 - i135)


def stokes_to_channels(stokes: Array) -> Array:
    s0, s1, s2 = planes(stokes * 0.5)
    return stack_planes(s0 + s1, s0 + s2, s0 - s1, s0 - s2)


def stokes_to_dolp(stokes: Array) -> Array:
    """(..., H, W) from 0 to 1. Black is unpolarized."""
    s0, s1, s2 = planes(stokes)
    dolp = library_of(stokes).sqrt(s1 * s1 + s2 * s2) / s0.clip(1e-12, math.inf)
    return dolp.clip(0, 1)


def stokes_to_aolp(stokes: Array) -> Array:
    """(..., H, W) radians from 0 to π, anticlockwise from image +x as displayed."""
    _, s1, s2 = planes(stokes)
    # The angle of the mirrored vector gives this range with no slow modulo.
    return (math.pi - library_of(stokes).atan2(s2, -s1)) * 0.5
