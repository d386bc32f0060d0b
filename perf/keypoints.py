"""What following the subject, finding their points and checking a take cost, and how well they do.

python perf/keypoints.py
"""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from phspd.annotation.checks.sanity import check_take
from phspd.annotation.evidence.floor import find_floor
from phspd.annotation.evidence.person import find_person
from phspd.annotation.keypoints.files import FileKeypoints
from phspd.body.skeleton import JOINT_NAMES, KEYPOINT_NAMES, LIMB_JOINTS
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.storage.opening import open_take

TAKES = (("v1", "boxing"), ("v1", "sitting"), ("v1", "lying"), ("v2", "walking"))
FRAMES = 64
LIMB_KEYPOINTS = [KEYPOINT_NAMES.index(JOINT_NAMES[joint]) for joint in LIMB_JOINTS]


def timed(function):
    """The result, and the least processor time of three runs in milliseconds."""
    costs = []
    for _ in range(3):
        start = time.process_time()
        result = function()
        costs.append(1000 * (time.process_time() - start))
    return result, min(costs)


def pixel_scores(studio, cameras, depths, people):
    """The share of the subject's inner pixels found, and of found pixels that are not theirs."""
    found = wanted = foreign = total = 0
    kernel = np.ones((3, 3), np.uint8)
    for frame in range(0, FRAMES, 16):
        for camera in cameras:
            if person := people[frame].get(camera.name):
                instant = float(studio.truth.view_times[camera.name][frame])
                mask = studio.scene.view(studio.true_rig[camera.name], instant).subject.view("u1")
                inner, outer = cv2.erode(mask, kernel), cv2.dilate(mask, kernel)
                inner &= depths[frame][camera.name] > 0
                found += int(inner[person.rows, person.columns].sum())
                foreign += int((outer[person.rows, person.columns] == 0).sum())
                wanted, total = wanted + int(inner.sum()), total + len(person.rows)
    return found / wanted, foreign / total


def measure(folder, rig, action, seed):
    settings = StudioSettings(
        rig, seed, action, frames=FRAMES, detail=0, bystander=True, sensors=("depth", "keypoints")
    )
    studio, take = simulate(folder, settings), open_take(folder)
    cameras = take.rig.of_kind("depth")
    depths = [
        {c.name: take.depth(c, frame) for c in cameras if frame in take.frames_of(c)}
        for frame in take.frames
    ]

    def follow():
        source = FileKeypoints(take)
        chunks = [slice(start, start + 32) for start in range(0, FRAMES, 32)]
        return np.concatenate([source.detect(take.frames[c], depths[c]).fused for c in chunks])

    def cut_out():
        return [
            {
                name: find_person(take.rig[name], image, keypoints, floor)
                for name, image in d.items()
            }
            for d, keypoints in zip(depths, fused, strict=True)
        ]

    _, check_ms = timed(lambda: check_take(take, FileKeypoints(take), take.frames))
    fused, follow_ms = timed(follow)
    floor, floor_ms = timed(lambda: find_floor(cameras, depths, fused))
    people, person_ms = timed(cut_out)
    errors = 1000 * np.linalg.norm(
        fused[:, LIMB_KEYPOINTS] - studio.truth.labels.joints[:, LIMB_JOINTS], axis=-1
    )
    kept, foreign = pixel_scores(studio, cameras, depths, people)
    print(
        f"| {rig}, {action} | {np.nanmean(errors):.0f} | {np.isfinite(errors).mean():.1%} "
        f"| {kept:.1%} | {foreign:.1%} | {follow_ms / FRAMES:.1f} | {person_ms / FRAMES:.1f} "
        f"| {floor_ms:.0f} | {check_ms:.0f} |"
    )


if __name__ == "__main__":
    print(
        "| Take | Limb keypoints, mm | Located | Person's pixels kept | Foreign pixels "
        "| Keypoints, ms a frame | Points, ms a frame | Floor, ms | Check, ms |\n"
        + "|---" * 9
        + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for seed, (rig, action) in enumerate(TAKES, start=700):
            measure(Path(scratch) / str(seed), rig, action, seed)
