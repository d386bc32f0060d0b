"""The folder that iai_kinect2 writes for one Kinect v2."""

from pathlib import Path
from typing import Any

import numpy as np

from phspd.storage.calibration_formats.entries import make_entry
from phspd.storage.calibration_formats.opencv_yaml import read_opencv_yaml
from phspd.storage.frame_files import child

COLOR_FILE = "calib_color.yaml"
DEPTH_SIZE, COLOR_SIZE = (512, 424), (1920, 1080)


def read_iai_kinect2(folder: Path) -> dict[str, Any]:
    """The content of a rig.json. The device is named after the folder, and depth is the world."""
    color, infrared, pose = (
        read_opencv_yaml(child(folder, f"calib_{part}.yaml")) for part in ("color", "ir", "pose")
    )
    device, origin = folder.resolve().name, (np.eye(3), np.zeros(3))
    cameras = [
        make_entry(
            f"{device}_{kind}", size, lens["cameraMatrix"], lens["distortionCoefficients"], *place
        )
        | {"kind": kind, "device": device}
        for kind, size, lens, place in [
            ("depth", DEPTH_SIZE, infrared, origin),
            ("infrared", DEPTH_SIZE, infrared, origin),
            ("color", COLOR_SIZE, color, (pose["rotation"], pose["translation"])),
        ]
    ]
    if (shift := child(folder, "calib_depth.yaml")).exists():
        # The shift is in millimetres, and is added to a reading to correct it.
        cameras[0]["depth_bias"] = -read_opencv_yaml(shift)["depthShift"] / 1000
    return {"cameras": cameras, "unit": "m"}
