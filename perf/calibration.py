"""Calibration on real videos, against caliscope's rig for them and against aniposelib.

    python perf/calibration.py [--data ../shared/data] [--anipose PYTHON] [--time-only]

PYTHON is an interpreter that has aniposelib, which needs its own build of OpenCV. Every rig is
judged alike: OpenCV's own corners in the held-out frames are triangulated and reprojected.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from phspd.calibration.calibrate import calibrate
from phspd.calibration.footage import open_footage
from phspd.geometry.board import parse_board
from phspd.geometry.triangulation import triangulate
from phspd.storage.rig_file import read_rig

BOARD = "charuco:4x5:0.054:0.0405:4X4_1000"
FRAMES = range(57)
HELD_OUT = {"every fifth": FRAMES[2::5], "every second": FRAMES[1::2], "last quarter": FRAMES[43:]}
PEER = Path(__file__).with_name("calibration_anipose.py")


def opencv_corners(take):
    """(frames, 12, cameras, 2)"""
    codes = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_1000)
    detector = cv2.aruco.CharucoDetector(cv2.aruco.CharucoBoard((4, 5), 0.054, 0.0405, codes))
    pixels = np.full((len(FRAMES), 12, len(take.rig.cameras), 2), np.nan)
    for column, camera in enumerate(take.rig.cameras):
        for frame in FRAMES:
            corners, ids, _, _ = detector.detectBoard(~take.read(camera, frame))
            if ids is not None:
                pixels[frame, ids.ravel(), column] = corners.reshape(-1, 2)
    return pixels


def score(rig, pixels, reference):
    points = triangulate(rig.cameras, pixels)
    found = np.stack([camera.project(points)[0] for camera in rig.cameras], axis=-2)
    errors = np.linalg.norm(found - pixels, axis=-1)
    focal = max(abs(c.K[0, 0] / reference[c.name].K[0, 0] - 1) for c in rig.cameras)
    return (
        f"mean {np.nanmean(errors):.2f}, median {np.nanmedian(errors):.2f}, RMS "
        f"{np.sqrt(np.nanmean(errors**2)):.2f} px; focal lengths within {focal:.1%} of caliscope's"
    )


def timed(*command):
    started = time.perf_counter()
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    return time.perf_counter() - started, output.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--anipose", metavar="PYTHON")
    parser.add_argument("--time-only", action="store_true")
    options = parser.parse_args()
    videos, board = options.data / "charuco", parse_board(BOARD)
    take, caliscope = open_footage(videos), read_rig(videos / "camera_array.toml")
    splits = {} if options.time_only else HELD_OUT
    pixels = opencv_corners(take) if splits else None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = "-m", "phspd", "calibrate", videos, "--board", BOARD, "--out", folder / "rig.json"
        ours, _ = timed(sys.executable, *command)
        print(f"phspd calibrate, whole command: {ours:.1f} s")
        if options.anipose:
            held = (",".join(map(str, frames)) for frames in splits.values())
            _, output = timed(options.anipose, PEER, videos, folder, *held)
            theirs = float(output.splitlines()[-1])
            print(f"aniposelib, without its imports: {theirs:.1f} s ({theirs / ours:.1f}x)")
        for number, (split, held_out) in enumerate(splits.items()):
            kept = set(FRAMES) - set(held_out)
            rigs = {
                "caliscope's rig": caliscope,
                "phspd": calibrate(take, board, frames=kept).rig,
                "phspd --fit-lags": calibrate(take, board, frames=kept, fit_lags=True).rig,
            }
            if options.anipose:
                rigs["aniposelib"] = read_rig(folder / f"{number}.toml")
            print(f"Held out: {split}")
            for label, rig in rigs.items():
                print(f"  {label:17} {score(rig, pixels[held_out], caliscope)}")


if __name__ == "__main__":
    main()
