"""DeepSfP's protocol for large images: train on patches, and test on overlapping tilings."""

from collections.abc import Callable

import cv2
import numpy as np

from phspd.geometry.mesh import unit
from phspd.storage.normal_maps import Box

PATCH_SIDE = 256
LEAST_FOREGROUND = 0.4
TILINGS = 32


def random_patch(mask: np.ndarray, rng: np.random.Generator, side: int = PATCH_SIDE) -> Box:
    """One of the squares that are 40% foreground, or of the fullest if none is."""
    padded = np.pad(mask, [(0, max(side - length, 0)) for length in mask.shape])
    sums = cv2.integral(padded.astype(np.uint8))
    inside = sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
    allowed = np.flatnonzero(inside >= min(LEAST_FOREGROUND * side**2, inside.max()))
    top, left = divmod(int(rng.choice(allowed)), inside.shape[1])
    return left, top, side, side


def predict_in_patches(
    predict: Callable[[np.ndarray], np.ndarray],
    planes: np.ndarray,
    side: int = PATCH_SIDE,
    tilings: int = TILINGS,
) -> np.ndarray:
    """(H, W, 3) normals of (C, H, W) planes: the mean over tilings shifted along the diagonal.

    `predict` takes (N, C, side, side) patches to (N, 3, side, side) normals.
    """
    count, height, width = planes.shape
    padded = np.pad(planes, ((0, 0), (0, -height % side), (0, -width % side)))
    rows, columns = padded.shape[1] // side, padded.shape[2] // side
    total = np.zeros((*padded.shape[1:], 3), np.float32)
    for shift in np.arange(tilings) * side // tilings:
        tiles = np.roll(padded, shift, axis=(1, 2)).reshape(count, rows, side, columns, side)
        found = predict(tiles.transpose(1, 3, 0, 2, 4).reshape(-1, count, side, side))
        joined = found.reshape(rows, columns, 3, side, side).transpose(0, 3, 1, 4, 2)
        total += np.roll(unit(joined.reshape(total.shape)), -shift, axis=(0, 1))
    return unit(total[:height, :width])
