import shutil

import numpy as np
import pytest

from phspd.body.skeleton import LIMB_JOINTS
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.storage.labels import read_labels


@pytest.fixture(scope="session")
def make_take(tmp_path_factory):
    def make(**settings):
        usual = {"seed": 3, "action": "boxing", "frames": 16, "clothes_m": 0.01, "drop_rate": 0}
        usual["calibration_error"] = 0.3
        path = tmp_path_factory.mktemp("studio") / "take"
        simulate(path, StudioSettings(sensors=("depth", "keypoints"), **{**usual, **settings}))
        return path

    return make


@pytest.fixture(scope="session")
def boxing(make_take):
    return make_take()


@pytest.fixture
def spare(boxing, tmp_path):
    """A copy to damage."""
    return shutil.copytree(boxing, tmp_path / "copy of é take")


@pytest.fixture(scope="session")
def errors_mm():
    def measure(take, labels):
        truth = read_labels(take / "truth.npz").joints[labels.frame]
        return 1000 * np.linalg.norm(labels.joints - truth, axis=-1)[:, LIMB_JOINTS]

    return measure
