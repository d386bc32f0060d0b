"""The figure posed at the instant of each of B views, and the site nearest each measured point."""

from dataclasses import dataclass, replace

import roma
import torch
from torch import Tensor

from phspd.body.model import PosedSkeleton, pose_skeleton, skin
from phspd.fitting.cells import CELLS
from phspd.fitting.mannequin import SURFACE_SITES, Figure
from phspd.fitting.nearest import dot, nearest
from phspd.fitting.parameters import unpack

_HIDDEN_PENALTY_M = 0.15
"""A cell that faces straight away from the camera counts as this much further from its points."""
FLAT_M = 0.06
"""The surface counts as flat this far around a site, so that points do not hold it from sliding."""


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


class PosedSurface:
    """Only the cells' centres are posed beforehand, and any other site once a point is near it.

    Coordinates come before sites, which keeps every operation on long runs of memory.
    """

    def __init__(self, figure: Figure, skeleton: PosedSkeleton):
        self._figure, correctives = figure, figure.mannequin.correctives
        self._transforms = skeleton.bone_transforms().flatten(2).mT.contiguous()
        self._bulges = None if correctives is None else skeleton.bends() @ correctives
        self.centres, self.normals, self._turns = self._posed(figure.surface[:CELLS])
        """(B, 3, CELLS), without pose correctives."""

    def at_cells(self, cell: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, 3, N) centres and normals of (B, N) cells."""
        return _pick(self.centres, cell), _pick(self.normals, cell)

    def at_sites(self, site: Tensor) -> tuple[Tensor, Tensor]:
        rows = self._figure.surface.index_select(0, site.flatten()).unflatten(0, site.shape)
        positions, normals, _ = self._posed(rows)
        if self._bulges is not None:
            positions.addcmul_(normals, self._bulges.gather(1, site)[:, None])
        return positions, normals

    def sites_near(self, cell: Tensor, points: Tensor) -> Tensor:
        """(B, N) sites, in or beside (B, N) cells, that are nearest to (B, 3, N) points."""
        turns = _pick(self._turns.flatten(1, 2), cell).unflatten(1, (3, 4))[:, :, :3]
        at_rest = _turned(turns.transpose(1, 2), points - _pick(self.centres, cell))
        return self._figure.mannequin.grids.look_up(cell, at_rest)

    def match(self, points: Tensor, viewpoints: Tensor, flat_m: float = FLAT_M) -> Matches:
        """The nearest site that faces the camera, for (B, 3, N) points: its cell first, then it."""
        away = torch.nn.functional.normalize(self.centres.mean(-1) - viewpoints, dim=-1)
        hidden = dot(_HIDDEN_PENALTY_M * away[..., None], self.normals).relu_().square_()
        cell = nearest(self.centres, points, hidden)
        site = self.sites_near(cell, points)
        positions, normals = self.at_sites(site)
        offset = positions - points
        sideways = offset - normals * dot(normals, offset)[:, None]
        flat = (flat_m * dot(sideways, sideways).rsqrt()).clamp_(max=1)
        return Matches(site, normals, offset - sideways * flat[:, None])

    def _posed(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Positions, unit normals and (B, 3, 4, N) transforms, for rows of `Figure.surface`."""
        blended = (self._transforms @ rows[..., 6:].mT).unflatten(1, (3, 4))
        positions, normals = rows[..., :6].mT.contiguous().chunk(2, dim=-2)
        positions, normals = _turned(blended, positions), _turned(blended, normals)
        normals *= dot(normals, normals).rsqrt_()[:, None]
        return positions.add_(blended[:, :, 3]), normals, blended


def _pick(columns: Tensor, index: Tensor) -> Tensor:
    return columns.gather(2, index[:, None].expand(-1, columns.shape[1], -1))


def _turned(matrices: Tensor, vectors: Tensor) -> Tensor:
    """(B, 3, N) from the first three columns of (B, 3, 3 or 4, N) and (..., 3, N) vectors."""
    x, y, z = vectors.split(1, dim=-2)
    return (matrices[:, :, 0] * x).addcmul_(matrices[:, :, 1], y).addcmul_(matrices[:, :, 2], z)
