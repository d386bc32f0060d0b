"""A skirt or the tails of a coat: a tube of its own around both legs."""

from dataclasses import dataclass

import numpy as np

from phspd.simulation.appearance.drape import reach
from phspd.simulation.appearance.fields import ramp
from phspd.simulation.appearance.figure import Figure
from phspd.simulation.appearance.outfit import ANKLE_Y, KNEE_Y, WAISTBAND_Y

_RINGS, _COLUMNS = 20, 56
_ANGLES = np.linspace(0, 2 * np.pi, _COLUMNS, endpoint=False)
_OUTWARD = np.tile(np.c_[np.sin(_ANGLES), 0 * _ANGLES, np.cos(_ANGLES)], (_RINGS, 1))
_DOWN = np.linspace(0, 1, _RINGS).repeat(_COLUMNS)


@dataclass(frozen=True, eq=False)
class Skirt:
    vertices: np.ndarray
    weights: np.ndarray
    slack: np.ndarray


def skirt_template() -> tuple[np.ndarray, np.ndarray]:
    """The vertices of a typical skirt on the mean body, and the faces of every skirt."""
    vertices = 0.2 * _OUTWARD + np.outer(WAISTBAND_Y - 0.55 * _DOWN, [0, 1, 0])
    grid = np.arange(_RINGS * _COLUMNS).reshape(_RINGS, _COLUMNS)
    beside = np.roll(grid, -1, axis=1)
    corners = np.stack([grid[:-1], grid[1:], beside[1:], beside[:-1]], axis=-1)
    return vertices.astype(np.float32), corners[..., [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)


def hang_skirt(
    figure: Figure, dressed: np.ndarray, hem_y: float, rng: np.random.Generator
) -> Skirt:
    """Hang a skirt over the `dressed` vertices, down to `hem_y` on the mean body."""
    y = WAISTBAND_Y + _DOWN * (hem_y - WAISTBAND_Y)
    heights = np.interp(y, [ANKLE_Y, KNEE_Y, 0], figure.joints[[7, 4, 6], 1])
    origins = np.c_[0 * y, heights, np.full_like(y, figure.joints[0, 2])]
    covered = (figure.template[:, 1] < WAISTBAND_Y + 0.04) & (figure.template[:, 1] > hem_y - 0.08)
    outline = reach(dressed[covered], origins, _OUTWARD).reshape(_RINGS, _COLUMNS)
    radius = np.maximum.accumulate(outline).ravel()  # Cloth falls straight from the hips.

    slack = 0.008 * ramp(_DOWN, 0, 0.15) + rng.uniform(0.005, 0.06) * _DOWN
    angles = np.tile(_ANGLES, _RINGS)
    pleats = np.sin(rng.integers(7, 13) * angles + 2 * np.sin(2 * angles + rng.uniform(0, 6)))
    radius += slack * (1 + 0.35 * pleats) - 0.006 * (_DOWN == 0)
    vertices = origins + radius[:, None] * _OUTWARD

    # Each side goes with its leg, and the cloth between them stretches.
    on_legs, on_shins = ramp(y, -0.17, -0.38), ramp(y, KNEE_Y + 0.06, KNEE_Y - 0.08)
    left = ramp(vertices[:, 0], -0.09, 0.09)
    weights = np.zeros((len(y), 24))
    weights[:, 0] = 1 - on_legs
    weights[:, [1, 2]] = (on_legs * (1 - on_shins))[:, None] * np.c_[left, 1 - left]
    weights[:, [4, 5]] = (on_legs * on_shins)[:, None] * np.c_[left, 1 - left]
    return Skirt(*(values.astype(np.float32) for values in (vertices, weights, slack)))
