"""The family of PIFu, PIFuHD and PaMIR: occupancy from pixel-aligned features, and its surface."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from skimage.measure import marching_cubes
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.baselines.clothed_method import ClothedMethod, ScaleFreeNetwork, from_cube, to_cube
from phspd.baselines.hourglass import StackedHourglass, stack_count
from phspd.benchmark.method import Mesh, Observation, Prediction
from phspd.geometry.camera import Camera
from phspd.learning.blocks import scaled
from phspd.learning.network import Batch

Field = Callable[[Tensor], Tensor]
"""From (N, P, 3) places in the crop's cube to (stacks, N, P) logits of occupancy."""

MOST_CELLS = 512
_FIRST_CELLS = (32, 64)
_POINTS_AT_ONCE, _CELLS_AT_ONCE = 8192, 1 << 26
_DRAWS_PER_EXAMPLE = 8
_INSIDE_ODDS = 2
"""About how much training favours points inside, by drawing as many of them as of the others."""
_PROBE_CELLS, _SWOLLEN_SHARE = 20, 0.02
"""A standing person fills about a hundredth of the cube."""
_LEAST_PIECE = 0.05
"""Of the largest piece's volume."""


def points_per_step(width: float) -> int:
    return max(round(5000 * width**2), 512)


def image_encoder(inputs: int, width: float, stride: int) -> StackedHourglass:
    """Four stacks of 256 channels, at full width."""
    channels = scaled(256, width)
    return StackedHourglass(inputs, channels, channels, stack_count(4, width), 2, stride)


class PointClassifier(nn.Module):
    """An MLP whose every later layer sees the input again."""

    def __init__(self, inputs: int, hidden: Sequence[int], width: float):
        super().__init__()
        self.widths = [scaled(channels, width) for channels in hidden]
        later = (nn.Linear(a + inputs, b) for a, b in pairwise([*self.widths, 1]))
        self.layers = nn.ModuleList([nn.Linear(inputs, self.widths[0]), *later])

    def forward(self, features: Tensor) -> list[Tensor]:
        """What each layer gives. The last is (..., 1) logits."""
        first, *later = self.layers
        given = [first(features)]
        features = features.to(given[0].dtype)
        for layer in later:
            given.append(layer(torch.cat([F.leaky_relu(given[-1]), features], dim=-1)))
        return given


class OccupancyNetwork(ScaleFreeNetwork):
    def __init__(self, width: float):
        super().__init__()
        self.points_per_step = points_per_step(width)

    def field(self, batch: Batch) -> Field:
        """In training it answers for every stack, and otherwise for the last."""
        raise NotImplementedError

    def reconstruct(self, batch: Batch) -> tuple[Iterator[Field], Tensor]:
        """For images with no truth: a field for each, and the distances of their cubes."""
        singles = zip(*(values.split(1) for values in batch.values()), strict=True)
        fields = (self.field(dict(zip(batch, each, strict=True))) for each in singles)
        return fields, self.usual_distance(batch)

    def forward(self, batch: Batch) -> Batch:
        places, occupied = self.drawn_places(batch)
        return {"logits": self.field(batch)(places), "occupied": occupied}

    def drawn_places(self, batch: Batch) -> tuple[Tensor, Tensor]:
        points, count = batch["points"], batch["points"].shape[1]
        order = torch.randperm(count) if self.training else torch.arange(count)
        drawn = order[: self.points_per_step].to(points.device)
        places = to_cube(points[:, drawn], batch, batch["joints"][:, 0, 2])
        return places, batch["occupied"][:, drawn]

    def supervised(self, stacks: list[Tensor]) -> list[Tensor]:
        return stacks if self.training else stacks[-1:]

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        return {"occupancy": (outputs["logits"].sigmoid() - outputs["occupied"]).square().mean()}


class ImplicitMethod(ClothedMethod):
    """Its last stage is an `OccupancyNetwork`."""

    def load(self) -> None:
        super().load()
        self.cells = min(max(self.size // 2, 64), MOST_CELLS)
        self.batch_size = min(max(_CELLS_AT_ONCE // self.cells**3, 1), self.batch_size)

    def truth_of(self, stage: str) -> dict[str, Any]:
        return {"points": _DRAWS_PER_EXAMPLE * points_per_step(self.width)}

    def infer(self, batch: Batch) -> Batch:
        network: Any = list(self.networks.values())[-1]
        fields, distances = network.reconstruct(batch)
        fields = (slimmed(field, self.device) for field in fields)
        volumes = [occupancy_grid(field, self.cells, self.device).cpu() for field in fields]
        return {"volume": torch.stack(volumes), "distance": distances}

    def prediction(self, outputs: Batch, observation: Observation, crop: Camera) -> Prediction:
        places, faces = level_surface(outputs["volume"].numpy())
        K = torch.tensor(crop.K, dtype=torch.float32)
        vertices = from_cube(torch.from_numpy(places), K, self.size, outputs["distance"])
        return Prediction(mesh=Mesh(vertices.numpy(), faces))


def slimmed(field: Field, device: torch.device) -> Field:
    """An unsure field swells, so its bias is taken out. A sure one would only lose thin limbs."""
    steps = (2 * torch.arange(_PROBE_CELLS, device=device) + 1) / _PROBE_CELLS - 1
    logits = field(torch.cartesian_prod(steps, steps, steps)[None])[-1]
    if (logits > 0).float().mean() < _SWOLLEN_SHARE:
        return field
    return lambda places: field(places) - math.log(_INSIDE_ODDS)


def occupancy_grid(field: Field, cells: int, device: torch.device) -> Tensor:
    """(cells,)³ along x, y and z, from coarse to fine: only cells near the surface are asked."""
    side = int(np.clip(cells // 4, *_FIRST_CELLS))
    volume = torch.zeros((side,) * 3, device=device)
    doubtful = torch.ones_like(volume, dtype=torch.bool)
    while True:
        asked = doubtful.nonzero()
        for index in asked.split(_POINTS_AT_ONCE) if len(asked) else ():
            places = (2 * index + 1) / side - 1
            volume[index.unbind(1)] = field(places[None])[-1, 0].float().sigmoid()
        if side == cells:
            return volume
        side, coarse = min(2 * side, cells), volume[None, None]
        # Half the level also catches a limb that is thinner than a coarse cell.
        some = F.max_pool3d(coarse, 3, 1, 1) > _level(float(volume.max())) / 2
        not_all = -F.max_pool3d(-coarse, 3, 1, 1) < 0.5
        doubtful = F.interpolate((some & not_all).byte(), (side,) * 3)[0, 0].bool()
        volume = F.interpolate(coarse, (side,) * 3, mode="trilinear")[0, 0]


def level_surface(volume: np.ndarray) -> Mesh:
    """The closed surface of an `occupancy_grid`, in the cube, without floating specks."""
    padded = np.pad(np.nan_to_num(volume).clip(1e-6), 1)
    level = _level(float(padded.max()))
    pieces, _ = ndimage.label(padded > level, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces.ravel())[1:]
    padded[np.r_[False, sizes < _LEAST_PIECE * sizes.max()][pieces]] = 0
    vertices, faces, *_ = marching_cubes(padded, level, gradient_direction="ascent")
    return Mesh(((2 * vertices - 1) / len(volume) - 1).astype(np.float32), faces)


def _level(highest: float) -> float:
    """One half; but a network that is sure of nothing must still give a surface to score."""
    return min(0.5, 0.9 * highest)
