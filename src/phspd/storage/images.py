"""Image files. Colour is RGB, and values are kept as stored: 16-bit files stay 16-bit."""

import io
import struct
from pathlib import Path

import numpy as np

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.files import write_bytes

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
MAX_IMAGE_PIXELS = 100_000_000
MAX_IMAGE_BYTES = 512 << 20
JPEG_QUALITY = 95

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PLAIN_16_BIT_GREY = bytes([16, 0, 0, 0, 0])


def read_image(path: Path, upright: bool = False) -> np.ndarray:
    """(H, W) grey or (H, W, 3) RGB, without alpha. Raises `UnreadableFrameError`.

    `upright` gives it as a viewer shows it: 8-bit RGB, and turned as its EXIF tag says.
    """
    # OpenCV's own file functions fail on Windows paths with accents, so it only sees bytes.
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise UnreadableFrameError(
                f"{path} is over {MAX_IMAGE_BYTES >> 20} MB. Check that it is a camera's image."
            )
        encoded = path.read_bytes()
    except OSError as error:
        raise UnreadableFrameError(
            f"Cannot read {path}: {error.strerror}. Check the path."
        ) from error
    return decode_image(encoded, path, upright)


def decode_image(encoded: bytes, source: object, upright: bool = False) -> np.ndarray:
    """As `read_image`, from a file's bytes. Errors name `source`."""
    width, height = _declared_size(encoded)
    if width * height > MAX_IMAGE_PIXELS:
        raise UnreadableFrameError(
            f"{source} is over the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels. "
            "Check that it is a camera's image."
        )
    if not upright and encoded.startswith(_PNG_SIGNATURE) and encoded[24:29] == _PLAIN_16_BIT_GREY:
        from phspd.storage.depth_png import decode_depth_png

        image = decode_depth_png(encoded, width, height)
    else:
        image = _decode_with_opencv(encoded, upright)
    if image is None:
        raise UnreadableFrameError(f"{source} is damaged or is not an image. Restore or remove it.")
    return image


def write_image(path: Path, image: np.ndarray, jpeg_quality: int = JPEG_QUALITY) -> None:
    """Write 8- or 16-bit grey or RGB atomically, in the format that the suffix names."""
    write_bytes(path, encode_image(image, path.suffix, jpeg_quality))


def encode_image(image: np.ndarray, suffix: str, jpeg_quality: int = JPEG_QUALITY) -> bytes:
    import cv2

    suffix = suffix.lower()
    if suffix not in IMAGE_SUFFIXES:
        raise PhspdError(f"'{suffix}' is not an image format. Use {', '.join(IMAGE_SUFFIXES)}.")
    holds_16_bits = suffix in (".png", ".tif", ".tiff")
    if image.dtype != np.uint8 and not (image.dtype == np.uint16 and holds_16_bits):
        raise ValueError(f"A {suffix} file cannot hold {image.dtype} values.")
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    options = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality] if suffix in (".jpg", ".jpeg") else []
    if options and jpeg_quality == 100:  # halved chroma would waste the best quality
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(suffix, image, options)[1].tobytes()


def _decode_with_opencv(encoded: bytes, upright: bool) -> np.ndarray | None:
    import cv2

    try:
        flags = cv2.IMREAD_COLOR if upright else cv2.IMREAD_UNCHANGED
        image = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
        return image if image is None or image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    except cv2.error:
        return None


def _declared_size(encoded: bytes) -> tuple[int, int]:
    """Width and height from the header, since a small file can claim a vast image; else zeros."""
    if encoded.startswith(_PNG_SIGNATURE) and len(encoded) >= 24:
        return struct.unpack_from(">II", encoded, 16)
    from PIL import Image

    try:
        return Image.open(io.BytesIO(encoded)).size
    except Image.DecompressionBombError:
        return MAX_IMAGE_PIXELS, MAX_IMAGE_PIXELS
    except (OSError, ValueError):  # the decoder reports a damaged file
        return 0, 0
