"""A small network on a silhouette's chords, which learns from whole groups of pictures."""

import numpy as np
import roma
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.benchmark.group_shape.chords import BONE_VALUES, BONES, WHOLE_VALUES
from phspd.benchmark.group_shape.measurements import size_slopes
from phspd.benchmark.group_shape.network import POSE_VALUES, gaussian_loss, variances
from phspd.benchmark.group_shape.readings import explained, pooled
from phspd.benchmark.group_shape.synthesis import MOST_BETAS
from phspd.body.model import Body
from phspd.learning.body_heads import BodyLayer, rotations_to_six, six_to_rotations
from phspd.learning.inverse_kinematics import rotations_reaching, world_rotations
from phspd.learning.network import Batch, Network, full_precision
from phspd.learning.pinhole import project, rays_through

GROUP = 4
_SUBGROUPS = slice(0, 1), slice(1, 2), slice(2, 4), slice(0, 4)
_READINGS, _SHARED_ERRORS = 16, 8
_LOG_PRECISIONS = (-8.0, 6.0)
_SCORED_BETAS = 6
_LEAST_VARIANCE = 1e-3
_OUTPUTS = {
    "readings": _READINGS,
    "log_precisions": _READINGS,
    "offsets": 24 * 3,
    "placement": 3,
    "root": 6,
    "pose": POSE_VALUES,
    "log_variances": POSE_VALUES,
}


class _Gated(nn.Module):
    """A residual block whose units multiply, as a width and the trust in it must."""

    def __init__(self, width: int):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(width, width)
        nn.init.zeros_(self.down.weight)

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.up(self.norm(x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * value)


class _ByBone(nn.Module):
    """Each bone reads its own chords again, told by the whole picture how far to trust them."""

    def __init__(self, width: int):
        super().__init__()
        own = width // 8
        inputs, joined = BONE_VALUES + own, BONES * own
        self.tell, self.gather = nn.Linear(width, joined), nn.Linear(joined, width)
        self.weight = nn.Parameter(torch.randn(BONES, inputs, 2 * own) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(BONES, 1, 2 * own))

    def forward(self, x: Tensor, bones: Tensor) -> Tensor:
        told = self.tell(x).unflatten(1, (BONES, -1))
        each = torch.cat([bones.to(told.dtype), told], dim=2).transpose(0, 1)
        read = F.glu(torch.baddbmm(self.bias, each, self.weight))
        return x + self.gather(read.transpose(0, 1).flatten(1))


class ChordNetwork(Network):
    """Its pose is a picture's own. For the shape it gives `readings` with their `precisions`."""

    mean_betas: Tensor
    scored: Tensor

    def __init__(self, body: Body, spread: float, width: int = 128):
        super().__init__()
        self.body, self.spread, betas = BodyLayer(body), spread, min(body.num_betas, MOST_BETAS)
        self.first = nn.Linear(BONES * BONE_VALUES + WHOLE_VALUES, width)
        self.before, self.by_bone = _Gated(width), _ByBone(width)
        self.after = nn.Sequential(*(_Gated(width) for _ in range(3)), nn.LayerNorm(width))
        self.last = nn.Linear(width, sum(_OUTPUTS.values()))
        self.last.weight.data *= 0.2
        causes = _READINGS, betas + _SHARED_ERRORS
        # Flat, so that the optimizer does not take it for a layer.
        self._loadings = nn.Parameter((torch.eye(*causes) + 0.1 * torch.randn(causes)).flatten())
        self.mean_betas = nn.Parameter(torch.zeros(betas))
        self.register_buffer("scored", _scored(size_slopes(body, betas)), persistent=False)

    @property
    def loadings(self) -> Tensor:
        return self._loadings.view(_READINGS, -1)

    def forward(self, batch: Batch) -> Batch:
        """`chords` may have any leading axes, and so have the outputs."""
        chords = batch["chords"].flatten(0, -2).float()
        bones = chords[:, : BONES * BONE_VALUES].unflatten(1, (BONES, -1))
        x = self.after(self.by_bone(self.before(self.first(chords)), bones))
        values = self.last(x).float().unflatten(0, batch["chords"].shape[:-1])
        outputs = dict(zip(_OUTPUTS, values.split(list(_OUTPUTS.values()), -1), strict=True))
        outputs["precisions"] = (2 * outputs.pop("log_precisions")).clamp(*_LOG_PRECISIONS).exp()
        outputs["offsets"] = outputs["offsets"].unflatten(-1, (24, 3)) / 4
        outputs["pose"] = outputs["pose"].unflatten(-1, (23, 3))
        outputs["pose_variance"] = variances(outputs.pop("log_variances") - 2)["pose_variance"]
        return outputs

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        pose = gaussian_loss(outputs["pose"] - batch["pose"], outputs["pose_variance"])
        return {
            "shape": self.error(outputs, batch),
            "pose": 0.2 * pose,
            "offsets": 8 * F.l1_loss(outputs["offsets"], batch["offsets"].float()),
            "root": 0.5 * F.mse_loss(outputs["root"], batch["root"].float()),
            "placement": 0.5 * F.l1_loss(outputs["placement"], batch["placement"].float()),
        }

    @full_precision
    def error(self, outputs: Batch, batch: Batch) -> Tensor:
        """The likelihood of a person's sizes, given one, two and four of their pictures."""
        parts = (pooled(outputs["readings"][:, s], outputs["precisions"][:, s]) for s in _SUBGROUPS)
        readings, precisions = map(torch.stack, zip(*parts, strict=True))
        means, factors = explained(readings, precisions, self.loadings, self.scored)
        true = (batch["betas"] - self.mean_betas) @ self.scored.T / self.spread
        return gaussian_loss(means - true, 1 + _LEAST_VARIANCE - factors.square().sum(-2))

    def bodies(self, outputs: Batch, batch: Batch) -> Batch:
        """Each of N pictures' own body, given also its `K` and its chords' `centre` and `scale`."""
        every = torch.eye(len(self.mean_betas), device=self.mean_betas.device)
        means, factors = explained(outputs["readings"], outputs["precisions"], self.loadings, every)
        betas = self.mean_betas + self.spread * means
        root = six_to_rotations(outputs["root"])[:, None]
        guess = world_rotations(torch.cat([root, roma.rotvec_to_rotmat(outputs["pose"])], dim=1))
        rest = self.body.on(betas.device).rest_joints(betas)
        rotations = rotations_reaching(outputs["offsets"], rest, guess)
        shift, zoom = outputs["placement"].split([2, 1], dim=1)
        ray = rays_through((batch["centre"] + batch["scale"] * shift)[:, None], batch["K"])[:, 0]
        pelvis = ray * batch["K"][:, 0, :1] / (batch["scale"] * zoom.exp())
        variance = self.spread**2 * (1 - factors.square().sum(-2))
        return outputs | self.body(betas, rotations, pelvis) | {"shape_variance": variance}


def pose_targets(truth: Batch, frame: Batch) -> Batch:
    """What the network learns of N pictures, whose chords have `frame`'s `centre` and `scale`."""
    pelvis, rotations = truth["joints"][:, :1], truth["rotations"]
    shift = (project(pelvis, truth["K"])[:, 0] - frame["centre"]) / frame["scale"]
    zoom = truth["K"][:, 0, :1] / (pelvis[..., 2] * frame["scale"])
    return {
        "offsets": truth["joints"] - pelvis,
        "placement": torch.cat([shift, zoom.log()], dim=1),
        "root": rotations_to_six(rotations[:, 0]),
        "pose": roma.rotmat_to_rotvec(rotations[:, 1:]),
    }


def _scored(slopes: np.ndarray) -> Tensor:
    """Unit rows over the betas: the sizes, the girths at a known height, and the first betas."""
    girths, height = slopes[:-1], slopes[-1]
    at_one_height = girths - np.outer(girths @ height, height) / (height @ height)
    rows = np.vstack([slopes, at_one_height, np.eye(len(height))[:_SCORED_BETAS]])
    return F.normalize(torch.tensor(rows, dtype=torch.float32))
