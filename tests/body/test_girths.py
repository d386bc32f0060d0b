from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ellipe

from phspd.body.girths import MEASUREMENTS, measure_body, measure_vertices
from phspd.body.loading import load_body
from phspd.body.model import SkinnedPoints


def tube(start, end, radii, groove=0.0):
    """An elliptic cylinder, with a narrow groove along it that a tape must span."""
    mesh = trimesh.creation.cylinder(1, 1, sections=360)
    mesh.vertices[np.abs(mesh.vertices[:, 0] - 1) < 1e-9, 0] -= groove
    mesh.apply_scale([*radii, np.linalg.norm(end - start)])
    mesh.apply_transform(trimesh.geometry.align_vectors([0, 0, 1], end - start))
    return mesh.apply_translation((start + end) / 2)


def ellipse(a, b):
    return 4 * a * ellipe(1 - (b / a) ** 2)


def test_a_body_of_tubes_has_their_known_girths():
    body = load_body()
    joints = body.joint_template.numpy().astype(float)

    def upright(low, high, *shape, **options):
        return tube(np.array([0, low, 0]), np.array([0, high, 0]), shape, **options)

    parts = [upright(-0.32, -0.2, 0.19, 0.13), upright(-0.2, 0, 0.14, 0.1)]
    parts.append(upright(0, 0.58, 0.17, 0.12, groove=0.3))
    for right, size in enumerate((1.0, 1.1)):
        hip, knee, shoulder, elbow, wrist = joints[np.array([1, 4, 16, 18, 20]) + right]
        parts.append(tube(shoulder, elbow, [0.05 * size] * 2))
        parts.append(tube(elbow, wrist, [0.04 * size] * 2))
        parts.append(tube(hip + 0.25 * (knee - hip), knee, [0.08 * size] * 2))
        parts.append(tube(knee, knee * [1, 0, 1] - [0, 1.14, 0], [0.05] * 2))
    mesh = trimesh.util.concatenate(parts)
    vertices = torch.tensor(mesh.vertices)
    growing = SkinnedPoints(vertices, 0.1 * vertices[..., None], None, torch.zeros(0))
    tubes = replace(body, mesh=growing, faces=torch.tensor(mesh.faces))

    expected = {
        "chest": ellipse(0.17, 0.12),
        "waist": ellipse(0.14, 0.1),
        "hips": ellipse(0.19, 0.13),
        "biceps": 2 * np.pi * 0.05 * 1.05,
        "forearm": 2 * np.pi * 0.04 * 1.05,
        "thigh": 2 * np.pi * 0.08 * 1.05,
        "height": 1.72,
    }
    assert measure_body(tubes, np.zeros(1)) == pytest.approx(expected, abs=1e-4)
    larger = {name: 1.2 * metres for name, metres in expected.items()}
    assert measure_body(tubes, np.array([2.0])) == pytest.approx(larger, abs=1e-4)


@given(st.floats(0.7, 1.3), st.tuples(*[st.floats(-3, 3)] * 3))
def test_measurements_scale_with_the_body_wherever_it_stands(scale, shift):
    body = load_body()
    expected = {name: scale * size for name, size in measure_body(body, torch.zeros(1)).items()}
    moved = scale * body.mesh.template.double().numpy() + shift
    assert measure_vertices(body, moved) == pytest.approx(expected, abs=1e-6)


def test_a_layer_of_clothes_adds_about_two_pi_times_its_thickness():
    body, betas = load_body(), torch.zeros(10)
    dressed = body.rest_vertices(betas, torch.full((len(body.mesh.template),), 0.01))
    thick, bare = measure_vertices(body, dressed.numpy()), measure_body(body, betas)
    for name in MEASUREMENTS[:-1]:
        assert thick[name] - bare[name] == pytest.approx(2 * np.pi * 0.01, abs=0.012)


def test_every_mesh_of_one_shape_measures_the_same(any_body):
    for betas in np.random.default_rng(0).normal(0, 1.5, (20, 10)):
        sizes = measure_body(any_body, betas)
        assert tuple(sizes) == MEASUREMENTS
        assert sizes == pytest.approx(measure_body(load_body(), betas), abs=0.003)
