"""Listing the takes under a folder, without opening them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from phspd.errors import PhspdError
from phspd.files import require_exists
from phspd.storage.azure_take import azure_takes, is_azure_take
from phspd.storage.folder_take import has_camera_folder, image_folders
from phspd.storage.frame_files import RECORDING_LOG, child, files_with_suffix, visible_names
from phspd.storage.labels import LABELS_FILE
from phspd.storage.phspd_layout import is_phspd_root, sequence_names
from phspd.storage.rig_file import RIG_FILE, read_rig
from phspd.storage.rig_lookup import rig_files_above

MAX_FOLDER_DEPTH = 12


@dataclass(frozen=True)
class FoundTake:
    """Open it with `open_take(found.path, found.name)`."""

    path: Path
    name: str | None
    """The sequence, where `path` is a PHSPD root."""
    key: str
    """Unique in the search: the path below the searched folder, with / between its parts."""


def find_takes(folder: Path) -> list[FoundTake]:
    """Every take in or under `folder`, in order. Damaged takes are listed, and fail when opened."""
    require_exists(folder)
    found = []
    for path, name in _walk(folder, set(), MAX_FOLDER_DEPTH):
        parts = [*path.relative_to(folder).parts, *filter(None, [name])]
        found.append(FoundTake(path, name, "/".join(parts) or folder.resolve().name))
    return found


def is_recording(path: Path) -> bool:
    """Whether `path` is from `phspd record`, even if none of its files has been collected."""
    if path.is_dir():
        return (path / RECORDING_LOG).is_file() or bool(files_with_suffix(path, ".mcap"))
    return path.suffix.lower() == ".mcap"


def is_folder_take(path: Path) -> bool:
    """Whether `path` has a folder for a camera of its rig or, failing a rig, numbered images."""
    if not path.is_dir():
        return False
    own = child(path, RIG_FILE)
    for rig_file in [own] if own.is_file() else rig_files_above(path):
        with suppress(PhspdError):  # reported when the take is opened
            if has_camera_folder(path, read_rig(rig_file)):
                return True
    return not (path / LABELS_FILE).exists() and _has_only_frames(path)


def _walk(path: Path, visited: set[Path], depth: int) -> Iterator[tuple[Path, str | None]]:
    """Each layout has a branch here."""
    if not path.is_dir() or path.resolve() in visited or depth < 0:
        return
    visited.add(path.resolve())
    if is_phspd_root(path):
        yield from ((path, name) for name in sequence_names(path))
    elif is_recording(path) or is_folder_take(path) or is_azure_take(path):
        yield path, None
    else:
        yield from ((file, None) for file in azure_takes(path))
        for name in sorted(set(visible_names(path)) - _results_in(path)):
            yield from _walk(path / name, visited, depth - 1)


def _results_in(path: Path) -> set[str]:
    """Masks are in folders named for the cameras, so a dataset's or normals' look like a take."""
    markers = {"work": "work/origin.json", "masks": "normals.json"}
    return {name for name, marker in markers.items() if (path / marker).is_file()}


def _has_only_frames(path: Path) -> bool:
    """Folders of images, and no takes beside them: a capture day's snapshots are not a take."""
    try:
        cameras = {files.folder for files in image_folders(path)}
    except PhspdError:  # muddled frames are still frames
        return True
    others = (path / name for name in visible_names(path) if path / name not in cameras)
    return bool(cameras) and not any(next(_walk(other, set(), 2), None) for other in others)
