"""SHA256SUMS, in the form that `sha256sum --check` reads, and checking a dataset against it."""

import hashlib
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from phspd.errors import PhspdError
from phspd.files import read_text
from phspd.progress import progress
from phspd.storage.dataset.layout import CHECKSUMS_FILE, DATASET_FILE, INDEX_FILE, TAKES_FOLDER
from phspd.storage.dataset.records import Pack, PackedFile, read_manifest

READERS = 4
_LINE = re.compile(r"([0-9a-f]{64}) [ *](\w[\w.-]*(?:/\w[\w.-]*)*)", re.ASCII)


def describe_file(path: Path) -> PackedFile:
    with path.open("rb") as file:
        return PackedFile(path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest())


def packed_checksums(packs: list[Pack]) -> dict[str, str]:
    return {
        f"{TAKES_FOLDER}/{pack.folder}/{name}": file.sha256
        for pack in packs
        for name, file in pack.files.items()
    }


def checksums_text(checksums: Mapping[str, str]) -> str:
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(checksums.items()))


def verify_dataset(path: Path | str, show_progress: bool = False) -> dict[str, str]:
    """What is wrong with each file that is missing or altered; nothing for a sound dataset."""
    path = Path(path)
    takes = read_manifest(path).takes
    listed = _read_checksums(path / CHECKSUMS_FILE)
    expected = dict.fromkeys((DATASET_FILE, INDEX_FILE), "") | listed | packed_checksums(takes)

    def check(name: str) -> str:
        if not (path / name).is_file():
            return "is missing"
        if name not in listed:
            return f"is not listed in {CHECKSUMS_FILE}"
        digest = describe_file(path / name).sha256
        return "" if digest == expected[name] == listed[name] else "differs from its checksum"

    faults = {}
    pool = ThreadPoolExecutor(READERS)
    try:
        with progress("Verifying", len(expected), show_progress) as advance:
            for name, fault in zip(expected, pool.map(check, expected), strict=True):
                advance(1)
                if fault:
                    faults[name] = fault
    finally:
        pool.shutdown(cancel_futures=True)
    return faults


def _read_checksums(path: Path) -> dict[str, str]:
    listed = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if match := _LINE.fullmatch(line):
            listed[match[2]] = match[1]
        elif line.strip():
            raise PhspdError(f"{path}, line {number} is not a checksum and a file. Restore it.")
    return listed
