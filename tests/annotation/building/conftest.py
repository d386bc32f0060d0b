"""One small simulated take, and a lab in which its truth stands in for the slow fitting."""

import json
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest

from phspd.annotation.building.build import build_dataset
from phspd.annotation.building.settings import BuildSettings, Compute
from phspd.annotation.normals.settings import NormalSettings
from phspd.simulation.rigs import studio_rig
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.storage.labels import read_labels, write_labels
from phspd.storage.rig_file import write_rig
from tests.simulation.small_rigs import shrunk

FRAMES = 3


@pytest.fixture(scope="session")
def small_take(tmp_path_factory):
    """The cameras of PHSPD v1, and an event camera."""
    rig, path = studio_rig("v1"), tmp_path_factory.mktemp("building") / "take"
    cameras = [c for c in rig.cameras if c.name != "kinect3_color"] + [studio_rig("v2")["event"]]
    factors = {"depth": 2, "polarization": 4, "color": 8, "event": 8}
    rig = replace(rig, cameras=tuple(shrunk(c, factors[c.kind]) for c in cameras))
    settings = StudioSettings(
        rig=rig, frames=FRAMES, seed=1, action="boxing", detail=0, drop_rate=0, calibration_error=0
    )
    simulate(path, settings)
    return path


@dataclass
class Lab:
    template: Path
    takes: Path
    out: Path
    annotated: list[str] = field(default_factory=list)
    surveyed: list[str] = field(default_factory=list)
    shapes: dict[str, float] = field(default_factory=dict)
    """What the survey of each take finds for every beta."""
    num_betas: int = 10
    given_betas: dict[str, tuple] = field(default_factory=dict)

    def add(self, name, subject="s1", **metadata):
        path = shutil.copytree(self.template, self.takes / name, copy_function=shutil.copyfile)
        (path / "take.json").write_text(json.dumps({"subject": subject, **metadata}))
        return path

    def build(self, **changes):
        self.annotated.clear()
        self.surveyed.clear()
        settings = BuildSettings(**{"normals": NormalSettings(neighbours=0, align=False)} | changes)
        return build_dataset(self.takes, self.out, settings, Compute(workers=0))

    def annotate(self, take, out, settings):
        self.annotated.append(take.name)
        self.given_betas[take.name] = settings.betas
        record = {"version": 1, "take": str(take.path), "lags_s": {}, "notes": [], "problems": []}
        (out / "annotation.json").write_text(json.dumps(record))
        write_rig(out / "rig.json", take.rig)
        write_labels(out, read_labels(self.template / "truth.npz"))

    def survey(self, take, settings, cache):
        self.surveyed.append(take.name)
        return np.full(self.num_betas, self.shapes.get(take.name, 0.0))


@pytest.fixture
def lab(small_take, tmp_path, monkeypatch):
    lab = Lab(small_take, tmp_path / "my takes é", tmp_path / "data set")
    monkeypatch.setattr("phspd.annotation.annotate.annotate", lab.annotate)
    monkeypatch.setattr("phspd.annotation.recipes.survey.subject_shape", lab.survey)
    return lab
