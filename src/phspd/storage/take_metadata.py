"""take.json: who and what a take shows, and whether it counts."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from phspd.errors import PhspdError
from phspd.files import lower_keys, read_json, require_version, write_json

METADATA_FILE = "take.json"
METADATA_VERSION = 1
MAX_METADATA_BYTES = 4 << 20
STATUSES = ("complete", "aborted", "replaced")


def read_metadata(path: Path) -> dict[str, Any]:
    """Subject, group, repetition, notes, status and any other keys; empty if there is no file."""
    if not path.exists():
        return {}
    content = read_json(path, MAX_METADATA_BYTES)
    if not isinstance(content, dict):
        raise PhspdError(f'{path} must hold named values, such as {{"subject": "s01"}}.')
    metadata = lower_keys({key: _as_typed(value) for key, value in content.items()})
    require_version(path, metadata.pop("version", METADATA_VERSION), METADATA_VERSION)
    if "subject" in metadata:
        metadata["subject"] = str(metadata["subject"]).strip()
    if "status" in metadata:
        metadata["status"] = str(metadata["status"]).strip().lower()
        if metadata["status"] not in STATUSES:
            raise PhspdError(
                f"{path} has status '{metadata['status']}'. Use one of: {', '.join(STATUSES)}."
            )
    return metadata


def _as_typed(value: Any) -> Any:
    """pandas writes subject 7 as 7.0, and an empty cell as NaN."""
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() else value if math.isfinite(value) else None


def write_metadata(path: Path, metadata: Mapping[str, Any]) -> None:
    write_json(path, {"version": METADATA_VERSION, **metadata})
