import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phspd.errors import UnreadableFrameError
from phspd.storage.images import decode_image, read_image, write_image
from tests.storage.takes import save_image

NOISE = np.random.default_rng(0).integers(0, 65536, (40, 56, 3), dtype=np.uint16)


@pytest.mark.parametrize("suffix", [".png", ".TIF"])
@pytest.mark.parametrize("image", [NOISE, NOISE[..., 0], NOISE.astype(np.uint8)[:, ::-1]])
def test_lossless_formats_keep_every_bit(tmp_path, image, suffix):
    path = tmp_path / "prise é 1" / f"图{suffix}"
    write_image(path, image)
    assert read_image(path).dtype == image.dtype
    np.testing.assert_array_equal(read_image(path), image)


def depth_png(filters, pixels):
    """Any bytes are valid differences, so this exercises every branch of every filter."""

    def chunk(kind, content):
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    packed = zlib.compress(np.column_stack([filters, pixels]).astype(np.uint8).tobytes())
    header = struct.pack(">IIB4x", pixels.shape[1] // 2, len(pixels), 16)
    chunks = [(b"IHDR", header), (b"tEXt", b"a\0b"), (b"IDAT", packed[:9]), (b"IDAT", packed[9:])]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*c) for c in [*chunks, (b"IEND", b"")])


@given(st.integers(0, 2**32), st.integers(1, 30), st.sampled_from([3, 256]))
def test_depth_decodes_as_libpng_decodes_it(seed, width, spread):
    rng = np.random.default_rng(seed)
    encoded = depth_png(rng.integers(0, 5, 20), rng.integers(0, spread, (20, 2 * width)))
    expected = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(decode_image(encoded, "a"), expected)


def test_damaged_depth_is_never_decoded_wrongly():
    pixels = NOISE[:4, :4, 0]
    encoded = depth_png([1, 4, 2, 3], pixels)
    expected = decode_image(encoded, "a")
    flipped = [
        encoded[:at] + bytes([encoded[at] ^ 4]) + encoded[at + 1 :]
        for at in range(33, len(encoded))
    ]
    for damaged in [*flipped, *(encoded[:at] for at in range(len(encoded)))]:
        with suppress(UnreadableFrameError):
            np.testing.assert_array_equal(decode_image(damaged, "a"), expected)
    with pytest.raises(UnreadableFrameError):
        decode_image(depth_png([1, 5, 2, 3], pixels), "a")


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
    ("suffix", "marker", "offset", "size"),
    [
        (".png", b"IHDR", 4, struct.pack(">II", 30000, 30000)),
        (".jpg", b"\xff\xc0", 5, struct.pack(">HH", 30000, 30000)),
        (".bmp", b"BM", 18, struct.pack("<II", 30000, 30000)),
        (".tif", b"\0\1\3\0\1\0", 8, struct.pack("<H2xHHIH", 30000, 257, 3, 1, 30000)),
        (".ppm", b"P6", 3, b"30000 30000 255\n"),
    ],
)
def test_a_vast_image_is_refused_from_its_header(tmp_path, suffix, marker, offset, size):
    path = save_image(tmp_path / f"a{suffix}", NOISE.astype(np.uint8))
    encoded = bytearray(path.read_bytes())
    start = encoded.index(marker) + offset
    encoded[start : start + len(size)] = size
    path.write_bytes(encoded)
    with pytest.raises(UnreadableFrameError, match="over the limit of 100 megapixels"):
        read_image(path)
