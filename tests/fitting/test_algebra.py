"""The solver's parts against slow, plain versions of the same thing."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from phspd.body.loading import load_body
from phspd.body.skeleton import KEYPOINT_NAMES
from phspd.fitting.equations import Equations
from phspd.fitting.first_guess import LIMBS, first_guess, limb_keypoints
from phspd.fitting.mannequin import mannequin_of
from phspd.fitting.nearest import nearest
from phspd.fitting.parameters import SIZE, columns_of
from phspd.fitting.priors import pose_prior
from phspd.fitting.timeline import Timeline
from phspd.fitting.views import posed_keypoints, skeleton_of

CPU = torch.device("cpu")


@given(st.lists(st.sampled_from([0.033, 0.067, 0.13, 2.0]), max_size=9), st.floats(-0.03, 0.03))
def test_the_timeline_is_exact_on_what_each_run_of_frames_can_express(steps, offset):
    times = 1e4 + np.cumsum([0, *steps])
    run = np.cumsum([0, *(step > 1 for step in steps)])
    degree = np.minimum(np.bincount(run)[run] - 1, 2)
    since = times - times[np.searchsorted(run, run)]
    timeline = Timeline.of(times, CPU)
    weights = timeline.position(torch.full((len(times), 1), offset))[:, 0].numpy()
    found = (weights * ((1 + since) ** degree + run)[timeline.taps]).sum(1)
    np.testing.assert_allclose(found, (1 + since + offset) ** degree + run, atol=1e-4)


def test_conjugate_gradients_solve_the_assembled_system():
    torch.manual_seed(0)
    frames, views, shapes = 5, 2, 3
    timeline = Timeline.of(np.arange(frames) / 15, CPU)
    weights = timeline.position(-0.03 * torch.rand(frames, views))
    jacobians, residuals = (
        torch.randn(frames, views, 90, SIZE + shapes),
        torch.randn(frames, views, 90),
    )
    smoothing, acceleration = 1e-4 * torch.rand(frames, SIZE), torch.randn(frames, SIZE)
    gradients = (residuals[..., None, :] @ jacobians)[..., 0, :]
    equations = Equations(
        timeline.taps, weights, jacobians.mT @ jacobians, gradients,
        timeline.acceleration, smoothing, acceleration, torch.ones(frames, SIZE),
        torch.zeros(frames, SIZE), torch.eye(SIZE), torch.ones(shapes), torch.zeros(shapes),
    )  # fmt: skip

    def all_residuals(unknowns):
        poses, shape = unknowns[:-shapes].view(frames, SIZE), unknowns[-shapes:]
        seen = torch.cat([weights @ poses[timeline.taps], shape.expand(frames, views, -1)], dim=-1)
        data = (jacobians @ seen[..., None])[..., 0] + residuals
        change = (timeline.acceleration[:, None] @ poses[timeline.taps])[:, 0]
        rows = data, smoothing.sqrt() * (acceleration + change), 2**0.5 * poses, shape
        return torch.cat([values.flatten() for values in rows])

    start = torch.zeros(frames * SIZE + shapes)
    matrix = torch.func.jacfwd(all_residuals)(start)
    expected = np.linalg.lstsq(matrix.numpy(), -all_residuals(start).numpy())[0]
    change, shape_change = equations.solve(60)
    np.testing.assert_allclose(torch.cat([change.flatten(), shape_change]), expected, atol=2e-3)


def some_poses(count):
    prior, generator = pose_prior(CPU), torch.Generator().manual_seed(1)
    spread = prior.precision.diagonal().clamp(min=0.25).rsqrt()
    spread[6:] *= 0.25
    poses = prior.usual + spread * torch.randn(count, SIZE, generator=generator)
    return mannequin_of(load_body(), CPU).average(), poses.clamp(prior.lowest, prior.highest)


def test_the_first_guess_lays_each_limb_along_its_keypoints_despite_a_wild_hip():
    figure, poses = some_poses(40)
    poses[:, 12:15] = poses[:, 21:24] = poses[:, 30:42] = 0  # a straight trunk
    keypoints = posed_keypoints(figure, skeleton_of(figure, poses)).mT.contiguous()
    given_keypoints = keypoints.clone()
    given_keypoints[:, 8] += 1.0
    guess = first_guess(
        given_keypoints, torch.ones(40, 28), figure.rest_keypoints, figure.rest_joints[0]
    )
    errors = (posed_keypoints(figure, skeleton_of(figure, guess)).mT - keypoints).norm(dim=-1)
    assert errors[:, [limb_keypoints(limb)[2] for limb in LIMBS]].mean() < 0.05


def test_a_hidden_arm_is_bridged_from_both_sides():
    figure, poses = some_poses(1)
    poses = poses.repeat(7, 1)
    poses[:, 12:15] = poses[:, 21:24] = poses[:, 30:42] = 0
    poses[:, columns_of(18)[1]] = torch.linspace(-0.4, -2.0, 7)
    keypoints = posed_keypoints(figure, skeleton_of(figure, poses)).mT.contiguous()
    confidence, wrist = torch.ones(keypoints.shape[:2]), KEYPOINT_NAMES.index("left_wrist")
    confidence[1:6, wrist] = 0
    seen = keypoints * confidence[..., None]
    guess = first_guess(seen, confidence, figure.rest_keypoints, figure.rest_joints[0])
    found = posed_keypoints(figure, skeleton_of(figure, guess)).mT
    assert (found - keypoints)[:, wrist].norm(dim=-1).max() < 0.06


def test_the_nearest_candidate_is_the_one_that_a_tree_finds_far_from_the_origin():
    generator = torch.Generator().manual_seed(2)
    candidates, points = (40 + torch.rand(1, 3, n, generator=generator) for n in (300, 500))
    expected = cKDTree(candidates[0].T).query(points[0].T)[1]
    assert nearest(candidates, points)[0].tolist() == expected.tolist()
