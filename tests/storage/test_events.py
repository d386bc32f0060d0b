import aedat
import dv_processing as dv
import numpy as np
import pytest

from phspd.errors import PhspdError
from phspd.storage.events import EventFile, make_events, write_events
from phspd.storage.opening import open_take


def random_events(count):
    rng = np.random.default_rng(0)
    t = np.sort(rng.integers(0, 1_000_000, count))
    return make_events(t, *rng.integers(0, [[320], [240], [2]], (3, count)))


def read_with_aedat(path):
    return np.concatenate([p["events"] for p in aedat.Decoder(str(path)) if "events" in p])


def assert_same(events, other, names=("t", "x", "y", "on")):
    for ours, theirs in zip(events.dtype.names, names, strict=True):
        np.testing.assert_array_equal(events[ours], other[theirs])


def test_a_real_recording_reads_as_another_reader_reads_it(data):
    path = data / "events/sample.aedat4"
    file = EventFile(path)
    assert (file.width, file.height, len(file.read())) == (320, 240, 111_954)
    assert_same(file.read(), read_with_aedat(path))


def test_other_readers_read_and_seek_what_we_write(tmp_path):
    events, path = random_events(150_000), tmp_path / "e.aedat4"
    write_events(path, [events[:10], events[:0], events[10:]], 320, 240)
    assert_same(events, read_with_aedat(path))
    recording = dv.io.MonoCameraRecording(str(path))
    assert recording.getEventResolution() == (320, 240)
    middle = events[(events["t"] >= 400_000) & (events["t"] < 900_000)]
    theirs = recording.getEventsTimeRange(400_000, 900_000).numpy()
    assert_same(middle, theirs, ("timestamp", "x", "y", "polarity"))
    assert_same(middle, EventFile(path).read(400_000, 900_000))


@pytest.mark.parametrize("compression", ["NONE", "LZ4_HIGH", "ZSTD"])
def test_every_compression_of_the_vendors_writer_is_read(tmp_path, compression):
    events, path = random_events(200), tmp_path / "e.aedat4"
    config = dv.io.MonoCameraWriter.EventOnlyConfig(
        "camera", (320, 240), getattr(dv.CompressionType, compression)
    )
    writer, store = dv.io.MonoCameraWriter(str(path), config), dv.EventStore()
    for event in events.tolist():
        store.push_back(*event)
    writer.writeEvents(store)
    del writer
    assert_same(events, EventFile(path).read())


def test_a_file_cut_short_gives_its_whole_packets(tmp_path):
    events, path = random_events(3000), tmp_path / "e.aedat4"
    write_events(path, np.split(events, 3), 320, 240)
    path.write_bytes(path.read_bytes()[:-2000])
    assert_same(events[:2000], EventFile(path).read())


def test_damage_anywhere_is_a_message_and_never_a_traceback(tmp_path):
    path = tmp_path / "e.aedat4"
    write_events(path, [random_events(50)], 320, 240)
    good, rng, refused = path.read_bytes(), np.random.default_rng(1), 0
    for _ in range(300):
        bad = np.frombuffer(good, np.uint8).copy()
        bad[rng.integers(len(bad), size=2)] = rng.integers(256, size=2)
        path.write_bytes(bad.tobytes())
        try:
            EventFile(path).read()
        except PhspdError as error:
            refused += "e.aedat4" in str(error)
    assert refused > 50


def test_events_out_of_order_leave_no_file(tmp_path):
    events = random_events(100)
    with pytest.raises(PhspdError, match="out of order"):
        write_events(tmp_path / "e.aedat4", [events[50:], events[:50]], 320, 240)
    assert not list(tmp_path.iterdir())


def test_an_empty_stream_round_trips(tmp_path):
    write_events(tmp_path / "e.aedat4", [], 8, 6)
    assert len(EventFile(tmp_path / "e.aedat4").read()) == 0


def test_a_file_opens_as_a_take_whose_frames_hold_every_event(data):
    take = open_take(data / "events/sample.aedat4")
    frames = [take.read(take.rig["event"], frame) for frame in take.frames]
    assert (len(frames), sum(map(len, frames))) == (9, 111_954)
    assert frames[2]["t"][[0, -1]].tolist() == [133_333, 199_999]
