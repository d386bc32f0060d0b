"""CMR (Kolotouros et al., 2019): a graph network moves a template, and an MLP reads its body."""

from collections.abc import Mapping
from typing import Any, ClassVar

import roma
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.baselines.hmr import image_offsets
from phspd.benchmark.group_shape.coarse import coarse_body
from phspd.benchmark.group_shape.grouping import GroupMethod
from phspd.benchmark.humansfp.methods import BODY_TASKS
from phspd.benchmark.learned.method import Stage
from phspd.benchmark.tasks import Task, ViewName
from phspd.body.model import Body
from phspd.geometry.mesh import mesh_edges
from phspd.learning.blocks import scaled
from phspd.learning.body_heads import BodyLayer, PoseNetwork, centred
from phspd.learning.network import Batch, full_precision
from phspd.learning.pinhole import place
from phspd.learning.resnet import ResNet
from phspd.learning.schedule import Schedule

_VERTICES = 1723


def _activated(channels: int) -> list[nn.Module]:
    return [nn.GroupNorm(max(channels // 8, 1), channels), nn.ReLU()]


class _GraphBlock(nn.Module):
    """A residual bottleneck on (N, C, V), whose middle averages each vertex's neighbours."""

    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        half = outputs // 2
        self.before = nn.Sequential(
            *_activated(inputs),
            nn.Conv1d(inputs, half, 1),
            *_activated(half),
            nn.Conv1d(half, half, 1),
        )
        self.after = nn.Sequential(*_activated(half), nn.Conv1d(half, outputs, 1))
        self.skip = nn.Identity() if inputs == outputs else nn.Conv1d(inputs, outputs, 1)

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        return self.skip(x) + self.after(self.before(x) @ neighbours)


class _DenseBlock(nn.Sequential):
    def __init__(self, size: int):
        first, second = ([nn.Linear(size, size), nn.BatchNorm1d(size)] for _ in range(2))
        super().__init__(*first, nn.ReLU(), *second)

    def forward(self, x: Tensor) -> Tensor:
        return (x + super().forward(x)).relu()


class CmrNetwork(PoseNetwork):
    template: Tensor
    neighbours: Tensor
    start: Tensor

    def __init__(self, body: Body, width: float, pretrained: bool):
        super().__init__()
        coarse = coarse_body(body, round(_VERTICES * width**1.5))
        self.body, self.pretrained, self.trunk = BodyLayer(coarse), pretrained, ResNet(50, 3, width)
        count, wide, dense = len(coarse.mesh.template), scaled(256, width), scaled(1024, width)
        self.register_buffer("template", coarse.mesh.template.T.clone(), persistent=False)
        self.register_buffer("neighbours", _neighbour_means(coarse), persistent=False)
        # One layer on the image's vector joined to each vertex, without copying the vector.
        self.from_image = nn.Linear(self.trunk.features, 2 * wide)
        self.from_vertex = nn.Conv1d(3, 2 * wide, 1, bias=False)
        self.trunk_blocks = nn.ModuleList(
            _GraphBlock(wide * (1 if i else 2), wide) for i in range(6)
        )
        self.mesh_blocks = nn.ModuleList([_GraphBlock(wide, 64), _GraphBlock(64, 32)])
        self.positions = nn.Sequential(*_activated(32), nn.Conv1d(32, 3, 1))
        self.camera = nn.Sequential(
            *_activated(wide), nn.Conv1d(wide, 1, 1), nn.ReLU(), nn.Flatten(), nn.Linear(count, 3)
        )
        values = 24 * 9 + min(body.num_betas, 10)
        self.parameters_of_mesh = nn.Sequential(
            nn.Linear(6 * count, dense), nn.BatchNorm1d(dense), nn.ReLU(),
            _DenseBlock(dense), _DenseBlock(dense), nn.Linear(dense, values),
        )  # fmt: skip
        self.register_buffer("start", torch.zeros(values))

    def prepare(self, sample: Batch, count: int) -> None:
        self.start[: 24 * 9] = roma.special_procrustes(sample["rotations"].mean(0)).flatten()
        if self.pretrained:
            self.trunk.load_imagenet()

    def forward(self, batch: Batch) -> Batch:
        features = self.trunk(4 * (batch["image"] - 0.45))
        x = self.from_image(features)[..., None] + self.from_vertex(self.template)
        for block in self.trunk_blocks:
            x = block(x, self.neighbours)
        camera = self.camera(x)
        for block in self.mesh_blocks:
            x = block(x, self.neighbours)
        mesh = self.positions(x)
        seen = torch.cat([mesh.detach(), self.template.expand_as(mesh)], dim=1).flatten(1)
        return self._decode(mesh, camera, self.parameters_of_mesh(seen), batch)

    @full_precision
    def _decode(self, mesh: Tensor, camera: Tensor, values: Tensor, batch: Batch) -> Batch:
        values = self.start + 0.1 * values
        rotations = roma.special_procrustes(values[:, : 24 * 9].unflatten(1, (24, 3, 3)))
        camera = camera.new_tensor([0.9, 0, 0]) + 0.1 * camera
        pelvis = place(camera, batch["K"], batch["image"].shape[-1])
        return self.body(values[:, 24 * 9 :], rotations, pelvis) | {"free_mesh": mesh.mT}

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        found, true = (
            self.body.vertices(each) - each["joints"][:, :1] for each in (outputs, batch)
        )
        betas = outputs["betas"]
        return {
            "free_mesh": F.l1_loss(outputs["free_mesh"], true),
            "vertices": F.l1_loss(found, true),
            "joints": centred(outputs["joints"] - batch["joints"]).square().mean(),
            "joints2d": image_offsets(outputs["joints"], batch).square().mean(),
            "rotations": F.mse_loss(outputs["rotations"], batch["rotations"]),
            "betas": 0.1 * F.mse_loss(betas, batch["betas"][:, : betas.shape[1]]),
        }


def _neighbour_means(body: Body) -> Tensor:
    """(V, V) whose column v averages vertex v and those joined to it."""
    joined = torch.eye(len(body.mesh.template))
    first, second = torch.from_numpy(mesh_edges(body.faces.numpy())[0]).T
    joined[first, second] = joined[second, first] = 1
    return joined / joined.sum(0)


class Cmr(GroupMethod):
    tasks: tuple[Task, ...] = BODY_TASKS
    view: ViewName = "color"
    defaults: ClassVar[Mapping[str, Any]] = {**GroupMethod.defaults, "pretrained": False}
    paper_size = 224

    def stages(self) -> list[Stage]:
        network = CmrNetwork(self.run.body, self.width, self.options["pretrained"])
        return [Stage("shape", network, Schedule(3e-4, batch_size=16, epochs=50), ("pose",))]
