"""The benchmark's JSON files: runs, submissions and results."""

from pathlib import Path

from phspd.files import Record, read_typed_json


def read_versioned(path: Path, kind: type[Record], supported: int) -> Record:
    return read_typed_json(path, kind, supported, "Write it again; docs/formats.md has the format.")
