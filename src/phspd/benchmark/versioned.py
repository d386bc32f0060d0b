"""The benchmark's JSON files: runs, submissions and results."""

from pathlib import Path
from typing import TypeVar

import msgspec

from phspd.errors import PhspdError
from phspd.files import read_json, require_version

Record = TypeVar("Record", bound=msgspec.Struct)


def read_versioned(path: Path, kind: type[Record], supported: int) -> Record:
    content = read_json(path)
    require_version(path, content.get("version") if isinstance(content, dict) else None, supported)
    try:
        return msgspec.convert(content, kind, strict=False)
    except msgspec.ValidationError as error:
        raise PhspdError(
            f"{path} is not valid ({error}). Write it again; docs/benchmark.md has the format."
        ) from error
