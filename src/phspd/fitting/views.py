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
    """(B, 3, CELLS * M): the first M sites of each cell."""
    normals: Tensor
    centres: Tensor
    """(B, 3, CELLS)"""

    @staticmethod
    def of(figure: Figure, skeleton: PosedSkeleton, rough: bool = False) -> "PosedSurface":
        """A `rough` one has fewer sites and no pose correctives."""
        points = figure.mannequin.sites
        bases = figure.rough_bases if rough else (figure.site_basis, figure.normal_basis)
        if rough or points.posedirs is None:
            sites = skin_basis(bases[0], skeleton.bone_transforms())
        else:
            sites = points.posed(figure.rest_sites, skeleton)[:, :SURFACE_SITES].mT.contiguous()
        centres = sites[..., :: sites.shape[-1] // CELLS].contiguous()
        return PosedSurface(sites, skin_basis(bases[1], skeleton.R_world_joint), centres)

    @property
    def members(self) -> int:
        return self.sites.shape[-1] // CELLS

    def at(self, cell: Tensor, member: Tensor | int = 0) -> tuple[Tensor, Tensor]:
        """The (B, 3, N) positions and normals of (B, N) members of cells."""
        index = (self.members * cell + member)[:, None].expand(-1, 3, -1)
        return self.sites.gather(2, index), self.normals.gather(2, index)

    def match(self, points: Tensor, viewpoints: Tensor) -> Matches:
        """The nearest site that faces the camera, for (B, 3, N) points: its cell first, then it."""
        batch, _, count = points.shape
        away = torch.nn.functional.normalize(self.centres.mean(-1) - viewpoints, dim=-1)
        hidden = (_HIDDEN_PENALTY_M * away[:, None] @ self.normals).relu_().square_()
        hidden = hidden.view(batch, CELLS, -1)
        cell = nearest(self.centres, points, hidden.amin(-1))

        views = torch.arange(batch, device=points.device)[:, None]
        first_rows = CELLS * (3 * views + torch.arange(3, device=points.device))
        rows = (first_rows[..., None] + cell[:, None]).flatten()
        squares = self.sites.view(-1, self.members).index_select(0, rows)
        squares = squares.view(batch, 3, count, -1).sub_(points[..., None]).square_()
        distances = hidden.flatten(0, 1).index_select(0, (CELLS * views + cell).flatten())
        distances = distances.view(batch, count, -1).add_(squares[:, 0]).add_(squares[:, 1])
        member = _argmax(distances.add_(squares[:, 2]).neg_().mT)

        sites, normals = self.at(cell, member)
        normals = normals * dot(normals, normals).rsqrt()[:, None]
        offset = sites - points
        sideways = offset - normals * dot(normals, offset)[:, None]
        flat = (_SITE_RADIUS_M * dot(sideways, sideways).rsqrt()).clamp_(max=1)
        return Matches(SITES_PER_CELL * cell + member, normals, offset - sideways * flat[:, None])


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Of (B, 3, N) vectors."""
    return (a * b).sum(1)


def nearest(candidates: Tensor, points: Tensor, penalty: Tensor | float = 0.0) -> Tensor:
    """(B, N) which of (B, 3, M) candidates is nearest to each point, with (B, M) m² added."""
    origin = candidates[..., :1]
    candidates, points = candidates - origin, points - origin
    left = torch.cat([2 * candidates, -(dot(candidates, candidates) + penalty)[:, None]], dim=1)
    return _argmax(left.mT @ torch.nn.functional.pad(points, (0, 0, 0, 1), value=1.0))


def _argmax(scores: Tensor) -> Tensor:
    """Over the M of (B, M, N). On a CPU, pooling does this ten times faster than `argmax`."""
    images = scores[:, :, None].permute(0, 3, 1, 2)
    _, index = torch.nn.functional.max_pool2d(images, images.shape[2:], return_indices=True)
    return index.flatten(1)
