"""The solver's unknowns for one frame, as one vector: a translation, then rotation vectors."""

import roma
import torch
from torch import Tensor

from phspd.body.model import CHAINS

FREE_JOINTS = tuple(joint for joint in range(24) if joint not in (10, 11, 22, 23))
"""Toes and fingers are below a Kinect's resolution, so they stay at rest."""
SIZE = 3 + 3 * len(FREE_JOINTS)
ROOT = slice(3, 6)


def columns_of(*joints: int) -> list[int]:
    """Where the rotations of these joints stand in the vector."""
    return [3 + 3 * FREE_JOINTS.index(joint) + axis for joint in joints for axis in range(3)]


def pack(pose: Tensor, transl: Tensor) -> Tensor:
    return torch.cat([transl, pose[..., FREE_JOINTS, :].flatten(-2)], dim=-1)


def unpack(parameters: Tensor) -> tuple[Tensor, Tensor]:
    """SMPL's (..., 24, 3) pose and (..., 3) translation."""
    pose = parameters.new_zeros(*parameters.shape[:-1], 24, 3)
    pose[..., FREE_JOINTS, :] = parameters[..., 3:].unflatten(-1, (-1, 3))
    return pose, parameters[..., :3]


def plus(parameters: Tensor, change: Tensor) -> Tensor:
    """Add a change. The root can face any way, so it turns about world axes instead."""
    moved = parameters + change
    moved[..., ROOT] = _compose(change[..., ROOT], parameters[..., ROOT])
    return moved


def minus(parameters: Tensor, origin: Tensor) -> Tensor:
    """The change that `plus` adds to `origin` to give `parameters`."""
    change = parameters - origin
    change[..., ROOT] = _compose(parameters[..., ROOT], -origin[..., ROOT])
    return change


def _compose(second: Tensor, first: Tensor) -> Tensor:
    turns = roma.rotvec_to_unitquat(torch.stack(torch.broadcast_tensors(second, first)))
    return roma.unitquat_to_rotvec(roma.quat_product(turns[0], turns[1]))


def influence(weights: Tensor) -> Tensor:
    """(P, SIZE): how much of each parameter's motion reaches points with these skin weights."""
    return (weights @ CHAINS.to(weights))[:, (0, *FREE_JOINTS)].repeat_interleave(3, dim=1)


def twists(parameters: Tensor, joints: Tensor, R_world_joint: Tensor) -> Tensor:
    """(..., 6, SIZE): each parameter's angular, then linear, velocity about the world's origin.

    A point p that follows the parameter moves along n by (p x n, n) . twist.
    """
    rotvecs = parameters[..., 6:].unflatten(-1, (-1, 3))
    frames = R_world_joint[..., FREE_JOINTS[1:], :, :]
    # The right Jacobian of the exponential map, expanded so that it needs no matrix product.
    angle = rotvecs.norm(dim=-1, keepdim=True).clamp(min=1e-2)[..., None]
    along = (frames * rotvecs[..., None, :]).sum(-1, keepdim=True) * rotvecs[..., None, :]
    across = torch.linalg.cross(frames, rotvecs[..., None, :].expand_as(frames))
    sinc = angle.sin() / angle
    axes = sinc * frames + ((1 - sinc) * along - 2 * (angle / 2).sin() ** 2 * across) / angle**2

    result = parameters.new_zeros(*parameters.shape[:-1], 6, SIZE)
    identity = torch.eye(3, device=parameters.device)
    result[..., 3:, :3] = identity
    result[..., :3, ROOT] = identity
    result[..., :3, 6:] = axes.transpose(-3, -2).flatten(-2)
    centres = joints[..., FREE_JOINTS, :].mT.repeat_interleave(3, dim=-1)
    result[..., 3:, 3:] = torch.linalg.cross(centres, result[..., :3, 3:], dim=-2)
    return result
