"""Compact patches of the surface, so that a search finds a patch and then looks its site up."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from phspd.fitting.nearest import nearest

CELLS = 256
_SIDE, _PITCH_M = 14, 0.01
_CANDIDATES = 96
_NORMAL_M = 0.02
"""Normals count this much beside positions, which keeps the two sides of a hand apart."""
_SKIN_WEIGHT_M = 0.05
"""And skin weights this much, which keeps the thighs apart."""


def cell_centres(points: Tensor, normals: Tensor) -> Tensor:
    """Which of (P, 3) evenly spread points are the middles of the cells."""
    features = torch.cat([points, _NORMAL_M * normals], dim=1).numpy()
    centres = features[:CELLS]
    for _ in range(4):
        cell = cKDTree(centres).query(features)[1]
        sums = np.stack([np.bincount(cell, axis, CELLS) for axis in features.T], 1)
        centres = sums / np.bincount(cell, minlength=CELLS).clip(1)[:, None]
    return torch.from_numpy(cKDTree(features).query(centres)[1])


@dataclass(frozen=True, eq=False)
class SiteGrids:
    """A small grid about each cell's centre at rest, which names the nearest site to each place."""

    sites: Tensor

    @staticmethod
    def of(points: Tensor, normals: Tensor, weights: Tensor) -> "SiteGrids":
        """For (P, 3) sites that begin with the cells' centres."""
        features = torch.cat([points, _NORMAL_M * normals, _SKIN_WEIGHT_M * weights], dim=1)
        near = torch.cdist(features[:CELLS], features).topk(_CANDIDATES, largest=False).indices
        offsets = (points[near] - points[:CELLS, None]).mT
        steps = _PITCH_M * (torch.arange(_SIDE, device=points.device) - (_SIDE - 1) / 2)
        places = torch.cartesian_prod(steps, steps, steps).T
        return SiteGrids(near.gather(1, nearest(offsets, places)))

    def look_up(self, cell: Tensor, offsets: Tensor) -> Tensor:
        """(B, N) sites nearest to (B, 3, N) offsets from the centres of (B, N) cells."""
        x, y, z = (offsets / _PITCH_M).add_(_SIDE / 2).clamp_(0, _SIDE - 1).long().unbind(1)
        return self.sites.take(((cell * _SIDE + x) * _SIDE + y) * _SIDE + z)
