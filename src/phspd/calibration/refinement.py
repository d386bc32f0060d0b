"""Checking a rig against the person in a take, and correcting a camera that was knocked."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from phspd.calibration.blame import explain
from phspd.calibration.overlap import BodyView, find_overlap
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.rig import Rig
from phspd.geometry.rigid import transform_to_vector, vector_to_transform

__all__ = ["BodyView", "Correction", "RigCheck", "check_rig", "move_points"]

TOLERANCE_M = 0.003
ONE_FRAME_TOLERANCE_M = 0.006
"""Added to the tolerance, divided by the frames: one pose cannot average out a sensor's quirks."""
SETTLED_M = 0.001
MAX_MOVE_M = 0.08
MAX_TURN = np.radians(2)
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
        if not self.shift_m:
            return (
                f"{self.camera} read {1000 * abs(self.bias_m):.1f} ± "
                f"{1000 * self.move_sigma_m:.1f} mm too {'far' if self.bias_m > 0 else 'near'}, "
                "and was corrected."
            )
        return (
            f"{self.camera} was out of place. Its points on the person were "
            f"corrected by {1000 * self.move_m:.0f} ± {1000 * self.move_sigma_m:.0f} mm (position "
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

    # Each round judges the original rig afresh, so that a wrong first guess can be taken back.
    firsts = [original[camera.name] for camera in cameras]
    so_far = np.array([_terms_between(*pair) for pair in zip(firsts, cameras, strict=True)])
    tolerance = TOLERANCE_M + ONE_FRAME_TOLERANCE_M / len({view.frame for view in views})
    found = explain(overlap.after(-so_far), checked, so_far, tolerance)
    if found is None:
        return RigCheck(rig, (), notes, False)

    samples, corrected = [_sample(camera, views) for camera in cameras], original
    for first, step in zip(firsts, found.steps, strict=True):
        corrected = _with_device_stepped(corrected, first, step)
    moves = (_move(p, c, corrected[c.name]) for p, c in zip(samples, cameras, strict=True))
    changed = max(moves) > SETTLED_M
    corrected, covariance = corrected if changed else rig, found.covariance()
    corrections = tuple(
        _correction(firsts[i], corrected[firsts[i].name], samples[i], covariance[i, :, i])
        for i in checked
        if corrected is not original
    )
    _refuse_large(corrections, len(checked))
    if found.sigmas[checked, 0].all():
        notes += ("No majority of the cameras agreed, so all were moved. Calibrate again.",)
    told = (str(correction) for correction in corrections if correction.move_m > SETTLED_M)
    return RigCheck(corrected, corrections, (*told, *notes), changed)


def move_points(points: np.ndarray, old: Camera, new: Camera) -> np.ndarray:
    """(..., 3) world points lifted with one calibration of a camera, as another would lift them."""
    local = transform_points(old.T_camera_world, points)
    local = local * (1 - (new.depth_bias - old.depth_bias) / local[..., 2:])
    return transform_points(new.T_world_camera, local)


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


def _with_device_stepped(rig: Rig, depth: Camera, step: np.ndarray) -> Rig:
    stepped = _stepped(depth, step)
    change = depth.T_world_camera @ stepped.T_camera_world

    def follow(camera: Camera) -> Camera:
        if camera.device != depth.device or not step[:6].any():
            return camera
        return replace(camera, T_camera_world=camera.T_camera_world @ change)

    return replace(rig, cameras=tuple(stepped if c is depth else follow(c) for c in rig.cameras))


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
    if large := [c for c in corrections if c.move_m > MAX_MOVE_M or c.turn_rad > MAX_TURN]:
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
