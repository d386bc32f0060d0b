"""What a method is. Built-in and outside ones alike subclass `Method`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from phspd.benchmark.submission import Mesh, Prediction
from phspd.benchmark.tasks import Given, Task, ViewName
from phspd.geometry.camera import Camera
from phspd.learning.schedule import Hardware
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.sample import polarization_channels
from phspd.storage.normal_maps import Box

if TYPE_CHECKING:
    from phspd.body.model import Body

__all__ = ["Mesh", "Method", "Observation", "Prediction", "Run", "Training"]


@dataclass(frozen=True, eq=False)
class Observation:
    """All that a method sees of a frame. Truth is None unless the method's `given` names it."""

    camera: Camera
    """At the world's origin."""
    image: np.ndarray
    """As stored: (H, W, 3) RGB, a (2H, 2W) mosaic or (4, H, W) channels."""
    box: Box | None = None
    mask: np.ndarray | None = None
    joints2d: np.ndarray | None = None
    """(24, 2) pixels."""

    @cached_property
    def channels(self) -> np.ndarray:
        """(4, H, W) polarizer channels or (3, H, W) RGB, as float32 with white at 1."""
        if self.camera.kind == "polarization":
            return polarization_channels(self.image)
        planes = np.broadcast_to(np.atleast_3d(self.image), (*self.image.shape[:2], 3))
        return planes.transpose(2, 0, 1) / np.float32(np.iinfo(self.image.dtype).max)


@dataclass(frozen=True, eq=False)
class Training:
    """The data and the budget. The test frames are not in it."""

    train: Dataset
    validation: Dataset
    """It is empty if a lab's split has no such part."""
    steps: int | None = None
    minutes: float | None = None
    """With neither, the method's own schedule."""
    seed: int = 0
    show_progress: bool = False
    hardware: Hardware = field(default_factory=Hardware)


@dataclass(frozen=True, eq=False)
class Run:
    """Where a method keeps what it learns, and how it was set up."""

    folder: Path
    options: Mapping[str, Any] = field(default_factory=dict)
    """The method's `defaults`, with the user's changes."""
    body_model: str = ""
    """The identity of the labels' body; empty for the open body."""
    body_file: Path | None = None
    gpu: bool | None = None
    """For `cores.choose_device`."""

    @cached_property
    def body(self) -> "Body":
        from phspd.body.loading import body_for_labels, load_body

        if not self.body_model:
            return load_body(self.body_file)
        return body_for_labels(self.body_model, self.body_file)


class Method(ABC):
    """`__init__` may set any of these but `defaults` from `run.options`."""

    tasks: tuple[Task, ...]
    view: ViewName = "polarization"
    given: tuple[Given, ...] = ()
    batch_size: int = 16
    group_size: int = 1
    """Above 1, each call of `predict` gets this many images of one take, to use together."""
    defaults: ClassVar[Mapping[str, Any]] = {}
    """The options that a user may change, each a string, a number or a boolean."""

    def __init__(self, run: Run):
        self.run = run

    def train(self, training: Training) -> None:  # noqa: B027
        """Save what is learned in `run.folder`, going on from what an earlier call left there.

        A method that learns nothing leaves this out.
        """

    def load(self) -> None:  # noqa: B027
        """Read what `train` saved. It is called once, before `predict`."""

    @abstractmethod
    def predict(self, observations: Sequence[Observation]) -> Iterable[Prediction]:
        """One for each, in order."""

    @classmethod
    def learns(cls) -> bool:
        return cls.train is not Method.train
