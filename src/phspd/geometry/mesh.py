"""Triangle meshes: normals, areas and connectivity."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from phspd.geometry.camera import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Which edges are split, and the triangles that result: 0-2 are corners, 3-5 the edges' midpoints.
_SPLITS = {
    (True, False, False): [[0, 3, 2], [3, 1, 2]],
    (True, True, False): [[3, 1, 4], [0, 3, 4], [0, 4, 2]],
    (True, True, True): [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]],
}


def face_area_normals(vertices: Array, faces: Any) -> Array:
    """(..., F, 3) outward normals, each twice as long as its triangle's area. numpy or torch."""
    if isinstance(vertices, np.ndarray):
        a, b, c = (vertices.take(corner, axis=-2) for corner in np.asarray(faces).T)
        return cast("Array", np.cross(b - a, c - a))
    a, b, c = (vertices.index_select(-2, corner) for corner in faces.T)
    return (b - a).cross(c - a, dim=-1)


def vertex_normals(vertices: Array, faces: Any) -> Array:
    """(..., V, 3) unit normals, weighted by area. numpy arrays, or torch tensors with gradients."""
    normals = face_area_normals(vertices, faces)
    if isinstance(vertices, np.ndarray):
        summed = np.empty_like(vertices)
        corners = np.asarray(faces).T.ravel()
        for *batch, axis in np.ndindex(*vertices.shape[:-2], 3):
            shares = np.tile(normals[*batch, :, axis], 3)
            summed[*batch, :, axis] = np.bincount(corners, shares, vertices.shape[-2])
        return unit(summed)
    summed = vertices.new_zeros(vertices.shape)
    for corner in faces.T:
        summed = summed.index_add(-2, corner, normals)
    return unit(summed)


def unit(vectors: Array) -> Array:
    """(..., 3) vectors scaled to length 1; zero stays zero. numpy or torch."""
    x, y, z = vectors[..., 0:1], vectors[..., 1:2], vectors[..., 2:3]
    return vectors / (x * x + y * y + z * z).clip(1e-30) ** 0.5


def mesh_edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (E, 2) distinct edges, and the (F, 3) edge that leaves each corner of each face."""
    count = int(faces.max()) + 1
    start, end = faces.astype(np.int64), np.roll(faces, -1, axis=1)
    keys, face_edges = np.unique(
        np.minimum(start, end) * count + np.maximum(start, end), return_inverse=True
    )
    return np.stack(np.divmod(keys, count), axis=1), face_edges.reshape(faces.shape)


def neighbour_mean(faces: np.ndarray) -> "csr_array":
    """The sparse (V, V) matrix that gives each vertex the mean of its neighbours' values."""
    from scipy.sparse import csr_array

    edges, _ = mesh_edges(faces)
    rows, columns = np.concatenate([edges, edges[:, ::-1]]).T
    return csr_array(((1 / np.bincount(rows))[rows].astype(np.float32), (rows, columns)))


def vertex_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(V,) areas: a third of each triangle goes to each of its corners."""
    sixths = np.linalg.norm(face_area_normals(vertices, faces), axis=1) / 6
    return np.bincount(faces.ravel(), sixths.repeat(3), len(vertices))


def split_long_edges(
    vertices: np.ndarray, faces: np.ndarray, longest: float
) -> tuple[np.ndarray, np.ndarray]:
    """Halve every edge over `longest`, leaving no cracks.

    Returns the (N, 2) edges whose midpoints become vertices V to V + N - 1, and the new faces.
    """
    edges, face_edges = mesh_edges(faces)
    long = np.linalg.norm(vertices[edges[:, 0]] - vertices[edges[:, 1]], axis=1) > longest
    midpoints = (len(vertices) + np.cumsum(long) - 1)[face_edges]
    is_split = long[face_edges]
    pieces = [faces[~is_split.any(1)]]
    for pattern, triangles in _SPLITS.items():
        for turn in range(1 if all(pattern) else 3):
            match = (np.roll(is_split, turn, axis=1) == pattern).all(1)
            points = np.hstack([np.roll(part[match], turn, axis=1) for part in (faces, midpoints)])
            pieces.append(points[:, triangles].reshape(-1, 3))
    return edges[long], np.concatenate(pieces)
