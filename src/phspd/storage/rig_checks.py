"""The usual mistakes in a calibration, whichever file it came from."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.text import folded

MAX_DISTANCE_M = 100.0
"""No studio is this large, and every studio measured in centimetres or millimetres is."""
MAX_BASELINE_M = 2.0
ROUNDING_TOLERANCE = 0.005
"""A rotation written to three decimals is still a rotation."""

_UNSAFE_NAME = re.compile(
    r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]$|^(keypoints|con|prn|aux|nul|com\d|lpt\d)$', re.IGNORECASE
)


def check_rig(rig: Rig, path: Path) -> Rig:
    """Refuse a rig, from any file, that cannot be right; clear `calibrated` if it has gaps."""
    seen = set()
    for camera in rig.cameras:
        try:
            if folded(camera.name) in seen:
                raise ValueError("two cameras have this name. Give each its own")
            seen.add(folded(camera.name))
            _check_name(camera.name)
            _check_lens(camera)
            _check_pose(camera.T_camera_world)
            _check_units(camera, rig)
        except ValueError as error:
            raise PhspdError(f"{path}, camera {camera.name!r}: {error}.") from error
    unplaced = len(rig.devices) > 1 and all(
        np.array_equal(camera.T_camera_world, np.eye(4)) for camera in rig.cameras
    )
    complete = not unplaced and all(camera.has_intrinsics for camera in rig.cameras)
    cameras = tuple(_exactly_rigid(camera) for camera in rig.cameras)
    return replace(rig, cameras=cameras, calibrated=rig.calibrated and complete)


def _check_name(name: str) -> None:
    if not 0 < len(name) <= 100 or _UNSAFE_NAME.search(name):
        raise ValueError(
            "the name is also a folder's, so it cannot be a path or a reserved word. "
            "Use letters, digits, - and _"
        )


def _check_lens(camera: Camera) -> None:
    (fx, skew, cx), (below, fy, cy), last_row = camera.K.tolist()
    if below or last_row != [0, 0, 1] or abs(skew) > 1e-3 * abs(fx):
        raise ValueError(
            "'K' must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]. Check that it is not transposed"
        )
    if min(fx, fy) < 0.05 * min(camera.width, camera.height):
        raise ValueError(f"the focal length is {fx:g}, {fy:g}. Give 'K' in pixels, fx and fy > 0")
    if max(abs(cx / camera.width - 0.5), abs(cy / camera.height - 0.5)) > 1:
        raise ValueError(
            f"the principal point ({cx:g}, {cy:g}) is far outside the {camera.width}x"
            f"{camera.height} image. Give the 'K' for this image size"
        )


def _check_pose(T: np.ndarray) -> None:
    if not np.allclose(T[3], [0, 0, 0, 1], atol=1e-6):
        raise ValueError(
            "the last row of 'T_camera_world' must be 0, 0, 0, 1. Check that it is not transposed"
        )
    if not np.allclose(T[:3, :3] @ T[:3, :3].T, np.eye(3), atol=ROUNDING_TOLERANCE):
        raise ValueError(
            "'T_camera_world' is not rigid: its 3x3 part scales or shears. Give a rotation, "
            "to at least three decimals"
        )
    if np.linalg.det(T[:3, :3]) < 0:
        raise ValueError(
            "'T_camera_world' is not rigid: it mirrors. Use a right-handed world and OpenCV's "
            "camera axes (x right, y down, z forward)"
        )


def _check_units(camera: Camera, rig: Rig) -> None:
    remedy = "so the rig is probably in millimetres or centimetres. Give translations in metres"
    offset = camera.T_camera_world[:3, 3]
    if (distance := np.linalg.norm(offset)) > MAX_DISTANCE_M:
        raise ValueError(f"it is {distance:.0f} m from the world's origin, {remedy}")
    if camera.kind != "depth":
        return
    if not 1e-6 <= camera.depth_unit <= 0.02:
        raise ValueError(
            f"'depth_unit' is {camera.depth_unit:g}, but it is metres per count: "
            "0.001 for depth images in millimetres"
        )
    if abs(camera.depth_bias) > 0.5:
        raise ValueError(f"'depth_bias' is {camera.depth_bias:g}. Give it in metres")
    if rig.calibrated and (color := rig.sibling(camera, "color")):
        R_color_depth = color.T_camera_world[:3, :3] @ camera.T_camera_world[:3, :3].T
        baseline = np.linalg.norm(color.T_camera_world[:3, 3] - R_color_depth @ offset)
        if baseline > MAX_BASELINE_M:
            raise ValueError(f"it is {baseline:.0f} m from {color.name} on its device, {remedy}")


def _exactly_rigid(camera: Camera) -> Camera:
    """Remove what rounding did to the rotation, leaving a precise one untouched."""
    T = camera.T_camera_world.copy()
    left, scales, right = np.linalg.svd(T[:3, :3])
    if np.abs(scales - 1).max() < 1e-6:
        return camera
    T[:3, :3] = left @ right
    return replace(camera, T_camera_world=T)
