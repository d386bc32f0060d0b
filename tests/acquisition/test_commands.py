import io
import json
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from rich.console import Console

from perf.loopback import wait_for
from phspd.acquisition.action_protocol import protocol_steps
from phspd.acquisition.config import read_config
from phspd.acquisition.console import Operator, TakeOptions
from phspd.acquisition.doctor import check_exposure, check_rate
from phspd.acquisition.master import Master
from phspd.acquisition.preview import serve_preview
from phspd.acquisition.status_table import status_table
from phspd.storage.images import decode_image, read_image
from phspd.storage.opening import open_take
from phspd.sync.messages import CameraStatus, Measures

LOCAL = """
fps = 5
[hosts.master]
on_master = true
[devices.polar]
host = "master"
driver = "simulated"
kinds = ["polarization"]
[devices.kinect]
host = "master"
driver = "simulated"
buffer_s = 60
unplugged_by = "unplugged"
"""


@pytest.fixture
def local(tmp_path):
    (tmp_path / "rig.toml").write_text(LOCAL)
    return tmp_path / "rig.toml"


def test_a_take_keeps_its_notes_and_a_redo_keeps_the_old_take(rig, tmp_path, cli):
    out, notes = tmp_path / "take", '=1+1 [red]"é"\n'
    record = ("record", rig.path, "--seconds", 0.4, "--out", out, "--wait", 90)
    assert cli(*record, "--subject", "s01", "--notes", notes, "--infrared").code == 0
    first = {path.name: path.read_bytes() for path in out.glob("*.mcap")}
    assert "already a take" in cli(*record).err
    assert cli(*record, "--redo").code == 0
    old, new = open_take(tmp_path / "take_replaced1"), open_take(out)
    assert {path.name: path.read_bytes() for path in old.path.glob("*.mcap")} == first
    assert (old.metadata["status"], old.metadata["notes"]) == ("replaced", notes)
    assert [len(take.rig.of_kind("infrared")) for take in (old, new)] == [1, 0]


def test_the_operator_steps_through_the_protocol(rig, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("s\n\nr\n\nq\n"))
    options = ("--protocol", "v2", "--subject", "s01", "--seconds", 0.2, "--wait", 90)
    assert cli("record", rig.path, "--out", tmp_path, *options).code == 0
    takes = {path.name: open_take(path) for path in sorted(tmp_path.iterdir())}
    assert list(takes) == ["s01_group1_time2", "s01_group1_time2_replaced1"]
    assert not any("uncollected" in take.metadata for take in takes.values())
    about = takes["s01_group1_time2"].metadata
    assert (about["group"], about["repetition"], len(about["actions"])) == (1, 2, 5)
    assert [len(protocol_steps(name, "s01")) for name in ("v1", "v2")] == [13, 12]


def test_an_aborted_take_is_marked_and_kept(rig, tmp_path, monkeypatch):
    class Keyboard:
        def isatty(self):
            return True

        def __iter__(self):
            wait_for(lambda: master.device_status("far").cameras[0].kept >= 2)
            yield "a\n"

    monkeypatch.setattr(sys, "stdin", Keyboard())
    with Master(rig.config) as master:
        operator = Operator(master)
        assert operator.record(tmp_path, TakeOptions(600, wait_s=90)) == "aborted"
        operator.collect_recorded()
    take = open_take(tmp_path)
    assert take.metadata["status"] == "aborted"
    assert len(take.frames_of(take.rig["far"])) and len(take.frames) < 6000


def test_a_triggered_camera_in_both_modes_with_its_table_and_preview(local, tmp_path):
    with Master(read_config(local)) as master:
        for mode in ("nearest", "paper"):
            master.require_ready(1, timeout_s=90)
            take = master.start_take(tmp_path / mode, 600, mode=mode)
            wait_for(lambda: master.device_status("polar").cameras[0].kept >= 3)
            console = Console(file=io.StringIO(), width=120)
            console.print(status_table(master, "Recording"))
            take.stop()
            master.collect(take.folder)
        assert all(word in console.file.getvalue() for word in ("kinect_depth", "skew", "8.0"))
        with serve_preview(master) as address:
            fetch = build_opener(ProxyHandler({})).open
            assert decode_image(fetch(f"{address}sheet.jpg?1").read(), "").shape == (324, 1212, 3)
            with pytest.raises(HTTPError, match="404"):
                fetch(address.rsplit("/", 2)[0] + "/sheet.jpg")

        node = master.local_nodes["master"]
        killed = node.process
        killed.kill()
        wait_for(lambda: node.process is not killed and not master.problems())
    assert node.process.wait(90) == 0
    for mode in ("nearest", "paper"):
        take = open_take(tmp_path / mode)
        assert len(take.frames_of(take.rig["polar"])) >= 2
        offsets = [t - frame / 5 for frame, t in take.timestamps(take.rig["kinect_depth"]).items()]
        assert offsets and (mode == "paper" or max(map(abs, offsets)) <= 0.1)


def test_no_take_starts_without_a_camera_unless_allowed(local, tmp_path, cli):
    (tmp_path / "unplugged").touch()
    record = ("record", local, "--seconds", 0.4, "--out", tmp_path / "take")
    refused = cli(*record, "--wait", 90)
    assert refused.code == 1 and "Plug it in" in refused.err and "--allow-missing" in refused.err
    assert not (tmp_path / "take").exists()


def test_a_rig_that_lacks_a_camera_records_the_rest_and_doctor_names_it(rig, tmp_path, cli):
    (rig.folder / "unplugged").touch()
    try:
        with Master(rig.config) as master:
            wait_for(lambda: master.device_problem("loose") and len(master.problems()) == 1)
            options = TakeOptions(0.5, allow_missing=True, wait_s=0)
            Operator(master).record(tmp_path / "take", options)
            master.collect(tmp_path / "take")
        outcome = cli("doctor", rig.path, "--wait", 90, "--json", "--picture", tmp_path / "all.jpg")
    finally:
        (rig.folder / "unplugged").unlink()
    gaps = open_take(tmp_path / "take").gaps()
    assert [gap.frames for gap in gaps if gap.camera == "loose"] == [range(5)]
    found = {(f["subject"], f["check"]): f for f in json.loads(outcome.out)["findings"]}
    assert outcome.code == 1 and "Plug it in" in found["loose", "camera"]["detail"]
    assert found["steady_color", "brightness"]["verdict"] == "ok"
    assert {("right", "clock"), ("right", "disk speed"), ("left", "disk space")} < set(found)
    assert np.allclose(read_image(tmp_path / "all.jpg")[150, 1000], (140, 0, 0), atol=5)


def test_doctor_names_the_remedy_for_light_and_rate():
    camera = CameraStatus("polar", "polarization", 9.0, 0.0, 0.0, 0.008)
    assert "cap" in check_exposure(camera, Measures(0.01, 0, 0)).detail
    assert "lower exposure_ms" in check_exposure(camera, Measures(0.8, 0.3, 0)).detail
    verdicts = [
        check_rate(camera, *given).verdict for given in ((9, None), (5, 1 / 30), (15, None))
    ]
    assert verdicts == ["ok", "warning", "failed"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "either"),
        (("--simulate", "v3"), "Give v1, v2"),
        (("--simulate", "v1", "--seconds", "nan"), "at most 7200"),
        (("--simulate", "v1", "--protocol", "v1", "--subject", "../x"), "--subject"),
        (("--simulate", "v1", "--notes", "x" * 40_000), "Shorten"),
    ],
)
def test_a_bad_request_is_refused_before_anything_starts(tmp_path, cli, arguments, message):
    assert message in cli("record", "--out", tmp_path / "take", *arguments).err
    assert not list(tmp_path.iterdir())


def test_recording_needs_no_torch():
    modules = "local_node, console, doctor, preview, simulated_rig"
    code = f"import sys; from phspd.acquisition import {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
