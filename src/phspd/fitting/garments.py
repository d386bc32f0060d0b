"""Where clothes and hair lie on a body, and how thick they usually are."""

from dataclasses import dataclass

import torch
from torch import Tensor

from phspd.body.model import Body
from phspd.geometry.mesh import vertex_normals

# The joints whose skin a garment covers; its usual thickness and the spread of that, in metres.
_GARMENTS = {
    "chest": ((9, 13, 14), 0.012, 0.005),
    "belly": ((3, 6), 0.014, 0.006),
    "seat": ((0,), 0.012, 0.005),
    "upper sleeves": ((16, 17), 0.010, 0.006),
    "lower sleeves": ((18, 19), 0.006, 0.008),
    "thighs": ((1, 2), 0.012, 0.006),
    "calves": ((4, 5), 0.012, 0.010),
    "shoes": ((7, 8, 10, 11), 0.008, 0.008),
    "hair": ((15,), 0.012, 0.012),
}
_OUTFIT_SPREAD = 0.4
"""A loose outfit is loose all over: this share of the usual thickness varies together."""


@dataclass(frozen=True, eq=False)
class Garments:
    coverage: Tensor
    """(V, G) share of each garment's thickness at each vertex. The face and hands have none."""
    usual: Tensor
    precision: Tensor


def garments_of(body: Body) -> Garments:
    joints, usual, spread = zip(*_GARMENTS.values(), strict=True)
    coverage = torch.stack([body.mesh.weights[:, covered].sum(1) for covered in joints], dim=1)
    normals = vertex_normals(body.mesh.template, body.faces)
    head = body.mesh.template - body.joint_template[15]
    # The hairline runs from the brow down to the nape.
    coverage[:, -1] *= ((head[:, 1] - 0.8 * head[:, 2] - 0.01) / 0.04).clamp(0, 1)
    # Cloth rests on whatever faces upwards.
    coverage[:, 0] *= 1 - 0.6 * normals[:, 1].clamp(min=0)

    thickness = torch.tensor(usual)
    together = _OUTFIT_SPREAD * thickness * (torch.arange(len(usual)) < len(usual) - 2)
    covariance = torch.diag(torch.tensor(spread) ** 2) + torch.outer(together, together)
    return Garments(coverage, thickness, covariance.inverse())
