"""PIFu (Saito et al., 2019) and PIFuHD (Saito et al., 2020)."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.baselines.clothed_method import clothed_stage, sample_at
from phspd.baselines.hourglass import StackedHourglass, feature_stride
from phspd.baselines.implicit import (
    Field,
    ImplicitMethod,
    OccupancyNetwork,
    PointClassifier,
    image_encoder,
)
from phspd.benchmark.learned.method import Stage
from phspd.benchmark.tasks import Given
from phspd.learning.blocks import UNet, scaled
from phspd.learning.network import Batch, Frozen, Network
from phspd.learning.schedule import Schedule

HIDDEN = (1024, 512, 256, 128)
SCHEDULE = Schedule(1e-3, batch_size=3, epochs=12, decay=10 / 12, optimizer="RMSprop")
_DEPTH_GAIN = 20.0
"""A body is thin beside its cube, and depth is one input among hundreds."""
_SHARED_LAYER = 3
_FINE_FEATURES = 16
_FINE_SPREAD_M = 0.03


class PifuNetwork(OccupancyNetwork):
    def __init__(self, width: float, stride: int, channels: int = 3):
        super().__init__(width)
        self.encoder = image_encoder(channels, width, stride)
        self.classifier = PointClassifier(scaled(256, width) + 1, HIDDEN, width)

    def inputs(self, batch: Batch) -> Tensor:
        return (2 * batch["image"] - 1) * batch["mask"]

    def field(self, batch: Batch) -> Field:
        stacks = self.supervised(self.encoder(self.inputs(batch)))
        return lambda places: torch.stack([self.classify(m, places)[-1] for m in stacks])[..., 0]

    def classify(self, maps: Tensor, places: Tensor) -> list[Tensor]:
        features = torch.cat([sample_at(maps, places), _DEPTH_GAIN * places[..., 2:]], dim=-1)
        return self.classifier(features)


class _BothSides(Network):
    """The normals of the front, and those of the hidden back at the same pixels."""

    def __init__(self, width: float):
        super().__init__()
        self.net = UNet(3, 6, [scaled(32 << level, width) for level in range(5)])

    def forward(self, batch: Batch) -> Batch:
        return {"sides": self.net(2 * _halved(batch["image"]) - 1)}

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        """Squared: most pixels are background, so an L1 loss settles on zero everywhere."""
        truth = torch.cat([batch["normals"], batch["back_normals"]], dim=1)
        return {"normals": F.mse_loss(outputs["sides"], _halved(truth))}


class _Balanced(OccupancyNetwork):
    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        logits, occupied = outputs["logits"], outputs["occupied"].expand_as(outputs["logits"])
        weights = 2 * (occupied - occupied.mean(-1, keepdim=True)).abs()
        return {"occupancy": F.binary_cross_entropy_with_logits(logits, occupied, weights)}


class _Coarse(_Balanced, PifuNetwork):
    def __init__(self, sides: _BothSides, width: float, size: int):
        # It sees the image halved, and its maps must be as fine as PIFu's.
        super().__init__(width, 4 if size > 512 else feature_stride(size) // 2, channels=9)
        self.sides = Frozen(sides)

    def inputs(self, batch: Batch) -> Tensor:
        return torch.cat([2 * _halved(batch["image"]) - 1, self.sides(batch)["sides"]], dim=1)


class _Fine(_Balanced):
    """It has no depth of its own: the coarse level's features say where a point is."""

    coarse_share: Tensor
    """It learns a change to the coarse level's answer, and so starts as good as that."""
    if_not_stored: ClassVar = {"coarse_share": 0.0}

    def __init__(self, coarse: _Coarse, width: float, size: int):
        super().__init__(width)
        self.coarse = Frozen(coarse)
        stride = feature_stride(size) // 2
        self.encoder = StackedHourglass(9, _FINE_FEATURES, scaled(128, width), 1, 2, stride)
        inputs = coarse.classifier.widths[_SHARED_LAYER - 1] + _FINE_FEATURES
        self.classifier = PointClassifier(inputs, HIDDEN[1:], width)
        for parameter in self.classifier.layers[-1].parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("coarse_share", torch.ones(()))

    def field(self, batch: Batch) -> Field:
        coarse: Any = self.coarse.network
        image = 2 * batch["image"] - 1
        with torch.no_grad():
            halved = coarse.inputs(batch)
            rough = coarse.encoder(halved)[-1]
        sides = F.interpolate(halved[:, 3:], image.shape[-2:], mode="bilinear")
        fine = self.encoder(torch.cat([image, sides], dim=1))[-1]

        def logits(places: Tensor) -> Tensor:
            with torch.no_grad():
                layers = coarse.classify(rough, places)
            shared = F.leaky_relu(layers[_SHARED_LAYER - 1])
            change = self.classifier(torch.cat([sample_at(fine, places), shared], dim=-1))[-1]
            return (self.coarse_share * layers[-1] + change)[None, ..., 0]

        return logits


def _halved(maps: Tensor) -> Tensor:
    return F.avg_pool2d(maps, 2)


class Pifu(ImplicitMethod):
    given: tuple[Given, ...] = ("box", "mask")
    paper_size = 512

    def stages(self) -> list[Stage]:
        network = PifuNetwork(self.width, feature_stride(self.size))
        return [clothed_stage("occupancy", network, SCHEDULE)]


class PifuHd(ImplicitMethod):
    paper_size = 1024

    def truth_of(self, stage: str) -> dict[str, Any]:
        if stage == "normals":
            return {"maps": ("normals", "back_normals")}
        return super().truth_of(stage) | ({"spread_m": _FINE_SPREAD_M} if stage == "fine" else {})

    def stages(self) -> list[Stage]:
        sides = _BothSides(self.width)
        coarse = _Coarse(sides, self.width, self.size)
        return [
            clothed_stage("normals", sides, Schedule(1e-3, batch_size=8, epochs=12, decay=0.8)),
            clothed_stage("coarse", coarse, SCHEDULE, share=2),
            clothed_stage("fine", _Fine(coarse, self.width, self.size), SCHEDULE),
        ]
