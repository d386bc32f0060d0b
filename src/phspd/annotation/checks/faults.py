"""The mistakes that people make in describing a rig, each with the reading that undoes it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from phspd.annotation.checks.agreement import Reading
from phspd.annotation.keypoints.subject import depth_camera_of
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig

LENGTH_UNITS = {"millimetres": 0.001, "centimetres": 0.01, "inches": 0.0254}
DEPTH_UNITS = (0.001, 0.0001, 0.00025, 0.0002, 0.000125, 0.0005, 0.01)
"""Metres per count that depth cameras and public data sets use."""
_OPENGL_AXES = np.diag([1.0, -1.0, -1.0, 1.0])


@dataclass(frozen=True)
class Fault:
    cause: str
    remedy: str
    corrected: Reading


def mirror_faults(rig: Rig, keypoint_cameras: Sequence[Camera]) -> Iterator[Fault]:
    """These can be subtle: a mirrored person in the middle of an image stays where they were."""
    for cameras in _suspects(rig, keypoint_cameras):
        yield Fault(
            f"the images of {_names(cameras)} are mirrored",
            "Flip them left to right, and detect any keypoints again. The Kinect v2's SDK "
            "mirrors its images.",
            Reading(rig, frozenset(camera.name for camera in cameras)),
        )


def rig_faults(rig: Rig, keypoint_cameras: Sequence[Camera]) -> Iterator[Fault]:
    for cameras in _suspects(rig, keypoint_cameras):
        names = _names(cameras)
        yield Fault(
            f"T_camera_world of {names} is inverted",
            "It must map world points into the camera: invert it in the rig file.",
            _with_transforms(rig, cameras, np.linalg.inv),
        )
        yield Fault(
            f"T_camera_world of {names} has OpenGL's axes",
            "Negate its second and third rows, so that y is down and z is forward.",
            _with_transforms(rig, cameras, partial(np.matmul, _OPENGL_AXES)),
        )
        for unit, metres in LENGTH_UNITS.items():
            yield Fault(
                f"the translation of {names} is in {unit}",
                "Give T_camera_world in metres.",
                _with_transforms(rig, cameras, partial(_scale_translation, metres)),
            )
        if all(camera.kind == "depth" for camera in cameras):
            for metres in DEPTH_UNITS:
                if all(camera.depth_unit != metres for camera in cameras):
                    yield Fault(
                        f"depth_unit of {names} is wrong",
                        f"Set it to the metres in one count, which seems to be {metres:g}.",
                        _with(rig, [replace(camera, depth_unit=metres) for camera in cameras]),
                    )


def _suspects(rig: Rig, keypoint_cameras: Sequence[Camera]) -> list[tuple[Camera, ...]]:
    """Of all devices, then of each: both its cameras, its keypoints' alone, and its depth alone."""
    groups = []
    for devices in [rig.devices, *[(device,) for device in rig.devices]]:
        seeing = [camera for camera in keypoint_cameras if camera.device in devices]
        ranging = [sensor for camera in seeing if (sensor := depth_camera_of(rig, camera))]
        for group in (seeing + ranging, seeing, ranging):
            names = {camera.name for camera in group}
            groups.append(tuple(camera for camera in rig.cameras if camera.name in names))
    return [group for group in dict.fromkeys(groups) if group]


def _names(cameras: Sequence[Camera]) -> str:
    *others, last = (camera.name for camera in cameras)
    return f"{', '.join(others)} and {last}" if others else last


def _scale_translation(scale: float, T: np.ndarray) -> np.ndarray:
    scaled = T.copy()
    scaled[:3, 3] *= scale
    return scaled


def _with_transforms(
    rig: Rig, cameras: Sequence[Camera], change: Callable[[np.ndarray], np.ndarray]
) -> Reading:
    return _with(rig, [replace(c, T_camera_world=change(c.T_camera_world)) for c in cameras])


def _with(rig: Rig, changed: Sequence[Camera]) -> Reading:
    by_name = {camera.name: camera for camera in changed}
    return Reading(replace(rig, cameras=tuple(by_name.get(c.name, c) for c in rig.cameras)))
