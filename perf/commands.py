"""Time and memory of every command, and of the Python call behind it, on small and large inputs.

python -m perf.commands [NAME...] [--keep DIR] [--window N]

Times are processor seconds, workers included, so other work on the machine hardly changes them.
Memory is the peak of the largest process. It needs Linux. The first run after an install also
compiles the numba kernels, so repeat it.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from perf.command_inputs import BOARD, BOARD_FRAMES, SEED, Inputs

SHORT, LONG = 30, 13_000
"""A usual take has 1,300 frames."""
PHSPD_TAKES = 334
DATASET_COPIES = 40
"""Of the tiny set, which gives ten times as many takes as PHSPD has."""

# One run gives both times: the call is wrapped where the command will import it.
PROBE = """
import importlib, json, resource, sys, webbrowser
from phspd.cli.app import main
from phspd.cores import collect_garbage_rarely

def used(field):
    return [getattr(resource.getrusage(who), field) for who in (0, -1)]

def seconds():
    return sum(used("ru_utime") + used("ru_stime"))

def timed(function):
    def call(*arguments, **options):
        start = seconds()
        try:
            return function(*arguments, **options)
        finally:
            calls.append(seconds() - start)
    return call

def interrupt(address):
    raise KeyboardInterrupt

collect_garbage_rarely()
calls, webbrowser.open = [], interrupt
for name in sys.argv[1].split():
    module, _, function = f"phspd.{name}".rpartition(".")
    module = importlib.import_module(module)
    setattr(module, function, timed(getattr(module, function)))
try:
    main(sys.argv[2:])
except SystemExit as stop:
    peak = int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
    print(json.dumps([stop.code, sum(calls), max(peak, used("ru_maxrss")[1]) >> 10]))
"""


def cases(inputs, window):
    """The command, its Python calls, its arguments for a size, and sizes by their description.

    OUT is a new path; a suffix may follow it.
    """
    takes = {f"{SHORT} frames": SHORT, f"{LONG:,} frames": LONG}
    windows = {f"{SHORT} frames": SHORT, f"{window:,} of {LONG:,} frames": LONG}
    datasets = {"tiny": 1, f"{DATASET_COPIES} x tiny": DATASET_COPIES}
    part = "--frames", f":{window}"

    def smpl():
        return "--smpl", inputs.smpl() / "neutral.npz", "--name", "subject01_group1_time1"

    yield "--help", "", lambda _: [], {"": 0}
    yield (
        "demo",
        "annotation.demo.run_demo",
        lambda n: ["--frames", n, "--out", "OUT"],
        {"30 frames": 30},
    )
    yield (
        "simulate",
        "simulation.studio.simulate",
        lambda n: ["--frames", n, "--seed", SEED, "--out", "OUT"],
        {"3 frames": 3, "30 frames": 30},
    )
    yield "doctor", "acquisition.doctor.examine", lambda _: [inputs.config()], {"4 devices": 0}
    yield (
        "record",
        "",
        lambda n: [inputs.config(), "--seconds", n, "--allow-missing", "--out", "OUT"],
        {"1 s": 1, "10 s": 10},
    )
    yield (
        "info",
        "storage.opening.open_take storage.summary.summarise_take",
        lambda n: [inputs.take(n)],
        takes,
    )
    yield (
        "board",
        "calibration.printing.write_board_pdf",
        lambda board: [board, "--out", "OUT.pdf"],
        {"7x5": BOARD, "28x20": "charuco:28x20:0.04:0.03:4X4_1000"},
    )
    yield (
        "calibrate",
        "calibration.calibrate.calibrate",
        lambda n: [inputs.board_take(n), "--board", BOARD, "--out", "OUT.json"],
        {f"{BOARD_FRAMES} frames": BOARD_FRAMES, "the same, looped to 3,000": 3000},
    )
    yield (
        "rig",
        "storage.rig_file.read_rig storage.calibration_formats.writing.save_rig",
        lambda n: [inputs.rig(n), "--out", "OUT.toml"],
        {"7 cameras": 1, "70 cameras": 10},
    )
    yield (
        "annotate",
        "annotation.annotate.annotate",
        lambda n: [inputs.take(n), *part, "--out", "OUT"],
        windows,
    )
    yield (
        "normals",
        "annotation.normals.opening.open_fusion annotation.normals.job.write_normals",
        lambda n: [inputs.take(n), "--labels", inputs.labels(n), *part, "--out", "OUT"],
        windows,
    )
    yield (
        "review",
        "annotation.review.server.Review",
        lambda n: [inputs.labels_folders(n)],
        {"1 take": 1, f"{10 * PHSPD_TAKES:,} takes": 10 * PHSPD_TAKES},
    )
    for name in (
        "mesh",
        "amass",
        "smpl",
        "bvh",
        "trc",
        "glb",
        "coco",
        "easymocap",
        "phspd",
        "video",
    ):
        windowed = name in ("coco", "video", "phspd")
        yield (
            f"export --format {name}",
            "annotation.export.exporting.export_labels",
            lambda n, more=part * windowed: [inputs.labels(n), *more, *smpl(), "--out", "OUT"],
            windows if windowed else takes,
        )
    yield (
        "compare",
        "benchmark.comparing.compare_labels",
        lambda n: [inputs.labels(n) / "labels.npz"] * 2,
        takes,
    )
    yield (
        "build",
        "annotation.building.build.build_dataset",
        lambda n: [inputs.takes(n), "--out", "OUT"],
        {"1 take of 3 frames": 1, "10 such takes": 10},
    )
    yield (
        "dataset info",
        "storage.dataset.records.read_manifest",
        lambda n: [inputs.dataset(n)],
        datasets,
    )
    yield (
        "dataset verify",
        "storage.dataset.checksums.verify_dataset",
        lambda n: [inputs.dataset(n)],
        datasets,
    )
    yield (
        "synthesize",
        "benchmark.synthetic.synthesizing.synthesize",
        lambda size: ["--size", size, "--seed", SEED, "--out", "OUT"],
        {"tiny": "tiny"},
    )
    for method in ("constant", "polarnet --steps 10 -o preset=tiny"):
        yield (
            f"train {method}",
            "benchmark.runs.train_method",
            lambda n: [inputs.dataset(n), "--out", "OUT"],
            datasets,
        )
    yield (
        "predict",
        "benchmark.predicting.predict_dataset",
        lambda n: [inputs.run(), inputs.dataset(n), "--out", "OUT"],
        datasets,
    )
    yield (
        "score --tasks normals,pose,shape,girths",
        "benchmark.scoring.score.score_submission",
        lambda n: [inputs.dataset(n), inputs.submission(n)],
        datasets,
    )
    yield (
        "leaderboard",
        "benchmark.leaderboard.publishing.write_leaderboard",
        lambda n: [inputs.results(n), "--out", "OUT"],
        {"2 results": 2, "200 results": 200},
    )
    yield (
        "official inputs pifu",
        "baselines.official.write_inputs",
        lambda n: [inputs.dataset(n), "--out", "OUT"],
        {"tiny": 1, "10 x tiny": 10},
    )
    yield (
        "polar",
        "storage.polarization_files.read_polarization polarization.image.analyse "
        "storage.polarization_files.write_polarization",
        lambda tiles: [inputs.mosaic(*tiles) / "mosaic.png", "--out", "OUT"],
        {"5 megapixels": (1, 1), "50 megapixels": (2, 5)},
    )
    yield (
        "measure",
        "benchmark.group_shape.measuring.measure_images",
        lambda n: [inputs.run(), inputs.take(n), "--out", "OUT"],
        takes,
    )


def measure(calls, arguments, scratch):
    """Cells for the seconds of the command and of its calls, and for the peak in MB."""
    scratch.mkdir()
    words = [str(scratch / a) if str(a).startswith("OUT") else str(a) for a in arguments]
    before = sum(os.times()[2:4])
    ran = subprocess.run(
        [sys.executable, "-c", PROBE, calls, *words], capture_output=True, text=True
    )
    whole = sum(os.times()[2:4]) - before
    shutil.rmtree(scratch)
    if ran.returncode:
        return [f"crashed: {ran.stderr.splitlines()[-1]}", "", ""]
    code, call, peak_mb = json.loads(ran.stdout.splitlines()[-1])
    failure = f" (exit code {code}) {ran.stderr.strip()[-200:]}" if code else ""
    return [f"{whole:.2f}{failure}", f"{call:.2f}" if calls else "", f"{peak_mb:,}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="only the commands that contain one of these")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs for another run")
    parser.add_argument("--window", type=int, default=60, help="frames for work on every image")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs((options.keep or Path(scratch)).absolute())
        inputs.folder.mkdir(parents=True, exist_ok=True)
        print("| Command | Input | Command, s | Python call, s | Peak, MB |\n|---|---|---|---|---|")
        for command, calls, arguments, sizes in cases(inputs, options.window):
            if options.names and not any(name in command for name in options.names):
                continue
            for described, size in sizes.items():
                words = [*command.split(), *arguments(size)]
                cells = measure(calls, words, Path(scratch) / "out")
                print(f"| `{command}` | {' | '.join([described, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
