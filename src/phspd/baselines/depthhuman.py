"""DepthHuman (Tang et al., 2019): base and detail depth, from parts and a skeleton."""

from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.baselines.clothed_examples import PART_COUNT
from phspd.baselines.clothed_method import ClothedMethod, ScaleFreeNetwork, clothed_stage, to_cube
from phspd.baselines.hourglass import StackedHourglass, feature_stride, stack_count
from phspd.benchmark.clothed.depth import JUMP_PIXELS
from phspd.benchmark.learned.method import Stage
from phspd.benchmark.method import Mesh, Observation, Prediction
from phspd.benchmark.tasks import Given
from phspd.geometry.camera import Camera
from phspd.learning.blocks import UNet, conv_block, resized, scaled
from phspd.learning.network import Batch, Frozen, Network, full_precision
from phspd.learning.normal_losses import NormalNetwork, cosines, mean_where_known, unit_planes
from phspd.learning.pinhole import pixel_rays
from phspd.learning.schedule import Schedule

JOINTS = [0, 1, 2, 4, 5, 7, 8, 9, 12, 15, 16, 17, 18, 19, 20, 21]
_JOINT_BINS, _DEPTH_BINS, _BIN_M = 19, 20, 0.06
_BASE_HUBER_M, _DETAIL_LIMIT_M, _DETAIL_UNIT_M = 0.2, 0.05, 0.01
_ROUNDS, _KEPT_SHARE = 5, 0.2
_SCHEDULE = Schedule(1e-3, batch_size=8, epochs=12, decay=0.8, optimizer="RMSprop")


def _hourglasses(inputs: int, outputs: int, stacks: int, width: float, size: int) -> nn.Module:
    levels = 4 if size > 128 else 3
    return StackedHourglass(
        inputs, outputs, scaled(256, width**1.5), stacks, levels, feature_stride(size)
    )


def _centres(count: int, like: Tensor) -> Tensor:
    """Of equal cells from -1 to 1."""
    return (2 * torch.arange(count, device=like.device) + 1) / count - 1


class _PartsAndSkeleton(Network):
    def __init__(self, width: float, size: int):
        super().__init__()
        stacks = stack_count(2, width)
        self.parts = _hourglasses(3, PART_COUNT, stacks, width, size)
        self.joints = _hourglasses(3, len(JOINTS) * _JOINT_BINS, stacks, width, size)

    def forward(self, batch: Batch) -> Batch:
        """Each output is (stacks, N, ...); the heatmaps are (..., joints, z, y, x)."""
        image = 2 * batch["image"] - 1
        logits = torch.stack(self.joints(image)).unflatten(2, (len(JOINTS), _JOINT_BINS))
        heatmaps = logits.float().flatten(3).softmax(-1).view(logits.shape)
        return {"parts": torch.stack(self.parts(image)), "heatmaps": heatmaps}

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        maps, parts = outputs["heatmaps"], batch["parts"]
        along = maps.sum((3, 4)), maps.sum((3, 5)), maps.sum((4, 5))
        found = torch.stack([each @ _centres(each.shape[-1], each) for each in along], dim=-1)
        true = to_cube(batch["joints"][:, JOINTS], batch, batch["joints"][:, 0, 2])
        errors = [F.cross_entropy(resized(s, parts), parts[:, 0].long()) for s in outputs["parts"]]
        return {"joints": (found - true).abs().mean(), "parts": torch.stack(errors).mean()}


class _Depth(ScaleFreeNetwork):
    def __init__(self, first: _PartsAndSkeleton, width: float, size: int):
        super().__init__()
        self.first, channels = Frozen(first), scaled(64, width)
        self.squeeze = nn.Conv2d(PART_COUNT + len(JOINTS) * _JOINT_BINS, channels, 1)
        self.trunk = _hourglasses(3 + channels, channels, 1, width, size)
        self.base, self.detail = (
            nn.Sequential(conv_block(3 + channels, channels), nn.Conv2d(channels, outputs, 1))
            for outputs in (_DEPTH_BINS, 1)
        )

    def forward(self, batch: Batch) -> Batch:
        image, first = 2 * batch["image"] - 1, self.first(batch)
        heatmaps = first["heatmaps"][-1]
        peaked = (heatmaps / heatmaps.amax((2, 3, 4), keepdim=True)).flatten(1, 2)
        hints = self.squeeze(torch.cat([first["parts"][-1].softmax(1), peaked], dim=1))
        features = self.trunk(torch.cat([image, resized(hints, image)], dim=1))[-1]
        features = torch.cat([image, resized(features, image)], dim=1)
        bins = self.base(features).float().softmax(1)
        levels = _centres(_DEPTH_BINS, bins)[:, None, None] * _DEPTH_BINS * _BIN_M / 2
        base = (bins * levels).sum(1, keepdim=True)
        return {"base": base, "detail": _DETAIL_UNIT_M * self.detail(features).float()}

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        base, detail = outputs["base"], outputs["detail"]
        smooth = batch["depth"] - batch["detail"]
        errors = {
            "base": F.smooth_l1_loss(base, smooth, reduction="none", beta=_BASE_HUBER_M),
            "detail": (detail - batch["detail"]).abs().clamp(max=_DETAIL_LIMIT_M),
            "composed": (base + detail - batch["depth"]).abs().clamp(max=_DETAIL_LIMIT_M),
        }
        return {name: mean_where_known(each, batch["covered"]) for name, each in errors.items()}


class _Normals(NormalNetwork):
    def __init__(self, width: float):
        super().__init__()
        self.net = UNet(4, 3, [scaled(32 << level, width) for level in range(4)])

    def forward(self, batch: Batch) -> Batch:
        return {"normals": self.net(torch.cat([2 * batch["image"] - 1, batch["mask"]], dim=1))}

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        truth = batch["normals"]
        return {"normals": mean_where_known(1 - cosines(outputs["normals"], truth), truth)}


@full_precision
def follow_normals(depth: Tensor, normals: Tensor, mask: Tensor, K: Tensor) -> Tensor:
    """Pull (N, 1, S, S) depths toward those that the four neighbours' tangent planes imply."""
    rays, normals = pixel_rays(K, depth.shape[-1]), unit_planes(normals) * mask
    jump = JUMP_PIXELS * depth / K[:, :1, :1, None]
    z = depth
    for _ in range(_ROUNDS):
        total, weights = z.clone(), torch.ones_like(z)
        for shift, axis in ((1, 2), (-1, 2), (1, 3), (-1, 3)):
            their_z, their_rays, theirs = (each.roll(shift, axis) for each in (z, rays, normals))
            weight = (normals * theirs).sum(1, keepdim=True).clamp(min=0)
            weight = weight * ((their_z - z).abs() < jump)
            for plane in (normals, theirs):
                facing = (plane * rays).sum(1, keepdim=True).clamp(max=-0.2)
                step = (plane * (their_rays - rays)).sum(1, keepdim=True) / facing
                total += weight * their_z * (1 + step) / 2
            weights += weight
        z = _KEPT_SHARE * depth + (1 - _KEPT_SHARE) * total / weights
    return z


def depth_sheet(camera: Camera, depth: np.ndarray, mask: np.ndarray) -> Mesh:
    """Two triangles for each square of pixels on one surface; for every square if none is."""
    # Rim pixels take the depth beside them, so that a limb one pixel wide still has a surface.
    if mask.any():
        depth = depth[*ndimage.distance_transform_edt(~mask, return_indices=True)[1]]
    index = np.arange(depth.size).reshape(depth.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]
    faces = np.stack([a, c, b, b, c, d], axis=-1).reshape(-1, 3)
    z = depth.ravel()[faces]
    is_joined = np.ptp(z, axis=1) < JUMP_PIXELS * z[:, 0] / camera.K[0, 0]
    kept = faces[is_joined & (mask.ravel()[faces].sum(axis=1) > 1)]
    used, faces = np.unique(kept if len(kept) else faces, return_inverse=True)
    return Mesh((camera.pixel_rays * depth[..., None]).reshape(-1, 3)[used], faces.reshape(-1, 3))


class DepthHuman(ClothedMethod):
    given: tuple[Given, ...] = ("box", "mask")

    def truth_of(self, stage: str) -> dict[str, Any]:
        maps = {"skeleton": ("parts",), "depth": ("covered", "depth", "detail")}
        return {"maps": maps.get(stage, ("normals",))}

    def stages(self) -> list[Stage]:
        first = _PartsAndSkeleton(self.width, self.size)
        return [
            clothed_stage("skeleton", first, _SCHEDULE, share=2),
            clothed_stage("depth", _Depth(first, self.width, self.size), _SCHEDULE, share=2),
            clothed_stage("normals", _Normals(self.width), _SCHEDULE),
        ]

    def infer(self, batch: Batch) -> Batch:
        network: Any = self.networks["depth"]
        found, normals = network(batch), self.networks["normals"](batch)["normals"]
        depth = network.usual_distance(batch).view(-1, 1, 1, 1) + found["base"] + found["detail"]
        depth = follow_normals(depth, normals, batch["mask"], batch["K"])
        return {"depth": depth[:, 0], "mask": batch["mask"][:, 0] > 0}

    def prediction(self, outputs: Batch, observation: Observation, crop: Camera) -> Prediction:
        return Prediction(mesh=depth_sheet(crop, outputs["depth"].numpy(), outputs["mask"].numpy()))
