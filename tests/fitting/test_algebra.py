"""The solver's parts against slow, plain versions of the same thing."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from phspd.body.loading import load_body
from phspd.fitting.equations import Equations
from phspd.fitting.first_guess import LIMBS, first_guess, limb_keypoints
from phspd.fitting.mannequin import mannequin_of
from phspd.fitting.parameters import SIZE
from phspd.fitting.priors import pose_prior
from phspd.fitting.timeline import Timeline
from phspd.fitting.views import PosedSurface, posed_keypoints, skeleton_of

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


def test_points_on_the_surface_are_matched_as_a_tree_search_would():
    figure, poses = some_poses(1)
    surface = PosedSurface.of(figure, skeleton_of(figure, poses))
    sites, normals = surface.sites[0].T, surface.normals[0].T
    camera = sites.mean(0) + torch.tensor([0.0, 0.0, 30.0])
    facing = normals[:, 2] > 0.3
    points = (sites + 0.004 * normals)[facing][::3]
    found = surface.match(points.T[None].contiguous(), camera[None]).site[0]
    excess = (sites[found] - points).norm(dim=1).numpy() - cKDTree(sites).query(points)[0]
    assert np.mean(excess < 0.002) > 0.9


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
