"""Augmenting a rendering must equal rendering the moved scene."""

import numpy as np
import pytest
import roma
import torch

from phspd.body.loading import load_body
from phspd.body.model import pose_skeleton
from phspd.geometry.camera import Camera
from phspd.learning.augmentation import augment, mirror, move_camera, turn_rotations
from phspd.learning.pinhole import project
from phspd.polarization.normals import normals_to_angles
from phspd.polarization.stokes import channels_to_stokes
from phspd.simulation.polarized import render_channels

SIZE = 96
K = np.array([[200, 0, 20.0], [0, 200, 70.0], [0, 0, 1]])
CENTRE = np.array([0.45, -0.3, 3.0])


def ball(K, centre):
    """A batch of one: a sphere of 0.5 m, in the paper's synthesis."""
    camera = Camera("p", "polarization", "p", SIZE, SIZE, K)
    rays = camera.pixel_rays / np.linalg.norm(camera.pixel_rays, axis=2, keepdims=True)
    along = rays @ centre
    gap = along**2 - centre @ centre + 0.25
    mask = gap > 0
    normals = (rays * (along - np.sqrt(gap.clip(0)))[..., None] - centre) * 2 * mask[..., None]
    grey, material, rng = np.full(mask.shape, 0.5), np.where(mask, 1, -1), np.random.default_rng(0)
    image = render_channels(camera, normals, grey, material, "paper", rng) / 255
    arrays = {"image": image, "K": K, "mask": mask[None], "normals": normals.transpose(2, 0, 1)}
    arrays["points"] = centre[None]
    return {
        name: torch.tensor(values[None], dtype=torch.float32) for name, values in arrays.items()
    }


def polarized_shares(batch):
    stokes = channels_to_stokes(batch["image"])[0]
    return stokes[1:] / stokes[:1].clamp(min=1e-3)


def rolled(batch, angle):
    return move_camera(batch, *map(torch.tensor, ([angle], [1.1], [[0.03, -0.02]])))


@pytest.mark.parametrize(
    "change", [mirror, lambda b: rolled(b, 0.6), lambda b: rolled(mirror(b), -2.0), augment]
)
def test_augmentation_commutes_with_synthesis(change):
    torch.manual_seed(3)
    changed = change(ball(K, CENTRE))
    anew = ball(changed["K"][0].double().numpy(), changed["points"][0, 0].double().numpy())
    assert (changed["mask"] != anew["mask"]).float().mean() < 0.02
    both = (changed["mask"] * anew["mask"])[0, 0] > 0
    assert (changed["normals"] - anew["normals"])[0][:, both].norm(dim=0).mean() < 0.03
    slanted = both & (normals_to_angles(anew["normals"])[0][0] > 0.8)
    found, true = (polarized_shares(each)[:, slanted] for each in (changed, anew))
    assert (found - true).norm(dim=0).mean() < 0.25 * true.norm(dim=0).mean()


def test_labels_stay_a_body_that_is_seen_where_its_pixels_went():
    torch.manual_seed(0)
    rest, count = load_body().joint_template, 16
    rotations = roma.rotvec_to_rotmat(0.4 * torch.randn(count, 24, 3))
    transl = torch.tensor(CENTRE, dtype=torch.float32).expand(count, 3)
    joints = pose_skeleton(rest.expand(count, 24, 3), rotations, transl).joints
    batch = {"K": torch.tensor(K, dtype=torch.float32).repeat(count, 1, 1), "transl": transl}
    batch |= {"image": torch.zeros(count, 3, SIZE, SIZE), "rotations": rotations, "joints": joints}
    x, y = project(joints, batch["K"])[0, 0].round().int()
    batch["image"][..., y - 2 : y + 3, x - 2 : x + 3] = 1

    changed = augment(batch)
    assert 0 < (changed["turn"].det() < 0).sum() < count
    posed = pose_skeleton(rest.expand(count, 24, 3), changed["rotations"], changed["transl"])
    torch.testing.assert_close(posed.joints, changed["joints"], atol=0.003, rtol=0)
    torch.testing.assert_close(turn_rotations(changed["rotations"], changed["turn"].mT), rotations)
    x, y = project(changed["joints"], changed["K"])[:, 0].round().long().T
    assert (changed["image"][range(count), 0, y, x] > 0).all()
