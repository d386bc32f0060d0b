"""How a recording packs a frame. Only colour is lossy, and a camera's own JPEG is kept as it is.

PNG takes longer than a frame lasts for a polarization mosaic, so images are stored as row
differences, split into byte planes, under Zstandard.
"""

from itertools import pairwise

import numpy as np
import zstandard

from phspd.geometry.camera import Camera
from phspd.storage.events import make_events
from phspd.storage.images import decode_image, encode_image

JPEG_QUALITY = 92
MAX_EVENT_BYTES = 1 << 30
_EVENT_COLUMNS = np.dtype([("t", "<i8"), ("x", "<i2"), ("y", "<i2"), ("on", "u1")])
# Sensor noise has no long repeats, so the search for them is cut to the least.
_PARAMETERS = zstandard.ZstdCompressionParameters.from_level(1, hash_log=6, min_match=7)


def encode_frame(camera: Camera, content: np.ndarray | bytes) -> bytes:
    if isinstance(content, bytes):
        return content
    if camera.kind == "color":
        return encode_image(content, ".jpg", JPEG_QUALITY)
    if camera.kind == "event":
        columns = np.empty(len(content), _EVENT_COLUMNS)
        for name in _EVENT_COLUMNS.names or ():
            columns[name] = np.diff(content["t"], prepend=0) if name == "t" else content[name]
        return _compress(columns)
    step = _row_step(camera)
    change = np.empty(content.shape, content.dtype.newbyteorder("<"))
    change[:step] = content[:step]
    np.subtract(content[step:], content[:-step], out=change[step:])
    if change.itemsize == 2:
        change += 128  # so that a small change of either sign leaves the high byte zero
    return _compress(change)


def decode_frame(camera: Camera, data: bytes, source: object) -> np.ndarray:
    """Raises `ValueError` or `zstandard.ZstdError` for data that this camera did not make."""
    if camera.kind == "color":
        return decode_image(data, source)
    if camera.kind == "event":
        columns = _interleave(_decompress(data, MAX_EVENT_BYTES), _EVENT_COLUMNS)
        return make_events(columns["t"].cumsum(), columns["x"], columns["y"], columns["on"])
    rows, width = camera.image_shape
    planes = _decompress(data, 2 * rows * width)
    change = _interleave(planes, np.dtype("<u2" if len(planes) > rows * width else "u1"))
    if change.itemsize == 2:
        change -= 128
    change = change.reshape(rows // _row_step(camera), -1)
    # Adding whole rows is several times quicker than cumsum down the columns.
    for above, row in pairwise(change):
        row += above
    return change.reshape(rows, width)


def _row_step(camera: Camera) -> int:
    """To the nearest row behind the same polarizers."""
    return 2 if camera.kind == "polarization" else 1


def _compress(values: np.ndarray) -> bytes:
    planes = np.ascontiguousarray(values.reshape(-1).view(np.uint8).reshape(-1, values.itemsize).T)
    return zstandard.ZstdCompressor(compression_params=_PARAMETERS).compress(planes.ravel().data)


def _decompress(data: bytes, max_bytes: int) -> bytes:
    if not 0 <= zstandard.frame_content_size(data) <= max_bytes:
        raise ValueError("the frame is larger than its camera's")
    return zstandard.decompress(data)


def _interleave(planes: bytes, dtype: np.dtype) -> np.ndarray:
    separate = np.frombuffer(planes, np.uint8).reshape(dtype.itemsize, -1)
    return np.stack(list(separate), axis=1).view(dtype).ravel()
