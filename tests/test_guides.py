"""Run the guides' own commands, at a small size, and check what they leave behind."""

import csv
import json
import re
import shlex
import shutil
import socket
import sys
import webbrowser
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import av
import numpy as np
import psutil
import pytest

from phspd.benchmark.metrics.pose import pose_errors
from phspd.benchmark.synthetic.settings import SIZES, Share
from phspd.simulation.rigs import studio_rig
from phspd.storage.dataset.reader import Dataset
from phspd.storage.labels import read_labels
from phspd.storage.rig_file import write_rig
from tests.benchmark.micro import MICRO
from tests.simulation.small_rigs import shrunk

GUIDES = Path(__file__).parents[1] / "docs" / "guides"
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Do as a guide says, in an empty folder. Returns each command's last outcome.

    `smaller` gives options to append to the commands that start in a certain way, where they
    override the guide's own.
    """
    (tmp_path / "my lab é").mkdir()
    monkeypatch.chdir(tmp_path / "my lab é")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]

    def run(guide, smaller):
        text, outcomes = (GUIDES / guide).read_text(encoding="utf-8"), {}
        with ExitStack() as background:
            for file, language, block in BLOCK.findall(text.replace("8786", str(free_port))):
                if language != "sh":
                    Path(file).write_text(block, encoding="utf-8")
                    continue
                for line in block.splitlines():
                    if line.endswith("&"):
                        start_in_background(shlex.split(line)[:-1], background)
                        continue
                    command = line.removeprefix("phspd ")
                    extra = [more for start, more in smaller.items() if command.startswith(start)]
                    name, *arguments = shlex.split(" ".join([command, *extra]))
                    outcome = outcomes[name] = cli(name, *arguments)
                    assert outcome.code == 0 or is_only_busy(name, outcome), (line, outcome)
        return outcomes

    return run


def start_in_background(command, stack):
    process = psutil.Popen([sys.executable, "-m", *command])

    def stop():
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()

    stack.callback(stop)


def is_only_busy(name, outcome):
    """The doctor rightly fails a computer that other tests keep too busy to record."""
    failed = set(re.findall(r"^failed +\S+, ([a-z ]+):", outcome.out, re.MULTILINE))
    return name == "doctor" and failed and failed <= {"rate", "disk speed", "disk space"}


def save_small_rig(factors):
    """Rig v1 with only these kinds of camera, each with so many times fewer pixels each way."""
    rig = studio_rig("v1")
    cameras = [shrunk(c, factors[c.kind]) for c in rig.cameras if c.kind in factors]
    write_rig(Path("small.json"), replace(rig, cameras=tuple(cameras)))


def test_a_capture_day(follow, monkeypatch):
    reviewed = []

    def visit(address):
        with urlopen(f"{address}takes") as response:
            reviewed.extend(take["name"] for take in json.load(response))
        with urlopen(f"{address}takes/0/frames/1") as response:
            reviewed.append(len(json.load(response)["views"]))
        raise KeyboardInterrupt

    monkeypatch.setattr(webbrowser, "open", visit)
    save_small_rig({"depth": 1, "polarization": 3})
    smaller = {
        "simulate": "--rig small.json",
        "simulate --action": "--frames 1 --detail 0",
        "simulate --board": "--frames 30",
        "record": "--seconds 0.4",
        "annotate": "--pictures 1",
    }
    outcomes = follow("capture-day.md", smaller)

    assert "kinect3_depth, depth" in outcomes["doctor"].out
    assert "NOT calibrated" not in outcomes["info"].out
    assert reviewed == ["s01_waving", 4]
    labels, truth = read_labels(Path("labels/s01_waving")), read_labels(Path("scene/truth.npz"))
    assert labels.accepted.any()
    joints = labels.joints[labels.accepted]
    errors = pose_errors(joints, np.broadcast_to(truth.joints[0], joints.shape))
    assert errors["pa_rigid_mpjpe_mm"].mean() < 40
    # The calibration found the floor, so heights agree although the two worlds differ.
    assert np.abs(joints - truth.joints[0])[..., 1].mean() < 0.03


def test_a_batch_job(follow, monkeypatch, cli):
    pytest.importorskip("distributed")
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(Path.cwd()))
    save_small_rig({"depth": 2, "polarization": 4, "color": 8})
    outcomes = follow("batch-job.md", {"simulate": "--rig small.json --frames 2 --detail 0"})

    assert "Takes built: 2" in outcomes["build"].out
    takes = Dataset("dataset").takes
    blurred = {name: take.faces_blurred for name, take in takes.items()}
    assert blurred == {"boxing": False, "waving": True}
    assert "Frames: 2" in Path("boxing.bvh").read_text()
    with av.open("boxing.mp4") as video:
        assert len(list(video.decode())) == 2

    shutil.rmtree("dataset/work")  # as it is published
    export = "export", "dataset", "--format", "mesh", "--out", "waving.npz"
    assert "Choose one with --take" in cli(*export).err
    assert cli(*export, "--take", "Waving").code == 0
    assert len(np.load("waving.npz")["frame"]) == len(
        Dataset("dataset").index.query("take == 'waving'")
    )
    elsewhere = "--take", "waving", "--from", "takes/waving", "--format", "video"
    assert "one camera's axes" in cli(*export, *elsewhere, "--out", "waving.mp4").err


def test_a_leaderboard_entry(follow, monkeypatch):
    pytest.importorskip("lightning")
    monkeypatch.setitem(SIZES, "tiny", replace(MICRO, validation=Share(1, 1), test=Share(1, 1)))
    smaller = {
        "synthesize": "--workers 0",
        "train polarnet": "--steps 2 -o batch=2",
        "score": "--tasks normals,pose",
    }
    follow("leaderboard-entry.md", smaller)

    assert "polarnet" in Path("leaderboard/index.html").read_text(encoding="utf-8")
    with Path("leaderboard/leaderboard.csv").open(encoding="utf-8-sig") as table:
        ranked = {(row["task"], row["method"]) for row in csv.DictReader(table)}
    assert ranked == {(t, m) for t in ("normals", "pose") for m in ("constant", "polarnet")}
