"""Each cost as rows of one form: this site should move so far along this direction."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from phspd.body.model import CHAINS, PosedSkeleton
from phspd.body.skeleton import KEYPOINT_NAMES, PARENTS
from phspd.fitting.cells import CELLS
from phspd.fitting.mannequin import SURFACE_SITES, Figure
from phspd.fitting.nearest import dot, nearest
from phspd.fitting.parameters import SIZE
from phspd.fitting.views import Matches, PosedSurface

POINT_SPREAD_M = 0.02
"""Far above the sensor's noise, because neighbouring points share the error of their cloth."""
USUAL_POINT_COUNT = 400
CLEARANCE_MARGIN_M = 0.04
_PUSH_SPREAD_M = 0.02
_STRAY_SPREAD_M = 0.04
_POINT_SPACING_M = 0.06
_FLOOR_GIVE_M = 0.008
_BELOW_M = 0.06
"""The site nearest to a place this far under a cell is about its lowest."""
_PUSHED_CELLS = 12
_TRUNK_PARTS = (0, 3, 6, 9, 15)
_KEPT_OUTSIDE = [
    KEYPOINT_NAMES.index(f"{side}_{name}")
    for side in ("left", "right")
    for name in ("elbow", "wrist", "hand")
]


@dataclass(frozen=True)
class Rows:
    site: Tensor
    """(B, N)"""
    position: Tensor
    """(B, 3, N)"""
    direction: Tensor
    """(B, 3, N), times the square root of the row's weight."""
    residual: Tensor
    """(B, N) distance by which the site is too far along `direction`, on the same scale."""

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        columns = zip(*((p.site, p.position, p.direction, p.residual) for p in parts), strict=True)
        return Rows(*(torch.cat(column, dim=-1) for column in columns))

    def system(self, figure: Figure, twists: Tensor) -> Tensor:
        """(B, N, SIZE + 1): the Jacobian, with the residual as its last column."""
        moment = torch.linalg.cross(self.position, self.direction, dim=1)
        wrench = torch.cat([moment, self.direction, self.residual[:, None]], dim=1)
        padded = torch.nn.functional.pad(twists, (0, 1, 0, 1))
        padded[:, 6, SIZE] = 1
        reach = figure.mannequin.influence.index_select(0, self.site.flatten())
        return (wrench.mT @ padded).mul_(reach.view(*self.site.shape, -1))

    def shape_jacobian(self, figure: Figure, skeleton: PosedSkeleton) -> Tensor:
        """(B, N, S): a shape component moves each site at rest, and the joints that carry it."""
        mannequin, turns = figure.mannequin, skeleton.R_world_joint
        joint_dirs = mannequin.body.joint_shapedirs[..., : mannequin.num_betas]
        parents = (0, *PARENTS[1:])
        bones = turns[:, parents] @ (joint_dirs - joint_dirs[parents, :])
        posed_dirs = joint_dirs[0] + (CHAINS.to(turns) @ bones.flatten(2)).view_as(bones)
        per_bone = torch.cat([turns, posed_dirs - turns @ joint_dirs], dim=-1)

        def at_sites(table: Tensor) -> Tensor:
            return table.index_select(0, self.site.flatten()).unflatten(0, self.site.shape)

        pulls = self.direction.mT[..., None] * at_sites(mannequin.sites.weights)[:, :, None]
        carried = pulls.flatten(2) @ per_bone.transpose(1, 2).flatten(1, 2)
        at_rest = carried[..., :3]
        outward = (at_rest * at_sites(mannequin.site_outward)).sum(-1, keepdim=True)
        jacobian = at_sites(mannequin.site_changes).mul_(outward)
        of_betas = jacobian[..., : mannequin.num_betas].add_(carried[..., 3:])
        for axis, moves in enumerate(at_sites(mannequin.sites.shapedirs).unbind(2)):
            of_betas.addcmul_(moves, at_rest[..., axis, None])
        return jacobian


def point_rows(matches: Matches, points: Tensor, weights: Tensor, scale_m: float) -> Rows:
    """Distance from each measured point to the surface. Far points, such as a seat's, fade out."""
    gap = matches.gap + 1e-6 * matches.normals
    squared = dot(gap, gap) + 1e-16
    share = USUAL_POINT_COUNT / points.shape[-1]
    size = squared / scale_m**2
    root_weight = (weights * share / (1 + size) / (1 + size / 4)).sqrt() / POINT_SPREAD_M
    distance = squared.sqrt()
    direction = gap * (root_weight / distance)[:, None]
    return Rows(matches.site, points + gap, direction, root_weight * distance)


def keypoint_errors(posed: Tensor, targets: Tensor, axes: Tensor) -> Tensor:
    """(B, K, 3) in standard errors."""
    return (axes * (posed.mT - targets)[:, :, None]).sum(-1)


def keypoint_rows(posed: Tensor, targets: Tensor, axes: Tensor, scale: float) -> Rows:
    """Three rows for each of (B, 3, K) keypoints; one that is `scale` errors away fades out."""
    errors = keypoint_errors(posed, targets, axes)
    root_weight = (1 + errors.square().sum(-1, keepdim=True) / scale**2) ** -0.75
    site = SURFACE_SITES + torch.arange(posed.shape[-1], device=posed.device).repeat_interleave(3)
    return Rows(
        site.expand(len(posed), -1),
        posed.repeat_interleave(3, dim=-1),
        (axes * root_weight[..., None]).flatten(1, 2).mT,
        (errors * root_weight).flatten(1),
    )


def in_empty_space(centres: Tensor, clearance: Tensor, projection: Tensor) -> Tensor:
    """(B, CELLS) whether the view saw past each cell, which therefore cannot be there."""
    image = projection[..., :3] @ centres + projection[..., 3:]
    depth, size = image[:, 2], clearance.shape[-1]
    # The map's border is unknown space, so everything beyond it is too.
    pixel = (image[:, :2] / depth.clamp(min=1e-3)[:, None]).round_().clamp_(0, size - 1).long()
    seen = clearance.flatten(1).gather(1, pixel[:, 1] * size + pixel[:, 0])
    return (depth > 0) & (depth < seen - CLEARANCE_MARGIN_M)


def empty_space_rows(surface: PosedSurface, stray: Tensor, points: Tensor) -> Rows:
    """Draw cells in empty space to the view's nearest point on the person."""
    strength, cell = stray.float().topk(_PUSHED_CELLS, dim=1, sorted=False)
    position, _ = surface.at_cells(cell)
    gap = position - points.gather(2, nearest(points, position)[:, None].expand(-1, 3, -1))
    distance = dot(gap, gap).sqrt()
    excess = (distance - _POINT_SPACING_M).clamp(0, 1)
    active = strength * (excess > 0) * (excess < 1)
    root_weight = active / _STRAY_SPREAD_M / (1 + (excess / 0.05) ** 2).sqrt()
    direction = gap * (root_weight / distance.clamp(min=1e-4))[:, None]
    return Rows(cell, position, direction, root_weight * excess)


def floor_rows(surface: PosedSurface, floor: Tensor) -> Rows:
    """Lift the lowest sites out of the floor, given as (up, height along up)."""
    up = floor[:3, None]
    cell = dot(up, surface.centres).topk(_PUSHED_CELLS, dim=1, largest=False, sorted=False).indices
    site = surface.sites_near(cell, surface.at_cells(cell)[0] - _BELOW_M * up)
    position, _ = surface.at_sites(site)
    height = dot(up, position) + (_FLOOR_GIVE_M - floor[3])
    root_weight = (height < 0) / _PUSH_SPREAD_M
    return Rows(site, position, up * root_weight[:, None], root_weight * height)


def collision_rows(figure: Figure, surface: PosedSurface, keypoints: Tensor) -> Rows:
    """Push elbows, wrists and hands out of the trunk and the head."""
    part = figure.mannequin.part[:CELLS]
    elsewhere = 1e3 * ~torch.isin(part, part.new_tensor(_TRUNK_PARTS))
    position = keypoints[..., _KEPT_OUTSIDE]
    cell = nearest(surface.centres, position, elsewhere)
    centres, normals = surface.at_cells(cell)
    gap = position - centres
    distance, height = dot(gap, gap).sqrt(), dot(gap, normals)
    # Beyond the trunk's open ends, as at the armpit, the nearest cell is beside the point.
    inside = (height < -0.01) & (distance < 0.05 - height)
    root_weight = inside / _PUSH_SPREAD_M
    site = SURFACE_SITES + cell.new_tensor(_KEPT_OUTSIDE).expand_as(cell)
    return Rows(site, position, normals * root_weight[:, None], root_weight * (height + 0.01))
