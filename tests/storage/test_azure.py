"""Pixels and checksums here are from Microsoft's SDK (libk4a 1.4.2) on the same files."""

import zlib
from fractions import Fraction

import av
import numpy as np
import pytest

from phspd.errors import PhspdError
from phspd.storage.azure_calibration import azure_cameras
from phspd.storage.finding import find_takes
from phspd.storage.opening import open_take

POINT = np.array([0.3, -0.2, 2.0])


@pytest.mark.parametrize(
    ("sizes", "depth", "color"),
    [
        (((640, 576), (1920, 1080)), (407.6438, 298.9084), (1081.0261, 535.5612)),
        (((512, 512), (2048, 1536)), (299.5719, 239.2042), (1153.1278, 763.2986)),
        (((320, 288), (1280, 720)), (203.5719, 149.2042), (720.5173, 356.8741)),
    ],
)
def test_the_factory_calibration_projects_as_the_sdk_does(data, sizes, depth, color):
    cameras = azure_cameras((data / "azure-kinect/calibration.json").read_text(), "k", *sizes)
    assert cameras["depth"].project(POINT)[0] == pytest.approx(depth, abs=1e-3)
    assert cameras["color"].project(POINT)[0] == pytest.approx(color, abs=1e-3)


@pytest.mark.parametrize("text", ["", "[]", '{"CalibrationInformation": {"Cameras": []}}'])
def test_another_file_is_not_a_calibration(text):
    with pytest.raises(PhspdError, match="not an Azure Kinect calibration"):
        azure_cameras(text, "k")


def test_a_real_recording_reads_as_the_sdk_reads_it(data):
    take = open_take(data / "azure-kinect/recording.mkv")
    depth, infrared, color = take.rig.cameras
    assert (take.rig.calibrated, take.rig.fps, depth.device) == (True, 5, "001514394512")
    assert zlib.crc32(take.read(depth, 0)) == 1717812445
    assert zlib.crc32(take.read(infrared, 0)) == 1032391553
    assert take.read(color, 0).shape == (720, 1280, 3)
    assert color.project(POINT)[0] == pytest.approx((720.5173, 356.8741), abs=1e-3)


def write_mkv(data, path, serial, frames, mode="STANDALONE", delay_us=0, origin_us=200_000):
    """Depth only, at 30 fps; each image is filled with its frame's number."""
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w", format="matroska") as container:
        container.metadata.update(
            K4A_DEVICE_SERIAL_NUMBER=serial,
            K4A_WIRED_SYNC_MODE=mode,
            K4A_SUBORDINATE_DELAY_NS=str(1000 * delay_us),
            K4A_START_OFFSET_NS=str(1000 * (origin_us + delay_us)),
        )
        stream = container.add_stream("ffv1", rate=30, width=320, height=288, pix_fmt="gray")
        stream.metadata["title"] = "DEPTH"
        calibration = (data / "azure-kinect/calibration.json").read_bytes()
        container.add_attachment("calibration.json", "application/octet-stream", calibration)
        for frame in frames:
            packet = av.Packet(np.full((288, 320), frame, ">u2").tobytes())
            packet.stream, packet.time_base = stream, Fraction(1, 30)
            packet.pts = packet.dts = frame
            packet.is_keyframe = True
            container.mux(packet)


def test_a_wired_chain_is_one_take_paired_by_time(data, tmp_path):
    write_mkv(data, tmp_path / "a sub.MKV", "2", [0, 1, 2, 4, 5], "SUBORDINATE", 160)
    write_mkv(data, tmp_path / "master é.mkv", "1", [1, 2, 3, 4, 5], "MASTER")
    assert [found.path for found in find_takes(tmp_path)] == [tmp_path]
    take = open_take(tmp_path)
    master, subordinate = take.rig.cameras
    assert not take.rig.calibrated
    for camera, frames in ((master, [1, 2, 3, 4, 5]), (subordinate, [0, 1, 2, 4, 5])):
        assert take.frames_of(camera).tolist() == frames
        assert [take.read(camera, frame)[5, 5] for frame in frames] == frames
    assert take.timestamps(subordinate)[4] - take.timestamps(master)[4] == pytest.approx(160e-6)


def test_a_chain_whose_clocks_share_no_origin_is_refused(data, tmp_path):
    write_mkv(data, tmp_path / "master.mkv", "1", [0, 1], "MASTER")
    write_mkv(data, tmp_path / "sub.mkv", "2", [0, 1], "SUBORDINATE", 160, origin_us=212_000)
    with pytest.raises(PhspdError, match=r"sub\.mkv is 12 ms out of step"):
        open_take(tmp_path)


def test_one_devices_files_are_separate_takes_and_a_cut_one_opens(data, tmp_path):
    for name in ("first", "second"):
        write_mkv(data, tmp_path / f"{name}.mkv", "1", range(4))
    (tmp_path / "third.mkv").write_bytes(b"not a video")
    assert [f.key for f in find_takes(tmp_path)] == ["first.mkv", "second.mkv", "third.mkv"]
    cut = tmp_path / "second.mkv"
    cut.write_bytes(cut.read_bytes()[:-100_000])
    assert open_take(tmp_path, "second.mkv").frames.tolist() == [0, 1, 2]
    with pytest.raises(PhspdError, match=r"third\.mkv is damaged"):
        open_take(tmp_path / "third.mkv")
