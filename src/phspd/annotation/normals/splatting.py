"""Draw surfels into a camera: first the nearest surface, then the normals that lie on it."""

from dataclasses import dataclass

import numba
import numpy as np

from phspd.annotation.normals.surfels import Surfels
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.raster import Window

FAR = np.float32(1e3)
LEAST_FACING = 0.15
"""A disc nearer to edge-on than this cosine is drawn as if it had this tilt."""


@dataclass(frozen=True)
class Discs:
    """The surfels that face a camera, as it sees them."""

    shapes: np.ndarray
    """(N, 8): column and row in the window, depth, its two slopes, and the quadratic form that
    turns an offset in pixels into squared metres along the disc."""
    surfels: Surfels
    window: Window

    @staticmethod
    def of(surfels: Surfels, camera: Camera, window: Window) -> "Discs":
        sight = surfels.points - camera.position.astype(np.float32)
        surfels = surfels[np.flatnonzero(np.einsum("nc,nc->n", sight, surfels.facing) < 0)]
        points = transform_points(camera.T_camera_world, surfels.points)
        z = points[:, 2].clip(0.05)
        x, y = points[:, 0] / z, points[:, 1] / z
        column, row = camera.image_plane_to_pixels(x, y)
        nx, ny, nz = camera.T_camera_world[:3, :3].astype(np.float32) @ surfels.facing.T
        pitch = z / np.float32(camera.K[0, 0])
        slope = pitch / np.maximum(-(nx * x + ny * y + nz), LEAST_FACING)
        du, dv, length = nx * slope, ny * slope, x * x + y * y + 1
        uu = pitch * (pitch + 2 * x * du) + length * du * du
        uv = pitch * (x * dv + y * du) + length * du * dv
        vv = pitch * (pitch + 2 * y * dv) + length * dv * dv
        shapes = np.stack([column - window.left, row - window.top, z, du, dv, uu, uv, vv], axis=1)
        return Discs(shapes, surfels, window)

    def nearest_depth(self, radius: float) -> np.ndarray:
        """(H, W) depth of the nearest disc, or `FAR`. A radius counts each surfel's spacings."""
        depth = np.full((self.window.height, self.window.width), FAR)
        _draw_nearest(self.shapes, self.surfels.spacing * np.float32(radius), depth)
        return depth

    def add_normals(
        self, radius: float, front: np.ndarray, thickness: float, sums: np.ndarray
    ) -> None:
        """Add to (H, W, 4) `sums` the weighted normals and the weights of discs near `front`."""
        radii = self.surfels.spacing * np.float32(radius)
        values = self.surfels.normals, self.surfels.weights
        _draw_sums(self.shapes, radii, *values, front, np.float32(thickness), sums)


@numba.njit(inline="always")
def _rows(shape: np.ndarray, radius: float, height: int) -> tuple[int, int]:
    reach = radius * np.sqrt(shape[5] / (shape[5] * shape[7] - shape[6] * shape[6]))
    return max(int(shape[1] - reach + 1), 0), min(int(shape[1] + reach + 1), height)


@numba.njit(inline="always")
def _columns(shape: np.ndarray, radius: float, dv: float, width: int) -> tuple[int, int]:
    lean = shape[6] * dv / shape[5]
    reach = np.sqrt(max(lean * lean + (radius * radius - shape[7] * dv * dv) / shape[5], 0))
    return max(int(shape[0] - lean - reach + 1), 0), min(int(shape[0] - lean + reach + 1), width)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _draw_nearest(shapes: np.ndarray, radii: np.ndarray, depth: np.ndarray) -> None:
    for i in range(len(shapes)):
        shape = shapes[i]
        top, bottom = _rows(shape, radii[i], depth.shape[0])
        for row in range(top, bottom):
            dv = np.float32(row) - shape[1]
            left, right = _columns(shape, radii[i], dv, depth.shape[1])
            for column in range(left, right):
                z = shape[2] + shape[3] * (np.float32(column) - shape[0]) + shape[4] * dv
                depth[row, column] = min(depth[row, column], z)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _draw_sums(
    shapes: np.ndarray,
    radii: np.ndarray,
    normals: np.ndarray,
    weights: np.ndarray,
    front: np.ndarray,
    thickness: np.float32,
    sums: np.ndarray,
) -> None:
    for i in range(len(shapes)):
        shape = shapes[i]
        u, v, z, z_u, z_v = shape[0], shape[1], shape[2], shape[3], shape[4]
        scale = np.float32(1) / (radii[i] * radii[i])
        uu, uv, vv = shape[5] * scale, (shape[6] + shape[6]) * scale, shape[7] * scale
        d = weights[i]
        a, b, c = normals[i, 0] * d, normals[i, 1] * d, normals[i, 2] * d
        top, bottom = _rows(shape, radii[i], front.shape[0])
        for row in range(top, bottom):
            dv = np.float32(row) - v
            left, right = _columns(shape, radii[i], dv, front.shape[1])
            for column in range(left, right):
                du = np.float32(column) - u
                if abs(z + z_u * du + z_v * dv - front[row, column]) < thickness:
                    weight = np.float32(1) - (uu * du + uv * dv) * du - vv * dv * dv
                    weight *= weight
                    sums[row, column, 0] += weight * a
                    sums[row, column, 1] += weight * b
                    sums[row, column, 2] += weight * c
                    sums[row, column, 3] += weight * d
