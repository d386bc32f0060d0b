"""HumanSfP's first stage, Polar2Normal, with its predecessor and its ablations."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.learning.blocks import conv_block, scaled
from phspd.learning.network import Batch, as_planes, full_precision
from phspd.learning.normal_losses import (
    NormalNetwork,
    cosines,
    lengths,
    mean_where_known,
    unit_planes,
)
from phspd.polarization.normals import diffuse_normals
from phspd.polarization.stokes import channels_to_stokes, stokes_to_aolp, stokes_to_dolp

_WIDTHS = (8, 16, 32, 64, 128, 256)
_SHARPNESS = 10
_HUBER = 0.5
_LENGTH_WEIGHT = 0.2
_CATEGORY_WEIGHT = 0.1
_FIRST_SHARE = 0.2
"""How much a decoder's coarser level counts at first, beside the encoders' features."""


def _passing_block(channels: int) -> nn.Sequential:
    """It starts near the identity: with no shortcuts, 36 random layers would scramble the image."""
    block: Any = conv_block(channels, channels)
    weight = block[0].weight.data
    weight.mul_(0.3).add_(nn.init.dirac_(torch.empty_like(weight)), alpha=0.5)
    return block


class Encoder(nn.ModuleList):
    def __init__(self, inputs: int, width: float):
        super().__init__(
            nn.Sequential(conv_block(a, b, stride=2), _passing_block(b), _passing_block(b))
            for a, b in pairwise([inputs, *(scaled(each, width) for each in _WIDTHS)])
        )

    def forward(self, *planes: Tensor) -> list[Tensor]:
        """Each level's features, the coarsest first."""
        x, levels = torch.cat(planes, dim=1), []
        for block in self:
            levels.append(x := block(x))
        return levels[::-1]


class Decoder(nn.ModuleList):
    def __init__(self, width: float, gives_normals: bool = True):
        super().__init__()
        for a, b in pairwise([*(scaled(each, width) for each in _WIDTHS[::-1]), 3]):
            up = nn.ConvTranspose2d(a, b, 3, 2, padding=1, output_padding=1, bias=False)
            middle = _passing_block(b)
            last: Any = _passing_block(b)[: 2 if b == 3 else 3]
            nn.init.constant_(last[1].weight, _FIRST_SHARE)
            self.append(nn.Sequential(up, nn.BatchNorm2d(b), nn.ReLU(True), middle, last))
        # The last batch norm would take hundreds of steps to reach the scale of its outputs.
        norm = last[1]
        nn.init.constant_(norm.weight, 0.4 if gives_normals else 1 / _SHARPNESS)
        nn.init.constant_(norm.bias[2:], -0.7 if gives_normals else 0)

    def forward(self, *encodings: list[Tensor]) -> Tensor:
        """Add the encoders' features at every level."""
        x = None
        for block, features in zip(self, zip(*encodings, strict=True), strict=True):
            x = block(sum(features[1:], features[0] if x is None else x + features[0]))
        assert x is not None
        return as_planes(x)


@full_precision
def dolp_and_aolp(channels: Tensor) -> tuple[Tensor, Tensor]:
    stokes = channels_to_stokes(channels)
    return stokes_to_dolp(stokes), stokes_to_aolp(stokes)


def _candidates(channels: Tensor) -> tuple[Tensor, Tensor]:
    return diffuse_normals(*dolp_and_aolp(channels))


def _fuse(logits: Tensor, m1: Tensor, m2: Tensor) -> tuple[Tensor, Tensor]:
    """The candidates mixed by their chances (the paper's m4), and the soft mask."""
    background, first, second = logits.softmax(1).split(1, dim=1)
    return unit_planes(first * m1 + second * m2), 1 - background.detach()


class _Polar2NormalFamily(NormalNetwork):
    """Outputs: raw `normals`, and where the network has them `coarse`, `category` and `mask`."""

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        truth, losses = batch["normals"], {}
        for name in outputs:
            if name == "coarse" or name.startswith("normals"):
                miss = 1 - cosines(outputs[name], truth)
                if name == "coarse":
                    miss = F.huber_loss(miss, torch.zeros_like(miss), "none", _HUBER)
                stretch = _LENGTH_WEIGHT * (1 - lengths(outputs[name])).square()
                losses[name] = mean_where_known(miss + stretch, truth)
        if "category" in outputs:
            # m1 and m2 differ in the sign of x and y alone.
            is_second = (outputs["m1"] * truth)[:, :2].sum(1) < 0
            is_known, is_person = lengths(truth)[:, 0] > 0.5, batch["mask"][:, 0] > 0.5
            label = torch.where(is_person & ~is_known, -1, is_known * (1 + is_second))
            entropy = F.cross_entropy(outputs["category"], label, ignore_index=-1)
            losses["category"] = _CATEGORY_WEIGHT * entropy
        return losses


class Polar2Normal(_Polar2NormalFamily):
    def __init__(self, width: float, rounds: int = 1):
        super().__init__()
        self.rounds = rounds
        self.image, self.candidates, self.guesses = (Encoder(n, width) for n in (4, 6, 7))
        self.category = Decoder(width, gives_normals=False)
        self.coarse, self.fine = Decoder(width), Decoder(width)

    def forward(self, batch: Batch) -> Batch:
        m1, m2 = _candidates(batch["image"])
        seen, allowed = self.image(batch["image"]), self.candidates(m1, m2)
        logits, normals = _SHARPNESS * self.category(allowed), self.coarse(seen, allowed)
        fused, mask = _fuse(logits, m1, m2)
        outputs = {"m1": m1, "category": logits, "mask": mask, "coarse": normals}
        for left in reversed(range(self.rounds)):
            guesses = torch.cat([fused, normals, 1 - cosines(normals, fused)], dim=1)
            normals = self.fine(seen, self.guesses(mask * guesses))
            outputs[f"normals{left or ''}"] = normals
        return outputs


class FirstPolar2Normal(_Polar2NormalFamily):
    """HumanSfP1, of ECCV 2020."""

    def __init__(self, width: float):
        super().__init__()
        self.everything, self.image, self.guesses = (Encoder(n, width) for n in (10, 4, 9))
        self.category, self.fine = Decoder(width, gives_normals=False), Decoder(width)

    def forward(self, batch: Batch) -> Batch:
        image, (m1, m2) = batch["image"], _candidates(batch["image"])
        logits = _SHARPNESS * self.category(self.everything(image, m1, m2))
        fused, mask = _fuse(logits, m1, m2)
        normals = self.fine(self.image(image), self.guesses(m1, m2, mask * fused))
        return {"m1": m1, "category": logits, "mask": mask, "normals": normals}


class PhysicsNormals(_Polar2NormalFamily):
    """What HumanSfP's authors ran in DeepSfP's place."""

    def __init__(self, width: float):
        super().__init__()
        self.image, self.candidates, self.fine = (
            Encoder(4, width),
            Encoder(6, width),
            Decoder(width),
        )

    def forward(self, batch: Batch) -> Batch:
        image = batch["image"]
        return {"normals": self.fine(self.image(image), self.candidates(*_candidates(image)))}


class NoPriorNormals(_Polar2NormalFamily):
    """From four polarizer channels or three colours, without the candidate normals."""

    def __init__(self, inputs: int, width: float):
        super().__init__()
        self.image, self.guesses = Encoder(inputs, width), Encoder(3, width)
        self.coarse, self.fine = Decoder(width), Decoder(width)

    def forward(self, batch: Batch) -> Batch:
        seen = self.image(batch["image"])
        coarse = self.coarse(seen)
        skips = [torch.zeros_like(seen[0]), *seen[1:]]
        return {"coarse": coarse, "normals": self.fine(self.guesses(coarse), skips)}
