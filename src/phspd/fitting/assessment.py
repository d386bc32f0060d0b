"""How well a fit explains what the cameras saw, frame by frame."""

from dataclasses import dataclass

import torch
from torch import Tensor

from phspd.body.skeleton import KEYPOINT_NAMES, mirrored_order
from phspd.fitting import residuals
from phspd.fitting.mannequin import SITES_PER_CELL, SURFACE_SITES
from phspd.fitting.parameters import influence, plus, twists
from phspd.fitting.priors import pose_prior
from phspd.fitting.problem import Problem
from phspd.fitting.views import Matches, dot, posed_keypoints, skeleton_of, some_of

REGIONS = {
    "trunk": (0, 3, 6, 9, 13, 14),
    "head": (12, 15),
    "left arm": (16, 18, 20, 22),
    "right arm": (17, 19, 21, 23),
    "left leg": (1, 4, 7, 10),
    "right leg": (2, 5, 8, 11),
}
_REGION_KEYPOINTS = [
    [KEYPOINT_NAMES.index(name) for name in names.split()]
    for names in (
        "left_shoulder right_shoulder left_hip right_hip",
        "nose",
        "left_elbow left_wrist",
        "right_elbow right_wrist",
        "left_knee left_ankle",
        "right_knee right_ankle",
    )
]
UNEXPLAINED_M = 0.045
_COST_SCALE_M = 0.02
_IGNORED_WEIGHT = 0.04
_CONFIDENT_M = 0.035
_STRAY_CELL_COST = 3.0
_KEYPOINT_COST = 0.7
_TWIN_KEYPOINTS = mirrored_order(KEYPOINT_NAMES)


@dataclass(frozen=True)
class Assessment:
    matches: Matches
    """(T, C, ...) for every point."""
    distances: Tensor
    """(T, C, N) from each point to the dressed surface; NaN for padding."""
    explained: Tensor
    """(T, 24) share of the frame's points that lie on each part."""
    unexplained: Tensor
    """(T, 24) share of the frame's points that lie far from the body, by the nearest part."""
    misfit: Tensor
    """(T, 24) each part's share of the mean cost of a point."""
    stray: Tensor
    """(T, 24) cells of each part in space that a view saw to be empty, summed over views."""
    disagreement: Tensor
    """(T, regions) standard errors between a region's worst keypoint and most of its views."""
    confirmation: Tensor
    """(T, regions) how many confident keypoints, over all views, agree with a region."""
    jump: Tensor
    """(T, regions) metres from the line between the neighbouring frames."""
    cost: Tensor
    """(T,) comparable between different poses of one frame."""


def by_region(per_part: Tensor) -> Tensor:
    """Sum (T, 24) values over each of the `REGIONS`."""
    return torch.stack([per_part[:, parts].sum(1) for parts in REGIONS.values()], dim=1)


def assess(problem: Problem, point_share: float = 1.0) -> Assessment:
    figure, seen = problem.figure, problem.evidence
    count = round(point_share * seen.points.shape[-1])
    skeletons = problem.view_skeletons()

    def measure(views: slice) -> tuple[Tensor, ...]:
        _, matches, stray = problem.compare(some_of(skeletons, views), views, count)
        distances = dot(matches.gap, matches.gap).sqrt()
        return matches.site, matches.normals, matches.gap, distances, stray

    site, normals, gap, distances, stray = problem.over_views(measure, count)
    matches = Matches(site, normals, gap)
    weights = seen.point_weights[..., :count] * matches.trust(figure)
    shares = weights / weights.sum((1, 2), keepdim=True).clamp(min=1e-6)
    part = figure.mannequin.part
    cell_parts = part[:SURFACE_SITES:SITES_PER_CELL].expand_as(stray)

    def by_part(parts: Tensor, values: Tensor) -> Tensor:
        return values.new_zeros(len(seen), 24).scatter_add_(1, parts.flatten(1), values.flatten(1))

    keypoints = posed_keypoints(figure, skeletons)
    targets = seen.keypoints.flatten(0, 1), seen.keypoint_axes.flatten(0, 1)
    errors, twin_errors = (
        residuals.keypoint_errors(posed, *targets).norm(dim=-1).unflatten(0, problem.offsets.shape)
        for posed in (keypoints, keypoints[..., _TWIN_KEYPOINTS])
    )
    # Detectors confuse left and right, so the points get the main say in that.
    keypoint_costs = torch.minimum((errors / 2) ** 2, (twin_errors / 2) ** 2 + 1).log1p()
    per_point = (
        (_COST_SCALE_M / residuals.POINT_SPREAD_M) ** 2 * residuals.USUAL_POINT_COUNT / count
    )
    point_costs = (distances / _COST_SCALE_M).square().log1p()
    cost = (
        per_point * (weights * point_costs).sum((1, 2))
        + _STRAY_CELL_COST * stray.sum((1, 2))
        + _KEYPOINT_COST * keypoint_costs.sum((1, 2))
        + pose_prior(site.device).cost(problem.parameters, problem.acceleration())
    )
    far, parts = distances > UNEXPLAINED_M, part[site]
    return Assessment(
        matches,
        distances.masked_fill(weights < _IGNORED_WEIGHT, torch.nan),
        explained=by_part(parts, shares * ~far),
        unexplained=by_part(parts, shares * far),
        misfit=by_part(parts, shares * point_costs),
        stray=by_part(cell_parts, stray.float()),
        disagreement=_worst_keypoint(_disagreement(errors, seen.keypoint_axes)),
        confirmation=_confirmation(errors, seen.keypoint_axes),
        jump=_worst_keypoint(_jumps(problem)),
        cost=cost,
    )


def _worst_keypoint(per_keypoint: Tensor) -> Tensor:
    return torch.stack([per_keypoint[:, chosen].amax(1) for chosen in _REGION_KEYPOINTS], dim=1)


def _disagreement(errors: Tensor, axes: Tensor) -> Tensor:
    detected = axes.flatten(3).any(-1)
    return errors.masked_fill(~detected, torch.nan).nanmedian(1).values.nan_to_num()


def _confirmation(errors: Tensor, axes: Tensor) -> Tensor:
    precision = axes[..., 0, :].norm(dim=-1)
    agreeing = ((_CONFIDENT_M * precision).clamp(max=1) / (1 + (errors / 3) ** 4)).sum(1)
    return torch.stack([agreeing[:, chosen].sum(1) for chosen in _REGION_KEYPOINTS], dim=1)


def _jumps(problem: Problem) -> Tensor:
    timeline = problem.timeline
    middle = timeline.acceleration[:, 1:2]
    between = plus(problem.parameters, problem.acceleration() / (-middle).clamp(min=1e-6))
    own, expected = (
        posed_keypoints(problem.figure, skeleton_of(problem.figure, parameters))
        for parameters in (problem.parameters, between)
    )
    return (own - expected).norm(dim=1)


def joint_spreads(problem: Problem) -> Tensor:
    """(T, 24) metres of standard error that the last step's evidence leaves in each joint."""
    skeleton = skeleton_of(problem.figure, problem.parameters)
    if problem.covariances is None:
        return torch.zeros_like(skeleton.joints[..., 0])
    angular, linear = twists(problem.parameters, skeleton.joints, skeleton.R_world_joint).chunk(
        2, 1
    )
    moves = (
        torch.linalg.cross(angular[:, None], skeleton.joints[..., None], dim=2) + linear[:, None]
    )
    moves = (moves * influence(torch.eye(24)).to(moves.device)[:, None]).flatten(1, 2)
    return (
        ((moves @ problem.covariances) * moves)
        .unflatten(1, (24, 3))
        .sum((2, 3))
        .clamp(min=0)
        .sqrt()
    )
