"""Clothes for drawn bodies: the studio's cuts, without the cost of draping them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from phspd.body.loading import load_body
from phspd.body.model import Body
from phspd.simulation.appearance.fields import ramp, random_waves
from phspd.simulation.appearance.outfit import (
    ANKLE_Y,
    KNEE_Y,
    SHOULDER_X,
    WAISTBAND_Y,
    WRIST_X,
    Cover,
    Outfit,
    random_outfit,
)

_OUTFITS = 1024
_JACKETS, _JACKET_M = 0.08, (0.02, 0.045)
"""The share of tops that stand off further than any of the studio's, and how far."""
_UNEVENNESS = 0.2
_SHOE_M, _SKIRT_FLARE_M = 0.008, (0.005, 0.06)


class Clothes(NamedTuple):
    gaps: np.ndarray
    """(V,) metres from the skin, along its normals."""
    spans: tuple[np.ndarray, ...]
    """Sets of vertices over which one piece of cloth is stretched, as a skirt is over both legs."""


@dataclass(frozen=True, eq=False)
class Wardrobe:
    body: Body
    looseness: float
    """A factor on all gaps."""

    def choose(self, rng: np.random.Generator) -> Clothes:
        gaps, spans = _cut(self, int(rng.integers(_OUTFITS)))
        fit = self.body.mesh.weights.numpy() @ rng.lognormal(0, _UNEVENNESS, 24).astype(np.float32)
        return Clothes(self.looseness * fit * gaps, spans if self.looseness else ())

    @cached_property
    def places(self) -> np.ndarray:
        """(V, 3) where the vertices would lie on the open body, on which outfits are cut."""
        mesh, moves = self.body.mesh, load_body().joint_template - self.body.joint_template
        return (mesh.template + mesh.weights @ moves).numpy()


@lru_cache(maxsize=2 * _OUTFITS)
def _cut(wardrobe: Wardrobe, number: int) -> Clothes:
    rng, places = np.random.default_rng(number), wardrobe.places
    outfit = random_outfit(rng)
    cover = Cover(*(ramp(inside, -0.012, 0.008) for inside in outfit.cover(places)))
    gaps = _garments(outfit, cover, places, rng) + cover.shoes * _SHOE_M
    gaps += cover.hair * (0.002 + outfit.hair_m) * (0.5 + 0.5 * ramp(places[:, 1], 0.38, 0.52))
    if outfit.skirt_y is None:
        return Clothes(gaps, ())
    y = places[:, 1]
    under = (y < WAISTBAND_Y) & (y > outfit.skirt_y)
    gaps += under * rng.uniform(*_SKIRT_FLARE_M) * ramp(y, WAISTBAND_Y, outfit.skirt_y)
    bands = under & (y > KNEE_Y - 0.03), under & (y < KNEE_Y + 0.03)
    return Clothes(gaps, tuple(np.flatnonzero(band) for band in bands if band.any()))


def _garments(
    outfit: Outfit, cover: Cover, places: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    x, y = np.abs(places[:, 0]), places[:, 1]
    mean = (outfit.top_looseness + outfit.trouser_looseness) / 2
    top, trousers = (
        outfit.thickness_m * each / mean
        for each in (outfit.top_looseness, outfit.trouser_looseness)
    )
    if rng.random() < _JACKETS:
        top = rng.uniform(*_JACKET_M)
    # Cloth rests on the shoulders, spans the waist, and stands off more as a limb narrows.
    resting = ramp(y, 0.2, 0.3) * ramp(x, 0.28, 0.2)
    waist = ramp(y, -0.26, -0.1) * ramp(y, 0.25, -0.05) * ramp(x, 0.24, 0.18)
    along_limb = ramp(x, SHOULDER_X, WRIST_X) * (y > 0) + ramp(y, -0.4, ANKLE_Y)
    ease = 0.55 + rng.uniform(0, 2) * waist + rng.uniform(-0.2, 0.9) * along_limb
    ease *= (1 - 0.5 * resting) * np.exp(0.2 * random_waves(rng, places, (0.2, 0.6))[0])
    return (ease * np.maximum(top * cover.top, trousers * cover.trousers)).astype(np.float32)
