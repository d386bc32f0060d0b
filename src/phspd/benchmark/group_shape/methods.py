"""`group-shape`, and what it shares with STRAPS: both learn from drawn bodies alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from phspd.benchmark.group_shape.combination import GROUP_SIZES
from phspd.benchmark.group_shape.grouping import GroupMethod, UncertainMethod
from phspd.benchmark.group_shape.network import DistributionNetwork
from phspd.benchmark.group_shape.occlusion import occlude, random_occluders
from phspd.benchmark.group_shape.proxy import as_proxy
from phspd.benchmark.group_shape.synthesis import (
    LOOSENESS,
    DrawnExamples,
    Photographer,
    upright_poses,
)
from phspd.benchmark.humansfp.methods import BODY_TASKS
from phspd.benchmark.learned.method import PRESETS, Stage
from phspd.benchmark.method import Observation, Prediction, Run, Training
from phspd.benchmark.synthetic.plan import PART_ACTIONS
from phspd.benchmark.tasks import Given, Task
from phspd.errors import PhspdError
from phspd.learning.lesson import Lesson
from phspd.learning.schedule import Schedule
from phspd.simulation.random_poses import random_poses
from phspd.storage.dataset.reader import Dataset

_TRAINING_PEOPLE = 1_000_000
"""Ten epochs of them are the published hundred epochs of 100,000 poses."""
_VALIDATION_PEOPLE = 1024
_DRAWN_POSES = 32_000
_SPREADS = (0.5, 3.0)


class ProxyMethod(GroupMethod):
    """The dataset lends its training poses. Its shapes and images are not used."""

    tasks: tuple[Task, ...] = BODY_TASKS
    given: tuple[Given, ...] = ("mask", "joints2d")
    defaults: ClassVar[Mapping[str, Any]] = {
        **GroupMethod.defaults,
        "view": "color",
        "spread": 1.0,
        "clothes": LOOSENESS,
    }
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"view": ("color", "polarization")}
    photographer: Photographer

    def __init__(self, run: Run):
        super().__init__(run)
        self.view = self.options["view"]
        if not _SPREADS[0] <= (spread := self.options["spread"]) <= _SPREADS[1]:
            raise PhspdError(
                "The option spread cannot be {}. Give {} to {}.".format(spread, *_SPREADS)
            )

    def schedule(self, batch_size: int) -> Schedule:
        """The published one, or at the smaller presets one that suits a short run."""
        if self.options["preset"] == "paper":
            return Schedule(1e-4, batch_size, epochs=10)
        return Schedule(3e-3, 64, epochs=1, decay="cosine")

    def predict(self, observations: Sequence[Observation]) -> Iterator[Prediction]:
        return super().predict([as_proxy(each) for each in observations])

    def examples(self, stage: Stage, frames: Dataset) -> DrawnExamples:
        return DrawnExamples(self.photographer, range(_TRAINING_PEOPLE))

    def _natural_size(self, frames: Dataset) -> int:
        return min(self.paper_size, PRESETS[self.options["preset"]].largest_size)

    def _lesson(self, stage: Stage, training: Training, share: float) -> Lesson:
        setting = self.size, self.options["spread"], self.options["clothes"], training.seed
        self.photographer = Photographer(self.run.body, self._poses(training), *setting)
        others = range(
            _TRAINING_PEOPLE, _TRAINING_PEOPLE + round(_VALIDATION_PEOPLE * self.width**2)
        )
        validation = DrawnExamples(self.photographer, others)
        return replace(super()._lesson(stage, training, share), validation=validation)

    def _poses(self, training: Training) -> np.ndarray:
        """The labels', and random ones for all that those never do."""
        rest, rng = self.run.body.joint_template.numpy(), np.random.default_rng(training.seed)
        drawn = random_poses(rest, round(_DRAWN_POSES * self.width**2), rng, PART_ACTIONS["train"])
        return np.concatenate([upright_poses(training.train), drawn])


class GroupShape(ProxyMethod, UncertainMethod):
    defaults: ClassVar[Mapping[str, Any]] = {
        **ProxyMethod.defaults,
        **UncertainMethod.defaults,
        "people": 500,
    }
    choices: ClassVar[Mapping[str, Sequence[str]]] = {
        **ProxyMethod.choices,
        **UncertainMethod.choices,
    }

    def stages(self) -> list[Stage]:
        network = DistributionNetwork(self.run.body, self.width)
        return [Stage("shape", network, self.schedule(120), ("pose",), augment=None)]

    def unseen_groups(self, training: Training) -> Iterator[tuple[list[Observation], np.ndarray]]:
        """Each keeps one outfit, as people do who are photographed for their measurements."""
        rng, size = np.random.default_rng(training.seed), GROUP_SIZES[-1]
        for number in range(max(self.options["people"], 1)):
            person = _TRAINING_PEOPLE + _VALIDATION_PEOPLE + number
            pictures, truth = self.photographer.shoot([person] * size, range(size))
            hidden: list[Observation] = [occlude(p, random_occluders(rng), rng) for p in pictures]
            yield hidden, truth["betas"][0].numpy()
