import cv2
import numpy as np
import polanalyser
import pytest

from phspd.errors import PhspdError
from phspd.polarization.demosaic import demosaic
from phspd.polarization.exposure import estimate_gains
from phspd.polarization.image import analyse
from phspd.polarization.mosaic import join_mosaic, split_mosaic, white_level

methods = pytest.mark.parametrize("method", ["edge-aware", "bilinear"])
sizes = pytest.mark.parametrize("full_size", [False, True])


def expose(brightness, dolp=0.0, aolp=0.0):
    polarizers = np.tile(np.radians([[90, 45], [135, 0]]), np.array(brightness.shape) // 2)
    return (brightness * (1 + dolp * np.cos(2 * (polarizers - aolp)))).astype(np.float32)


def disc(blur):
    y, x = np.mgrid[:120, :120]
    sharp = np.where(np.hypot(x - 58.3, y - 61.6) < 40, 0.7, 0.15)
    return cv2.GaussianBlur(sharp, (0, 0), blur) if blur else sharp


@methods
@sizes
def test_channels_come_from_their_own_pixels(method, full_size):
    mosaic = np.tile(np.array([[30, 20], [45, 10]], np.uint8), (5, 7))
    channels = demosaic(mosaic, method=method, full_size=full_size) * 255
    assert channels.shape == ((4, 10, 14) if full_size else (4, 5, 7))
    assert np.abs(channels - np.array([10, 20, 30, 45])[:, None, None]).max() < 1e-3


@sizes
@pytest.mark.parametrize("blur", [0, 0.7, 1.5])
@pytest.mark.parametrize("dolp", [0, 0.05])
def test_edges_add_little_false_polarization(full_size, blur, dolp):
    def error(method):
        found = analyse(expose(disc(blur), dolp, 1.0), method=method, full_size=full_size)
        return np.percentile(np.abs(found.dolp - dolp), 99)

    assert error("edge-aware") < min(0.02, error("bilinear") / 2)


@pytest.mark.parametrize("scale", [1, 0.6])
def test_images_cut_from_a_mosaic_are_lined_up(scale):
    cut = split_mosaic(expose(disc(2.5)))
    resized = np.stack([cv2.resize(p, None, fx=scale, fy=scale) for p in cut])
    found = analyse(resized)
    assert found.offset_px == pytest.approx(0.25 * scale, abs=0.02)
    assert found.dolp.max() < analyse(resized, align=False).dolp.max() / 3


def test_images_from_a_rotating_polarizer_are_left_alone():
    y, x = np.mgrid[-1:1:120j, -1:1:120j]
    angles = np.radians([0, 45, 90, 135])[:, None, None] - np.arctan2(-y, x)
    channels = (disc(1) * (1 + 0.2 * np.hypot(x, y) * np.cos(2 * angles))).astype(np.float32)
    assert np.array_equal(analyse(channels).channels, channels)


@sizes
def test_crossed_polarizers_give_a_dolp_of_one(full_size):
    found = analyse(expose(np.full((8, 8), 0.4), 1, 0), full_size=full_size)
    assert found.dolp == pytest.approx(1, abs=1e-4)
    assert found.stokes[0] == pytest.approx(0.8, abs=1e-4)


@methods
@sizes
def test_strips_leave_no_seam(method, full_size):
    mosaic = np.random.default_rng(0).integers(0, 256, (230, 20), np.uint8)
    options = {"method": method, "full_size": full_size}
    whole = demosaic(mosaic, **options)
    np.testing.assert_allclose(analyse(mosaic, **options).channels, whole, atol=1e-5)


def test_agrees_with_polanalyser(data):
    mosaic = cv2.imread(str(data / "polarization/fruits_IMX250MZR.png"), cv2.IMREAD_UNCHANGED)
    # In 16 bits its rounding to whole counts is out of the way.
    mosaic = mosaic[600:1400, 800:1800].astype(np.uint16) * 257
    stokes = polanalyser.calcStokes(polanalyser.demosaicing(mosaic), np.radians([0, 45, 90, 135]))
    dolp, aolp = polanalyser.cvtStokesToDoLP(stokes), polanalyser.cvtStokesToAoLP(stokes)
    for method, dolp_limit, degrees_limit in [("bilinear", 1e-4, 0.02), ("edge-aware", 0.01, 2)]:
        found = analyse(mosaic, full_size=True, method=method)
        turn = (found.aolp - aolp + np.pi / 2) % np.pi - np.pi / 2
        assert np.abs(found.dolp - dolp).mean() < dolp_limit
        assert np.degrees(np.abs(turn[dolp > 0.1]).mean()) < degrees_limit


@sizes
def test_saturated_and_dark_pixels_are_marked_before_gains(full_size):
    mosaic = np.full((8, 8), 100, np.uint8)
    mosaic[1, 2], mosaic[6:, :2] = 255, 2
    found = analyse(mosaic, full_size=full_size, gains=[1.1] * 4)
    step = 2 if full_size else 1
    assert np.argwhere(found.saturated[::step, ::step]).tolist() == [[0, 1]]
    assert np.argwhere(found.dark[::step, ::step]).tolist() == [[3, 0]]
    assert found.valid.shape == found.dolp.shape


def test_gains_from_a_shaded_flat_field_remove_false_polarization():
    gains = np.array([1.03, 1.01, 0.95, 1.01])
    y, x = np.mgrid[-1:1:80j, -1:1:80j]
    flat = split_mosaic(expose(0.6 - 0.1 * (x * x + y * y))) * gains[:, None, None]
    flat[:, :5] = 1
    found = estimate_gains(flat)
    assert found == pytest.approx(gains, abs=2e-3)
    assert np.median(analyse(join_mosaic(flat)).dolp) > 0.035
    assert np.median(analyse(join_mosaic(flat), gains=found).dolp) < 0.002


@pytest.mark.parametrize("level", [0.0, 1.0])
def test_a_clipped_flat_field_is_refused(level):
    with pytest.raises(PhspdError, match="saturated or dark"):
        estimate_gains(np.full((4, 9, 9), level))


def test_white_level_tells_unshifted_12_bit_counts_from_a_dark_frame():
    assert white_level(np.array([17, 4000], np.uint16)) == 4095
    assert white_level(np.array([16, 4000], np.uint16)) == 65535
