"""The Sony IMX250MZR's 2x2 pattern of polarizers, and the counts that the sensor gives."""

from typing import Literal

import numpy as np

from phspd.errors import PhspdError

CELL_OFFSETS = ((1, 1), (0, 1), (0, 0), (1, 0))
"""The row and column, within a cell, of the 0, 45, 90 and 135° pixels."""

Packing = Literal["12p", "12packed"]


def split_mosaic(mosaic: np.ndarray) -> np.ndarray:
    """(2H, 2W) to the (4, H, W) raw samples. They lie a pixel apart: `demosaic` aligns them."""
    require_mosaic(mosaic)
    return np.stack([mosaic[row::2, column::2] for row, column in CELL_OFFSETS])


def join_mosaic(samples: np.ndarray) -> np.ndarray:
    """(4, H, W) to (2H, 2W): the inverse of `split_mosaic`."""
    _, height, width = samples.shape
    mosaic = np.empty((2 * height, 2 * width), samples.dtype)
    for plane, (row, column) in zip(samples, CELL_OFFSETS, strict=True):
        mosaic[row::2, column::2] = plane
    return mosaic


def require_mosaic(mosaic: np.ndarray) -> None:
    if mosaic.ndim != 2 or any(side % 2 or side < 2 for side in mosaic.shape):
        raise PhspdError(
            f"A mosaic is one grey plane of whole 2x2 cells, but this has the shape {mosaic.shape}."
            " Use the camera's raw image, with no resizing."
        )


def unpack_12bit(packed: np.ndarray, width: int, packing: Packing = "12p") -> np.ndarray:
    """Three bytes for two pixels, to a uint16 mosaic that fills 16 bits as Polarized16 does.

    `12p` is GenICam's Polarized12p, and `12packed` is GigE Vision's older Polarized12Packed.
    """
    first, middle, last = packed.reshape(-1, 3).T.astype(np.uint16)
    even = (middle << 12 | first << 4) if packing == "12p" else (first << 8 | (middle & 15) << 4)
    return np.stack([even, last << 8 | middle & 0xF0], axis=-1).reshape(-1, width)


def white_level(counts: np.ndarray) -> float:
    """The count of a full pixel: 255, 65535, or 1 for floating point.

    It is 4095 for 12-bit counts saved unshifted in 16 bits. A dark frame that was shifted differs
    from those in that its lowest four bits are all zero.
    """
    if counts.dtype.kind == "f":
        return 1.0
    if counts.dtype.itemsize == 1:
        return 255.0
    return 4095.0 if counts.max() < 4096 and (counts & 15).any() else 65535.0
