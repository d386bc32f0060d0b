"""The recorder on a clock that the test sets, so that every frame's fate is certain."""

import errno
import threading

import numpy as np
import pytest

from perf.loopback import wait_for
from phspd.acquisition import recorder as recorder_module
from phspd.acquisition.drivers.base import Frame
from phspd.acquisition.recorder import ActiveTake, Recorder, TimedFrame
from phspd.geometry.camera import Camera, nominal_intrinsics
from phspd.storage.events import make_events
from phspd.storage.mcap_segment import SegmentWriter
from phspd.storage.opening import open_take
from phspd.sync.clock import ClockFit
from phspd.sync.messages import Plan

DEPTH, INFRARED, EVENT = (
    Camera(kind, kind, "k", 4, 2, nominal_intrinsics(4, 2))
    for kind in ("depth", "infrared", "event")
)
HOST_AT_START = 40.0


def start(folder, cameras, frames=10, **options):
    plan = Plan("20270104-120000-0123abcd", 100.0, 10.0, frames, **options)
    fit = ClockFit(origin=HOST_AT_START, offset=60.0, uncertainty=1e-4)
    recorder = Recorder("k", ActiveTake(folder, plan, fit, lambda: HOST_AT_START + 0.3))
    recorder.use_cameras(cameras)
    return recorder


def shot(camera, time):
    """Its pixels are its time in milliseconds, plus 1000."""
    frame = Frame(camera.kind, np.full((2, 4), 1000 + round(1000 * time), np.uint16), time + 7, 0.0)
    return TimedFrame(camera, frame, HOST_AT_START + time, 2e-4)


def finish(recorder):
    recorder.stop()
    recorder.finished.wait()
    return open_take(recorder.take.folder)


@pytest.mark.parametrize("infrared", [False, True])
def test_the_nearest_frames_are_kept_with_their_true_times(tmp_path, infrared):
    recorder = start(tmp_path, [DEPTH, INFRARED], infrared=infrared)
    times = [time for time in np.arange(-0.21, 1.3, 0.04) if not 0.34 < time < 0.56]
    for time in times:
        recorder.offer(shot(DEPTH, time))
        recorder.offer(shot(INFRARED, time))
    take = finish(recorder)
    assert len(take.rig.cameras) == 1 + infrared
    assert take.frames_of(DEPTH).tolist() == [0, 1, 2, 3, 6, 7, 8, 9]
    for frame, time in take.timestamps(DEPTH).items():
        assert time == pytest.approx(min(times, key=lambda t: abs(t - frame / 10)))
        assert take.read(DEPTH, frame)[0, 0] == 1000 + round(1000 * time)
    assert take.entries(DEPTH)["uncertainty"] == pytest.approx(3e-4)


def test_the_papers_mode_leaves_a_gap_and_never_repeats_a_frame(tmp_path):
    recorder = start(tmp_path, [DEPTH], mode="paper")
    first, second = shot(DEPTH, -0.04), shot(DEPTH, 0.13)
    for tick, newest in enumerate([first, first, second]):
        recorder.offer(newest)
        recorder.grab(tick, [newest])
    assert finish(recorder).timestamps(DEPTH) == pytest.approx({0: -0.04, 2: 0.13})


def test_every_event_of_the_take_is_kept_once_on_its_clock(tmp_path):
    recorder = start(tmp_path, [EVENT], frames=5)
    t = np.sort(np.random.default_rng(0).integers(-100_000, 700_000, 5000))
    for batch in np.array_split(t, 23):
        events = make_events(batch + 7_000_000, batch % 4, batch % 2, batch % 3 == 0)
        last = batch[-1] / 1e6
        recorder.offer(
            TimedFrame(EVENT, Frame("event", events, last + 7, 0), HOST_AT_START + last, 0)
        )
    take = finish(recorder)
    for frame in range(5):
        expected, events = t[t // 100_000 == frame], take.read(EVENT, frame)
        assert (events["t"].tolist(), events["x"].tolist()) == (list(expected), list(expected % 4))


def test_a_stalled_disk_costs_frames_and_not_memory(tmp_path, monkeypatch):
    unstalled, write = threading.Event(), SegmentWriter.write
    monkeypatch.setattr(SegmentWriter, "write", lambda *given: unstalled.wait() and write(*given))
    recorder = start(tmp_path, [DEPTH], frames=50)
    for tick in range(49):
        recorder.offer(shot(DEPTH, tick / 10 + 0.001))
    unstalled.set()
    wait_for(lambda: recorder.kept["depth"] >= 30)
    recorder.offer(shot(DEPTH, 4.901))
    (gap,) = finish(recorder).gaps()
    assert gap.frames.start in (30, 31) and gap.frames.stop == 49
    assert "cannot keep up" in gap.reason


def test_recording_resumes_in_a_new_file_when_a_full_disk_is_freed(tmp_path, monkeypatch):
    write = SegmentWriter.write

    def write_unless_full(writer, camera, frame, *rest):
        if frame in (3, 4, 5):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(writer, camera, frame, *rest)

    monkeypatch.setattr(SegmentWriter, "write", write_unless_full)
    monkeypatch.setattr(recorder_module, "RETRY_S", 0.0)
    recorder = start(tmp_path, [DEPTH])
    for tick in range(10):
        recorder.offer(shot(DEPTH, tick / 10 + 0.001))
    (gap,) = finish(recorder).gaps()
    assert gap.frames == range(3, 6) and "No space left" in gap.reason
    assert sorted(path.name for path in tmp_path.iterdir()) == ["k-000.mcap", "k-001.mcap"]
