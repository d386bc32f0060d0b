"""Azure Kinect MKVs as a take: one file, or a folder with one file from each wired device."""

from pathlib import Path

import numpy as np

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.geometry.camera import Camera, CameraKind
from phspd.geometry.rig import Rig
from phspd.storage.azure_mkv import AzureMkv, OtherVideoError
from phspd.storage.folder_take import TakeWithKeypoints
from phspd.storage.frame_files import child, files_with_suffix
from phspd.storage.rig_lookup import choose_recorded_rig
from phspd.storage.take import conform_image
from phspd.storage.take_metadata import METADATA_FILE, read_metadata

MAX_ORIGIN_ERROR_S = 0.002


def azure_takes(folder: Path) -> list[Path]:
    """The folder itself if its MKVs are one wired chain's; else each Azure Kinect MKV in it."""
    files, damaged = _azure_files(folder)
    modes = [file.sync_mode for file in files]
    chained = "STANDALONE" not in modes and modes.count("MASTER") <= 1
    if len(files) > 1 and chained and len({file.serial for file in files}) == len(files):
        return [folder]
    return sorted([file.path for file in files] + list(damaged))


def is_azure_take(path: Path) -> bool:
    return azure_takes(path) == [path] if path.is_dir() else path.suffix.lower() == ".mkv"


class AzureTake(TakeWithKeypoints):
    """Frames are numbered by time, so that a dropped frame is a gap and not a shift."""

    def __init__(self, path: Path, rig_file: Path | None = None):
        files, damaged = _azure_files(path) if path.is_dir() else ([AzureMkv(path)], {})
        if damaged:
            raise next(iter(damaged.values()))
        files.sort(key=lambda file: file.sync_mode != "MASTER")
        if len({file.fps for file in files}) > 1:
            raise PhspdError(f"The MKVs in {path} differ in frame rate. Keep one take a folder.")
        self._files = {camera.name: file for file in files for camera in file.cameras}
        cameras = tuple(camera for file in files for camera in file.cameras)
        recorded = Rig(cameras, files[0].fps, calibrated=len(files) == 1)
        super().__init__(
            path,
            path.resolve().name if path.is_dir() else path.stem,
            choose_recorded_rig(path, recorded, rig_file),
            read_metadata(child(path, METADATA_FILE)),
        )
        self._rows, self._times = _pair_by_time(files)

    def frames_of(self, camera: Camera) -> np.ndarray:
        return np.fromiter(self._rows[camera.name], np.int64)

    def timestamps(self, camera: Camera) -> dict[int, float]:
        return self._times[camera.name]

    def read(self, camera: Camera, frame: int) -> np.ndarray:
        file, row = self._files[camera.name], self._rows[camera.name].get(frame)
        if row is None:
            raise UnreadableFrameError(f"{file.path} has no frame {frame} of {camera.name}.")
        source = f"{file.path}, frame {frame} of {camera.name},"
        image = file.read(camera, file.packets[camera.kind][row], source)
        return conform_image(image, camera, source)

    def encoded_image(self, camera: Camera, frame: int) -> tuple[bytes, bool] | None:
        file, row = self._files[camera.name], self._rows[camera.name][frame]
        content = file.jpeg(file.packets["color"][row]) if camera.kind == "color" else None
        return None if content is None else (content, False)


def _azure_files(folder: Path) -> tuple[list[AzureMkv], dict[Path, PhspdError]]:
    files, damaged = [], {}
    for path in files_with_suffix(folder, ".mkv"):
        try:
            files.append(AzureMkv(path))
        except OtherVideoError:
            continue
        except PhspdError as error:
            damaged[path] = error
    return files, damaged


def _pair_by_time(
    files: list[AzureMkv],
) -> tuple[dict[str, dict[int, int]], dict[str, dict[int, float]]]:
    """For each camera, by frame: its packet's row, and its time on the first file's clock."""
    fps = files[0].fps
    pulses = [np.sort(np.concatenate([_pulses(f, kind) for kind in f.packets])) for f in files]
    for file, times in zip(files, pulses, strict=True):
        if not len(times):
            raise PhspdError(f"{file.path} holds no frames. Record again, or move it away.")
    origin = pulses[0][0]
    numbers = [_number(file, times, origin) for file, times in zip(files, pulses, strict=True)]
    first = min(each[0] for each in numbers)
    rows, recorded = {}, {}
    for file, times, frames in zip(files, pulses, numbers, strict=True):
        for camera in file.cameras:
            own = _pulses(file, camera.kind)
            frame = frames[np.searchsorted(times, own)]
            if (
                file is not files[0]
            ):  # the same pulse, which each crystal times a little differently
                own = frame / fps + np.interp(frame, numbers[0], pulses[0] - numbers[0] / fps)
            keys = (frame - first).tolist()
            seconds = own + _delay(file, camera.kind) - origin - first / fps
            rows[camera.name] = dict(zip(keys, range(len(keys)), strict=True))
            recorded[camera.name] = dict(zip(keys, seconds.tolist(), strict=True))
    return rows, recorded


def _number(file: AzureMkv, pulses: np.ndarray, origin: float) -> np.ndarray:
    """Frame numbers, counted step by step so that drift does not add up."""
    periods = np.diff(pulses, prepend=origin) * file.fps
    if (error := abs(periods[0] - round(periods[0])) / file.fps) > MAX_ORIGIN_ERROR_S:
        raise PhspdError(
            f"{file.path} is {1000 * error:.0f} ms out of step with the other devices, so its "
            "frames cannot be paired. Start the subordinates first, then the master; or open "
            "each file alone."
        )
    return np.rint(periods).cumsum().astype(np.int64)


def _pulses(file: AzureMkv, kind: CameraKind) -> np.ndarray:
    return file.packets[kind]["time"] - _delay(file, kind)


def _delay(file: AzureMkv, kind: CameraKind) -> float:
    return file.subordinate_delay + (0.0 if kind == "color" else file.depth_delay)
