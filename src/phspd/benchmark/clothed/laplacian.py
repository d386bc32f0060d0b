"""Editing a mesh smoothly: move some vertices, and let the others follow."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from phspd.benchmark.submission import Mesh
from phspd.geometry.mesh import neighbour_mean, split_long_edges, vertex_normals

_MOST_HALVINGS = 4


def least_squares(rows: sparse.sparray, targets: np.ndarray) -> np.ndarray:
    """The x nearest to `rows @ x = targets`, for rows of full rank."""
    normal = sparse.csc_array(rows.T @ rows, dtype=float)
    symmetric = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    return splu(normal, "MMD_AT_PLUS_A", **symmetric).solve(rows.T @ targets)


def laplacian_edit(faces: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(V, K) offsets that keep each vertex's place among its neighbours, and are near `wanted`.

    The (V,) `weights` multiply rows. Each connected piece needs some that are positive.
    """
    laplacian = sparse.eye_array(len(weights)) - neighbour_mean(faces)
    rows = sparse.vstack([laplacian, sparse.diags_array(weights)])
    return least_squares(rows, np.vstack([np.zeros(wanted.shape), weights[:, None] * wanted]))


class Subdivision:
    """A mesh with its long edges halved. The old vertices come first, and stay where they were."""

    def __init__(self, coarse: Mesh, longest: float):
        vertices, faces = self.coarse = coarse
        spread = sparse.eye_array(len(vertices), format="csr")
        for _ in range(_MOST_HALVINGS):
            edges, faces = split_long_edges(spread @ vertices, faces, longest)
            if not len(edges):
                break
            middles = (spread[edges[:, 0]] + spread[edges[:, 1]]) / 2
            spread = sparse.vstack([spread, middles], format="csr")
        self.from_coarse = spread
        """Interpolates values of the old vertices."""

        # Halfway to the old vertices' tangent planes, so that no facets show (Phong tessellation).
        normals, flat = vertex_normals(*coarse), spread @ vertices
        across = normals[:, :, None] * normals[:, None]
        planes = spread @ (across @ vertices[..., None])[..., 0]
        lift = planes - np.einsum(
            "vij,vj->vi", (spread @ across.reshape(-1, 9)).reshape(-1, 3, 3), flat
        )
        self.fine = Mesh(flat + lift / 2, faces)
        self.normals = spread @ normals
