"""What poses a person can take, and how quickly they change."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from phspd.body.skeleton import JOINT_NAMES
from phspd.fitting.parameters import FREE_JOINTS, SIZE, columns_of

# For x (to the body's left), y (up) and z (forward): usual value, spread, lowest, highest, in
# radians. Paired joints are given for the left side.
_RANGES = {
    "hip": ((-0.2, 1.6, -2.7, 1.0), (0.0, 0.6, -1.3, 1.4), (0.05, 0.7, -0.9, 1.7)),
    "knee": ((0.3, 1.8, -0.1, 2.8), (0.0, 0.18, -0.6, 0.6), (0.0, 0.1, -0.4, 0.4)),
    "ankle": ((0.0, 0.6, -1.1, 1.4), (0.0, 0.4, -1.2, 1.2), (0.0, 0.3, -0.9, 0.9)),
    "spine1": ((0.05, 0.35, -0.7, 1.1), (0.0, 0.22, -0.6, 0.6), (0.0, 0.2, -0.6, 0.6)),
    "spine2": ((0.0, 0.25, -0.6, 0.8), (0.0, 0.22, -0.6, 0.6), (0.0, 0.2, -0.6, 0.6)),
    "spine3": ((0.0, 0.22, -0.6, 0.7), (0.0, 0.22, -0.6, 0.6), (0.0, 0.2, -0.6, 0.6)),
    "neck": ((0.0, 0.45, -0.9, 0.9), (0.0, 0.45, -0.9, 0.9), (0.0, 0.35, -0.7, 0.7)),
    "head": ((0.0, 0.45, -0.9, 0.9), (0.0, 0.45, -0.9, 0.9), (0.0, 0.35, -0.7, 0.7)),
    "collar": ((0.0, 0.18, -0.5, 0.5), (0.0, 0.27, -0.7, 0.5), (0.0, 0.32, -0.6, 0.8)),
    "shoulder": ((0.0, 1.2, -2.0, 1.8), (-0.2, 1.2, -2.4, 1.3), (-0.7, 1.6, -1.9, 1.9)),
    "elbow": ((0.0, 0.7, -1.6, 1.6), (-0.5, 1.8, -2.8, 0.15), (0.0, 0.35, -1.2, 1.2)),
    "wrist": ((0.0, 0.9, -1.6, 1.6), (0.0, 0.45, -0.8, 0.8), (0.0, 0.6, -1.3, 1.3)),
}
_BEND_TOGETHER = ((3, 6), (6, 9), (12, 15))
_BEND_TOGETHER_SPREAD = 0.22
_LIMIT_SPREAD = 0.04
_SMOOTHING = 0.25
_USUAL_LINEAR_ACCELERATION = 1.5
_USUAL_ANGULAR_ACCELERATION = {
    "hip": 10, "knee": 15, "ankle": 15, "shoulder": 15, "elbow": 20, "wrist": 20,
}  # fmt: skip
_USUAL_TRUNK_ACCELERATION = 5


@dataclass(frozen=True)
class PosePrior:
    usual: Tensor
    precision: Tensor
    lowest: Tensor
    highest: Tensor
    usual_acceleration: Tensor

    def linearise(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient, and the diagonal that the joint limits add to `precision`."""
        beyond = parameters - parameters.clamp(self.lowest, self.highest)
        stiffness = (beyond != 0) / _LIMIT_SPREAD**2
        return (parameters - self.usual) @ self.precision + stiffness * beyond, stiffness

    def cost(self, parameters: Tensor, acceleration: Tensor) -> Tensor:
        unusual = parameters - self.usual
        beyond = (parameters - parameters.clamp(self.lowest, self.highest)) / _LIMIT_SPREAD
        abrupt = 3 * self._abruptness(acceleration).log1p().sum(-1)
        return (unusual * (unusual @ self.precision) + beyond**2).sum(-1) + abrupt

    def smoothing(self, acceleration: Tensor) -> Tensor:
        """Weights on each parameter's acceleration.

        The tails are heavy, joint by joint: a still limb is held steady and a punch costs little.
        """
        weights = (1 + self._abruptness(acceleration)).reciprocal()
        return _SMOOTHING * weights.repeat_interleave(3, dim=-1) / self.usual_acceleration**2

    def _abruptness(self, acceleration: Tensor) -> Tensor:
        return (acceleration / self.usual_acceleration).square().unflatten(-1, (-1, 3)).mean(-1)


@cache
def pose_prior(device: torch.device) -> PosePrior:
    table = torch.tensor([0, torch.inf, -torch.inf, torch.inf]).repeat(SIZE, 1)
    acceleration = torch.full((SIZE,), float(_USUAL_TRUNK_ACCELERATION))
    acceleration[:3] = _USUAL_LINEAR_ACCELERATION
    for joint in FREE_JOINTS[1:]:
        side, _, name = JOINT_NAMES[joint].rpartition("_")
        rows = torch.tensor(_RANGES[name])
        if side == "right":
            rows[1:] = rows[1:, [0, 1, 3, 2]] * torch.tensor([-1, 1, -1, -1])
        table[columns_of(joint)] = rows
        acceleration[columns_of(joint)] = _USUAL_ANGULAR_ACCELERATION.get(
            name, _USUAL_TRUNK_ACCELERATION
        )
    usual, spread, lowest, highest = table.T.contiguous()
    identity = torch.eye(SIZE)
    pairs = torch.cat(
        [identity[columns_of(a)] - identity[columns_of(b)] for a, b in _BEND_TOGETHER]
    )
    precision = torch.diag(spread**-2) + pairs.T @ pairs / _BEND_TOGETHER_SPREAD**2
    return PosePrior(*(t.to(device) for t in (usual, precision, lowest, highest, acceleration)))
