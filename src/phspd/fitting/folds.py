"""The part of the clothes that even garments do not explain: hems, hoods, bulges and hair."""

import numpy as np
import torch
from scipy.sparse import coo_array, eye_array
from scipy.sparse.linalg import cg

from phspd.fitting.assessment import Assessment
from phspd.fitting.mannequin import Figure
from phspd.fitting.problem import Problem
from phspd.geometry.mesh import mesh_edges

_OUTLIER_M = 0.03
_SMOOTHNESS = 1.0
_FADE = 0.02
"""Both relative to one point. The layer fades back to the garment where nothing was seen."""


def with_folds(problem: Problem) -> Figure:
    """The figure with one more layer of cloth, which is smooth and the same in every frame."""
    mannequin, matches = problem.figure.mannequin, Assessment(problem).matches
    outward = -(matches.gap * matches.normals).sum(2)
    trust = problem.evidence.point_weights / (1 + matches.gap.square().sum(2) / _OUTLIER_M**2) ** 2
    # Cloth moves, so more frames sharpen the layer only slowly.
    trust = trust * problem.shared_weights()[..., None] / len(problem.evidence) ** 0.5
    site, sites = matches.site.flatten().cpu().numpy(), len(mannequin.mix)
    weights, pulls = (
        np.bincount(site, values.flatten().cpu().numpy(), sites)
        for values in (trust, trust * outward)
    )

    count = len(problem.figure.offsets)
    corners = (np.arange(sites).repeat(3), mannequin.vertex_index.flatten().cpu().numpy())
    at_sites = coo_array((mannequin.mix.flatten().cpu().numpy(), corners), (sites, count)).tocsr()
    edges, _ = mesh_edges(mannequin.body.faces.cpu().numpy())
    ends = (np.arange(len(edges)).repeat(2), edges.ravel())
    across = coo_array((np.tile([1.0, -1.0], len(edges)), ends), (len(edges), count)).tocsr()
    matrix = at_sites.T @ (at_sites * weights[:, None]) + _SMOOTHNESS * across.T @ across
    folds, _ = cg(matrix + _FADE * eye_array(count), at_sites.T @ pulls, rtol=1e-3)
    return mannequin.dress(problem.figure.shape, torch.as_tensor(folds).to(problem.table))
