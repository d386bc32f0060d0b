import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from phspd.polarization import augment
from phspd.polarization.exposure import dark_pixels, saturated_pixels
from phspd.polarization.fresnel import diffuse_dolp, diffuse_zenith, specular_dolp, specular_zeniths
from phspd.polarization.normals import (
    angles_to_normals,
    diffuse_normals,
    normals_to_angles,
    specular_normals,
)
from phspd.polarization.stokes import channels_to_stokes, stokes_to_aolp, stokes_to_dolp

ZENITHS = np.radians(np.linspace(0.5, 89.5, 90))
POLARIZERS = np.radians([0, 45, 90, 135])[:, None, None]
indices = st.floats(1.2, 2.2)


def reflectances(zenith, n):
    """Fresnel's equations, from Snell's law."""
    inside = np.arcsin(np.sin(zenith) / n)
    across = (np.sin(zenith - inside) / np.sin(zenith + inside)) ** 2
    along = (np.tan(zenith - inside) / np.tan(zenith + inside)) ** 2
    return across, along


def photograph(normals):
    """Malus's law for diffuse light. Image y runs down, and angles run anticlockwise."""
    dolp = diffuse_dolp(np.arccos(-normals[2]))
    return 0.4 * (1 + dolp * np.cos(2 * (POLARIZERS - np.arctan2(-normals[1], normals[0]))))


def dolp_and_aolp(channels):
    stokes = channels_to_stokes(channels)
    return stokes_to_dolp(stokes), stokes_to_aolp(stokes)


@pytest.fixture
def normals():
    vectors = np.random.default_rng(0).normal(size=(3, 6, 9))
    vectors[2] = -np.abs(vectors[2]) - 0.2
    return vectors / np.linalg.norm(vectors, axis=0)


@given(indices)
def test_dolp_follows_fresnel(n):
    across, along = reflectances(ZENITHS, n)
    assert diffuse_dolp(ZENITHS, n) == pytest.approx((across - along) / (2 - across - along))
    assert specular_dolp(ZENITHS, n) == pytest.approx((across - along) / (across + along))


@given(indices)
def test_closed_forms_invert(n):
    assert diffuse_zenith(diffuse_dolp(ZENITHS, n), n) == pytest.approx(ZENITHS, abs=1e-6)
    low, high = specular_zeniths(specular_dolp(ZENITHS, n), n)
    assert np.where(np.arctan(n) > ZENITHS, low, high) == pytest.approx(ZENITHS, abs=1e-6)


def test_small_zeniths_survive_single_precision():
    found = diffuse_zenith(diffuse_dolp(ZENITHS[:5]).astype(np.float32))
    assert found == pytest.approx(ZENITHS[:5], rel=1e-5)


def test_dolp_beyond_the_diffuse_range_gives_a_right_angle():
    assert diffuse_zenith(np.array([5 / 13, 0.6, 1.0])) == pytest.approx(np.pi / 2, abs=1e-6)


def test_equal_0_and_90_channels_can_still_be_polarized():
    dolp, aolp = dolp_and_aolp(np.array([200, 250, 200, 150], np.uint8).reshape(4, 1, 1))
    assert (dolp.item(), aolp.item()) == pytest.approx((0.25, np.pi / 4))


def test_black_gives_finite_results():
    dolp, aolp = dolp_and_aolp(np.zeros((4, 2, 2), np.float32))
    assert not dolp.any()
    assert np.isfinite([*diffuse_normals(dolp, aolp), *specular_normals(dolp, aolp)]).all()


def test_one_diffuse_candidate_is_the_true_normal(normals):
    first, second = diffuse_normals(*dolp_and_aolp(photograph(normals)))
    assert np.maximum((first * normals).sum(0), (second * normals).sum(0)) == pytest.approx(1)
    assert second == pytest.approx(first * np.array([-1, -1, 1])[:, None, None])


def test_one_specular_candidate_is_the_true_normal(normals):
    dolp, aolp = specular_dolp(np.arccos(-normals[2])), np.arctan2(normals[0], normals[1])
    candidates = np.array([*specular_normals(dolp, aolp), *specular_normals(dolp, aolp + np.pi)])
    assert (candidates * normals).sum(1).max(0) == pytest.approx(1)


def test_angles_are_measured_about_each_ray(normals):
    rays = np.random.default_rng(1).uniform(-0.6, 0.6, normals.shape)
    rays[2] = 1
    zenith, azimuth = normals_to_angles(normals, rays)
    assert np.cos(zenith) == pytest.approx(-(normals * rays).sum(0) / np.linalg.norm(rays, axis=0))
    assert angles_to_normals(zenith, azimuth, rays) == pytest.approx(normals)


def test_a_torch_batch_gives_what_numpy_gives(normals):
    def everything(channels):
        dolp, aolp = dolp_and_aolp(channels)
        first, second = diffuse_normals(dolp, aolp)
        return [
            *(dolp, aolp, first, second, *specular_normals(dolp, aolp)),
            *(saturated_pixels(channels, 0.43), dark_pixels(channels, 21)),
            *(augment.mirror_channels(channels), augment.mirror_normals(first)),
            *(augment.rot90_channels(channels, 3), augment.rot90_normals(first, 3)),
        ]

    batch = np.stack([photograph(normals), photograph(normals[:, ::-1])])
    for tensor, array in zip(everything(torch.tensor(batch)), everything(batch[1]), strict=True):
        np.testing.assert_allclose(tensor[1].numpy(), array, atol=1e-9)


def test_mirrored_channels_show_the_mirrored_surface(normals):
    mirrored = augment.mirror_normals(normals)
    assert mirrored[:, 2, 0] == pytest.approx(normals[:, 2, -1] * [-1, 1, 1])
    assert augment.mirror_channels(photograph(normals)) == pytest.approx(photograph(mirrored))


@pytest.mark.parametrize("turns", [-1, 0, 1, 2, 3])
def test_a_rotated_sphere_is_the_same_sphere(turns):
    y, x = np.mgrid[-4:5, -4:5] / 7
    sphere = np.stack([x, y, -np.sqrt(1 - x * x - y * y)])
    assert augment.rot90_normals(sphere, turns) == pytest.approx(sphere)
    assert augment.rot90_channels(photograph(sphere), turns) == pytest.approx(photograph(sphere))
    moved = np.rot90(sphere, turns, (1, 2))
    assert augment.turn_normal_values(moved, turns * np.pi / 2) == pytest.approx(sphere)


def test_each_image_of_a_batch_turns_by_its_own_angle(normals):
    angles = torch.tensor([0.3, -1.1], dtype=torch.float64)
    both = augment.turn_channel_values(torch.tensor(photograph(normals)).expand(2, 4, 6, 9), angles)
    for channels, angle in zip(both, angles.tolist(), strict=True):
        expected = photograph(augment.turn_normal_values(normals, angle))
        assert channels.numpy() == pytest.approx(expected)
