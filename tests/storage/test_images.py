import struct

import cv2
import numpy as np
import pytest

from phspd.errors import UnreadableFrameError
from phspd.storage.images import read_image, write_image
from tests.storage.takes import save_image

NOISE = np.random.default_rng(0).integers(0, 65536, (40, 56, 3), dtype=np.uint16)


@pytest.mark.parametrize("suffix", [".png", ".TIF"])
@pytest.mark.parametrize("image", [NOISE, NOISE[..., 0], NOISE.astype(np.uint8)[:, ::-1]])
def test_lossless_formats_keep_every_bit(tmp_path, image, suffix):
    path = tmp_path / "prise é 1" / f"图{suffix}"
    write_image(path, image)
    assert read_image(path).dtype == image.dtype
    np.testing.assert_array_equal(read_image(path), image)


def test_colour_is_rgb_without_alpha(tmp_path):
    path = save_image(tmp_path / "a.png", np.full((2, 2, 4), (10, 20, 30, 40), np.uint8))
    assert read_image(path)[0, 0].tolist() == [30, 20, 10]
    write_image(path, read_image(path))
    assert cv2.imread(str(path))[0, 0].tolist() == [10, 20, 30]


def test_depth_is_not_squeezed_into_a_jpeg(tmp_path):
    with pytest.raises(ValueError, match="cannot hold uint16"):
        write_image(tmp_path / "a.jpg", NOISE[..., 0])


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    path = save_image(tmp_path / f"cut{suffix}", NOISE.astype(np.uint8))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UnreadableFrameError, match=f"cut{suffix} is damaged"):
        read_image(path)


@pytest.mark.parametrize(
    ("suffix", "marker", "offset", "layout"),
    [(".png", b"IHDR", 4, ">II"), (".jpg", b"\xff\xc0", 5, ">HH"), (".bmp", b"BM", 18, "<II")],
)
def test_a_vast_image_is_refused_from_its_header(tmp_path, suffix, marker, offset, layout):
    path = save_image(tmp_path / f"a{suffix}", NOISE.astype(np.uint8))
    encoded = bytearray(path.read_bytes())
    struct.pack_into(layout, encoded, encoded.index(marker) + offset, 30000, 30000)
    path.write_bytes(encoded)
    with pytest.raises(UnreadableFrameError, match="30000x30000, over the limit"):
        read_image(path)
