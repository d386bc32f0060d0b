from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import binary_erosion

from phspd.geometry.camera import Camera
from phspd.polarization.exposure import estimate_gains
from phspd.polarization.image import analyse
from phspd.polarization.mosaic import split_mosaic
from phspd.simulation.polarized import NOTHING, ROOM, render_channels, render_polarization
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import Studio
from phspd.simulation.view import LUMINANCE

SIZE = 160
CLOTH = 1


def render(normal, grey, mode, material=CLOTH, cx=SIZE / 2, seed=0, how=render_channels):
    K = np.array([[2000, 0, cx], [0, 2000, SIZE / 2], [0, 0, 1.0]])
    camera = Camera("polar", "polarization", "polar", SIZE, SIZE, K)
    normals = np.broadcast_to(np.float32(normal), (SIZE, SIZE, 3))
    greys = np.full((SIZE, SIZE), grey)
    greys[: SIZE // 2 - 2] = 1  # for the exposure to settle on
    buffers = greys, np.full((SIZE, SIZE), material)
    image = how(camera, normals, *buffers, mode, np.random.default_rng(seed), take_seed=3)
    return image[..., image.shape[-2] // 2 :, :]


def tilted(zenith, azimuth):
    zenith, azimuth = np.radians([zenith, azimuth])
    return np.sin(zenith) * np.cos(azimuth), -np.sin(zenith) * np.sin(azimuth), -np.cos(zenith)


def mean_light(channels):
    """DoLP and AoLP in degrees, with the noise averaged out and the take's gains removed."""
    gains = estimate_gains(render((0, 0, -1), 0.3, "realistic"), 255)
    found = analyse(channels.mean(axis=(1, 2), keepdims=True), gains=gains)
    return found.dolp.item(), np.degrees(found.aolp.item())


def test_paper_mode_follows_the_supplement():
    channels = render(tilted(60, 30), 0.5, "paper")
    swing = 1 + 0.0959 * np.cos(2 * np.radians(np.array([0, 45, 90, 135]) - 30))
    assert channels.mean(axis=(1, 2)) == pytest.approx(127.5 * swing / swing[0], abs=0.05)
    assert channels.std(axis=(1, 2)) == pytest.approx(np.sqrt(1 + 1 / 12), abs=0.03)


@pytest.mark.parametrize("material", [NOTHING, ROOM])
def test_paper_mode_shows_the_body_alone(material):
    assert not render(tilted(60, 30), 0.5, "paper", material).any()


def test_bright_cloth_is_diffuse_and_black_cloth_specular():
    dolp, aolp = mean_light(render(tilted(60, 30), 0.4, "realistic"))
    assert 0.02 < dolp < 0.0959
    assert aolp == pytest.approx(30, abs=2)
    assert mean_light(render(tilted(60, 30), 0.005, "realistic"))[1] == pytest.approx(120, abs=3)


def test_a_surface_that_faces_an_oblique_ray_is_unpolarized():
    facing_the_ray = np.array([-1, 0, -1]) / np.sqrt(2)
    assert mean_light(render(facing_the_ray, 0.4, "realistic", cx=-1920))[0] < 0.002
    assert mean_light(render(facing_the_ray, 0.4, "realistic"))[0] > 0.01


def test_the_sensor_has_shot_noise_gain_error_and_a_ceiling():
    dim, bright, blinding = (render((0, 0, -1), grey, "realistic") for grey in (0.08, 0.32, 1.5))
    assert bright[0].std() / dim[0].std() == pytest.approx(2, rel=0.1)
    assert 0.02 < np.ptp(estimate_gains(bright, 255)) < 0.1
    assert (blinding == 255).all()


def test_the_seed_fixes_the_mosaic():
    mosaic = render(tilted(40, 10), 0.3, "realistic", how=render_polarization)
    assert np.array_equal(split_mosaic(mosaic), render(tilted(40, 10), 0.3, "realistic"))
    assert not np.array_equal(
        split_mosaic(mosaic), render(tilted(40, 10), 0.3, "realistic", seed=1)
    )


def test_body_dolp_has_the_quartiles_of_the_real_frame():
    found = []
    for seed in range(6):
        studio = Studio(StudioSettings(seed=seed, frames=8))
        camera = studio.true_rig["polar"]
        K = camera.K / [[3], [3], [1]]
        camera = replace(camera, width=408, height=340, K=K, distortion=np.zeros(5))
        view = studio.scene.view(camera, 0.5)
        buffers = view.normals, view.light @ LUMINANCE, view.material
        channels = render_channels(camera, *buffers, "realistic", np.random.default_rng(0), seed)
        body = binary_erosion((view.material > NOTHING) & (view.material < ROOM), iterations=2)
        found.append(analyse(channels, align=False).dolp[body])
    quartiles = np.percentile(np.concatenate(found), [25, 50, 75])
    assert quartiles == pytest.approx([0.012, 0.032, 0.056], abs=0.007)
