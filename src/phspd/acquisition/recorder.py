"""One device's part in one take: choose the frames, then pack and write them on another thread."""

import math
import queue
import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phspd.acquisition.drivers.base import Frame
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.storage.events import EVENT
from phspd.storage.mcap_segment import SegmentWriter
from phspd.storage.recording_codec import encode_frame
from phspd.storage.recording_log import Problem
from phspd.sync.clock import Clock, ClockFit
from phspd.sync.messages import Plan
from phspd.sync.ticks import TRIGGER_LATENESS, NearestPicker

BACKLOG_S = 3.0
"""Frames beyond this many seconds' worth are dropped, which bounds a node's memory."""
GRACE_S = 3.0
"""How long after the last tick a silent camera is waited for."""
RETRY_S = 1.0


@dataclass
class ActiveTake:
    """Shared by a node's recorders. The master's updates replace `plan` and `fit`."""

    folder: Path
    plan: Plan
    fit: ClockFit
    clock: Clock

    def take_time(self, host_time: float) -> float:
        return self.fit.to_target(host_time) - self.plan.start

    def host_time(self, take_time: float) -> float:
        return self.fit.to_source(take_time + self.plan.start)

    def now(self) -> float:
        return self.take_time(self.clock())


@dataclass(frozen=True, eq=False)
class TimedFrame:
    camera: Camera
    frame: Frame
    time: float
    """The middle of the exposure on the host's clock."""
    uncertainty: float


@dataclass(frozen=True, eq=False)
class _Kept:
    camera: Camera
    content: np.ndarray | bytes
    times: tuple[float, ...]


class Recorder:
    """Frames are offered from the device's thread; the public attributes can be read from any."""

    def __init__(self, device: str, take: ActiveTake):
        self.take = take
        self.kept: Counter[str] = Counter()
        self.skew: dict[str, float] = {}
        self.latest_tick: dict[str, int] = {}
        self.problem: str | None = None
        self.finished = threading.Event()
        self._device = device
        self._rig = Rig(())
        self._pickers: dict[str, NearestPicker[_Kept]] = {}
        self._events: dict[str, _EventCutter] = {}
        self._grabbed: dict[str, tuple[int, Frame]] = {}
        self._reached: dict[str, float] = {}
        self._queue: queue.SimpleQueue[tuple[int, _Kept] | Problem] = queue.SimpleQueue()
        self._segment: SegmentWriter | None = None
        self._failure: Problem | None = None
        self._retry_at = self._overflowed_at = -math.inf
        self._stopping = False
        threading.Thread(target=self._write_until_done, daemon=True).start()
        threading.Thread(target=self._sync_until_done, daemon=True).start()

    def use_cameras(self, cameras: Iterable[Camera], triggered: bool = False) -> None:
        self._lateness = TRIGGER_LATENESS if triggered else 0.5
        wanted = [c for c in cameras if self.take.plan.infrared or c.kind != "infrared"]
        self._rig = Rig(tuple(wanted), self.take.plan.fps, calibrated=False)

    def offer(self, timed: TimedFrame) -> None:
        """Every frame, in order."""
        if timed.camera not in self._rig.cameras:
            return
        name, plan, kept = timed.camera.name, self.take.plan, self._stamp(timed)
        if timed.camera.kind == "event":
            self._keep(self._events.setdefault(name, _EventCutter(plan.fps)).offer(kept))
        elif plan.mode == "nearest":
            picker = self._pickers.setdefault(name, NearestPicker(plan.fps, self._lateness))
            self._keep(picker.offer(kept.times[0], kept))
        self._reached[name] = kept.times[0]

    def grab(self, tick: int, newest: Iterable[TimedFrame]) -> None:
        """The paper's mode: keep these for this tick, unless an earlier tick has them."""
        for timed in newest:
            last_tick, last_frame = self._grabbed.get(timed.camera.name, (-1, None))
            fresh = tick > last_tick and timed.frame is not last_frame
            if fresh and timed.camera in self._rig.cameras and timed.camera.kind != "event":
                self._grabbed[timed.camera.name] = (tick, timed.frame)
                self._keep([(tick, self._stamp(timed))])

    def interrupt(self, reason: str) -> None:
        """The device has failed: keep what was waiting for a nearer frame, and note why."""
        for picker in self._pickers.values():
            self._keep(picker.settle(self.take.plan.seconds + 1))
        self._queue.put(self._problem_now(reason))

    def stop(self) -> None:
        self._stopping = True

    def _stamp(self, timed: TimedFrame) -> _Kept:
        frame = timed.frame
        uncertainty = timed.uncertainty + self.take.fit.uncertainty_at(timed.time)
        exposure = math.nan if frame.exposure is None else frame.exposure
        moment = self.take.take_time(timed.time)
        times = (moment, uncertainty, frame.device_time, frame.host_time, exposure)
        return _Kept(timed.camera, frame.content, times)

    def _keep(self, chosen: list[tuple[int, _Kept]]) -> None:
        plan = self.take.plan
        for tick, kept in chosen:
            if not 0 <= tick < plan.frames or self.finished.is_set():
                continue
            if self._queue.qsize() < BACKLOG_S * plan.fps * len(self._rig.cameras):
                self._queue.put((tick, kept))
            elif time.monotonic() > self._overflowed_at + RETRY_S:
                self._overflowed_at = time.monotonic()
                reason = "The disk or processor cannot keep up. Run `phspd doctor`."
                self._queue.put(Problem(self._device, tick, reason))

    def _problem_now(self, reason: str) -> Problem:
        return Problem(self._device, round(self.take.now() * self.take.plan.fps), reason)

    def _is_over(self) -> bool:
        plan = self.take.plan
        # A message of the paper's mode can come a little after its tick.
        end = plan.seconds + (0.5 if plan.mode == "paper" else 0)
        reached = [self._reached.get(camera.name, -math.inf) for camera in self._rig.cameras]
        passed = min(reached, default=-math.inf) > end
        return self._stopping or passed or self.take.now() > end + GRACE_S

    def _write_until_done(self) -> None:
        try:
            while not (self._is_over() and self._queue.empty()):
                try:
                    self._write(self._queue.get(timeout=0.1))
                except queue.Empty:
                    continue
                except Exception as error:  # whatever one frame does, the rest must be tried
                    self._fail(error)
            if self._segment is not None:
                self._segment.close()
        except OSError as error:
            self._fail(error)
        finally:
            self.finished.set()

    def _write(self, item: tuple[int, _Kept] | Problem) -> None:
        if self._segment is None:
            if time.monotonic() < self._retry_at or not self._rig.cameras:
                return
            self._segment = SegmentWriter(self.take.folder, self.take.plan, self._rig)
            if self._failure is not None:
                self._segment.note(self._failure)
        if isinstance(item, Problem):
            self._segment.note(item)
            return
        tick, kept = item
        name = kept.camera.name
        self._segment.write(name, tick, kept.times, encode_frame(kept.camera, kept.content))
        self.kept[name] += 1
        self.latest_tick[name] = tick
        self.skew[name] = kept.times[0] - tick / self.take.plan.fps
        self.problem = self._failure = None

    def _fail(self, error: Exception) -> None:
        """Give the file up, and try a new one shortly: space may have been freed."""
        cause = f"{error.strerror}. Free some space" if isinstance(error, OSError) else repr(error)
        self.problem = f"Cannot write to {self.take.folder}: {cause}."
        self._failure = self._failure or self._problem_now(self.problem)
        self._retry_at = time.monotonic() + RETRY_S
        if self._segment is not None:
            self._segment.abandon()
        self._segment = None

    def _sync_until_done(self) -> None:
        while not self.finished.wait(0.5):
            if (segment := self._segment) is not None:
                segment.sync()


class _EventCutter:
    """Moves events to the take's clock, and cuts the stream at each tick."""

    def __init__(self, fps: float):
        self._fps = fps
        self._tick = -1
        self._held: list[np.ndarray] = []
        self._latest_us = -(2**62)

    def offer(self, batch: _Kept) -> list[tuple[int, _Kept]]:
        assert isinstance(batch.content, np.ndarray)
        moment, uncertainty, device_time, *rest = batch.times
        events = batch.content.copy()
        # A new estimate of the clocks must not send time backwards.
        t = np.maximum(events["t"] + round(1e6 * (moment - device_time)), self._latest_us)
        events["t"], self._latest_us = t, int(t[-1])
        first, last = (math.floor(each * self._fps / 1e6) for each in (t[0], t[-1]))
        if last < 0:
            return []
        ticks = np.arange(max(first, 0), last + 1)
        starts = np.searchsorted(t, ticks * 1e6 / self._fps)
        complete = []
        for tick, part in zip(ticks.tolist(), np.split(events, starts)[1:], strict=True):
            if tick > self._tick and self._held:
                start = self._tick / self._fps
                times = (start, uncertainty, device_time - (moment - start), *rest)
                held = np.concatenate(self._held, dtype=EVENT)
                complete.append((self._tick, _Kept(batch.camera, held, times)))
                self._held = []
            self._tick = max(tick, self._tick)
            self._held.append(part)
        return complete
