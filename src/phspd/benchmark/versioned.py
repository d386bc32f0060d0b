"""The benchmark's JSON files: runs, submissions and results."""

from pathlib import Path

from phspd.errors import manual_page
from phspd.files import Record, read_typed_json


def read_versioned(path: Path, kind: type[Record], supported: int) -> Record:
    remedy = f"Write it again; {manual_page('formats.md')} has the format."
    return read_typed_json(path, kind, supported, remedy)
