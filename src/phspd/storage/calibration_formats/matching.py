"""Which camera of a calibration is which camera of a take."""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

import numpy as np

from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.storage.azure_calibration import COLOR_MODES, DEPTH_MODES
from phspd.storage.calibration_formats.entries import size_from_centre
from phspd.storage.folder_take import kind_and_device
from phspd.text import folded

AZURE_DEVICE = "azure-factory"
"""The device of a factory calibration, which names none and holds for every mode."""


def match_cameras(recorded: Rig, calibration: Rig) -> dict[str, Camera]:
    """The calibration's cameras under the take's names, for the take's image sizes if possible.

    Exact names come first. Failing any, a looser rule must match one side completely, so that
    cameras counted from 0 are never taken for cameras counted from 1. Order is never used.
    """
    rules: list[Callable[[Camera], Hashable]] = [
        lambda camera: _plain(camera.name),
        lambda camera: (_plain(camera.device), camera.kind),
    ]
    if len(recorded.devices) == len(calibration.devices) == 1:
        rules.append(lambda camera: camera.kind)
    pairs = _pair(recorded, calibration, lambda camera: camera.name)
    for rule in rules:
        loose = _pair(recorded, calibration, rule)
        if not pairs and len(loose) == min(len(recorded.cameras), len(calibration.cameras)):
            pairs = loose
    return {own.name: replace(_for_size(other, own), name=own.name) for own, other in pairs}


def rename_to_take(recorded: Rig, calibration: Rig) -> Rig:
    """`calibration` as `match_cameras` gives it, or unchanged if nothing matches.

    Other tools calibrate colour cameras only, so a depth camera that is left out follows its
    device's colour camera, where the take knows how the two are mounted.
    """
    matched = match_cameras(recorded, calibration)
    if not calibration.of_kind("depth"):
        for camera in recorded.cameras:
            color = recorded.sibling(camera, "color")
            if (
                camera.name not in matched
                and camera.has_intrinsics
                and color
                and color.name in matched
            ):
                mount = camera.T_camera_world @ color.T_world_camera
                if not np.allclose(mount, np.eye(4)) or np.array_equal(camera.K, color.K):
                    T_camera_world = mount @ matched[color.name].T_camera_world
                    matched[camera.name] = replace(camera, T_camera_world=T_camera_world)
    return replace(calibration, cameras=tuple(matched.values())) if matched else calibration


def rename_cameras(rig: Rig, names: Mapping[str, str]) -> Rig:
    """A new name such as `kinect1_depth` also says the camera's kind and device."""
    renamed = {}
    for old, new in names.items():
        kind, device = kind_and_device(new)
        kind = rig[old].kind if kind == "color" else kind
        renamed[old] = replace(rig[old], name=new, kind=kind, device=device)
    return replace(rig, cameras=tuple(renamed.get(camera.name, camera) for camera in rig.cameras))


def _pair(
    recorded: Rig, calibration: Rig, key: Callable[[Camera], Hashable]
) -> list[tuple[Camera, Camera]]:
    own, others = ({key(c): c for c in rig.cameras} for rig in (recorded, calibration))
    if len(own) < len(recorded.cameras) or len(others) < len(calibration.cameras):
        return []
    return [(camera, others[name]) for name, camera in own.items() if name in others]


def _plain(name: str) -> tuple[str | int, ...]:
    """`Cam_01`, `camera 1` and `1` are one name."""
    words = re.findall(r"\d+|[^\W\d_]+", folded(name))
    return tuple(int(w) if w.isdecimal() else w for w in words if w not in ("cam", "camera"))


def _for_size(camera: Camera, recorded: Camera) -> Camera:
    """The same lens on the recorded grid, where the two grids are known to be of one sensor."""
    size, wanted = (camera.width, camera.height), (recorded.width, recorded.height)
    if size == wanted:
        return camera
    scale, shift = 1.0, np.zeros(2)
    modes = {m[0]: m for m in (COLOR_MODES if camera.kind == "color" else DEPTH_MODES).values()}
    if size == recorded.image_shape[::-1]:  # calibrated on the whole mosaic
        scale = 0.5
    elif camera.device == AZURE_DEVICE and {size, wanted} <= set(modes):
        (_, grid, crop), (_, new_grid, new_crop) = modes[size], modes[wanted]
        scale = new_grid[0] / grid[0]
        shift = np.multiply(crop, scale) - new_crop
    elif size != size_from_centre(camera.K) or not np.allclose(size, wanted, rtol=0.15):
        return camera
    K = camera.scaled(scale, *wanted).K
    K[:2, 2] += shift
    return replace(camera, width=wanted[0], height=wanted[1], K=K)
