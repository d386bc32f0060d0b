import numpy as np
import pytest
import roma
import torch
from torch.utils.data import default_collate

from phspd.benchmark.group_shape.occlusion import lie_on, occlude
from phspd.benchmark.group_shape.proxy import as_proxy, proxy_planes
from phspd.benchmark.group_shape.synthesis import DrawnExamples, Photographer
from phspd.benchmark.learned.crops import crop_camera, crop_inputs
from phspd.body.loading import load_body
from phspd.geometry.raster import render_depth
from phspd.learning.pinhole import project
from phspd.storage.openpose import COCO_17_NAMES


@pytest.fixture(scope="module")
def photographer():
    return Photographer(load_body(), np.zeros((1, 24, 3)), 64, clothes=0)


def test_a_silhouette_is_that_of_its_true_body(photographer):
    pictures, truth = photographer.shoot([3, 3, 4], [0, 1, 0])
    pose = roma.rotmat_to_rotvec(truth["rotations"])
    bodies = photographer.body(truth["betas"], pose, truth["transl"])
    for picture, vertices in zip(pictures, bodies.vertices.numpy(), strict=True):
        whole = render_depth(picture.camera, vertices, photographer.body.faces.numpy()) > 0
        assert (whole & picture.mask).sum() > 0.95 * (whole | picture.mask).sum()
    assert torch.equal(truth["betas"][0], truth["betas"][1])
    assert not torch.equal(truth["betas"][0], truth["betas"][2])
    assert (bodies.joints[:, 15, 1] < bodies.joints[:, 7, 1]).all(), "heads are above ankles"


def test_heatmaps_peak_at_the_keypoints_and_missing_ones_are_blank(photographer):
    examples = DrawnExamples(photographer, range(16))
    batch = default_collate(examples.__getitems__(range(16)))
    torch.testing.assert_close(examples[5]["image"], batch["image"][5])
    planes, seen = proxy_planes(batch), batch["joints2d"][..., 0].isfinite()
    assert torch.equal(planes[:, 0], batch["image"][:, 0])
    assert (~seen).any() and not planes[:, 1:][~seen].any()
    peaks = planes[:, 1:].flatten(2).argmax(2)
    misses = torch.stack([peaks % 64, peaks // 64], -1) - project(batch["landmarks"], batch["K"])
    assert misses[seen].norm(dim=-1).median() < 1.5


def test_training_and_prediction_crop_alike(photographer):
    (picture,), _ = photographer.shoot([0], [0])
    picture = occlude(picture, ["bottom"], np.random.default_rng(0))
    proxy = as_proxy(picture)
    predicted = crop_inputs(proxy, crop_camera(proxy.camera, proxy.box, 64))
    predicted["image"] = predicted["image"][:1]
    trained = DrawnExamples(photographer, range(1))._cropped(picture)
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
    pictures, _ = photographer.shoot(range(4), [0] * 4)
    whole = next(p for p in pictures if np.isfinite(p.keypoints[5:]).all())
    hidden = occlude(whole, [occluder], np.random.default_rng(0))
    lost, kept = map(COCO_17_NAMES.index, (lost, kept))
    assert np.isnan(hidden.keypoints[lost]).all() and np.isfinite(hidden.keypoints[kept]).all()
    assert not lie_on(hidden.mask, whole.keypoints[lost])
    assert 0 < hidden.mask.sum() < whole.mask.sum()
    np.testing.assert_array_equal(hidden.image > 0, hidden.mask)
