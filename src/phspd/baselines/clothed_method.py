"""What the five clothed-shape rivals share: their view, their examples and the crop's cube."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from phspd.baselines.clothed_examples import ClothedExample, augment_clothed
from phspd.benchmark.learned.crops import Examples
from phspd.benchmark.learned.method import LearnedMethod, Stage
from phspd.benchmark.tasks import Task, ViewName
from phspd.learning.network import Batch, Network, full_precision
from phspd.learning.pinhole import project, rays_through
from phspd.learning.schedule import Schedule
from phspd.storage.dataset.reader import Dataset


class ClothedMethod(LearnedMethod):
    tasks: tuple[Task, ...] = ("surface",)
    view: ViewName = "color"

    def truth_of(self, stage: str) -> Mapping[str, Any]:
        """The arguments of that stage's `ClothedExample`."""
        raise NotImplementedError

    def examples(self, stage: Stage, frames: Dataset) -> Sequence[Batch]:
        make = ClothedExample(frames, self.run.body, self.size, **self.truth_of(stage.name))
        return Examples(frames, make).held_if_small()


def clothed_stage(name: str, network: Network, schedule: Schedule, share: float = 1.0) -> Stage:
    return Stage(name, network, schedule, ("pose",), share, augment_clothed)


class ScaleFreeNetwork(Network):
    """It cannot tell how far a person is, so it takes every crop to be as wide as was usual."""

    usual_width_m: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("usual_width_m", torch.tensor(2.0))

    def prepare(self, sample: Batch, count: int) -> None:
        self.usual_width_m.copy_((sample["joints"][:, 0, 2] * _width_per_metre(sample)).mean())

    def usual_distance(self, batch: Batch) -> Tensor:
        return self.usual_width_m / _width_per_metre(batch)


@full_precision
def to_cube(points: Tensor, batch: Batch, distance: Tensor) -> Tensor:
    """(N, P, 3) points in the cube from -1 to 1 that is the crop, at an (N,) `distance`."""
    across = (2 * project(points, batch["K"]) + 1) / batch["image"].shape[-1] - 1
    along = 2 * (points[..., 2] / distance[:, None] - 1) / _width_per_metre(batch)[:, None]
    return torch.cat([across, along[..., None]], dim=-1)


def from_cube(places: Tensor, K: Tensor, size: int, distance: Tensor) -> Tensor:
    """The inverse of `to_cube`, for one crop's (P, 3) places."""
    rays = rays_through(((places[:, :2] + 1) * size - 1) / 2, K[None])[0]
    return rays * distance * (1 + places[:, 2:] * size / (2 * K[0, 0]))


def sample_at(maps: Tensor, places: Tensor) -> Tensor:
    """(N, P, C) values of (N, C, H, W) maps or (N, C, D, H, W) volumes at places in the cube."""
    axes = maps.ndim - 2
    grid = places[..., :axes].reshape(len(places), *[1] * (axes - 1), -1, axes)
    return F.grid_sample(maps.float(), grid, align_corners=False).flatten(2).mT


def _width_per_metre(batch: Batch) -> Tensor:
    return batch["image"].shape[-1] / batch["K"][:, 0, 0]
