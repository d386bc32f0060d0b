"""What a person wears, and where. Lengths are metres on the open body's mean shape at rest."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phspd.simulation.appearance.fields import ramp

WAISTBAND_Y, KNEE_Y, ANKLE_Y = -0.13, -0.63, -1.06
SHOULDER_X, WRIST_X = 0.18, 0.68


class Cover(NamedTuple):
    """How far inside each item's edge some points lie; negative is outside."""

    top: np.ndarray
    trousers: np.ndarray
    shoes: np.ndarray
    hair: np.ndarray


@dataclass(frozen=True)
class Outfit:
    thickness_m: float
    """The mean gap from skin to cloth, over the top and trousers."""
    top_looseness: float
    """0 is skin-tight and 1 hangs free."""
    trouser_looseness: float
    hem_y: float
    sleeve_x: float
    neckline_slope: float
    cuff_y: float
    skirt_y: float | None
    """The hem of a skirt or long coat."""
    is_coat: bool
    """Whether that is of the top's cloth."""
    sole_m: float
    """0 for bare feet."""
    shoe_y: float
    hair_m: float
    """0 for a bald head."""
    hair_y: float
    """How low the hair reaches behind."""
    bun_m: float
    has_hat: bool

    def cover(self, template_points: np.ndarray) -> Cover:
        x, y, z = template_points.T
        x = np.abs(x)
        neckline = 0.355 - self.neckline_slope * (z + 0.03) * np.exp(-np.square(x / 0.09))
        sleeve = self.sleeve_x - x + ramp(y, 0.12, 0.05)
        hairline = np.interp(z, [0.03, 0.085, 0.12, 0.15], [self.hair_y, 0.48, 0.49, 0.525])
        nowhere = np.full_like(y, -1)
        return Cover(
            top=np.minimum.reduce([y - self.hem_y, neckline - y, sleeve]),
            trousers=np.minimum(WAISTBAND_Y - y, y - self.cuff_y),
            shoes=self.shoe_y - y if self.sole_m else nowhere,
            hair=np.minimum(y - hairline, 0.11 - x) if self.hair_m else nowhere,
        )


def random_outfit(rng: np.random.Generator, thickness_m: float | None = None) -> Outfit:
    """With `thickness_m` given there is no skirt or coat, whose gap has no such meaning."""

    def one_of(*options: tuple[float, float, float]) -> float:
        """A value from one of several (chance, low, high) ranges."""
        _, low, high = options[rng.choice(len(options), p=[option[0] for option in options])]
        return rng.uniform(low, high)

    usual_m = one_of((0.2, 0.003, 0.007), (0.55, 0.007, 0.016), (0.25, 0.016, 0.025))
    has_skirt = rng.random() < 0.16 and thickness_m is None
    thickness_m = usual_m if thickness_m is None else thickness_m
    is_coat = has_skirt and rng.random() < 0.35
    top, trousers = (thickness_m / 0.02 * rng.uniform(0.55, 1.45, 2)).clip(0.05, 1)
    sleeve_x = one_of(
        (0.12, SHOULDER_X - 0.02, SHOULDER_X), (0.4, 0.29, 0.42), (0.48, 0.6, WRIST_X)
    )
    cuff_y = one_of((0.27, KNEE_Y, -0.42), (0.08, -0.9, -0.75), (0.65, ANKLE_Y, ANKLE_Y + 0.04))
    skirt_y = rng.uniform(-0.75 if is_coat else -0.95, -0.48)
    is_bare_legged = has_skirt and not is_coat
    return Outfit(
        thickness_m=thickness_m,
        top_looseness=top,
        trouser_looseness=0.05 if is_bare_legged else trousers,
        hem_y=rng.uniform(-0.2, -0.15) - (0 if is_bare_legged else 0.11 * top * rng.random()),
        sleeve_x=WRIST_X if is_coat else sleeve_x,
        neckline_slope=rng.uniform(0.3, 0.85),
        cuff_y=-0.4 if is_bare_legged else cuff_y,
        skirt_y=skirt_y if has_skirt else None,
        is_coat=is_coat,
        sole_m=one_of((0.12, 0, 0), (0.88, 0.008, 0.028)),
        shoe_y=ANKLE_Y + one_of((0.85, -0.005, 0.02), (0.15, 0.05, 0.14)),
        hair_m=one_of((0.06, 0, 0), (0.74, 0.005, 0.02), (0.2, 0.02, 0.04)),
        hair_y=one_of((0.62, 0.39, 0.42), (0.38, 0.18, 0.35)),
        bun_m=one_of((0.85, 0, 0), (0.15, 0.03, 0.06)),
        has_hat=rng.random() < 0.08,
    )
