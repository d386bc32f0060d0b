"""A body on fewer of its vertices."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from scipy.spatial import KDTree

from phspd.body.model import Body
from phspd.body.surface import sample_surface
from phspd.geometry.mesh import vertex_normals

_SIDE_M = 0.02
"""Vertices that face apart count as this much farther away, so that the thighs stay two."""


@lru_cache(maxsize=4)
def coarse_body(body: Body, count: int) -> Body:
    """At most `count` vertices, even by area. Each of the others merges into the nearest."""
    if count >= len(body.mesh.template):
        return body
    samples = sample_surface(body, count)
    kept = samples.vertex_index.gather(1, samples.mix.argmax(1, keepdim=True)).unique()
    normals = vertex_normals(body.mesh.template, body.faces)
    places = torch.cat([body.mesh.template, _SIDE_M * normals], dim=1).numpy()
    faces = KDTree(places[kept]).query(places)[1][body.faces.numpy()]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    mesh = body.mesh.blend(kept[:, None], torch.ones(len(kept), 1))
    return replace(body, mesh=mesh, faces=torch.from_numpy(faces))
