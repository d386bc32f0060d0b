"""How near the keypoints from depth alone come to the truth, before any fit, and what they cost.

python perf/depth_keypoints.py [DATA]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from phspd.annotation.depth_keypoints.source import DepthKeypoints
from phspd.annotation.keypoints.files import FileKeypoints
from phspd.body.skeleton import JOINT_NAMES, KEYPOINT_NAMES, LIMB_JOINTS
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.storage.opening import open_take

FRAMES, CHUNK = 32, 16
TAKES = (
    ("v1", "boxing"),
    ("v1", "sitting"),
    ("v2", "lying"),
    ("v2", "running"),
    ("v1", "13_32.bvh"),
    ("v2", "14_08.bvh"),
)
THREE_VIEWS = ("kinect0", "kinect3", "kinect5")


def keypoints_at(joints):
    return [KEYPOINT_NAMES.index(JOINT_NAMES[joint]) for joint in joints]


def read(take):
    cameras = take.rig.of_kind("depth")
    return [
        {c.name: take.depth(c, frame) for c in cameras if frame in take.frames_of(c)}
        for frame in take.frames
    ]


def report(name, take, truth, joints=LIMB_JOINTS, devices=None):
    depths, costs = read(take), []
    rig = take.rig.only_devices(devices) if devices else take.rig
    chunks = [slice(start, start + CHUNK) for start in range(0, len(depths), CHUNK)]
    for _ in range(2):
        source, start = DepthKeypoints(rig), time.process_time()
        fused = np.concatenate([source.detect(take.frames[c], depths[c]).fused for c in chunks])
        costs.append(1000 * (time.process_time() - start) / len(depths) / len(source.cameras))
    errors = 1000 * np.linalg.norm(fused[:, keypoints_at(joints)] - truth, axis=-1)
    print(
        f"| {name} | {np.isfinite(fused[:, 0, 0]).mean():.0%} | {np.nanmean(errors):.0f} "
        f"| {np.mean(errors > 200):.1%} | {min(costs):.1f} |",
        flush=True,
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    data = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data")
    print(
        "| Take | Frames found | Limb keypoints, mm | Over 200 mm | ms a view |\n"
        + "|---" * 5
        + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for seed, (rig, what) in enumerate(TAKES, start=800):
            moves = {"motion": data / "motion" / what} if "." in what else {"action": what}
            settings = StudioSettings(
                rig, seed, **moves, frames=FRAMES, bystander=True, sensors=("depth",)
            )
            folder = Path(scratch) / str(seed)
            truth = simulate(folder, settings).truth.labels.joints[:, LIMB_JOINTS]
            report(f"{rig}, {what}", open_take(folder), truth)
    stored = np.load(data / "studio-take.truth.npz")
    report(
        "`studio-take`", open_take(data / "studio-take"), stored["joints"], stored["joint_index"]
    )
    for folder in sorted((data / "real-people").glob("person*")):
        take = open_take(folder)
        from_colour = FileKeypoints(take).detect(take.frames, read(take)).fused
        reference = from_colour[:, keypoints_at(LIMB_JOINTS)]
        report(f"Real `{folder.name}`, three views", take, reference, devices=THREE_VIEWS)
