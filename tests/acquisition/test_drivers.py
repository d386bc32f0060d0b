import sys
import time
from datetime import timedelta
from types import SimpleNamespace

import dv_processing as dv
import numpy as np
import pytest

from perf.loopback import wait_for
from phspd.acquisition.config import read_config
from phspd.acquisition.drivers.azure import AzureSettings
from phspd.acquisition.drivers.flir import FlirSettings
from phspd.acquisition.drivers.inivation import InivationSettings
from phspd.acquisition.drivers.kinect2 import Freenect2Kinect, Kinect2Settings, WindowsKinect2
from phspd.acquisition.node import Node
from phspd.errors import PhspdError
from tests.acquisition.fake_sdks import k4a, kinect2, spinnaker


def driver_of(kind, **settings):
    return kind(host="lab", **settings).driver("cam", time.perf_counter)


def by_kind(items):
    return {item.kind: item for item in items}


@pytest.fixture
def azures(data, monkeypatch):
    units = [k4a.Unit("22", (True, True)), k4a.Unit("33", (True, False))]
    units.append(k4a.Unit("11", (False, True)))
    sdk = k4a.make_sdk(units, (data / "azure-kinect/calibration.json").read_text())
    monkeypatch.setitem(sys.modules, "pyk4a", sdk)
    return sdk, units


def test_a_node_starts_an_azure_chain_in_order_with_its_delays(azures, tmp_path):
    sdk, units = azures
    tables = [f'[devices.a{n}]\nhost="lab"\ndriver="azure"\nserial="{n}{n}"\n' for n in (1, 2, 3)]
    (tmp_path / "rig.toml").write_text("[hosts.lab]\nport=0\n" + "".join(tables))
    with Node(read_config(tmp_path / "rig.toml"), "lab"):
        wait_for(lambda: len(sdk.started) == 3)
    roles = [
        (d.unit.serial, d.config.wired_sync_mode.name, d.config.subordinate_delay_off_master_usec)
        for d in sdk.started
    ]
    assert sorted(roles[:2]) == [("22", "SUBORDINATE", 160), ("33", "SUBORDINATE", 320)]
    assert roles[2] == ("11", "MASTER", 0)
    assert not any(unit.owner for unit in units)


def test_an_azure_gives_its_jpeg_untouched_and_lets_go_when_unplugged(azures):
    sdk, (unit, *_) = azures
    driver = driver_of(AzureSettings, serial="22", mains_hz=60, color_mode="3072P")
    cameras = by_kind(driver.open())
    assert (cameras["color"].width, cameras["depth"].width, driver.period_s) == (4096, 640, 1 / 15)
    assert sdk.started[0].exposure == 8330
    unit.captures += [k4a.capture(2_000_000), k4a.capture(2_066_666, color=False)]
    color = by_kind(driver.read(0.01))["color"]
    assert (color.content, color.device_time, color.host_time) == (k4a.JPEG, 2.0, 5.0)
    assert color.exposure == 0.00833
    assert set(by_kind(driver.read(0.01))) == {"depth", "infrared"}
    assert driver.read(0.001) == []
    unit.plugged = False
    with pytest.raises(PhspdError, match="USB cable"):
        driver.read(0.01)
    driver.close()
    assert unit.owner is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"serial": "44"}, "one of: 22, 33, 11"),
        ({"serial": "11", "chain_position": 1}, "Sync In has no cable"),
        ({"serial": "33", "chain_position": 0}, "Sync Out has no cable"),
    ],
)
def test_a_miswired_azure_names_the_remedy(azures, settings, message):
    driver = driver_of(AzureSettings, **settings)
    with pytest.raises(PhspdError, match=message):
        driver.open()
    driver.close()
    assert not any(unit.owner for unit in azures[1])


def assert_unmirrored(cameras, frames):
    depth, color = frames["depth"].content, frames["color"].content
    assert (depth.dtype, depth[5, 0], depth[5, 1], depth[0, -1]) == (np.uint16, 1200, 3000, 0)
    assert frames["infrared"].content[5, 1] == 6000
    assert color[5, :2].tolist() == [[255, 0, 0], [0, 0, 0]]
    assert [frames[kind].device_time for kind in ("depth", "color")] == pytest.approx([1.0, 1.5])
    assert frames["color"].exposure == pytest.approx(0.012)
    assert cameras["depth"].K[0].tolist() == pytest.approx([365.4, 0, 511 - 260.9])
    assert not cameras["color"].has_intrinsics


def test_a_kinect_v2_on_linux_is_unmirrored_once(monkeypatch):
    import cv2

    device = kinect2.Freenect2Device()
    sdk = kinect2.make_freenect2({"007": None, "042": device})
    monkeypatch.setitem(sys.modules, "pylibfreenect2", sdk)
    driver = Freenect2Kinect("cam", time.perf_counter, "042")
    cameras = by_kind(driver.open())
    device.expose(8000, ["depth", "ir"])
    frames = driver.read(0.01)  # without waiting for colour, which is slow in dim light
    device.expose(12000, ["color"])
    assert_unmirrored(cameras, by_kind(frames + driver.read(0.01)))
    assert driver.read(0.001) == []
    driver.close()
    assert device.calls == ["start", "stop", "close"]

    fx, fy, cx, cy = kinect2.LENS.values()
    k1, k2, k3 = kinect2.RADIAL
    K, lens = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.array([k1, k2, 0.001, 0.002, k3])
    seen = cv2.projectPoints(np.array([[-0.9, 0.7, 2]]), np.zeros(3), np.zeros(3), K, lens)[
        0
    ].ravel()
    pixel = cameras["depth"].project(np.array([0.9, 0.7, 2]))[0]
    assert pixel == pytest.approx([511 - seen[0], seen[1]])


def test_a_kinect_v2_on_windows_gives_each_frame_once_with_its_time(monkeypatch):
    for name, module in kinect2.PYKINECT2024.items():
        monkeypatch.setitem(sys.modules, name, module)
    driver = WindowsKinect2("cam", time.perf_counter)
    cameras, runtime = by_kind(driver.open()), kinect2.PyKinectRuntime.newest
    runtime.expose("depth", 9_000_000, expired=True)
    for source, ticks in (("depth", 10**7), ("infrared", 10**7), ("color", 15 * 10**6)):
        runtime.expose(source, ticks)
    assert_unmirrored(cameras, by_kind(driver.read(0.01)))
    assert driver.read(0.001) == []
    driver.close()
    assert runtime.closed


@pytest.mark.parametrize(("stamps_end", "bits"), [(False, 8), (True, 16)])
def test_a_flir_gives_a_linear_mosaic_timed_at_mid_exposure(monkeypatch, stamps_end, bits):
    hardware = spinnaker.Hardware("2", stamps_end)
    sdk = spinnaker.make_sdk([spinnaker.Hardware("1"), hardware])
    monkeypatch.setitem(sys.modules, "PySpin", sdk)
    driver = driver_of(FlirSettings, serial="2", exposure_ms=6, bits=bits)
    (camera,) = driver.open()
    assert camera.image_shape == (12, 16)
    unwanted = ("GammaEnable", "ReverseX", "ReverseY", "OffsetX", "OffsetY", "Gain")
    assert not any(hardware.values[node] for node in unwanted)
    assert driver.read(0.01) == []
    driver.trigger()
    (frame,) = driver.read(0.01)
    assert frame.device_time == pytest.approx(hardware.middle_ns / 1e9, abs=1e-6)
    assert (frame.content == 77).all() and frame.content.itemsize == bits // 8
    assert driver.read_clock() == hardware.now_ns / 1e9
    hardware.incomplete = True
    driver.trigger()
    assert (driver.read(0.01), hardware.unreleased) == ([], 0)
    driver.close()
    assert sdk.state.released and hardware.values["TriggerMode"] == "TriggerMode_Off"


@pytest.mark.parametrize("exposure_ms", [0.001, 5])
def test_spinnaker_is_released_after_a_failure(monkeypatch, exposure_ms):
    hardware = spinnaker.Hardware("1")
    sdk = spinnaker.make_sdk([hardware])
    monkeypatch.setitem(sys.modules, "PySpin", sdk)
    driver, message = driver_of(FlirSettings, exposure_ms=exposure_ms), ""
    try:
        driver.open()
        hardware.unplugged = True
        driver.trigger()
    except PhspdError as error:
        message = str(error)
    driver.close()
    assert ("USB 3 cable" if hardware.unplugged else "exposure_ms") in message
    assert sdk.state.released


def use_event_source(monkeypatch, source):
    monkeypatch.setattr(dv.io.camera, "discover", lambda: [SimpleNamespace(serialNumber="DX1")])
    monkeypatch.setattr(dv.io.camera, "open", {"DX1": source}.get)


def test_the_event_driver_runs_on_the_vendors_library(data, monkeypatch):
    """The library gives a recording the same interface as a camera."""
    use_event_source(monkeypatch, dv.io.MonoCameraRecording(str(data / "events/sample.aedat4")))
    driver, frames = driver_of(InivationSettings), []
    assert [(c.name, c.width, c.height) for c in driver.open()] == [("cam", 320, 240)]
    while sum(len(frame.content) for frame in frames) < 111_954:
        frames += driver.read(0.01)
    assert frames[0].content["t"][0] == 0
    assert frames[-1].device_time == pytest.approx(0.59, abs=0.005)


def test_an_event_cameras_grey_frames_and_its_unplugging(monkeypatch):
    grey = dv.Frame(10**15, np.full((4, 6), 9, np.uint8))
    grey.exposure = timedelta(milliseconds=4)
    frames = [None, grey]
    source = SimpleNamespace(
        getEventResolution=lambda: (6, 4),
        getFrameResolution=lambda: (6, 4),
        isFrameStreamAvailable=lambda: True,
        getNextEventBatch=lambda: None,
        getNextFrame=frames.pop,
        isRunning=lambda: False,
    )
    use_event_source(monkeypatch, source)
    driver = driver_of(InivationSettings)
    assert [camera.name for camera in driver.open()] == ["cam", "cam_gray"]
    (frame,) = driver.read(0.01)
    assert (frame.kind, frame.device_time, frame.content[0, 0]) == ("color", 0.002, 9)
    with pytest.raises(PhspdError, match="USB cable"):
        driver.read(0.01)


@pytest.mark.parametrize(
    ("kind", "module", "remedy"),
    [
        (AzureSettings, "pyk4a", r"phspd\[azure\]"),
        (Kinect2Settings, "pylibfreenect2", r"phspd\[kinect2\]"),
        (InivationSettings, "dv_processing", r"phspd\[events\]"),
        (FlirSettings, "PySpin", "Spinnaker SDK"),
    ],
)
def test_a_missing_sdk_says_how_to_install_it(monkeypatch, kind, module, remedy):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(PhspdError, match=remedy):
        driver_of(kind).open()
