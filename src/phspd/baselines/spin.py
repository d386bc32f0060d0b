"""SPIN (Kolotouros et al., 2019): HMR's regressor, taught by fits that start from its output."""

from collections.abc import Mapping
from typing import Any, ClassVar

import roma
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F

from phspd.baselines.hmr import Hmr, HmrNetwork, image_offsets
from phspd.benchmark.group_shape.grouping import GroupMethod
from phspd.benchmark.learned.method import Stage
from phspd.body.model import Body
from phspd.fitting.parameters import pack, unpack
from phspd.fitting.priors import pose_prior
from phspd.learning.augmentation import turn_rotations, with_turn
from phspd.learning.body_heads import BodyLayer, centred
from phspd.learning.network import Batch
from phspd.learning.schedule import Schedule

_HALF_CROP_PIXELS = 112
"""SMPLify's weights are for the pixels of a 224 crop."""
_ROBUST_PIXELS = 100
_POSE_WEIGHT, _SHAPE_WEIGHT = 4.78, 5
_WORST_FIT = 100
"""The mean squared miss in pixels beyond which a fit teaches nothing."""


def reprojection_cost(joints: Tensor, batch: Batch) -> Tensor:
    """(N, 24) robust squared pixels."""
    squares = (_HALF_CROP_PIXELS * image_offsets(joints, batch)).square()
    return (_ROBUST_PIXELS**2 * squares / (_ROBUST_PIXELS**2 + squares)).sum(-1)


@torch.enable_grad()
def smplify(body: BodyLayer, start: Batch, batch: Batch, steps: int) -> Batch:
    """Fit bodies to where the batch's joints are seen, under the annotation solver's pose prior."""
    parameters = pack(roma.rotmat_to_rotvec(start["rotations"]), start["joints"][:, 0])
    parameters, betas = (
        each.detach().clone().requires_grad_() for each in (parameters, start["betas"])
    )
    optimizer, prior = torch.optim.Adam([parameters, betas], lr=0.01), pose_prior(betas.device)

    def posed() -> Batch:
        pose, pelvis = unpack(parameters)
        return body(betas, roma.rotvec_to_rotmat(pose), pelvis)

    for _ in range(steps):
        cost = reprojection_cost(posed()["joints"], batch).sum()
        cost += _POSE_WEIGHT**2 * prior.cost(parameters, torch.zeros_like(parameters)).sum()
        cost += _SHAPE_WEIGHT**2 * betas.square().sum()
        parameters.grad, betas.grad = torch.autograd.grad(cost, [parameters, betas])
        optimizer.step()
    return {name: values.detach() for name, values in posed().items()}


class _BestFits(nn.Module):
    """The best fit so far of each training image, as it is before augmentation."""

    table: Tensor
    """A row of cost, rotations and betas for each image."""

    def __init__(self, count: int, betas: int):
        super().__init__()
        row = torch.cat([torch.tensor([torch.inf]), torch.eye(3).repeat(24, 1).flatten()])
        self.register_buffer("table", F.pad(row, (0, betas)).repeat(count, 1))

    def improve(self, fit: Batch, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Keep what is better. Returns the best costs, rotations and betas for this batch."""
        rows, turn = batch["row"], with_turn(batch)["turn"]
        cost = reprojection_cost(fit["joints"], batch).mean(1, keepdim=True)
        new = torch.cat(
            [cost, turn_rotations(fit["rotations"], turn.mT).flatten(1), fit["betas"]], 1
        )
        best = torch.where(cost < self.table[rows, :1], new, self.table[rows])
        self.table[_from_all_processes(rows)] = _from_all_processes(best)
        rotations = best[:, 1 : 1 + 24 * 9].unflatten(1, (24, 3, 3))
        return best[:, 0], turn_rotations(rotations, turn), best[:, 1 + 24 * 9 :]


def _from_all_processes(values: Tensor) -> Tensor:
    if not (distributed.is_available() and distributed.is_initialized()):
        return values
    parts = [torch.empty_like(values) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, values.contiguous())
    return torch.cat(parts)


class SpinNetwork(HmrNetwork):
    def __init__(self, body: Body, width: float, options: Mapping[str, Any], channels: int = 3):
        super().__init__(body, channels, "6d", width, options["pretrained"])
        self.labelled, self.fit_steps = options["labelled"], options["fit_steps"]

    def prepare(self, sample: Batch, count: int) -> None:
        super().prepare(sample, count)
        self.aids = _BestFits(count, min(sample["betas"].shape[1], 10))

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        rotations, betas, is_taught = self._targets(outputs, batch)
        return {
            "joints2d": 5 * image_offsets(outputs["joints"], batch).square().mean(),
            "joints": 5 * centred(outputs["joints"] - batch["joints"]).square().mean(),
            "rotations": (
                (outputs["rotations"] - rotations).square().mean((1, 2, 3)) * is_taught
            ).mean(),
            "betas": 0.001 * ((outputs["betas"] - betas).square().mean(1) * is_taught).mean(),
        }

    def _targets(self, outputs: Batch, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The labels of the `labelled` share of the images, and the best fits of the others."""
        rotations, betas = batch["rotations"], batch["betas"][:, : outputs["betas"].shape[1]]
        has_label = batch["row"] * 37 % 100 < 100 * self.labelled
        if self.labelled >= 1:
            return rotations, betas, has_label
        fit = smplify(self.body, outputs, batch, self.fit_steps)
        cost, fit_rotations, fit_betas = self.aids.improve(fit, batch)
        return (
            torch.where(has_label.view(-1, 1, 1, 1), rotations, fit_rotations),
            torch.where(has_label.view(-1, 1), betas, fit_betas),
            has_label | (cost < _WORST_FIT),
        )


class Spin(GroupMethod, Hmr):
    defaults: ClassVar[Mapping[str, Any]] = {
        **Hmr.defaults,
        **GroupMethod.defaults,
        "labelled": 0.35,
        "fit_steps": 100,
    }

    def stages(self) -> list[Stage]:
        network = SpinNetwork(self.run.body, self.width, self.options)
        schedule = Schedule(5e-5 if self.options["pretrained"] else 1e-3, batch_size=64, epochs=50)
        return [Stage("shape", network, schedule, ("pose",))]
