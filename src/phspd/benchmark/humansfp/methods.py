"""HumanSfP and HumanSfP1 as the benchmark's methods, with the paper's schedules for PHSPD."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from phspd.benchmark.humansfp.polar2normal import FirstPolar2Normal, NoPriorNormals, Polar2Normal
from phspd.benchmark.humansfp.polar2shape import Polar2Shape
from phspd.benchmark.humansfp.refining import RefiningMethod
from phspd.benchmark.learned.method import Stage
from phspd.benchmark.learned.normals import NormalMethod
from phspd.benchmark.method import Run
from phspd.benchmark.tasks import Task, ViewName
from phspd.learning.body_heads import RotationForm
from phspd.learning.network import Network
from phspd.learning.schedule import Schedule

SHAPE_SCHEDULE = Schedule(1e-3, batch_size=32, epochs=8, decay=4 / 8)
BODY_TASKS: tuple[Task, ...] = ("pose", "shape", "girths", "surface")


class HumanSfPNormal(NormalMethod):
    defaults: ClassVar[Mapping[str, Any]] = {**NormalMethod.defaults, "rounds": 1}

    def normal_network(self) -> Network:
        return Polar2Normal(self.width, max(self.options["rounds"], 1))


class HumanSfP1Normal(NormalMethod):
    def normal_network(self) -> Network:
        return FirstPolar2Normal(self.width)


class NoPrior(NormalMethod):
    def normal_network(self) -> Network:
        return NoPriorNormals(4, self.width)


class ColorNormal(NormalMethod):
    view: ViewName = "color"

    def normal_network(self) -> Network:
        return NoPriorNormals(3, self.width)


class _TwoStages(RefiningMethod, NormalMethod):
    """`input` is what Polar2Shape sees beside the image; `image` stands for nothing more."""

    defaults: ClassVar[Mapping[str, Any]] = {
        **RefiningMethod.defaults,
        "input": "normal",
        "normal_lr": 0.0,
    }
    choices: ClassVar[Mapping[str, Sequence[str]]] = {
        **RefiningMethod.choices,
        "input": ("normal", "mask", "image"),
    }
    form: RotationForm = "6d"

    def __init__(self, run: Run):
        super().__init__(run)
        extra, is_color = self.options["input"], self.view == "color"
        self._has_first = extra == "normal" or (extra == "mask" and not is_color)
        self.tasks = ("normals", *BODY_TASKS) if self._has_first else BODY_TASKS
        if is_color and extra != "image":
            self.given = ("box", "mask")

    def stages(self) -> list[Stage]:
        earlier = NormalMethod.stages(self) if self._has_first else []
        stages = [replace(stage, rate_option="normal_lr") for stage in earlier]
        first, channels = stages[0].network if stages else None, 3 if self.view == "color" else 4
        extra = self.options["input"]
        network = Polar2Shape(self.run.body, channels, extra, first, self.form, self.width)
        return [*stages, Stage("shape", network, SHAPE_SCHEDULE, ("pose",))]


class HumanSfP(_TwoStages, HumanSfPNormal):
    defaults: ClassVar[Mapping[str, Any]] = {**_TwoStages.defaults, "rounds": 1}


class HumanSfP1(_TwoStages, HumanSfP1Normal):
    form: RotationForm = "axis-angle"


class HumanSfPColor(_TwoStages, ColorNormal):
    pass
