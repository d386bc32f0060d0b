"""Points spread evenly over a body's surface."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phspd.body.model import Body, SkinnedPoints
from phspd.geometry.mesh import face_area_normals, unit, vertex_normals


@dataclass(frozen=True, eq=False)
class SurfaceSamples:
    points: SkinnedPoints
    normals: Tensor
    """(P, 3) on the mean shape at rest."""
    vertex_index: Tensor
    """(P, 3) corners of the triangle under each point."""
    mix: Tensor
    """(P, 3) barycentric weights of those corners."""
    part: Tensor
    """(P,) the joint that moves each point most."""


def sample_surface(body: Body, count: int, seed: int = 0) -> SurfaceSamples:
    """`count` points, even by area on any mesh. The first n are those that `count=n` gives."""
    vertices, faces = body.mesh.template.cpu().numpy(), body.faces.cpu().numpy()
    areas = np.linalg.norm(face_area_normals(vertices, faces), axis=1).astype(np.float64)
    order = _compact_order(vertices[faces].mean(1), areas)
    # Each point halves a gap that the earlier ones left along that order.
    index = np.arange(count)
    bits = np.arange(1, 33)
    halving = ((index[:, None] >> (bits - 1)) & 1) @ 0.5**bits
    rng = np.random.default_rng(seed)
    ends = np.cumsum(areas[order])
    chosen = order[np.searchsorted(ends, (halving + rng.random()) % 1 * ends[-1])]

    vertex_index = body.faces[torch.from_numpy(chosen)]
    mix = body.mesh.template.new_tensor(rng.dirichlet(np.ones(3), count))
    points = body.mesh.blend(vertex_index, mix)
    corner_normals = vertex_normals(body.mesh.template, body.faces)[vertex_index]
    normals = unit((mix[..., None] * corner_normals).sum(1))
    return SurfaceSamples(points, normals, vertex_index, mix, points.weights.argmax(1))


def _compact_order(centres: np.ndarray, areas: np.ndarray, levels: int = 10) -> np.ndarray:
    """An order of faces in which any run is a compact patch: halve by area, again and again."""
    order = np.arange(len(centres))
    cell = np.zeros(len(centres), np.int64)
    for level in range(levels):
        starts = np.flatnonzero(np.diff(cell, prepend=-1))
        points = centres[order]
        extent = np.maximum.reduceat(points, starts) - np.minimum.reduceat(points, starts)
        axis = extent.argmax(1).repeat(np.diff(starts, append=len(cell)))
        along = points[np.arange(len(cell)), axis]
        order = order[np.argsort(cell + along / (2 * np.ptp(centres)))]
        cell = (np.cumsum(areas[order]) / areas.sum() * (2 << level)).astype(np.int64)
    return order
