"""The normals that polarization allows.

Normals point out of the surface in OpenCV camera axes, so one that faces the camera is (0, 0, -1).
Where a function takes `rays`, the (..., 3, H, W) lines of sight of any length, angles are measured
about each pixel's own ray. Without them the view is orthographic, as in the HumanSfP paper.
"""

import math

from phspd.geometry.camera import Array
from phspd.polarization.arrays import library_of, planes, stack_planes
from phspd.polarization.fresnel import REFRACTIVE_INDEX, diffuse_zenith, specular_zeniths


def diffuse_normals(
    dolp: Array, aolp: Array, n: float = REFRACTIVE_INDEX, rays: Array | None = None
) -> tuple[Array, Array]:
    """The two candidates, with azimuths `aolp` and `aolp` + π: HumanSfP's m1 and m2."""
    zenith = diffuse_zenith(dolp, n)
    return angles_to_normals(zenith, aolp, rays), angles_to_normals(-zenith, aolp, rays)


def specular_normals(
    dolp: Array, aolp: Array, n: float = REFRACTIVE_INDEX, rays: Array | None = None
) -> tuple[Array, Array]:
    """The candidates below and above Brewster's angle, with azimuth `aolp` + π/2.

    Each has a twin half a turn away: pass `aolp` + π for those.
    """
    low, high = specular_zeniths(dolp, n)
    azimuth = aolp + math.pi / 2
    return angles_to_normals(low, azimuth, rays), angles_to_normals(high, azimuth, rays)


def angles_to_normals(zenith: Array, azimuth: Array, rays: Array | None = None) -> Array:
    """(..., H, W) angles to (..., 3, H, W). The azimuth runs anticlockwise as displayed."""
    xp = library_of(zenith)
    tilt = xp.sin(zenith)
    x, y, z = tilt * xp.cos(azimuth), -tilt * xp.sin(azimuth), -xp.cos(zenith)
    if rays is not None:
        x, y, z = _swing(x, y, z, rays, toward_axis=False)
    return stack_planes(x, y, z)


def normals_to_angles(normals: Array, rays: Array | None = None) -> tuple[Array, Array]:
    """The zenith and azimuth of (..., 3, H, W) normals."""
    xp = library_of(normals)
    x, y, z = planes(normals)
    if rays is not None:
        x, y, z = _swing(x, y, z, rays, toward_axis=True)
    return xp.atan2(xp.sqrt(x * x + y * y), -z), xp.atan2(-y, x)


def _swing(
    x: Array, y: Array, z: Array, rays: Array, toward_axis: bool
) -> tuple[Array, Array, Array]:
    """Apply the smallest rotation that takes each ray to the optical axis, or its inverse."""
    a, b, c = planes(rays)
    length = library_of(rays).sqrt(a * a + b * b + c * c)
    signed_length = length if toward_axis else -length
    a, b, c = a / signed_length, b / signed_length, c / length
    along = a * x + b * y
    shift = along / (1 + c) + z
    return x - a * shift, y - b * shift, along + c * z
