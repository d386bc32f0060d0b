"""iniVation's event cameras, through dv-processing. A DAVIS also gives grey frames."""

import time

from phspd.acquisition.drivers.base import DeviceSettings, Driver, Frame, choose_serial, sdk_errors
from phspd.errors import PhspdError, import_extra
from phspd.geometry.camera import Camera
from phspd.storage.events import make_events
from phspd.sync.clock import Clock

_POLL_S = 0.001


class InivationSettings(DeviceSettings, frozen=True, kw_only=True, tag="inivation"):
    def driver(self, name: str, clock: Clock) -> Driver:
        return Inivation(name, clock, self.serial)


class Inivation(Driver):
    typical_latency_s = 0.002
    period_s = 0.01  # of its batches

    def __init__(self, name: str, clock: Clock, serial: str):
        super().__init__(name, clock)
        self._serial = serial
        self._origin_us: int | None = None

    def open(self) -> list[Camera]:
        sdk = import_extra("dv_processing", "events").io.camera
        with sdk_errors(RuntimeError, "The event camera did not start", "Check its udev rules"):
            serials = [descriptor.serialNumber for descriptor in sdk.discover()]
            self._camera = sdk.open(choose_serial(self._serial, serials, "iniVation camera"))
        self._cleanup.callback(delattr, self, "_camera")  # it closes with its last reference
        cameras = [self._unknown_lens(self.name, "event", *self._camera.getEventResolution())]
        self._has_frames = self._camera.isFrameStreamAvailable()
        if self._has_frames:
            size = self._camera.getFrameResolution()
            cameras.append(self._unknown_lens(f"{self.name}_gray", "color", *size))
        return cameras

    def read(self, timeout_s: float) -> list[Frame]:
        deadline = self.clock() + timeout_s
        with sdk_errors(RuntimeError, "The event camera stopped", "Check its USB cable"):
            while not (frames := self._next_events() + self._next_image()):
                if not self._camera.isRunning():
                    raise PhspdError("The event camera stopped. Check its USB cable.")
                if self.clock() >= deadline:
                    break
                time.sleep(_POLL_S)
        return frames

    def _next_events(self) -> list[Frame]:
        batch = self._camera.getNextEventBatch()
        arrived = self.clock()
        if batch is None or batch.isEmpty():
            return []
        raw = batch.numpy()
        t = raw["timestamp"] - self._origin(int(raw["timestamp"][0]))
        events = make_events(t, raw["x"], raw["y"], raw["polarity"])
        return [Frame("event", events, t[-1] / 1e6, arrived)]

    def _next_image(self) -> list[Frame]:
        frame = self._camera.getNextFrame() if self._has_frames else None
        if frame is None:
            return []
        exposure = frame.exposure.total_seconds()
        middle = (frame.timestamp - self._origin(frame.timestamp)) / 1e6 + exposure / 2
        image = frame.image if frame.image.ndim == 2 else frame.image[..., ::-1]
        return [Frame("color", image.copy(), middle, self.clock(), exposure)]

    def _origin(self, timestamp_us: int) -> int:
        """Timestamps count from 1970, which would leave a float of seconds too few digits."""
        if self._origin_us is None:
            self._origin_us = timestamp_us
        return self._origin_us
