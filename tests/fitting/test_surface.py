"""The solver's surface against the whole posed mesh, and against a plain search of it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import cKDTree

from phspd.body.loading import load_body
from phspd.fitting.mannequin import SURFACE_SITES, mannequin_of
from phspd.fitting.parameters import SIZE
from phspd.fitting.priors import pose_prior
from phspd.fitting.residuals import floor_rows
from phspd.fitting.views import PosedSurface, skeleton_of
from phspd.geometry.mesh import vertex_normals

CPU = torch.device("cpu")


def posed(seed, body=None):
    """A person of any shape and clothes in some pose, and their whole mesh."""
    body, generator = body or load_body(), torch.Generator().manual_seed(seed)
    mannequin = mannequin_of(body, CPU)
    figure = mannequin.dress(0.5 * torch.randn(len(mannequin.usual_shape), generator=generator))
    pose = pose_prior(CPU).usual + 0.15 * torch.randn(1, SIZE, generator=generator)
    skeleton = skeleton_of(figure, pose)
    vertices = body.mesh.posed(body.mesh.shaped(figure.betas) + figure.offsets, skeleton)[0]
    return figure, PosedSurface(figure, skeleton), vertices.contiguous()


@pytest.mark.parametrize("seed", range(3))
def test_points_off_the_mesh_are_matched_nearby_and_at_their_true_distance(seed):
    _, surface, vertices = posed(seed)
    mesh = trimesh.Trimesh(vertices, load_body().faces, process=False)
    on_mesh, faces = trimesh.sample.sample_surface(mesh, 3000, seed=seed)
    normals = mesh.face_normals[faces]
    points = torch.tensor(on_mesh + 0.006 * normals)[normals[:, 2] > 0.3].float()
    matches = surface.match(points.T[None].contiguous(), torch.tensor([[0.0, 0.0, 30.0]]))
    sites = surface.at_sites(torch.arange(SURFACE_SITES)[None])[0][0].T
    excess = (sites[matches.site[0]] - points).norm(dim=1).numpy() - cKDTree(sites).query(points)[0]
    assert np.percentile(excess, 90) < 0.008
    outward = -(matches.gap * matches.normals).sum(1)
    assert (outward - 0.006).abs().quantile(0.8) < 0.002


def test_pose_correctives_move_the_surface_as_they_move_the_mesh():
    body = load_body()
    normals = vertex_normals(body.mesh.template, body.faces)
    swelling = 0.004 * torch.randn(207, generator=torch.Generator().manual_seed(1))
    swollen = replace(body, mesh=replace(body.mesh, posedirs=normals[..., None] * swelling))
    every = torch.arange(SURFACE_SITES)[None]
    (_, plain, before), (_, corrected, after) = posed(0), posed(0, swollen)
    sites, outward = plain.at_sites(every)
    found = float(((corrected.at_sites(every)[0] - sites) * outward).sum(1).median())
    expected = float(((after - before) * vertex_normals(before, body.faces)).sum(1).median())
    assert abs(expected) > 0.003
    assert found == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_floor_finds_how_deep_the_lowest_vertex_is(seed):
    _, surface, vertices = posed(seed)
    lowest = float(vertices[:, 1].min())
    rows = floor_rows(surface, torch.tensor([0, 1, 0, lowest + 0.05]))
    assert rows.residual.min() < 0
    assert float(rows.position[0, 1].min()) == pytest.approx(lowest, abs=0.012)


@pytest.mark.parametrize("seed", range(3))
def test_the_stored_clothing_gives_the_surface_that_was_fitted(seed):
    figure, body = posed(seed)[0], load_body()
    fitted = body.mesh.shaped(figure.betas) + figure.offsets
    stored = body.rest_vertices(figure.betas, figure.clothing())
    mesh, chosen = trimesh.Trimesh(fitted, body.faces, process=False), slice(None, None, 40)
    apart = trimesh.proximity.closest_point_naive(mesh, stored[chosen])[1]
    assert np.percentile(apart[figure.clothing()[chosen] > 0], 80) < 0.0015
