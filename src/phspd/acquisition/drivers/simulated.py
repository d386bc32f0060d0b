"""Cameras without hardware: a test pattern, or a take's frames played forwards and backwards.

They keep time as real ones do: a crystal of their own, a delay before each frame arrives, and a
buffer that overflows when nobody reads it.
"""

import math
import time
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from phspd.acquisition.drivers.base import DeviceSettings, Driver, Frame, Milliseconds
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera, CameraKind
from phspd.storage.events import EVENT, EventFile, make_events
from phspd.storage.opening import open_take
from phspd.storage.recording_codec import encode_frame
from phspd.storage.take import Take
from phspd.sync.clock import Clock, SkewedClock
from phspd.sync.messages import Fps

MAX_CLIP_FRAMES = 60
EXPOSURE_S = 0.008
_Side = Annotated[int, Meta(ge=2, le=4096)]
_Clip = dict[CameraKind, list[np.ndarray | bytes]]


class SimulatedSettings(DeviceSettings, frozen=True, kw_only=True, tag="simulated"):
    kinds: Annotated[tuple[CameraKind, ...], Meta(min_length=1)] = ("depth", "color", "infrared")
    size: tuple[_Side, _Side] = (160, 120)
    take: str = ""
    """A take to replay in place of the pattern: its device of the same name, or of `serial`."""
    sensor_fps: Fps = 30.0
    clock: SkewedClock = SkewedClock()
    """The device's own. It exposes when this reads a multiple of its period."""
    delay_ms: Milliseconds = 20.0
    """The true latency, to which each frame adds an exponential 2 ms."""
    buffer_s: Annotated[float, Meta(gt=0, le=600)] = 0.5
    unplugged_by: str = ""
    """The device is unplugged for as long as this file exists."""

    def driver(self, name: str, clock: Clock) -> Driver:
        return SimulatedDevice(name, clock, self)


def clip_row(true_time: float, clip_fps: float, length: int) -> int:
    """Which of a clip's frames shows at this time. Turning back at each end avoids a jump."""
    turn = max(length - 1, 1)
    return min(length - 1, turn - abs(round(true_time * clip_fps) % (2 * turn) - turn))


class SimulatedDevice(Driver):
    def __init__(self, name: str, clock: Clock, settings: SimulatedSettings):
        super().__init__(name, clock)
        self._settings = settings
        self._exposures: deque[float] = deque()
        self._rng = np.random.default_rng(list(name.encode()))
        self._jitter = 0.0

    def open(self) -> list[Camera]:
        self._require_plugged_in()
        cameras, self._clip, self._clip_fps = (
            self._replay() if self._settings.take else self._test()
        )
        if "polarization" in self._clip:
            self.trigger_lead_s = EXPOSURE_S / 2
        else:
            self.period_s = 1 / self._settings.sensor_fps
        self._number = math.ceil(self._settings.clock() * self._settings.sensor_fps)
        return cameras

    def trigger(self) -> None:
        self._exposures.append(time.perf_counter() + self.trigger_lead_s)

    def read_clock(self) -> float | None:
        return None if self.period_s else self._settings.clock()

    def read(self, timeout_s: float) -> list[Frame]:
        self._require_plugged_in()
        settings, now = self._settings, time.perf_counter()
        if self.period_s and not self._exposures:
            oldest = settings.clock.at(now - settings.buffer_s - settings.delay_ms / 1000)
            self._number = max(self._number + 1, math.ceil(oldest / self.period_s))
            self._exposures.append(settings.clock.true_time(self._number * self.period_s))
        exposed = self._exposures[0] if self._exposures else math.inf
        wait = exposed + settings.delay_ms / 1000 + self._jitter - now
        time.sleep(max(0.0, min(wait, timeout_s)))
        if wait > timeout_s:
            return []
        self._exposures.popleft()
        self._jitter = self._rng.exponential(0.002)
        arrived = self.clock()
        return [self._frame(kind, exposed, arrived) for kind in self._clip]

    def _frame(self, kind: CameraKind, exposed: float, arrived: float) -> Frame:
        clip, device_time = self._clip[kind], self._settings.clock.at(exposed)
        content = clip[clip_row(exposed, self._clip_fps, len(clip))]
        if kind != "event":
            return Frame(kind, content, device_time, arrived, EXPOSURE_S)
        # Each batch is its share of a clip frame's events, spread over the time since the last.
        assert isinstance(content, np.ndarray) and self.period_s
        count = math.ceil(len(content) * min(1, self.period_s * self._clip_fps))
        events = content[:count].copy()
        ages = np.linspace(self.period_s, 0, count + 1)[1:]
        events["t"] = 1e6 * (device_time - ages)
        return Frame(kind, events, device_time, arrived)

    def _require_plugged_in(self) -> None:
        if self._settings.unplugged_by and Path(self._settings.unplugged_by).exists():
            raise PhspdError("The simulated camera is unplugged. Plug it in again.")

    def _test(self) -> tuple[list[Camera], _Clip, float]:
        kinds = dict.fromkeys(self._settings.kinds)
        names = [self.name if len(kinds) == 1 else f"{self.name}_{kind}" for kind in kinds]
        cameras = [
            self._unknown_lens(name, kind, *self._settings.size)
            for name, kind in zip(names, kinds, strict=True)
        ]
        return cameras, {c.kind: [_pattern(c, step) for step in range(16)] for c in cameras}, 30.0

    def _replay(self) -> tuple[list[Camera], _Clip, float]:
        take = open_take(self._settings.take, devices=[self._settings.serial or self.name])
        cameras = {c.kind: c for c in take.rig.cameras if _frames_to_replay(take, c)}
        if not cameras:
            raise PhspdError(f"{take.path} has no frames of this device. Replay another take.")
        clip = {
            k: [_load(take, c, f) for f in _frames_to_replay(take, c)] for k, c in cameras.items()
        }
        old = next(iter(cameras.values())).device
        renamed = [
            replace(c, name=self.name + c.name.removeprefix(old), device=self.name)
            for c in cameras.values()
        ]
        return renamed, clip, take.rig.fps


def _frames_to_replay(take: Take, camera: Camera) -> list[int]:
    frames = take.frames if take.events_file(camera) else take.frames_of(camera)
    return frames[:MAX_CLIP_FRAMES].tolist()


def _load(take: Take, camera: Camera, frame: int) -> np.ndarray | bytes:
    if camera.kind != "event":
        image = take.read(camera, frame)
        return encode_frame(camera, image) if camera.kind == "color" else image
    path = take.events_file(camera)
    if path is None or len(take.frames_of(camera)):
        events = take.read(camera, frame)
    else:
        middle = 1e6 * take.label_times(np.array([frame]))[0]
        events = EventFile(path).read(
            *(round(middle + h * 1e6 / take.rig.fps) for h in (-0.5, 0.5))
        )
    return events if len(events) else np.zeros(1, EVENT)  # no real sensor is ever silent


def _pattern(camera: Camera, step: int) -> np.ndarray | bytes:
    """A ramp that slides sideways."""
    rows, columns = np.indices(camera.image_shape)
    ramp = (rows + columns + 4 * step) % 128 + 64
    if camera.kind == "event":
        y, x = np.nonzero(ramp == 64 + step % 2)
        return make_events(np.zeros(len(x) + 1), np.append(x, 0), np.append(y, 0), np.ones(1))
    if camera.kind == "color":
        return encode_frame(camera, np.dstack([ramp, ramp[::-1], ramp[:, ::-1]]).astype(np.uint8))
    return ramp.astype(np.uint8) if camera.kind == "polarization" else 16 * ramp.astype(np.uint16)
