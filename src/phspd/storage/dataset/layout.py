"""Where a dataset keeps its files, and the lock that lets one program write them."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from phspd.errors import PhspdError
from phspd.files import read_versioned_json, write_json
from phspd.storage.frame_files import visible_names

DATASET_VERSION = 1
DATASET_FILE = "dataset.json"
INDEX_FILE = "index.parquet"
CARD_FILE = "README.md"
CROISSANT_FILE = "croissant.json"
CHECKSUMS_FILE = "SHA256SUMS"
TAKES_FOLDER = "takes"
FRAMES_FILE = "frames.tar"
PACK_FILE = "pack.json"

WORK_FOLDER = "work"
"""What a rebuild and a review need. It is no part of the published dataset."""
ORIGIN_FILE = "origin.json"

_LONGEST_SLUG = 60
_WINDOWS_DEVICES = re.compile(r"(?i)con|prn|aux|nul|com\d|lpt\d")


def slug(name: str) -> str:
    """A short folder name that is valid everywhere, and differs for different names."""
    plain = re.sub(r"[^a-z0-9_-]+", "_", name.lower())[-_LONGEST_SLUG:].strip("_-")
    if plain and plain == name and not _WINDOWS_DEVICES.fullmatch(plain):
        return plain
    return f"{plain}_{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:8]}"


def is_dataset(path: Path) -> bool:
    """True also of one whose first build has not finished."""
    return (path / DATASET_FILE).is_file() or (path / WORK_FOLDER / ORIGIN_FILE).is_file()


def labels_folder(dataset: Path, take: str) -> Path:
    """What `phspd annotate` wrote for a take of a built dataset, with its normals and decisions."""
    return dataset / WORK_FOLDER / "labels" / slug(take)


def labels_folders(dataset: Path) -> list[Path]:
    parent = dataset / WORK_FOLDER / "labels"
    return [parent / name for name in sorted(visible_names(parent)) if (parent / name).is_dir()]


@contextmanager
def writing_dataset(path: Path, origin: str) -> Iterator[None]:
    """Hold the dataset's lock. `origin` is the command that makes it, and only that may redo it."""
    work = path / WORK_FOLDER
    if path.is_file() or (set(visible_names(path)) - {WORK_FOLDER} and not is_dataset(path)):
        raise PhspdError(f"{path} holds other files and is not a dataset. Give a new folder.")
    if not (work / ORIGIN_FILE).exists() and (is_dataset(path) or visible_names(work)):
        raise PhspdError(
            f"{path} was not made here, since it has no {WORK_FOLDER}/{ORIGIN_FILE}, and will not "
            "be overwritten. Give a new folder."
        )
    work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise PhspdError(
            f"Another build is writing {path}. Wait for it to end, or give another folder."
        ) from error
    try:
        _claim(path, origin)
        yield
    finally:
        lock.release()


def _claim(dataset: Path, origin: str) -> None:
    path = dataset / WORK_FOLDER / ORIGIN_FILE
    if not path.exists():
        write_json(path, {"version": DATASET_VERSION, "origin": origin})
    content = read_versioned_json(path, DATASET_VERSION)
    if content.get("origin") != origin:
        raise PhspdError(
            f"{dataset} was made by `phspd {content.get('origin')}`, and `phspd {origin}` would "
            "replace it. Give a new folder."
        )
