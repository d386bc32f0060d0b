"""Clothes for drawn bodies: some hundreds of the studio's outfits, each worn by many people."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from phspd.body.loading import load_body
from phspd.body.model import Body
from phspd.geometry.mesh import unit
from phspd.simulation.appearance.fields import ramp
from phspd.simulation.appearance.outfit import KNEE_Y, WAISTBAND_Y
from phspd.simulation.person import make_person

_OUTFITS = 256
_FIRST_SEED = 1 << 33
"""Far from any seed that a simulated take is likely to use."""
_BAGGY, _BAGGY_M = 0.1, (0.02, 0.04)
"""Real jackets stand off further than the studio's usual clothes: how often, and how far."""
_UNEVENNESS = 0.15
_SKIRT_FLARE_M = (0.005, 0.06)


class Clothes(NamedTuple):
    offsets: np.ndarray
    """(V, 3) metres from the skin at rest."""
    spans: tuple[np.ndarray, ...]
    """Sets of vertices over which one piece of cloth is stretched, as a skirt is over both legs."""


@dataclass(frozen=True, eq=False)
class Wardrobe:
    body: Body
    looseness: float
    """A factor on all gaps."""
    seed: int = 0

    def choose(self, rng: np.random.Generator) -> Clothes:
        number, fit = int(rng.integers(_OUTFITS)), rng.lognormal(0, _UNEVENNESS, (24, 1))
        if not self.looseness:
            return Clothes(np.zeros(self.body.mesh.template.shape, np.float32), ())
        if number not in self._draped:
            self._draped[number] = self._drape(_FIRST_SEED + self.seed * _OUTFITS + number)
        offsets, spans = self._draped[number]
        factors = self.body.mesh.weights.numpy() @ (self.looseness * fit).astype(np.float32)
        return Clothes(factors * offsets, spans)

    def _drape(self, seed: int) -> Clothes:
        rng = np.random.default_rng([seed, 1])
        person = make_person(seed, rng.uniform(*_BAGGY_M) if rng.random() < _BAGGY else None, 0)
        at_rest = person.pose(np.zeros((1, 24, 3)), np.zeros((1, 3)), np.zeros(1))
        offsets = at_rest.clothed[0, self._twins] - at_rest.naked[0, self._twins]
        if (hem := person.outfit.skirt_y) is None:
            return Clothes(offsets, ())
        places = load_body().mesh.template.numpy()[self._twins]
        y, outward = places[:, 1], unit(places * [1, 0, 1])
        under = (y < WAISTBAND_Y) & (y > hem)
        flare = under * rng.uniform(*_SKIRT_FLARE_M) * ramp(y, WAISTBAND_Y, hem)
        offsets += flare[:, None] * outward
        bands = under & (y > KNEE_Y - 0.03), under & (y < KNEE_Y + 0.03)
        return Clothes(offsets, tuple(np.flatnonzero(band) for band in bands if band.any()))

    @cached_property
    def _draped(self) -> dict[int, Clothes]:
        return {}

    @cached_property
    def _twins(self) -> np.ndarray:
        """For each vertex the nearest of the open body, which the studio dresses."""
        mesh, studios = self.body.mesh, load_body()
        places = mesh.template + mesh.weights @ (studios.joint_template - self.body.joint_template)
        return KDTree(studios.mesh.template.numpy()).query(places.numpy())[1]
