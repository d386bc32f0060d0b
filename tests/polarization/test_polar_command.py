from pathlib import Path

import cv2
import numpy as np
import pytest

from phspd.storage.polarization_files import read_polarization

LEVELS = {0: 120, 45: 110, 90: 80, 135: 90}
MOSAIC = np.tile(np.array([[80, 110], [90, 120]], np.uint8), (6, 8))


def save(path, image):
    path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())
    return path


@pytest.fixture
def polar(cli, tmp_path):
    def run(*arguments):
        outcome = cli("polar", *arguments, "--out", tmp_path / "résultat 1")
        assert outcome.code == 0, outcome.err
        with np.load(tmp_path / "résultat 1/polarization.npz") as arrays:
            return dict(arrays)

    return run


def assert_is_the_test_light(arrays):
    assert arrays["dolp"] == pytest.approx(np.hypot(40, 20) / 200, abs=1e-4)
    assert arrays["aolp"] == pytest.approx(np.arctan2(20, 40) / 2, abs=1e-4)
    assert arrays["channels"][0] == pytest.approx(120 / 255, abs=3e-3)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("8.png", MOSAIC),
        ("16.TIFF", MOSAIC.astype(np.uint16) << 8),
        ("grey as colour.bmp", np.dstack([MOSAIC] * 3)),
    ],
)
def test_mosaic_images(polar, tmp_path, name, image):
    arrays = polar(save(tmp_path / name, image))
    assert_is_the_test_light(arrays)
    assert arrays["normal_1"].shape == arrays["specular_2"].shape == (3, 6, 8)
    assert (tmp_path / "résultat 1/aolp.png").exists()


@pytest.mark.parametrize(
    ("content", "packing", "expected"),
    [
        ("0102 0304", "12p", [1, 2, 3, 4]),
        ("0102 0304 0506 0708", "12p", [0x0201, 0x0403, 0x0605, 0x0807]),
        ("23 61 45 89 c7 ab", "12p", [0x1230, 0x4560, 0x7890, 0xABC0]),
        ("12 63 45 78 c9 ab", "12packed", [0x1230, 0x4560, 0x7890, 0xABC0]),
    ],
)
def test_headerless_mosaics(tmp_path, content, packing, expected):
    (path := tmp_path / "frame.Raw").write_bytes(bytes.fromhex(content))
    assert read_polarization(path, (2, 2), packing).ravel().tolist() == expected


def test_four_images_are_ordered_by_the_angle_in_their_names(polar, tmp_path):
    (folder := tmp_path / "shot").mkdir()
    for angle, level in LEVELS.items():
        save(folder / f"cam2_{angle}deg.png", np.full((5, 7), level, np.uint8))
    files = sorted(folder.iterdir())
    (folder / "._cam2_0deg.png").write_text("junk")
    for arguments in (files, [folder], files[1:2]):
        assert_is_the_test_light(polar(*arguments))


def test_four_unnamed_images_are_taken_in_order(polar, tmp_path):
    named = zip("dcba", LEVELS.values(), strict=True)
    files = [save(tmp_path / f"{n}.png", np.full((5, 7, 3), level, np.uint8)) for n, level in named]
    assert_is_the_test_light(polar(*files))


def test_frame_45_of_a_take_is_a_mosaic(tmp_path):
    for frame in (0, 1, 45, 90, 135):
        save(tmp_path / f"{frame:06d}.png", MOSAIC)
    assert np.array_equal(read_polarization(tmp_path / "000045.png"), MOSAIC)


def test_the_real_pair_and_its_gain_error(polar, data):
    first, second = (data / f"phspd-v1/polar{a}_0001.jpg" for a in ("0-45", "90-135"))
    raw = polar(second, "--no-align")
    assert np.array_equal(raw["channels"], polar(second, first, "--no-align")["channels"])
    assert raw["channels"][1] * 255 == pytest.approx(cv2.imread(str(first))[..., 1], abs=1e-3)
    assert np.percentile(polar(first)["dolp"], 99) < 0.8 * np.percentile(raw["dolp"], 99)
    corrected = polar(first, "--flat-region", "20,20,80,80")
    other_wall = np.s_[20:100, 400:480]
    assert np.median(corrected["dolp"][other_wall]) < np.median(raw["dolp"][other_wall]) / 2


def test_a_flat_field_or_its_gains_cancel_the_imbalance(polar, tmp_path):
    image = save(tmp_path / "a.png", MOSAIC)
    assert polar(image, "--flat", save(tmp_path / "flat.png", MOSAIC * 2))["dolp"].max() < 1e-5
    assert polar(image, "--gains", "1.2, 1.1, 0.8, 0.9")["dolp"].max() < 1e-5


def test_the_stored_format_is_unchanged(polar, tmp_path):
    arrays = polar(save(tmp_path / "a.png", MOSAIC))
    with np.load(Path(__file__).parents[1] / "stored/polarization_v1.npz") as stored:
        for name in stored:
            np.testing.assert_allclose(arrays[name], stored[name], atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.png"], "There is no"),
        (["odd.png"], "odd.png: A mosaic"),
        (["colour.png"], "colour picture"),
        (["polar0-45_1.jpg"], "polar90-135_1.jpg"),
        (["short.raw"], "--raw-size"),
        (["text.png"], "text.png"),
        (["."], "0 sets"),
        (["good.png", "good.png"], "not one polarization image"),
        (["good.png", "good.png", "good.png", "odd.png"], "differs"),
        (["good.png", "--gains", "1,1,1"], "Write it as"),
        (["good.png", "--gains", "1,1,1,0"], "zero"),
        (["good.png", "--flat-region", "0,0,99,99"], "outside"),
        (["good.png", "--refractive-index", "1"], "between"),
    ],
)
def test_bad_input_is_explained(cli, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    save(Path("good.png"), MOSAIC)
    save(Path("odd.png"), MOSAIC[1:])
    for name in ("colour.png", "polar0-45_1.jpg"):
        save(Path(name), np.dstack([MOSAIC, MOSAIC, MOSAIC // 2]))
    for name in ("short.raw", "text.png"):
        Path(name).write_text("not an image")
    outcome = cli("polar", *arguments, "--out", "out")
    assert (outcome.code, words in outcome.err) == (1, True), outcome.err
    assert not Path("out").exists()
