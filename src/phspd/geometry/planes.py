"""The planes that bound a room, from depth images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.triangulation import length

GRID_COLUMNS = 56
MOST_PLANES = 7
PLANE_TOLERANCE_M = 0.03
MIN_AREA_M2 = 0.5


@dataclass(frozen=True, eq=False)
class Floor:
    up: np.ndarray
    """(3,) unit vector in the world."""
    height: float
    """Of the floor along `up`."""
    roughness: float = 0.004
    """Standard deviation in metres of the measured floor, all cameras together."""

    def height_of(self, points: np.ndarray) -> np.ndarray:
        """Metres above the floor of (..., 3) world points."""
        return points @ self.up - self.height


@dataclass(frozen=True)
class Patches:
    """Small flat pieces of whatever the cameras see, in the world."""

    points: np.ndarray
    normals: np.ndarray
    """Unit vectors on the camera's side."""
    areas: np.ndarray

    def __getitem__(self, index: np.ndarray) -> "Patches":
        return Patches(self.points[index], self.normals[index], self.areas[index])

    def lie_on(self, plane: Floor, tolerance: float = 2 * PLANE_TOLERANCE_M) -> np.ndarray:
        return (np.abs(plane.height_of(self.points)) < tolerance) & (self.normals @ plane.up > 0.85)


def surface_patches(views: Sequence[tuple[Camera, np.ndarray]]) -> Patches:
    """A coarse grid over one or more depth images in metres."""
    return Patches(*map(np.concatenate, zip(*(_grid(*view) for view in views), strict=True)))


def bounding_planes(patches: Patches) -> list[Floor]:
    """The large planes with next to nothing behind them: the floor, walls and ceiling."""
    planes = _large_planes(patches)
    return [plane for plane in planes if np.mean(plane.height_of(patches.points) < -0.12) < 0.04]


def _grid(camera: Camera, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    step = max(camera.width // GRID_COLUMNS, 1)
    z = depth[::step, ::step]
    grid = camera.pixel_rays[::step, ::step] * np.where(z > 0, z, np.nan)[..., None]
    normals = np.cross(grid[2:, 1:-1] - grid[:-2, 1:-1], grid[1:-1, 2:] - grid[1:-1, :-2])
    size = length(normals)
    keep = (size > 0) & (z[1:-1, 1:-1] > 0)
    points = grid[1:-1, 1:-1][keep].astype(float)
    normals = normals[keep] / size[keep, None] @ camera.T_world_camera[:3, :3].T
    # A patch across an edge looks huge, so none counts for more than a grazing one.
    areas = np.minimum(size[keep] / 4, 4 * (points[:, 2] * step / camera.K[0, 0]) ** 2)
    return transform_points(camera.T_world_camera, points), normals, areas


def _large_planes(patches: Patches) -> Iterator[Floor]:
    random = np.random.default_rng(0)
    for _ in range(MOST_PLANES):
        if patches.areas.sum() < MIN_AREA_M2:
            return
        seeds, jury = (patches[random.integers(len(patches.areas), size=n)] for n in (48, 1000))
        heights = (seeds.points * seeds.normals).sum(-1)
        level = np.abs(jury.points @ seeds.normals.T - heights) < 0.05
        best = (level & (jury.normals @ seeds.normals.T > 0.9)).sum(0).argmax()
        plane = Floor(seeds.normals[best], float(heights[best]))
        for widening in (3, 2, 1):
            on_it = patches.lie_on(plane, widening * PLANE_TOLERANCE_M)
            if on_it.sum() >= 3:
                plane = fit_floor(patches.points[on_it], plane.up)
        if on_it.sum() >= 30 and patches.areas[on_it].sum() >= MIN_AREA_M2:
            yield plane
        patches = patches[~patches.lie_on(plane)]


def fit_floor(points: np.ndarray, roughly_up: np.ndarray) -> Floor:
    """The plane through most of these (N, 3) points."""
    weights = np.ones(len(points))
    for _ in range(3):
        centre = weights @ points / weights.sum()
        spread = points - centre
        up = np.linalg.eigh((weights * spread.T) @ spread)[1][:, 0]
        roughness = 1.48 * np.median(np.abs(spread @ up)) + 1e-5
        weights = 1 / (1 + (spread @ up / (2.5 * roughness)) ** 2)
    up = np.copysign(1, up @ roughly_up) * up
    return Floor(up, float(centre @ up), float(roughness))
