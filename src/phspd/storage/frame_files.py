"""Folders that hold one file for each frame, and the times of those frames."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from phspd.errors import PhspdError, UnreadableFrameError
from phspd.storage.tables import MAX_FRAME, read_series, write_table
from phspd.text import folded

RECORDING_LOG = "recording.json"
TIMESTAMPS_FILE = "timestamps.csv"

_SYSTEM_NAMES = {
    "__MACOSX", "Thumbs.db", "desktop.ini", "lost+found", "System Volume Information",
    "$RECYCLE.BIN", "@eaDir",
}  # fmt: skip


class FrameFiles(Mapping[int, Path]):
    """Files by the number that ends their name, in order. Stray files are passed over.

    Numbers need no padding, and may follow a prefix such as `color_`.
    """

    def __init__(self, folder: Path, suffixes: tuple[str, ...], prefix: str | None = None):
        self.folder = folder
        by_prefix = defaultdict(list)
        for name in visible_names(folder):
            stem, dot, extension = name.lower().rpartition(".")
            stem = stem.removesuffix("_keypoints")
            start = stem.rstrip("0123456789")
            if start != stem and dot + extension in suffixes:
                by_prefix[start].append((int(stem[len(start) :]), name))
        self._prefix = self._main_prefix(by_prefix) if prefix is None else prefix
        self._names: dict[int, str] = {}
        for frame, name in sorted(by_prefix[self._prefix]):
            if frame in self._names:
                raise PhspdError(
                    f"{folder} has two files for frame {frame}: {self._names[frame]} and {name}. "
                    "Remove one."
                )
            if frame > MAX_FRAME:
                raise PhspdError(
                    f"{folder / name} is not named by a frame number. Number frames from 0, "
                    f"and put their times in {TIMESTAMPS_FILE}."
                )
            self._names[frame] = name

    def __getitem__(self, frame: int) -> Path:
        return self.folder / self._names[frame]

    def __iter__(self) -> Iterator[int]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def require(self, frame: int) -> Path:
        if frame not in self._names:
            example = f"{self._prefix}{frame}" if self._prefix else f"{frame:06d}"
            raise UnreadableFrameError(f"{self.folder} has no file {example}.* for frame {frame}.")
        return self[frame]

    def _main_prefix(self, by_prefix: dict[str, list[tuple[int, str]]]) -> str:
        """The commonest prefix. Copies such as `000001 copy 2.png` only lengthen it."""
        ranked = sorted(by_prefix, key=lambda prefix: (-len(by_prefix[prefix]), len(prefix)))
        for rival in ranked[1:]:
            if not rival.startswith(ranked[0]) and len(by_prefix[rival]) > 1:
                raise PhspdError(
                    f"{self.folder} holds two series of files, like {min(by_prefix[ranked[0]])[1]} "
                    f"and {min(by_prefix[rival])[1]}. Keep one camera's frames in each folder."
                )
        return ranked[0] if ranked else ""


def visible_names(folder: Path) -> list[str]:
    """What a folder holds, without hidden or system files; nothing if it is not there."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a Path for each of 100,000 frames is slow)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [name for name in names if not name.startswith(".") and name not in _SYSTEM_NAMES]


def files_with_suffix(folder: Path, suffix: str) -> list[Path]:
    return [folder / n for n in sorted(visible_names(folder)) if n.lower().endswith(suffix)]


def child(folder: Path, name: str) -> Path:
    """`folder / name` however its letters and accents were saved, as macOS would find it."""
    if (folder / name).exists():
        return folder / name
    spellings = [other for other in visible_names(folder) if folded(other) == folded(name)]
    return folder / min(spellings, default=name)


def read_timestamps(path: Path) -> dict[int, float]:
    """Seconds by frame. A frame with an empty time has none."""
    return read_series(path, "time")


def write_timestamps(path: Path, times: Mapping[int, float]) -> None:
    write_table(path, ("frame", "time"), ((f, round(t, 9)) for f, t in sorted(times.items())))
