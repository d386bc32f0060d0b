import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig

ROTATION, TRANSLATION = np.array([0.2, -0.4, 0.1]), np.array([0.3, -0.2, 2.5])
LENSES = {
    "pinhole": [0, 0, 0, 0, 0],
    "webcam": [-0.28, 0.09, 0.004, -0.006, -0.01],
    "rational": [5.4, 3.3, 6e-5, -9e-5, 0.17, 5.7, 5.1, 0.9],
    "folds inside the image": [0.097, -0.262, 0, 0, -0.064],
    "steep": [0.164, -0.963, 0, 0, 1.961],
}


def make_camera(lens):
    T = np.eye(4)
    T[:3, :3], T[:3, 3] = Rotation.from_rotvec(ROTATION).as_matrix(), TRANSLATION
    K = np.array([[364.0, 0, 250.3], [0, 366.0, 199.4], [0, 0, 1]])
    return Camera("a", "depth", "a", 512, 424, K, np.array(LENSES[lens], float), T)


@pytest.mark.parametrize("lens", LENSES)
def test_projection_matches_opencv(lens):
    camera = make_camera(lens)
    points = np.random.default_rng(0).uniform(-0.7, 0.7, (200, 3))
    expected = cv2.projectPoints(points, ROTATION, TRANSLATION, camera.K, camera.distortion)[0]
    pixels, depth = camera.project(points)
    np.testing.assert_allclose(pixels, expected[:, 0], atol=1e-8)
    np.testing.assert_allclose(camera.unproject(pixels, depth), points, atol=1e-6)
    np.testing.assert_allclose(camera.project(torch.tensor(points))[0], pixels, atol=1e-8)


@pytest.mark.parametrize("lens", LENSES)
def test_every_pixel_returns_to_itself(lens):
    camera = replace(make_camera(lens), T_camera_world=np.eye(4))
    pixels, _ = camera.project(camera.pixel_rays * np.float32(2))
    assert pixels.dtype == np.float32
    rows, columns = np.indices((424, 512))
    assert np.abs(pixels - np.dstack([columns, rows])).max() < 0.01


def test_a_point_far_to_the_side_does_not_fold_into_the_image():
    camera = replace(make_camera("folds inside the image"), T_camera_world=np.eye(4))
    sideways = np.column_stack([np.linspace(1.1, 30, 500), np.zeros(500), np.ones(500)])
    assert not camera.contains(camera.project(sideways)[0]).any()


def test_projection_has_correct_gradients():
    points = torch.rand(5, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(make_camera("webcam").project, points.requires_grad_())


def test_any_batch_shape_projects():
    camera = make_camera("webcam")
    for shape in [(), (0,), (2, 4)]:
        pixels, depth = camera.project(np.zeros((*shape, 3)))
        assert (pixels.shape, depth.shape) == ((*shape, 2), shape)
        assert camera.rays(pixels).shape == (*shape, 3)


def test_a_rig_selects_devices_and_names_the_choices():
    depth = make_camera("pinhole")
    color = replace(depth, name="a_color", kind="color")
    rig = Rig((depth, color, replace(depth, name="b", device="b")))
    assert rig.sibling(depth, "color") is color
    assert rig.sibling(rig["b"], "color") is None
    assert rig.only_devices(["a"]).cameras == (depth, color)
    with pytest.raises(PhspdError, match=r"no device 'c'\. Choose from: a, b"):
        rig.only_devices(["c"])


def test_opening_takes_imports_nothing_heavy():
    code = (
        "import sys, phspd.storage.opening, phspd.storage.summary, phspd.storage.labels;"
        "print(*{'torch', 'pandas', 'cv2', 'scipy', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
