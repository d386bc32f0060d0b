"""The nearest of a few hundred candidates to each point, as one product of matrices."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

_SCORES_AT_ONCE = {"cpu": 1_000_000, "cuda": 400_000_000}
"""A CPU works from its cache."""


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Of (..., 3, N) vectors."""
    return (a * b).sum(-2)


def nearest(candidates: Tensor, points: Tensor, penalty: Tensor | float = 0.0) -> Tensor:
    """(B, N) which of (B, 3, M) candidates is nearest to each point, with (B, M) m² added."""
    origin = candidates[..., :1]
    candidates, points = candidates - origin, points - origin
    left = torch.cat([2 * candidates, -(dot(candidates, candidates) + penalty)[:, None]], dim=1)
    right = pad(points, (0, 0, 0, 1), value=1.0)
    size = max(1, _SCORES_AT_ONCE[left.device.type] // (left.shape[2] * right.shape[2]))
    parts = zip(left.mT.split(size), right.split(size), strict=True)
    return torch.cat([_argmax(of_candidates @ of_points) for of_candidates, of_points in parts])


def _argmax(scores: Tensor) -> Tensor:
    """Over the M of (B, M, N). On a CPU, pooling does this ten times faster than `argmax`."""
    images = scores[:, :, None].permute(0, 3, 1, 2)
    _, index = max_pool2d(images, images.shape[2:], return_indices=True)
    return index.flatten(1)
