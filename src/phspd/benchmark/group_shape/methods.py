"""`group-shape`, and what it shares with STRAPS: both learn from drawn bodies alone."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from phspd.benchmark.group_shape.chord_network import ChordNetwork
from phspd.benchmark.group_shape.chords import read_chords
from phspd.benchmark.group_shape.combination import GROUP_SIZES, Causes
from phspd.benchmark.group_shape.examples import DrawnCrops, drawn_groups
from phspd.benchmark.group_shape.grouping import GroupMethod, UncertainMethod
from phspd.benchmark.group_shape.network import DistributionNetwork
from phspd.benchmark.group_shape.occlusion import occlude, random_occluders
from phspd.benchmark.group_shape.proxy import as_proxy
from phspd.benchmark.group_shape.synthesis import Photographer, upright_poses
from phspd.benchmark.humansfp.methods import BODY_TASKS
from phspd.benchmark.learned.method import PRESETS, Preset, Stage
from phspd.benchmark.method import Observation, Prediction, Run, Training
from phspd.benchmark.synthetic.plan import PART_ACTIONS
from phspd.benchmark.tasks import Given, Task
from phspd.errors import PhspdError
from phspd.learning.lesson import Lesson
from phspd.learning.network import Batch, to_device
from phspd.learning.schedule import Budget, Schedule
from phspd.simulation.random_poses import random_poses
from phspd.storage.dataset.reader import Dataset

_TRAINING_PEOPLE = 1_000_000
"""Ten epochs of them are the published hundred epochs of 100,000 poses."""
_VALIDATION_PEOPLE = 1024
_DRAWN_POSES = 32_000
_MOST_DRAWN_PIXELS = 384
_SPREADS = (0.5, 3.0)


class _ChordPlan(NamedTuple):
    width: int
    steps: int
    rate: float


_CHORD_PLANS = {
    "chords": _ChordPlan(128, 4500, 5e-3),
    "chords-large": _ChordPlan(256, 15_000, 3e-3),
}
_CHORD_PIXELS = 128
_USES_OF_A_PERSON = 3
"""With twice as many, the network learns people by heart."""
_LEARNING_SHARE, _PEOPLE_A_SECOND = 0.4, 1200
"""Of a budget in minutes, the rest goes to drawing this many people for each second of learning."""
_MOST_HELD_PEOPLE = 480_000
"""At about 10 kB each."""


class ProxyMethod(GroupMethod):
    """The dataset lends its training poses. Its shapes and images are not used."""

    tasks: tuple[Task, ...] = BODY_TASKS
    given: tuple[Given, ...] = ("mask", "joints2d")
    defaults: ClassVar[Mapping[str, Any]] = {
        **GroupMethod.defaults,
        "view": "color",
        "spread": 1.0,
        "clothes": 1.0,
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

    def examples(self, stage: Stage, frames: Dataset) -> DrawnCrops:
        return DrawnCrops(self.photographer, range(_TRAINING_PEOPLE), self.size)

    def _natural_size(self, frames: Dataset) -> int:
        return min(self.paper_size, self.presets[self.options["preset"]].largest_size)

    def _lesson(self, stage: Stage, training: Training, share: float) -> Lesson:
        self.photographer = self._photographer(training)
        others = _unseen(round(_VALIDATION_PEOPLE * self.width**2))
        validation = DrawnCrops(self.photographer, others, self.size)
        return replace(super()._lesson(stage, training, share), validation=validation)

    def _photographer(self, training: Training) -> Photographer:
        """With the labels' poses, and random ones for all that those never do."""
        rest, rng = self.run.body.joint_template.numpy(), np.random.default_rng(training.seed)
        drawn = random_poses(rest, round(_DRAWN_POSES * self.width**2), rng, PART_ACTIONS["train"])
        poses = np.concatenate([upright_poses(training.train), drawn])
        setting = self.options["spread"], self.options["clothes"], training.seed
        return Photographer(self.run.body, poses, self.drawn_pixels(), *setting)

    def drawn_pixels(self) -> int:
        return min(2 * self.size, _MOST_DRAWN_PIXELS)


class GroupShape(ProxyMethod, UncertainMethod):
    """The presets of chords learn in minutes of a CPU. The others are the poster's network."""

    defaults: ClassVar[Mapping[str, Any]] = {
        **ProxyMethod.defaults,
        **UncertainMethod.defaults,
        "preset": "chords",
        "people": 500,
    }
    choices: ClassVar[Mapping[str, Sequence[str]]] = {
        **ProxyMethod.choices,
        **UncertainMethod.choices,
    }
    presets: ClassVar[Mapping[str, Preset]] = (
        dict.fromkeys(_CHORD_PLANS, Preset(0.7, 192)) | PRESETS
    )

    def stages(self) -> list[Stage]:
        if plan := _CHORD_PLANS.get(self.options["preset"]):
            chords = ChordNetwork(self.run.body, self.options["spread"], plan.width)
            schedule = Schedule(plan.rate, 128, 1, "cosine", "Muon", weight_decay=0.2)
            return [Stage("shape", chords, schedule, ("pose",), augment=None)]
        network = DistributionNetwork(self.run.body, self.width)
        return [Stage("shape", network, self.schedule(120), ("pose",), augment=None)]

    def drawn_pixels(self) -> int:
        return _CHORD_PIXELS if self.options["preset"] in _CHORD_PLANS else super().drawn_pixels()

    def infer_each(self, batch: Batch) -> Batch:
        if not isinstance(network := self.networks["shape"], ChordNetwork):
            return super().infer_each(batch)
        masks, keypoints = (batch["image"][:, 0] > 0.5).cpu(), batch["joints2d"].cpu()
        batch = batch | to_device(read_chords(masks.numpy(), keypoints.numpy()), self.device)
        return network.bodies(network(batch), batch)

    def causes(self) -> Causes | None:
        if not isinstance(network := self.networks["shape"], ChordNetwork):
            return None
        return Causes(network.mean_betas.tolist(), network.loadings.tolist())

    def unseen_groups(self, training: Training) -> Iterator[tuple[list[Observation], np.ndarray]]:
        """Each keeps one outfit, as people do who are photographed for their measurements."""
        rng, size = np.random.default_rng(training.seed), GROUP_SIZES[-1]
        for person in _unseen(max(self.options["people"], 1), after=_VALIDATION_PEOPLE):
            pictures, truth = self.photographer.shoot([person], size)
            hidden: list[Observation] = [occlude(p, random_occluders(rng), rng) for p in pictures]
            yield hidden, truth["betas"][0].numpy()

    def _lesson(self, stage: Stage, training: Training, share: float) -> Lesson:
        """For chords, all the people are drawn beforehand."""
        if not isinstance(stage.network, ChordNetwork):
            return super()._lesson(stage, training, share)
        if training.steps is None and training.minutes is None:
            training = replace(training, steps=_CHORD_PLANS[self.options["preset"]].steps)
        lesson = super()._lesson(stage, training, share)
        steps, seconds = lesson.budget.steps, _LEARNING_SHARE * lesson.budget.seconds
        wanted = steps * lesson.schedule.batch_size / _USES_OF_A_PERSON, seconds * _PEOPLE_A_SECOND
        count = math.ceil(min(*wanted, _MOST_HELD_PEOPLE))
        return replace(
            lesson,
            examples=drawn_groups(self.photographer, range(count), training.show_progress),
            validation=drawn_groups(self.photographer, _unseen(min(count, _VALIDATION_PEOPLE))),
            budget=Budget(steps, seconds),
        )


def _unseen(count: int, after: int = 0) -> range:
    return range(_TRAINING_PEOPLE + after, _TRAINING_PEOPLE + after + count)
