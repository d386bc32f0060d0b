"""Telling other tools' calibration files apart, and their unit of length."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from phspd.errors import PhspdError
from phspd.files import read_text, require_exists
from phspd.geometry.rig import Rig
from phspd.storage.azure_calibration import azure_cameras
from phspd.storage.calibration_formats.anipose import read_toml
from phspd.storage.calibration_formats.easymocap import INTRINSICS_FILE, read_easymocap
from phspd.storage.calibration_formats.iai_kinect2 import COLOR_FILE, read_iai_kinect2
from phspd.storage.calibration_formats.matching import AZURE_DEVICE
from phspd.storage.frame_files import child
from phspd.storage.rig_file import MAX_RIG_BYTES, RIG_VERSION, rig_from_json

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
SPAN_M = (0.02, 25.0)
"""How far apart a rig's farthest cameras can plausibly be."""


def read_foreign_rig(path: Path, unit: str | None = None, lenses_only: bool = False) -> Rig:
    """A .toml file, or a .yml or .yaml file of a set, or the folder that holds the set."""
    try:
        content = _reader(path)()
        poses = [e["T_camera_world"] for e in content["cameras"] if "T_camera_world" in e]
        scale = 1.0 if lenses_only else UNITS[unit or content["unit"] or _judge_unit(path, poses)]
    except KeyError as error:
        raise PhspdError(
            f"{path} lacks {error}, so it is not a whole calibration. Export it again."
        ) from error
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError, cv2.error) as error:
        raise PhspdError(
            f"{path} is not a valid calibration ({error}). Export it again."
        ) from error
    for T in poses:
        T[:3, 3] *= scale
    return rig_from_json(content | {"version": RIG_VERSION}, path, lenses_only)


def read_azure_rig(path: Path) -> Rig:
    """The factory calibration in the default modes; `matching` converts it to a take's modes."""
    cameras = azure_cameras(read_text(path, MAX_RIG_BYTES), AZURE_DEVICE, source=path)
    return Rig(tuple(cameras.values()))


def _reader(path: Path) -> Callable[[], dict[str, Any]]:
    if path.suffix.lower() == ".toml" and not path.is_dir():
        return partial(read_toml, path)
    require_exists(path)
    folder = path if path.is_dir() else path.parent
    kinect = child(folder, COLOR_FILE).exists()
    if child(folder, INTRINSICS_FILE).exists() and not (kinect and path.name.startswith("calib_")):
        if path.is_dir() or path.name.lower() in (INTRINSICS_FILE, "extri.yml"):
            return partial(read_easymocap, folder)
    elif kinect:
        return partial(read_iai_kinect2, folder)
    raise PhspdError(
        f"{path} is not a calibration. Give a rig.json, a .toml from anipose, Pose2Sim or "
        f"caliscope, EasyMocap's {INTRINSICS_FILE}, or iai_kinect2's folder."
    )


def _judge_unit(path: Path, poses: list[np.ndarray]) -> str:
    """The one unit in which the rig has a plausible size. Metres win if they are plausible."""
    positions = np.array([T[:3, :3].T @ T[:3, 3] for T in poses]).reshape(-1, 3)
    span = np.linalg.norm(positions[:, None] - positions, axis=-1).max(initial=0)
    plausible = [unit for unit, metres in UNITS.items() if SPAN_M[0] <= span * metres <= SPAN_M[1]]
    if not span > 0 or "m" in plausible:
        return "m"
    if plausible == ["mm"]:
        return "mm"
    raise PhspdError(
        f"{path} stores no unit, and its cameras are up to {span:.4g} apart, which is not "
        "plausible in metres. Say which unit it has: phspd rig FILE --unit m|cm|mm --out rig.json"
    )
