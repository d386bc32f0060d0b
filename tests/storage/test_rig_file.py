import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from phspd.errors import PhspdError
from phspd.storage.rig_file import read_rig, rig_to_json, write_rig
from tests.storage.takes import camera_entry, rig_content, save_json


def changed(tmp_path, **changes):
    content = rig_content()
    content["cameras"][0] |= changes
    return save_json(tmp_path / "rig.json", content)


def test_a_rig_survives_a_round_trip(tmp_path):
    lens = [0.1, -0.2, 1e-5, -2e-5, 0.3, 0.01, 0.02, 0.03]
    rig = read_rig(changed(tmp_path, distortion=lens, depth_bias=0.02, name="caméra [1]"))
    write_rig(tmp_path / "copy.json", rig)
    copy = read_rig(tmp_path / "copy.json")
    assert rig_to_json(copy) == rig_to_json(rig)
    depth = copy["caméra [1]"]
    assert (copy.fps, copy.calibrated, depth.depth_unit, depth.depth_bias) == (10, True, 5e-4, 0.02)
    assert depth.distortion.tolist() == lens
    np.testing.assert_allclose(depth.position, [-1, 0, -2.5])


def pose(rotation=None, translation=(0, 0, 2)):
    T = np.eye(4)
    T[:3, :3], T[:3, 3] = np.eye(3) if rotation is None else rotation, translation
    return T


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"T_camera_world": pose(translation=(100, 690, 4500)).tolist()}, "millimetres"),
        ({"T_camera_world": pose(translation=(52, 0, 2)).tolist()}, "millimetres"),
        ({"T_camera_world": pose().T.tolist()}, "transposed"),
        ({"T_camera_world": pose(1.1 * np.eye(3)).tolist()}, "scales or shears"),
        ({"T_camera_world": pose(np.diag([1, -1, 1])).tolist()}, "mirrors"),
        ({"T_camera_world": [1, 2, 3]}, "4x4 matrix"),
        ({"K": [[40, 0, 0], [0, 40, 0], [16, 12, 1]]}, "transposed"),
        ({"K": [[0.9, 0, 0.5], [0, 0.9, 0.5], [0, 0, 1]]}, "in pixels"),
        ({"K": [[1000, 0, 960], [0, 1000, 540], [0, 0, 1]]}, "this image size"),
        ({"K": [[float("nan")] * 3] * 3}, "3x3 matrix"),
        ({"distortion": [0.1] * 12}, "more than eight"),
        ({"name": "K_COLOR"}, "two cameras"),
        ({"name": "../elsewhere"}, "cannot be a path"),
        ({"name": "keypoints"}, "reserved"),
        ({"name": 3}, "needs a 'name'"),
        ({"kind": "lidar"}, "'kind' must be"),
        ({"width": 10**9}, "whole numbers"),
        ({"height": None}, "'height' must be a number"),
        ({"depth_unit": 1}, "metres per count"),
        ({"depth_bias": 24}, "in metres"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(tmp_path, changes, cause):
    with pytest.raises(PhspdError, match=f"rig.json, camera .*{cause}"):
        read_rig(changed(tmp_path, **changes))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([], "not a rig"),
        (rig_content() | {"cameras": []}, "not a rig"),
        (rig_content() | {"version": 2}, "Upgrade phspd"),
        (rig_content() | {"version": "2.0"}, "Upgrade phspd"),
        (rig_content() | {"version": True}, "no valid format version"),
        (rig_content() | {"fps": 0}, "'fps'"),
    ],
)
def test_another_file_is_refused(tmp_path, content, cause):
    with pytest.raises(PhspdError, match=cause):
        read_rig(save_json(tmp_path / "rig.json", content))


@pytest.mark.parametrize("unknown", ["K", "T_camera_world"])
def test_an_incomplete_rig_is_uncalibrated_and_stays_so(tmp_path, unknown):
    rig = read_rig(changed(tmp_path, **{unknown: None}))
    write_rig(tmp_path / "copy.json", rig)
    copy = read_rig(tmp_path / "copy.json")
    assert not rig.calibrated and not copy.calibrated
    assert [camera.has_intrinsics for camera in copy.cameras] == [unknown != "K", True, True]


def test_placeholder_poses_are_not_a_calibration(tmp_path):
    cameras = [camera_entry(n, "depth", n, T_camera_world=np.eye(4).tolist()) for n in "ab"]
    assert not read_rig(
        save_json(tmp_path / "r.json", {"version": 1, "cameras": cameras})
    ).calibrated


def test_a_rounded_rotation_becomes_exact(tmp_path):
    R = Rotation.from_rotvec([0.01, 0.02, -0.3]).as_matrix()
    path = changed(tmp_path, T_camera_world=pose(R.round(3), (1, 0, 2.5)).tolist())
    read = read_rig(path)["k_depth"].T_camera_world[:3, :3]
    np.testing.assert_allclose(read @ read.T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(read, R, atol=1e-3)
