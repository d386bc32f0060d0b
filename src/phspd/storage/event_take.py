"""One AEDAT4 file as a take."""

from pathlib import Path

import numpy as np

from phspd.geometry.camera import Camera, nominal_intrinsics
from phspd.geometry.rig import Rig
from phspd.storage.events import EventFile
from phspd.storage.rig_lookup import choose_rig
from phspd.storage.take import Take

MAX_FRAMES = 2_000_000


class EventTake(Take):
    """Frame k is the events of the k-th fifteenth of a second, timed from the first event."""

    def __init__(self, path: Path, rig_file: Path | None = None):
        self._file = EventFile(path)
        size = self._file.width, self._file.height
        K = nominal_intrinsics(*size)
        camera = Camera("event", "event", "event", *size, K, has_intrinsics=False)
        recorded = Rig((camera,), calibrated=False)
        super().__init__(path, path.stem, choose_rig(path, recorded, rig_file))
        times = self._file.spans().ravel().tolist()
        self._start = min(times, default=0)
        count = int((max(times) - self._start) * self.rig.fps / 1e6) + 1 if times else 0
        self._count = min(count, MAX_FRAMES)

    def frames_of(self, camera: Camera) -> np.ndarray:
        return np.arange(self._count)

    def timestamps(self, camera: Camera) -> dict[int, float]:
        return {frame: frame / self.rig.fps for frame in range(self._count)}

    def read(self, camera: Camera, frame: int) -> np.ndarray:
        start, stop = (self._start + round(1e6 * k / self.rig.fps) for k in (frame, frame + 1))
        events = self._file.read(start, stop)
        events["t"] -= self._start
        return events

    def events_file(self, camera: Camera) -> Path:
        return self.path
