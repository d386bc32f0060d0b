import numpy as np
import pytest
import roma
import torch
from torch.utils.data import default_collate

from phspd.benchmark.group_shape.coarse import coarse_body
from phspd.benchmark.group_shape.examples import DrawnCrops
from phspd.benchmark.group_shape.occlusion import lie_on, occlude
from phspd.benchmark.group_shape.proxy import as_proxy, proxy_planes
from phspd.benchmark.group_shape.silhouettes import fill_silhouettes
from phspd.benchmark.group_shape.synthesis import Photographer
from phspd.benchmark.group_shape.wardrobe import Wardrobe
from phspd.benchmark.learned.crops import crop_camera, crop_inputs
from phspd.body.girths import measure_vertices
from phspd.body.loading import load_body
from phspd.geometry.raster import render_depth
from phspd.learning.pinhole import project
from phspd.storage.openpose import COCO_17_NAMES


@pytest.fixture(scope="module")
def photographer():
    return Photographer(load_body(), np.zeros((1, 24, 3)), 128, clothes=0)


def test_a_silhouette_is_that_of_its_true_body(photographer):
    pictures, truth = photographer.shoot([3, 4], 2)
    pose = roma.rotmat_to_rotvec(truth["rotations"])
    bodies = photographer.body(truth["betas"], pose, truth["transl"])
    for picture, vertices in zip(pictures, bodies.vertices.numpy(), strict=True):
        whole = render_depth(picture.camera, vertices, photographer.body.faces.numpy()) > 0
        assert (whole & picture.mask).sum() > 0.92 * (whole | picture.mask).sum()
    assert torch.equal(truth["betas"][0], truth["betas"][1])
    assert not torch.equal(truth["betas"][0], truth["betas"][2])
    assert (bodies.joints[:, 15, 1] < bodies.joints[:, 7, 1]).all(), "heads are above ankles"


def test_filling_gives_what_the_rasteriser_does_even_beyond_the_image(photographer):
    body, ((picture,), truth) = photographer.body, photographer.shoot([1], 1)
    pose = 0.5 * torch.randn(3, 24, 3, generator=torch.Generator().manual_seed(0))
    meshes, faces = body(truth["betas"][0], pose, truth["transl"]).vertices.numpy(), body.faces
    meshes[2] += [0.7, -0.6, 0]
    pixels = np.ascontiguousarray(picture.camera.project(meshes)[0].transpose(0, 2, 1), "f4")
    for mask, mesh in zip(fill_silhouettes(pixels, faces.int().numpy(), 128), meshes, strict=True):
        assert mask.sum() > 100
        assert (mask != (render_depth(picture.camera, mesh, faces.numpy()) > 0)).sum() <= 2


def test_an_outfit_adds_as_much_to_any_mesh_of_the_body():
    body, coarse = load_body(), coarse_body(load_body(), 2048)

    def added(wearer, looseness):
        clothes = Wardrobe(wearer, looseness).choose(np.random.default_rng(0))
        bare = wearer.mesh.template.numpy()
        sizes = (measure_vertices(wearer, each)["chest"] for each in (bare, bare + clothes.offsets))
        return np.diff([*sizes]).item()

    assert added(body, 0) == 0 and 0.01 < added(body, 1) < 0.3
    assert added(coarse, 1) == pytest.approx(added(body, 1), abs=0.01)
    assert added(body, 2) > 1.7 * added(body, 1)


def test_heatmaps_peak_at_the_keypoints_and_missing_ones_are_blank(photographer):
    examples = DrawnCrops(photographer, range(16), 64)
    batch = default_collate(examples.__getitems__(range(16)))
    torch.testing.assert_close(examples[5]["image"], batch["image"][5])
    planes, seen = proxy_planes(batch), batch["joints2d"][..., 0].isfinite()
    assert torch.equal(planes[:, 0], batch["image"][:, 0])
    assert (~seen).any() and not planes[:, 1:][~seen].any()
    peaks = planes[:, 1:].flatten(2).argmax(2)
    misses = torch.stack([peaks % 64, peaks // 64], -1) - project(batch["landmarks"], batch["K"])
    assert misses[seen].norm(dim=-1).median() < 1.5


def test_training_and_prediction_crop_alike(photographer):
    (picture,), _ = photographer.shoot([0], 1)
    picture = occlude(picture, ["bottom"], np.random.default_rng(0))
    proxy = as_proxy(picture)
    predicted = crop_inputs(proxy, crop_camera(proxy.camera, proxy.box, 64))
    predicted["image"] = predicted["image"][:1]
    trained = DrawnCrops(photographer, range(1), 64)._cropped(picture)
    torch.testing.assert_close(trained, predicted, equal_nan=True)


@pytest.mark.parametrize(
    ("occluder", "lost", "kept"),
    [
        ("bottom", "left_ankle", "left_shoulder"),
        ("top", "left_shoulder", "left_ankle"),
        ("left_arm", "left_wrist", "left_knee"),
        ("right_leg", "right_knee", "left_shoulder"),
    ],
)
def test_an_occluder_takes_the_mask_and_the_keypoints_of_its_part(
    photographer, occluder, lost, kept
):
    pictures, _ = photographer.shoot(range(6), 1)
    whole = next(p for p in pictures if np.isfinite(p.keypoints[5:]).all())
    hidden = occlude(whole, [occluder], np.random.default_rng(0))
    lost, kept = map(COCO_17_NAMES.index, (lost, kept))
    assert np.isnan(hidden.keypoints[lost]).all() and np.isfinite(hidden.keypoints[kept]).all()
    assert not lie_on(hidden.mask, whole.keypoints[lost])
    assert 0 < hidden.mask.sum() < whole.mask.sum()
    np.testing.assert_array_equal(hidden.image > 0, hidden.mask)
