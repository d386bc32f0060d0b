"""A calibrated camera: OpenCV axes and lens model, pixel centres at integers."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

CameraKind = Literal["depth", "color", "infrared", "polarization", "event"]
Array = TypeVar("Array", bound=Any)
"""A numpy array or a torch tensor."""


def transform_points(T_a_b: np.ndarray, points_b: Array) -> Array:
    """Apply a 4x4 rigid transform to (..., 3) points."""
    if isinstance(points_b, np.ndarray):
        T = T_a_b.astype(np.result_type(points_b.dtype, np.float32))
    else:
        T = points_b.new_tensor(T_a_b)
    return points_b @ T[:3, :3].T + T[:3, 3]


def _empty(shape: tuple[int, ...], like: Array) -> Array:
    return np.empty(shape, like.dtype) if isinstance(like, np.ndarray) else like.new_empty(shape)


def nominal_intrinsics(width: int, height: int) -> np.ndarray:
    """A centred lens of ordinary angle, standing in for one that has not been calibrated."""
    focal = float(max(width, height))
    return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])


@dataclass(frozen=True, eq=False)
class Camera:
    name: str
    kind: CameraKind
    device: str
    """Shared by one Kinect's depth and colour cameras."""
    width: int
    height: int
    """A polarization camera's size and `K` describe one channel: half the mosaic each way."""
    K: np.ndarray
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(5))
    """Up to eight terms in OpenCV's order: k1, k2, p1, p2, k3, k4, k5, k6."""
    T_camera_world: np.ndarray = field(default_factory=lambda: np.eye(4))
    depth_unit: float = 0.001
    """Metres per count of a depth image."""
    depth_bias: float = 0.0
    """Metres by which this camera reads too far."""
    has_intrinsics: bool = True
    """False while `K` is only `nominal_intrinsics`."""

    @property
    def image_shape(self) -> tuple[int, int]:
        """Rows and columns of a stored image: for a polarization camera, the whole mosaic."""
        scale = 2 if self.kind == "polarization" else 1
        return scale * self.height, scale * self.width

    @cached_property
    def T_world_camera(self) -> np.ndarray:
        return np.linalg.inv(self.T_camera_world)

    @property
    def position(self) -> np.ndarray:
        return self.T_world_camera[:3, 3]

    def project(self, points_world: Array) -> tuple[Array, Array]:
        """Return the (..., 2) pixels and (...) depths of world points, with lens distortion.

        Takes numpy arrays or torch tensors. Pixels mean nothing where the depth is not positive.
        """
        points = transform_points(self.T_camera_world, points_world)
        depth = points[..., 2]
        distance = depth.clip(1e-6)
        x, y = self.image_plane_to_pixels(points[..., 0] / distance, points[..., 1] / distance)
        pixels = _empty((*depth.shape, 2), like=points)
        pixels[..., 0], pixels[..., 1] = x, y
        return pixels, depth

    def image_plane_to_pixels(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Map x/z and y/z through the lens to a column and a row."""
        if self.distortion.any():
            k1, k2, p1, p2, k3, k4, k5, k6 = self._lens_terms
            # Far outside the image the polynomial folds back, so it is held at its edge value.
            r2 = (x * x + y * y).clip(0, self._max_radius_squared)
            radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
            x, y = (
                x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
                y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y,
            )
        (fx, _, cx), (_, fy, cy), _ = self.K.tolist()
        return x * fx + cx, y * fy + cy

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Undistort (..., 2) pixels to (..., 3) rays in the camera's frame, with z = 1."""
        rays = np.ones((*pixels.shape[:-1], 3))
        if self.distortion.any() and pixels.size:
            import cv2

            flat = np.ascontiguousarray(pixels, dtype=np.float64).reshape(-1, 1, 2)
            terms = np.array(self._lens_terms)
            criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-5)
            # OpenCV 5 folded the iterative variant into the plain function.
            undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
            plane = undistort(flat, self.K, terms, R=None, P=None, criteria=criteria)
            rays[..., :2] = plane.reshape(pixels.shape)
        else:
            rays[..., :2] = (pixels - self.K[:2, 2]) / self.K.diagonal()[:2]
        return rays

    @cached_property
    def pixel_rays(self) -> np.ndarray:
        """(height, width, 3) float32 rays of every pixel; times z-depth gives camera points."""
        grid = np.stack(np.meshgrid(np.arange(self.width), np.arange(self.height)), axis=-1)
        return self.rays(grid).astype(np.float32)

    def unproject(self, pixels: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """World points at z-`depth` behind (..., 2) pixels."""
        return transform_points(self.T_world_camera, self.rays(pixels) * depth[..., None])

    def contains(self, pixels: Array) -> Array:
        x, y = pixels[..., 0], pixels[..., 1]
        return (x > -0.5) & (x < self.width - 0.5) & (y > -0.5) & (y < self.height - 0.5)

    @cached_property
    def _lens_terms(self) -> list[float]:
        return [*self.distortion.tolist(), *[0.0] * 8][:8]

    @cached_property
    def _max_radius_squared(self) -> float:
        """Where the radial model stops growing, and so stops being a lens."""
        k1, k2, _, _, k3, k4, k5, k6 = self._lens_terms
        r2 = np.linspace(0, 4, 2001) ** 2
        radius = np.sqrt(r2) * np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
        shrinking = np.flatnonzero(np.diff(radius) <= 0)
        return float(r2[shrinking[0]] if len(shrinking) else r2[-1])
