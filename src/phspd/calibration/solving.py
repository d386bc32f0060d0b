"""From corners and depth readings to cameras: the order in which the unknowns are set free."""

from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from phspd.calibration.bundle import Bundle, Priors, Tie
from phspd.calibration.chaining import chain_cameras
from phspd.calibration.lenses import first_lens, lens_belief
from phspd.calibration.model import (
    BIAS,
    FOCAL,
    LAG,
    LENS,
    POSE,
    CornerViews,
    DepthViews,
    Estimate,
    lens_terms,
)
from phspd.calibration.optics import Optic
from phspd.geometry.board import Board

ROUNDS = 4
LAG_SIGMA_S = 0.1
BIAS_SIGMA_M = 0.1
SAG_SIGMA = 0.01
PRINT_SIGMA = 0.002
"""Of a board's bending and of its printer's uneven scale, as shares of its half-width."""
FACTORY_LENS = np.array([0.002, 0.0002, 0.001, 0.001, 0, 0, 0, 0, 0])
"""Sigmas of a device's own lens, as shares of its focal length."""
MAX_FACTORY_FOCAL_ERROR = 0.01
MAX_GIVEN_FOCAL_ERROR = 0.04
WRONG_LENS_RAD = 0.0005
WRONG_LENS_RATIO = 2.5
"""A lens is also wrong if its error is over this angle, and this many times a fitted lens's."""
FACTORY_MOUNT = np.repeat([np.radians(0.1), 0.001], 3)
UNKNOWN_MOUNT = np.repeat([np.radians(5), 0.05], 3)
"""Sigmas of a depth camera's pose beside its colour camera."""

DepthReader = Callable[[Estimate, np.ndarray], DepthViews]


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    corners: CornerViews
    depth: DepthViews
    errors: np.ndarray
    """(V, N, 2) pixels, less what the timing of each view explains; NaN where hidden."""
    covariance: np.ndarray
    free_lenses: frozenset[int]

    def error_of(self, camera: int) -> float:
        """The median in pixels; NaN for a camera that sees no print."""
        own = self.errors[self.corners.camera == camera]
        return float(np.nanmedian(np.linalg.norm(own, axis=-1))) if len(own) else np.nan

    def misfit_of(self, camera: int) -> float:
        """`error_of` as an angle in radians, which compares cameras of any resolution."""
        return self.error_of(camera) / self.estimate.cameras[camera].K[0, 0]

    @property
    def sigmas(self) -> np.ndarray:
        return np.sqrt(np.einsum("ctct->ct", self.covariance))


class Solver:
    def __init__(
        self,
        optics: Sequence[Optic],
        views: CornerViews,
        read_depth: DepthReader,
        held: Collection[int] = (),
    ):
        """The lenses of the `held` cameras are exact. Other known lenses are trimmed a little."""
        self.held = held
        self.optics = optics
        self.views = views
        self.read_depth = read_depth
        self.sighted = np.unique(views.camera).tolist()
        self.ties = tuple(self._tie(i) for i in range(len(optics)) if i not in self.sighted)

    def solve(self, board: Board, times: np.ndarray) -> Solution:
        free = frozenset(i for i, optic in enumerate(self.optics) if not optic.lens.has_intrinsics)
        cameras = tuple(
            first_lens(board, optic.lens, self.views.pixels[self.views.camera == index])
            if index in free
            else optic.lens
            for index, optic in enumerate(self.optics)
        )
        estimate, self.views = chain_cameras(board, cameras, times, self.views)
        placed = list(estimate.cameras)
        for tie in self.ties:
            placed[tie.a] = replace(
                placed[tie.a], T_camera_world=tie.T_a_b @ placed[tie.b].T_camera_world
            )
        estimate = replace(estimate, cameras=tuple(placed))
        poses_only = self._priors(estimate, free)
        poses_only.sigmas[:, LENS] = 0
        rough = Bundle(poses_only, self.views)
        estimate = self._settle(rough.adjust(estimate, tolerance=0.02), free, None, ROUNDS)[0]

        posed = np.unique(self.views.frame)
        depth = self.read_depth(estimate, posed)
        if self.ties:  # a first, rough reading places the depth cameras well enough for a second
            estimate = self._settle(estimate, free, depth, 1)[0]
            depth = self.read_depth(estimate, posed)
        return self._finish(estimate, free, depth, 1)

    def without_wrong_lenses(self, solution: Solution) -> Solution:
        """Find afresh any known lens that the images contradict, as after a change of focus."""
        known = sorted(set(self.sighted) - solution.free_lenses)
        if not known:
            return solution
        trial = self._free(solution, set(known))
        # One wrong lens spoils every camera's errors, so the one that changes most goes first.
        changes = {index: self._focal_change(trial, index) for index in known}
        index = max(known, key=changes.__getitem__)
        limit = MAX_GIVEN_FOCAL_ERROR if index in self.held else MAX_FACTORY_FOCAL_ERROR
        if changes[index] <= limit:
            index = max(known, key=solution.misfit_of)
            if solution.misfit_of(index) < max(
                WRONG_LENS_RAD, WRONG_LENS_RATIO * trial.misfit_of(index)
            ):
                return solution
        return self.without_wrong_lenses(self._free(solution, {index}))

    def trust_timestamps(self, solution: Solution) -> Solution:
        """The poses that fit best if no camera lags, as they will be used.

        A lens would bend far to hide a lag, so each is held near what the timed fit found. The
        distance between the two fits is added to the uncertainty.
        """
        timed = replace(solution.estimate, lags=np.zeros(len(self.optics)))
        priors = replace(self._priors(timed, frozenset()), lens_bases={})
        priors.means[:, LENS], priors.sigmas[:, LAG] = timed.terms[:, LENS], 0
        # A lag moves all of a view's corners together, so they count as one measurement.
        priors.sigmas[:, LENS] = solution.sigmas[:, LENS] / np.sqrt(len(timed.board.corners))
        bundle = Bundle(priors, self.views, solution.depth)
        estimate = bundle.adjust(timed)
        change = estimate.terms_from(timed)
        covariance = solution.covariance + np.multiply.outer(change, change)
        errors = bundle.corner_errors(estimate)
        return replace(solution, estimate=estimate, errors=errors, covariance=covariance)

    def _focal_change(self, solution: Solution, index: int) -> float:
        """The share by which a focal length has surely left the known one."""
        known, found = self.optics[index].lens.K[0, 0], solution.estimate.cameras[index].K[0, 0]
        return float(abs(found - known) - 4 * solution.sigmas[index, FOCAL]) / known

    def _free(self, solution: Solution, lenses: Set[int]) -> Solution:
        return self._finish(solution.estimate, solution.free_lenses | lenses, solution.depth, 2)

    def _finish(
        self, estimate: Estimate, free: frozenset[int], depth: DepthViews, rounds: int
    ) -> Solution:
        estimate, bundle = self._settle(estimate, free, depth, rounds)
        errors, covariance = bundle.corner_errors(estimate), bundle.covariance(estimate)
        return Solution(estimate, self.views, depth, errors, covariance, free)

    def _settle(
        self, estimate: Estimate, free: frozenset[int], depth: DepthViews | None, rounds: int
    ) -> tuple[Estimate, Bundle]:
        """Alternate between the bundle and the board's motion, which each depend on the other."""
        bundle = Bundle(self._priors(estimate, free), self.views, depth)
        for _ in range(rounds):
            estimate = estimate.with_motion(self.views.frame)
            bundle.allow_jitter(estimate)
            estimate = bundle.adjust(estimate, steps=8, tolerance=0.01)
        return estimate, bundle

    def _priors(self, estimate: Estimate, free: frozenset[int]) -> Priors:
        means, sigmas = estimate.terms, np.zeros_like(estimate.terms)
        means[:, [LAG, BIAS]] = 0
        others = np.arange(len(means)) != self.sighted[0]
        sigmas[others, POSE], sigmas[others, LAG] = 10, LAG_SIGMA_S
        sigmas[[optic.depth is not None for optic in self.optics], BIAS] = BIAS_SIGMA_M
        bases = {}
        for index in set(self.sighted) - set(self.held) - free:
            lens = self.optics[index].lens
            _, _, bases[index] = lens_belief(lens)
            means[index, LENS], sigmas[index, LENS] = lens_terms(lens), FACTORY_LENS * lens.K[0, 0]
        for index in free:
            means[index, LENS], sigmas[index, LENS], bases[index] = lens_belief(
                estimate.cameras[index]
            )
        shape = np.array([*[SAG_SIGMA] * 3, PRINT_SIGMA]) * estimate.board.corners.max()
        return Priors(means, sigmas, bases, shape, self.ties)

    def _tie(self, index: int) -> Tie:
        """Mount a depth camera that sees no print beside one of its device's cameras that does."""
        depth = self.optics[index].cameras[-1]
        other = next(i for i in self.sighted if self.optics[i].lens.device == depth.device)
        T_depth_other = depth.T_camera_world @ self.optics[other].lens.T_world_camera
        unknown = np.allclose(T_depth_other, np.eye(4))
        return Tie(index, other, T_depth_other, UNKNOWN_MOUNT if unknown else FACTORY_MOUNT)
