"""A calibrated camera: OpenCV axes and lens model, pixel centres at integers."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeVar

import numpy as np

CameraKind = Literal["depth", "color", "infrared", "polarization", "event"]
Array = TypeVar("Array", bound=Any)
"""A numpy array or a torch tensor."""
TANGENTIAL_STEPS = 4
"""Each step of undistortion cuts the tangential error some fifty times."""
_RAY_ROWS = 16


def transform_points(T_a_b: np.ndarray, points_b: Array) -> Array:
    """Apply a 4x4 rigid transform to (..., 3) points."""
    if isinstance(points_b, np.ndarray):
        T = T_a_b.astype(np.result_type(points_b.dtype, np.float32))
    else:
        T = points_b.new_tensor(T_a_b)
    return points_b @ T[:3, :3].T + T[:3, 3]


def _empty(shape: tuple[int, ...], like: Any) -> Any:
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
            r2 = self._radius_squared(x, y)
            radial, (dx, dy) = self._radial_gain(r2), self._tangential_shift(x, y, r2)
            x, y = x * radial + dx, y * radial + dy
        (fx, _, cx), (_, fy, cy), _ = self.K.tolist()
        return x * fx + cx, y * fy + cy

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Undistort (..., 2) pixels to (..., 3) rays in the camera's frame, with z = 1."""
        x, y = ((pixels[..., axis] - self.K[axis, 2]) / self.K[axis, axis] for axis in (0, 1))
        if self.distortion.any():
            # OpenCV's iteration diverges in the corners of lenses such as PHSPD's; a table cannot.
            seen_x, seen_y = x, y
            x, y = self._without_radial(seen_x, seen_y)
            for _ in range(TANGENTIAL_STEPS if self.distortion[2:4].any() else 0):
                dx, dy = self._tangential_shift(x, y, self._radius_squared(x, y))
                x, y = self._without_radial(seen_x - dx, seen_y - dy)
        return np.stack([x, y, np.ones_like(x)], axis=-1, dtype=np.float64)

    @cached_property
    def pixel_rays(self) -> np.ndarray:
        """(height, width, 3) float32 rays of every pixel; times z-depth gives camera points."""
        rays = np.empty((self.height, self.width, 3), np.float32)
        for top in range(0, self.height, _RAY_ROWS):  # few enough to stay in the cache
            rows = np.arange(top, min(top + _RAY_ROWS, self.height))
            rays[rows] = self.rays(np.stack(np.meshgrid(np.arange(self.width), rows), axis=-1))
        return rays

    def unproject(self, pixels: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """World points at z-`depth` behind (..., 2) pixels."""
        return transform_points(self.T_world_camera, self.rays(pixels) * depth[..., None])

    def scaled(self, scale: float, width: int, height: int) -> "Camera":
        """The camera of this image after resizing, which keeps its top left corner in place."""
        K = self.K * [[scale], [scale], [1]]
        K[:2, 2] += (scale - 1) / 2
        return replace(self, K=K, width=width, height=height)

    def contains(self, pixels: Array) -> Array:
        x, y = pixels[..., 0], pixels[..., 1]
        return (x > -0.5) & (x < self.width - 0.5) & (y > -0.5) & (y < self.height - 0.5)

    @cached_property
    def _lens_terms(self) -> list[float]:
        return [*self.distortion.tolist(), *[0.0] * 8][:8]

    @cached_property
    def _radius_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Radii and their gains, up to where the model stops growing and so stops being a lens."""
        radius = np.linspace(0, 4, 8001)
        with np.errstate(divide="ignore"):
            gain = self._radial_gain(radius**2)
        growing = np.append(np.diff(radius * gain) > 0, False)
        count = growing.argmin() + 1
        return radius[:count], gain[:count]

    def _radius_squared(self, x: Array, y: Array) -> Array:
        """Far from the centre the polynomial folds back, so it is held at its last good value."""
        return (x * x + y * y).clip(0, float(self._radius_table[0][-1]) ** 2)

    def _radial_gain(self, r2: Array) -> Array:
        k1, k2, _, _, k3, k4, k5, k6 = self._lens_terms
        gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        return gain / (1 + r2 * (k4 + r2 * (k5 + r2 * k6))) if k4 or k5 or k6 else gain

    def _tangential_shift(self, x: Array, y: Array, r2: Array) -> tuple[Array, Array]:
        p1, p2 = self._lens_terms[2:4]
        shared = 2 * (p2 * x + p1 * y)
        return x * shared + p2 * r2, y * shared + p1 * r2

    def _without_radial(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        radius, gain = self._radius_table
        found = np.interp(np.sqrt(x * x + y * y), radius * gain, gain)
        return x / found, y / found


@lru_cache(maxsize=64)
def thinned(camera: Camera, step: int) -> Camera:
    """The camera that would have taken `image[::step, ::step]`."""
    width, height = (-(-size // step) for size in (camera.width, camera.height))
    return replace(camera, width=width, height=height, K=camera.K / [[step], [step], [1]])
