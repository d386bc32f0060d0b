import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from mcap.reader import make_reader

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera, nominal_intrinsics
from phspd.geometry.rig import Rig
from phspd.storage import mcap_segment
from phspd.storage.events import make_events
from phspd.storage.finding import find_takes
from phspd.storage.mcap_segment import SegmentWriter
from phspd.storage.opening import open_take
from phspd.storage.recording_codec import decode_frame, encode_frame
from phspd.storage.recording_log import Problem
from phspd.storage.rig_file import write_rig
from phspd.sync.messages import Plan

STORED = Path(__file__).parents[1] / "stored" / "recording_v1"
PLAN = Plan("20270104-120000-0123abcd", 100.0, 10.0, 6, about={"subject": "s01"})


def camera(kind):
    return Camera(f"k_{kind}", kind, "k", 6, 4, nominal_intrinsics(6, 4))


DEPTH = camera("depth")


def depth_image(frame):
    return (1000 * frame + np.arange(24).reshape(4, 6)).astype(np.uint16)


def record(folder, frames, plan=PLAN):
    writer = SegmentWriter(folder, plan, Rig((DEPTH,), plan.fps, calibrated=False))
    for frame in frames:
        times = (frame / 10 + 0.003, 0.001, 50 + frame / 10, 7.0, 0.008)
        writer.write(DEPTH.name, frame, times, encode_frame(DEPTH, depth_image(frame)))
    writer.note(Problem("k", frames[-1] + 1, "It was unplugged."))
    writer.close()
    return writer.path


@given(st.data(), st.sampled_from(["depth", "infrared", "polarization"]), st.sampled_from("BH"))
def test_images_are_lossless(data, kind, dtype):
    image = data.draw(arrays(dtype, camera(kind).image_shape))[:, ::-1]
    decoded = decode_frame(camera(kind), encode_frame(camera(kind), image), "")
    np.testing.assert_array_equal(decoded, image, strict=True)


@pytest.mark.parametrize("count", [0, 1, 500])
def test_events_are_lossless(count):
    t, x, y, on = np.random.default_rng(0).integers(0, [[2**40], [1280], [800], [2]], (4, count))
    events = make_events(np.sort(t), x, y, on)
    decoded = decode_frame(camera("event"), encode_frame(camera("event"), events), "")
    np.testing.assert_array_equal(decoded, events, strict=True)


def test_the_mcap_library_reads_a_recording(tmp_path):
    with record(tmp_path, [0, 1, 3]).open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        messages = [message for _, _, message in reader.iter_messages([DEPTH.name])]
        assert reader.get_summary().statistics.message_count == 4
    assert [(m.sequence, m.log_time // 10**6) for m in messages] == [(0, 3), (1, 103), (3, 303)]
    np.testing.assert_array_equal(decode_frame(DEPTH, messages[2].data[44:], ""), depth_image(3))


@pytest.mark.parametrize("tail", [b"", bytes(64)])
def test_a_file_cut_at_any_byte_keeps_every_whole_frame(tmp_path, tail):
    path = record(tmp_path, [0, 1, 2])
    whole, entries = path.read_bytes(), open_take(path).entries(DEPTH)
    ends = entries["offset"] + entries["size"]
    for size in range(int(ends[0]), len(whole), 5):
        path.write_bytes(whole[:size] + tail)
        take = open_take(path)
        for frame in range((ends <= size).sum()):
            np.testing.assert_array_equal(take.read(DEPTH, frame), depth_image(frame))
        assert tail or len(take.frames_of(DEPTH)) == (ends <= size).sum()


def test_a_file_with_half_a_header_does_not_spoil_the_take(tmp_path):
    whole = record(tmp_path, [0, 1]).read_bytes()
    for size in (0, 5, 20, 200):
        (tmp_path / "k-001.mcap").write_bytes(whole[:size])
        assert open_take(tmp_path).frames_of(DEPTH).tolist() == [0, 1]


def test_damage_is_a_message_and_never_a_wrong_image(tmp_path):
    path, rng = record(tmp_path, [0, 1, 2]), np.random.default_rng(0)
    whole, refused = path.read_bytes(), 0
    for at in rng.integers(len(whole), size=400):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ rng.integers(1, 256)]) + whole[at + 1 :])
        try:
            take = open_take(path)
            for each in take.rig.cameras:
                for frame in take.frames_of(each):
                    np.testing.assert_array_equal(take.read(each, frame), depth_image(frame))
        except PhspdError:
            refused += 1
    assert 0 < refused < 400


def test_a_restarted_nodes_files_join_and_the_gap_has_its_reason(tmp_path, cli):
    record(tmp_path, [0, 1])
    record(tmp_path, [4, 5])
    (tmp_path / "._k-000.mcap").write_bytes(b"resource fork")
    take = open_take(tmp_path)
    assert take.gaps() == [(DEPTH.name, range(2, 4), "It was unplugged.")]
    assert take.timestamps(DEPTH)[4] == pytest.approx(0.403)
    assert take.metadata == {"subject": "s01"}
    np.testing.assert_array_equal(take.read(DEPTH, 5), depth_image(5))
    with pytest.raises(UnreadableFrameError, match="no frame 2"):
        take.read(DEPTH, 2)
    assert "k_depth lacks 2-3: It was unplugged." in cli("info", tmp_path).out
    assert json.loads(cli("info", tmp_path, "--json").out)["cameras"][0]["missing"] == 2


def test_the_days_calibration_serves_its_recordings(tmp_path):
    record(tmp_path / "s01", [0])
    assert not open_take(tmp_path / "s01").rig.calibrated
    write_rig(tmp_path / "rig.json", Rig((replace(DEPTH, depth_bias=0.01),)))
    assert [found.key for found in find_takes(tmp_path)] == ["s01"]
    rig = open_take(tmp_path / "s01").rig
    assert (rig.calibrated, rig.fps, rig.cameras[0].depth_bias) == (True, 10, 0.01)


def test_another_takes_file_and_a_newer_format_are_refused(tmp_path, monkeypatch):
    record(tmp_path, [0])
    stray = record(tmp_path, [1], Plan("20270104-130000-0123abcd", 100.0, 10.0, 6))
    with pytest.raises(PhspdError, match=r"k-001\.mcap is from another take"):
        open_take(tmp_path)
    stray.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(mcap_segment, "SEGMENT_VERSION", 2)
        record(tmp_path, [1])
    with pytest.raises(PhspdError, match="Upgrade phspd"):
        open_take(tmp_path)


def test_a_take_recorded_by_the_first_release_opens(tmp_path):
    take = open_take(STORED)
    assert take.metadata["status"] == "complete"
    shapes = {c.kind: take.read(c, 1).shape for c in take.rig.cameras if c.kind != "event"}
    assert shapes == {"depth": (6, 8), "color": (6, 8, 3), "polarization": (12, 16)}
    assert (np.diff(take.read(take.rig["kinect_depth"], 0).astype(int)) == 16).all()
    assert take.read(take.rig["event"], 1)["t"].min() >= 1e6 / take.rig.fps

    log = shutil.copytree(STORED, tmp_path / "take") / "recording.json"
    log.write_text(json.dumps(json.loads(log.read_text()) | {"version": 2}))
    with pytest.raises(PhspdError, match="Upgrade phspd"):
        open_take(log.parent)
