"""When each device really exposes each frame, and what its timestamps say."""

from dataclasses import dataclass

import numpy as np

from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.simulation.depth_sensor import AZURE_KINECT, depth_sensor_of
from phspd.simulation.settings import StudioSettings

FREE_RUNNING_FPS = 30.0
_DRIFT = 150e-6
_REQUEST_JITTER_S = 0.001
_STAMP_JITTER_S = 0.0004
_STAMP_OFFSET_S = 0.0005
_AZURE_STAGGER_S = 160e-6


@dataclass(frozen=True, eq=False)
class Exposures:
    """One device's (T,) frames."""

    true_times: np.ndarray
    recorded_times: np.ndarray
    delivered: np.ndarray


def schedule(rig: Rig, frames: int, settings: StudioSettings) -> dict[str, Exposures]:
    """By device. A polarization camera fires on the trigger; the rest give their latest frame.

    Azure Kinects are wired together, so they share a clock.
    """
    triggers = np.arange(frames) / rig.fps
    period = 1 / max(FREE_RUNNING_FPS, rig.fps)
    triggered = {camera.device for camera in rig.of_kind("polarization")}
    wired = [c.device for c in rig.of_kind("depth") if depth_sensor_of(c) is AZURE_KINECT]
    exposures = {}
    for device in rig.devices:
        if settings.in_step or device in triggered:
            exposures[device] = Exposures(triggers, triggers, np.ones(frames, bool))
            continue
        clock = settings.rng("clock", wired[0] if device in wired else device)
        tick, phase = period * (1 + clock.normal(0, _DRIFT)), clock.uniform(0, period)
        asked = triggers - np.abs(clock.normal(0, _REQUEST_JITTER_S, frames))
        times = np.floor((asked - phase) / tick) * tick + phase
        if device in wired:
            times -= wired.index(device) * _AZURE_STAGGER_S
        stamps = settings.rng("stamps", device)
        error = stamps.normal(0, _STAMP_OFFSET_S) + stamps.normal(0, _STAMP_JITTER_S, frames)
        fresh = np.diff(times, prepend=-np.inf) > 0
        kept = settings.rng("drops", device).random(frames) >= settings.drop_rate
        exposures[device] = Exposures(
            times, times + error * period * FREE_RUNNING_FPS, fresh & kept
        )
    return exposures


def label_times(rig: Rig, exposures: dict[str, Exposures], timestamps: bool) -> np.ndarray:
    """When labels hold: at the polarization camera's timestamp, else at the depth cameras' mean."""

    def mean_time(cameras: tuple[Camera, ...]) -> np.ndarray:
        views = [exposures[camera.device] for camera in cameras]
        times = np.array([e.recorded_times if timestamps else e.true_times for e in views])
        delivered = np.array([e.delivered for e in views])
        return np.average(times, axis=0, weights=delivered | ~delivered.any(axis=0))

    polarization = rig.of_kind("polarization") if timestamps else ()
    return mean_time(polarization or rig.of_kind("depth") or rig.of_kind("color") or rig.cameras)
