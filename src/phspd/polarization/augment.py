"""Mirror and rotate images as a camera would have seen the mirrored or rotated scene.

Moving pixels alone is wrong: the polarization angle and the normals turn with the image.
Rotations are anticlockwise as displayed.
"""

import math
from typing import Any

from phspd.geometry.camera import Array
from phspd.polarization.arrays import as_float, library_of, planes, stack_planes


def mirror_channels(channels: Array) -> Array:
    """Swap left and right in (..., 4, H, W) channels, and with them 45° and 135°."""
    i0, i45, i90, i135 = planes(library_of(channels).flip(channels, (-1,)))
    return stack_planes(i0, i135, i90, i45)


def mirror_normals(normals: Array) -> Array:
    x, y, z = planes(library_of(normals).flip(normals, (-1,)))
    return stack_planes(-x, y, z)


def rot90_channels(channels: Array, turns: int = 1) -> Array:
    """Rotate by quarter turns, exactly."""
    xp = library_of(channels)
    return xp.roll(xp.rot90(channels, turns, (-2, -1)), 2 * turns, -3)


def rot90_normals(normals: Array, turns: int = 1) -> Array:
    x, y, z = planes(library_of(normals).rot90(normals, turns, (-2, -1)))
    for _ in range(turns % 4):
        x, y = y, -x
    return stack_planes(x, y, z)


def turn_channel_values(channels: Array, angle: Any) -> Array:
    """Correct channels whose pixels you have rotated by `angle`: radians, one or (...) of them."""
    i0, i45, i90, i135 = planes(as_float(channels))
    cos, sin = _cos_and_sin(2 * angle)
    s1, s2 = (i0 - i90) * 0.5, (i45 - i135) * 0.5
    d1, d2 = (cos - 1) * s1 - sin * s2, sin * s1 + (cos - 1) * s2
    return stack_planes(i0 + d1, i45 + d2, i90 - d1, i135 - d2)


def turn_normal_values(normals: Array, angle: Any) -> Array:
    """Correct normals whose pixels you have rotated by `angle`: radians, one or (...) of them."""
    x, y, z = planes(normals)
    cos, sin = _cos_and_sin(angle)
    return stack_planes(cos * x + sin * y, cos * y - sin * x, z)


def _cos_and_sin(angle: Any) -> tuple[Any, Any]:
    if isinstance(angle, int | float):
        return math.cos(angle), math.sin(angle)
    xp = library_of(angle)
    return xp.cos(angle)[..., None, None], xp.sin(angle)[..., None, None]
