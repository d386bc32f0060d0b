"""How far a view saw empty space around the person, as a coarse map."""

from collections.abc import Sequence

import cv2
import numpy as np

from phspd.geometry.camera import Camera

CLEARANCE_CELLS = 80
_CELL_M = 0.032
_LENS_SAMPLES = 20
"""A lens bends slowly, so it is followed on this few cells each way and interpolated."""
_FAR_M = 99.0


def clearance_maps(
    camera: Camera, depths: Sequence[np.ndarray], centres: np.ndarray, person_pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For T images, the nearest reading near each cell, and (T, 3, 4) projections onto the cells.

    `centres` are the person's (T, 3) in the camera's frame.
    """
    pitches, directions = _CELL_M / centres[:, 2], centres[:, :2] / centres[:, 2:]
    across = CLEARANCE_CELLS * (
        (np.arange(_LENS_SAMPLES, dtype=np.float32) + 0.5) / _LENS_SAMPLES - 0.5
    )
    x, y = directions.T[..., None, None] + pitches[:, None, None] * across
    pixels = np.stack(camera.image_plane_to_pixels(*np.broadcast_arrays(x, y.mT)), axis=-1)
    cells = np.stack(
        list(map(_nearest_readings, depths, pixels, pitches * camera.K[0, 0], person_pixels))
    )
    cells[:, [0, -1]], cells[..., [0, -1]] = 0, 0

    K = np.tile(np.eye(3), (len(cells), 1, 1))
    K[:, :2, 2] = pitches[:, None] * (CLEARANCE_CELLS - 1) / 2 - directions
    K[:, :2] /= pitches[:, None, None]
    return cells, K @ camera.T_camera_world[:3]


def _nearest_readings(
    depth: np.ndarray, pixels: np.ndarray, cell_px: float, person_pixels: int
) -> np.ndarray:
    stride = max(1, int(cell_px / 2))
    coarse = depth[::stride, ::stride].copy()
    holes = coarse <= 0
    coarse[holes] = _FAR_M
    reach = 2 * max(1, round(0.8 * cell_px / stride)) + 1
    nearest = cv2.erode(coarse, np.ones((reach, reach), np.uint8))
    places = cv2.resize(pixels / stride, (CLEARANCE_CELLS,) * 2)
    cells = cv2.remap(nearest, places, None, cv2.INTER_NEAREST)
    # A hole says nothing, unless the background was removed: then it is the background.
    if (holes.size - np.count_nonzero(holes)) * stride**2 > 1.5 * person_pixels:
        cells[cells == _FAR_M] = 0
    return cells
