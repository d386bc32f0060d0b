"""The one rasteriser: depth maps, masks and interpolated attributes, with no OpenGL.

Each pixel's own ray is tested against a triangle's three edge planes in the camera's frame. That
is exact under any lens, perspective-correct, and needs no cutting of triangles at the near plane.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numba
import numpy as np

from phspd.geometry.camera import Camera, transform_points

NEAR_M = 0.01
_TILE = 16


class Window(NamedTuple):
    """A rectangle of pixels inside an image."""

    left: int
    top: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """`image[window.slices]` is the window's part of a whole image."""
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    @classmethod
    def whole(cls, camera: Camera) -> "Window":
        return cls(0, 0, camera.width, camera.height)

    @classmethod
    def around(cls, camera: Camera, points_world: np.ndarray, margin: int = 2) -> "Window":
        """The part of the image that holds these points; it has no pixels if none is in view."""
        pixels, depth = camera.project(points_world.reshape(-1, 3))
        if not (depth > NEAR_M).any():
            return cls(0, 0, 0, 0)
        if not (depth > NEAR_M).all():
            return cls.whole(camera)
        x, y = pixels.T
        size = (camera.width, camera.height)
        low = np.clip(np.floor([x.min(), y.min()]) - margin, 0, size).astype(int)
        high = np.clip(np.ceil([x.max(), y.max()]) + margin + 1, 0, size).astype(int)
        return cls(*low.tolist(), *(high - low).tolist())


@dataclass(frozen=True)
class Raster:
    """What each pixel of a window sees. Both sides of a triangle are drawn."""

    depth: np.ndarray
    """(H, W) float32 z-depth in metres; 0 is empty."""
    face: np.ndarray
    """(H, W) int32; -1 is empty."""
    weights: np.ndarray
    """(H, W, 3) float32 barycentric weights of that face's corners."""
    faces: np.ndarray

    @property
    def mask(self) -> np.ndarray:
        return self.face >= 0

    def interpolate(self, per_vertex: np.ndarray) -> np.ndarray:
        """(V, ...) values to (H, W, ...) float32, zero where empty."""
        if len(per_vertex) <= self.faces.max(initial=-1):
            raise ValueError("There are fewer values than vertices.")
        channels = int(np.prod(per_vertex.shape[1:]))
        values = np.ascontiguousarray(per_vertex, np.float32).reshape(len(per_vertex), channels)
        image = _interpolate(self.face, self.weights, self.faces, values)
        return image.reshape(*self.face.shape, *per_vertex.shape[1:])


def rasterise(
    camera: Camera, vertices: np.ndarray, faces: np.ndarray, window: Window | None = None
) -> Raster:
    """Draw (V, 3) world vertices. The images have the window's size, by default the camera's."""
    return _render(camera, vertices, faces, window, with_faces=True)


def render_depth(
    camera: Camera, vertices: np.ndarray, faces: np.ndarray, window: Window | None = None
) -> np.ndarray:
    """Only the depth of `rasterise`, at less cost."""
    return _render(camera, vertices, faces, window, with_faces=False).depth


def lens_rays(camera: Camera) -> np.ndarray:
    """`camera.pixel_rays`, computed once for all cameras that have the same lens."""
    return _lens_tables(*_lens_of(camera))[0]


def _render(
    camera: Camera, vertices: np.ndarray, faces: np.ndarray, window: Window | None, with_faces: bool
) -> Raster:
    left, top, width, height = Window.whole(camera) if window is None else window
    if min(left, top, camera.width - left - width, camera.height - top - height) < 0:
        raise ValueError(f"{window} reaches outside the image of '{camera.name}'.")
    faces = np.require(faces, np.int32, ["C", "W"]).reshape(-1, 3)
    if faces.size and not 0 <= faces.min() <= faces.max() < len(vertices):
        raise ValueError("A face names a vertex that does not exist.")

    points = transform_points(camera.T_camera_world, np.asarray(vertices, np.float64))
    z = points[:, 2].clip(NEAR_M)
    columns, rows = camera.image_plane_to_pixels(points[:, 0] / z, points[:, 1] / z)
    if camera.distortion.any():
        rays, tiles = _lens_tables(*_lens_of(camera))
    else:
        rays, tiles = np.zeros((0, 0, 3), np.float32), np.zeros((0, 0, 4), np.float32)

    shape = (height, width) if with_faces else (0, 0)
    raster = Raster(
        np.zeros((height, width), np.float32),
        np.full(shape, -1, np.int32),
        np.zeros((*shape, 3), np.float32),
        faces,
    )
    pinhole = tuple(float(camera.K[at]) for at in ((0, 0), (1, 1), (0, 2), (1, 2)))
    corner = (int(left), int(top))
    images = (raster.depth, raster.face, raster.weights)
    _draw(points, columns, rows, faces, pinhole, rays, tiles, corner, *images)
    return raster


def _lens_of(camera: Camera) -> tuple[int, int, tuple[float, ...], tuple[float, ...]]:
    return camera.width, camera.height, tuple(camera.K.flat), tuple(camera.distortion.flat)


@lru_cache(maxsize=16)
def _lens_tables(
    width: int, height: int, K: tuple[float, ...], distortion: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's ray, and for each tile of pixels the least and greatest x and y of its rays."""
    lens = Camera("", "color", "", width, height, np.reshape(K, (3, 3)), np.array(distortion))
    rays = lens.pixel_rays
    rows, columns = np.arange(0, height, _TILE), np.arange(0, width, _TILE)
    bounds = [
        extreme.reduceat(extreme.reduceat(rays, columns, axis=1), rows)[..., :2]
        for extreme in (np.minimum, np.maximum)
    ]
    return rays, np.concatenate(bounds, axis=-1)


@numba.njit(cache=True, nogil=True, inline="always")
def _edge_plane(points: np.ndarray, i: int, j: int) -> tuple[float, float, float]:
    """The normal of the plane through the camera and two vertices."""
    return (
        points[i, 1] * points[j, 2] - points[i, 2] * points[j, 1],
        points[i, 2] * points[j, 0] - points[i, 0] * points[j, 2],
        points[i, 0] * points[j, 1] - points[i, 1] * points[j, 0],
    )


@numba.njit(cache=True, nogil=True)
def _wholly_outside(
    plane: tuple[float, float, float], side: float, x0: float, y0: float, x1: float, y1: float
) -> bool:
    a, b, c = plane[0] * side, plane[1] * side, plane[2] * side
    return max(a * x0, a * x1) + max(b * y0, b * y1) + c < 0


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _draw(
    points: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    faces: np.ndarray,
    pinhole: tuple[float, ...],
    rays: np.ndarray,
    tiles: np.ndarray,
    corner: tuple[int, int],
    depth: np.ndarray,
    face: np.ndarray,
    weights: np.ndarray,
) -> None:
    fx, fy, cx, cy = pinhole
    per_fx, per_fy = 1 / fx, 1 / fy
    left, top = corner
    right, bottom = left + depth.shape[1], top + depth.shape[0]
    distorted = rays.size > 0
    for f in range(len(faces)):
        i, j, k = faces[f, 0], faces[f, 1], faces[f, 2]
        if max(points[i, 2], points[j, 2], points[k, 2]) <= NEAR_M:
            continue
        u0, u1, v0, v1 = left, right, top, bottom
        if min(points[i, 2], points[j, 2], points[k, 2]) > NEAR_M:
            least_u = min(columns[i], columns[j], columns[k])
            most_u = max(columns[i], columns[j], columns[k])
            least_v, most_v = min(rows[i], rows[j], rows[k]), max(rows[i], rows[j], rows[k])
            # A lens bows an edge out of its ends' box by an amount that grows with length squared.
            bow = 1e-3
            if distorted:
                bow += max(most_u - least_u, most_v - least_v) ** 2 * per_fx
            u0, u1 = (
                int(min(max(least_u - bow + 1, u0), u1)),
                int(max(min(most_u + bow + 1, u1), 0)),
            )
            v0, v1 = (
                int(min(max(least_v - bow + 1, v0), v1)),
                int(max(min(most_v + bow + 1, v1), 0)),
            )
            if u0 >= u1 or v0 >= v1:
                continue

        a, b, c = _edge_plane(points, j, k), _edge_plane(points, k, i), _edge_plane(points, i, j)
        volume = a[0] * points[i, 0] + a[1] * points[i, 1] + a[2] * points[i, 2]
        if not abs(volume) > 0:  # seen edge on, or a vertex is NaN
            continue
        side = 1.0 if volume > 0 else -1.0
        large = (u1 - u0) * (v1 - v0) > _TILE * _TILE
        for tile_v in range(v0 // _TILE, (v1 - 1) // _TILE + 1):
            for tile_u in range(u0 // _TILE, (u1 - 1) // _TILE + 1):
                u, v = tile_u * _TILE, tile_v * _TILE
                if large:
                    x0, y0 = (u - 1 - cx) * per_fx, (v - 1 - cy) * per_fy
                    x1, y1 = (u + _TILE - cx) * per_fx, (v + _TILE - cy) * per_fy
                    if distorted:
                        x0, y0 = tiles[tile_v, tile_u, 0], tiles[tile_v, tile_u, 1]
                        x1, y1 = tiles[tile_v, tile_u, 2], tiles[tile_v, tile_u, 3]
                    if (
                        _wholly_outside(a, side, x0, y0, x1, y1)
                        or _wholly_outside(b, side, x0, y0, x1, y1)
                        or _wholly_outside(c, side, x0, y0, x1, y1)
                    ):
                        continue
                for row in range(max(v, v0), min(v + _TILE, v1)):
                    for column in range(max(u, u0), min(u + _TILE, u1)):
                        x, y = (column - cx) * per_fx, (row - cy) * per_fy
                        if distorted:
                            x, y = rays[row, column, 0], rays[row, column, 1]
                        wa = side * (a[0] * x + a[1] * y + a[2])
                        wb = side * (b[0] * x + b[1] * y + b[2])
                        wc = side * (c[0] * x + c[1] * y + c[2])
                        if min(wa, wb, wc) < 0:
                            continue
                        share = 1 / (wa + wb + wc)
                        z = side * volume * share
                        r, q = row - top, column - left
                        if NEAR_M < z < np.inf and (depth[r, q] == 0 or z < depth[r, q]):
                            depth[r, q] = z
                            if face.size:
                                face[r, q] = f
                                weights[r, q, 0] = wa * share
                                weights[r, q, 1] = wb * share
                                weights[r, q, 2] = wc * share


@numba.njit(cache=True, nogil=True)
def _interpolate(
    face: np.ndarray, weights: np.ndarray, faces: np.ndarray, values: np.ndarray
) -> np.ndarray:
    image = np.zeros((face.shape[0], face.shape[1], values.shape[1]), np.float32)
    for row in range(face.shape[0]):
        for column in range(face.shape[1]):
            if face[row, column] >= 0:
                for corner in range(3):
                    vertex, weight = faces[face[row, column], corner], weights[row, column, corner]
                    for channel in range(values.shape[1]):
                        image[row, column, channel] += weight * values[vertex, channel]
    return image
