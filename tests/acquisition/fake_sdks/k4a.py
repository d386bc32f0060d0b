"""pyk4a, with the rules that the Azure Kinect SDK documents."""

import time
from dataclasses import dataclass, field
from enum import IntEnum
from types import SimpleNamespace

import numpy as np

JPEG = b"\xff\xd8 the camera's own bytes"
STEPS = {1: (500, 1250, 2500, 10000, 20000, 30000), 2: (500, 1250, 2500, 8330, 16670, 33330)}
ColorResolution = IntEnum(
    "ColorResolution", "OFF RES_720P RES_1080P RES_1440P RES_1536P RES_2160P RES_3072P", start=0
)
DepthMode = IntEnum(
    "DepthMode", "OFF NFOV_2X2BINNED NFOV_UNBINNED WFOV_2X2BINNED WFOV_UNBINNED", start=0
)
FPS = IntEnum("FPS", "FPS_5 FPS_15 FPS_30", start=0)
ImageFormat = IntEnum("ImageFormat", "COLOR_MJPG COLOR_NV12 COLOR_YUY2 COLOR_BGRA32", start=0)
WiredSyncMode = IntEnum("WiredSyncMode", "STANDALONE MASTER SUBORDINATE", start=0)


class K4AException(Exception):
    pass


class K4ATimeoutException(K4AException):
    pass


@dataclass
class Config:
    color_resolution: int = ColorResolution.RES_720P
    color_format: int = ImageFormat.COLOR_BGRA32
    depth_mode: int = DepthMode.NFOV_UNBINNED
    camera_fps: int = FPS.FPS_30
    synchronized_images_only: bool = True
    wired_sync_mode: int = WiredSyncMode.STANDALONE
    subordinate_delay_off_master_usec: int = 0


@dataclass
class Unit:
    serial: str
    jacks: tuple = (False, False)
    plugged: bool = True
    owner: object = None
    captures: list = field(default_factory=list)


def capture(usec, color=True):
    depth = np.full((576, 640), 1500, np.uint16)
    fields = {"depth": depth, "ir": depth // 2}
    fields["color"] = np.frombuffer(JPEG, np.uint8) if color else None
    for key in ("depth", "ir", "color"):
        fields |= {f"{key}_timestamp_usec": usec, f"{key}_system_timestamp_nsec": 5 * 10**9}
    return SimpleNamespace(**fields)


def make_sdk(units, calibration):
    started = []

    class PyK4A:
        def __init__(self, config=None, device_id=0, thread_safe=True):
            assert not thread_safe, "waiting would hold the GIL"
            self.config, self.unit = config, units[device_id]
            self.opened = self.is_running = False
            self.exposure, self.powerline_frequency = None, 2

        def open(self):
            if self.unit.owner is not None or not self.unit.plugged:
                raise K4AException
            self.unit.owner, self.opened = self, True

        def close(self):
            self._opened(None)
            self.unit.owner, self.opened = None, False

        def _opened(self, value):
            if not self.opened:
                raise K4AException
            return value

        serial = property(lambda self: self._opened(self.unit.serial))
        sync_jack_status = property(lambda self: self._opened(self.unit.jacks))
        calibration_raw = property(lambda self: self._opened(calibration))

        def start(self):
            config, (sync_in, sync_out) = self.config, self.sync_jack_status
            assert self.exposure in STEPS[self.powerline_frequency], "exposure must be manual"
            slow = config.depth_mode == DepthMode.WFOV_UNBINNED or config.color_resolution == 6
            delay = config.subordinate_delay_off_master_usec
            allowed = {0: not delay, 1: sync_out and not delay, 2: sync_in}[config.wired_sync_mode]
            if not allowed or (slow and config.camera_fps == FPS.FPS_30):
                raise K4AException
            time.sleep(0.05 if delay else 0)  # so that a master that did not wait would be first
            self.is_running = True
            started.append(self)

        def stop(self):
            if not self.unit.plugged:
                raise K4AException
            self.close()
            self.is_running = False

        def get_capture(self, timeout=-1):
            assert self.is_running
            assert isinstance(timeout, int) and timeout >= 0, "this could wait for ever"
            assert self.config.color_format == ImageFormat.COLOR_MJPG
            if not self.unit.plugged:
                raise K4AException
            if not self.unit.captures:
                time.sleep(timeout / 1000)
                raise K4ATimeoutException
            return self.unit.captures.pop(0)

    count = {"connected_device_count": lambda: len(units)}
    return SimpleNamespace(**globals(), **count, PyK4A=PyK4A, started=started)
