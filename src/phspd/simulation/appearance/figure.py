"""A naked person at rest: the open body, and the flesh that its parameters cannot express."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy.sparse import csr_array

from phspd.body.girths import measure_body
from phspd.body.loading import load_body
from phspd.body.skeleton import JOINT_NAMES, PARENTS
from phspd.geometry.mesh import neighbour_mean, vertex_normals
from phspd.simulation.appearance.fields import random_waves

SMALLEST_ADULT_M = {"height": 1.45, "chest": 0.74, "waist": 0.6, "hips": 0.8, "biceps": 0.2}
# For each joint that bulges as it bends: the flesh's radius there, and how far the muscle above
# it swells, in metres.
_BULGES = {
    "elbow": (0.04, 0.005),
    "knee": (0.055, 0.004),
    "hip": (0.06, 0.006),
    "shoulder": (0.04, 0.003),
    "spine1": (0.08, 0.0),
}


@dataclass(frozen=True, eq=False)
class Figure:
    betas: np.ndarray
    joints: np.ndarray
    vertices: np.ndarray
    normals: np.ndarray
    template: np.ndarray
    """(V, 3) the same vertices on the mean body, where garments are cut."""
    faces: np.ndarray
    weights: np.ndarray
    bulges: np.ndarray
    """(V, 24) metres outward when each joint is bent by a right angle."""

    def smoothed(self, values: np.ndarray, rounds: int) -> np.ndarray:
        for _ in range(rounds):
            values = 0.25 * values + 0.75 * (_neighbour_mean() @ values)
        return values


def random_figure(rng: np.random.Generator) -> Figure:
    body = load_body()
    betas = _adult_shape(rng)
    template, weights = body.mesh.template.numpy(), body.mesh.weights.numpy()
    faces, vertices = body.faces.numpy(), body.mesh.shaped(betas).numpy()
    normals = vertex_normals(vertices, faces)

    # No real body is symmetric: each limb has its own thickness, and flesh lies unevenly on bone.
    slender = 1 - 0.7 * weights[:, [10, 11, 15, 20, 21, 22, 23]].sum(1)
    swelling = weights @ rng.normal(0, 0.0015, 24)
    swelling += 0.0012 * random_waves(rng, template, (0.12, 0.35))[0]
    drift = np.stack([random_waves(rng, template, (0.6, 1.5))[0] for _ in "xyz"], axis=1)
    vertices = (vertices + (slender * swelling)[:, None] * normals + 0.0015 * drift).astype("f4")
    bulges = _bulges() * rng.uniform(0.5, 1.3, 24).astype("f4")
    joints = body.rest_joints(betas).numpy()
    return Figure(betas.numpy(), joints, vertices, normals, template, faces, weights, bulges)


def _adult_shape(rng: np.random.Generator) -> torch.Tensor:
    """Normal betas, less the tail of a linear model that is smaller than any healthy adult."""
    body = load_body()
    while True:
        betas = torch.from_numpy(rng.normal(size=body.num_betas).clip(-2.5, 2.5)).float()
        sizes = measure_body(body, betas)
        if all(sizes[name] >= least for name, least in SMALLEST_ADULT_M.items()):
            return betas


@cache
def _neighbour_mean() -> csr_array:
    return neighbour_mean(load_body().faces.numpy())


@cache
def _bulges() -> np.ndarray:
    body = load_body()
    weights, template = body.mesh.weights.numpy(), body.mesh.template.numpy()
    joints = body.joint_template.numpy()
    bulges = np.zeros_like(weights)
    for joint, name in enumerate(JOINT_NAMES):
        if (sizes := _BULGES.get(name.rpartition("_")[2])) is None:
            continue
        radius, swelling = sizes
        above = weights[:, PARENTS[joint]]
        # Blend skinning loses 1 - cos(45°) of the radius where two bones share the skin evenly.
        pinch = 0.29 * radius * 4 * weights[:, joint] * above
        belly = (joints[joint] + joints[PARENTS[joint]]) / 2
        muscle = above * np.exp(-np.square(template - belly).sum(1) / 0.12**2)
        bulges[:, joint] = 0.7 * pinch + swelling * muscle
    return bulges
