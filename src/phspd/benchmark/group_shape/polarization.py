"""HumanSfP with the same variances, and the same combination of a group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import roma
from torch import nn

from phspd.benchmark.group_shape.combination import GROUP_SIZES
from phspd.benchmark.group_shape.grouping import UncertainMethod
from phspd.benchmark.group_shape.network import POSE_VALUES, likelihood_losses, variances
from phspd.benchmark.group_shape.synthesis import MOST_BETAS
from phspd.benchmark.humansfp.methods import HumanSfP
from phspd.benchmark.humansfp.polar2shape import Polar2Shape
from phspd.benchmark.learned.method import Stage
from phspd.benchmark.method import Observation, Training
from phspd.benchmark.predicting import image_groups, observe
from phspd.benchmark.views import usable_frames
from phspd.errors import PhspdError
from phspd.learning.network import Batch, Network
from phspd.storage.dataset.reader import Dataset

_LIKELIHOOD_WEIGHT = 0.05
_MOST_GROUPS = 250


class UncertainPolar2Shape(Network):
    def __init__(self, plain: Polar2Shape, betas: int):
        super().__init__()
        self.plain, self.doubt = plain, nn.Linear(plain.trunk.features, POSE_VALUES + betas)
        nn.init.zeros_(self.doubt.weight)
        nn.init.constant_(self.doubt.bias[:POSE_VALUES], -3)

    def prepare(self, sample: Batch, count: int) -> None:
        self.plain.prepare(sample, count)

    def forward(self, batch: Batch) -> Batch:
        outputs = self.plain(batch)
        return outputs | variances(self.doubt(outputs["features"]))

    def losses(self, outputs: Batch, batch: Batch) -> Batch:
        # The pose keeps HumanSfP's own loss, and only its variance is learned here.
        pose = roma.rotmat_to_rotvec(outputs["rotations"][:, 1:].detach())
        likelihoods = likelihood_losses(pose, outputs, batch)
        weighted = {name: _LIKELIHOOD_WEIGHT * loss for name, loss in likelihoods.items()}
        return self.plain.losses(outputs, batch) | weighted

    def error(self, outputs: Batch, batch: Batch) -> Any:
        return self.plain.error(outputs, batch)


class UncertainHumanSfP(UncertainMethod, HumanSfP):
    defaults: ClassVar[Mapping[str, Any]] = {
        **HumanSfP.defaults,
        **UncertainMethod.defaults,
        "refine": "none",
    }
    choices: ClassVar[Mapping[str, Sequence[str]]] = {**HumanSfP.choices, **UncertainMethod.choices}

    def stages(self) -> list[Stage]:
        *first, last = super().stages()
        assert isinstance(last.network, Polar2Shape)
        network = UncertainPolar2Shape(last.network, min(self.run.body.num_betas, 10))
        return [*first, replace(last, network=network)]

    def train(self, training: Training) -> None:
        if not len(self._unseen(training)):
            raise PhspdError(
                f"{training.train.path} has no labelled validation frames, on which the intervals "
                "are set. Give some subjects the part `validation` in the split."
            )
        super().train(training)

    def unseen_groups(self, training: Training) -> Iterator[tuple[list[Observation], np.ndarray]]:
        frames, count = self._unseen(training), min(self.run.body.num_betas, MOST_BETAS)
        groups, betas = image_groups(frames, GROUP_SIZES[-1]), frames.labels().betas
        for rows in groups[:: len(groups) // _MOST_GROUPS + 1]:
            seen = [observe(frames[row], self.view, self.given) for row in rows]
            yield seen, np.pad(betas[rows[0]], (0, count))[:count]

    def _unseen(self, training: Training) -> Dataset:
        return training.validation.subset(usable_frames(training.validation, "pose", self.view))
