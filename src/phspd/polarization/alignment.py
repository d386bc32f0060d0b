"""Line up four images that were cut from a mosaic with no interpolation, as PHSPD's were.

Each lies a quarter of a pixel from their common centre, or less once resized, and the difference
shows as polarization along every edge. Images from a rotating polarizer have no such offset.
"""

import cv2
import numpy as np

from phspd.polarization.mosaic import CELL_OFFSETS

LEAST_OFFSET_PX = 0.05
_DIRECTIONS = [(2 * row - 1, 2 * column - 1) for row, column in CELL_OFFSETS]


def mosaic_offset(channels: np.ndarray) -> float:
    """The offset in pixels that (4, H, W) images show, from 0 to 0.25."""
    if min(channels.shape[1:]) < 16:
        return 0.0
    smooth = [cv2.GaussianBlur(plane.astype(np.float32), (0, 0), 1.5) for plane in channels]
    smooth = [plane / max(plane.mean(), 1e-9) for plane in smooth]
    down, right = np.gradient(np.mean(smooth, axis=0))
    estimates = []
    for axis, slope in enumerate((down, right)):
        ahead = sum(d[axis] * plane for d, plane in zip(_DIRECTIONS, smooth, strict=True)) / 4
        estimates.append(np.sum(ahead * slope) / (np.sum(slope * slope) + 1e-12))
    # Real polarization can mimic the offset along one axis, but hardly along both alike.
    alike = min(estimates) > max(LEAST_OFFSET_PX, 0.6 * max(estimates)) and max(estimates) < 0.35
    return min(float(np.mean(estimates)), 0.25) if alike else 0.0


def align_channels(channels: np.ndarray, offset: float) -> np.ndarray:
    """Resample (4, H, W) float32 images at their common centre."""
    toward_start = np.array([offset, 1 - offset, 0], np.float32)
    kernels = {1: toward_start, -1: toward_start[::-1].copy()}
    return np.stack(
        [
            cv2.sepFilter2D(
                plane, -1, kernels[right], kernels[down], borderType=cv2.BORDER_REPLICATE
            )
            for plane, (down, right) in zip(channels, _DIRECTIONS, strict=True)
        ]
    )
