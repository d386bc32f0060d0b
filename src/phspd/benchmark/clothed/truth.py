"""The closest thing to a frame's true clothed surface that a dataset has, and what is inside it."""

from functools import lru_cache

import numba
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from phspd.benchmark.submission import Mesh
from phspd.body.model import Body
from phspd.geometry.camera import transform_points
from phspd.simulation.person import make_person
from phspd.simulation.stage import move_parameters
from phspd.storage.dataset.reader import Dataset
from phspd.storage.dataset.sample import Sample

_known_person = lru_cache(maxsize=8)(make_person)


def clothed_surface(dataset: Dataset, sample: Sample, body: Body) -> Mesh:
    """In the dataset's world: the stored mesh, a synthetic person's, or else the dressed label."""
    arrays, label = dataset.take_arrays(sample.take.name), sample.label
    if "clothed_faces" in arrays and (stored := sample.array("clothed")) is not None:
        return Mesh(stored, arrays["clothed_faces"])
    assert label is not None
    if "outfit_seed" in sample.take.details:
        return synthetic_surface(dataset, sample)
    clothing = torch.tensor(arrays["clothing"]).float() if "clothing" in arrays else None
    betas, pose, transl, _ = map(torch.from_numpy, label)
    return Mesh(body(betas, pose, transl, clothing).vertices.numpy(), body.faces.numpy())


def synthetic_surface(dataset: Dataset, sample: Sample) -> Mesh:
    """Made again from its seeds: stored for every training frame, it would fill gigabytes."""
    seeds, label = sample.take.details, sample.label
    assert label is not None
    detail = dataset.manifest.settings["size"]["detail"]
    person = _known_person(seeds["person_seed"], None, detail, seeds["outfit_seed"])
    up = dataset.take_arrays(sample.take.name)["up"]
    T_upright_world = np.eye(4)
    T_upright_world[:3, :3] = Rotation.align_vectors([0, 1, 0], up)[0].as_matrix()
    pelvis = person.rest_joints[0]
    upright = move_parameters(T_upright_world, label.pose[None], label.transl[None], pelvis)
    clothed = person.pose(*upright, np.array([sample.time])).clothed[0]
    return Mesh(transform_points(T_upright_world.T, clothed), person.clothed_faces)


def contains(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """Which of (N, 3) points have an unclosed layer of the mesh both before and behind them in z.

    Layers are counted with their signs, so limbs may overlap and a skirt may be an open tube.
    """
    order = points[:, 1].argsort()
    corners = mesh.vertices[mesh.faces].astype(float)
    inside = np.empty(len(points), bool)
    inside[order] = (_layers(corners, *np.array(points[order].T, float, order="C")) > 0).all(axis=0)
    return inside


@numba.njit(cache=True, nogil=True)
def _layers(corners: np.ndarray, xs: np.ndarray, ys: np.ndarray, zs: np.ndarray) -> np.ndarray:
    """(2, N) winding numbers along -z and +z, for points in order of y."""
    layers = np.zeros((2, len(xs)), np.int32)
    for f in range(len(corners)):
        (ax, ay, az), (bx, by, bz), (cx, cy, cz) = corners[f, 0], corners[f, 1], corners[f, 2]
        first = np.searchsorted(ys, min(ay, by, cy))
        for p in range(first, np.searchsorted(ys, max(ay, by, cy))):
            x, y = xs[p], ys[p]
            a = (bx - x) * (cy - y) - (by - y) * (cx - x)
            b = (cx - x) * (ay - y) - (cy - y) * (ax - x)
            c = (ax - x) * (by - y) - (ay - y) * (bx - x)
            if min(a, b, c) > 0 or max(a, b, c) < 0:
                is_behind = (a * az + b * bz + c * cz) / (a + b + c) > zs[p]
                layers[int(is_behind), p] += 1 if (a > 0) == is_behind else -1
    return layers
