"""polarnet's network: one pass gives normals, a mask, and where each joint is along its ray."""

import roma
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.body.model import Body
from phspd.geometry.mesh import unit
from phspd.learning.blocks import conv_block, mlp, pooled, scaled
from phspd.learning.body_heads import BodyLayer, centred
from phspd.learning.inverse_kinematics import world_rotations
from phspd.learning.network import Batch, Network, as_planes, full_precision
from phspd.learning.normal_losses import (
    lengths,
    mean_angle_deg,
    mean_where_known,
    unit_planes,
)
from phspd.learning.pinhole import centre_ray, pixel_grid, pixel_rays, place, project, rays_through
from phspd.learning.resnet import ResNet
from phspd.polarization.stokes import channels_to_stokes

_DARK = 0.02
_DECODER_WIDTHS = (48, 64, 96, 128)
"""At strides 2, 4, 8 and 16."""
_TRUNK_PLANES, _ALL_PLANES = 4, 9
_TOKEN = 16
_PER_JOINT = (2, 1, 9)
"""A shift in the image, a distance behind the pelvis, and a rotation matrix."""
_HEATMAP_SPREAD = 1 / 48
"""Of the crop's side."""
_MM_PER_DEGREE = 4
"""How validation weighs the two tasks."""


@full_precision
def stokes_planes(channels: Tensor, K: Tensor) -> Tensor:
    """Inputs that exposure and the channels' gains barely change.

    Brightness, two polarized shares, clipping; then the smoothed polarization with its weak values
    stretched, brightness in proportion, and the ray.
    """
    stokes = channels_to_stokes(channels)
    total = stokes[:, :1].clamp(min=0)
    level = total / total.amax((2, 3), keepdim=True).clamp(min=_DARK)
    clipped = ((level - 0.9) * 12.5).clamp(0, 1)
    # A gain error looks like the same polarization everywhere, and is as large as the signal.
    trusted = 1 - clipped
    bias = (trusted * stokes).sum((2, 3), keepdim=True)
    polarized = stokes[:, 1:] - total * trusted * bias[:, 1:] / (bias[:, :1] + _DARK)
    shares = polarized / (total + 2 * _DARK)
    smooth = F.avg_pool2d(shares, 3, 1, 1)
    brightness = (level + _DARK).log()
    planes = (
        brightness - brightness.mean((2, 3), keepdim=True),
        3 * F.softsign(8 * shares),
        clipped,
        4 * smooth / (lengths(smooth) + 0.002).sqrt(),
        2 * level - 1,
        4 * pixel_rays(K, channels.shape[-1])[:, :2],
    )
    return torch.cat(planes, dim=1).contiguous(memory_format=torch.channels_last)


class PolarNetwork(Network):
    mean_pose: Tensor
    """(24, 3, 3) in the world."""

    def __init__(self, body: Body, width: float, pretrained: bool = False):
        super().__init__()
        self.trunk, self.pretrained = ResNet(18, _TRUNK_PLANES, width), pretrained
        self.body, self.betas = BodyLayer(body), min(body.num_betas, 10)
        widths = [scaled(each, width) for each in _DECODER_WIDTHS]
        coarser = [*widths[1:], self.trunk.features]
        self.narrow = nn.ModuleList(map(_pointwise, coarser, widths))
        self.lateral = nn.ModuleList(map(_pointwise, self.trunk.widths, widths))
        self.merge = nn.ModuleList(conv_block(each, each) for each in widths)
        self.detail = conv_block(_ALL_PLANES, widths[0], stride=2)
        self.surface = nn.Sequential(nn.Conv2d(widths[0], 16, 3, padding=1), nn.PixelShuffle(2))

        self.for_joints = conv_block(widths[1], widths[2])
        self.heatmaps = nn.Conv2d(widths[2], 24, 1, bias=False)
        self.tokens = nn.Conv1d(24 * widths[2], 24 * _TOKEN, 1, groups=24)
        seen, hidden = 24 * (_TOKEN + 6) + self.trunk.features + 1, scaled(768, width)
        self.embed = nn.Linear(seen, hidden)
        self.reason = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(hidden), mlp(hidden, hidden, hidden)) for _ in range(2)
        )
        self.out = nn.Linear(hidden, 24 * sum(_PER_JOINT) + 1 + self.betas)
        for parameter in self.out.parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("mean_pose", torch.eye(3).repeat(24, 1, 1))

    def prepare(self, sample: Batch, count: int) -> None:
        self.mean_pose.copy_(world_rotations(sample["rotations"]).mean(0))
        if self.pretrained:
            self.trunk.load_imagenet()

    def forward(self, batch: Batch) -> Batch:
        K, size = batch["K"], batch["image"].shape[-1]
        planes = stokes_planes(batch["image"], K)
        maps = self.trunk.pyramid(planes[:, :_TRUNK_PLANES])
        x = maps[-1]
        for level in (3, 2, 1, 0):
            skip = self.lateral[level](maps[level])
            if level == 0:
                for_joints, skip = self.for_joints(x), skip + self.detail(planes)
            x = self.merge[level](F.interpolate(self.narrow[level](x), scale_factor=2) + skip)
        surface = as_planes(self.surface(x))
        return {
            "normals": surface[:, :3] - pixel_rays(K, size),
            "mask_logits": surface[:, 3:],
            "mask": surface[:, 3:].sigmoid(),
            **self._skeleton(self.heatmaps(for_joints), for_joints, pooled(maps[-1]), K),
        }

    @full_precision
    def _skeleton(self, heatmaps: Tensor, features: Tensor, scene: Tensor, K: Tensor) -> Batch:
        """The features under each heatmap, and where it peaks, settle together on one skeleton."""
        size, cells = 4 * heatmaps.shape[-1], _cell_places(heatmaps)
        chances = heatmaps.flatten(2).softmax(2)
        rough = chances @ cells
        spread = (chances @ cells**2 - rough**2).clamp(min=1e-5).sqrt()
        tokens = self.tokens((chances @ features.flatten(2).mT).flatten(1)[..., None])
        rays = rays_through(size * (rough + 0.5) - 0.5, K)[..., :2]
        usual = place(K.new_tensor([[1.0, 0, 0]]), K, size).norm(dim=1, keepdim=True)
        geometry = torch.cat([8 * rough, 8 * spread, 8 * rays], dim=2).flatten(1).detach()
        x = self.embed(torch.cat([tokens[..., 0], geometry, scene, 4 * (usual / 3).log()], dim=1))
        for block in self.reason:
            x = x + block(x)
        joints, farther, betas = self.out(x).split([24 * sum(_PER_JOINT), 1, self.betas], dim=1)
        shift, behind, turns = joints.unflatten(1, (24, -1)).split(_PER_JOINT, dim=2)
        turns = self.mean_pose + 0.3 * turns.unflatten(2, (3, 3))
        return {
            "heatmaps": heatmaps,
            "pixels": size * (rough + 0.02 * shift + 0.5) - 0.5,
            "behind": 0.1 * (behind[..., 0] + tokens.view(-1, 24, _TOKEN)[..., 0]),
            "distance": usual * (0.03 * farther).exp(),
            "turns": _towards(centre_ray(K, size))[:, None] @ turns,
            "betas": 0.3 * betas,
        }

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        truth, joints, size = batch["normals"], batch["joints"], batch["image"].shape[-1]
        pixels, distances = project(joints, batch["K"]), joints.norm(dim=2)
        middle = distances[:, 1:3].mean(1, keepdim=True)
        heatmaps = outputs["heatmaps"]
        offsets = torch.cdist((pixels + 0.5) / size - 0.5, _cell_places(heatmaps)[None])
        wanted = (-0.5 * (offsets / _HEATMAP_SPREAD) ** 2).clamp(min=-30).softmax(2)
        turns = outputs["turns"] - world_rotations(batch["rotations"])
        # The chord grows as the angle does, where a cosine would barely mind small errors.
        chord = lengths(unit_planes(outputs["normals"]) - truth)
        return {
            "normals": 16 * mean_where_known(chord, truth),
            "mask": 2 * F.binary_cross_entropy_with_logits(outputs["mask_logits"], batch["mask"]),
            "heatmaps": -(wanted * heatmaps.flatten(2).log_softmax(2)).sum(2).mean(),
            "pixels": 20 * ((outputs["pixels"] - pixels) / size).norm(dim=2).mean(),
            "behind": 15 * F.l1_loss(outputs["behind"], distances - middle),
            "distance": 2 * F.l1_loss(outputs["distance"], middle),
            "turns": turns.flatten(2).norm(dim=2).mean(),
            "betas": 0.1 * F.mse_loss(outputs["betas"], batch["betas"][:, : self.betas]),
        }

    def error(self, outputs: Batch, batch: Batch) -> Tensor:
        miss = centred(lifted_joints(outputs, batch["K"]) - batch["joints"]).norm(dim=2).mean()
        return 1000 * miss + _MM_PER_DEGREE * mean_angle_deg(outputs["normals"], batch["normals"])


def lifted_joints(outputs: Batch, K: Tensor) -> Tensor:
    """(N, 24, 3) as the network sees them, before they are made a body."""
    distances = outputs["distance"] + outputs["behind"]
    return unit(rays_through(outputs["pixels"], K)) * distances[..., None]


def _pointwise(inputs: int, outputs: int) -> nn.Module:
    return conv_block(inputs, outputs, size=1)[:2]


def _cell_places(heatmaps: Tensor) -> Tensor:
    """(cells, 2) from the crop's centre, in shares of its side."""
    side = heatmaps.shape[-1]
    return (pixel_grid(side, heatmaps.device) + 0.5) / side - 0.5


def _towards(rays: Tensor) -> Tensor:
    """(N, 3, 3) that take the optical axis near each ray: a crop shows a body as seen along it."""
    x, y, z = unit(rays).unbind(1)
    return roma.rotvec_to_rotmat(torch.stack([-y, x, torch.zeros_like(z)], dim=1))
