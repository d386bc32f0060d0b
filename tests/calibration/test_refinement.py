"""The person is a few spheres. The fitted body has the wrong size and place, as real fits do."""

from dataclasses import replace

import numpy as np
import pytest

from phspd.calibration.refinement import BodyView, check_rig, move_points
from phspd.errors import PhspdError
from phspd.geometry.rig import Rig
from phspd.geometry.rigid import vector_to_transform
from phspd.simulation.rigs import studio_rig

CENTRES = np.array(
    [[0, 1.65, 0], [0, 1.2, 0], [-0.5, 1.3, 0.1], [0.5, 1.3, -0.1], [-0.2, 0.6, 0], [0.2, 0.2, 0.1]]
)
RADII = np.array([0.11, 0.2, 0.1, 0.1, 0.13, 0.12])
V1, V2 = studio_rig("v1"), studio_rig("v2")


def observe(true, rig, frames=8):
    """What the `true` cameras see, lifted with `rig`."""
    rng, views = np.random.default_rng(0), []
    for frame in range(frames):
        centres = CENTRES + rng.normal(0, 0.03, CENTRES.shape) + rng.normal(0, 0.15, 3) * [1, 0, 1]
        fitted = centres + rng.normal(0, 0.005, CENTRES.shape)
        for camera in true.of_kind("depth"):
            part, outward = rng.integers(len(RADII), size=1500), rng.normal(size=(1500, 3))
            outward /= np.linalg.norm(outward, axis=1, keepdims=True)
            points = centres[part] + outward * (RADII[part, None] + rng.normal(0, 0.003, (1500, 1)))
            seen = np.sum(outward * (camera.position - points), axis=1) > 0
            points, part = move_points(points[seen], camera, rig[camera.name]), part[seen]
            normals = points - fitted[part]
            normals /= np.linalg.norm(normals, axis=1, keepdims=True)
            offsets = normals * (RADII[part, None] - 0.012)
            arrays = points, fitted[part] + offsets, normals, CENTRES[part] + offsets
            views.append(BodyView(camera.name, frame, *arrays))
    return views


def knocked(rig, device, metres=0.02, degrees=0.5):
    old = rig[f"{device}_depth"]
    knock = vector_to_transform(np.r_[0, np.radians(degrees), 0, np.array([2, -1, 2]) * metres / 3])
    change = old.T_world_camera @ knock @ old.T_camera_world
    moved = (
        replace(c, T_camera_world=c.T_camera_world @ change) if c.device == device else c
        for c in rig.cameras
    )
    return Rig(tuple(moved))


def alternate(true, original):
    check = check_rig(original, observe(true, original))
    for _ in range(3):
        check = check_rig(check.rig, observe(true, check.rig), original)
    return check


def millimetres_off(true, rig, name):
    return (
        1000 * np.linalg.norm(move_points(CENTRES, true[name], rig[name]) - CENTRES, axis=1).max()
    )


@pytest.mark.parametrize("frames", [1, 8])
@pytest.mark.parametrize("rig", [V1, V2])
def test_views_that_agree_change_nothing(rig, frames):
    check = check_rig(rig, observe(rig, rig, frames))
    assert check.rig is rig and not check.changed and not check.corrections
    assert len(check.messages) == 1 and "polar could not be checked" in check.messages[0]


@pytest.mark.parametrize(("rig", "device"), [(V1, "kinect1"), (V1, "kinect2"), (V2, "azure2")])
def test_a_knocked_device_is_put_back_and_the_rest_stay_put(rig, device):
    true = knocked(rig, device)
    check = alternate(true, rig)
    assert not check.changed
    for camera in rig.cameras:
        if camera.device == device:
            assert millimetres_off(true, rig, camera.name) > 20
            assert millimetres_off(true, check.rig, camera.name) < 4
        else:
            assert np.array_equal(check.rig[camera.name].T_camera_world, camera.T_camera_world)
    (correction,) = [c for c in check.corrections if c.shift_m]
    assert correction.move_m > 0.02 and correction.move_sigma_m < 0.003
    assert any(message.startswith(f"{device}_depth was out of place") for message in check.messages)


def test_a_knock_is_told_from_the_other_cameras_biases():
    biases = {"kinect1_depth": 0.01, "kinect3_depth": -0.008}
    true = knocked(V1, "kinect2")
    true = Rig(tuple(replace(c, depth_bias=biases.get(c.name, 0.0)) for c in true.cameras))
    check = alternate(true, V1)
    assert [c.camera for c in check.corrections if c.shift_m] == ["kinect2_depth"]
    assert max(millimetres_off(true, check.rig, c.name) for c in V1.of_kind("depth")) < 4


def test_a_depth_bias_is_corrected():
    biased = (replace(c, depth_bias=0.015 * (c.name == "kinect3_depth")) for c in V1.cameras)
    true = Rig(tuple(biased))
    check = alternate(true, V1)
    assert millimetres_off(true, check.rig, "kinect3_depth") < 3
    assert check.rig["kinect3_depth"].depth_bias == pytest.approx(0.015, abs=0.002)
    assert "too far, and was corrected" in check.messages[-2]


def test_two_cameras_share_the_correction_and_say_so():
    rig = V1.only_devices(["kinect1", "kinect2"])
    true = knocked(rig, "kinect2")
    check = alternate(true, rig)
    first, second = (move_points(CENTRES, true[c.name], c) for c in check.rig.of_kind("depth"))
    assert np.abs(first - second).max() < 0.004
    assert len(check.corrections) == 2 and "No majority" in check.messages[-1]


@pytest.mark.parametrize(("metres", "degrees"), [(0.1, 0), (0, 2.5), (0.4, 5)])
def test_a_large_move_is_an_error_that_names_the_camera(metres, degrees):
    with pytest.raises(PhspdError, match=r"^kinect3_depth has moved.*--devices"):
        alternate(knocked(V1, "kinect3", metres, degrees), V1)


def test_a_large_turn_is_an_error_even_if_the_person_stays_near():
    roll, camera = vector_to_transform(np.radians([0, 0, 3, 0, 0, 0])), V1["kinect3_depth"]
    turned = replace(camera, T_camera_world=roll @ camera.T_camera_world)
    true = Rig(tuple(turned if c.name == turned.name else c for c in V1.cameras))
    assert millimetres_off(true, V1, turned.name) < 60
    with pytest.raises(PhspdError, match=r"^kinect3_depth has moved"):
        alternate(true, V1)


def test_a_camera_with_nothing_to_compare_is_said_to_be_unchecked():
    views = [view for view in observe(V1, V1) if view.camera != "kinect2_depth"]
    assert "kinect2_depth could not be checked" in check_rig(V1, views).messages[0]
    assert "kinect1_depth, kinect2_depth, kinect3" in check_rig(V1, []).messages[0]
