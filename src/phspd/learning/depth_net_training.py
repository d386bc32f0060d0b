"""Training the depth network: augmentation, the loss and one step, all on one device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from phspd.body.skeleton import KEYPOINT_NAMES, mirrored_order
from phspd.learning.depth_crops import CROP_METRES, CROP_PIXELS, REACH_M
from phspd.learning.depth_net import KEYPOINTS, DepthNet, Prediction
from phspd.learning.muon import Muon

SAMPLE_PIXELS = 144
SAMPLE_METRES = 2.8
"""Samples are wider and finer than crops, so that each gives many."""
NO_READING_MM = 30_000
LOSS_NAMES = ("error_m", "heatmap", "presence", "up")


class Samples(NamedTuple):
    depth_mm: np.ndarray
    """(N, SAMPLE_PIXELS, SAMPLE_PIXELS) int16 behind the centre."""
    points: np.ndarray
    """(N, K, 3) in crop coordinates."""
    up: np.ndarray
    """(N, 3) in the crop camera's frame."""
    present: np.ndarray
    """(N,) 1 or 0."""


def _uniform(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    return torch.rand(len(like), *shape, device=like.device) * (high - low) + low


def _blotches(like: Tensor, cells: int, channels: int = 1) -> Tensor:
    noise = torch.randn(len(like), channels, cells, cells, device=like.device)
    return F.interpolate(noise, size=CROP_PIXELS, mode="bilinear", align_corners=True)


def augment(
    depth_mm: Tensor, points: Tensor, up: Tensor, twins: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Crops of samples that are moved, mirrored, stretched, dented, holed and cut off."""

    def each(low: float, high: float) -> Tensor:
        return _uniform(points, low, high, 1, 1)

    mirror = torch.where(each(0, 1) < 0.5, -1.0, 1.0)
    size, angle = each(0.9, 1.1), each(-0.12, 0.12)
    scale_x, scale_y, scale_z = mirror * size * each(0.94, 1.06), size, size * each(0.92, 1.08)
    cos, sin = angle.cos(), angle.sin()
    shift_x, shift_y, shift_z = each(-0.1, 0.1), each(-0.1, 0.1), each(-0.15, 0.15)

    x, y, z = torch.where(mirror < 0, points[:, twins], points).split(1, dim=-1)
    x, y, z = x * scale_x, y * scale_y, z * scale_z
    points = torch.cat([cos * x - sin * y + shift_x, sin * x + cos * y + shift_y, z + shift_z], -1)
    x, y, z = up[:, None].split(1, dim=-1)
    up = torch.cat([cos * mirror * x - sin * y, sin * mirror * x + cos * y, z], -1)[:, 0]

    across = ((torch.arange(CROP_PIXELS, device=up.device) + 0.5) / CROP_PIXELS - 0.5) * CROP_METRES
    warp = _blotches(points, 13, 2) * each(0, 0.014)[..., None]
    x, y = across + warp[:, 0] - shift_x, across[:, None] + warp[:, 1] - shift_y
    grid = torch.stack([(cos * x + sin * y) / scale_x, (cos * y - sin * x) / scale_y], dim=-1)
    grid = grid * (2 / SAMPLE_METRES)
    crops = F.grid_sample(depth_mm[:, None].float(), grid, "nearest", "border", False)[:, 0]
    crops = crops * (scale_z / 1000) + shift_z

    crops += _blotches(points, 14)[:, 0] * each(0, 0.014)
    crops += _blotches(points, 40)[:, 0] * each(0, 0.08) ** 2
    # Dark hair, shoes and cloth return nothing, in patches with ragged edges.
    darkness = _blotches(points, 16)[:, 0] + _blotches(points, 64)[:, 0] * 0.5
    crops = torch.where(darkness > each(1.4, 5.5), REACH_M, crops)
    specks = torch.rand_like(crops) < each(-0.004, 0.002)
    crops = torch.where(specks, torch.randn_like(crops) * 0.5, crops)
    for chance, nearest in ((0.12, 0.0), (0.2, 0.6)):
        # The image ends; or, for an Azure Kinect, the light does.
        bearing = (each(0, 4).floor() * torch.pi / 2) + each(-0.8, 0.8) ** 3
        beyond = across * bearing.cos() + across[:, None] * bearing.sin() > each(nearest, 1.2)
        filler = torch.where(each(0, 1) < 0.7, -REACH_M, REACH_M)
        crops = torch.where(beyond & (each(0, 1) < chance), filler, crops)
    return crops.clamp(-REACH_M, REACH_M), points, up


def losses(
    found: Prediction, points: Tensor, up: Tensor, present: Tensor, cell_metres: Tensor
) -> tuple[Tensor, Tensor]:
    """The loss, and the figures in `LOSS_NAMES`."""

    def mean(per_keypoint: Tensor) -> Tensor:
        return (per_keypoint.mean(1) * present).sum() / present.sum().clamp(min=1)

    miss = found.points - points
    errors = torch.stack([(miss[..., :2].square().sum(-1) + 1e-6).sqrt(), miss[..., 2].abs()], -1)
    # A Laplace likelihood sets sigma. Points are weighted by only its root, or the hard cases,
    # which matter most, would be given up.
    likelihood = errors.detach() / found.sigma + found.sigma.log()
    distance = errors / (0.03 * found.sigma.detach()).sqrt()
    closeness = 2 * points[..., :2] @ cell_metres.T - cell_metres.square().sum(-1)
    target = (closeness / (2 * 0.05**2)).softmax(-1)
    heatmap = mean(-(target * found.heatmaps.float().log_softmax(-1)).sum(-1))
    presence = F.binary_cross_entropy_with_logits(found.presence, present)
    tilt = mean((found.up - up).square().sum(-1, keepdim=True))
    total = mean((distance + 0.2 * likelihood).sum(-1)) + 0.5 * heatmap + presence + 2 * tilt
    return total, torch.stack([mean(miss.norm(dim=-1)), heatmap, presence, tilt]).detach()


class Trainer:
    """Learns from the latest `capacity` samples that it was given."""

    def __init__(self, device: torch.device, capacity: int, batch: int):
        self.net = DepthNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.received = 0
        self._batch = batch
        self._store = [
            torch.zeros(capacity, SAMPLE_PIXELS, SAMPLE_PIXELS, dtype=torch.int16, device=device),
            *(torch.zeros(capacity, *shape, device=device) for shape in [(KEYPOINTS, 3), (3,), ()]),
        ]
        self.figures = torch.zeros(len(LOSS_NAMES), device=device)
        """A running mean of `LOSS_NAMES`."""
        self._twins = torch.tensor(mirrored_order(KEYPOINT_NAMES), device=device)
        outer = ("scene", "readout", "heatmaps", "cell_codes", "keypoint_codes")
        named = dict(self.net.named_parameters())
        inner = [name for name in named if named[name].ndim > 1 and not name.startswith(outer)]
        self._optimisers = [
            Muon([named.pop(name) for name in inner], weight_decay=0.05),
            torch.optim.Adam(named.values(), betas=(0.9, 0.98), fused=True),
        ]

    def add(self, samples: Samples) -> None:
        capacity, device = len(self._store[0]), self.figures.device
        slots = (self.received + torch.arange(len(samples.present), device=device)) % capacity
        for stored, values in zip(self._store, samples, strict=True):
            stored[slots] = torch.from_numpy(values).to(device, stored.dtype)
        self.received += len(slots)

    def step(self, rate: float) -> None:
        device = self.figures.device
        chosen = torch.randint(
            min(self.received, len(self._store[0])), (self._batch,), device=device
        )
        depth_mm, points, up, present = (stored[chosen] for stored in self._store)
        crops, points, up = augment(depth_mm, points, up, self._twins)
        with torch.autocast(device.type, torch.bfloat16):
            found = self.net(crops)
        loss, figures = losses(found, points, up, present, self.net.cell_metres)
        self.net.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.net.parameters(), 5.0)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        self.figures.lerp_(figures, 0.05)
