"""A camera zoomed onto a person."""

from dataclasses import replace

import numpy as np

from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.raster import NEAR_M


def close_up(
    camera: Camera, points: np.ndarray, pixels: int, room: float, shift: np.ndarray | float = 0.0
) -> Camera:
    """In the same place and without distortion, its image a square around (N, 3) world points.

    The square is `room` times their longer side, and is off centre by `shift` of its own.
    """
    x, y, z = transform_points(camera.T_camera_world, points).T
    ends = np.array([(plane.min(), plane.max()) for plane in (x, y) / z.clip(NEAR_M)])
    side = max(np.ptp(ends, axis=1).max(), 1e-6) * room
    focal = pixels / side
    cx, cy = (pixels - 1) / 2 - focal * (ends.mean(axis=1) + side * shift)
    K = np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]])
    return replace(camera, width=pixels, height=pixels, K=K, distortion=np.zeros(5))
