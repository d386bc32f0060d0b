"""One depth view of the person as small discs of surface, each tied to a vertex of the body."""

from dataclasses import dataclass, replace

import numba
import numpy as np

from phspd.geometry.camera import Camera, transform_points

STEEPEST_SLOPE = 4.0
"""Depth that changes faster than this, 76°, between neighbouring pixels is an edge."""
TYPICAL_NOISE_M = 0.0021
LEAST_COSINE = 0.3
"""Seen more obliquely, a surface cannot be told from flying pixels that trail off an outline."""


@dataclass(frozen=True)
class Surfels:
    """In the world, as float32."""

    points: np.ndarray
    normals: np.ndarray
    """From 3x3 pixels: noisy, but with all the detail. Averaging them is left to the fusion."""
    facing: np.ndarray
    """Steadier normals, which orient the discs."""
    spacing: np.ndarray
    """Metres to the neighbouring discs."""
    weights: np.ndarray
    """Less for a noisier range and for missing neighbours. An oblique view also counts for less,
    since it lays fewer discs on the same surface."""
    anchors: np.ndarray
    """The nearest vertex of the body."""

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: np.ndarray) -> "Surfels":
        return Surfels(*(values.take(index, 0) for values in vars(self).values()))

    @staticmethod
    def joined(parts: list["Surfels"]) -> "Surfels":
        return Surfels(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def carried(self, start: np.ndarray, end: np.ndarray, turns: np.ndarray) -> "Surfels":
        """Moved with their anchors, from (V, 3) `start` to `end`, turning by (V, 3, 3)."""
        points, normals, facing = _carry(
            self.points, self.normals, self.facing, self.anchors, start, end, turns
        )
        return replace(self, points=points, normals=normals, facing=facing)


def fit_surfels(
    camera: Camera, depth: np.ndarray, rows: np.ndarray, columns: np.ndarray, anchors: np.ndarray
) -> Surfels:
    """Discs at those of the given pixels that have enough neighbours among the rest."""
    slot = np.full((camera.height + 2, camera.width + 2), -1, np.int32)
    slot[rows + 1, columns + 1] = np.arange(len(rows))
    z = depth[rows, columns]
    rays = camera.pixel_rays.reshape(-1, 3).take(rows * camera.width + columns, 0)
    pitch = z / np.float32(camera.K[0, 0])
    smoothed, normals, facing, support, cosine = _fit_planes(slot, rows, columns, rays, z, pitch)
    R = camera.T_world_camera[:3, :3].T.astype(np.float32)
    surfels = Surfels(
        transform_points(camera.T_world_camera, rays * smoothed[:, None]),
        normals @ R,
        facing @ R,
        pitch / np.sqrt(cosine.clip(0.3)),
        np.square(np.square(support)) * TYPICAL_NOISE_M / depth_noise(z),
        anchors,
    )
    return surfels[np.flatnonzero((support > 0) & (cosine > LEAST_COSINE))]


def depth_noise(z: np.ndarray) -> np.ndarray:
    """A time-of-flight camera's head-on deviation in metres (Fankhauser et al., Kinect v2)."""
    return (1.5 - 0.5 * z + 0.3 * z * z) / 1000


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _fit_planes(
    slot: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    rays: np.ndarray,
    z: np.ndarray,
    pitch: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A plane's inverse depth is linear in the ray. Fitting that puts the error along the ray,
    where a depth camera has it; fitting distance to the plane would tilt it toward the camera."""
    count = len(z)
    smoothed, support, cosine = z.copy(), np.zeros_like(z), np.ones_like(z)
    normals, facing = np.zeros_like(rays), np.zeros_like(rays)
    linked = np.full((count, 9), -1, np.int32)
    for i in range(count):
        n = sx = sy = sw = sxx = sxy = syy = sxw = syw = 0.0
        for k in range(9):
            j = slot[rows[i] + k // 3, columns[i] + k % 3]
            if j < 0 or abs(z[j] - z[i]) > STEEPEST_SLOPE * pitch[i]:
                continue
            linked[i, k] = j
            x, y, w = rays[j, 0] - rays[i, 0], rays[j, 1] - rays[i, 1], z[i] / z[j]
            n, sx, sy, sw = n + 1, sx + x, sy + y, sw + w
            sxx, sxy, syy = sxx + x * x, sxy + x * y, syy + y * y
            sxw, syw = sxw + x * w, syw + y * w
        sxx, sxy, syy = sxx - sx * sx / n, sxy - sx * sy / n, syy - sy * sy / n
        sxw, syw = sxw - sx * sw / n, syw - sy * sw / n
        determinant = sxx * syy - sxy * sxy
        if n < 4:  # any four of the nine pixels span a plane
            continue
        a, b = (syy * sxw - sxy * syw) / determinant, (sxx * syw - sxy * sxw) / determinant
        w = (sw - a * sx - b * sy) / n
        smoothed[i], support[i] = z[i] / w, n / 9
        normals[i, 0], normals[i, 1], normals[i, 2] = -a, -b, a * rays[i, 0] + b * rays[i, 1] - w

    for i in range(count):
        x = y = w = 0.0
        for k in range(9):
            j = linked[i, k]
            if j >= 0:
                x += support[j] * normals[j, 0]
                y += support[j] * normals[j, 1]
                w += support[j] * normals[j, 2]
        scale = 1 / np.sqrt(x * x + y * y + w * w + 1e-12)
        facing[i, 0], facing[i, 1], facing[i, 2] = x * scale, y * scale, w * scale
        along = -(x * rays[i, 0] + y * rays[i, 1] + w) * scale
        cosine[i] = max(along, 0.0) / np.sqrt(rays[i, 0] ** 2 + rays[i, 1] ** 2 + 1)
    for i in range(count):
        # Scaled by the steadier normal, not by its own noisy length, noise averages to nothing.
        along = -(facing[i, 0] * rays[i, 0] + facing[i, 1] * rays[i, 1] + facing[i, 2])
        for axis in range(3):
            normals[i, axis] *= along
    return smoothed, normals, facing, support, cosine


@numba.njit(cache=True, nogil=True)
def _carry(
    points: np.ndarray,
    normals: np.ndarray,
    facing: np.ndarray,
    anchors: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    turns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    moved, turned, faced = np.empty_like(points), np.empty_like(points), np.empty_like(points)
    for i in range(len(points)):
        v = anchors[i]
        x, y, z = points[i, 0] - start[v, 0], points[i, 1] - start[v, 1], points[i, 2] - start[v, 2]
        for axis in range(3):
            a, b, c = turns[v, axis, 0], turns[v, axis, 1], turns[v, axis, 2]
            moved[i, axis] = end[v, axis] + a * x + b * y + c * z
            turned[i, axis] = a * normals[i, 0] + b * normals[i, 1] + c * normals[i, 2]
            faced[i, axis] = a * facing[i, 0] + b * facing[i, 1] + c * facing[i, 2]
    return moved, turned, faced
