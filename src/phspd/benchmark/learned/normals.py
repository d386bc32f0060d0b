"""Methods that learn normals, from crops of a person or from patches of a large image."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch

from phspd.benchmark.external.patches import PATCH_SIDE, predict_in_patches, random_patch
from phspd.benchmark.learned.crops import crop_example
from phspd.benchmark.learned.method import LearnedMethod, Stage
from phspd.benchmark.method import Observation, Prediction, Run
from phspd.benchmark.tasks import Task, ViewName
from phspd.benchmark.views import view_of
from phspd.learning.network import Batch, Network
from phspd.learning.schedule import Schedule
from phspd.storage.dataset.frames import View, crop_view
from phspd.storage.dataset.reader import Dataset

_PATCHES_PER_FRAME = 50


class NormalMethod(LearnedMethod):
    """`patches` selects DeepSfP's protocol. The schedules are HumanSfP's."""

    tasks: tuple[Task, ...] = ("normals",)
    defaults: ClassVar[Mapping[str, Any]] = {**LearnedMethod.defaults, "patches": False}
    paper_size = 512
    schedule = Schedule(1e-3, batch_size=16, epochs=8, decay=6 / 8)
    patch_schedule = Schedule(1e-3, batch_size=16, epochs=600, decay=200 / 600)

    def __init__(self, run: Run):
        super().__init__(run)
        self._in_patches = self.options.get("patches", False)
        if self._in_patches:
            self.given, self.paper_size = (), PATCH_SIDE

    @abstractmethod
    def normal_network(self) -> Network: ...

    def stages(self) -> list[Stage]:
        schedule = self.schedule
        if self._in_patches:
            epochs = math.ceil(self.patch_schedule.epochs / _PATCHES_PER_FRAME)
            schedule = replace(self.patch_schedule, epochs=epochs)
        return [Stage("normals", self.normal_network(), schedule, ("normals",))]

    def examples(self, stage: Stage, frames: Dataset) -> Sequence[Batch]:
        if self._in_patches:
            return _Patches(frames, self.view, self.size)
        return super().examples(stage, frames)

    def predict(self, observations: Sequence[Observation]) -> Iterator[Prediction]:
        if not self._in_patches:
            return super().predict(observations)
        tiled = (predict_in_patches(self._on_tiles, o.channels, self.size) for o in observations)
        return map(Prediction, tiled)

    @torch.no_grad()
    def _on_tiles(self, tiles: np.ndarray) -> np.ndarray:
        images = torch.from_numpy(tiles).to(self.device, torch.float32)
        return self.infer({"image": images})["normals"].cpu().numpy()


@dataclass(frozen=True, eq=False)
class _Patches(Sequence):
    frames: Dataset
    view: ViewName
    size: int

    def __len__(self) -> int:
        return _PATCHES_PER_FRAME * len(self.frames)

    def __getitem__(self, row: Any) -> Any:
        sample = self.frames[row // _PATCHES_PER_FRAME]
        stored = view_of(sample, self.view)
        assert stored.normals is not None
        box = random_patch(
            np.asarray(stored.normals.any(axis=2)), np.random.default_rng(row), self.size
        )
        crop = crop_view(View(stored.camera), box).camera
        return crop_example(sample, self.view, self.size, ("normals",), 0, crop)
