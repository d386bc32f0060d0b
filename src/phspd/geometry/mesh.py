"""Triangle meshes: normals and connectivity."""

from typing import TYPE_CHECKING, Any

import numpy as np

from phspd.geometry.camera import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def face_area_normals(vertices: Array, faces: Any) -> Array:
    """(..., F, 3) outward normals, each twice as long as its triangle's area. numpy or torch."""
    if isinstance(vertices, np.ndarray):
        a, b, c = (vertices.take(corner, axis=-2) for corner in np.asarray(faces).T)
        return np.cross(b - a, c - a)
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
