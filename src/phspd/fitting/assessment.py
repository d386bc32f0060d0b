"""How well a fit explains what the cameras saw, frame by frame."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from phspd.body.skeleton import KEYPOINT_NAMES, mirrored_order
from phspd.fitting import residuals
from phspd.fitting.cells import CELLS
from phspd.fitting.nearest import dot
from phspd.fitting.parameters import influence, plus, twists
from phspd.fitting.priors import pose_prior
from phspd.fitting.problem import Problem
from phspd.fitting.views import Matches, posed_keypoints, skeleton_of, some_of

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


class Assessment:
    """Of a problem as it stood when this was made. Each measure is computed when first asked."""

    def __init__(self, problem: Problem, point_share: float = 1.0):
        self._problem = problem = replace(problem, table=problem.table.clone())
        self._count = count = round(point_share * problem.evidence.points.shape[-1])
        differences = problem.differences()
        self._acceleration = problem.acceleration(differences)
        self._skeletons = skeleton_of(problem.figure, problem.view_parameters(differences))

        def measure(views: slice) -> tuple[Tensor, ...]:
            _, matches, stray = problem.compare(some_of(self._skeletons, views), views, count)
            distances = dot(matches.gap, matches.gap).sqrt()
            return matches.site, matches.normals, matches.gap, distances, stray

        site, normals, gap, self._distances, self._stray = problem.over_views(measure, count)
        self.matches = Matches(site, normals, gap)
        """(T, C, ...) for every point."""

    @cached_property
    def distances(self) -> Tensor:
        """(T, C, N) from each point to the dressed surface; NaN for padding."""
        return self._distances.masked_fill(self._weights < _IGNORED_WEIGHT, torch.nan)

    @cached_property
    def explained(self) -> Tensor:
        """(T, 24) share of the frame's points that lie on each part."""
        return self._mean_by_part(self._distances <= UNEXPLAINED_M)

    @cached_property
    def unexplained(self) -> Tensor:
        """(T, 24) share of the frame's points that lie far from the body, by the nearest part."""
        return self._mean_by_part(self._distances > UNEXPLAINED_M)

    @cached_property
    def misfit(self) -> Tensor:
        """(T, 24) each part's share of the mean cost of a point."""
        return self._mean_by_part(self._point_costs)

    @cached_property
    def view_misfit(self) -> Tensor:
        """(T, C) the mean cost of each view's points."""
        return (self._weights * self._point_costs).mean(2)

    @cached_property
    def view_stray(self) -> Tensor:
        """(T, C) cells in space that each view saw to be empty."""
        return self._stray.sum(2).float()

    @cached_property
    def stray(self) -> Tensor:
        """(T, 24) cells of each part in space that a view saw to be empty, summed over views."""
        parts = self._problem.figure.mannequin.part[:CELLS]
        return _by_part(parts.expand_as(self._stray), self._stray.float())

    @cached_property
    def disagreement(self) -> Tensor:
        """(T, regions) standard errors between a region's worst keypoint and most of its views."""
        detected = self._problem.evidence.keypoint_axes.flatten(3).any(-1)
        errors = self._keypoint_errors[0].masked_fill(~detected, torch.nan)
        return _worst_keypoint(errors.nanmedian(1).values.nan_to_num())

    @cached_property
    def confirmation(self) -> Tensor:
        """(T, regions) how many confident keypoints, over all views, agree with a region."""
        precision = self._problem.evidence.keypoint_axes[..., 0, :].norm(dim=-1)
        agrees = 1 / (1 + (self._keypoint_errors[0] / 3) ** 4)
        agreeing = ((_CONFIDENT_M * precision).clamp(max=1) * agrees).sum(1)
        return torch.stack([agreeing[:, chosen].sum(1) for chosen in _REGION_KEYPOINTS], dim=1)

    @cached_property
    def jump(self) -> Tensor:
        """(T, regions) metres from the line between the neighbouring frames."""
        problem = self._problem
        middle = problem.timeline.acceleration[:, 1:2]
        between = plus(problem.parameters, self._acceleration / (-middle).clamp(min=1e-6))
        both = skeleton_of(problem.figure, torch.stack([problem.parameters, between]))
        own, expected = posed_keypoints(problem.figure, both)
        return _worst_keypoint((own - expected).norm(dim=1))

    @cached_property
    def cost(self) -> Tensor:
        """(T,) comparable between different poses of one frame."""
        errors, twin_errors = self._keypoint_errors
        # Detectors confuse left and right, so the points get the main say in that.
        keypoint_costs = torch.minimum((errors / 2) ** 2, (twin_errors / 2) ** 2 + 1).log1p()
        per_view = (_COST_SCALE_M / residuals.POINT_SPREAD_M) ** 2 * residuals.USUAL_POINT_COUNT
        return (
            per_view / self._count * (self._weights * self._point_costs).sum((1, 2))
            + _STRAY_CELL_COST * self._stray.sum((1, 2))
            + _KEYPOINT_COST * keypoint_costs.sum((1, 2))
            + pose_prior(errors.device).cost(self._problem.parameters, self._acceleration)
        )

    @cached_property
    def _weights(self) -> Tensor:
        problem = self._problem
        weights = problem.evidence.point_weights[..., : self._count]
        return weights * self.matches.trust(problem.figure)

    @cached_property
    def _point_costs(self) -> Tensor:
        return (self._distances / _COST_SCALE_M).square().log1p()

    @cached_property
    def _keypoint_errors(self) -> list[Tensor]:
        """(T, C, K) standard errors, as named and with left and right exchanged."""
        seen = self._problem.evidence
        keypoints = posed_keypoints(self._problem.figure, self._skeletons)
        targets = seen.keypoints.flatten(0, 1), seen.keypoint_axes.flatten(0, 1)
        return [
            residuals.keypoint_errors(posed, *targets).norm(dim=-1).unflatten(0, (len(seen), -1))
            for posed in (keypoints, keypoints[..., _TWIN_KEYPOINTS])
        ]

    def _mean_by_part(self, per_point: Tensor) -> Tensor:
        parts = self._problem.figure.mannequin.part.take(self.matches.site)
        total = self._weights.sum((1, 2)).clamp(min=1e-6)
        return _by_part(parts, self._weights * per_point) / total[:, None]


def by_region(per_part: Tensor) -> Tensor:
    """Sum (T, 24) values over each of the `REGIONS`."""
    return torch.stack([per_part[:, parts].sum(1) for parts in REGIONS.values()], dim=1)


def _by_part(parts: Tensor, values: Tensor) -> Tensor:
    return values.new_zeros(len(values), 24).scatter_add_(1, parts.flatten(1), values.flatten(1))


def _worst_keypoint(per_keypoint: Tensor) -> Tensor:
    return torch.stack([per_keypoint[:, chosen].amax(1) for chosen in _REGION_KEYPOINTS], dim=1)


def joint_spreads(problem: Problem) -> Tensor:
    """(T, 24) metres of standard error that the last step's evidence leaves in each joint."""
    skeleton = skeleton_of(problem.figure, problem.parameters)
    if problem.factors is None:
        return torch.zeros_like(skeleton.joints[..., 0])
    angular, linear = twists(problem.parameters, skeleton.joints, skeleton.R_world_joint).chunk(
        2, 1
    )
    moves = (
        torch.linalg.cross(angular[:, None], skeleton.joints[..., None], dim=2) + linear[:, None]
    )
    moves = (moves * influence(torch.eye(24)).to(moves.device)[:, None]).flatten(1, 2)
    whitened = torch.linalg.solve_triangular(problem.factors, moves.mT, upper=False)
    return whitened.square().sum(1).unflatten(1, (24, 3)).sum(2).sqrt()
