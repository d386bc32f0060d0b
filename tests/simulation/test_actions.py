import numpy as np
import pytest
import torch
from scipy.spatial import ConvexHull

from phspd.body.loading import load_body
from phspd.errors import PhspdError
from phspd.simulation.actions import ACTION_GROUPS, ACTIONS, generate_motion
from phspd.simulation.motion import Motion
from phspd.simulation.random_poses import random_poses
from phspd.simulation.retarget import joint_positions

RATE = 60
FOREARMS = [18, 19, 20, 21, 22, 23]


@pytest.fixture(scope="module")
def rest():
    return load_body().joint_template.double().numpy()


def played(action, rest, seed=0, seconds=6):
    pose, transl = generate_motion(action, seconds, rest, seed).at(np.arange(0, seconds, 1 / RATE))
    return pose, transl, joint_positions(rest, pose, transl)


def skin(pose, transl):
    return load_body()(
        torch.zeros(1), torch.tensor(pose).float(), torch.tensor(transl).float()
    ).vertices.numpy()


def depth_in_trunk(vertices, points):
    """How far the deepest point lies inside the belly's or the chest's hull."""
    part = load_body().mesh.weights.argmax(1).numpy()
    hulls = [ConvexHull(vertices[part == joint]).equations for joint in (0, 3, 6, 9)]
    return max(-(points @ hull[:, :3].T + hull[:, 3]).max(axis=1).min() for hull in hulls)


@pytest.mark.parametrize("action", ACTIONS)
def test_an_action_is_physically_plausible(action, rest):
    pose, transl, joints = played(action, rest, seed=len(action))
    vertices = skin(pose[::15], transl[::15])
    assert -0.012 < vertices[..., 1].min() < 0.006
    assert np.linalg.norm(joints[:, 0, ::2], axis=1).max() < 0.8
    assert max(map(depth_in_trunk, vertices, joints[::15, FOREARMS])) < 0

    balls = joints[:, [10, 11]]
    planted = balls[..., 1] < balls[..., 1].min() + 1e-4
    slide = np.linalg.norm(np.diff(balls, axis=0), axis=-1)[planted[1:] & planted[:-1]]
    assert slide.max(initial=0) < 0.002

    assert np.abs(pose[:, [4, 5], 1:]).max() < 0.05
    assert np.abs(pose[:, [18, 19], ::2]).max() < 0.05
    assert min(pose[:, [4, 5], 0].min(), -pose[:, 18, 1].max(), pose[:, 19, 1].min()) > -0.1


def test_the_groups_differ_in_speed_and_a_punch_is_fast(rest):
    def top_speed(action):
        return np.linalg.norm(np.diff(played(action, rest)[2], axis=0), axis=-1).max() * RATE

    assert max(map(top_speed, ACTION_GROUPS["slow"])) < 3.5
    assert min(map(top_speed, ACTION_GROUPS["fast"])) > 4.9
    assert top_speed("boxing") < 9


def test_jumping_lying_and_turning_do_what_they_say(rest):
    assert played("jumping", rest)[2][..., 1].min(axis=1).max() > 0.15
    assert played("lying", rest)[2][:, 15, 1].min() < 0.3
    across = np.diff(played("turning", rest)[2][:, [2, 1]], axis=1)[:, 0]
    assert np.ptp(np.unwrap(np.arctan2(across[:, 2], across[:, 0]))) > np.pi


def test_the_sitter_rests_on_the_seat(rest):
    motion = generate_motion("sitting", 4, rest, seed=1)
    vertices = skin(*motion.at(np.array([2.5])))[0]
    over = np.linalg.norm((vertices - motion.seat.centre)[:, ::2], axis=1) < 0.17
    assert vertices[over, 1].min() == pytest.approx(motion.seat.centre[1], abs=0.03)
    assert generate_motion("boxing", 1, rest).seat is None


def test_the_seed_decides_the_motion(rest):
    first, again, other = (played("waving", rest, seed, 2)[2] for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert np.abs(first - other).max() > 0.1


@pytest.mark.parametrize(
    ("action", "seconds", "message"),
    [("flying", 1, "Choose from: warming_up"), ("boxing", 0, "range"), ("boxing", np.nan, "range")],
)
def test_bad_requests_are_refused(rest, action, seconds, message):
    with pytest.raises(PhspdError, match=message):
        generate_motion(action, seconds, rest)


def test_a_spin_is_interpolated_through_half_a_turn_and_held_beyond_the_end():
    angles = (np.arange(20) * 0.4 + np.pi) % (2 * np.pi) - np.pi
    pose = np.zeros((20, 24, 3))
    pose[:, 0, 1] = angles
    times = np.array([0.75, 0.85, 1.55, 5.0])
    between, _ = Motion(10, pose, np.zeros((20, 3))).at(times)
    assert np.exp(1j * between[:, 0, 1]) == pytest.approx(np.exp(4j * times.clip(0, 1.9)), abs=1e-3)


def test_random_poses_are_broad_and_keep_the_arms_out_of_the_trunk(rest):
    pose = random_poses(rest, 300, np.random.default_rng(0))
    joints = joint_positions(rest, pose, np.zeros((300, 3)))
    height = joints[..., 1] - joints[:, :1, 1]
    assert 0.6 < np.mean(height[:, 15] > 0.4) < 0.9
    assert np.mean(height[:, 15] < 0) > 0.02
    assert np.mean(height[:, 20] > height[:, 15]) > 0.1
    depths = list(map(depth_in_trunk, skin(pose[:40], np.zeros((40, 3))), joints[:40, FOREARMS]))
    assert np.mean(np.array(depths) > 0.01) < 0.1


def test_a_long_motion_has_no_seams(rest):
    pose, transl = generate_motion("waving", 36, rest).at(np.arange(0, 36, 1 / 240))
    assert np.abs(np.diff(pose, 2, axis=0)).max() < 0.003
    assert np.abs(np.diff(transl, 2, axis=0)).max() < 1e-4
