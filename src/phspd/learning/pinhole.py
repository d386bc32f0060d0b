"""The cameras of a batch of square crops: (N, 3, 3) `K`, with no distortion."""

import torch
from torch import Tensor

_NEAREST_M = 0.1
_LEAST_SCALE = 0.05


def project(points: Tensor, K: Tensor) -> Tensor:
    """(N, P, 3) points to (N, P, 2) pixels."""
    plane = points[..., :2] / points[..., 2:].clamp(min=_NEAREST_M)
    return plane * _focal(K) + K[:, None, :2, 2]


def rays_through(pixels: Tensor, K: Tensor) -> Tensor:
    """(N, P, 2) or (P, 2) pixels to (N, P, 3) rays with z = 1."""
    return torch.nn.functional.pad((pixels - K[:, None, :2, 2]) / _focal(K), (0, 1), value=1.0)


def pixel_grid(size: int, device: torch.device) -> Tensor:
    """(size², 2) columns and rows, row by row."""
    steps = torch.arange(size, device=device, dtype=torch.float32)
    return torch.cartesian_prod(steps, steps).flip(1)


def pixel_rays(K: Tensor, size: int) -> Tensor:
    """(N, 3, size, size) with z = 1."""
    x, y = rays_through(torch.arange(size, device=K.device)[:, None], K)[..., :2].unbind(2)
    return torch.stack(torch.broadcast_tensors(x[:, None], y[..., None], K.new_ones(())), dim=1)


def centre_ray(K: Tensor, size: int) -> Tensor:
    """(N, 3) with z = 1."""
    return rays_through(K.new_full((1, 2), (size - 1) / 2), K)[:, 0]


def place(camera: Tensor, K: Tensor, size: int) -> Tensor:
    """The (N, 3) point that HMR's weak-perspective (s, tx, ty) stands for in the true camera.

    At s = 1 the crop is two metres wide there.
    """
    depth = 2 * K[:, :1, 0] / (size * camera[:, :1].clamp(min=_LEAST_SCALE))
    return centre_ray(K, size) * depth + torch.nn.functional.pad(camera[:, 1:], (0, 1))


def _focal(K: Tensor) -> Tensor:
    return K.diagonal(dim1=1, dim2=2)[:, None, :2]
