"""The benchmark's JSON files: runs, submissions and results."""

from pathlib import Path

from phspd.errors import manual_page
from phspd.files import MAX_TEXT_BYTES, Record, read_typed_json


def read_versioned(
    path: Path, kind: type[Record], supported: int, max_bytes: int = MAX_TEXT_BYTES
) -> Record:
    remedy = f"Write it again; {manual_page('formats.md')} has the format."
    return read_typed_json(path, kind, supported, remedy, max_bytes)
