"""The figure posed at the instant of each of B views, and the site nearest each measured point."""

from dataclasses import dataclass, replace

import roma
import torch
from torch import Tensor

from phspd.body.model import PosedSkeleton, pose_skeleton, skin, skin_basis
from phspd.fitting.mannequin import CELLS, SITES_PER_CELL, SURFACE_SITES, Figure
from phspd.fitting.parameters import unpack

_HIDDEN_PENALTY_M = 0.15
"""A site that faces straight away from the camera counts as this much further from its points."""
_SITE_RADIUS_M = 0.025
"""The surface counts as flat this far around a site."""


def skeleton_of(figure: Figure, parameters: Tensor) -> PosedSkeleton:
    pose, transl = unpack(parameters)
    return pose_skeleton(figure.rest_joints, roma.rotvec_to_rotmat(pose), transl)


def some_of(skeleton: PosedSkeleton, views: slice) -> PosedSkeleton:
    return replace(
        skeleton,
        joints=skeleton.joints[views],
        R_world_joint=skeleton.R_world_joint[views],
        R_parent_joint=skeleton.R_parent_joint[views],
    )


def posed_keypoints(figure: Figure, skeleton: PosedSkeleton) -> Tensor:
    """(B, 3, K). Pose correctives move a keypoint by far less than its detector's error."""
    weights = figure.mannequin.sites.weights[SURFACE_SITES:]
    return skin(figure.rest_keypoints, weights, skeleton.bone_transforms()).mT


@dataclass(frozen=True)
class Matches:
    site: Tensor
    """(B, N)"""
    normals: Tensor
    """(B, 3, N) of the surface there."""
    gap: Tensor
    """(B, 3, N) from the point to the surface."""

    def trust(self, figure: Figure) -> Tensor:
        """(B, N). Loose cloth explains a point outside the body, but never one inside it."""
        outside = (self.gap * self.normals).sum(-2) < 0
        return torch.where(outside, figure.mannequin.cloth_trust[self.site], 1.0)


@dataclass(frozen=True)
class PosedSurface:
    """Coordinates come before sites, which keeps every operation on long runs of memory."""

    sites: Tensor
    """(B, 3, SURFACE_SITES)"""
    normals: Tensor

    @staticmethod
    def of(figure: Figure, skeleton: PosedSkeleton) -> "PosedSurface":
        sites, transforms = figure.mannequin.sites, skeleton.bone_transforms()
        turns = torch.nn.functional.pad(skeleton.R_world_joint, (0, 1))
        normals = skin_basis(figure.normal_basis, turns)
        if sites.posedirs is None:
            return PosedSurface(skin_basis(figure.site_basis, transforms), normals)
        corrected = sites.posed(figure.rest_sites, skeleton)[:, :SURFACE_SITES]
        return PosedSurface(corrected.mT.contiguous(), normals)

    @property
    def centres(self) -> Tensor:
        """(B, 3, CELLS)"""
        return self.sites[..., ::SITES_PER_CELL].contiguous()

    def match(self, points: Tensor, viewpoints: Tensor) -> Matches:
        """The nearest site that faces the camera, for (B, 3, N) points: its cell first, then it."""
        batch, _, count = points.shape
        centres = self.centres
        middle = centres.mean(-1, keepdim=True)
        away = torch.nn.functional.normalize(middle[..., 0] - viewpoints, dim=-1)
        hidden = (_HIDDEN_PENALTY_M * away[:, None] @ self.normals).relu_().square_()
        hidden = hidden.view(batch, CELLS, SITES_PER_CELL)

        near, centres = points - middle, centres - middle
        lengths = centres.square().sum(1, keepdim=True) + hidden.amin(-1)[:, None]
        ones = torch.ones_like(near[:, :1])
        left = torch.cat([-2 * centres, lengths, torch.ones_like(lengths)], dim=1)
        right = torch.cat([near, ones, near.square().sum(1, keepdim=True) + 1e-4], dim=1)
        cell = _argmin(left.mT @ right, dim=1)

        views = torch.arange(batch, device=points.device)[:, None]
        rows = (CELLS * (3 * views + torch.arange(3, device=points.device)))[..., None] + cell[
            :, None
        ]
        members = self.sites.view(-1, SITES_PER_CELL).index_select(0, rows.flatten())
        members = members.view(batch, 3, count, -1).sub_(points[..., None]).square_()
        distances = hidden.view(-1, SITES_PER_CELL).index_select(
            0, (CELLS * views + cell).flatten()
        )
        distances = distances.view(batch, count, -1).add_(members[:, 0]).add_(members[:, 1])
        site = SITES_PER_CELL * cell + _argmin(distances.add_(members[:, 2]), dim=2)

        index = site[:, None].expand(-1, 3, -1)
        normals = self.normals.gather(2, index)
        normals = normals * dot(normals, normals).rsqrt()[:, None]
        offset = self.sites.gather(2, index) - points
        sideways = offset - normals * dot(normals, offset)[:, None]
        flat = (_SITE_RADIUS_M * dot(sideways, sideways).rsqrt()).clamp_(max=1)
        return Matches(site, normals, offset - sideways * flat[:, None])


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Of (B, 3, N) vectors."""
    return (a * b).sum(1)


def _argmin(positive: Tensor, dim: int) -> Tensor:
    """`argmin` over at most 256 entries, overwriting them; several times faster on a CPU.

    Positive floats sort as their bits do, so the index can ride in the lowest eight.
    """
    index = torch.arange(positive.shape[dim], dtype=torch.int32, device=positive.device)
    bits = positive.view(torch.int32).bitwise_and_(~255)
    bits.bitwise_or_(index.view(-1, *[1] * (positive.ndim - 1 - dim)))
    return bits.amin(dim).bitwise_and_(255).long()
