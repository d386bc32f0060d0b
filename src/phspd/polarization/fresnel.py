"""How strongly a dielectric polarizes light at each zenith angle, and the inverses in closed form.

The zenith is the angle in radians between the normal and the line of sight.
"""

from phspd.geometry.camera import Array
from phspd.polarization.arrays import library_of

REFRACTIVE_INDEX = 1.5
"""Cotton and nylon, as the HumanSfP paper assumes."""


def diffuse_dolp(zenith: Array, n: float = REFRACTIVE_INDEX) -> Array:
    """Of light that leaves the inside of the material: along the plane of the normal."""
    xp = library_of(zenith)
    sin2 = xp.sin(zenith) ** 2
    root = 4 * xp.cos(zenith) * xp.sqrt(n * n - sin2)
    return (n - 1 / n) ** 2 * sin2 / (2 + 2 * n * n - (n + 1 / n) ** 2 * sin2 + root)


def specular_dolp(zenith: Array, n: float = REFRACTIVE_INDEX) -> Array:
    """Of light mirrored by the surface: across the plane of the normal."""
    xp = library_of(zenith)
    sin2 = xp.sin(zenith) ** 2
    root = 2 * sin2 * xp.cos(zenith) * xp.sqrt(n * n - sin2)
    return root / (n * n - sin2 - n * n * sin2 + 2 * sin2 * sin2)


def diffuse_zenith(dolp: Array, n: float = REFRACTIVE_INDEX) -> Array:
    """Invert `diffuse_dolp`. More than diffuse light can reach (5/13 at n = 1.5) gives 90°."""
    xp = library_of(dolp)
    rho, n2 = dolp.clip(0, (n * n - 1) / (n * n + 1)), n * n
    # Solved for the sine, which keeps its precision at the small values that clothes have.
    above = 2 * n2 * rho * ((1 + rho) * (1 + n2) + 2 * n * xp.sqrt(1 - rho * rho))
    below = (1 + rho) * ((1 + rho) * (1 + n2 * n2) + 2 * n2 * (3 * rho - 1))
    return _angle_of_squared_sine(above / below)


def specular_zeniths(dolp: Array, n: float = REFRACTIVE_INDEX) -> tuple[Array, Array]:
    """Invert `specular_dolp`: the zeniths below and above Brewster's angle."""
    xp = library_of(dolp)
    rho, n2 = dolp.clip(0, 1), n * n
    # ρ = 2t / (1 + t²) for t = sin θ tan θ / sqrt(n² - sin² θ), and t and 1/t are its two roots.
    t = rho / (1 + xp.sqrt(1 - rho * rho))
    low = 2 * n2 * t / (t * (1 + n2) + xp.sqrt((t * (n2 - 1)) ** 2 + 4 * n2))
    high = 2 * n2 / (1 + n2 + xp.sqrt((n2 - 1) ** 2 + 4 * n2 * t * t))
    return _angle_of_squared_sine(low), _angle_of_squared_sine(high)


def _angle_of_squared_sine(sin2: Array) -> Array:
    xp = library_of(sin2)
    return xp.asin(xp.sqrt(sin2.clip(0, 1)))
