"""Errors of (N, 3, H, W) normals, counted where the truth is not zero."""

from torch import Tensor

from phspd.learning.network import Batch, Network


def lengths(vectors: Tensor) -> Tensor:
    """(N, 1, H, W), with a finite gradient at zero."""
    return (vectors.square().sum(1, keepdim=True) + 1e-12).sqrt()


def unit_planes(vectors: Tensor) -> Tensor:
    return vectors / lengths(vectors)


def cosines(normals: Tensor, truth: Tensor) -> Tensor:
    """(N, 1, H, W). Only `truth` must have unit length."""
    return (normals * truth).sum(1, keepdim=True) / lengths(normals)


def mean_where_known(values: Tensor, truth: Tensor) -> Tensor:
    """The mean over each image's known pixels, then over the images."""
    known = lengths(truth) > 0.5
    return ((values * known).sum((1, 2, 3)) / known.sum((1, 2, 3)).clamp(min=1)).mean()


def mean_angle_deg(normals: Tensor, truth: Tensor) -> Tensor:
    return mean_where_known(cosines(normals, truth).clamp(-1, 1).acos().rad2deg(), truth)


class NormalNetwork(Network):
    """One whose outputs have `normals`, by whose mean angular error it is validated."""

    def error(self, outputs: Batch, batch: Batch) -> Tensor:
        return mean_angle_deg(outputs["normals"], batch["normals"])
