"""Checking a rig against the person in a take, and correcting a camera that was knocked."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from phspd.calibration.overlap import TERMS, BodyView, Overlap, find_overlap
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.rig import Rig
from phspd.geometry.rigid import transform_to_vector, vector_to_transform

__all__ = ["BodyView", "Correction", "RigCheck", "check_rig", "move_points"]

KNOCK = np.array([*[np.radians(0.7)] * 3, 0.02, 0.02, 0.02, 0.01])
"""Sigmas of the terms of a camera that has moved. They settle what the person cannot show."""
NOISE_M = 0.006
"""Of one place's gap. A gap twice this counts half."""
PLACES_PER_SAMPLE = 8
"""Errors at neighbouring places and in nearby frames are alike, so this many count as one."""
TOLERANCE_M = 0.003
ONE_FRAME_TOLERANCE_M = 0.006
"""Added to the tolerance, divided by the frames: one pose cannot average out a sensor's quirks."""
SIGNIFICANCE = 2.5
SETTLED_M = 0.001
MAX_MOVE_M = 0.08
MAX_STRAY_M = 0.04
MIN_PLACES = 40


@dataclass(frozen=True)
class Correction:
    """What was changed for one device, against the original rig."""

    camera: str
    move_m: float
    """How far the person's points moved, as a root mean square."""
    move_sigma_m: float
    shift_m: float
    turn_rad: float
    bias_m: float
    """The three parts of that move. They trade off, so each is less certain than the move."""

    def __str__(self) -> str:
        return (
            f"{self.camera} disagreed with the other cameras, and its points on the person were "
            f"moved by {1000 * self.move_m:.0f} ± {1000 * self.move_sigma_m:.0f} mm (position "
            f"{1000 * self.shift_m:.0f} mm, angle {np.degrees(self.turn_rad):.2f}°, depth bias "
            f"{1000 * self.bias_m:+.0f} mm)."
        )


@dataclass(frozen=True)
class RigCheck:
    rig: Rig
    corrections: tuple[Correction, ...]
    messages: tuple[str, ...]
    changed: bool
    """Whether `rig` differs from the one checked, so that the body should be fitted again."""


@threadpool_limits.wrap(1, "blas")
def check_rig(rig: Rig, views: Sequence[BodyView], original: Rig | None = None) -> RigCheck:
    """Correct the depth cameras that disagree with the rest, each with its whole device.

    Cameras that agree stay put, and so does the world. To alternate with fitting, pass each result
    back with the first rig as `original`. A large move raises a `PhspdError` naming the camera.
    """
    original = original or rig
    views = [view for view in views if len(view.points)]
    cameras = [c for c in rig.of_kind("depth") if any(view.camera == c.name for view in views)]
    if len(cameras) < 2:
        return RigCheck(rig, (), tuple(_unchecked(rig, ())), False)
    _refuse_strays(cameras, views)
    overlap = find_overlap(cameras, views)
    checked = np.flatnonzero((overlap.weights > 0).sum(axis=0) >= MIN_PLACES).tolist()
    notes = tuple(_unchecked(rig, [cameras[index].name for index in checked]))
    if len(checked) < 2:
        return RigCheck(rig, (), notes, False)

    so_far = np.array([_terms_between(original[camera.name], camera) for camera in cameras])
    tolerance = TOLERANCE_M + ONE_FRAME_TOLERANCE_M / len({view.frame for view in views})
    fit = _choose_and_fit(overlap, so_far, checked, tolerance)
    samples = [_sample(camera, views) for camera in cameras]
    moved = [_stepped(camera, step) for camera, step in zip(cameras, fit.steps, strict=True)]
    changed = any(_move(*pair) > SETTLED_M for pair in zip(samples, cameras, moved, strict=True))
    corrected = rig
    for index in fit.free if changed else ():
        corrected = _with_device_moved(corrected, cameras[index], moved[index])

    corrections = tuple(
        _correction(
            original[cameras[i].name], corrected[cameras[i].name], samples[i], fit.covariance(i)
        )
        for i in sorted(fit.free)
        if changed or so_far[i].any()
    )
    _refuse_large(corrections, len(checked))
    if corrections and len(corrections) == len(checked):
        notes += (
            "No majority of the cameras agreed, so the world is their mean. Calibrate again.",
        )
    return RigCheck(corrected, corrections, (*map(str, corrections), *notes), changed)


def move_points(points: np.ndarray, old: Camera, new: Camera) -> np.ndarray:
    """(..., 3) world points lifted with one calibration of a camera, as another would lift them."""
    local = transform_points(old.T_camera_world, points)
    local = local * (1 - (new.depth_bias - old.depth_bias) / local[..., 2:])
    return transform_points(new.T_world_camera, local)


class _Fit:
    """The steps of the `free` cameras that close the gaps, while the others stay put."""

    def __init__(
        self, overlap: Overlap, so_far: np.ndarray, free: Collection[int], start: np.ndarray
    ):
        self.overlap, self.free, self.steps, self._so_far = overlap, free, start, so_far
        for _ in range(3 if free else 1):
            gaps = overlap.gaps(self.steps, overlap.weights)
            self.weights = overlap.weights / (1 + (gaps / (2 * NOISE_M)) ** 2)
            self.hessian = overlap.hessian(self.weights)
            self.gradients = overlap.gradients(np.zeros_like(start), self.weights)
            self.steps = self.solve(free)[0]

    def solve(self, free: Collection[int]) -> tuple[np.ndarray, float]:
        """With the present weights: the (C, TERMS) steps, and how much they lower the cost."""
        terms, inverse, prior = self._system(free)
        gradient = self.gradients.sum(axis=0)[terms] + prior * self._so_far.ravel()[terms]
        steps = np.zeros(self._so_far.size)
        steps[terms] = -inverse @ gradient
        return steps.reshape(-1, TERMS), float(gradient @ inverse @ gradient)

    def covariance(self, camera: int) -> np.ndarray:
        """(TERMS, TERMS), from how far the regions of the body disagree about the answer."""
        terms, inverse, _ = self._system(self.free)
        influence = self.overlap.gradients(self.steps, self.weights)[:, terms] @ inverse
        own = influence[:, terms // TERMS == camera]
        return own.T @ own

    def disagreement(self, camera: int) -> tuple[float, float]:
        """The typical gap in metres that this camera's steps close, and its standard error."""
        own = slice(camera * TERMS, (camera + 1) * TERMS)
        share = self.weights[:, camera] / self.weights.sum(axis=1)
        metric = self.hessian[own, own] / (self.weights[:, camera] @ (1 - share))
        size = self.steps[camera] @ metric @ self.steps[camera]
        return float(np.sqrt(size)), float(np.sqrt(np.trace(metric @ self.covariance(camera))))

    def _system(self, free: Collection[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        terms = (np.array(sorted(free), int)[:, None] * TERMS + np.arange(TERMS)).ravel()
        prior = np.tile(PLACES_PER_SAMPLE * (NOISE_M / KNOCK) ** 2, len(free))
        return terms, np.linalg.inv(self.hessian[np.ix_(terms, terms)] + np.diag(prior)), prior


def _choose_and_fit(
    overlap: Overlap, so_far: np.ndarray, checked: list[int], tolerance: float
) -> _Fit:
    """Free one camera at a time, always the one that explains most, until the rest agree."""
    fit = _Fit(overlap, so_far, {i for i in checked if so_far[i].any()}, np.zeros_like(so_far))
    while len(fit.free) < len(checked):
        options = {
            index: fit.solve({*fit.free, index}) for index in checked if index not in fit.free
        }
        suspect = max(options, key=lambda index: options[index][1])
        trial = _Fit(overlap, so_far, {*fit.free, suspect}, options[suspect][0])
        gap, error = trial.disagreement(suspect)
        # The last cameras hold the world in place, which is worth more than a small correction.
        majority = 2 * len(trial.free) < len(checked)
        if gap < max(tolerance * (1 if majority else 2), SIGNIFICANCE * error):
            break
        fit = trial if majority else _Fit(overlap, so_far, checked, trial.steps)
    return fit


def _sample(camera: Camera, views: Sequence[BodyView]) -> np.ndarray:
    points = np.concatenate([view.points for view in views if view.camera == camera.name])
    return points[:: len(points) // 300 + 1].astype(float)


def _move(points: np.ndarray, old: Camera, new: Camera) -> float:
    return float(np.sqrt(3 * np.mean((move_points(points, old, new) - points) ** 2)))


def _stepped(camera: Camera, step: np.ndarray) -> Camera:
    T_camera_world = np.linalg.inv(vector_to_transform(step[:6])) @ camera.T_camera_world
    return replace(
        camera, T_camera_world=T_camera_world, depth_bias=camera.depth_bias + float(step[6])
    )


def _terms_between(old: Camera, new: Camera) -> np.ndarray:
    pose = transform_to_vector(old.T_camera_world @ new.T_world_camera)
    return np.array([*pose, new.depth_bias - old.depth_bias]).round(9)


def _with_device_moved(rig: Rig, old: Camera, new: Camera) -> Rig:
    T_old_new = old.T_world_camera @ new.T_camera_world

    def follow(camera: Camera) -> Camera:
        return replace(camera, T_camera_world=camera.T_camera_world @ T_old_new)

    cameras = (new if c is old else follow(c) if c.device == old.device else c for c in rig.cameras)
    return replace(rig, cameras=tuple(cameras))


def _correction(old: Camera, new: Camera, points: np.ndarray, covariance: np.ndarray) -> Correction:
    variances, axes = np.linalg.eigh(covariance)
    doubts = [
        _move(points, new, _stepped(new, step)) for step in (axes * np.sqrt(variances.clip(0))).T
    ]
    terms = _terms_between(old, new)
    turn, shift = np.linalg.norm(terms[:6].reshape(2, 3), axis=1).tolist()
    move, sigma = _move(points, old, new), float(np.linalg.norm(doubts))
    return Correction(new.name, move, sigma, shift, turn, float(terms[6]))


def _refuse_strays(cameras: Sequence[Camera], views: Sequence[BodyView]) -> None:
    """A camera whose points miss the body has moved too far for nearest points to say where."""
    misses = {}
    for camera in cameras:
        offsets = [(v.points[::8] - v.nearest[::8]) for v in views if v.camera == camera.name]
        misses[camera.name] = float(np.median(np.linalg.norm(np.concatenate(offsets), axis=1)))
    worst = max(misses, key=misses.__getitem__)
    if misses[worst] > max(MAX_STRAY_M, 2.5 * min(misses.values())):
        raise _moved(worst if len(cameras) > 2 else " or ".join(misses), misses[worst])


def _refuse_large(corrections: Sequence[Correction], checked: int) -> None:
    if checked == 2 and (apart := sum(c.move_m for c in corrections)) > MAX_MOVE_M:
        raise _moved(" or ".join(c.camera for c in corrections), apart)
    if large := [c for c in corrections if c.move_m > MAX_MOVE_M]:
        raise _moved(" and ".join(c.camera for c in large), max(c.move_m for c in large))


def _moved(name: str, metres: float) -> PhspdError:
    return PhspdError(
        f"{name} has moved since the calibration: it sees the person {100 * metres:.0f} cm or more "
        "from where the other cameras do, which is too far to correct. Calibrate again, give this "
        "day's calibration with --rig, or leave the device out with --devices."
    )


def _unchecked(rig: Rig, checked: Collection[str]) -> Iterator[str]:
    if alone := [camera.name for camera in rig.of_kind("depth") if camera.name not in checked]:
        yield (
            f"The pose of {', '.join(alone)} could not be checked: no other depth camera saw the "
            "same parts of the person."
        )
    for camera in rig.of_kind("polarization"):
        yield (
            f"The pose of {camera.name} could not be checked, since it measures no depth. Look at "
            "the body drawn over its images."
        )
