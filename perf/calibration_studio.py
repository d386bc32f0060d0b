"""Calibration against the studio's truth.

python perf/calibration_studio.py board [--rig v1|v2] [--seed N]
python perf/calibration_studio.py knock [--rig v1|v2] [--seed N] [--takes N]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.annotation.annotate import annotate
from phspd.annotation.settings import AnnotationSettings
from phspd.calibration.calibrate import calibrate
from phspd.calibration.footage import open_footage
from phspd.geometry.board import parse_board
from phspd.geometry.mesh import unit
from phspd.geometry.rigid import transform_to_vector, vector_to_transform
from phspd.simulation.board_take import simulate_board
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.storage.opening import open_take

BOARD = parse_board("charuco:7x5:0.15:0.1125:4X4_50")
KNOCK_M, KNOCK_DEG = 0.02, 0.5
LIMB_JOINTS = [1, 2, 4, 5, 7, 8, 16, 17, 18, 19, 20, 21]


def describe_errors(rig, truth):
    """After the rigid motion that best aligns the cameras, and the points 2.5 m before them."""
    found, true = (
        np.array(
            [r[c.name].T_world_camera[:3] @ [0, 0, z, 1] for c in rig.cameras for z in (0, 2.5)]
        )
        for r in (rig, truth)
    )
    turn, _ = Rotation.align_vectors(true - true.mean(0), found - found.mean(0))
    T = vector_to_transform(np.r_[turn.as_rotvec(), true.mean(0) - turn.apply(found.mean(0))])
    gaps = np.array([truth[c.name].T_camera_world @ T @ c.T_world_camera for c in rig.cameras])
    radians, metres = np.linalg.norm(transform_to_vector(gaps).reshape(-1, 2, 3), axis=2).max(
        axis=0
    )
    bias = max(abs(c.depth_bias - truth[c.name].depth_bias) for c in rig.cameras)
    return (
        f"worst camera {1000 * metres:.2f} mm, {np.degrees(radians):.3f}°; depth bias "
        f"{1000 * bias:.1f} mm; floor {1000 * abs(T[1, 3]):.1f} mm, "
        f"{np.degrees(np.arccos(T[1, 1])):.2f}°"
    )


def board(options, folder):
    truth = simulate_board(folder, BOARD, StudioSettings(options.rig, options.seed))
    for label, unused in (("with infrared", ""), ("without infrared", "infrared")):
        take, started = open_footage(folder), time.perf_counter()
        take.rig = replace(take.rig, cameras=tuple(c for c in take.rig.cameras if c.kind != unused))
        rig = calibrate(take, BOARD).rig
        print(f"{label}: {describe_errors(rig, truth)}; {time.perf_counter() - started:.0f} s")


def knocked(rig, rng):
    """One Kinect, moved and turned in random directions."""
    depth = rig.of_kind("depth")[rng.integers(len(rig.of_kind("depth")))]
    knock = unit(rng.normal(size=(2, 3))) * [[np.radians(KNOCK_DEG)], [KNOCK_M]]
    change = depth.T_world_camera @ vector_to_transform(knock.ravel()) @ depth.T_camera_world
    cameras = (
        replace(c, T_camera_world=c.T_camera_world @ change) if c.device == depth.device else c
        for c in rig.cameras
    )
    return replace(rig, cameras=tuple(cameras))


def knock(options, folder):
    rows = []
    for seed in range(options.seed, options.seed + options.takes):
        path = folder / str(seed)
        settings = StudioSettings(options.rig, seed, frames=45, sensors=("depth", "keypoints"))
        truth = simulate(path, settings).truth
        errors = []
        for rig in (truth.rig, knocked(truth.rig, np.random.default_rng(seed))):
            take = open_take(path)
            take.rig = rig
            labels = annotate(take, folder / "labels", AnnotationSettings(pictures=0)).labels
            gaps = (labels.joints - truth.labels.joints[labels.frame])[:, LIMB_JOINTS]
            errors.append(1000 * np.linalg.norm(gaps, axis=-1).mean())
        print(f"seed {seed}: true rig {errors[0]:.1f} mm, knocked {errors[1]:.1f} mm", flush=True)
        rows.append(errors)
    true, moved = np.transpose(rows)
    print(f"ratio of means {moved.mean() / true.mean():.2f}, worst take {(moved / true).max():.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["board", "knock"])
    parser.add_argument("--rig", default="v1")
    parser.add_argument("--seed", type=int, default=700)
    parser.add_argument("--takes", type=int, default=4)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (board if options.measure == "board" else knock)(options, Path(folder))


if __name__ == "__main__":
    main()
