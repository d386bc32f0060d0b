"""Stacked hourglasses (Newell et al., 2016), with the group norms and blocks of PIFu's."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.learning.blocks import resized

_CHANNELS_PER_GROUP = 8


def feature_stride(size: int) -> int:
    """The published 4, unless that would leave a small crop's limbs thinner than a cell."""
    return 4 if size > 128 else 2


def stack_count(published: int, width: float) -> int:
    return max(round(published * width), 1)


class _GroupNorm(nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        """A processor does it twice as fast in 32 bits as in 16."""
        return super().forward(x.float()).to(x.dtype)


def _norm(channels: int) -> nn.Sequential:
    groups = max(channels // _CHANNELS_PER_GROUP, 1) if channels % _CHANNELS_PER_GROUP == 0 else 1
    return nn.Sequential(_GroupNorm(groups, channels), nn.ReLU())


class _Residual(nn.Module):
    """Three convolutions in a row, whose outputs side by side are the residual."""

    def __init__(self, channels: int):
        super().__init__()
        half, quarter = channels // 2, channels // 4
        self.steps = nn.ModuleList(
            nn.Sequential(_norm(a), nn.Conv2d(a, b, 3, padding=1, bias=False))
            for a, b in ((channels, half), (half, quarter), (quarter, quarter))
        )

    def forward(self, x: Tensor) -> Tensor:
        y = x
        return x + torch.cat([y := step(y) for step in self.steps], dim=1)


class _Hourglass(nn.Module):
    def __init__(self, channels: int, levels: int):
        super().__init__()
        self.across = _Residual(channels)
        middle = _Hourglass(channels, levels - 1) if levels > 1 else _Residual(channels)
        self.below = nn.Sequential(_Residual(channels), middle, _Residual(channels))

    def forward(self, x: Tensor) -> Tensor:
        return self.across(x) + resized(self.below(F.avg_pool2d(x, 2)), x)


class StackedHourglass(nn.Module):
    """`forward` gives each stack's maps at `stride`. Every stack sees the last one's answer."""

    def __init__(
        self, inputs: int, outputs: int, channels: int, stacks: int, levels: int, stride: int
    ):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(inputs, channels // 2, 7, min(stride, 2), 3),
            _Residual(channels // 2),
            nn.AvgPool2d(max(stride // 2, 1)),
            nn.Conv2d(channels // 2, channels, 1),
        )
        self.stacks = nn.ModuleList(
            nn.Sequential(
                _Hourglass(channels, levels), nn.Conv2d(channels, channels, 1), _norm(channels)
            )
            for _ in range(stacks)
        )
        self.heads = nn.ModuleList(nn.Conv2d(channels, outputs, 1) for _ in range(stacks))
        self.relays = nn.ModuleList(
            nn.Conv2d(channels + outputs, channels, 1) for _ in range(stacks - 1)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        x, answers = self.stem(image), []
        for index, (stack, head) in enumerate(zip(self.stacks, self.heads, strict=True)):
            answers.append(head(features := stack(x)))
            if index < len(self.relays):
                x = x + self.relays[index](torch.cat([features, answers[-1]], dim=1))
        return answers
