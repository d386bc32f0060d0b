"""The recorder's MCAP files as a take: a collected folder, a node's own folder, or one file."""

from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import zstandard

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.storage.folder_take import TakeWithKeypoints
from phspd.storage.frame_files import RECORDING_LOG, child, files_with_suffix
from phspd.storage.mcap_segment import ENTRY, Segment, read_frame_data, read_segment
from phspd.storage.recording_codec import decode_frame
from phspd.storage.recording_log import read_log
from phspd.storage.rig_file import rig_from_json
from phspd.storage.rig_lookup import choose_recorded_rig
from phspd.storage.take import Gap, conform_image
from phspd.storage.take_metadata import METADATA_FILE, read_metadata

NOTICE_S = 5.0
"""The longest that a fault goes unnoticed after its first lost frame."""


class RecordingTake(TakeWithKeypoints):
    """Frame k is each camera's frame nearest tick k. An event camera's frame k is its events from
    tick k to the next."""

    def __init__(self, path: Path, rig_file: Path | None = None):
        self.log = read_log(path) if (path / RECORDING_LOG).is_file() else None
        files = files_with_suffix(path, ".mcap") if path.is_dir() else [path]
        files += self._uncollected_files({file.name for file in files})
        self._segments = [segment for file in files if (segment := read_segment(file))]
        if self.log is None and not self._segments:
            raise PhspdError(f"{path} holds no frames: its node stopped before the first.")
        self.plan = self.log.plan if self.log else self._segments[0].plan
        for segment in self._segments:
            if segment.plan.take != self.plan.take:
                raise PhspdError(f"{segment.path} is from another take. Move it out of {path}.")
        metadata = self.plan.about | read_metadata(child(path, METADATA_FILE))
        self._absent = self._absent_devices()
        if self._absent:
            metadata["uncollected"] = ", ".join(dict.fromkeys(self._absent.values()))
        recorded = self._recorded_rig(path)
        configured = chain(*self.log.hosts.values()) if self.log else ()
        self._never_opened = [device for device in configured if device not in recorded.devices]
        rig = choose_recorded_rig(path, recorded, rig_file)
        super().__init__(path, path.resolve().name if path.is_dir() else path.stem, rig, metadata)
        self._indexes = {c.name: self._index(c.name) for c in recorded.cameras}

    @cached_property
    def frames(self) -> np.ndarray:
        """Every tick, so that one which no camera recorded still counts as missing."""
        if self.log is not None:
            return np.arange(self.plan.frames)
        # Only the master knows whether the take was stopped early.
        return np.arange(super().frames.max(initial=-1) + 1)

    def entries(self, camera: Camera) -> np.ndarray:
        """By frame: `frame`, `time`, `uncertainty`, `device_time`, `host_time` and `exposure`."""
        return self._indexes[camera.name][0]

    def frames_of(self, camera: Camera) -> np.ndarray:
        return self.entries(camera)["frame"].astype(np.int64)

    def timestamps(self, camera: Camera) -> dict[int, float]:
        entries = self.entries(camera)
        return dict(zip(entries["frame"].tolist(), entries["time"].tolist(), strict=True))

    def read(self, camera: Camera, frame: int) -> np.ndarray:
        path, entry = self._locate(camera, frame)
        source = f"{path}, frame {frame} of {camera.name},"
        try:
            content = decode_frame(camera, read_frame_data(path, entry), source)
        except (OSError, ValueError, zstandard.ZstdError) as error:
            raise UnreadableFrameError(
                f"{source} is damaged ({error}). Restore the file with `phspd collect --verify`."
            ) from error
        return content if camera.kind == "event" else conform_image(content, camera, source)

    def encoded_image(self, camera: Camera, frame: int) -> tuple[bytes, bool] | None:
        if camera.kind != "color":
            return None
        return bytes(read_frame_data(*self._locate(camera, frame))), False

    def gaps(self) -> list[Gap]:
        found = []
        for camera in self.rig.cameras:
            bounds = np.concatenate([[-1], self.frames_of(camera), [len(self.frames)]])
            for before in np.flatnonzero(np.diff(bounds) > 1):
                frames = range(bounds[before] + 1, bounds[before + 1])
                found.append(Gap(camera.name, frames, self._reason(camera.device, frames)))
        everything = range(len(self.frames))
        for device in self._never_opened if everything else []:
            found.append(Gap(device, everything, self._reason(device, everything)))
        return found

    def _locate(self, camera: Camera, frame: int) -> tuple[Path, np.ndarray]:
        entries, files = self._indexes[camera.name]
        row = int(np.searchsorted(entries["frame"], frame))
        if row == len(entries) or entries["frame"][row] != frame:
            raise UnreadableFrameError(f"{self.path} has no frame {frame} of {camera.name}.")
        return self._segments[files[row]].path, entries[row]

    def _reason(self, device: str, frames: range) -> str:
        if device in self._absent:
            return f"Still on host '{self._absent[device]}'. Run `phspd collect`."
        reach = NOTICE_S * self.plan.fps
        by_node = [problem for segment in self._segments for problem in segment.problems]
        near = [
            problem
            for problem in by_node + (self.log.problems if self.log else [])
            if problem.device == device and frames[0] - reach < problem.frame < frames[-1] + reach
        ]
        if not near:
            return "No frame came near the tick. Run `phspd doctor`."
        return min(near, key=lambda problem: abs(problem.frame - frames[0])).reason

    def _absent_devices(self) -> dict[str, str]:
        """The host of each device whose files have been neither collected nor copied by hand."""
        if self.log is None:
            return {}
        here = {device for segment in self._segments for device in segment.rig.devices}
        waiting = [(d, host) for host in self.log.uncollected for d in self.log.hosts.get(host, [])]
        return {device: host for device, host in waiting if device not in here}

    def _uncollected_files(self, collected: set[str]) -> list[Path]:
        folders = self.log.local_folders if self.log else {}
        waiting = [
            Path(f) for host, f in folders.items() if self.log and host in self.log.uncollected
        ]
        files = [file for folder in waiting for file in files_with_suffix(folder, ".mcap")]
        return [file for file in files if file.name not in collected]

    def _recorded_rig(self, path: Path) -> Rig:
        logged = self.log.rigs.values() if self.log else []
        rigs = [rig_from_json(rig, path / RECORDING_LOG) for rig in logged]
        cameras = {c.name: c for rig in rigs + [s.rig for s in self._segments] for c in rig.cameras}
        kept = [c for c in cameras.values() if self.plan.infrared or c.kind != "infrared"]
        return Rig(tuple(kept), self.plan.fps, calibrated=False)

    def _index(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A camera's entries in order of frame, and the number of the segment that holds each."""
        parts = [_entries_of(segment, name) for segment in self._segments]
        entries = np.concatenate([np.zeros(0, ENTRY), *parts])
        files = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        frames, rows = np.unique(entries["frame"], return_index=True)
        rows = rows[(frames < self.plan.frames) & np.isfinite(entries["time"][rows])]
        return entries[rows], files[rows]


def _entries_of(segment: Segment, name: str) -> np.ndarray:
    numbers = [number for number, c in enumerate(segment.rig.cameras) if c.name == name]
    return segment.entries[np.isin(segment.entries["camera"], numbers)]
