"""One recording of a rig, whatever its layout on disk."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig


class Take(ABC):
    """Open one with `phspd.storage.opening.open_take`. Reading is safe from several threads."""

    def __init__(self, path: Path, name: str, rig: Rig, metadata: dict[str, Any] | None = None):
        self.path = path
        self.name = name
        self.rig = rig
        self.metadata = metadata or {}
        """Any of: subject, group, repetition, notes, and status (complete, aborted, replaced)."""

    @abstractmethod
    def frames_of(self, camera: Camera) -> np.ndarray:
        """The sorted numbers of the frames that this camera has."""

    @abstractmethod
    def read(self, camera: Camera, frame: int) -> np.ndarray:
        """The image as stored, unmirrored.

        Depth and infrared are (H, W) counts; colour is (H, W, 3) RGB or (H, W) grey; polarization
        is a (2H, 2W) mosaic. Raises `UnreadableFrameError`, naming the file.
        """

    @abstractmethod
    def timestamps(self, camera: Camera) -> dict[int, float]:
        """Recorded seconds by frame, on the take's one clock; empty where none were recorded."""

    def keypoint_files(self, camera: Camera) -> dict[int, Path]:
        """OpenPose files by frame."""
        return {}

    def assumed_lag(self, camera: Camera) -> float:
        """Seconds by which a frame with no timestamp precedes the label's time."""
        return 0.0

    @cached_property
    def frames(self) -> np.ndarray:
        """The sorted numbers of the frames that any camera has."""
        each = [self.frames_of(camera) for camera in self.rig.cameras]
        return np.unique(np.concatenate([np.zeros(0, np.int64), *each])).astype(np.int64)

    def depth(self, camera: Camera, frame: int) -> np.ndarray:
        """(H, W) float32 z-depth in metres with the camera's bias removed; 0 is no reading."""
        counts = self.read(camera, frame)
        metres = counts * np.float32(camera.depth_unit)
        if camera.depth_bias:
            np.subtract(metres, np.float32(camera.depth_bias), out=metres, where=counts > 0)
        return metres

    def label_times(self, frames: np.ndarray) -> np.ndarray:
        """The polarization camera's time, else the depth cameras' mean, else the frame rate's."""
        times = np.full(len(frames), np.nan)
        for kind in ("polarization", "depth", "color"):
            recorded = np.array([self._recorded(c, frames) for c in self.rig.of_kind(kind)])
            if recorded.size:
                counts = np.isfinite(recorded).sum(axis=0)
                fill = np.isnan(times) & (counts > 0)
                times[fill] = np.nansum(recorded, axis=0)[fill] / counts[fill]
        nominal = frames / self.rig.fps
        known = np.isfinite(times)
        if not known.any():
            return nominal
        return nominal + np.interp(frames, frames[known], (times - nominal)[known])

    def view_times(self, camera: Camera, frames: np.ndarray) -> np.ndarray:
        """When this camera saw each frame, on the clock of `label_times`."""
        recorded = self._recorded(camera, frames)
        assumed = self.label_times(frames) - self.assumed_lag(camera)
        return np.where(np.isfinite(recorded), recorded, assumed)

    def _recorded(self, camera: Camera, frames: np.ndarray) -> np.ndarray:
        stamps = self.timestamps(camera)
        return np.array([stamps.get(frame, np.nan) for frame in frames.tolist()], dtype=float)
