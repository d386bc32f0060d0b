"""An Azure Kinect's factory calibration, as the cameras of one recording mode."""

import json

import numpy as np

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera, CameraKind

# Each mode's image is a centre crop of a grid that covers the whole sensor:
# (width, height), (grid width, grid height), (left, top).
_Layout = tuple[tuple[int, int], tuple[int, int], tuple[int, int]]
DEPTH_MODES: dict[str, _Layout] = {
    "NFOV_UNBINNED": ((640, 576), (1024, 1024), (192, 180)),
    "NFOV_2X2BINNED": ((320, 288), (512, 512), (96, 90)),
    "WFOV_2X2BINNED": ((512, 512), (512, 512), (0, 0)),
    "WFOV_UNBINNED": ((1024, 1024), (1024, 1024), (0, 0)),
}
COLOR_MODES: dict[str, _Layout] = {
    f"{height}P": ((width, height), (width, width * 3 // 4), (0, (width * 3 // 4 - height) // 2))
    for width, height in [
        (1280, 720),
        (1920, 1080),
        (2560, 1440),
        (2048, 1536),
        (3840, 2160),
        (4096, 3072),
    ]
}


def azure_cameras(
    calibration: str,
    device: str,
    depth_size: tuple[int, int] | None = (640, 576),
    color_size: tuple[int, int] | None = (1920, 1080),
    source: object = "The factory calibration",
) -> dict[CameraKind, Camera]:
    """Cameras `<device>_depth`, `_infrared` and `_color` from the text of calibration.json.

    Sizes are (width, height) and choose the modes; None leaves that sensor out. The world is the
    depth camera's frame. `source` names the file in messages.
    """
    wanted: list[tuple[CameraKind, str, tuple[int, int] | None, dict[str, _Layout]]] = [
        ("depth", "Depth", depth_size, DEPTH_MODES),
        ("infrared", "Depth", depth_size, DEPTH_MODES),
        ("color", "PhotoVideo", color_size, COLOR_MODES),
    ]
    cameras = {}
    try:
        entries = json.loads(calibration.rstrip("\0"))["CalibrationInformation"]["Cameras"]
        by_purpose = {entry["Purpose"]: entry for entry in entries}
        for kind, purpose, size, modes in wanted:
            if size is None:
                continue
            layout = next((mode for mode in modes.values() if mode[0] == tuple(size)), None)
            if layout is None:
                raise PhspdError(
                    f"{source}: an Azure Kinect has no {kind} mode of {size[0]}x{size[1]}. "
                    "Use its images at their recorded size."
                )
            entry = by_purpose[f"CALIBRATION_CameraPurpose{purpose}"]
            cameras[kind] = _camera(entry, device, kind, layout)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise PhspdError(
            f"{source} is not an Azure Kinect calibration ({error!r}). "
            "Use the calibration.json that the device or its recording holds."
        ) from error
    return cameras


def _camera(entry: dict, device: str, kind: CameraKind, layout: _Layout) -> Camera:
    size, grid, crop = layout
    terms = np.asarray_chkfinite(entry["Intrinsics"]["ModelParameters"], float)
    cx, cy, fx, fy, k1, k2, k3, k4, k5, k6, _, _, p2, p1 = terms
    K = np.diag([fx * grid[0], fy * grid[1], 1])
    K[:2, 2] = np.multiply([cx, cy], grid) - crop - 0.5
    T = np.eye(4)
    T[:3, :3] = np.reshape(entry["Rt"]["Rotation"], (3, 3))
    T[:3, 3] = entry["Rt"]["Translation"]
    distortion = np.array([k1, k2, p1, p2, k3, k4, k5, k6])
    return Camera(f"{device}_{kind}", kind, device, *size, K, distortion, T)
