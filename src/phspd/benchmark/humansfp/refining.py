"""Methods whose normals give their body its clothes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from phspd.benchmark.clothed.refinement import ENERGIES, refined_body
from phspd.benchmark.learned.method import LearnedMethod, on_the_person
from phspd.benchmark.method import Observation, Prediction
from phspd.geometry.camera import Camera
from phspd.learning.network import Batch


class RefiningMethod(LearnedMethod):
    defaults: ClassVar[Mapping[str, Any]] = {**LearnedMethod.defaults, "refine": "detail"}
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"refine": (*ENERGIES, "none")}

    def prediction(self, outputs: Batch, observation: Observation, crop: Camera) -> Prediction:
        found, form = super().prediction(outputs, observation, crop), self.options["refine"]
        if form == "none" or found.normals is None:
            return found
        masked = replace(found, normals=on_the_person(found.normals))
        return replace(found, mesh=refined_body(self.run.body, observation.camera, masked, form))
