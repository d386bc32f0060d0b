import shutil
from dataclasses import replace

import numpy as np
import pytest

from phspd.geometry.rig import Rig
from phspd.simulation.rigs import studio_rig
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate


def shrunk(camera, factor):
    size = {"width": camera.width // factor, "height": camera.height // factor}
    return replace(camera, K=camera.K / [[factor], [factor], [1]], distortion=np.zeros(5), **size)


@pytest.fixture(scope="session")
def boxing(tmp_path_factory):
    """Five frames of fast motion on the first rig, with smaller pictures: the folder and studio."""
    rig = studio_rig("v1")
    cameras = (shrunk(rig["polar"], 2), *rig.of_kind("depth"), shrunk(rig["kinect2_color"], 3))
    sensors = ("depth", "color", "polarization")
    settings = StudioSettings(
        Rig(cameras),
        seed=21,
        action="boxing",
        frames=5,
        clothes_m=0.02,
        sensors=sensors,
        drop_rate=0,
    )
    path = tmp_path_factory.mktemp("normals") / "boxing"
    return path, simulate(path, settings)


@pytest.fixture
def take(boxing, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(boxing[0], tmp_path / "prise n°1")
