"""A method made of networks, which the one trainer trains in stages."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import roma
import torch
from torch.utils.data import default_collate

from phspd.benchmark.learned.crops import Examples, crop_camera, crop_example, crop_inputs, resample
from phspd.benchmark.method import Method, Observation, Prediction, Run, Training
from phspd.benchmark.tasks import Given, Task
from phspd.benchmark.views import usable_frames, view_of
from phspd.cores import choose_device
from phspd.errors import PhspdError, import_extra
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.learning.augmentation import augment
from phspd.learning.lesson import Lesson
from phspd.learning.network import Batch, Network, lay_out_for_speed, to_device
from phspd.learning.normal_losses import unit_planes
from phspd.learning.schedule import Budget, Schedule
from phspd.learning.weights import read_tensors, restore
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.sample import Sample

SIZE_STEP = 64
LARGEST_SIZE = 2048
_MOST_VALIDATION_FRAMES = 1000
_LEAST_CHANCE = 0.01


class Preset(NamedTuple):
    width: float
    largest_size: int


PRESETS = {"paper": Preset(1, LARGEST_SIZE), "small": Preset(0.5, 128), "tiny": Preset(0.25, 64)}


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    """Its weights are NAME.safetensors."""
    network: Network
    schedule: Schedule
    """The published one. The options `batch` and `rate_option` replace its values."""
    truth: tuple[Task, ...]
    """It learns from the frames that have all of this."""
    share: float = 1.0
    """Of the steps or minutes, relative to the other stages."""
    augment: Callable[[Batch], Batch] | None = augment
    rate_option: str = "lr"


def on_the_person(normals: np.ndarray) -> np.ndarray:
    """A `LearnedMethod`'s (H, W, 3) normals at unit length, and zero where it sees no person."""
    return unit(normals) * (np.linalg.norm(normals, axis=2, keepdims=True) > 0.5)


class LearnedMethod(Method):
    """Write `stages`. The outputs `normals`, `betas`, `rotations` and `transl` need no more."""

    given: tuple[Given, ...] = ("box",)
    defaults: ClassVar[Mapping[str, Any]] = {"preset": "paper", "size": 0, "lr": 0.0, "batch": 0}
    """Zero stands for the method's own value. Extend these with `{**LearnedMethod.defaults}`."""
    choices: ClassVar[Mapping[str, Sequence[str]]] = {}
    """The values that each text option may take."""
    presets: ClassVar[Mapping[str, Preset]] = PRESETS
    paper_size: int = 256
    size: int
    """The side of a crop. It is set before `stages` is called."""

    def __init__(self, run: Run):
        super().__init__(run)
        self.options = run.options
        for name, allowed in {"preset": self.presets, **self.choices}.items():
            if self.options[name] not in allowed:
                raise PhspdError(
                    f"The option {name} cannot be '{self.options[name]}'. "
                    f"Choose from: {', '.join(allowed)}."
                )
        for name, value in self.options.items():
            if not isinstance(value, str) and not 0 <= value < math.inf:
                raise PhspdError(f"The option {name} cannot be {value}. Give zero or more.")
        if self.options["size"] % SIZE_STEP or self.options["size"] > LARGEST_SIZE:
            raise PhspdError(f"Give a size that {SIZE_STEP} divides, up to {LARGEST_SIZE}.")
        self.width = self.presets[self.options["preset"]].width
        self.device = choose_device(run.gpu)

    @abstractmethod
    def stages(self) -> list[Stage]:
        """New networks, in the order of training. Hold an earlier one in a `Frozen`."""

    def example_maker(self, stage: Stage) -> Callable[[Sample], Batch]:
        """Worker processes may call it, so it must pickle. Its results are kept: draw nothing."""
        betas = 0 if stage.truth == ("normals",) else self.run.body.num_betas
        return partial(crop_example, view=self.view, size=self.size, truth=stage.truth, betas=betas)

    def examples(self, stage: Stage, frames: Dataset) -> Sequence[Batch]:
        return Examples(frames, self.example_maker(stage)).held_if_small()

    def train(self, training: Training) -> None:
        trainer = import_extra("phspd.learning.trainer", "train")
        self.size = self.options["size"] or self._natural_size(training.train)
        torch.manual_seed(training.seed)
        stages = self.stages()
        frames = [self._usable(stage, training.train, required=True) for stage in stages]
        for stage, train in zip(stages, frames, strict=True):
            share = stage.share / sum(each.share for each in stages)
            torch.manual_seed(training.seed)
            lesson = self._lesson(stage, replace(training, train=train), share)
            trainer.fit(lesson, self.device, training.hardware, training.show_progress)

    def load(self) -> None:
        written = sorted(self.run.folder.glob("[!.]*.safetensors"), key=lambda p: len(p.suffixes))
        self.size = read_tensors(next(iter(written), self._weights("*")))[1].get("size", SIZE_STEP)
        self.networks = {stage.name: stage.network for stage in self.stages()}
        for name, network in self.networks.items():
            restore(network, read_tensors(self._weights(name))[0], self._weights(name))
            lay_out_for_speed(network.eval().to(self.device))

    def predict(self, observations: Sequence[Observation]) -> Iterator[Prediction]:
        crops = [crop_camera(each.camera, each.box, self.size) for each in observations]
        batch = default_collate(list(map(crop_inputs, observations, crops)))
        with torch.no_grad():
            outputs = {k: v.cpu() for k, v in self.infer(to_device(batch, self.device)).items()}
        for index, pair in enumerate(zip(observations, crops, strict=True)):
            yield self.prediction({name: values[index] for name, values in outputs.items()}, *pair)

    def infer(self, batch: Batch) -> Batch:
        """The last stage's outputs."""
        return list(self.networks.values())[-1](batch)

    def prediction(self, outputs: Batch, observation: Observation, crop: Camera) -> Prediction:
        """From one image's outputs, on the CPU. `crop` is the camera that the networks saw by.

        Where there is a `mask`, a normal's length is the chance that its pixel is the person's.
        """
        found: dict[str, Any] = {}
        if "normals" in outputs and "normals" in self.tasks:
            normals = unit_planes(outputs["normals"][None])[0]
            if "mask" in outputs:
                normals = normals * outputs["mask"].clamp(min=_LEAST_CHANCE)
            found["normals"] = resample(normals.permute(1, 2, 0).numpy(), crop, observation.camera)
        if "rotations" in outputs:
            found |= {name: outputs[name].numpy() for name in ("betas", "transl")}
            found["pose"] = roma.rotmat_to_rotvec(outputs["rotations"]).numpy()
        return Prediction(**found)

    def _weights(self, stage: str) -> Path:
        return self.run.folder / f"{stage}.safetensors"

    def _natural_size(self, frames: Dataset) -> int:
        """The published size, but no more than the preset allows or the images hold."""
        size = min(self.paper_size, self.presets[self.options["preset"]].largest_size)
        for row in np.flatnonzero(frames.index[f"has_{self.view}"])[:1]:
            camera = view_of(frames[row], self.view).camera
            size = min(size, math.ceil(max(camera.width, camera.height) / SIZE_STEP) * SIZE_STEP)
        return size

    def _usable(self, stage: Stage, frames: Dataset, required: bool = False) -> Dataset:
        rows = np.all([usable_frames(frames, task, self.view) for task in stage.truth], axis=0)
        if required and not rows.any():
            raise PhspdError(
                f"No training frame of {frames.path} has a {self.view} image and the truth for "
                f"{' and '.join(stage.truth)}. Choose another method or dataset."
            )
        return frames.subset(rows)

    def _lesson(self, stage: Stage, training: Training, share: float) -> Lesson:
        schedule = replace(
            stage.schedule,
            learning_rate=self.options[stage.rate_option] or stage.schedule.learning_rate,
            batch_size=self.options["batch"] or stage.schedule.batch_size,
        )
        validation = self._usable(stage, training.validation)
        stride = len(validation) // _MOST_VALIDATION_FRAMES + 1
        examples = self.examples(stage, training.train)
        if training.steps is None and training.minutes is None:
            budget = Budget(math.ceil(schedule.epochs * len(examples) / schedule.batch_size))
        else:
            steps = math.inf if training.steps is None else max(round(training.steps * share), 1)
            budget = Budget(steps, 60 * share * (training.minutes or math.inf))
        return Lesson(
            stage.network,
            examples,
            self.examples(stage, validation.subset(slice(None, None, stride))),
            schedule,
            budget,
            self._weights(stage.name),
            stage.augment,
            training.seed,
            {"size": self.size, "options": dict(self.options), "body": self.run.body_model},
        )
