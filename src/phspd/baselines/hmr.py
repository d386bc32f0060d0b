"""HMR (Kanazawa et al., 2018), and the polarization variant that HumanSfP's authors made of it."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from phspd.benchmark.humansfp.methods import BODY_TASKS, SHAPE_SCHEDULE
from phspd.benchmark.humansfp.polar2shape import perspective_losses
from phspd.benchmark.learned.method import LearnedMethod, Stage
from phspd.benchmark.tasks import Task, ViewName
from phspd.body.model import Body
from phspd.learning.blocks import mlp, scaled
from phspd.learning.body_heads import (
    BodyHead,
    BodyLayer,
    PoseNetwork,
    RotationForm,
    UsualPlace,
    centred,
)
from phspd.learning.network import Batch, full_precision
from phspd.learning.pinhole import place, project
from phspd.learning.resnet import ResNet
from phspd.learning.schedule import Schedule

_LABEL_WEIGHT = 60


class HmrNetwork(PoseNetwork):
    """A ResNet-50 and three rounds of regression. Subclasses bring the losses."""

    def __init__(
        self, body: Body, channels: int, form: RotationForm, width: float, pretrained: bool = False
    ):
        super().__init__()
        self.trunk, self.pretrained = ResNet(50, channels, width), pretrained
        hidden, betas = [scaled(1024, width)] * 2, min(body.num_betas, 10)
        self.head = BodyHead(self.trunk.features, form, hidden, dropout=0.5, betas=betas)
        self.body = BodyLayer(body)

    def prepare(self, sample: Batch, count: int) -> None:
        self.head.start_at(sample["rotations"])
        if self.pretrained:
            self.trunk.load_imagenet()

    def forward(self, batch: Batch) -> Batch:
        image = batch["image"]
        placement, rotations, betas = self.head(self.trunk(4 * (image - 0.45)))
        return self.body(betas, rotations, self.pelvis(placement, batch["K"], image.shape[-1]))

    @full_precision
    def pelvis(self, placement: Tensor, K: Tensor, size: int) -> Tensor:
        return place(placement + K.new_tensor([0.9, 0, 0]), K, size)


def image_offsets(joints: Tensor, batch: Batch) -> Tensor:
    """(N, 24, 2) from where the true joints are seen, in halves of the crop's side."""
    offsets = project(joints, batch["K"]) - project(batch["joints"], batch["K"])
    return 2 * offsets / batch["image"].shape[-1]


class _Discriminator(nn.Module):
    """(N, 25) verdicts: on each of 23 joints, on the whole pose, and on the shape."""

    def __init__(self, betas: int, width: float):
        super().__init__()
        self.embed = nn.Sequential(mlp(9, 32, 32), nn.ReLU())
        self.joints = nn.Conv1d(23 * 32, 23, 1, groups=23)
        self.pose = mlp(23 * 32, scaled(1024, width), scaled(1024, width), 1)
        self.shape = mlp(betas, 10, 5, 1)

    def forward(self, rotations: Tensor, betas: Tensor) -> Tensor:
        codes = self.embed(rotations[:, 1:].flatten(2)).flatten(1)
        verdicts = self.joints(codes[..., None])[..., 0], self.pose(codes), self.shape(betas)
        return torch.cat(verdicts, dim=1)


class _AdversarialHmr(HmrNetwork):
    def prepare(self, sample: Batch, count: int) -> None:
        super().prepare(sample, count)
        self.aids = _Discriminator(min(sample["betas"].shape[1], 10), self.trunk.width)

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        found = outputs["rotations"], outputs["betas"]
        true = batch["rotations"], batch["betas"][:, : found[1].shape[1]]
        ours, theirs = (torch.cat([each[0].flatten(1), each[1]], dim=1) for each in (found, true))
        joints = centred(outputs["joints"] - batch["joints"])
        # Each side of the game sees the other held still, so that one optimizer serves both.
        held = {name: values.detach() for name, values in self.aids.named_parameters()}
        fooling = (functional_call(self.aids, held, found) - 1).square()
        judging = (self.aids(*true) - 1).square() + self.aids(*map(Tensor.detach, found)).square()
        return {
            "joints2d": _LABEL_WEIGHT * image_offsets(outputs["joints"], batch).abs().mean(),
            "joints": _LABEL_WEIGHT * joints.square().mean(),
            "parameters": _LABEL_WEIGHT * F.mse_loss(ours, theirs),
            "adversary": fooling.sum(1).mean(),
            "discriminator": judging.sum(1).mean(),
        }


class _PolarHmr(HmrNetwork):
    def __init__(self, body: Body, width: float):
        super().__init__(body, 4, "axis-angle", width)
        self.usual = UsualPlace()

    def prepare(self, sample: Batch, count: int) -> None:
        super().prepare(sample, count)
        self.usual.fit(sample)

    def pelvis(self, placement: Tensor, K: Tensor, size: int) -> Tensor:
        return self.usual(K, size) + placement

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        return perspective_losses(outputs, batch, "axis-angle")


class Hmr(LearnedMethod):
    tasks: tuple[Task, ...] = BODY_TASKS
    view: ViewName = "color"
    defaults: ClassVar[Mapping[str, Any]] = {**LearnedMethod.defaults, "pretrained": False}
    paper_size = 224

    def stages(self) -> list[Stage]:
        pretrained = self.options["pretrained"]
        network = _AdversarialHmr(self.run.body, 3, "axis-angle", self.width, pretrained)
        schedule = Schedule(1e-5 if pretrained else 1e-3, batch_size=64, epochs=55)
        return [Stage("shape", network, schedule, ("pose",))]


class HmrPolar(LearnedMethod):
    tasks: tuple[Task, ...] = BODY_TASKS

    def stages(self) -> list[Stage]:
        network = _PolarHmr(self.run.body, self.width)
        return [Stage("shape", network, SHAPE_SCHEDULE, ("pose",))]
