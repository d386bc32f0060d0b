"""PHSPD's CamParams pickles. Their world is the polarization camera's frame."""

from pathlib import Path
from typing import Any

import numpy as np

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera, CameraKind
from phspd.geometry.rig import Rig
from phspd.storage.phspd_layout import MAX_VIEWS
from phspd.storage.rig_checks import check_rig
from phspd.unpickling import read_pickle

MAX_CALIBRATION_BYTES = 4 << 20
RELEASED_SIZES: dict[CameraKind, tuple[int, int]] = {
    "polarization": (1224, 1024),
    "depth": (512, 424),
    "color": (1920, 1080),
}


def read_phspd_rig(path: Path) -> Rig:
    """Cameras `polar`, `kinect1_depth`, `kinect1_color` and so on, for unmirrored images."""
    stored = read_pickle(path, max_bytes=MAX_CALIBRATION_BYTES)
    try:
        cameras = [_camera(stored, "p", "polarization", "polar", np.eye(4))]
        for view in range(1, MAX_VIEWS + 1):
            if view == 1 or f"d{view}p" in stored:
                cameras.extend(_kinect(stored, view))
        fps = float(stored.get("fps", Rig.fps))
    except (LookupError, TypeError, ValueError) as error:
        raise PhspdError(
            f"{path} is not a PHSPD calibration (missing or bad: {error}). "
            "Use CamParams0906.pkl or CamParams0909.pkl as released."
        ) from error
    return check_rig(Rig(tuple(cameras), fps), path)


def _kinect(stored: dict[str, Any], view: int) -> list[Camera]:
    device, T_depth_polar = f"kinect{view}", _transform(stored, f"d{view}p")
    cameras = [_camera(stored, f"d{view}", "depth", device, T_depth_polar)]
    if f"cd{view}" in stored:
        T_color_polar = _transform(stored, f"cd{view}") @ T_depth_polar
        cameras.append(_camera(stored, f"c{view}", "color", device, T_color_polar))
    return cameras


def _camera(
    stored: dict[str, Any], key: str, kind: CameraKind, device: str, T_camera_polar: np.ndarray
) -> Camera:
    fx, fy, cx, cy, k1, k2, k3 = _seven_numbers(stored, f"param_{key}")
    # The released files give no sizes. Those that `phspd export` writes do.
    width, height = map(int, stored.get(f"size_{key}", RELEASED_SIZES[kind]))
    name = device if kind == "polarization" else f"{device}_{kind}"
    K = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return Camera(
        name, kind, device, width, height, K, np.array([k1, k2, 0, 0, k3]), T_camera_polar
    )


def _transform(stored: dict[str, Any], key: str) -> np.ndarray:
    """From a quaternion w, x, y, z, not quite of unit length, and a translation in millimetres."""
    values = _seven_numbers(stored, key)
    if not values[:4].any():
        raise ValueError(key)
    # scipy's Rotation takes longer to import than `phspd info` may take to answer.
    w, *axis = values[:4] / np.linalg.norm(values[:4])
    cross = np.cross(np.eye(3), axis)
    T = np.eye(4)
    T[:3, :3] += 2 * (w * cross + cross @ cross)
    T[:3, 3] = values[4:] / 1000
    return T


def _seven_numbers(stored: dict[str, Any], key: str) -> np.ndarray:
    values = np.asarray(stored[key], dtype=float).ravel()
    if len(values) != 7 or not np.isfinite(values).all():
        raise ValueError(key)
    return values
