import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree

from phspd.body.surface import sample_surface


def as_trimesh(body):
    return trimesh.Trimesh(body.mesh.template, body.faces, process=False)


def test_each_part_gets_samples_in_proportion_to_its_area(any_body):
    mesh = as_trimesh(any_body)
    parts = any_body.mesh.weights[any_body.faces].mean(1).argmax(1)
    expected = np.bincount(parts, mesh.area_faces) / mesh.area
    shares = np.bincount(sample_surface(any_body, 4000).part, minlength=24) / 4000
    np.testing.assert_allclose(shares, expected, atol=0.005)


@pytest.mark.parametrize("count", [100, 700, 3000])
def test_any_prefix_leaves_smaller_gaps_than_random_points(any_body, count):
    mesh = as_trimesh(any_body)
    probes, random = (trimesh.sample.sample_surface(mesh, n, seed=n)[0] for n in (5000, count))
    prefix = sample_surface(any_body, 3000).points.template[:count]
    ours, theirs = (np.percentile(KDTree(p).query(probes)[0], 95) for p in (prefix, random))
    assert ours < 0.92 * theirs
    torch.testing.assert_close(sample_surface(any_body, count).points.template, prefix)


def test_samples_stay_on_the_posed_mesh(any_body):
    samples = sample_surface(any_body, 500, seed=3)
    betas = torch.linspace(-1, 1, 10)
    posed = any_body(betas, 0.3 * torch.arange(72.0).sin().view(24, 3), torch.ones(3))
    points = samples.points.posed(samples.points.shaped(betas), posed.skeleton)
    on_mesh = (posed.vertices[samples.vertex_index] * samples.mix[..., None]).sum(1)
    assert (points - on_mesh).norm(dim=1).max() < 0.002


def test_normals_point_out_of_the_body(any_body):
    samples, mesh = sample_surface(any_body, 4000), as_trimesh(any_body)
    # By the divergence theorem, the flux of position through the surface is thrice the volume.
    flux = (samples.points.template * samples.normals).sum(1).mean() * mesh.area
    assert flux == pytest.approx(3 * mesh.volume, rel=0.06)
