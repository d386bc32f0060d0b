import numpy as np
import pytest
import torch

from phspd.benchmark.humansfp import polar2normal
from phspd.benchmark.humansfp.polarnet_network import stokes_planes
from phspd.benchmark.learned.crops import crop_camera, resample
from phspd.geometry.camera import Camera


@pytest.mark.parametrize(
    ("make", "published"),
    [
        (polar2normal.Polar2Normal, 8_268_876),
        (polar2normal.FirstPolar2Normal, 7_481_760),
        (polar2normal.PhysicsNormals, 4_724_940),
        (lambda width: polar2normal.NoPriorNormals(4, width), 5_512_272),
    ],
)
def test_sizes_are_those_of_the_released_code(make, published):
    with torch.device("meta"):
        assert sum(p.numel() for p in make(1).parameters()) == published


def test_polarnet_barely_sees_exposure_or_a_darker_channel():
    torch.manual_seed(0)
    image = (0.3 + 0.4 * torch.rand(1, 1, 32, 32)) * (1 + 0.03 * torch.randn(1, 4, 32, 32))
    image[..., 0, 0], K = 1, torch.eye(3)[None]
    gains = 0.7 * torch.tensor([0.94, 1, 1, 1]).view(4, 1, 1)
    plain, changed = (stokes_planes(each, K) for each in (image, image * gains))
    assert (plain - changed)[:, 1:3].abs().mean() < 0.1 * plain[:, 1:3].abs().mean()


@pytest.mark.parametrize("size", [64, 256])
def test_a_crop_of_a_distorted_image_keeps_each_ray_there_and_back(size):
    K = np.array([[300, 0, 150], [0, 310, 110.0], [0, 0, 1]])
    camera = Camera("c", "color", "c", 320, 240, K, np.array([-0.2, 0.05, 0.002, 0, 0]))
    crop = crop_camera(camera, (190, 60, 50, 120), size)
    there = resample(camera.pixel_rays, camera, crop)
    np.testing.assert_allclose(there, crop.pixel_rays, atol=0.3 / 300)
    back = resample(there, crop, camera)
    np.testing.assert_allclose(back[60:180, 190:240], camera.pixel_rays[60:180, 190:240], atol=1e-3)
