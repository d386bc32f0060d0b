"""The finer mesh that carries wrinkles and patterns over a posed coarse one."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from phspd.body.loading import load_body
from phspd.geometry.mesh import split_long_edges, unit
from phspd.simulation.appearance.skirt import skirt_template

_LONGEST_EDGES_M = (0.014, 0.008)
MAX_DETAIL = len(_LONGEST_EDGES_M)


@dataclass(frozen=True, eq=False)
class Refinement:
    template: np.ndarray
    """(Vc, 3) on the mean body. The body's own vertices come first, then any skirt's."""
    faces: np.ndarray
    from_coarse: csr_array
    split_edges: tuple[np.ndarray, ...]
    """For each round of splitting, the ends of the edges that gave the new vertices."""

    def rounding(self, coarse: np.ndarray, coarse_normals: np.ndarray) -> np.ndarray:
        """(Vc,) heights that lift the new vertices from flat facets to a curved surface."""
        points, normals = self.from_coarse @ coarse, unit(self.from_coarse @ coarse_normals)
        heights = np.zeros(len(coarse), np.float32)
        for a, b in (edges.T for edges in self.split_edges):
            sagitta = ((points[b] - points[a]) * (normals[b] - normals[a])).sum(1) / 8
            heights = np.r_[heights, (heights[a] + heights[b]) / 2 + sagitta]
        return heights


@cache
def refinement(detail: int, with_skirt: bool) -> Refinement:
    body = load_body()
    coarse, faces = body.mesh.template.numpy(), body.faces.numpy()
    if with_skirt:
        skirt, skirt_faces = skirt_template()
        coarse, faces = np.r_[coarse, skirt], np.r_[faces, skirt_faces + len(coarse)]
    from_coarse = eye_array(len(coarse), dtype=np.float32, format="csr")
    rounds = []
    for longest in _LONGEST_EDGES_M[:detail]:
        edges, faces = split_long_edges(from_coarse @ coarse, faces, longest)
        midpoints = (from_coarse[edges[:, 0]] + from_coarse[edges[:, 1]]) * np.float32(0.5)
        from_coarse = vstack([from_coarse, midpoints], format="csr")
        rounds.append(edges)
    return Refinement(from_coarse @ coarse, faces.astype(np.int32), from_coarse, tuple(rounds))
