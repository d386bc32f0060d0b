"""A folder with one video for each camera, read as a take."""

import threading
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera, nominal_intrinsics
from phspd.geometry.rig import Rig
from phspd.storage.folder_take import kind_and_device
from phspd.storage.frame_files import TIMESTAMPS_FILE, child, visible_names
from phspd.storage.tables import read_table
from phspd.storage.take import Take, conform_image

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mts", ".wmv")


def find_videos(folder: Path) -> dict[str, Path]:
    """Videos by camera: each named after its camera, or alone in a folder that is."""
    videos: dict[str, Path] = {}
    for path in _videos_in(folder):
        if videos.setdefault(path.stem, path) != path:
            raise PhspdError(f"{folder} has two videos of {path.stem}. Keep one.")
    within = {name: _videos_in(folder / name) for name in sorted(visible_names(folder))}
    return videos or {name: paths[0] for name, paths in within.items() if len(paths) == 1}


class VideoTake(Take):
    """Grey images, quickest in order. Videos are taken to start together."""

    def __init__(self, folder: Path, videos: dict[str, Path]):
        self._videos = {name: _Video(path) for name, path in videos.items()}
        fps = min(video.fps for video in self._videos.values())
        cameras = tuple(_camera(name, video) for name, video in self._videos.items())
        super().__init__(folder, folder.resolve().name, Rig(cameras, fps, calibrated=False))
        listed = _read_caliscope_times(child(folder, TIMESTAMPS_FILE), self._videos)
        self._times: dict[str, dict[int, float]] = {}
        self._positions: dict[str, dict[int, int]] = {}
        for name, video in self._videos.items():
            frames, times = listed.get(name) or (np.round(video.times * fps), video.times)
            # Of a faster camera's images, the last written for a frame is the nearest to it.
            order = np.argsort(-np.abs(times - frames / fps)).tolist()
            self._positions[name] = {int(frames[position]): position for position in order}
            self._times[name] = {f: float(times[p]) for f, p in self._positions[name].items()}

    def frames_of(self, camera: Camera) -> np.ndarray:
        return np.array(sorted(self._positions[camera.name]), np.int64)

    def timestamps(self, camera: Camera) -> dict[int, float]:
        return self._times[camera.name]

    def read(self, camera: Camera, frame: int) -> np.ndarray:
        video, positions = self._videos[camera.name], self._positions[camera.name]
        if frame not in positions:
            raise UnreadableFrameError(f"{video.path} has no frame {frame}.")
        return conform_image(video.image(positions[frame]), camera, video.path)


class _Video:
    def __init__(self, path: Path):
        self.path = path
        self._lock = threading.Lock()
        self._decoded: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._position: int | None = None
        try:
            with av.open(path) as container:
                stream = container.streams.video[0]
                self.fps = float(stream.guessed_rate or stream.average_rate or 30)
                packets = (p for p in container.demux(stream) if p.size and not p.is_discard)
                stamps = np.sort(np.array([packet.pts for packet in packets], dtype=float))
                tick = float(stream.time_base or 0)
            self.times = (stamps - stamps[0]) * tick
        except (av.FFmpegError, IndexError) as error:
            raise PhspdError(
                f"{path} is damaged or is not a video. Restore or remove it."
            ) from error
        if not np.isfinite(self.times).all():
            self.times = np.arange(len(stamps)) / self.fps

    def image(self, position: int) -> np.ndarray:
        with self._lock:
            if self._position is None or position <= self._position:
                self._decoded = self._decode()
            self._position = position
            for index, frame in self._decoded:
                if index == position:
                    # Phones store portrait video on its side, with a turn for players to apply.
                    upright = np.rot90(frame.to_ndarray(format="gray"), frame.rotation // 90)
                    return np.ascontiguousarray(upright)
        raise UnreadableFrameError(f"{self.path} is damaged at image {position}. Restore it.")

    def _decode(self) -> Iterator[tuple[int, av.VideoFrame]]:
        with av.open(self.path) as container:
            try:
                yield from enumerate(container.decode(video=0))
            except av.FFmpegError:
                return  # later images could no longer be counted; `image` reports them


def _videos_in(folder: Path) -> list[Path]:
    paths = (folder / name for name in sorted(visible_names(folder)))
    return [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()]


def _camera(name: str, video: _Video) -> Camera:
    kind, device = kind_and_device(name)
    if kind == "depth":
        raise PhspdError(
            f"{video.path}: a video cannot hold depth. Give each camera a folder of PNGs."
        )
    height, width = (side // (2 if kind == "polarization" else 1) for side in video.image(0).shape)
    K = nominal_intrinsics(width, height)
    return Camera(name, kind, device, width, height, K, has_intrinsics=False)


def _read_caliscope_times(
    path: Path, videos: dict[str, _Video]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Frame numbers and times of each video's images, if the table describes these videos."""
    if not path.is_file():
        return {}
    rows: dict[str, list[tuple[float, int]]] = {}
    for row in read_table(path, ("sync_index", "cam_id", "frame_time")):
        entry = row.number("frame_time"), row.integer("sync_index")
        rows.setdefault(f"cam_{row.integer('cam_id')}", []).append(entry)
    # Videos that were trimmed or renamed since have only their own times to go by.
    if any(len(rows.get(name, ())) != len(video.times) for name, video in videos.items()):
        return {}
    tables = {name: np.array(sorted(rows[name])) for name in videos}
    first = min(table[:, 1].min() for table in tables.values())
    return {name: (table[:, 1] - first, table[:, 0]) for name, table in tables.items()}
