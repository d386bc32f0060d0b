"""PaMIR (Zheng et al., 2021): PIFu with a voxelised body in place of each point's depth."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import roma
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.baselines.clothed_method import clothed_stage, sample_at, to_cube
from phspd.baselines.hmr import Hmr
from phspd.baselines.hourglass import feature_stride
from phspd.baselines.implicit import (
    Field,
    ImplicitMethod,
    OccupancyNetwork,
    PointClassifier,
    image_encoder,
)
from phspd.baselines.pifu import HIDDEN
from phspd.benchmark.clothed.truth import contains
from phspd.benchmark.learned.method import Stage
from phspd.benchmark.submission import Mesh
from phspd.benchmark.tasks import Given
from phspd.body.model import Body, SkinnedPoints
from phspd.body.surface import sample_surface
from phspd.learning.blocks import scaled
from phspd.learning.body_heads import BodyLayer
from phspd.learning.network import Batch, Frozen, Network, full_precision
from phspd.learning.schedule import Schedule

_VOLUME_FEATURES = 32
_SKIN_POINTS = 431
_DRAWS_PER_VOXEL = 3
_FITTING_RATE, _STEPS_PER_VOXELISATION = 2e-3, 20
_KEYPOINT_WEIGHT, _DEPTH_WEIGHT = 500, 5


def _flesh(body: Body, cells: int) -> SkinnedPoints:
    """Points that fill the body, each moving with its nearest vertex."""
    vertices = body.mesh.template.numpy()
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    count = round(_DRAWS_PER_VOXEL * np.prod((high - low) * max(cells, 64) / 2))
    points = np.random.default_rng(0).uniform(low, high, (count, 3))
    points = points[contains(Mesh(vertices, body.faces.numpy()), points)]
    nearest = KDTree(vertices).query(points)[1]
    shapedirs, weights = body.mesh.shapedirs[nearest], body.mesh.weights[nearest]
    return SkinnedPoints(torch.tensor(points, dtype=torch.float32), shapedirs, None, weights)


def _volume_block(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    size = 2 + stride
    conv = nn.Conv3d(inputs, outputs, size, stride, 1, bias=False)
    return nn.Sequential(conv, nn.GroupNorm(outputs // 8, outputs), nn.ReLU())


class PamirNetwork(OccupancyNetwork):
    def __init__(self, regressor: Network, body: Body, width: float, size: int, fitting_steps: int):
        super().__init__(width)
        self.regressor, self.body = Frozen(regressor), BodyLayer(body)
        self.cells, self.fitting_steps = min(max(size // 4, 32), 128), fitting_steps
        self._flesh = _flesh(body, self.cells)
        self._skin = sample_surface(body, _SKIN_POINTS).points
        channels = scaled(_VOLUME_FEATURES, width**0.5)
        self.encoder = image_encoder(3, width, feature_stride(size))
        self.volume_encoder = nn.Sequential(
            _volume_block(3, 8, 2),
            _volume_block(8, channels, 2 if self.cells > 64 else 1),
            _volume_block(channels, channels, 1),
            nn.Conv3d(channels, channels, 1),
        )
        self.classifier = PointClassifier(scaled(256, width) + channels, HIDDEN, width)

    def forward(self, batch: Batch) -> Batch:
        """Half of the bodies are the true ones. The others' errors of depth are not the field's."""
        places, occupied = self.drawn_places(batch)
        found = self.regressor(batch)
        extra = batch["betas"].shape[1] - found["betas"].shape[1]
        found["betas"] = F.pad(found["betas"], (0, extra))
        is_true = torch.rand(len(places), device=places.device) < (0.5 if self.training else 0)
        bodies = {
            name: batch[name].where(is_true.view(-1, *[1] * (values.ndim - 1)), values)
            for name, values in found.items()
        }
        places = self._at_depth_of(bodies, places, batch)
        field = self._field(self._maps(batch), self._volume(bodies, batch))
        return {"logits": field(places), "occupied": occupied}

    def reconstruct(self, batch: Batch) -> tuple[Iterator[Field], Tensor]:
        maps = self._maps(batch)
        bodies = self._fitted(self.regressor(batch), maps, batch)
        singles = zip(maps[-1].split(1), self._volume(bodies, batch).split(1), strict=True)
        fields = (self._field([planes], volume) for planes, volume in singles)
        return fields, bodies["joints"][:, 0, 2]

    def _maps(self, batch: Batch) -> list[Tensor]:
        on_white = (batch["image"] - 1) * batch["mask"]
        return self.supervised(self.encoder(2 * on_white + 1))

    def _field(self, stacks: list[Tensor], volume: Tensor) -> Field:
        def logits(places: Tensor) -> Tensor:
            body = sample_at(volume, places)
            features = [torch.cat([sample_at(maps, places), body], dim=-1) for maps in stacks]
            return self.classifier(torch.stack(features))[-1][..., 0]

        return logits

    def _volume(self, bodies: Batch, batch: Batch) -> Tensor:
        return self.volume_encoder(self.voxelise(bodies, batch))

    @torch.no_grad()
    @full_precision
    def voxelise(self, bodies: Batch, batch: Batch) -> Tensor:
        """(N, 3, z, y, x): inside the body, where on the template that flesh belongs; else 0."""
        self._flesh = flesh = self._flesh.to(batch["K"].device)
        low, high = flesh.template.aminmax(dim=0)
        codes = 0.25 + 0.75 * (flesh.template - low) / (high - low)
        cells = ((self._places(flesh, bodies, batch) + 1) * self.cells / 2).floor().long()
        is_within = ((cells >= 0) & (cells < self.cells)).all(-1)
        flat = (cells * cells.new_tensor([1, self.cells, self.cells**2])).sum(-1)
        index = flat.where(is_within, self.cells**3)[:, None].expand(-1, 3, -1)
        volume = codes.new_zeros(len(index), 3, self.cells**3 + 1)
        volume.scatter_reduce_(2, index, codes.T.expand_as(index), "mean", include_self=False)
        return volume[..., :-1].unflatten(2, (self.cells,) * 3)

    def _places(self, points: SkinnedPoints, bodies: Batch, batch: Batch) -> Tensor:
        """In the cube at the body's own distance."""
        points = points.to(batch["K"].device)
        skeleton = self.body.skeleton(bodies["betas"], bodies["rotations"], bodies["transl"])
        posed = points.posed(points.shaped(bodies["betas"]), skeleton)
        return to_cube(posed, batch, skeleton.joints[:, 0, 2])

    @full_precision
    def _at_depth_of(self, bodies: Batch, places: Tensor, batch: Batch) -> Tensor:
        """Places near the true body, moved in depth as their four nearest points of it are."""
        true, found = (self._places(self._skin, each, batch) for each in (batch, bodies))
        distances, nearest = torch.cdist(places, true).topk(4, largest=False)
        errors = (found - true)[..., 2].gather(1, nearest.flatten(1)).view_as(nearest)
        shifts = (errors * (-distances / 0.05).softmax(-1)).sum(-1, keepdim=True)
        return places + F.pad(shifts, (2, 0))

    def _fitted(self, start: Batch, maps: list[Tensor], batch: Batch) -> Batch:
        """Turn the joints until the skin lies on the surface that the image suggests."""
        pose = roma.rotmat_to_rotvec(start["rotations"][:, 1:])
        change = torch.zeros_like(pose, requires_grad=True)
        optimizer = torch.optim.Adam([change], _FITTING_RATE)
        pelvis = start["joints"][:, 0]
        joints = to_cube(start["joints"], batch, pelvis[:, 2])

        def bodies() -> Batch:
            turns = torch.cat([start["rotations"][:, :1], roma.rotvec_to_rotmat(pose + change)], 1)
            return self.body(start["betas"], turns, pelvis)

        for step in range(self.fitting_steps):
            if step % _STEPS_PER_VOXELISATION == 0:
                field = self._field(maps, self._volume(bodies(), batch))
            with torch.enable_grad():
                now = bodies()
                outside = 0.5 - field(self._places(self._skin, now, batch)).sigmoid()
                drift = (to_cube(now["joints"], batch, pelvis[:, 2]) - joints).square()
                loss = (
                    F.leaky_relu(outside, 0.5).abs().mean()
                    + change.square().mean()
                    + _KEYPOINT_WEIGHT * drift[..., :2].mean()
                    + _DEPTH_WEIGHT * drift[..., 2].mean()
                )
                (change.grad,) = torch.autograd.grad(loss, change)
            optimizer.step()
        return bodies()


class Pamir(ImplicitMethod):
    given: tuple[Given, ...] = ("box", "mask")
    defaults: ClassVar[Mapping[str, Any]] = {**Hmr.defaults, "fitting_steps": 50}
    paper_size = 512

    def truth_of(self, stage: str) -> dict[str, Any]:
        return super().truth_of(stage) if stage == "occupancy" else {}

    def stages(self) -> list[Stage]:
        (first,) = Hmr(self.run).stages()
        steps = self.options["fitting_steps"]
        network = PamirNetwork(first.network, self.run.body, self.width, self.size, steps)
        schedule = Schedule(1e-3, batch_size=3, epochs=9, decay=0.8)
        return [replace(first, name="body"), clothed_stage("occupancy", network, schedule)]
