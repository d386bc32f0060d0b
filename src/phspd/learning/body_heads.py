"""From a network's numbers to a posed body."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import roma
import torch
from torch import Tensor, nn

from phspd.body.model import Body, PosedSkeleton, pose_skeleton
from phspd.learning.blocks import mlp
from phspd.learning.network import Batch, Network, full_precision
from phspd.learning.pinhole import place

RotationForm = Literal["6d", "axis-angle"]


def six_to_rotations(values: Tensor) -> Tensor:
    """(..., 6) to (..., 3, 3): the halves become the first two columns, by Gram-Schmidt."""
    return roma.special_gramschmidt(values.unflatten(-1, (2, 3)).mT, epsilon=1e-8)


def rotations_to_six(rotations: Tensor) -> Tensor:
    return rotations[..., :2].mT.flatten(-2)


def facing_camera(rotations: Tensor) -> Tensor:
    """Turn the root of (N, 24, 3, 3) half round x, which is its own inverse.

    A body that stands facing the camera is at the half turn where axis-angle jumps; seen this way
    it is at zero.
    """
    root = rotations[:, :1] * rotations.new_tensor([[1.0], [-1.0], [-1.0]])
    return torch.cat([root, rotations[:, 1:]], dim=1)


class BodyLayer(nn.Module):
    """The body on whichever device its inputs are. It has no weights."""

    def __init__(self, body: Body):
        super().__init__()
        self._body = body

    def on(self, device: torch.device) -> Body:
        if self._body.faces.device != device:
            self._body = self._body.to(device)
        return self._body

    @full_precision
    def skeleton(self, betas: Tensor, rotations: Tensor, transl: Tensor) -> PosedSkeleton:
        return pose_skeleton(self.on(betas.device).rest_joints(betas), rotations, transl)

    @full_precision
    def forward(self, betas: Tensor, rotations: Tensor, pelvis: Tensor) -> Batch:
        """`betas`, `rotations`, `transl` and `joints` of bodies whose joint 0 is at `pelvis`."""
        rest = self.on(betas.device).rest_joints(betas)
        transl = pelvis - rest[:, 0]
        joints = pose_skeleton(rest, rotations, transl).joints
        return {"betas": betas, "rotations": rotations, "transl": transl, "joints": joints}

    @full_precision
    def vertices(self, bodies: Batch) -> Tensor:
        """(N, V, 3), from outputs or from a labelled batch."""
        skeleton = self.skeleton(bodies["betas"], bodies["rotations"], bodies["transl"])
        mesh = self.on(skeleton.joints.device).mesh
        return mesh.posed(mesh.shaped(bodies["betas"]), skeleton)


class UsualPlace(nn.Module):
    """Where the pelvis most likely is, from the crop's camera alone.

    On a fixed rig a tighter crop mostly means a crouch, and elsewhere a farther person. The
    training frames tell how far to believe each.
    """

    law: Tensor
    """The factor and the power that turn the depth of a crop two metres wide into the usual one."""
    if_not_stored: ClassVar = {"law": [1.0, 1.0]}

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("law", torch.ones(2))

    def fit(self, sample: Batch) -> None:
        wide = _two_metres_wide(sample["K"], sample["image"].shape[-1])
        x, y = wide[:, 2].log(), sample["joints"][:, 0, 2].clamp(min=0.1).log()
        across = x - x.mean()
        power = ((across * y).mean() / (across.square().mean() + 1e-3)).clamp(0, 1)
        self.law.copy_(torch.stack([(y - power * x).mean().exp(), power]))

    @full_precision
    def forward(self, K: Tensor, size: int) -> Tensor:
        """(N, 3) on the ray through the crop's middle."""
        wide, (factor, power) = _two_metres_wide(K, size), self.law
        return wide * factor * wide[:, 2:] ** (power - 1)


def _two_metres_wide(K: Tensor, size: int) -> Tensor:
    return place(K.new_tensor([[1.0, 0, 0]]), K, size)


class BodyHead(nn.Module):
    """Features to 3 values of placement, 24 rotations and betas, as changes to the mean body.

    With `hidden` layers it is HMR's regressor, which sees its estimate and corrects it thrice.
    """

    mean: Tensor

    def __init__(
        self,
        features: int,
        form: RotationForm,
        hidden: Sequence[int] = (),
        dropout: float = 0.0,
        betas: int = 10,
    ):
        super().__init__()
        self.form, self.rounds = form, 3 if hidden else 1
        self._sizes = (3, 24 * (6 if form == "6d" else 3), betas)
        total = sum(self._sizes)
        self.layers = mlp(features + (total if hidden else 0), *hidden, total, dropout=dropout)
        last: Any = self.layers[-1]
        nn.init.xavier_uniform_(last.weight, gain=0.01)
        nn.init.zeros_(last.bias)
        self.register_buffer("mean", torch.zeros(total))
        self.start_at(torch.eye(3).expand(1, 24, 3, 3))

    def start_at(self, rotations: Tensor) -> None:
        """Take the mean pose from (N, 24, 3, 3) examples."""
        mean = roma.special_procrustes(rotations.mean(0, keepdim=True))
        is_six = self.form == "6d"
        pose = rotations_to_six(mean) if is_six else roma.rotmat_to_rotvec(facing_camera(mean))
        self.mean[3 : 3 + self._sizes[1]] = pose.flatten()

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(N, 3) placement about zero, (N, 24, 3, 3) rotations and (N, B) betas."""
        values = self.mean.expand(len(features), -1)
        for _ in range(self.rounds):
            seen = torch.cat([features, values], dim=1) if self.rounds > 1 else features
            values = values + self.layers(seen)
        return self._decode(values)

    @full_precision
    def _decode(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        placement, pose, betas = values.split(self._sizes, dim=1)
        pose = pose.unflatten(1, (24, -1))
        if self.form == "6d":
            return placement, six_to_rotations(pose), betas
        return placement, facing_camera(roma.rotvec_to_rotmat(pose)), betas


def centred(joints: Tensor) -> Tensor:
    """(N, 24, 3) about the point between the hips."""
    return joints - joints[:, 1:3].mean(1, keepdim=True)


class PoseNetwork(Network):
    """One whose outputs have `joints`, by whose pelvis-aligned error in mm it is validated."""

    def error(self, outputs: Batch, batch: Batch) -> Tensor:
        return 1000 * centred(outputs["joints"] - batch["joints"]).norm(dim=-1).mean()
