import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from phspd.body.skeleton import JOINT_NAMES, mirrored_order
from tests.benchmark.submissions import true_table


@pytest.fixture
def joints():
    return np.tile(true_table()["joints"], (4, 1, 1)).astype(float)


@pytest.fixture
def compare(cli, tmp_path, joints):
    def run(*options, truth=None, **other):
        frame = np.arange(48) * 2
        np.savez(tmp_path / "truth.npz", frame=frame, joints=joints, **truth or {})
        np.savez(tmp_path / "other.npz", **{"frame": frame, "joints": joints} | other)
        outcome = cli("compare", tmp_path / "truth.npz", tmp_path / "other.npz", "--json", *options)
        return outcome.err if outcome.code else json.loads(outcome.out)

    return run


def test_frames_are_joined_by_number(compare, joints):
    order = np.random.default_rng(0).permutation(48)
    found = compare(frame=2 * order, joints=joints[order] + [0.03, 0, 0.04])
    assert found["mpjpe_mm"] == pytest.approx(50)
    assert found["intervals"]["mpjpe_mm"] == pytest.approx([50, 50])
    assert found["pel_mpjpe_mm"] + found["pa_mpjpe_mm"] == pytest.approx(0, abs=1e-6)
    assert (found["pck"], found["frames"], found["messages"]) == (1, 48, [])


def test_hard_frames_cannot_be_dropped_or_rejected(compare, joints):
    easy, frame = np.arange(48) >= 12, np.arange(48) * 2
    wrong = joints + np.where(easy, 0, 0.4)[:, None, None] * [1, 0, 0]
    assert compare(joints=wrong, accepted=easy)["mpjpe_mm"] == pytest.approx(100)
    assert "12 of the 48" in compare(frame=frame[easy], joints=wrong[easy])
    assert "12 of the 48" in compare(joints=np.where(easy[:, None, None], wrong, np.nan))
    assert "more than once" in compare(frame=frame.clip(24), joints=wrong)
    partial = compare("--partial", joints=wrong, accepted=easy)
    assert (partial["mpjpe_mm"], partial["left_out"]) == (0, 12)
    assert compare("--frames", "24:", joints=wrong)["frames"] == 36
    assert compare(truth={"accepted": easy}, joints=wrong)["mpjpe_mm"] == 0


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"joints": np.zeros((48, 17, 3))}, "not (48, 24, 3)"),
        ({"joints": np.array([None])}, "plain arrays"),
        ({"frame": np.arange(48) + 0.5}, "whole numbers"),
        ({"version": 2}, "Upgrade"),
        ({"joint_index": np.arange(24) + 1}, "joint_index"),
    ],
)
def test_other_files_are_refused(compare, other, cause):
    assert cause in compare(**other)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda j: j * 1000, "millimetres"),
        (lambda j: j * [1, -1, -1], "(x, -y, -z)"),
        (lambda j: j * [-1, 1, 1], "(-x, y, z)"),
        (lambda j: j[..., [0, 2, 1]] * [1, 1, -1], "(x, -z, y)"),
        (lambda j: j[:, list(mirrored_order(JOINT_NAMES))], "Left and right"),
        (lambda j: np.roll(j, 5, axis=1), "another order"),
        (lambda j: j @ Rotation.from_rotvec([0.7, 0, 0.3]).as_matrix(), "another camera"),
        (lambda j: j - j[:, :1], "translation"),
    ],
)
def test_a_mistake_is_scored_as_it_is_and_named(compare, joints, mistake, cause):
    submitted = mistake(joints + np.random.default_rng(0).normal(0, 0.02, joints.shape))
    found = compare(joints=submitted)
    assert found["mpjpe_mm"] == pytest.approx(
        1000 * np.linalg.norm(submitted - joints, axis=-1).mean()
    )
    assert len(found["messages"]) == 1
    assert cause in found["messages"][0]


def test_a_method_that_is_merely_poor_gets_no_hint(compare, joints):
    noisy = joints + np.random.default_rng(0).normal(0, 0.1, joints.shape)
    assert compare(joints=noisy)["messages"] == []
    assert compare(joints=np.roll(joints, 1, axis=0))["messages"] == []


def test_a_truth_of_limb_joints_scores_those(cli, data, tmp_path):
    truth = np.load(data / "studio-take.truth.npz")
    joints = np.zeros((30, 24, 3))
    joints[:, truth["joint_index"]] = truth["joints"] + [0, 0.02, 0]
    np.savez(tmp_path / "labels.npz", frame=np.arange(30), joints=joints)
    out = cli("compare", data / "studio-take.truth.npz", tmp_path).out
    assert "30 frames, 12 joints" in out
    assert "20.00  95%" in out
