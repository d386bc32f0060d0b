"""The nearest of a few hundred candidates to each point, as one product of matrices."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Of (..., 3, N) vectors."""
    return (a * b).sum(-2)


def nearest(candidates: Tensor, points: Tensor, penalty: Tensor | float = 0.0) -> Tensor:
    """(B, N) which of (B, 3, M) candidates is nearest to each point, with (B, M) m² added."""
    origin = candidates[..., :1]
    candidates, points = candidates - origin, points - origin
    left = torch.cat([2 * candidates, -(dot(candidates, candidates) + penalty)[:, None]], dim=1)
    return _argmax(left.mT @ pad(points, (0, 0, 0, 1), value=1.0))


def _argmax(scores: Tensor) -> Tensor:
    """Over the M of (B, M, N). On a CPU, pooling does this ten times faster than `argmax`."""
    images = scores[:, :, None].permute(0, 3, 1, 2)
    _, index = max_pool2d(images, images.shape[2:], return_indices=True)
    return index.flatten(1)
