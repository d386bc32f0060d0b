"""A take in the folder layout: one folder of numbered images for each camera."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera, CameraKind, nominal_intrinsics
from phspd.geometry.rig import Rig
from phspd.storage.frame_files import (
    TIMESTAMPS_FILE,
    FrameFiles,
    child,
    read_timestamps,
    visible_names,
)
from phspd.storage.images import IMAGE_SUFFIXES, read_image
from phspd.storage.take import Take, conform_image
from phspd.storage.take_metadata import METADATA_FILE, read_metadata
from phspd.text import folded

KEYPOINTS_FOLDER = "keypoints"
EVENTS_FILE = "events.aedat4"
MAX_FRAME_PERIODS = 300
"""Timestamps this many frame periods apart are in milliseconds or smaller units."""

_RESULT_FOLDERS = ("pictures", "normals", KEYPOINTS_FOLDER)
_KIND_IN_NAME: dict[CameraKind, str] = {
    "depth": "depth",
    "infrared": "infrared|ir",
    "polarization": "polar(i[sz]ation)?",
    "color": "colou?r|rgb",
}


class TakeWithKeypoints(Take):
    """OpenPose files are in keypoints/<camera>/, or beside a file in keypoints/<stem>/<camera>/."""

    @cached_property
    def _keypoint_files(self) -> dict[str, FrameFiles]:
        return {}

    def keypoint_files(self, camera: Camera) -> Mapping[int, Path]:
        if camera.name not in self._keypoint_files:
            home = child(self.path, KEYPOINTS_FOLDER)
            if self.path.is_file():
                home = child(self.path.parent, KEYPOINTS_FOLDER) / self.path.stem
            folder = child(home, camera.name)
            self._keypoint_files[camera.name] = FrameFiles(folder, (".json",))
        return self._keypoint_files[camera.name]


class FolderTake(TakeWithKeypoints):
    def __init__(self, path: Path, rig: Rig):
        metadata = read_metadata(child(path, METADATA_FILE))
        super().__init__(path, path.resolve().name, rig, metadata)
        self._images = {
            c.name: FrameFiles(child(path, c.name), IMAGE_SUFFIXES) for c in rig.cameras
        }
        self._timestamps: dict[str, dict[int, float]] = {}

    def frames_of(self, camera: Camera) -> np.ndarray:
        return np.fromiter(self._images[camera.name], np.int64)

    def read(self, camera: Camera, frame: int) -> np.ndarray:
        path = self._images[camera.name].require(frame)
        return conform_image(read_image(path), camera, path)

    def image_file(self, camera: Camera, frame: int) -> Path | None:
        return self._images[camera.name].get(frame)

    def timestamps(self, camera: Camera) -> dict[int, float]:
        if camera.name not in self._timestamps:
            path = child(self._images[camera.name].folder, TIMESTAMPS_FILE)
            times = read_timestamps(path) if path.exists() else {}
            _check_seconds(path, times, self.rig.fps)
            self._timestamps[camera.name] = times
        return self._timestamps[camera.name]

    def events_file(self, camera: Camera) -> Path | None:
        path = child(self._images[camera.name].folder, EVENTS_FILE)
        return path if path.is_file() else None


def has_camera_folder(path: Path, rig: Rig) -> bool:
    """Whether any camera has a folder of images or of keypoints here."""
    cameras = {folded(camera.name) for camera in rig.cameras}
    return any(
        folded(name) in cameras and (parent / name).is_dir()
        for parent in (path, child(path, KEYPOINTS_FOLDER))
        for name in visible_names(parent)
    )


def image_folders(path: Path) -> list[FrameFiles]:
    """The subfolders that look like cameras', for a take that comes with no rig."""
    names = sorted(name for name in visible_names(path) if name.lower() not in _RESULT_FOLDERS)
    return [files for name in names if (files := FrameFiles(path / name, IMAGE_SUFFIXES))]


def rig_from_folders(path: Path) -> Rig:
    """An uncalibrated rig from the folders' names: `kinect1_depth` is kinect1's depth camera."""
    cameras = []
    for files in image_folders(path):
        name = files.folder.name
        kind, device = kind_and_device(name)
        scale = 2 if kind == "polarization" else 1
        height, width = (side // scale for side in read_image(files[min(files)]).shape[:2])
        K = nominal_intrinsics(width, height)
        cameras.append(Camera(name, kind, device, width, height, K, has_intrinsics=False))
    return Rig(tuple(cameras), calibrated=False)


def kind_and_device(name: str) -> tuple[CameraKind, str]:
    for kind, words in _KIND_IN_NAME.items():
        device, found = re.subn(f"(?i)[ _-]?(?<![a-z])({words})(?![a-z])", "", name)
        if found:
            return kind, name if kind == "polarization" else device.strip(" _-") or "device"
    return "color", name


def _check_seconds(path: Path, times: dict[int, float], fps: float) -> None:
    if len(times) < 2:
        return
    frames, steps = list(times), np.diff(list(times.values()))
    if (steps < 0).any():
        frame = frames[int(np.argmax(steps < 0)) + 1]
        raise PhspdError(
            f"{path}: time runs backwards at frame {frame}. Correct or remove that row."
        )
    period = float(np.median(steps / np.diff(frames)))
    if period == 0:
        raise PhspdError(
            f"{path}: most frames have the same time as the one before, as when a spreadsheet "
            "rounds them. Save the times with all their decimals, or remove the file."
        )
    if period * fps > MAX_FRAME_PERIODS:
        raise PhspdError(
            f"{path}: frames are {period:g} s apart, but the rig runs at {fps:g} fps. "
            "Give times in seconds, not in milliseconds or smaller units."
        )
