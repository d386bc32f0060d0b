import hashlib
import sys
from types import ModuleType

import numpy as np
import pytest

from phspd.annotation.keypoints import openpose_live
from phspd.annotation.keypoints.openpose_live import LiveKeypoints
from phspd.errors import PhspdError
from phspd.storage.folder_writer import FolderTakeWriter
from phspd.storage.opening import open_take
from tests.annotation.staging import figure, ring, skeletons

RIG = ring(depth=False)
FRAMES, NO_DEPTH = np.arange(2), [{}, {}]


def fake_pyopenpose(old):
    """Refuses whatever the real module would misread. Red tells the camera, and green who is in."""
    module = ModuleType("pyopenpose")
    module.images, module.running = 0, False

    class Datum:
        __slots__ = ("cvInputData", "poseKeypoints")

    class VectorDatum(list):
        pass

    class WrapperPython:
        configured = False

        def configure(self, settings):
            assert set(settings) <= {"model_folder", "model_pose", "render_pose"}
            assert isinstance(settings["model_folder"], str)
            assert settings["model_folder"][-1] in "/\\"
            self.configured = settings["model_pose"] == "BODY_25"

        def start(self):
            assert self.configured
            assert not module.running
            module.running = True

        def emplaceAndPop(self, batch):
            assert module.running
            assert type(batch) is (list if old else VectorDatum)
            (datum,) = batch
            image = datum.cvInputData
            assert (image.dtype, image.shape[2], image.flags.c_contiguous) == (np.uint8, 3, True)
            blue, green, red = image[0, 0]
            assert blue == 200
            module.images += 1
            people = skeletons(RIG.cameras[red], figure())[:, :25].astype(np.float32)
            datum.poseKeypoints = people if green else np.array(0.0) if old else None
            return True

        def stop(self):
            module.running = False

    module.Datum, module.WrapperPython = Datum, WrapperPython
    if not old:
        module.VectorDatum = VectorDatum
    return module


def write_take(path, occupied_frame=0):
    with FolderTakeWriter(path, RIG, lossless_color=True) as writer:
        for c, camera in enumerate(RIG.cameras):
            for frame in FRAMES:
                color = (c, frame == occupied_frame, 200)
                writer.write(camera, frame, np.full((480, 640, 3), color, np.uint8))
    return open_take(path)


@pytest.fixture
def take(tmp_path):
    return write_take(tmp_path / "take")


@pytest.fixture(autouse=True)
def weights(tmp_path, monkeypatch):
    path = tmp_path / "models" / openpose_live.WEIGHTS
    path.parent.mkdir(parents=True)
    path.write_bytes(b"weights")
    monkeypatch.setattr(openpose_live, "WEIGHTS_MD5", hashlib.md5(b"weights").hexdigest())
    monkeypatch.setenv("OPENPOSE_MODELS", str(tmp_path / "models"))
    return path


@pytest.fixture
def openpose(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopenpose", fake_pyopenpose(old=False))
    return sys.modules["pyopenpose"]


@pytest.mark.parametrize(("name", "old"), [("openpose.pyopenpose", False), ("pyopenpose", True)])
def test_detections_are_tracked_and_a_rerun_needs_no_openpose(
    take, tmp_path, monkeypatch, name, old
):
    before, module = sorted(take.path.rglob("*")), fake_pyopenpose(old)
    monkeypatch.setitem(sys.modules, name, module)
    source = LiveKeypoints(take, tmp_path / "cache")
    first = source.detect(FRAMES, NO_DEPTH)
    source.close()
    np.testing.assert_allclose(first.fused[0, :25], figure().keypoints[:25], atol=1e-3)
    assert np.isnan(first.fused[1]).all()
    assert (module.images, module.running) == (6, False)
    assert sorted(take.path.rglob("*")) == before

    monkeypatch.delitem(sys.modules, name)
    again = LiveKeypoints(take, tmp_path / "cache").detect(FRAMES, NO_DEPTH)
    np.testing.assert_array_equal(again.fused, first.fused)


def test_a_damaged_or_foreign_cache_is_not_believed(take, tmp_path, openpose):
    def detect(take):
        source = LiveKeypoints(take, tmp_path / "cache")
        found = source.detect(FRAMES, NO_DEPTH).confidence.any(axis=(1, 2)).tolist()
        source.close()
        return found

    detect(take)
    next((tmp_path / "cache").rglob("*.json")).write_text("{")
    assert detect(take) == [True, False]
    assert openpose.images == 7
    assert detect(write_take(tmp_path / "other", occupied_frame=1)) == [False, True]


def test_a_damaged_image_costs_its_view(take, tmp_path, openpose):
    (take.path / "k2_color/000000.png").write_bytes(b"\x89PNG")
    source = LiveKeypoints(take, tmp_path / "cache")
    assert source.detect(FRAMES, NO_DEPTH).confidence[0].any(-1).tolist() == [True, True, False]
    assert "000000.png" in source.problems[0]


def test_bad_weights_are_refused(take, tmp_path, openpose, weights):
    weights.write_bytes(b"wei")
    with pytest.raises(PhspdError, match="cut short"):
        LiveKeypoints(take, tmp_path / "cache").detect(FRAMES, NO_DEPTH)
    weights.unlink()
    with pytest.raises(PhspdError, match="OPENPOSE_MODELS"):
        LiveKeypoints(take, tmp_path / "cache").detect(FRAMES, NO_DEPTH)


def test_a_missing_module_says_how_to_build_it(take, tmp_path, monkeypatch):
    for name in ("openpose.pyopenpose", "pyopenpose"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(PhspdError, match="BUILD_PYTHON"):
        LiveKeypoints(take, tmp_path / "cache").detect(FRAMES, NO_DEPTH)
