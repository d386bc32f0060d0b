"""A run of frames being fitted, and the Gauss-Newton step that improves it."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from phspd.body.model import PosedSkeleton
from phspd.fitting import residuals
from phspd.fitting.equations import Equations
from phspd.fitting.evidence import Evidence
from phspd.fitting.mannequin import Figure
from phspd.fitting.parameters import SIZE, plus, twists
from phspd.fitting.priors import pose_prior
from phspd.fitting.residuals import Rows
from phspd.fitting.timeline import Timeline
from phspd.fitting.timing import Timing
from phspd.fitting.views import FLAT_M, Matches, PosedSurface, posed_keypoints, skeleton_of, some_of

_POINTS_PER_BATCH = {"cpu": (4000, 32_000), "cuda": (1_500_000, 1_500_000)}
"""The least that is worth a core, and the most. A GPU wants few, large operations."""
_FEWEST_BATCHES = 4
"""It does not follow the cores, since the labels would then follow them too."""
_WIDE_SCALE_M, _WIDE_FLAT_M = 0.02, 0.02
_DAMPING = 2.0
_LARGEST_TURN = 0.6


@dataclass(frozen=True)
class Step:
    """One step's settings. Steps begin wide and coarse and end narrow and fine."""

    point_share: float = 1.0
    point_scale_m: float = 0.013
    keypoint_scale: float = 2.0
    free_shape: bool = False
    iterations: int = 12
    """Of conjugate gradients, which tie the frames together."""
    stretch: float = 1.0
    """Points match anew as the surface moves, so a step near the end falls short."""

    @property
    def flat_m(self) -> float:
        """A wide step also lets points draw a limb along itself."""
        return _WIDE_FLAT_M if self.point_scale_m > _WIDE_SCALE_M else FLAT_M


@dataclass
class Problem:
    evidence: Evidence
    timeline: Timeline
    figure: Figure
    table: Tensor
    """Parameters: a row for each frame of the evidence, then any neighbours that are held still."""
    offsets: Tensor
    """(T, C) the views' instants, as far as they have been refined."""
    floor: Tensor | None
    pool: Executor | None
    factors: Tensor | None = None
    """(T, SIZE, SIZE) Cholesky factors of each frame's precision, as of the last step."""
    failed: Tensor | None = None
    """(T,) frames that are still fitted, but that must not bend what all frames share."""

    @property
    def parameters(self) -> Tensor:
        return self.table[: len(self.evidence)]

    def shared_weights(self) -> Tensor:
        """(T, C) how much each view says about the shape, the clothes and the rig: 1 or 0."""
        weights = torch.ones_like(self.offsets)
        return weights if self.failed is None else weights * ~self.failed[:, None]

    def differences(self) -> Tensor:
        return self.timeline.differences(self.table)

    def view_parameters(self, differences: Tensor) -> Tensor:
        """(T * C, SIZE) the body at each view's instant."""
        change = self.timeline.position(self.offsets) @ differences
        return plus(self.parameters[:, None], change).flatten(0, 1)

    def acceleration(self, differences: Tensor) -> Tensor:
        return (self.timeline.acceleration[..., None] * differences).sum(1)

    def over_views(self, work: Callable[[slice], tuple[Tensor, ...]], points: int) -> list[Tensor]:
        """Run `work` on batches of the T * C views; its results are joined as (T, C, ...)."""
        views = self.offsets.numel()
        least, most = _POINTS_PER_BATCH[self.table.device.type]
        total = views * max(points, 120)
        count = max(-(-total // most), min(total // least, _FEWEST_BATCHES))
        size = max(2, -(-views // count))
        batches = [slice(start, start + size) for start in range(0, views, size)]
        work = torch.inference_mode()(work)  # each operation then holds Python's lock for less
        results = (self.pool.map if self.pool and len(batches) > 1 else map)(work, batches)
        return [torch.cat(r).unflatten(0, self.offsets.shape) for r in zip(*results, strict=True)]

    def compare(
        self, skeleton: PosedSkeleton, views: slice, count: int, flat_m: float = FLAT_M
    ) -> tuple[PosedSurface, Matches, Tensor]:
        """For a batch of views: the surface, its matches to `count` points, and its stray cells."""
        seen = self.evidence
        surface = PosedSurface(self.figure, skeleton)
        points, viewpoints, clearance, projection = _of_views(
            views, seen.points, seen.viewpoints, seen.clearance, seen.clearance_projection
        )
        stray = residuals.in_empty_space(surface.centres, clearance, projection)
        return surface, surface.match(points[..., :count], viewpoints, flat_m), stray

    def step(self, step: Step) -> None:
        differences = self.differences()
        blocks, gradients = self._view_equations(step, self.view_parameters(differences))
        timing = None
        if bool(self.evidence.offset_spreads.any()):
            velocity = self.timeline.velocity(self.offsets) @ differences
            timing = Timing(self.evidence, self.offsets, velocity, blocks, gradients)
            blocks, gradients = timing.eliminated()

        prior, mannequin = pose_prior(self.table.device), self.figure.mannequin
        acceleration = self.acceleration(differences)
        gradient, limits = prior.linearise(self.parameters)
        free = slice(None if step.free_shape else 0)
        shape_precision = mannequin.shape_precision[free] * _shape_prior_weight(self.evidence)
        equations = Equations(
            self.timeline.taps,
            self.timeline.position(self.offsets),
            blocks,
            gradients,
            self.timeline.acceleration,
            smoothing=prior.smoothing(acceleration),
            acceleration=acceleration,
            frame_diagonal=limits + _DAMPING,
            frame_gradient=gradient,
            frame_precision=prior.precision,
            shape_precision=shape_precision,
            shape_gradient=shape_precision * (self.figure.shape - mannequin.usual_shape)[free],
        )
        independent = len(self.table) > len(self.evidence)
        change, shape_change = equations.solve(2 if independent else step.iterations)
        change, shape_change = step.stretch * change, step.stretch * shape_change
        change = change * (_LARGEST_TURN / change.abs().amax(-1, keepdim=True)).clamp(max=1)
        self.factors = equations.factors
        if timing:
            self.offsets = timing.offsets_after(equations.at_views(change, shape_change))
            if not independent:
                self.evidence = replace(self.evidence, offsets=timing.usual_offsets(self.offsets))
        self.table = torch.cat([plus(self.parameters, change), self.table[len(change) :]])
        if step.free_shape:
            self.figure = mannequin.dress(self.figure.shape + shape_change)

    def _view_equations(self, step: Step, parameters: Tensor) -> tuple[Tensor, Tensor]:
        figure, seen = self.figure, self.evidence
        skeletons = skeleton_of(figure, parameters)
        all_twists = twists(parameters, skeletons.joints, skeletons.R_world_joint)
        keypoints, shared = posed_keypoints(figure, skeletons), self.shared_weights().view(-1, 1, 1)
        count = round(step.point_share * seen.points.shape[-1])

        def linearise(views: slice) -> tuple[Tensor]:
            skeleton = some_of(skeletons, views)
            targets, axes = _of_views(views, seen.keypoints, seen.keypoint_axes)
            parts = [residuals.keypoint_rows(keypoints[views], targets, axes, step.keypoint_scale)]
            if count:
                points, weights = (
                    values[..., :count]
                    for values in _of_views(views, seen.points, seen.point_weights)
                )
                surface, matches, stray = self.compare(skeleton, views, count, step.flat_m)
                trusted = weights * matches.trust(figure)
                parts += [
                    residuals.point_rows(matches, points, trusted, step.point_scale_m),
                    residuals.empty_space_rows(surface, stray, points),
                    residuals.collision_rows(figure, surface, keypoints[views]),
                ]
                if self.floor is not None:
                    parts.append(residuals.floor_rows(surface, self.floor))
            rows = Rows.join(parts)
            system = rows.system(figure, all_twists[views])
            if step.free_shape:
                shape = rows.shape_jacobian(figure, skeleton).mul_(shared[views])
                system = torch.cat([system[..., :SIZE], shape, system[..., SIZE:]], dim=-1)
            return (system.mT @ system,)

        (products,) = self.over_views(linearise, count)
        return products[..., :-1, :-1], products[..., -1, :-1]


def _of_views(views: slice, *per_view: Tensor) -> list[Tensor]:
    return [values.flatten(0, 1)[views] for values in per_view]


def _shape_prior_weight(evidence: Evidence) -> float:
    """Frames repeat the same cloth, so many of them are worth only a few independent looks."""
    return max(1.0, len(evidence) / 10)
