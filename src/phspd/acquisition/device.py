"""A device's thread: it keeps the camera open and drained, and puts its frames on the host's clock.

Nothing that goes wrong here reaches another device.
"""

import logging
import math
import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress

from phspd.acquisition.drivers.base import DeviceSettings, Driver, Frame
from phspd.acquisition.recorder import ActiveTake, Recorder, TimedFrame
from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.storage.rig_file import rig_to_json
from phspd.sync.clock import Clock, DeviceClock
from phspd.sync.messages import CameraStatus, DeviceStatus
from phspd.sync.ticks import TRIGGER_LATENESS

SILENCE_S = 3.0
FIRST_FRAME_S = 10.0
REOPEN_S = 0.5
READ_S = 0.05
STARTING = "It is starting. Wait a moment."

logger = logging.getLogger(__name__)


class Device:
    def __init__(
        self,
        name: str,
        settings: DeviceSettings,
        clock: Clock,
        fps: float,
        after: Sequence["Device"] = (),
    ):
        """It is first opened once each device in `after` has been."""
        self.name = name
        self.newest: dict[str, TimedFrame] = {}
        self.recorder: Recorder | None = None
        self.tried = threading.Event()
        self._settings, self._clock, self._fps, self._after = settings, clock, fps, after
        self._problem: str | None = STARTING
        self._cameras: list[Camera] = []
        self._period: float | None = None
        self._arrivals: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=30))
        self._grabs: queue.SimpleQueue[tuple[int, list[TimedFrame]]] = queue.SimpleQueue()
        self._last_due = -math.inf
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_open, name=name, daemon=True)
        self._thread.start()

    def record(self, take: ActiveTake) -> None:
        self._grabs = queue.SimpleQueue()
        self.recorder = Recorder(self.name, take)

    def grab(self, tick: int) -> None:
        if self._problem is None:
            self._grabs.put((tick, list(self.newest.values())))

    def close(self) -> None:
        self._closing.set()
        self._thread.join(SILENCE_S)
        if self.recorder is not None:
            self.recorder.stop()
            self.recorder.finished.wait()

    def rate(self, camera: str) -> float:
        times = [t for t in list(self._arrivals[camera]) if t > self._clock() - SILENCE_S]
        return (len(times) - 1) / (times[-1] - times[0]) if len(set(times)) > 1 else 0.0

    def status(self) -> DeviceStatus:
        recorder, newest = self._active_recorder(), self.newest.copy()
        problem = self._problem or (recorder.problem if recorder else None)
        cameras = tuple(self._camera_status(timed, recorder) for timed in newest.values())
        silent = [camera.name for camera in cameras if self._clock() > camera.time + SILENCE_S]
        silent += [camera.name for camera in self._cameras if camera.name not in newest]
        if silent and not problem:
            problem = f"{silent[0]} gives no frames. Check the cable, or restart the node."
        rig = Rig(tuple(self._cameras), self._fps, calibrated=False)
        described = rig_to_json(rig) if self._cameras else None
        return DeviceStatus(self.name, problem, self._period, cameras, described)

    def _camera_status(self, timed: TimedFrame, recorder: Recorder | None) -> CameraStatus:
        name, kept, dropped, skew = timed.camera.name, 0, 0, None
        if recorder and (timed.camera.kind != "infrared" or recorder.take.plan.infrared):
            plan, kept, skew = recorder.take.plan, recorder.kept[name], recorder.skew.get(name)
            # A frame of the last half second may still be on its way to the disk.
            due = min(plan.frames, math.floor((recorder.take.now() - 0.5) * plan.fps))
            dropped = max(0, due - kept, recorder.latest_tick.get(name, -1) + 1 - kept)
        timing = float(timed.time), float(timed.uncertainty), timed.frame.exposure
        return CameraStatus(name, timed.camera.kind, self.rate(name), *timing, kept, dropped, skew)

    def _active_recorder(self) -> Recorder | None:
        recorder = self.recorder
        return None if recorder is None or recorder.finished.is_set() else recorder

    def _keep_open(self) -> None:
        for device in self._after:
            device.tried.wait(FIRST_FRAME_S)
        while not self._closing.is_set():
            driver = self._settings.driver(self.name, self._clock)
            try:
                self._cameras, self._period = driver.open(), driver.period_s
                self.tried.set()
                self._drain(driver)
            except Exception as error:  # an SDK can raise anything, and the take must go on
                self._report(error)
            self.tried.set()
            driver.close()  # only now that the traceback has let go of the SDK's objects
            self._closing.wait(REOPEN_S)

    def _report(self, error: Exception) -> None:
        expected = isinstance(error, PhspdError)
        problem = str(error) if expected else f"Its SDK failed ({error!r}). Check the cable."
        if problem != self._problem:
            logger.warning("%s: %s", self.name, problem)
            if recorder := self._active_recorder():
                recorder.interrupt(problem)
        self._problem = problem

    def _drain(self, driver: Driver) -> None:
        device_clock, deadline = DeviceClock(), self._clock() + FIRST_FRAME_S
        while not self._closing.is_set():
            if driver.period_s is None:
                tick, frames = self._shoot(driver, device_clock)
            else:
                tick, frames = None, driver.read(READ_S)
            timed = [each for f in frames if (each := self._time(f, driver, device_clock))]
            self._deliver(timed, tick)
            if timed:
                deadline = self._clock() + SILENCE_S
                self._problem = None
            elif self._clock() > deadline:
                raise PhspdError("It gives no frames. Check its power, USB and sync cables.")

    def _shoot(self, driver: Driver, device_clock: DeviceClock) -> tuple[int | None, list[Frame]]:
        """Trigger at the next tick or message. Between takes, shots go on for the preview."""
        recorder, tick = self._active_recorder(), None
        take = recorder.take if recorder else None
        period = 1 / (take.plan.fps if take else self._fps)
        if take and take.plan.mode == "paper" and -2 * period < take.now() < take.plan.seconds:
            with suppress(queue.Empty):
                tick, _ = self._grabs.get(timeout=1 + period)
                while not self._grabs.empty():  # their moments have passed
                    tick, _ = self._grabs.get()
            read_until = self._clock() + 2 * driver.trigger_lead_s + period + 0.1
        else:
            due = self._next_tick(take, period, driver.trigger_lead_s) - driver.trigger_lead_s
            self._last_due = due
            time.sleep(max(0.0, due - self._clock()))
            read_until = due + period - 0.002  # a slow frame must not delay the next trigger
        driver.trigger()
        before, device_time, after = self._clock(), driver.read_clock(), self._clock()
        if device_time is not None:
            device_clock.add(device_time, after, before)
        frames = driver.read(max(0.0, read_until - self._clock()))
        while frames and (behind := driver.read(0)):  # the first was an earlier trigger's
            frames += behind
        return tick, frames

    def _next_tick(self, take: ActiveTake | None, period: float, lead: float) -> float:
        """On the host's clock. One that has just passed still counts, if it has had no shot."""
        overdue = self._clock() - (TRIGGER_LATENESS - 0.05) * period
        earliest = max(self._last_due + period / 2, overdue) + lead
        if take is None:
            return math.ceil(earliest / period) * period
        return take.host_time(math.ceil(take.take_time(earliest) / period) * period)

    def _time(self, frame: Frame, driver: Driver, clock: DeviceClock) -> TimedFrame | None:
        camera = next(camera for camera in self._cameras if camera.kind == frame.kind)
        previous = self.newest.get(camera.name)
        if camera.kind != "event" and previous and previous.frame.device_time == frame.device_time:
            return None  # some SDKs hand out their last frame again
        if driver.period_s is None and clock.fit:
            fit, unknown_latency = clock.fit, 0.0
        else:
            measured = self._settings.latency_ms
            latency = driver.typical_latency_s if measured is None else measured / 1000
            fit = clock.add(frame.device_time, frame.host_time - latency)
            unknown_latency = latency if measured is None else 0.0
        uncertainty = fit.uncertainty_at(frame.device_time) + unknown_latency
        return TimedFrame(camera, frame, fit.to_target(frame.device_time), uncertainty)

    def _deliver(self, timed: list[TimedFrame], triggered_for: int | None) -> None:
        for each in timed:
            self.newest[each.camera.name] = each
            self._arrivals[each.camera.name].append(each.time)
        if (recorder := self._active_recorder()) is None:
            return
        recorder.use_cameras(self._cameras, triggered=self._period is None)
        if triggered_for is not None:
            recorder.grab(triggered_for, timed[-1:])
        while self._period is not None and not self._grabs.empty():
            recorder.grab(*self._grabs.get())
        for each in timed:
            recorder.offer(each)
