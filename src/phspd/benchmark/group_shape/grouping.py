"""Methods that give all the images of a group one shape."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch

from phspd.benchmark.group_shape.combination import (
    CORRECTION_VERSION,
    RULES,
    Causes,
    Correction,
    Opinions,
    Shape,
    combine,
    fit_correction,
)
from phspd.benchmark.learned.method import LearnedMethod
from phspd.benchmark.method import Method, Observation, Prediction, Run, Training
from phspd.benchmark.versioned import read_versioned
from phspd.errors import PhspdError
from phspd.files import write_bytes
from phspd.geometry.camera import Camera
from phspd.learning.body_heads import BodyLayer
from phspd.learning.network import Batch
from phspd.storage.dataset.records import record_bytes

CORRECTION_FILE = "correction.json"
MAX_GROUP = 256
_UNCERTAINTY = ("pose_variance", "shape_variance", "readings", "precisions")


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate(Prediction):
    """With that image's own uncertainty."""

    pose_variance: np.ndarray
    """(23, 3) of the rotation vectors below the root."""
    shape_variance: np.ndarray
    """(B,)"""
    readings: np.ndarray | None = None
    """(K,) from the chord network, which a group pools by their `precisions`."""
    precisions: np.ndarray | None = None


class GroupMethod(LearnedMethod):
    """With the option `group`, that many images share the mean of their shapes."""

    defaults: ClassVar[Mapping[str, Any]] = {**LearnedMethod.defaults, "group": 1}

    def __init__(self, run: Run):
        super().__init__(run)
        self.group_size = self.options["group"]
        if not 1 <= self.group_size <= MAX_GROUP:
            raise PhspdError(
                f"The option group cannot be {self.group_size}. Give 1 to {MAX_GROUP}."
            )

    def infer(self, batch: Batch) -> Batch:
        outputs = self.infer_each(batch)
        if self.group_size == 1:
            return outputs
        own = self._posed(outputs["betas"], outputs)
        betas = self.group_betas(outputs | {"joints": own}).expand(len(own), -1)
        joints = self._posed(betas, outputs)
        # A larger body stands farther off, to fill the same place in the image.
        old, new = ((each - each[:, :1]).norm(dim=(1, 2))[:, None] for each in (own, joints))
        return outputs | self._body(betas, outputs["rotations"], own[:, 0] * new / old)

    def infer_each(self, batch: Batch) -> Batch:
        """Every image's own body."""
        return super().infer(batch)

    def group_betas(self, outputs: Batch) -> torch.Tensor:
        return outputs["betas"].mean(0)

    def _posed(self, betas: torch.Tensor, outputs: Batch) -> torch.Tensor:
        return self._body.skeleton(betas, outputs["rotations"], outputs["transl"]).joints

    @cached_property
    def _body(self) -> BodyLayer:
        return BodyLayer(self.run.body)


class UncertainMethod(GroupMethod):
    """Its network also gives `pose_variance` and `shape_variance`. `rule` combines a group."""

    defaults: ClassVar[Mapping[str, Any]] = {**GroupMethod.defaults, "rule": "corrected"}
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"rule": RULES}

    @abstractmethod
    def unseen_groups(self, training: Training) -> Iterable[tuple[list[Observation], np.ndarray]]:
        """Eight images and the true betas, for people whom the network did not learn from."""

    def causes(self) -> Causes | None:
        """What the network's readings stand for, if it gives any."""
        return None

    def train(self, training: Training) -> None:
        super().train(training)
        self.load()
        size, self.group_size = self.group_size, 1
        groups, truth = [], []
        for observations, betas in self.unseen_groups(training):
            groups.append(opinions_of(self, predict_each(self, observations)))
            truth.append(betas)
        self.group_size, people = size, len(np.unique(truth, axis=0))
        prior_variance = self.options.get("spread", 1.0) ** 2
        self.correction = fit_correction(
            groups, np.array(truth), people, prior_variance, self.causes()
        )
        write_bytes(self.run.folder / CORRECTION_FILE, record_bytes(self.correction))

    @cached_property
    def correction(self) -> Correction:
        if not (path := self.run.folder / CORRECTION_FILE).is_file():
            raise PhspdError(
                f"{path} does not exist, so training did not finish. Run `phspd train` again."
            )
        return read_versioned(path, Correction, CORRECTION_VERSION)

    def combined(self, opinions: Opinions) -> Shape:
        return combine(opinions, self.options["rule"], self.correction)

    def group_betas(self, outputs: Batch) -> torch.Tensor:
        joints = outputs["joints"] - outputs["joints"][:, :1]
        parts = [outputs["betas"], outputs["shape_variance"], joints]
        parts += [outputs[name] for name in ("readings", "precisions") if name in outputs]
        shape = self.combined(Opinions(*(values.cpu().double().numpy() for values in parts)))
        return outputs["betas"].new_tensor(shape.betas)

    def prediction(self, outputs: Batch, observation: Observation, crop: Camera) -> Estimate:
        found = vars(super().prediction(outputs, observation, crop)).copy()
        found.update((name, outputs[name].numpy()) for name in _UNCERTAINTY if name in outputs)
        return Estimate(**found)


def predict_each(method: Method, observations: Sequence[Observation]) -> list[Prediction]:
    """In the method's batches. Its `group_size` must be 1."""
    starts = range(0, len(observations), method.batch_size)
    batches: Iterator = (method.predict(observations[s : s + method.batch_size]) for s in starts)
    return [prediction for batch in batches for prediction in batch]


def opinions_of(method: Method, predictions: Sequence[Prediction]) -> Opinions:
    """A method without variances is taken to be equally sure of everything."""
    betas, pose = (np.array([getattr(p, n) for p in predictions], "f4") for n in ("betas", "pose"))
    variances = [getattr(each, "shape_variance", np.ones(betas.shape[1])) for each in predictions]
    skeleton = method.run.body.skeleton(torch.tensor(betas), torch.tensor(pose), torch.zeros(3))
    joints = skeleton.joints.numpy()
    parts = [betas, variances, joints - joints[:, :1]]
    for name in ("readings", "precisions"):
        if getattr(predictions[0], name, None) is not None:
            parts.append([getattr(each, name) for each in predictions])
    return Opinions(*(np.array(values, float) for values in parts))
