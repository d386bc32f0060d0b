import cv2
import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from phspd.benchmark.group_shape import chords
from phspd.benchmark.group_shape.chord_network import ChordNetwork, pose_targets
from phspd.benchmark.group_shape.chords import BONE_VALUES, BONES, read_chords
from phspd.benchmark.group_shape.examples import drawn_groups
from phspd.benchmark.group_shape.measurements import size_slopes
from phspd.benchmark.group_shape.readings import explained, pooled
from phspd.benchmark.group_shape.synthesis import Photographer
from phspd.body.loading import load_body
from phspd.learning.pinhole import project
from phspd.storage.openpose import COCO_17_NAMES

LEFT_THIGH = [bone[:2] for bone in chords._BONES].index(("left_hip", "left_knee"))


@pytest.fixture(scope="module")
def photographer():
    return Photographer(load_body(), np.zeros((1, 24, 3)), 128, clothes=0)


def thigh_chords(degrees, off_centre=0, other_leg=None):
    """The widths and both edges' ownership, of a bar 21 pixels wide."""
    along = np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    across, mask = along[::-1] * [1, -1], np.zeros((200, 200), bool)
    offsets = np.indices(mask.shape)[::-1].transpose(1, 2, 0) - 100
    mask[(np.abs(offsets @ across) < 10.5) & (np.abs(offsets @ along) < 80)] = True
    keypoints = np.full((17, 2), np.nan)
    for side, shift in (("left", off_centre), ("right", other_leg)):
        if shift is not None:
            rows = [COCO_17_NAMES.index(f"{side}_{name}") for name in ("hip", "knee")]
            keypoints[rows] = 100 + shift * across + np.outer([-25, 25], along)
    found = read_chords(mask[None], keypoints[None])
    values = found["chords"][0, : BONES * BONE_VALUES].view(BONES, -1)[LEFT_THIGH, :40].view(5, 8)
    radius = found["scale"].item() * chords._BONES[LEFT_THIGH].radius_m
    return radius * ((values[:, 6] / 2).exp().numpy() - 0.1) / 0.45, values[-1, 2:4]


@pytest.mark.parametrize(("degrees", "off_centre"), [(0, 0), (33, 4), (90, -7), (200, 12)])
def test_a_chord_is_the_limbs_width_wherever_its_keypoints_lie(degrees, off_centre):
    np.testing.assert_allclose(thigh_chords(degrees, off_centre)[0], 21, atol=1.5)


def test_an_edge_that_another_limb_may_have_made_is_not_trusted():
    assert thigh_chords(0)[1].min() == 1
    assert sorted(thigh_chords(0, other_leg=16)[1].tolist()) == [0, 1]


def test_chords_do_not_depend_on_the_pictures_size_or_framing(photographer):
    masks, keypoints, _ = photographer.silhouettes([0, 1], 2)
    larger = np.pad(masks.repeat(3, 1).repeat(3, 2), [(0, 0), (30, 0), (0, 30)])
    near, far = read_chords(larger, 3 * keypoints + [1, 31]), read_chords(masks, keypoints)
    torch.testing.assert_close(near["scale"], 3 * far["scale"])
    assert (near["chords"] - far["chords"]).abs().mean() < 0.05


def test_a_speck_or_nothing_with_no_keypoints_gives_numbers():
    masks = np.zeros((2, 64, 64), np.uint8)
    cv2.circle(masks[0], (63, 0), 1, (1,))
    for keypoints in (np.nan, 5.0):
        assert read_chords(masks, np.full((2, 17, 2), keypoints))["chords"].isfinite().all()


def test_the_targets_decode_to_the_bodies_that_were_drawn(photographer):
    masks, keypoints, truth = photographer.silhouettes([0, 1], 2)
    batch, network = read_chords(masks, keypoints) | truth, ChordNetwork(photographer.body, 1.0)
    with torch.no_grad():
        found = network.bodies(network(batch) | pose_targets(truth, batch), batch)
    torch.testing.assert_close(found["joints"][:, 0], truth["joints"][:, 0])
    assert (found["rotations"] - truth["rotations"]).abs().mean() < 0.03
    misses = project(found["joints"], truth["K"]) - project(truth["joints"], truth["K"])
    assert misses.norm(dim=-1).mean() < 5


def test_it_learns_the_waists_of_people_it_has_not_met(photographer):
    torch.manual_seed(0)
    people, network = drawn_groups(photographer, range(640)), ChordNetwork(photographer.body, 1.0)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
    for step in range(96):
        batch = default_collate(people[:512][step % 16 :: 16])
        optimizer.zero_grad()
        network.error(network(batch), batch).backward()
        optimizer.step()
    unseen = default_collate(people[512:])
    waist = torch.tensor(size_slopes(photographer.body, 32)[1:2]).float()
    with torch.no_grad():
        outputs = network(unseen)
        group = pooled(outputs["readings"], outputs["precisions"])
        found, _ = explained(*group, network.loadings, waist)
    true = unseen["betas"] @ waist.T
    assert (found - true).std() < 0.85 * true.std()


def test_the_chords_are_those_that_stored_runs_learned_from():
    keypoints, mask = np.random.RandomState(0).uniform(20, 108, (17, 2)), np.zeros((128, 128), bool)
    rows, columns = np.indices(mask.shape)
    for x, y in keypoints:
        mask |= np.hypot(columns - x, rows - y) < 11
    values = read_chords(mask[None], keypoints[None])["chords"][0].numpy()
    assert len(values) == 730
    assert values @ np.cos(np.arange(730)) == pytest.approx(-15.544, abs=0.01)
