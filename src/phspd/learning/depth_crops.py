"""Metric crops: a depth image as seen by a virtual camera that is turned to face the person.

A crop spans the same metres whatever the lens and the range, so one network serves every sensor.
Crop coordinates are metres right and down at the centre's range, and metres behind the centre.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np

from phspd.geometry.camera import Camera

CROP_PIXELS = 80
CROP_METRES = 2.4
REACH_M = 1.2
"""Depth is clipped this far either side of the centre. No reading counts as far, and what lies
outside the image counts as near, like something that hides the view."""


def crop_centre(keypoints: np.ndarray) -> np.ndarray:
    """Where to aim at (..., K, 3) keypoints: the middle of the box around them."""
    return (keypoints.min(axis=-2) + keypoints.max(axis=-2)) / 2


@dataclass(frozen=True)
class Crops:
    """The virtual cameras of N crops."""

    positions: np.ndarray
    """(N, 3)"""
    R_crop_world: np.ndarray
    """(N, 3, 3)"""
    ranges: np.ndarray
    """(N,) metres to the centre."""

    @classmethod
    def facing(cls, positions: np.ndarray, centres: np.ndarray, ups: np.ndarray) -> "Crops":
        """Look from (N, 3) positions at centres, rolled so that `ups` point up the crop."""
        forward = centres - positions
        ranges = np.linalg.norm(forward, axis=-1).clip(1e-3)
        forward = forward / ranges[:, None]
        right = np.cross(forward, ups + 1e-6 * np.array([1.0, 2.0, 3.0]))
        right /= np.linalg.norm(right, axis=-1, keepdims=True).clip(1e-12)
        return cls(positions, np.stack([right, np.cross(forward, right), forward], axis=1), ranges)

    def to_world(self, points: np.ndarray) -> np.ndarray:
        """(N, K, 3) crop coordinates to world points."""
        ranges = self.ranges[:, None, None]
        depth = points[..., 2:] + ranges
        in_camera = np.concatenate([points[..., :2] * depth / ranges, depth], axis=-1)
        return in_camera @ self.R_crop_world + self.positions[:, None]

    def from_world(self, points: np.ndarray) -> np.ndarray:
        ranges = self.ranges[:, None, None]
        in_camera = (points - self.positions[:, None]) @ self.R_crop_world.mT
        depth = in_camera[..., 2:]
        return np.concatenate([in_camera[..., :2] * ranges / depth.clip(0.1), depth - ranges], -1)

    def camera(self, index: int, pixels: int = CROP_PIXELS, metres: float = CROP_METRES) -> Camera:
        K = self._lenses(pixels, metres)[index]
        T_crop_world = np.eye(4)
        T_crop_world[:3, :3] = self.R_crop_world[index]
        T_crop_world[:3, 3] = -self.R_crop_world[index] @ self.positions[index]
        return Camera("crop", "depth", "crop", pixels, pixels, K, T_camera_world=T_crop_world)

    def cut(self, cameras: Sequence[Camera], depths: Sequence[np.ndarray]) -> np.ndarray:
        """Each crop, in float32 metres behind its centre, of the image that its camera took."""
        R_crop_camera = self.R_crop_world @ np.array([c.T_world_camera[:3, :3] for c in cameras])
        each = cameras, depths, R_crop_camera, self._lenses(CROP_PIXELS, CROP_METRES)
        read = np.stack(list(map(_resampled, *each)))

        ranges = self.ranges.astype(np.float32)[:, None, None]
        across = _pixel_metres() / ranges
        x, y, z = R_crop_camera[..., 2].T.astype(np.float32)[..., None, None]
        camera_z_per_crop_z = x * across + (y * across + z).mT
        # Far off its axis a lens model folds back into the image, and would show a ghost.
        widest = np.array(list(map(_widest_cosine, cameras)), np.float32)[:, None, None]
        length = np.sqrt(across**2 + (across**2 + 1).mT)
        unseen = (read < 0) | (camera_z_per_crop_z < widest * length)
        crops = np.where(read > 0, read / camera_z_per_crop_z.clip(1e-3) - ranges, REACH_M)
        crops[unseen] = -REACH_M
        return crops.clip(-REACH_M, REACH_M)

    def _lenses(self, pixels: int, metres: float) -> np.ndarray:
        K = np.tile(np.eye(3), (len(self.ranges), 1, 1))
        K[:, :2] *= self.ranges[:, None, None] * pixels / metres
        K[:, :2, 2] = (pixels - 1) / 2
        return K


def _resampled(
    camera: Camera, depth: np.ndarray, R_crop_camera: np.ndarray, K: np.ndarray
) -> np.ndarray:
    """The readings under a crop's pixels; -1 outside the image."""
    lens = np.zeros(8)
    lens[: len(camera.distortion)] = camera.distortion
    columns, rows = cv2.initUndistortRectifyMap(
        camera.K, lens, R_crop_camera, K, (CROP_PIXELS,) * 2, cv2.CV_32FC1
    )
    depth = np.asarray(depth, np.float32)
    return cv2.remap(depth, columns, rows, cv2.INTER_NEAREST, borderValue=(-1.0,))


@cache
def _pixel_metres() -> np.ndarray:
    return (np.arange(CROP_PIXELS, dtype=np.float32) + 0.5) * (CROP_METRES / CROP_PIXELS) - (
        CROP_METRES / 2
    )


@lru_cache(maxsize=64)
def _widest_cosine(camera: Camera) -> float:
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * [camera.width, camera.height]
    return max(float(1 / np.linalg.norm(camera.rays(corners), axis=1).max()), 0.1)
