import numpy as np
import pytest
import torch

from phspd.body.skeleton import KEYPOINT_NAMES, mirrored_order
from phspd.geometry.raster import render_depth
from phspd.learning.depth_crops import CROP_METRES, CROP_PIXELS, REACH_M, Crops
from phspd.learning.depth_net import WEIGHTS_PATH, DepthNet, load_depth_net, save_depth_net
from phspd.learning.depth_net_training import Samples, Trainer, augment
from phspd.simulation.depth_samples import make_samples
from phspd.simulation.props import box
from phspd.simulation.rigs import studio_rig

CPU = torch.device("cpu")
TWINS = torch.tensor(mirrored_order(KEYPOINT_NAMES))


@pytest.fixture(scope="module")
def samples():
    return make_samples(10**9)


def crops_of(samples):
    torch.manual_seed(0)
    depth_mm, points, up, _ = (torch.from_numpy(values[samples.present][::3]) for values in samples)
    return augment(depth_mm, points.float(), up.float(), TWINS)


@pytest.mark.parametrize("name", ["kinect1_depth", "azure1_depth"])
@pytest.mark.parametrize("up", [(0, 1, 0), (1, 0.3, 0)])
def test_a_crop_is_what_its_virtual_camera_would_render(name, up):
    camera, centre = studio_rig("v2")[name], np.array([[0.3, 1.0, -0.2]])
    crate = box((0.5, 0.9, 0.3), (0, 0.6, 0), 0.5).placed((0.4, 0, -0.2), 0.5)
    crops = Crops.facing(camera.position[None], centre, np.array(up))
    cut = crops.cut([camera], [render_depth(camera, crate.vertices, crate.faces)])[0]
    direct = render_depth(crops.camera(0), crate.vertices, crate.faces)
    on_crate = np.abs(cut) < REACH_M
    assert (on_crate ^ (direct > 0)).sum() < 0.04 * on_crate.sum()
    assert np.median(np.abs(cut + crops.ranges - direct)[on_crate]) < 0.003

    corners = crate.vertices[None]
    assert crops.to_world(crops.from_world(corners)) == pytest.approx(corners)
    pixels = crops.from_world(corners)[..., :2] * CROP_PIXELS / CROP_METRES + (CROP_PIXELS - 1) / 2
    assert pixels == pytest.approx(crops.camera(0).project(corners)[0])


def test_what_lies_outside_the_image_counts_as_hidden():
    camera = studio_rig("v1")["kinect1_depth"]
    beside = camera.unproject(np.array([[0.0, 200]]), np.array([2.5]))
    crops = Crops.facing(camera.position[None], beside, np.array([0, 1, 0]))
    cut = crops.cut([camera], [np.zeros((camera.height, camera.width), np.float32)])[0]
    assert (cut[:, : CROP_PIXELS * 2 // 5] == -REACH_M).all()
    assert (cut[CROP_PIXELS // 2, CROP_PIXELS * 3 // 5 :] == REACH_M).all()


def test_augmented_labels_stay_on_the_body(samples):
    crops, points, _ = crops_of(samples)
    limbs = points[:, [3, 4, 6, 7, 10, 11, 13, 14]]
    column, row = (
        (limbs[..., :2] / CROP_METRES + 0.5)
        .mul(CROP_PIXELS)
        .long()
        .clamp(0, CROP_PIXELS - 1)
        .unbind(-1)
    )
    under_surface = limbs[..., 2] - crops[torch.arange(len(crops))[:, None], row, column]
    assert 0.02 < under_surface.median() < 0.078
    assert (under_surface > -0.02).float().mean() > 0.8


def test_training_learns_a_few_samples(samples):
    torch.manual_seed(0)
    trainer = Trainer(CPU, capacity=4, batch=4)
    trainer.add(Samples(*(values[samples.present][:4] for values in samples)))
    heatmap_losses = []
    for _ in range(24):
        trainer.figures.zero_()
        trainer.step(3e-3)
        heatmap_losses.append(float(trainer.figures[1]))
    assert heatmap_losses[-1] < 0.9 * heatmap_losses[0]


def test_saving_and_folding_batch_norms_change_nothing(tmp_path, samples):
    crops, net = crops_of(samples)[0][:4], DepthNet()
    net(crops)  # moves the batch norms off their defaults
    save_depth_net(tmp_path / "net.safetensors", net)
    loaded = load_depth_net(CPU, tmp_path / "net.safetensors")
    assert torch.allclose(loaded(crops).points, net.eval()(crops).points, atol=1e-3)


def test_the_shipped_weights_are_small_and_know_their_own_error(samples):
    assert WEIGHTS_PATH.stat().st_size < 5e6
    crops, points, _ = crops_of(samples)
    found = load_depth_net(CPU)(crops)
    error, expected = (found.points - points).norm(dim=-1), found.sigma.norm(dim=-1)
    assert error.median() < 0.078
    assert 0.7 < (error / expected).mean() < 1.4
    assert error[expected < 0.04].mean() < 0.25 * error[expected > 0.1].mean()
