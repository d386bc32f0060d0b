"""Four aligned channels from a mosaic, with no false polarization at edges.

A mosaic is the scene's brightness times a pattern that alternates across columns, down rows and
along both. A brightness edge also alternates, for a pixel or two, and plain interpolation takes
that for polarization. Here each pattern's strength is measured in every cell with a stencil that is
blind to smooth shading, and a cell whose stencil straddles an edge defers to its neighbours.
"""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from phspd.polarization.mosaic import CELL_OFFSETS, require_mosaic, white_level

Method = Literal["edge-aware", "bilinear"]

REACH = 6
"""Mosaic rows and columns, on each side, that can affect a pixel."""
EDGE_CONTRAST = 0.04
"""The relative change across a stencil at which its weight falls to a quarter."""
NEIGHBOURS = np.array([0.2, 1.0, 0.2], np.float32)


def demosaic(
    mosaic: np.ndarray,
    *,
    full_size: bool = False,
    method: Method = "edge-aware",
    gains: Sequence[float] | np.ndarray | None = None,
    white: float | None = None,
) -> np.ndarray:
    """(2H, 2W) counts to (4, H, W) float32 channels, divided by `gains`, with white at 1.

    A pixel lies at the centre of its cell, which is what a rig's `K` describes. With `full_size`
    the result is (4, 2H, 2W). `bilinear` is the usual method, for comparison with other tools.
    """
    require_mosaic(mosaic)
    white = white or white_level(mosaic)
    scale = np.empty((2, 2), np.float32)
    for gain, offset in zip((1, 1, 1, 1) if gains is None else gains, CELL_OFFSETS, strict=True):
        scale[offset] = 1 / (gain * white)
    height, width = mosaic.shape
    row_pairs = mosaic.reshape(-1, 2, width).astype(np.float32)
    row_pairs *= np.tile(scale, width // 2)
    image = row_pairs.reshape(height, width)
    return (_edge_aware if method == "edge-aware" else _bilinear)(image, full_size)


def _edge_aware(image: np.ndarray, full_size: bool) -> np.ndarray:
    top_left, top_right = image[::2, ::2].copy(), image[::2, 1::2].copy()
    low_left, low_right = image[1::2, ::2].copy(), image[1::2, 1::2].copy()
    top, low = top_left + top_right, low_left + low_right
    total = top + low
    across, weight_across = _alternation(top_left + low_left, top_right + low_right, axis=1)
    down, weight_down = _alternation(top, low, axis=0)
    checker = top_left + low_right - top_right - low_left

    across = _pooled_share(across, total, weight_across)
    down = _pooled_share(down, total, weight_down)
    checker = _pooled_share(checker, total, np.minimum(weight_across, weight_down))
    same, opposite = across + down, across - down
    even, odd = 1 + checker, 1 - checker
    # What each polarizer passes, relative to the mean of the four.
    passed = np.stack([even - same, odd - opposite, even + same, odd + opposite]).clip(0, 4)
    if not full_size:
        passed *= total * 0.25
        return passed

    channels = np.empty((4, *image.shape), np.float32)
    own = np.empty_like(image)
    for small, large, (row, column) in zip(passed, channels, CELL_OFFSETS, strict=True):
        cv2.resize(small, image.shape[::-1], large)
        own[row::2, column::2] = large[row::2, column::2]
    # A pixel gives the brightness at its own place, unless its polarizer blocks most of the light.
    doubt = (0.5 - own).clip(0, 1)
    smooth = cv2.resize(total * 0.25, image.shape[::-1])
    channels *= (image + doubt * smooth) / (own + doubt)
    return channels


def _alternation(first: np.ndarray, second: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """`first` minus `second`, each cell's two halves along `axis`, and how far to trust it."""
    step_in, step_out = np.zeros_like(first), np.zeros_like(first)
    head = (slice(None),) * axis + (slice(None, -1),)
    tail = (slice(None),) * axis + (slice(1, None),)
    np.subtract(second[tail], second[head], out=step_in[tail])
    np.subtract(first[tail], first[head], out=step_out[head])
    # Like pixels give the slope of the shading, which is taken out.
    difference = first - second + (step_in + step_out) * 0.25
    contrast = (np.abs(step_in) + np.abs(step_out)) / ((first + second) * EDGE_CONTRAST + 1e-4)
    return difference, 1 / np.square(1 + np.square(contrast))


def _pooled_share(part: np.ndarray, total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    def pool(values: np.ndarray) -> np.ndarray:
        return cv2.sepFilter2D(values * weight, -1, NEIGHBOURS, NEIGHBOURS)

    return pool(part) / (pool(total) + 1e-30)


def _bilinear(image: np.ndarray, full_size: bool) -> np.ndarray:
    height, width = image.shape
    zoom = 2 if full_size else 1
    channels = np.empty((4, height // 2 * zoom, width // 2 * zoom), np.float32)
    tent = np.array([0.5, 1, 0.5], np.float32)
    for channel, (row, column) in zip(channels, CELL_OFFSETS, strict=True):
        sparse = np.zeros_like(image)
        sparse[row::2, column::2] = image[row::2, column::2]
        filled = cv2.sepFilter2D(sparse, -1, tent, tent)
        cv2.resize(filled, channel.shape[::-1], channel, interpolation=cv2.INTER_AREA)
    return channels
