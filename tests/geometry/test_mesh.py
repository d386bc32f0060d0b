import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from phspd.geometry.mesh import neighbour_mean, split_long_edges, vertex_areas, vertex_normals

SPHERE = trimesh.creation.icosphere(3)
VERTICES, FACES = np.array(SPHERE.vertices), np.array(SPHERE.faces)


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_normals_of_a_batch_of_ellipsoids_are_their_gradients(kind):
    radii = np.array([[1, 1, 1], [1.3, 1, 0.8]])[:, None]
    gradients = VERTICES / radii
    expected = gradients / np.linalg.norm(gradients, axis=-1, keepdims=True)
    normals = vertex_normals(kind(VERTICES * radii + 5), kind(FACES))
    np.testing.assert_allclose(normals, expected, atol=0.02)


def test_a_vertex_of_no_face_has_a_zero_normal():
    assert not vertex_normals(np.r_[VERTICES, [[0, 0, 0]]], FACES)[-1].any()


def test_vertex_areas_sum_to_the_surface():
    assert vertex_areas(VERTICES, FACES).sum() == pytest.approx(SPHERE.area)


def test_neighbour_mean_agrees_with_trimesh():
    expected = [VERTICES[ring].mean(0) for ring in SPHERE.vertex_neighbors]
    np.testing.assert_allclose(neighbour_mean(FACES) @ VERTICES, expected, atol=1e-6)


@given(st.floats(0.05, 0.5))
def test_splitting_edges_keeps_the_same_closed_solid(longest):
    before = trimesh.Trimesh(VERTICES * [1, 2, 3], FACES, process=False)
    edges, faces = split_long_edges(before.vertices, FACES, longest)
    vertices = np.r_[before.vertices, before.vertices[edges].mean(1)]
    after = trimesh.Trimesh(vertices, faces, process=False)
    assert len(edges) == (before.edges_unique_length > longest).sum()
    assert after.is_volume
    assert (after.volume, after.area) == pytest.approx((before.volume, before.area))
