import numpy as np
import pytest

from phspd.baselines.heightfp import height_and_normals
from phspd.benchmark.metrics.normals import angles_deg
from phspd.polarization.fresnel import diffuse_dolp


@pytest.mark.parametrize("light", [(0.2, 0.1, 0.6), (-0.15, -0.2, 0.6)])
def test_a_lit_ball_comes_out_convex_and_of_its_height(light):
    down, right = np.mgrid[-24:25, -30:31] / 22
    mask = right**2 + down**2 < 0.9
    toward = np.sqrt((1 - right**2 - down**2).clip(0))
    grey = light[0] * right - light[1] * down + light[2] * toward
    angles = np.radians([0, 45, 90, 135])[:, None, None] - np.arctan2(-down, right)
    channels = grey * (1 + diffuse_dolp(np.arccos(toward)) * np.cos(2 * angles))

    height, normals = height_and_normals(channels, mask)
    assert angles_deg(normals[mask], np.stack([right, down, -toward], axis=2)[mask]).mean() < 1.5
    assert np.std((height - 22 * toward)[mask]) < 0.2
    assert np.isnan(height[~mask]).all()


def test_specks_and_black_pixels_still_get_normals():
    mask = np.random.default_rng(0).random((12, 9)) > 0.6
    for level in (0, 1):
        normals = height_and_normals(np.full((4, 12, 9), float(level)), mask)[1]
        np.testing.assert_allclose(np.linalg.norm(normals, axis=2), mask, atol=1e-5)
