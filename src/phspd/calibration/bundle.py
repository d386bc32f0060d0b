"""Robust bundle adjustment: Levenberg-Marquardt with the board's poses eliminated."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from phspd.calibration import model
from phspd.calibration.model import (
    CAMERA_TERMS,
    POSE,
    SHAPE_TERMS,
    CornerViews,
    DepthViews,
    Estimate,
)
from phspd.geometry.rigid import adjoint, transform_to_vector

OUTLIER_SIGMAS = 4.0
"""The Cauchy loss halves the weight of an error this large."""
MIN_CORNER_NOISE_PX = 0.02
MIN_DEPTH_NOISE_M = 0.002
"""Time-of-flight depth varies this much with range and reflectance, however many pixels agree."""


@dataclass(frozen=True)
class Tie:
    """Two cameras of one device, and what is known of their relative pose."""

    a: int
    b: int
    T_a_b: np.ndarray
    sigmas: np.ndarray


@dataclass(frozen=True)
class Priors:
    """A Gaussian belief about the cameras' terms. A sigma of zero holds its term fixed."""

    means: np.ndarray
    sigmas: np.ndarray
    """(C, CAMERA_TERMS)"""
    lens_bases: dict[int, np.ndarray] = field(default_factory=dict)
    """By camera, where the sigmas are of combinations of the lens's terms: one in each row."""
    shape_sigmas: np.ndarray = field(default_factory=lambda: np.zeros(SHAPE_TERMS))
    ties: tuple[Tie, ...] = ()


@dataclass(frozen=True)
class _Evidence:
    views: Any
    raw_errors: Callable[[Estimate, Any], np.ndarray]
    raw_jacobian: Callable[[Estimate, Any], np.ndarray]
    min_noise: float
    slack: np.ndarray | None = None
    """(V, N, 2), shorter than 1: the direction in which each view's errors are forgiven."""

    def errors(self, estimate: Estimate) -> np.ndarray:
        return self._forgive(self.raw_errors(estimate, self.views)[..., None])[..., 0]

    def jacobian(self, estimate: Estimate) -> np.ndarray:
        return self._forgive(self.raw_jacobian(estimate, self.views))

    def noise(self, errors: np.ndarray) -> float:
        return max(1.4826 * float(np.nanmedian(np.abs(errors))), self.min_noise)

    def _forgive(self, values: np.ndarray) -> np.ndarray:
        if self.slack is None:
            return values
        along = np.einsum("vnr,vnrk->vk", self.slack, np.nan_to_num(values))
        return values - self.slack[..., None] * along[:, None, None]


@dataclass(frozen=True)
class _System:
    """Normal equations: `shared` terms (cameras, then shape), and each frame's board pose."""

    shared: np.ndarray
    cross: np.ndarray
    poses: np.ndarray
    shared_gradients: np.ndarray
    """(F, S), by frame."""
    pose_gradients: np.ndarray

    def reduce(self, damping: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Schur complement, each frame's gradient in it, and the inverse pose blocks."""
        inverses = np.linalg.inv(self.poses * (1 + damping * np.eye(6)) + 1e-6 * np.eye(6))
        gains = self.cross @ inverses
        hessian = self.shared * (1 + damping * np.eye(len(self.shared)))
        hessian -= np.tensordot(gains, self.cross, axes=([0, 2], [0, 2]))
        return hessian, self.shared_gradients - (gains @ self.pose_gradients)[..., 0], inverses


class Bundle:
    def __init__(self, priors: Priors, corners: CornerViews, depth: DepthViews | None = None):
        self.priors = priors
        self._evidence = [
            _Evidence(corners, model.corner_errors, model.corner_jacobian, MIN_CORNER_NOISE_PX)
        ]
        if depth is not None and len(depth):
            self._evidence.append(
                _Evidence(depth, model.depth_errors, model.depth_jacobian, MIN_DEPTH_NOISE_M)
            )
        self._sigmas = np.concatenate([priors.sigmas.ravel(), priors.shape_sigmas])
        self._free = np.flatnonzero(self._sigmas)

    def allow_jitter(self, estimate: Estimate) -> None:
        """From now on, let each view be as early or late as the errors suggest that views are.

        Cameras that run freely catch a moving board at instants that no timestamp gives. The
        unknown delay of each view is marginalised, which discounts errors along the motion.
        """
        corners = self._evidence[0]
        errors = model.corner_errors(estimate, corners.views)
        flow = model.corner_flow(estimate, corners.views)
        energy = (flow**2).sum(axis=(1, 2)).clip(1e-9)
        delays = np.nansum(flow * errors, axis=(1, 2)) / energy
        telling = corners.views.shared & (energy > 1)
        if not telling.any():
            return
        jitter = 1.4826 * float(np.median(np.abs(delays[telling])))
        noise = corners.noise(errors - flow * delays[:, None, None])
        forgiven = 1 - 1 / np.sqrt(1 + energy * (jitter / noise) ** 2)
        self._evidence[0] = replace(corners, slack=flow * np.sqrt(forgiven / energy)[:, None, None])

    def corner_errors(self, estimate: Estimate) -> np.ndarray:
        """(V, N, 2) pixels between the corners and the model, less what jitter explains."""
        return self._evidence[0].errors(estimate)

    def adjust(self, estimate: Estimate, steps: int = 30, tolerance: float = 1e-3) -> Estimate:
        """Descend until a step lowers the cost by less than the share `tolerance`."""
        damping, errors = 1e-5, self._errors(estimate)
        for _ in range(steps):
            noise = [kind.noise(e) for kind, e in zip(self._evidence, errors, strict=True)]
            cost = self._cost(estimate, errors, noise)
            system = self._linearise(estimate, errors, noise)
            while True:
                trial = self._step(estimate, system, damping)
                errors = self._errors(trial)
                gain = cost - self._cost(trial, errors, noise)
                if gain >= 0:
                    break
                damping = max(damping * 30, 1e-6)
                if damping > 100:
                    return estimate
            estimate, damping = trial, damping / 30
            if gain < tolerance * cost and damping < 1e-6:
                break
        return estimate

    def covariance(self, estimate: Estimate) -> np.ndarray:
        """(C, CAMERA_TERMS, C, CAMERA_TERMS) of the cameras' terms.

        Blur and timing move all of a view's corners together, which the textbook covariance
        ignores. So the scatter between whole frames (a sandwich estimate) is added to it.
        """
        errors = self._errors(estimate)
        noise = [kind.noise(e) for kind, e in zip(self._evidence, errors, strict=True)]
        hessian, gradients, _ = self._linearise(estimate, errors, noise).reduce(0)
        free = np.ix_(self._free, self._free)
        inverse = np.linalg.inv((hessian + self._prior_system(estimate)[0])[free])
        influence = gradients[:, self._free] @ inverse
        covariance = np.zeros_like(hessian)
        covariance[free] = inverse + influence.T @ influence
        return covariance[:-SHAPE_TERMS, :-SHAPE_TERMS].reshape(2 * self.priors.sigmas.shape)

    def _errors(self, estimate: Estimate) -> list[np.ndarray]:
        return [kind.errors(estimate) for kind in self._evidence]

    def _cost(self, estimate: Estimate, errors: list[np.ndarray], noise: list[float]) -> float:
        data = sum(np.nansum(np.log1p(_excess(e, n))) for e, n in zip(errors, noise, strict=True))
        return float(OUTLIER_SIGMAS**2 * data + np.sum(self._prior_errors(estimate)[0] ** 2))

    def _linearise(
        self, estimate: Estimate, errors: list[np.ndarray], noise: list[float]
    ) -> _System:
        count, frames = len(self._sigmas), len(estimate.times)
        shared, cross = np.zeros((count, count)), np.zeros((frames, count, 6))
        poses, pose_gradients = np.zeros((frames, 6, 6)), np.zeros((frames, 6, 1))
        shared_gradients = np.zeros((frames, count))
        for kind, error, sigma in zip(self._evidence, errors, noise, strict=True):
            weights = np.nan_to_num(1 / (sigma * np.sqrt(1 + _excess(error, sigma))))
            rows = np.concatenate([kind.jacobian(estimate), np.nan_to_num(error)[..., None]], -1)
            rows = (rows * weights[..., None, None]).reshape(len(rows), -1, rows.shape[-1])
            products = rows.mT @ rows
            own, pose = slice(model.BOARD_POSE.start), model.BOARD_POSE
            for camera in np.unique(kind.views.camera):
                mine = kind.views.camera == camera
                block, frame = products[mine], kind.views.frame[mine]
                terms = np.r_[camera * CAMERA_TERMS + np.arange(CAMERA_TERMS), -SHAPE_TERMS:0]
                shared[np.ix_(terms, terms)] += block[:, own, own].sum(axis=0)
                cross[np.ix_(frame, terms)] += block[:, own, pose]
                shared_gradients[np.ix_(frame, terms)] += block[:, own, -1]
                poses[frame] += block[:, pose, pose]
                pose_gradients[frame] += block[:, pose, -1:]
        return _System(shared, cross, poses, shared_gradients, pose_gradients)

    def _step(self, estimate: Estimate, system: _System, damping: float) -> Estimate:
        hessian, gradients, inverses = system.reduce(damping)
        prior_hessian, prior_gradient = self._prior_system(estimate)
        free, step = self._free, np.zeros(len(hessian))
        step[free] = -np.linalg.solve(
            (hessian + prior_hessian)[np.ix_(free, free)],
            (gradients.sum(axis=0) + prior_gradient)[free],
        )
        poses = -inverses @ (system.pose_gradients + (step @ system.cross)[..., None])
        cameras = step[:-SHAPE_TERMS].reshape(-1, CAMERA_TERMS)
        return estimate.stepped(cameras, step[-SHAPE_TERMS:], poses[..., 0])

    def _prior_system(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        errors, jacobian = self._prior_errors(estimate)
        return jacobian.T @ jacobian, jacobian.T @ errors

    def _prior_errors(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """Departures from the priors in sigmas, and their Jacobian."""
        bases = np.tile(np.eye(CAMERA_TERMS), (len(estimate.cameras), 1, 1))
        for camera, basis in self.priors.lens_bases.items():
            bases[camera, model.LENS, model.LENS] = basis
        rows = block_diag(*bases, np.eye(SHAPE_TERMS))
        rows = rows[self._free] / self._sigmas[self._free, None]
        departure = np.concatenate([(estimate.terms - self.priors.means).ravel(), estimate.shape])
        errors, jacobians = [rows @ departure], [rows]
        for tie in self.priors.ties:
            T_a_b = estimate.cameras[tie.a].T_camera_world @ estimate.cameras[tie.b].T_world_camera
            slopes = np.zeros((6, len(estimate.cameras), CAMERA_TERMS))
            slopes[:, tie.a, POSE], slopes[:, tie.b, POSE] = np.eye(6), -adjoint(T_a_b)
            errors.append(transform_to_vector(T_a_b @ np.linalg.inv(tie.T_a_b)) / tie.sigmas)
            jacobians.append(
                np.pad(slopes.reshape(6, -1), ((0, 0), (0, SHAPE_TERMS))) / tie.sigmas[:, None]
            )
        return np.concatenate(errors), np.concatenate(jacobians)


def _excess(errors: np.ndarray, noise: float) -> np.ndarray:
    return (errors**2).sum(axis=-1) / (OUTLIER_SIGMAS * noise) ** 2
