"""From readings of a person, each with its precision, to a Gaussian over the shape.

A reading is a fixed linear function, its `loadings`, of unit normal causes: the betas, then errors
that all pictures of one person share, such as those from clothes. Its own noise is on top of that.
"""

import torch
from torch import Tensor


def pooled(readings: Tensor, precisions: Tensor) -> tuple[Tensor, Tensor]:
    """The (..., N, K) of a group's pictures as one (..., K), by inverse variance."""
    total = precisions.sum(-2)
    return (precisions * readings).sum(-2) / total, total


def explained(
    readings: Tensor, precisions: Tensor, loadings: Tensor, wanted: Tensor
) -> tuple[Tensor, Tensor]:
    """The (..., W) means of (W, B) linear functions of the first B causes, and (..., K, W) factors.

    The readings take `factors.mT @ factors` off the prior's covariance.
    """
    root = torch.linalg.cholesky(loadings @ loadings.T + torch.diag_embed(1 / precisions))
    shared = (loadings[:, : wanted.shape[1]] @ wanted.T).expand(*readings.shape, -1)
    solved = torch.linalg.solve_triangular(
        root, torch.cat([readings[..., None], shared], -1), upper=False
    )
    return (solved[..., :1] * solved[..., 1:]).sum(-2), solved[..., 1:]
