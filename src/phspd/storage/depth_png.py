"""16-bit grey PNGs, decoded several times faster than by libpng.

Depth is read for every view of every frame, and most of libpng's time goes in zlib.
"""

import struct
from typing import Any

import deflate
import numba
import numpy as np

_HEADER_END = 33
_SUB, _UP, _AVERAGE, _PAETH = 1, 2, 3, 4


def decode_depth_png(encoded: bytes, width: int, height: int) -> np.ndarray | None:
    """(H, W) uint16 from a non-interlaced 16-bit grey PNG; None if it is damaged."""
    chunks, at = [], _HEADER_END
    while at + 12 <= len(encoded):
        length, kind = struct.unpack_from(">I4s", encoded, at)
        if kind == b"IDAT":
            chunks.append(memoryview(encoded)[at + 8 : at + 8 + length])
        at += 12 + length
    try:  # this also verifies the pixels' checksum
        filtered = deflate.zlib_decompress(b"".join(chunks), height * (1 + 2 * width))
        rows = np.frombuffer(filtered, np.uint8).reshape(height, 1 + 2 * width)
    except (deflate.DeflateError, ValueError):
        return None
    return _unfilter(rows) if rows.size and rows[:, 0].max() <= _PAETH else None


@numba.njit(cache=True, nogil=True)
def _unfilter(rows: np.ndarray) -> np.ndarray:
    """Each row is a filter's number, then big-endian differences from what that filter predicts."""
    height, width = rows.shape[0], rows.shape[1] // 2
    image = np.zeros((height + 1, width), np.uint16)  # the first row has zeros above it
    for y in range(height):
        kind, row, above, out = rows[y, 0], rows[y, 1:], image[y], image[y + 1]
        high = low = corner = 0
        if kind == _SUB:  # OpenCV writes nothing else, so it has a loop of its own
            for x in range(width):
                high, low = high + row[2 * x], low + row[2 * x + 1]
                out[x] = (high & 255) << 8 | low & 255
            continue
        for x in range(width):
            up: Any = np.int64(above[x])
            high = (row[2 * x] + _predict(kind, high, up >> 8, corner >> 8)) & 255
            low = (row[2 * x + 1] + _predict(kind, low, up & 255, corner & 255)) & 255
            out[x], corner = high << 8 | low, up
    return image[1:]


@numba.njit(cache=True, nogil=True)
def _predict(kind: int, left: int, up: int, corner: int) -> int:
    if kind == _UP:
        return up
    if kind == _AVERAGE:
        return (left + up) >> 1
    if kind != _PAETH:
        return 0
    to_left, to_up, to_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
    if to_left <= min(to_up, to_corner):
        return left
    return up if to_up <= to_corner else corner
