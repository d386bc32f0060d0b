"""Distances between a mesh and a point cloud, after ICP. Both are in one camera's frame."""

import numpy as np

from phspd.benchmark.close_up import close_up
from phspd.benchmark.metrics.alignment import best_rotation, lengths
from phspd.benchmark.metrics.nearest import NearestSearch, compact_order
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.mesh import vertex_areas
from phspd.geometry.raster import render_depth

ICP_STEPS = 30
ICP_TOLERANCE_M = 1e-6
"""ICP ends when its RMS distance changes by less. Both are Open3D's defaults."""
ICP_VERTICES = 8000
"""A mesh with more is aligned by every n-th, and then measured at all of them."""
SCALE_POINTS = 512
CLOUD_TO_MESH_POINTS = 4096
_VISIBILITY_PIXELS, _VISIBILITY_SLACK_M = 384, 0.02
_ORIGIN = Camera("origin", "color", "origin", 1, 1, np.eye(3))


class Cloud:
    def __init__(self, points: np.ndarray):
        self.points = points.astype(float)
        self.search = NearestSearch(self.points[:, None])

    def centred(self, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """Where ICP starts: the middle of the mesh's surface on the middle of the points."""
        middle = np.average(vertices, axis=0, weights=_areas(vertices, faces))
        return vertices - middle + self.points.mean(axis=0)

    def align(self, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rigid point-to-point ICP. Returns the moved vertices and each one's distance."""
        source, T = _compact(thinned(vertices, ICP_VERTICES)), np.eye(4)
        distances, index = self.search.find(source)
        for _ in range(ICP_STEPS):
            T, before = _fit(source, self.search.corners[:, 0].take(index, axis=0)), _rms(distances)
            distances, index = self.search.find(transform_points(T, source), index)
            if abs(_rms(distances) - before) < ICP_TOLERANCE_M:
                break
        moved = transform_points(T, vertices)
        order, distances = compact_order(moved), np.empty(len(moved))
        distances[order] = self.search.find(moved[order])[0]
        return moved, distances

    def roughly_scaled(self, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """A centred mesh, unturned, with the RMS radius of the points."""
        middle = self.points.mean(axis=0)
        radius = _rms(lengths(vertices - middle), _areas(vertices, faces))
        return middle + (vertices - middle) * _rms(lengths(self.points - middle)) / radius

    def scaled(self, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """A centred mesh at the size of the points, whatever its units.

        Pairs run both ways, since by its own vertices alone a mesh does best by shrinking.
        """
        vertices = self.roughly_scaled(vertices, faces)
        mesh = NearestSearch(thinned(vertices, ICP_VERTICES)[:, None])
        from_mesh, from_cloud = (
            _compact(thinned(p, SCALE_POINTS)) for p in (vertices, self.points)
        )
        T, on_cloud, on_mesh = np.eye(4), None, None
        for _ in range(ICP_STEPS):
            _, on_cloud = self.search.find(transform_points(T, from_mesh), on_cloud)
            _, on_mesh = mesh.find(transform_points(np.linalg.pinv(T), from_cloud), on_mesh)
            source = np.concatenate([from_mesh, mesh.corners[on_mesh, 0]])
            T = _fit(source, np.concatenate([self.search.corners[on_cloud, 0], from_cloud]), True)
        return transform_points(T, vertices)

    def distances_to(self, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """From evenly chosen points to the mesh's triangles."""
        points = _compact(thinned(self.points, CLOUD_TO_MESH_POINTS))
        return NearestSearch(vertices[faces]).find(points)[0]


def surface_errors(vertices: np.ndarray, faces: np.ndarray, points: np.ndarray) -> dict[str, float]:
    """The `surface` metrics of one frame. Where the mesh was placed has no effect."""
    cloud, errors = Cloud(points), dict[str, float]()
    centred = cloud.centred(vertices.astype(float), faces)
    for suffix, start in (("_mm", centred), ("_scaled_mm", cloud.scaled(centred, faces))):
        moved, distances = cloud.align(start)
        there, back = distances.mean(), cloud.distances_to(moved, faces).mean()
        metres = {
            "chamfer": (there + back) / 2,
            "p2s": there,
            "p2s_visible": distances[visible_vertices(moved, faces)].mean(),
            "cloud_to_mesh": back,
        }
        errors |= {name + suffix: 1000 * float(value) for name, value in metres.items()}
    return errors


def visible_vertices(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Those that the mesh does not hide from the origin; all, if it hides every one."""
    camera = close_up(_ORIGIN, vertices, _VISIBILITY_PIXELS, room=1.05)
    pixels, depth = camera.project(vertices)
    columns, rows = pixels.round().clip(0, _VISIBILITY_PIXELS - 1).astype(int).T
    nearest = render_depth(camera, vertices, faces)[rows, columns]
    visible = (nearest == 0) | (depth < nearest + _VISIBILITY_SLACK_M)
    return visible if visible.any() else ~visible


def thinned(points: np.ndarray, most: int) -> np.ndarray:
    return points[:: -(-len(points) // most)]


def _compact(points: np.ndarray) -> np.ndarray:
    return points[compact_order(points)]


def _fit(source: np.ndarray, target: np.ndarray, with_scale: bool = False) -> np.ndarray:
    """The 4x4 transform of least squares. Its scale favours neither side."""
    share = np.full(len(source), 1 / len(source))
    middles = share @ source, share @ target
    source, target = source - middles[0], target - middles[1]
    T = np.eye(4)
    T[:3, :3] = best_rotation(target.T @ source)[0]
    if with_scale:
        T[:3, :3] *= _rms(lengths(target)) / _rms(lengths(source))
    T[:3, 3] = middles[1] - T[:3, :3] @ middles[0]
    return T


def _areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    return vertex_areas(vertices, faces) + 1e-30


def _rms(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Never quite zero, so that it can divide."""
    return max(float(np.sqrt(np.average(values**2, weights=weights))), 1e-12)
