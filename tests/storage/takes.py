"""Tiny takes, written without the code under test."""

import json
import pickle
import shutil

import cv2
import numpy as np
from scipy.io import savemat


def camera_entry(name, kind, device, x=0.0, **changes):
    T = np.eye(4)
    T[:3, 3] = x, 0, 2.5
    K = [[40.0, 0, 15.5], [0, 40.0, 11.5], [0, 0, 1]]
    entry = {"name": name, "kind": kind, "device": device, "width": 32, "height": 24, "K": K}
    return entry | {"distortion": [0] * 5, "T_camera_world": T.tolist()} | changes


def rig_content(x=1.0):
    cameras = [
        camera_entry("k_depth", "depth", "k", x, depth_unit=0.0005),
        camera_entry("k_color", "color", "k", x + 0.05),
        camera_entry("polar", "polarization", "polar"),
    ]
    return {"version": 1, "fps": 10, "cameras": cameras}


def save_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def save_image(path, bgr, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), bgr, options)[1].tobytes())
    return path


def save_take(path, frames=range(3), rig=True):
    """Depth counts are 1000 + frame, and colour is red."""
    if rig:
        save_json(path / "rig.json", rig_content())
    for frame in frames:
        save_image(path / f"k_depth/{frame:06d}.png", np.full((24, 32), 1000 + frame, np.uint16))
        save_image(path / f"k_color/{frame:06d}.png", np.full((24, 32, 3), (0, 0, 255), np.uint8))
        save_image(path / f"polar/{frame:06d}.png", np.zeros((48, 64), np.uint8))
    return path


def save_phspd_root(root, calibrations, sequence="subject04_group2_time3"):
    """Frames 0, 2 and 10 of depth, and frame 2 of everything else, as the dataset has them.

    In the unmirrored Kinect images, the top-left corner is the marked one.
    """
    root.mkdir(exist_ok=True)
    for path in calibrations.glob("CamParams*.pkl"):
        shutil.copyfile(path, root / path.name)
    depth, color = np.zeros((424, 512), np.uint16), np.zeros((1080, 1920, 3), np.uint8)
    depth[:16, -16:], color[:16, -16:, 2] = 2500, 255
    for view in (1, 2, 3):
        for frame in (0, 2, 10):
            save_image(root / f"depth/view{view}/{sequence}/depth_{frame}.png", depth)
    save_image(root / f"color/view2/{sequence}/color_2.jpg", color)
    for name, bgr in [("polar0-45", (200, 150, 0)), ("polar90-135", (100, 50, 0))]:
        image = np.full((1024, 1224, 3), bgr, np.uint8)
        save_image(root / f"polarization_images/{sequence}/{name}_2.jpg", image)

    def save_pickle(name, content):
        (root / name).parent.mkdir(parents=True)
        (root / name).write_bytes(pickle.dumps(content, protocol=3))

    box = [np.int64(side) for side in (100, 103, 20, 22)]
    save_pickle(f"mask/polar_mask/{sequence}/mask_2.pkl", [np.ones((2, 3), np.uint8), *box])
    save_pickle(f"mask/color2_mask/{sequence}/mask_2.pkl", [np.eye(2, 3), *box])
    inward = np.array([0.48, 0.6, 0.64])
    angles = np.zeros((3, 2, 2), np.int16)
    angles[0, 1] = 1e4 * np.arccos(inward[2]), 1e4 * np.arctan2(inward[0], inward[1])
    save_pickle(f"polar_normal/{sequence}/normal_2.pkl", [angles, *box])
    segmentation = root / f"depth_segmentation/view1/{sequence}/seg_depth_2.mat"
    segmentation.parent.mkdir(parents=True)
    savemat(segmentation, {"uv": np.array([[1, 1], [512, 3]], np.uint16)})
    return root
