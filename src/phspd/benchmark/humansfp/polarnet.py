"""polarnet: normals, pose and shape from one network, with the body found by geometry."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import torch

from phspd.benchmark.humansfp.methods import BODY_TASKS
from phspd.benchmark.humansfp.polarnet_network import PolarNetwork, lifted_joints
from phspd.benchmark.humansfp.refining import RefiningMethod
from phspd.benchmark.learned.method import Stage
from phspd.benchmark.tasks import Task
from phspd.learning.augmentation import augment
from phspd.learning.inverse_kinematics import rotations_reaching
from phspd.learning.network import Batch
from phspd.learning.schedule import Schedule

_SCHEDULE = Schedule(0.01, 16, epochs=30, decay="cosine", optimizer="Muon", weight_decay=0.05)
_FINE_TUNING = replace(_SCHEDULE, learning_rate=2e-3, optimizer="AdamW")
_GAIN_SPREAD = 0.01
_MOST_CONTRAST = 0.3


def augment_sensor(batch: Batch) -> Batch:
    """Also other gains, and another contrast, which leaves each pixel's polarization as it is."""
    image = batch["image"]
    level = image.mean(1, keepdim=True).clamp(0.01, 1)
    contrast = _MOST_CONTRAST * (2 * torch.rand_like(image[:, :1, :1, :1]) - 1)
    gains = 1 + _GAIN_SPREAD * torch.randn_like(image[:, :, :1, :1]) * (level < 0.95)
    return augment(batch | {"image": image * gains * level**contrast})


class PolarNet(RefiningMethod):
    tasks: tuple[Task, ...] = ("normals", *BODY_TASKS)
    defaults: ClassVar[Mapping[str, Any]] = {**RefiningMethod.defaults, "pretrained": False}

    def stages(self) -> list[Stage]:
        self.network = PolarNetwork(self.run.body, self.width, self.options["pretrained"])
        truth: tuple[Task, ...] = ("normals", "pose")
        schedule = _FINE_TUNING if self.options["pretrained"] else _SCHEDULE
        return [Stage("polarnet", self.network, schedule, truth, augment=augment_sensor)]

    def infer(self, batch: Batch) -> Batch:
        outputs, body = self.network(batch), self.network.body
        joints, betas = lifted_joints(outputs, batch["K"]), outputs["betas"]
        rest = body.on(betas.device).rest_joints(betas)
        posed = body(betas, rotations_reaching(joints, rest, outputs["turns"]), joints[:, 0])
        posed["transl"] = posed["transl"] + (joints - posed.pop("joints")).mean(1)
        return posed | {name: outputs[name] for name in ("normals", "mask")}
