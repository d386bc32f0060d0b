"""annotation.json: what a folder's labels were made from. Its version is the folder's."""

from pathlib import Path
from typing import Any

from phspd.files import read_versioned_json

ANNOTATION_FILE = "annotation.json"
ANNOTATION_VERSION = 1


def read_annotation_record(folder: Path) -> dict[str, Any]:
    """Empty for labels that `phspd annotate` did not write, such as a simulated take's truth."""
    path = folder / ANNOTATION_FILE
    return read_versioned_json(path, ANNOTATION_VERSION) if path.exists() else {}
