"""Exact nearest points or triangles, in a tree of boxes whose search starts from a guess.

ICP asks nearly the same question thirty times, so its last answer bounds the next search tightly.
"""

import numba
import numpy as np
from scipy.spatial import KDTree

_LEAF_SIZE = 8


class NearestSearch:
    def __init__(self, corners: np.ndarray):
        """`corners` is (N, 1, 3) for points and (N, 3, 3) for triangles."""
        order = KDTree(corners.mean(axis=1), leafsize=_LEAF_SIZE, compact_nodes=False).indices
        self.corners = np.ascontiguousarray(corners[order], np.float64)
        """In the order that answers refer to."""
        edges = np.array([0, len(corners)])
        while np.diff(edges).max() > _LEAF_SIZE:
            edges = np.sort(np.r_[edges, (edges[:-1] + edges[1:]) // 2])
        self._edges = edges
        self._leaf_of = np.arange(len(edges) - 1).repeat(np.diff(edges))
        # A maximum is kept negated, so that boxes join by one minimum.
        flat, starts = self.corners.reshape(-1, 3), edges[:-1] * corners.shape[1]
        levels = [np.minimum.reduceat(np.hstack([flat, -flat]), starts)]
        while len(levels[-1]) > 1:
            levels.append(np.minimum(levels[-1][::2], levels[-1][1::2]))
        # Node n has the children 2n and 2n + 1, and the root is node 1.
        self._boxes = np.concatenate([levels[-1], *levels[::-1]]) * [1, 1, 1, -1, -1, -1]

    def find(
        self, queries: np.ndarray, guess: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distance from each of (M, 3) points to the nearest of `corners`, and its index."""
        index = np.full(len(queries), -1) if guess is None else guess.copy()
        tree = self.corners, self._boxes, self._edges, self._leaf_of
        return _search(*tree, np.ascontiguousarray(queries, np.float64), index), index


@numba.njit(cache=True, nogil=True)
def _search(
    corners: np.ndarray,
    boxes: np.ndarray,
    edges: np.ndarray,
    leaf_of: np.ndarray,
    queries: np.ndarray,
    index: np.ndarray,
) -> np.ndarray:
    leaves, are_points = len(edges) - 1, corners.shape[1] == 1
    distances, stack, found = np.empty(len(queries)), np.empty(128, np.int64), 0
    for query in range(len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        if index[query] >= 0:
            found = index[query]
        # Start in the guess's leaf and climb, searching the other half of each level.
        climber, best = leaves + leaf_of[found], np.inf
        stack[0], top = climber, 1
        while top > 0 or climber > 1:
            if top > 0:
                top -= 1
                node = stack[top]
            else:
                node, climber = climber ^ 1, climber >> 1
            if _to_box(boxes, node, x, y, z) >= best:
                continue
            if node < leaves:
                near = 2 * node
                if best == np.inf or not are_points or index[query] < 0:
                    near += _to_box(boxes, near + 1, x, y, z) < _to_box(boxes, near, x, y, z)
                stack[top], stack[top + 1] = near ^ 1, near
                top += 2
                continue
            for item in range(edges[node - leaves], edges[node - leaves + 1]):
                a = (corners[item, 0, 0] - x, corners[item, 0, 1] - y, corners[item, 0, 2] - z)
                if are_points:
                    squared = _dot(a, a)
                else:
                    b = (corners[item, 1, 0] - x, corners[item, 1, 1] - y, corners[item, 1, 2] - z)
                    c = (corners[item, 2, 0] - x, corners[item, 2, 1] - y, corners[item, 2, 2] - z)
                    squared = _to_triangle(a, b, c)
                if squared < best:
                    best, found = squared, item
        distances[query], index[query] = np.sqrt(best), found
    return distances


Vector = tuple[float, float, float]


@numba.njit(cache=True, nogil=True, inline="always")
def _to_box(boxes: np.ndarray, node: int, x: float, y: float, z: float) -> float:
    dx = max(boxes[node, 0] - x, x - boxes[node, 3], 0.0)
    dy = max(boxes[node, 1] - y, y - boxes[node, 4], 0.0)
    dz = max(boxes[node, 2] - z, z - boxes[node, 5], 0.0)
    return dx * dx + dy * dy + dz * dz


@numba.njit(cache=True, nogil=True)
def _to_triangle(a: Vector, b: Vector, c: Vector) -> float:
    """The squared distance from the origin."""
    normal = _cross(_minus(b, a), _minus(c, a))
    sides = _dot(_cross(a, b), normal), _dot(_cross(b, c), normal), _dot(_cross(c, a), normal)
    if min(sides) > 0:
        return _dot(a, normal) ** 2 / _dot(normal, normal)
    return min(_to_segment(a, b), _to_segment(b, c), _to_segment(c, a))


@numba.njit(cache=True, nogil=True)
def _to_segment(a: Vector, b: Vector) -> float:
    along = _minus(b, a)
    share = min(max(-_dot(a, along) / max(_dot(along, along), 1e-300), 0.0), 1.0)
    nearest = (a[0] + share * along[0], a[1] + share * along[1], a[2] + share * along[2])
    return _dot(nearest, nearest)


@numba.njit(cache=True, nogil=True)
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@numba.njit(cache=True, nogil=True)
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@numba.njit(cache=True, nogil=True)
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
