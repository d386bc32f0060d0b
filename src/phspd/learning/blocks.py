"""Convolutional blocks that several networks share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.learning.network import as_planes


def scaled(channels: int, width: float) -> int:
    """A layer's channels under a preset's width: a multiple of 8, and at least 8."""
    return max(round(channels * width / 8), 1) * 8


def conv_block(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def mlp(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    """Linear layers, with ReLU and dropout between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers[:-2])


def resized(planes: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(planes, like.shape[-2:], mode="bilinear")


def pooled(planes: Tensor) -> Tensor:
    """(N, C) means. Their gradient has channels last, without which batch norms are slow."""
    return planes.permute(0, 2, 3, 1).mean((1, 2))


class UNet(nn.Module):
    """Two convolutions a level, the first level at full size, and concatenated skips."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int]):
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(conv_block(a, b, 2 if level else 1), conv_block(b, b))
            for level, (a, b) in enumerate(pairwise([inputs, *widths]))
        )
        self.up = nn.ModuleList(
            nn.Sequential(conv_block(a + b, b), conv_block(b, b)) for a, b in pairwise(widths[::-1])
        )
        self.out = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            skips.append(x := block(x))
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([resized(x, skip), skip], dim=1))
        return as_planes(self.out(x))
