"""`phspd build` against its targets, on copies of a simulated take. It needs Linux.

python perf/build.py rates|scaling|kill|memory|rerun [--takes N] [--frames N] [--keep DIR]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from phspd.annotation.building.inputs import evidence_files, image_files, stamp_of
from phspd.simulation.rigs import studio_rig
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.storage.dataset.reader import Dataset
from phspd.storage.opening import open_take
from phspd.storage.take_metadata import write_metadata

PHSPD_FRAMES, PHSPD_TAKES = 527_000, 334


def template(folder, frames, small=False):
    path, rig = folder / f"template-{frames}-{small}", studio_rig("v1")
    if small:
        rig = replace(rig, cameras=tuple(map(shrunk, rig.cameras)))
    if not (path / "truth.npz").exists():
        simulate(path, StudioSettings(rig, action="boxing", frames=frames, drop_rate=0))
    return path


def shrunk(camera):
    factor = 2 if camera.kind == "depth" else 8
    return camera.scaled(1 / factor, camera.width // factor, camera.height // factor)


def copies(take, takes, count, per_subject=12):
    for number in range(count):
        path = shutil.copytree(take, takes / f"take{number:03d}", copy_function=os.link)
        write_metadata(path / "take.json", {"subject": f"s{number // per_subject}"})
    return takes


def start(takes, out, workers):
    command = [sys.executable, "-m", "phspd", "build", takes, "--out", out, "--no-gpu"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return psutil.Popen(
        [*command, "--workers", str(workers)],
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def run(takes, out, workers):
    """Seconds on the wall and of the processor, and the peak MB of the build and of its workers."""
    before, peaks = os.times(), np.zeros(2)
    build = start(takes, out, workers)
    while build.poll() is None:
        with suppress(psutil.NoSuchProcess):
            largest = max((child.memory_info().rss for child in build.children()), default=0)
            peaks = np.maximum(peaks, [build.memory_info().rss, largest])
        time.sleep(0.1)
    if build.returncode:
        sys.exit(f"The build failed: see {out / 'work'}.")
    spent = np.subtract(os.times(), before)
    return spent[4], spent[2] + spent[3], *(peaks / 1e6)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def rates(kept, scratch, options):
    from phspd.annotation.building.build import build_dataset
    from phspd.annotation.building.settings import BuildSettings, Compute
    from phspd.annotation.settings import AnnotationSettings

    takes, frames = copies(template(kept, options.frames), scratch / "takes", 1), options.frames
    spent = []
    for name, count in (("warm", 3), ("few", frames // 3), ("all", frames)):
        settings = BuildSettings(AnnotationSettings(frames=range(count), gpu=False, pictures=0))
        began = time.process_time()
        build_dataset(takes, scratch / name, settings, Compute(workers=0))
        spent.append(time.process_time() - began)
    each = (spent[2] - spent[1]) / (frames - frames // 3)
    fixed = spent[2] - each * frames
    hours = (each * PHSPD_FRAMES + fixed * PHSPD_TAKES) / 3600
    print(f"Processor: {1000 * each:.0f} ms a frame, {fixed:.1f} s a take; PHSPD {hours:.0f} h")
    for part in ("takes", "work"):
        each = size_of(scratch / "all" / part) / frames
        print(f"{part}/: {each / 1e6:.2f} MB a frame; PHSPD {each * PHSPD_FRAMES / 1e12:.2f} TB")

    dataset = Dataset(scratch / "all")
    parts = {
        "label": lambda sample: sample.label,
        "points": lambda sample: sample.points,
        "mask": lambda sample: sample.main.mask,
        "normals": lambda sample: sample.main.normals,
        "mosaic": lambda sample: sample.main.image,
        "colour": lambda sample: sample.color.image,
    }
    rows = np.random.default_rng(0).integers(len(dataset), size=15)
    for name, read in parts.items():
        began = time.process_time()
        for row in rows:
            read(dataset[row])
        print(f"Random read of {name}: {1000 * (time.process_time() - began) / len(rows):.2f} ms")


def scaling(kept, scratch, options):
    takes = copies(template(kept, options.frames), scratch / "takes", options.takes)
    one, two = (run(takes, scratch / f"out{workers}", workers) for workers in (1, 2))
    print(f"One worker {one[0]:.1f} s, two {two[0]:.1f} s: {one[0] / two[0]:.2f} times")
    print(f"Cores kept busy: {one[1] / one[0]:.2f} and {two[1] / two[0]:.2f}")
    print("Same dataset:", len({Dataset(scratch / f"out{n}").fingerprint for n in (1, 2)}) == 1)


def kill(kept, scratch, options):
    takes = copies(template(kept, options.frames), scratch / "takes", 1)
    folder = scratch / "killed/work/labels/take000"
    build = start(takes, scratch / "killed", 1)
    while len(list(folder.glob("records/0*.json"))) < options.frames // 2:
        time.sleep(0.02)
    worker = max(build.children(), key=lambda child: child.memory_info().rss)
    worker.kill()
    done = {p: p.stat().st_mtime_ns for p in (*folder.glob("records/0*"), folder / "labels.npz")}
    print(f"Killed with the labels and {len(done) - 1} frames' normals done; exit {build.wait()}")
    print("Of those, redone:", sum(path.stat().st_mtime_ns != at for path, at in done.items()))
    run(takes, scratch / "whole", 1)
    same = Dataset(scratch / "killed").fingerprint == Dataset(scratch / "whole").fingerprint
    print("Same dataset as an undisturbed build:", same)


def memory(kept, scratch, options):
    for count in (10, options.takes):
        takes = copies(template(kept, 3, small=True), scratch / f"takes{count}", count)
        _, _, build, worker = run(takes, scratch / f"out{count}", 1)
        wall, processor, *_ = run(takes, scratch / f"out{count}", 1)
        print(
            f"{count} takes: the build peaks at {build:.0f} MB and its worker at {worker:.0f} MB; "
            f"a rerun takes {wall:.1f} s ({processor:.1f} s of processor)",
            flush=True,
        )


def rerun(kept, scratch, options):
    """Looking for changes is all of a rerun that grows with the frames."""
    path = shutil.copytree(template(kept, 3, small=True), scratch / "take")
    frames = PHSPD_FRAMES // PHSPD_TAKES
    for file in list(path.rglob("000000*")):
        for frame in range(3, frames):
            os.link(file, file.with_name(file.name.replace("000000", f"{frame:06d}")))
    began = time.process_time()
    take = open_take(path)
    stamp_of(evidence_files(take, with_color=False))
    stamp_of(image_files(take))
    seconds = time.process_time() - began
    print(
        f"A take of {len(take.frames)} frames: {seconds:.3f} s; PHSPD {seconds * PHSPD_TAKES:.0f} s"
    )


def main():
    measures = {measure.__name__: measure for measure in (rates, scaling, kill, memory, rerun)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--takes", type=int, default=4)
    parser.add_argument("--frames", type=int, default=30)
    parser.add_argument("--keep", type=Path, help="A folder that keeps the simulated takes.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.keep) as scratch:
        measures[options.measure](options.keep or Path(scratch), Path(scratch), options)


if __name__ == "__main__":
    main()
