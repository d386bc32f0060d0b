"""Faults between real processes over TCP. Each step waits for a state, never for a time."""

import hashlib
import resource
import subprocess
import sys

import numpy as np
import pytest

from perf.loopback import wait_for
from perf.recording import limit_file_size
from phspd.acquisition.master import Master
from phspd.errors import PhspdError
from phspd.storage.opening import open_take
from phspd.storage.recording_log import read_log
from phspd.sync.wire import MAX_PAYLOAD_BYTES


@pytest.fixture(scope="module")
def master(rig):
    with Master(rig.config) as connected:
        yield connected


def kept(master, device):
    status = master.device_status(device)
    return status.cameras[0].kept if status and status.cameras else 0


def keep_more(take, device):
    """Wait for three more frames on the device's disk; return how many there are."""
    before = kept(take.master, device)
    wait_for(lambda: take.poll() and kept(take.master, device) >= before + 3)
    return before + 3


def begin(master, folder):
    wait_for(lambda: not master.problems())
    take = master.start_take(folder, 600)
    for device in master.config.devices:
        keep_more(take, device)
    return take


def end(take):
    """The take as collected, and its gaps after each camera's first frame."""
    take.stop()
    take.master.collect(take.folder)
    recorded = open_take(take.folder)
    for camera in recorded.rig.cameras:
        entries = recorded.entries(camera)
        assert (np.diff(entries["device_time"]) > 0).all()
        assert all(recorded.read(camera, frame).any() for frame in entries["frame"])
    return recorded, [gap for gap in recorded.gaps() if gap.frames.start]


def test_a_killed_node_loses_nothing_written_and_rejoins(rig, master, tmp_path):
    take = begin(master, tmp_path)
    written = keep_more(take, "far")
    rig.kill("right")
    keep_more(take, "steady")
    rig.restart("right")
    wait_for(lambda: take.poll() and not master.device_problem("far"))
    keep_more(take, "far")
    _, (gap,) = end(take)
    assert gap.camera == "far" and gap.frames.start >= written
    assert "no answer" in gap.reason


def test_a_cut_link_loses_nothing(rig, master, tmp_path):
    take = begin(master, tmp_path)
    rig.relays["right"].connected.clear()
    wait_for(lambda: take.poll() and master.device_problem("far"))
    rig.relays["right"].connected.set()
    wait_for(lambda: take.poll() and not master.device_problem("far"))
    recorded, gaps = end(take)
    assert not gaps and len(recorded.frames) > 30
    camera = recorded.rig["steady_depth"]
    entries = recorded.entries(camera)
    true = rig.config.devices["steady"].clock.true_time(entries["device_time"])
    assert np.median(abs(entries["time"] + recorded.plan.start - true)) < 0.05


def test_an_unplugged_camera_and_a_full_disk_spare_the_others(rig, master, tmp_path):
    take = begin(master, tmp_path)
    (rig.folder / "unplugged").touch()
    limit_file_size(rig.nodes["right"], 0)
    wait_for(
        lambda: take.poll() and master.device_problem("loose") and master.device_problem("far")
    )
    keep_more(take, "steady")
    (rig.folder / "unplugged").unlink()
    limit_file_size(rig.nodes["right"], resource.RLIM_INFINITY)
    keep_more(take, "loose")
    keep_more(take, "far")
    reasons = {gap.camera: gap.reason for gap in end(take)[1]}
    assert set(reasons) == {"loose", "far"}
    assert "unplugged" in reasons["loose"] and "Free some space" in reasons["far"]


def test_nodes_finish_the_take_of_a_killed_master(rig, master, tmp_path, cli):
    out = tmp_path / "take"
    command = [sys.executable, "-m", "phspd", "record", rig.path, "--seconds", "2", "--out", out]
    wait_for(lambda: not master.problems())
    with subprocess.Popen([*command, "--wait", "90"]) as doomed:
        wait_for(lambda: all(link.status.recording for link in master.links.values()))
        doomed.kill()
    assert "Run `phspd collect`" in cli("info", out).out
    assert cli("collect", rig.path, tmp_path).code == 0
    take = open_take(out)
    assert take.metadata["status"] == "complete"
    assert all(take.frames_of(camera)[-1] == 19 for camera in take.rig.cameras)


def test_collection_resumes_and_mends_damage(rig, master, tmp_path):
    take = begin(master, tmp_path)
    take.stop()
    wait_for(lambda: not master.problems())
    source = rig.folder / "recordings" / "right" / take.log.plan.take / "far-000.mcap"
    source.write_bytes(content := source.read_bytes() + bytes(3 * MAX_PAYLOAD_BYTES))
    relay, copy = rig.relays["right"], tmp_path / source.name
    relay.break_after = 0
    with pytest.raises(PhspdError, match=r"Host 'right'.*\n.*phspd collect"):
        master.collect(tmp_path)
    assert read_log(tmp_path).uncollected == ["right"] and not copy.exists()

    # No connection now lasts for three blocks, so only resuming can finish.
    relay.break_after, relay.carried = 2.5 * MAX_PAYLOAD_BYTES, 0
    master.collect(tmp_path)
    relay.break_after = None
    assert copy.read_bytes() == content and relay.carried < 1.3 * len(content)
    assert read_log(tmp_path).files[copy.name].sha256 == hashlib.sha256(content).hexdigest()

    copy.write_bytes(content[:-1] + b"x")
    relay.carried = 0
    master.collect(tmp_path)
    assert copy.read_bytes() == content and relay.carried < MAX_PAYLOAD_BYTES

    source.unlink()
    master.collect(tmp_path)
    copy.write_bytes(content[:-1] + b"x")
    with pytest.raises(PhspdError, match="has changed, and no node has it"):
        master.collect(tmp_path)
