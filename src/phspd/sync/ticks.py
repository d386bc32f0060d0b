"""Choosing a free-running camera's frames by time. Tick k of a take is at k / fps seconds."""

import math
from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

TRIGGER_LATENESS = 0.85
"""A trigger is never early, and a late shot with its true time is worth more than a gap."""

Item = TypeVar("Item")


class NearestPicker(Generic[Item]):
    """Gives each tick the nearest frame in its period, and no frame to two ticks."""

    def __init__(self, fps: float, lateness: float = 0.5):
        """`lateness` is the share of that period which lies after the tick."""
        self._fps, self._earliness = fps, 1 - lateness
        self._next_tick = 0
        self._early: tuple[int, float, Item] | None = None

    def offer(self, time: float, item: Item) -> list[tuple[int, Item]]:
        """Take frames in order of time; return the ticks that are now settled."""
        position = time * self._fps
        tick = self._tick_of(time)
        settled = self.settle(time)
        if tick < self._next_tick:
            return settled
        if self._early is None or abs(position - tick) < self._early[1]:
            self._early = (tick, abs(position - tick), item)
        return settled + (self._release() if position >= tick else [])

    def settle(self, time: float) -> list[tuple[int, Item]]:
        """No frame from before `time` is still to come."""
        if self._early is not None and self._tick_of(time) > self._early[0]:
            return self._release()
        return []

    def _tick_of(self, time: float) -> int:
        return math.floor(time * self._fps + self._earliness)

    def _release(self) -> list[tuple[int, Item]]:
        assert self._early is not None
        (tick, _, item), self._early = self._early, None
        self._next_tick = tick + 1
        return [(tick, item)]


def aligned_start(earliest: float, fps: float, rhythms: Sequence[tuple[float, float]]) -> float:
    """A time for tick 0 that puts the ticks as near as can be to the cameras' own exposures.

    Each rhythm is the time of one of a free-running camera's frames, and its period.
    """
    start = math.ceil(earliest * fps + 0.5) / fps
    if not rhythms:
        return start
    times, periods = np.transpose(rhythms)
    candidates = start + np.linspace(-0.5, 0.5, 201) * min(periods.max(), 1 / fps)
    offsets = (times - candidates[:, None] + periods / 2) % periods - periods / 2
    return float(candidates[np.abs(offsets).max(axis=1).argmin()])
