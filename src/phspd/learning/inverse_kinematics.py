"""A body from its joints, in closed form."""

import roma
import torch
from torch import Tensor

from phspd.body.skeleton import PARENTS

_PARENTS = list(PARENTS[1:])
_GUESS_LEVER_M = 0.07
"""A guessed rotation counts as much as bones of this length."""


def world_rotations(rotations: Tensor) -> Tensor:
    """(N, 24, 3, 3) in the world, from each joint's in its parent."""
    chain = list(rotations.unbind(1))
    for joint, parent in enumerate(_PARENTS, start=1):
        chain[joint] = chain[parent] @ chain[joint]
    return torch.stack(chain, dim=1)


def rotations_reaching(joints: Tensor, rest_joints: Tensor, guess: Tensor) -> Tensor:
    """SMPL's (N, 24, 3, 3) rotations that turn the bones along those of (N, 24, 3) `joints`.

    Joints do not show twist, so each stays near its `guess`, which is in the world.
    """
    bones, at_rest = (each[:, 1:] - each[:, _PARENTS] for each in (joints, rest_joints))
    pulls = bones[..., None] * at_rest[..., None, :]
    parents = torch.tensor(_PARENTS, device=joints.device)
    world = roma.special_procrustes((_GUESS_LEVER_M**2 * guess).index_add(1, parents, pulls))
    return torch.cat([world[:, :1], world[:, _PARENTS].mT @ world[:, 1:]], dim=1)
