"""Reading depth against OpenCV, `phspd info` on a short and a long take, and long exports.

python perf/takes.py [DATA]

Times are processor time on one thread, which other work on the machine hardly changes. Linux only.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from phspd.body.loading import OPEN_BODY_PATH, load_body
from phspd.simulation.actions import generate_motion
from phspd.storage.images import read_image
from phspd.storage.labels import Labels, write_labels

LONG_TAKE, USUAL_TAKE = 13_000, 1_800
EXPORT = """
import json, sys, time
from pathlib import Path
from phspd.annotation.export.exporting import ExportOptions, export_labels
folder, name, frames = Path(sys.argv[1]), sys.argv[2], range(int(sys.argv[3]))
start = time.process_time()
export_labels(folder, name, folder / name, ExportOptions(frames, smpl=folder / "model.npz"))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([time.process_time() - start, int(peak.split()[1]) / 1024]))
"""


def processor_seconds():
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(part.ru_utime + part.ru_stime for part in used)


def best_seconds(function, repeat):
    return min(timeit.repeat(function, timer=processor_seconds, number=1, repeat=repeat))


def compare_decoding(name, paths):
    def each(read):
        return 1000 * best_seconds(lambda: [read(path) for path in paths], 5) / len(paths)

    ours, theirs = each(read_image), each(lambda path: cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
    print(f"{name}: {ours:.2f} ms an image, cv2.imread {theirs:.2f} ms, {theirs / ours:.1f}x")


def time_command(*arguments):
    command = [sys.executable, "-m", "phspd", *map(str, arguments)]
    seconds = best_seconds(partial(subprocess.run, command, check=True, capture_output=True), 3)
    print(f"phspd {' '.join(Path(word).name for word in command[3:])}: {seconds:.2f} s")


def empty_take(folder, rig_file, frames):
    """`info` decodes no image, so empty files cost it as much as real ones."""
    times = "frame,time\n" + "".join(f"{frame},{frame / 15:.6f}\n" for frame in range(frames))
    for camera in json.loads(rig_file.read_text())["cameras"]:
        (folder / camera["name"]).mkdir(parents=True)
        (folder / camera["name"] / "timestamps.csv").write_text(times)
        for frame in range(frames):
            (folder / camera["name"] / f"{frame:06d}.png").touch()
    shutil.copyfile(rig_file, folder / "rig.json")
    return folder


def long_labels(folder):
    body, betas, frames = load_body(), torch.zeros(16), np.arange(LONG_TAKE)
    motion = generate_motion("boxing", 10, body.rest_joints(betas).numpy(), 0)
    pose, transl = (torch.tensor(a, dtype=torch.float32) for a in motion.at(frames / 15 % 10))
    joints = body.skeleton(betas, pose, transl).joints
    arrays = (betas, pose, transl, joints)
    write_labels(folder, Labels(body.identity, frames, frames / 15, *arrays, frames % 50 != 7))
    with np.load(OPEN_BODY_PATH) as model:
        np.savez(folder / "model.npz", **dict(model) | {"v_template": 0.97 * model["v_template"]})


def main(data):
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    take = data / "studio-take"
    compare_decoding("Kinect v2 depth", sorted(take.glob("*_depth/*.png")))
    compare_decoding("Real 1024x1024 depth", sorted(data.glob("real-people/*/*_depth/*.png")))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        time_command("--version")
        time_command("info", take)
        for frames in (USUAL_TAKE, LONG_TAKE):
            time_command("info", empty_take(folder / f"{frames}-frames", take / "rig.json", frames))
        long_labels(folder)
        runs = [
            ("mesh", 100),
            *((name, LONG_TAKE) for name in ("mesh", "bvh", "amass")),
        ]
        for name, frames in runs:
            command = [sys.executable, "-c", EXPORT, folder, name, str(frames)]
            seconds, peak_mb = json.loads(subprocess.check_output(command))
            (folder / name).unlink()
            print(f"export {name}, {frames} frames: {seconds:.2f} s, peak {peak_mb:.0f} MB")


if __name__ == "__main__":
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else default)
