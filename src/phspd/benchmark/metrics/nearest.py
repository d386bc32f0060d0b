"""Exact nearest points or triangles, by a tree of boxes.

Neighbouring queries go down the tree together as a packet. They share its branches, which are what
a search spends its time on, and the arithmetic is vectorised across them.
"""

import numba
import numpy as np
from scipy.spatial import KDTree

Vector = tuple[float, float, float]
_LEAF_SIZE = 16
_PACKET = 32
_inlined = numba.njit(forceinline=True, error_model="numpy")


class NearestSearch:
    def __init__(self, corners: np.ndarray):
        """`corners` is (N, 1, 3) for points and (N, 3, 3) for triangles."""
        edges = np.array([0, len(corners)])
        while np.diff(edges).max() > _LEAF_SIZE:
            edges = np.sort(np.r_[edges, (edges[:-1] + edges[1:]) // 2])
        # Short leaves repeat their last item, so that the search's loops have a fixed length.
        places = np.minimum(edges[:-1, None] + np.arange(_LEAF_SIZE), edges[1:, None] - 1)
        order = compact_order(np.einsum("nkc->nc", corners))[places.ravel()]
        self.corners = corners.take(order, axis=0).astype(np.float64, copy=False)
        """In the order that answers refer to."""
        self._boxes = _boxes(self.corners.reshape(len(places), -1, 3))

    def find(
        self, queries: np.ndarray, guess: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distance from each of (M, 3) points to the nearest of `corners`, and its index.

        It is fast when the points are in `compact_order`, and more so with a `guess` of the answer.
        """
        index = np.zeros(len(queries), np.int64) if guess is None else guess.copy()
        queries = np.ascontiguousarray(queries, np.float64)
        return _search(self.corners, self._boxes, queries, index), index


def compact_order(points: np.ndarray) -> np.ndarray:
    """An order in which each half, each quarter and so on is a compact part."""
    return KDTree(points, leafsize=_LEAF_SIZE).indices


def _boxes(leaves: np.ndarray) -> np.ndarray:
    """(nodes, 2, 3) lows and highs. Node 1 is the root; node n has the children 2n and 2n + 1."""
    by_item = np.ascontiguousarray(leaves.swapaxes(0, 1))
    # A maximum is kept negated, so that boxes join by one minimum.
    levels = [np.stack([by_item.min(axis=0), -by_item.max(axis=0)], axis=1)]
    while len(levels[-1]) > 1:
        levels.append(np.minimum(levels[-1][::2], levels[-1][1::2]))
    return np.concatenate([levels[-1], *levels[::-1]]) * [[1], [-1]]


@numba.njit(cache=True, nogil=True, fastmath={"nnan", "nsz", "contract"})
def _search(
    corners: np.ndarray, boxes: np.ndarray, queries: np.ndarray, index: np.ndarray
) -> np.ndarray:
    count, leaves, are_points = len(queries), len(boxes) // 2, corners.shape[1] == 1
    distances, stack = np.empty(count), np.empty(128, np.int64)
    x, y, z, best = np.empty(_PACKET), np.empty(_PACKET), np.empty(_PACKET), np.empty(_PACKET)
    found = np.empty(_PACKET, np.int64)
    for start in range(0, count, _PACKET):
        for lane in range(_PACKET):
            query = min(start + lane, count - 1)
            x[lane], y[lane], z[lane] = point = _triple(queries[query])
            found[lane] = index[query]
            best[lane] = _to_point(_triple(corners[index[query], 0]), point)
        middle = x[_PACKET // 2], y[_PACKET // 2], z[_PACKET // 2]
        stack[0], top = 1, 1
        while top > 0:
            top -= 1
            node, reached = stack[top], 0
            box = _box(boxes, node)
            for lane in range(_PACKET):
                reached += _to_box(box, (x[lane], y[lane], z[lane])) < best[lane]
            if reached == 0:
                continue
            if node < leaves:
                near = 2 * node
                near += _to_box(_box(boxes, near + 1), middle) < _to_box(_box(boxes, near), middle)
                stack[top], stack[top + 1] = near ^ 1, near
                top += 2
                continue
            for item in range((node - leaves) * _LEAF_SIZE, (node - leaves + 1) * _LEAF_SIZE):
                a = _triple(corners[item, 0])
                if are_points:
                    for lane in range(_PACKET):
                        squared = _to_point(a, (x[lane], y[lane], z[lane]))
                        found[lane] = item if squared < best[lane] else found[lane]
                        best[lane] = min(squared, best[lane])
                    continue
                b, c = _triple(corners[item, 1]), _triple(corners[item, 2])
                for lane in range(_PACKET):
                    point = x[lane], y[lane], z[lane]
                    squared = _to_triangle(_minus(a, point), _minus(b, point), _minus(c, point))
                    found[lane] = item if squared < best[lane] else found[lane]
                    best[lane] = min(squared, best[lane])
        for lane in range(min(_PACKET, count - start)):
            distances[start + lane], index[start + lane] = np.sqrt(best[lane]), found[lane]
    return distances


@_inlined
def _box(boxes: np.ndarray, node: int) -> tuple[Vector, Vector]:
    return _triple(boxes[node, 0]), _triple(boxes[node, 1])


@_inlined
def _to_point(a: Vector, b: Vector) -> float:
    """Squared, as are the other distances here."""
    return _dot(_minus(a, b), _minus(a, b))


@_inlined
def _triple(row: np.ndarray) -> Vector:
    return row[0], row[1], row[2]


@_inlined
def _to_box(box: tuple[Vector, Vector], point: Vector) -> float:
    below, above = _minus(box[0], point), _minus(point, box[1])
    gap = max(below[0], above[0], 0.0), max(below[1], above[1], 0.0), max(below[2], above[2], 0.0)
    return _dot(gap, gap)


@_inlined
def _to_triangle(a: Vector, b: Vector, c: Vector) -> float:
    """From the origin."""
    normal = _cross(_minus(b, a), _minus(c, a))
    sides = _dot(_cross(a, b), normal), _dot(_cross(b, c), normal), _dot(_cross(c, a), normal)
    if min(sides) > 0:
        return _dot(a, normal) ** 2 / _dot(normal, normal)
    return min(_to_segment(a, b), _to_segment(b, c), _to_segment(c, a))


@_inlined
def _to_segment(a: Vector, b: Vector) -> float:
    along = _minus(b, a)
    share = min(max(-_dot(a, along) / max(_dot(along, along), 1e-300), 0.0), 1.0)
    nearest = (a[0] + share * along[0], a[1] + share * along[1], a[2] + share * along[2])
    return _dot(nearest, nearest)


@_inlined
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_inlined
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@_inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
