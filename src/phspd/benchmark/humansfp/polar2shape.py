"""HumanSfP's second stage, Polar2Shape."""

from typing import Literal

import roma
import torch
from torch.nn import functional as F

from phspd.body.model import Body
from phspd.learning.body_heads import (
    BodyHead,
    BodyLayer,
    PoseNetwork,
    RotationForm,
    UsualPlace,
    facing_camera,
)
from phspd.learning.network import Batch, Frozen, Network
from phspd.learning.pinhole import project
from phspd.learning.resnet import ResNet

Extra = Literal["normal", "mask", "image"]
_EXTRA_PLANES = {"normal": 3, "mask": 1, "image": 0}
_SIZE = 256


def perspective_losses(outputs: Batch, batch: Batch, form: RotationForm) -> Batch:
    poses = outputs["rotations"], batch["rotations"]
    if form == "6d":
        cosine = ((poses[0] * poses[1]).sum((2, 3)) - 1) / 2
        pose = cosine.clamp(1e-6 - 1, 1 - 1e-6).acos().mean()
    else:
        pose = F.mse_loss(*(roma.rotmat_to_rotvec(facing_camera(each)) for each in poses))
    size, betas = batch["image"].shape[-1], outputs["betas"]
    found, true = (project(each["joints"], batch["K"]) / size for each in (outputs, batch))
    return {
        "pose": pose,
        "betas": 0.1 * F.mse_loss(betas, batch["betas"][:, : betas.shape[1]]),
        "transl": 0.1 * F.mse_loss(outputs["transl"], batch["transl"]),
        "joints": 10 * F.mse_loss(outputs["joints"], batch["joints"]),
        "joints2d": F.mse_loss(found.clamp(0, 1), true),
    }


class Polar2Shape(PoseNetwork):
    """The body from the image and, as `extra` says, a trained first stage's mask or normals."""

    def __init__(
        self,
        body: Body,
        channels: int,
        extra: Extra,
        first: Network | None,
        form: RotationForm,
        width: float,
    ):
        super().__init__()
        self.extra, self.first = extra, first and Frozen(first)
        self.trunk = ResNet(50, channels + _EXTRA_PLANES[extra], width)
        self.head = BodyHead(self.trunk.features, form, betas=min(body.num_betas, 10))
        self.body, self.usual = BodyLayer(body), UsualPlace()

    def prepare(self, sample: Batch, count: int) -> None:
        self.head.start_at(sample["rotations"])
        self.usual.fit(sample)

    def forward(self, batch: Batch) -> Batch:
        planes, size = batch["image"], batch["image"].shape[-1]
        outputs = self.first(batch) if self.first else {}
        if self.extra != "image":
            # The colour network finds no mask, so it is given the true one.
            mask = outputs["mask"] = outputs["mask"] if "mask" in outputs else batch["mask"]
            extra = mask if self.extra == "mask" else mask * outputs["normals"]
            planes = torch.cat([planes, extra], dim=1)
        if size > _SIZE:
            planes = F.interpolate(planes, _SIZE, mode="area")
        features = self.trunk(planes)
        offset, rotations, betas = self.head(features)
        kept = {name: outputs[name] for name in ("normals", "mask") if name in outputs}
        body = self.body(betas, rotations, self.usual(batch["K"], size) + offset)
        return kept | body | {"features": features}

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        return perspective_losses(outputs, batch, self.head.form)
