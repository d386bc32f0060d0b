"""One differentiable, batched SMPL."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import roma
import torch
from torch import Tensor

from phspd.body.skeleton import PARENTS
from phspd.geometry.mesh import vertex_normals


def _chain(joint: int) -> list[int]:
    return [joint, *_chain(PARENTS[joint])] if joint > 0 else [0]


CHAINS = torch.tensor([[float(above in _chain(j)) for above in range(24)] for j in range(24)])
"""(24, 24): 1 where the column's joint is the row's, or lies between it and the pelvis."""


@dataclass(frozen=True)
class PosedSkeleton:
    joints: Tensor
    """(..., 24, 3) in the world."""
    R_world_joint: Tensor
    """(..., 24, 3, 3)"""
    R_parent_joint: Tensor
    """(..., 24, 3, 3)"""
    rest_joints: Tensor
    """(..., 24, 3), shaped."""

    def bone_transforms(self) -> Tensor:
        """(..., 24, 3, 4) maps from the shaped rest pose to the world."""
        turned = (self.R_world_joint * self.rest_joints[..., None, :]).sum(-1)
        return torch.cat([self.R_world_joint, (self.joints - turned)[..., None]], dim=-1)

    def bends(self) -> Tensor:
        """(..., 207): what SMPL's pose correctives are linear in."""
        turns = self.R_parent_joint[..., 1:, :, :]
        return (turns - torch.eye(3, dtype=turns.dtype, device=turns.device)).flatten(-3)


def pose_skeleton(rest_joints: Tensor, R_parent_joint: Tensor, transl: Tensor) -> PosedSkeleton:
    """Forward kinematics: rotate about the shaped pelvis, then translate."""
    local = R_parent_joint.unbind(-3)
    rotations = [local[0]]
    for joint, parent in enumerate(PARENTS[1:], start=1):
        rotations.append(rotations[parent] @ local[joint])
    R_world_joint = torch.stack(rotations, dim=-3)
    bones = rest_joints[..., 1:, :] - rest_joints[..., PARENTS[1:], :]
    bones = (R_world_joint[..., PARENTS[1:], :, :] * bones[..., None, :]).sum(-1)
    joints = (rest_joints[..., 0, :] + transl)[..., None, :] + CHAINS[:, 1:].to(bones) @ bones
    return PosedSkeleton(joints, R_world_joint, R_parent_joint, rest_joints)


def skin(rest_points: Tensor, weights: Tensor, transforms: Tensor) -> Tensor:
    """Linear blend skinning of (..., P, 3) points by (..., 24, 3, 4) bone transforms."""
    if rest_points.ndim == 2:
        # One rest shape is skinned by a single product.
        homogeneous = torch.nn.functional.pad(rest_points, (0, 1), value=1.0)
        basis = (weights.T.contiguous()[:, None] * homogeneous.T.contiguous()).flatten(0, 1)
        return (transforms.transpose(-3, -2).flatten(-2) @ basis).mT
    # Points run along the last axis, where the products vectorise.
    by_joint = weights.T.contiguous()
    *turns, posed = (column.mT.contiguous() @ by_joint for column in transforms.unbind(-1))
    for turn, coordinate in zip(turns, rest_points.unbind(-1), strict=True):
        posed = torch.addcmul(posed, turn, coordinate.contiguous()[..., None, :])
    return posed.mT


@dataclass(frozen=True, eq=False)
class SkinnedPoints:
    """Points that follow the body: its vertices, samples of its surface, or its landmarks."""

    template: Tensor
    """(P, 3)"""
    shapedirs: Tensor
    """(P, 3, B)"""
    posedirs: Tensor | None
    """(P, 3, 207), or None for a body with no pose correctives."""
    weights: Tensor
    """(P, 24)"""

    def shaped(self, betas: Tensor) -> Tensor:
        """(..., P, 3) in the rest pose. Components beyond those given are zero."""
        directions = self.shapedirs[..., : betas.shape[-1]]
        return self.template + torch.einsum("pcb,...b->...pc", directions, betas)

    def corrected(self, rest_points: Tensor, skeleton: PosedSkeleton) -> Tensor:
        """`rest_points` with the pose correctives added."""
        if self.posedirs is None:
            return rest_points
        moves = skeleton.bends() @ self.posedirs.flatten(0, 1).T
        return rest_points + moves.unflatten(-1, (-1, 3))

    def posed(self, rest_points: Tensor, skeleton: PosedSkeleton) -> Tensor:
        """Carry `shaped` points, with any offsets such as clothes, into the world."""
        return skin(self.corrected(rest_points, skeleton), self.weights, skeleton.bone_transforms())

    def blend(self, index: Tensor, mix: Tensor) -> "SkinnedPoints":
        """New points, each the sum of the (N, K) points in `index` weighted by `mix`."""
        return self._map(lambda values: torch.einsum("nk,nk...->n...", mix, values[index]))

    def to(self, device: torch.device | str, dtype: torch.dtype | None = None) -> "SkinnedPoints":
        return self._map(lambda values: values.to(device, dtype))

    def _map(self, change: Callable[[Tensor], Tensor]) -> "SkinnedPoints":
        present = {f.name: getattr(self, f.name) for f in fields(self)}
        return replace(self, **{k: change(v) for k, v in present.items() if v is not None})


@dataclass(frozen=True)
class PosedBody:
    vertices: Tensor
    skeleton: PosedSkeleton

    @property
    def joints(self) -> Tensor:
        return self.skeleton.joints


@dataclass(frozen=True, eq=False)
class Body:
    """A body in SMPL's layout, on any mesh. At rest, y is up and it faces +z."""

    name: str
    digest: str
    """A hash of the model's arrays. Betas mean nothing on a body with another."""
    mesh: SkinnedPoints
    faces: Tensor
    """(F, 3) int64, anticlockwise seen from outside."""
    joint_template: Tensor
    """(24, 3)"""
    joint_shapedirs: Tensor
    """(24, 3, B)"""

    @property
    def identity(self) -> str:
        """What labels store as `body_model`."""
        return f"{self.name}:{self.digest}"

    @property
    def num_betas(self) -> int:
        return self.mesh.shapedirs.shape[-1]

    def rest_joints(self, betas: Tensor) -> Tensor:
        directions = self.joint_shapedirs[..., : betas.shape[-1]]
        return self.joint_template + torch.einsum("jcb,...b->...jc", directions, betas)

    def skeleton(self, betas: Tensor, pose: Tensor, transl: Tensor) -> PosedSkeleton:
        """Pose the joints alone, from (..., B) betas, (..., 24, 3) rotation vectors, (..., 3)."""
        return pose_skeleton(self.rest_joints(betas), roma.rotvec_to_rotmat(pose), transl)

    def rest_vertices(self, betas: Tensor, clothing: Tensor | None = None) -> Tensor:
        """The shaped mesh, pushed out along its normals by (V,) metres of `clothing`."""
        vertices = self.mesh.shaped(betas)
        if clothing is None:
            return vertices
        return vertices + clothing[..., None] * vertex_normals(vertices, self.faces)

    def __call__(
        self, betas: Tensor, pose: Tensor, transl: Tensor, clothing: Tensor | None = None
    ) -> PosedBody:
        """Pose the mesh. One (B,) shape for a batch of poses is the fast case."""
        skeleton = self.skeleton(betas, pose, transl)
        return PosedBody(self.mesh.posed(self.rest_vertices(betas, clothing), skeleton), skeleton)

    def to(self, device: torch.device | str, dtype: torch.dtype | None = None) -> "Body":
        return replace(
            self,
            mesh=self.mesh.to(device, dtype),
            faces=self.faces.to(device),
            joint_template=self.joint_template.to(device, dtype),
            joint_shapedirs=self.joint_shapedirs.to(device, dtype),
        )
