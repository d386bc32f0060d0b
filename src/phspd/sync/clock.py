"""Relating one clock to another: offset and drift from readings that arrive late."""

import time
from collections import deque
from collections.abc import Callable
from typing import Annotated

import msgspec
import numpy as np

Clock = Callable[[], float]
"""Seconds from any origin, never set back."""
Seconds = Annotated[float, msgspec.Meta(ge=-1e11, le=1e11)]
Drift = Annotated[float, msgspec.Meta(ge=-0.01, le=0.01)]

LIKELY_DRIFT = 400e-6
WANDER = 2e-6
"""How far a crystal's rate moves, with temperature, while nobody is measuring it."""
_BINS = 8
_PROMPT_SHARE = {True: 0.15, False: 0.05}
"""The share of readings that count as prompt. Over round trips its delay cancels, so more can."""
_RESOLUTION_S = 5e-6


class ClockFit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A source clock's readings on a target clock."""

    origin: Seconds
    """The source's time at the newest reading."""
    offset: Seconds
    drift: Drift = 0.0
    uncertainty: Seconds = 0.0
    drift_uncertainty: Drift = 0.0

    def to_target(self, source_time: float) -> float:
        return source_time + self.offset + self.drift * (source_time - self.origin)

    def to_source(self, target_time: float) -> float:
        return self.origin + (target_time - self.offset - self.origin) / (1 + self.drift)

    def uncertainty_at(self, source_time: float) -> float:
        return self.uncertainty + self.drift_uncertainty * max(0.0, source_time - self.origin)


class ClockEstimator:
    """Fits a line through the promptest of the recent readings.

    Queues and busy processors only ever add delay, so the promptest readings are the true ones.
    """

    def __init__(self, window: int = 3000):
        self._readings: deque[tuple[float, float, float]] = deque(maxlen=window)

    def __len__(self) -> int:
        return len(self._readings)

    @property
    def span(self) -> float:
        return self._readings[-1][0] - self._readings[0][0] if self._readings else 0.0

    def add(self, source_time: float, latest: float, earliest: float = np.nan) -> None:
        """The source read `source_time` while the target was between `earliest` and `latest`.

        A round trip gives both bounds; a frame's arrival gives only `latest`.
        """
        self._readings.append((source_time, latest - source_time, earliest - source_time))

    def fit(self) -> ClockFit:
        readings = np.array(self._readings)
        bins = min(_BINS, len(readings))
        newest = readings[len(readings) % bins :].reshape(bins, -1, 3)
        origin, base = readings[-1, :2]
        age, high, low = np.moveaxis(newest - [origin, base, base], -1, 0)
        round_trips = bool(np.isfinite(low).all())
        centres, drift, share = age.mean(axis=1), 0.0, _PROMPT_SHARE[round_trips]
        for _ in range(4):
            level = slack = np.quantile(high - drift * age, share, axis=1)
            if round_trips:
                floor = np.quantile(low - drift * age, 1 - share, axis=1)
                level, slack = (level + floor) / 2, (level - floor) / 2
            # A stretch in which even the promptest readings were slow counts for little.
            excess = slack - slack.min()
            sigma = excess + max(np.quantile(excess, 0.3), _RESOLUTION_S)
            design = np.column_stack([np.ones(bins), centres]) / sigma[:, None]
            covariance = np.linalg.inv(design.T @ design + np.diag([0, LIKELY_DRIFT**-2]))
            offset, drift = covariance @ design.T @ ((level + drift * centres) / sigma)
        offset_sigma, drift_sigma = np.sqrt(covariance.diagonal())
        # No exchange of messages can tell how a round trip divides between out and back.
        # Arrivals alone do not show how late the promptest were; the usual lateness bounds it.
        unseen = slack.min() if round_trips else abs(np.median(high - drift * age) - offset)
        return ClockFit(
            origin=float(origin),
            offset=float(base + offset),
            drift=float(np.clip(drift, -0.01, 0.01)),
            uncertainty=float(unseen + 3 * offset_sigma),
            drift_uncertainty=float(3 * drift_sigma + WANDER),
        )


class DeviceClock:
    """Follows a camera's clock on its host's, and starts afresh when the camera's is reset."""

    REFIT_S = 0.5
    JUMP_S = 2.0

    def __init__(self) -> None:
        self._estimator = ClockEstimator()
        self.fit: ClockFit | None = None

    def add(self, device_time: float, latest: float, earliest: float = np.nan) -> ClockFit:
        if self.fit is not None and (
            device_time < self.fit.origin - self.JUMP_S
            or self.fit.to_target(device_time) > latest + self.JUMP_S
        ):
            self._estimator, self.fit = ClockEstimator(), None
        self._estimator.add(device_time, latest, earliest)
        young = len(self._estimator) <= 2 * _BINS
        if self.fit is None or young or device_time > self.fit.origin + self.REFIT_S:
            self.fit = self._estimator.fit()
        return self.fit


class SkewedClock(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """This computer's clock made wrong on purpose, so that a simulation knows the truth."""

    offset_s: Seconds = 0.0
    drift_ppm: Annotated[float, msgspec.Meta(ge=-2000, le=2000)] = 0.0

    def __call__(self) -> float:
        return self.at(time.perf_counter())

    def at(self, true_time: float) -> float:
        return true_time * (1 + self.drift_ppm * 1e-6) + self.offset_s

    def true_time(self, reading: float) -> float:
        return (reading - self.offset_s) / (1 + self.drift_ppm * 1e-6)
