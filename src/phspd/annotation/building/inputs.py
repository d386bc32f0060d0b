"""The files behind a take, and digests that change when they do."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from phspd.geometry.camera import Camera
from phspd.storage import phspd_layout
from phspd.storage.dataset.checksums import describe_file
from phspd.storage.dataset.records import digest_of
from phspd.storage.folder_take import FolderTake
from phspd.storage.frame_files import (
    RECORDING_LOG,
    TIMESTAMPS_FILE,
    FrameFiles,
    child,
    visible_names,
)
from phspd.storage.images import IMAGE_SUFFIXES
from phspd.storage.opening import open_take
from phspd.storage.phspd_take import PhspdTake
from phspd.storage.take import Take

Files = tuple[Path, tuple[str, ...]]
"""A folder, and how the names of the files that count in it end."""


@dataclass(frozen=True)
class TakeSource:
    """All that a worker needs to open a take."""

    path: Path
    name: str | None
    rig: Path | None = None
    devices: tuple[str, ...] | None = None

    def open(self) -> Take:
        take = open_take(self.path, self.name, self.rig)
        if self.devices is not None:
            with_depth = {camera.device for camera in take.rig.of_kind("depth")}
            others = set(take.rig.devices) - with_depth
            take.rig = take.rig.only_devices({*self.devices, *others})
        return take


@dataclass(frozen=True)
class Stamp:
    """Of files' names and sizes, and also of when they were written. Neither reads them."""

    sizes: str
    times: str


def evidence_files(take: Take, with_color: bool) -> list[Files]:
    """What the labels depend on: depth, keypoints and times, and colour if OpenPose runs on it."""
    if not isinstance(take, FolderTake | PhspdTake):
        found = _containers(take)
    else:
        kinds = ("depth", "color") if with_color else ("depth",)
        found = [
            (_folder(take, c), (TIMESTAMPS_FILE, *(IMAGE_SUFFIXES if c.kind in kinds else ())))
            for c in take.rig.cameras
        ]
    keypoints = [take.keypoint_files(camera) for camera in take.rig.cameras]
    return found + [(f.folder, (".json",)) for f in keypoints if isinstance(f, FrameFiles)]


def image_files(take: Take) -> list[Files]:
    """What is packed as it was recorded."""
    if not isinstance(take, FolderTake | PhspdTake):
        return _containers(take)
    packed = (c for c in take.rig.cameras if c.kind not in ("depth", "infrared"))
    return [(_folder(take, camera), (*IMAGE_SUFFIXES, ".aedat4")) for camera in packed]


def stamp_of(files: Iterable[Files]) -> Stamp:
    sizes, times = [], []
    for group, name, path in _each(files):
        status = os.stat(path)  # noqa: PTH116 (a Path for each of five million files is slow)
        sizes.append(f"{group}/{name}:{status.st_size}")
        times.append(status.st_mtime_ns)
    listing = hashlib.sha256("\n".join(sizes).encode(errors="surrogatepass")).hexdigest()
    return Stamp(listing, digest_of(listing, times))


def content_of(files: Iterable[Files]) -> str:
    """Reads every file, so that copying a take, which changes its times, redoes no fitting."""
    return digest_of([(g, name, describe_file(Path(path))) for g, name, path in _each(files)])


def _each(files: Iterable[Files]) -> Iterator[tuple[int, str, str]]:
    for group, (folder, endings) in enumerate(files):
        prefix = f"{folder}{os.sep}"
        for name in sorted(visible_names(folder)):
            if name.lower().endswith(endings):
                yield group, name, prefix + name


def _folder(take: Take, camera: Camera) -> Path:
    if not isinstance(take, PhspdTake):
        return child(take.path, camera.name)
    if camera.kind == "polarization":
        return child(child(take.path, phspd_layout.POLAR_FOLDER), take.name)
    view = int(camera.device.removeprefix("kinect"))
    return child(phspd_layout.view_folder(take.path, camera.kind, view), take.name)


def _containers(take: Take) -> list[Files]:
    if take.path.is_file():
        return [(take.path.parent, (take.path.name.lower(),))]
    return [(take.path, (".mcap", ".mkv", RECORDING_LOG))]
