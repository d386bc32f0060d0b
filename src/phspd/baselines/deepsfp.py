"""DeepSfP (Ba et al., 2020): a residual U-Net over the images and three candidate normals."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.benchmark.humansfp.polar2normal import PhysicsNormals, dolp_and_aolp
from phspd.benchmark.learned.normals import NormalMethod
from phspd.benchmark.method import Run
from phspd.learning.blocks import scaled
from phspd.learning.network import Batch, Network, as_planes
from phspd.learning.normal_losses import NormalNetwork, cosines, mean_where_known, unit_planes
from phspd.learning.schedule import Schedule
from phspd.polarization.normals import diffuse_normals, specular_normals

_DOWN = (32, 64, 128, 256, 512)
_UP = (256, 128, 64, 32, 24)


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1)


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int):
        super().__init__()
        self.layers = nn.Sequential(
            _conv(inputs, outputs, stride),
            nn.InstanceNorm2d(outputs),
            nn.LeakyReLU(0.1),
            _conv(outputs, outputs),
            nn.InstanceNorm2d(outputs),
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(self.layers(x) + self.shortcut(x), 0.1)


class _Spade(nn.Module):
    """A batch norm whose scale and shift come, pixel by pixel, from the images."""

    def __init__(self, channels: int, hidden: int):
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, affine=False)
        self.styles = nn.Sequential(_conv(4, hidden), nn.ReLU(True), _conv(hidden, 2 * channels))

    def forward(self, x: Tensor, image: Tensor) -> Tensor:
        scale, shift = self.styles(image).chunk(2, dim=1)
        return self.norm(x) * (1 + scale) + shift


class _Up(nn.Module):
    def __init__(self, inputs: int, outputs: int, hidden: int):
        super().__init__()
        self.first, self.second = _conv(inputs, outputs), _conv(outputs, outputs)
        self.spade, self.shortcut = _Spade(outputs, hidden), nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor, image: Tensor) -> Tensor:
        x = F.interpolate(x, scale_factor=2, mode="bilinear")
        y = self.spade(self.first(x), F.interpolate(image, x.shape[-2:], mode="area"))
        return F.leaky_relu(self.second(F.leaky_relu(y, 0.2)) + self.shortcut(x), 0.2)


class DeepSfPNetwork(NormalNetwork):
    def __init__(self, width: float):
        super().__init__()
        down, up = ([scaled(each, width) for each in widths] for widths in (_DOWN, _UP))
        self.down = nn.ModuleList(_Residual(a, b, 2) for a, b in pairwise([13, *down]))
        hidden = scaled(128, width**2)
        self.up = nn.ModuleList(_Up(a, b, hidden) for a, b in pairwise([down[-1], *up]))
        self.last, self.out = _conv(up[-1], up[-1]), _conv(up[-1], 3)

    def forward(self, batch: Batch) -> Batch:
        image, skips = batch["image"], []
        angles = dolp_and_aolp(image)
        x = torch.cat([image, diffuse_normals(*angles)[0], *specular_normals(*angles)], dim=1)
        for block in self.down:
            skips.append(x := block(x))
        skips.pop()
        for block in self.up:
            x = block(x, image) + (skips.pop() if skips else 0)
        return {"normals": unit_planes(as_planes(self.out(x + F.leaky_relu(self.last(x), 0.2))))}

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        truth = batch["normals"]
        return {"normals": mean_where_known(1 - cosines(outputs["normals"], truth), truth)}


class DeepSfP(NormalMethod):
    """`network=stand-in` is what HumanSfP's authors trained under this name."""

    defaults: ClassVar[Mapping[str, Any]] = {**NormalMethod.defaults, "network": "deepsfp"}
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"network": ("deepsfp", "stand-in")}

    def __init__(self, run: Run):
        super().__init__(run)
        self._is_real = self.options["network"] == "deepsfp"
        if self._is_real:
            self.schedule = self.patch_schedule = Schedule(0.01, 16, 400, weight_decay=1e-4)
            self.paper_size = 256

    def normal_network(self) -> Network:
        return (DeepSfPNetwork if self._is_real else PhysicsNormals)(self.width)
