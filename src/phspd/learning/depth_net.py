"""A small network that finds a person's keypoints in one metric depth crop.

A U-Net with attention at its coarsest level draws a heatmap for each keypoint. The features under
each heatmap become a token, and the tokens settle together on one skeleton, hidden joints included.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.body.skeleton import KEYPOINT_NAMES
from phspd.files import write_bytes
from phspd.learning.depth_crops import CROP_METRES, CROP_PIXELS, REACH_M

WEIGHTS_PATH = Path(__file__).parent / "assets" / "depth_keypoints.safetensors"
KEYPOINTS = len(KEYPOINT_NAMES)
_HEATMAP_SIDE = CROP_PIXELS // 4


class Prediction(NamedTuple):
    points: Tensor
    """(N, K, 3) in crop coordinates."""
    sigma: Tensor
    """(N, K, 2) the mean error to expect across the view and along it, in metres."""
    presence: Tensor
    """(N,) the logit that somebody is at the crop's centre."""
    up: Tensor
    """(N, 3) against gravity, in the crop camera's frame; shorter than 1 when unsure."""
    heatmaps: Tensor
    """(N, K, cells) logits."""


class _Conv(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1):
        conv = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
        super().__init__(conv, nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.first, self.second = _Conv(width, width), _Conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x).relu_()


class _Attention(nn.Module):
    """A transformer block with heads 32 wide."""

    def __init__(self, width: int, expansion: int):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, expansion * width),
            nn.ReLU(inplace=True),
            nn.Linear(expansion * width, width),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(tokens)).unflatten(-1, (3, -1, 32)).permute(2, 0, 3, 1, 4)
        # On so few tokens this beats the fused kernel, whose backward pass crawls on a CPU.
        attended = ((q @ k.mT * 32**-0.5).softmax(-1) @ v).transpose(1, 2).flatten(2)
        tokens = tokens + self.mix(attended)
        return tokens + self.mlp(tokens)


def _stage(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(_Conv(inputs, outputs, stride=2), nn.ReLU(True), _Residual(outputs))


def _cells(features: Tensor) -> Tensor:
    """(N, C, H, W) to (N, H W, C), which is free in the channels-last layout."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)


class DepthNet(nn.Module):
    cell_metres: Tensor
    """(cells, 2) where each cell of a heatmap lies."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_Conv(4, 16, size=4, stride=2), nn.ReLU(True), _stage(16, 32))
        self.middle, self.coarse = _stage(32, 64), _stage(64, 96)
        self.cell_codes = nn.Parameter(0.2 * torch.randn((CROP_PIXELS // 16) ** 2, 96))
        self.context = nn.Sequential(*(_Attention(96, 2) for _ in range(3)), nn.LayerNorm(96))
        self.scene = nn.Linear(96, 4)
        self.to_middle, self.decode_middle = _Conv(96, 64, size=1), _Residual(64)
        self.to_fine, self.decode_fine = _Conv(64, 32, size=1), _Conv(32, 32)
        self.heatmaps = nn.Linear(32, KEYPOINTS, bias=False)
        self.to_tokens = nn.Linear(32 + 64 + 8, 64)
        self.keypoint_codes = nn.Parameter(0.5 * torch.randn(KEYPOINTS, 64))
        self.skeleton = nn.Sequential(*(_Attention(64, 2) for _ in range(2)), nn.LayerNorm(64))
        self.readout = nn.Linear(64, 5)
        across = ((torch.arange(_HEATMAP_SIDE) + 0.5) / _HEATMAP_SIDE - 0.5) * CROP_METRES
        self.register_buffer("cell_metres", torch.cartesian_prod(across, across).flip(1), False)

    def forward(self, crops: Tensor) -> Prediction:
        """From (N, CROP_PIXELS, CROP_PIXELS) metres behind the centre."""
        fine = self.fine(_input_channels(crops))
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        context = self.context(_cells(coarse) + self.cell_codes)
        coarse = context.unflatten(1, coarse.shape[2:]).permute(0, 3, 1, 2)
        middle = self.decode_middle(F.interpolate(self.to_middle(coarse), scale_factor=2) + middle)
        fine = F.interpolate(self.to_fine(middle), scale_factor=2) + fine
        fine = _cells(self.decode_fine(fine).relu_())

        heatmaps = self.heatmaps.weight @ fine.mT
        chances = heatmaps.float().softmax(-1)
        halved = F.avg_pool2d(chances.unflatten(-1, (_HEATMAP_SIDE, -1)), 2, divisor_override=1)
        under = [chances @ fine, halved.flatten(2) @ _cells(middle)]
        # Positions need more digits than mixed precision has.
        with torch.autocast(crops.device.type, enabled=False):
            rough = chances @ self.cell_metres
            spread = (chances @ self.cell_metres**2 - rough**2).clamp(min=1e-4).sqrt()
            place = [3 * rough, 3 * spread, (6 * rough).sin(), (6 * rough).cos()]
        tokens = self.to_tokens(torch.cat([*under, *place], dim=-1)) + self.keypoint_codes
        tokens = self.skeleton(tokens)
        with torch.autocast(crops.device.type, enabled=False):
            values, scene = self.readout(tokens.float()), self.scene(context.float().mean(1))
        points = F.pad(rough, (0, 1)) + 0.2 * values[..., :3]
        sigma = 0.004 + (values[..., 3:] - 3).clamp(max=1).exp()
        return Prediction(points, sigma, 3 * scene[:, 0], scene[:, 1:], heatmaps)


def _input_channels(crops: Tensor) -> Tensor:
    """Depth, what is within reach, and the slopes that tell a front from a back."""
    channels = crops.new_zeros(*crops.shape, 4)
    channels[..., 0], channels[..., 1] = 2 * crops, crops.abs() < REACH_M
    channels[:, :, 1:, 2] = (crops.diff(dim=2) * 20).clamp(-1, 1)
    channels[:, 1:, :, 3] = (crops.diff(dim=1) * 20).clamp(-1, 1)
    return channels.permute(0, 3, 1, 2)


def save_depth_net(path: Path, net: DepthNet) -> None:
    """Matrices go in half precision, which halves the file and moves no keypoint."""
    state = {
        k: (v.half() if v.ndim > 1 else v).cpu().contiguous() for k, v in net.state_dict().items()
    }
    write_bytes(path, save(state))


@cache
def load_depth_net(device: torch.device, path: Path = WEIGHTS_PATH) -> DepthNet:
    """The trained network, with each batch norm folded into its convolution."""
    with torch.random.fork_rng(devices=[]):
        net = DepthNet().eval()
    net.load_state_dict(load_file(path))
    for block in [module for module in net.modules() if isinstance(module, _Conv)]:
        block[0] = nn.utils.fuse_conv_bn_eval(*block)
        del block[1]
    return net.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
