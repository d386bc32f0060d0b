"""Carry labels from one body to another, whose mesh, joints and rest pose may all differ.

The target is first shaped and posed to lie on the source's rest pose. Its points are then tied to
the source's skeleton, and each frame's pose is the one that best follows them.
"""

from dataclasses import dataclass

import numpy as np
import roma
import torch
from scipy.spatial import KDTree
from torch import Tensor

from phspd.body.model import Body, PosedSkeleton, SkinnedPoints, pose_skeleton, skin
from phspd.body.skeleton import LIMB_JOINTS, PARENTS
from phspd.body.surface import sample_surface
from phspd.cores import tensor_threads
from phspd.geometry.mesh import unit, vertex_normals

SHAPE_POINTS, SOURCE_POINTS, POSE_POINTS = 1500, 12_000, 300
JOINT_STEPS, SURFACE_STEPS, POSE_STEPS = 3, 10, 2
FRAMES_PER_BATCH = 64
ROBUST_SCALE_M = 0.03
JOINT_WEIGHT = 3.0
"""A limb joint counts as this many surface points, squared; two bodies' joints seldom agree."""
BEND_PRIOR, SHAPE_PRIOR, POSE_DAMPING = 0.15, 0.005, 0.02
"""Metres of residual for one radian, or for one standard deviation of shape."""


@dataclass(frozen=True)
class _RestMatch:
    betas: Tensor
    skeleton: PosedSkeleton
    """The target, posed onto the source's rest pose."""
    followed: SkinnedPoints
    """Some of the target's points."""
    carried: Tensor
    """(P, 3) where they lie on the source at rest."""
    source_weights: Tensor
    """(P, 24) the source's skin weights there."""


def convert_labels(
    source_body: Body,
    target_body: Body,
    betas: np.ndarray,
    pose: np.ndarray,
    transl: np.ndarray,
    num_betas: int = 10,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The target's (num_betas,) betas, (T, 24, 3) pose and (T, 3) transl, in the same world."""
    shape, poses, shifts = (torch.tensor(a, dtype=torch.float32) for a in (betas, pose, transl))
    with tensor_threads() as pool:
        match = _match_rest(source_body, target_body, shape, min(num_betas, target_body.num_betas))

        def follow(pose: Tensor, transl: Tensor) -> tuple[Tensor, Tensor]:
            return _follow(match, source_body.skeleton(shape, pose, transl))

        fitted = list(
            pool.map(follow, poses.split(FRAMES_PER_BATCH), shifts.split(FRAMES_PER_BATCH))
        )
    new_pose, new_transl = (torch.cat(parts).numpy() for parts in zip(*fitted, strict=True))
    return match.betas.numpy(), new_pose, new_transl


def _match_rest(source: Body, target: Body, source_betas: Tensor, num_betas: int) -> _RestMatch:
    dense = sample_surface(source, SOURCE_POINTS)
    surface, goal_joints = dense.points.shaped(source_betas), source.rest_joints(source_betas)
    corner_normals = vertex_normals(source.rest_vertices(source_betas), source.faces)
    normals = unit((dense.mix[..., None] * corner_normals[dense.vertex_index]).sum(1))
    # Normals take part in the search, so that a thigh does not match the other one's inner side.
    tree = KDTree(torch.cat([surface, ROBUST_SCALE_M * normals], dim=1).numpy())
    samples = sample_surface(target, SHAPE_POINTS)
    limbs, count = list(LIMB_JOINTS), SHAPE_POINTS
    # A joint moves as a point that is skinned to that joint alone.
    weights = torch.cat([samples.points.weights, torch.eye(24)[limbs]])

    def place(betas: Tensor, turns: Tensor, shift: Tensor) -> tuple[PosedSkeleton, Tensor]:
        rest_joints = target.rest_joints(betas)
        skeleton = pose_skeleton(rest_joints, turns.expand(*betas.shape[:-1], -1, -1, -1), shift)
        skin_points = samples.points.posed(samples.points.shaped(betas), skeleton)
        return skeleton, torch.cat([skin_points, skeleton.joints[..., limbs, :]], dim=-2)

    def nearest(points: Tensor) -> Tensor:
        query = torch.cat([points[:count], ROBUST_SCALE_M * samples.normals], dim=1)
        return torch.from_numpy(tree.query(query.numpy())[1])

    betas, turns = torch.zeros(num_betas), torch.eye(3).repeat(24, 1, 1)
    shift = (goal_joints - target.rest_joints(betas))[limbs].mean(0)
    prior = torch.tensor([BEND_PRIOR] * 72 + [0.0] * 3 + [SHAPE_PRIOR] * num_betas) ** 2
    for step in range(JOINT_STEPS + SURFACE_STEPS):
        skeleton, points = place(betas, turns, shift)
        # Under one pose the points are linear in betas, so a unit difference is exact.
        by_shape = place(betas + torch.eye(num_betas), turns, shift)[1] - points
        jacobian = torch.cat(
            [_pose_jacobian(points, weights, skeleton), by_shape.permute(1, 2, 0)], -1
        )
        rows = JOINT_WEIGHT * jacobian[count:].flatten(0, 1)
        misses = JOINT_WEIGHT * (goal_joints[limbs] - points[count:]).flatten()
        if step >= JOINT_STEPS:
            index = nearest(points)
            gap = surface[index] - points[:count]
            planes = normals[index] / (1 + gap.square().sum(1, True) / ROBUST_SCALE_M**2).sqrt()
            rows = torch.cat([rows, (planes[..., None] * jacobian[:count]).sum(1)])
            misses = torch.cat([misses, (planes * gap).sum(1)])
        state = torch.cat([roma.rotmat_to_rotvec(turns).flatten(), shift, betas])
        change = torch.linalg.solve(rows.T @ rows + prior.diag(), rows.T @ misses - prior * state)
        turns, shift, betas = _turned(skeleton, change), shift + change[72:75], betas + change[75:]

    skeleton, points = place(betas, turns, shift)
    few = sample_surface(target, POSE_POINTS).points
    source_weights = dense.points.weights[nearest(points)[:POSE_POINTS]]
    return _RestMatch(betas, skeleton, few, few.posed(few.shaped(betas), skeleton), source_weights)


def _follow(match: _RestMatch, source: PosedSkeleton) -> tuple[Tensor, Tensor]:
    """The target's pose and transl for a batch of the source's skeletons."""
    goal = skin(match.carried, match.source_weights, source.bone_transforms())
    R_world_joint = source.R_world_joint @ match.skeleton.R_world_joint
    turns = _parent_rotations(R_world_joint).mT @ R_world_joint
    rest_joints, rest = match.skeleton.rest_joints, match.followed.shaped(match.betas)
    shift = source.joints[:, 0] - rest_joints[0]
    damping = torch.tensor([POSE_DAMPING] * 72 + [0.0] * 3).square().diag()
    for _ in range(POSE_STEPS):
        skeleton = pose_skeleton(rest_joints, turns, shift)
        points = match.followed.posed(rest, skeleton)
        rows = _pose_jacobian(points, match.followed.weights, skeleton).flatten(1, 2)
        pull = rows.mT @ (goal - points).flatten(1)[..., None]
        change = torch.cholesky_solve(pull, torch.linalg.cholesky(rows.mT @ rows + damping))[..., 0]
        turns, shift = _turned(skeleton, change), shift + change[:, 72:]
    return roma.rotmat_to_rotvec(turns), shift


def _pose_jacobian(points: Tensor, weights: Tensor, skeleton: PosedSkeleton) -> Tensor:
    """(..., P, 3, 75): how points move as each joint turns about world axes, and as all shift."""
    subtree = weights.clone()
    for joint in range(23, 0, -1):
        subtree[:, PARENTS[joint]] += subtree[:, joint]
    x, y, z = (
        subtree * (points[..., axis, None] - skeleton.joints[..., None, :, axis])
        for axis in range(3)
    )
    jacobian = points.new_zeros(*points.shape, 25, 3)
    for row, column, values in [(0, 1, z), (1, 2, x), (2, 0, y)]:
        jacobian[..., row, :24, column], jacobian[..., column, :24, row] = values, -values
    jacobian[..., 24, :] = torch.eye(3)
    return jacobian.flatten(-2)


def _turned(skeleton: PosedSkeleton, change: Tensor) -> Tensor:
    """Each joint's rotation in its parent, after the turns about world axes in `change`."""
    turn = roma.rotvec_to_rotmat(change[..., :72].unflatten(-1, (24, 3)))
    return _parent_rotations(skeleton.R_world_joint).mT @ turn @ skeleton.R_world_joint


def _parent_rotations(R_world_joint: Tensor) -> Tensor:
    parents = R_world_joint[..., list(PARENTS), :, :]
    parents[..., 0, :, :] = torch.eye(3)
    return parents
