"""Each rival learns one body, through the real trainer, its saved weights and its `predict`."""

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from phspd.baselines.clothed_examples import ClothedExample, augment_clothed
from phspd.baselines.clothed_method import from_cube, sample_at, to_cube
from phspd.baselines.depthhuman import depth_sheet, follow_normals
from phspd.baselines.implicit import level_surface, occupancy_grid, slimmed
from phspd.benchmark.clothed.truth import clothed_surface
from phspd.benchmark.learned.crops import crop_camera
from phspd.benchmark.metrics.nearest import NearestSearch
from phspd.body.loading import load_body
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.mesh import face_area_normals
from phspd.geometry.raster import render_depth
from phspd.learning.pinhole import pixel_rays
from phspd.storage.dataset.reader import Dataset
from tests.benchmark.learned.overfit import overfit
from tests.benchmark.micro import micro_dataset

PIXEL_M = 0.03
CAMERA = Camera("", "color", "", 64, 64, np.array([[100.0, 0, 20], [0, 100, 40], [0, 0, 1]]))
K = torch.tensor(CAMERA.K, dtype=torch.float32)[None]


def distances(method, samples, predictions):
    """From the mesh to the truth, and back from what the camera sees of it.

    Only distance from the camera is forgiven: no ICP hides a wrong frame.
    """
    sample, (vertices, faces) = samples[0], predictions[0].mesh
    view = sample.color
    true, true_faces = clothed_surface(Dataset(micro_dataset()), sample, method.run.body)
    true = transform_points(view.camera.T_camera_world, true)
    crop = crop_camera(view.camera, view.box, 64)
    depth, found = render_depth(crop, true, true_faces), render_depth(crop, vertices, faces)
    vertices = vertices * np.median(depth[depth > 0]) / np.median(found[found > 0])
    visible = (crop.pixel_rays * depth[..., None])[depth > 0]
    to_truth = NearestSearch(true[true_faces]).find(vertices)[0].mean()
    return to_truth, NearestSearch(vertices[faces]).find(visible)[0].mean()


@pytest.mark.parametrize(
    ("name", "steps", "options"),
    [
        ("pifu", 60, {}),
        ("pifuhd", 50, {}),
        ("pamir", 35, {"fitting_steps": 3}),
        ("depthhuman", 30, {}),
        ("hmd", 30, {"frames": 2, "rate": 3e-3, "optimizer": "Adam"}),
    ],
)
def test_one_body_is_learned(name, steps, options, tmp_path):
    errors = distances(*overfit(name, tmp_path, steps, **{"frames": 1, **options}))
    assert max(errors) < 1.1 * PIXEL_M


def test_maps_and_points_still_agree_after_augmentation():
    dataset = Dataset(micro_dataset())
    maps = ("covered", "depth", "parts", "normals", "back_normals")
    example = ClothedExample(dataset, load_body(), 128, maps, points=600)(dataset[0])
    assert example["occupied"].mean() == pytest.approx(0.5, abs=0.01)
    torch.manual_seed(0)
    batch = augment_clothed(default_collate([example] * 8))
    assert set(batch["turn"].det().round().tolist()) == {-1, 1}

    def at(name, points):
        return sample_at(batch[name], to_cube(points, batch, batch["joints"][:, 0, 2]))[..., 0]

    assert at("covered", batch["points"])[batch["occupied"] > 0].mean() > 0.93
    rays, covered = pixel_rays(batch["K"], 128), batch["covered"][:, 0] > 0
    assert ((batch["normals"] * rays).sum(1)[covered] < 0).float().mean() > 0.97
    assert ((batch["back_normals"] * rays).sum(1)[covered] > 0).float().mean() > 0.97
    shins = batch["joints"][:, [4, 5]].lerp(batch["joints"][:, [7, 8]], 0.5)
    assert at("parts", shins).round().tolist() == [[4, 5]] * 8


def test_a_field_becomes_its_own_surface_facing_outward():
    middle, asked = torch.tensor([0.3, -0.2, 0.1]), []

    def ball(places):
        asked.append(places.shape[1])
        return 60 * (0.4 - (places - middle).norm(dim=-1))[None]

    vertices, faces = level_surface(occupancy_grid(ball, 96, torch.device("cpu")).numpy())
    spokes = vertices - middle.numpy()
    assert np.abs(np.linalg.norm(spokes, axis=1) - 0.4).max() < 0.003
    assert ((face_area_normals(vertices, faces) * spokes[faces[:, 0]]).sum(1) >= 0).all()
    assert sum(asked) < 96**3 / 5


@pytest.mark.parametrize(("radius", "chance"), [(0.25, 1 / 2), (0.5, 1 / 3)])
def test_only_a_swollen_field_has_its_odds_halved(radius, chance):
    field = slimmed(lambda places: radius - places.norm(dim=-1)[None], "cpu")
    assert field(torch.tensor([[[radius, 0, 0]]])).sigmoid() == pytest.approx(chance)


@pytest.mark.parametrize("logit", [-200.0, 200.0, float("nan")])
def test_a_field_with_no_surface_still_gives_a_mesh(logit):
    volume = occupancy_grid(lambda places: 0 * places[None, ..., 0] + logit, 40, "cpu")
    vertices, faces = level_surface(volume.numpy())
    assert len(faces) and np.isfinite(vertices).all()


def test_the_cube_is_the_crop_and_is_as_deep_as_it_is_wide():
    corners = torch.tensor([[-1.0, -1, 0], [1, 1, 0], [0, 0, 1], [0.3, -0.7, -0.5]])
    points = from_cube(corners, K[0], 64, torch.tensor(3.0))
    assert np.allclose(CAMERA.project(points.numpy())[0][:2], [[-0.5] * 2, [63.5] * 2], atol=1e-4)
    assert points[2, 2] - 3 == pytest.approx((points[1, 0] - points[0, 0]) / 2)
    batch = {"K": K, "image": torch.zeros(1, 3, 64, 64)}
    assert torch.allclose(to_cube(points[None], batch, torch.tensor([3.0]))[0], corners, atol=1e-5)


def test_normals_pull_a_noisy_depth_onto_its_plane():
    normal = torch.tensor([0.5, -0.3, -0.8]).view(1, 3, 1, 1)
    plane = -2.4 / (pixel_rays(K, 64) * normal).sum(1, keepdim=True)
    noise = 0.01 * torch.randn(plane.shape, generator=torch.Generator().manual_seed(0))
    mask = torch.zeros_like(plane)
    mask[..., 8:-8, 8:-8] = 1
    assert torch.allclose(follow_normals(plane, normal.expand(1, 3, 64, 64), mask, K), plane)
    pulled = follow_normals(plane + noise, normal.expand(1, 3, 64, 64), mask, K)
    assert (pulled - plane)[mask > 0].std() < 0.005


def test_a_depth_sheet_is_cut_at_jumps_and_faces_the_camera():
    depth = np.where(np.arange(64) < 30, 2.0, 3.0) * np.ones((64, 1))
    vertices, faces = depth_sheet(CAMERA, depth, np.ones((64, 64), bool))
    assert len(faces) == 2 * 63 * 62
    assert (face_area_normals(vertices, faces)[:, 2] < 0).all()
