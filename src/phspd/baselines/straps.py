"""STRAPS (Sengupta et al., 2020): one body from a silhouette and keypoints, with no variances."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import nn
from torch.nn import functional as F

from phspd.benchmark.group_shape.coarse import coarse_body
from phspd.benchmark.group_shape.methods import ProxyMethod
from phspd.benchmark.group_shape.network import ProxyNetwork
from phspd.benchmark.group_shape.proxy import proxy_planes
from phspd.benchmark.learned.method import Stage
from phspd.body.model import Body
from phspd.learning.blocks import scaled
from phspd.learning.body_heads import BodyHead, BodyLayer
from phspd.learning.network import Batch

_STARTING_WEIGHTS = {
    "vertices": 1.0,
    "joints": 1.0,
    "keypoints": 0.1,
    "rotations": 0.1,
    "betas": 0.1,
}
_VERTICES = 6890


class StrapsNetwork(ProxyNetwork):
    def __init__(self, body: Body, width: float):
        super().__init__(body, width)
        hidden = [scaled(512, width**0.5)] * 2
        self.head = BodyHead(self.trunk.features, "6d", hidden, betas=self.betas)
        self.surface = BodyLayer(coarse_body(body, round(_VERTICES * width**2)))
        self.log_variances = nn.Parameter(-torch.tensor(list(_STARTING_WEIGHTS.values())).log())

    def prepare(self, sample: Batch, count: int) -> None:
        self.head.start_at(sample["rotations"])

    def forward(self, batch: Batch) -> Batch:
        camera, rotations, betas = self.head(self.trunk(proxy_planes(batch)))
        return self.posed(betas, rotations, camera, batch)

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        """Each is weighted by a variance that is learned with it."""
        pairs = zip(self._errors(outputs, batch).items(), self.log_variances, strict=True)
        return {name: error * (-s).exp() + s for (name, error), s in pairs}

    def error(self, outputs: Batch, batch: Batch) -> torch.Tensor:
        return self._errors(outputs, batch)["vertices"]

    def _errors(self, outputs: Batch, batch: Batch) -> Batch:
        found, true = (self._unmoved(each) for each in (outputs, batch))
        return {
            "vertices": F.mse_loss(found[0], true[0]),
            "joints": F.mse_loss(found[1], true[1]),
            "keypoints": self.keypoint_loss(outputs, batch),
            "rotations": F.mse_loss(outputs["rotations"], batch["rotations"]),
            "betas": F.mse_loss(outputs["betas"], batch["betas"][:, : self.betas]),
        }

    def _unmoved(self, bodies: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Vertices and joints without the translation."""
        betas, mesh = bodies["betas"], self.surface.on(bodies["betas"].device).mesh
        skeleton = self.surface.skeleton(betas, bodies["rotations"], betas.new_zeros(3))
        return mesh.posed(mesh.shaped(betas), skeleton), skeleton.joints


class Straps(ProxyMethod):
    defaults: ClassVar[Mapping[str, Any]] = {**ProxyMethod.defaults, "spread": 1.5}

    def stages(self) -> list[Stage]:
        network = StrapsNetwork(self.run.body, self.width)
        return [Stage("shape", network, self.schedule(140), ("pose",), augment=None)]
