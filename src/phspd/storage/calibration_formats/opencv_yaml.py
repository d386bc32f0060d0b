"""OpenCV's dialect of YAML."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from phspd.errors import PhspdError
from phspd.files import read_text, write_text
from phspd.storage.rig_file import MAX_RIG_BYTES

HEADER = "%YAML:1.0\n---\n"
MAX_NESTING = 2000


def read_opencv_yaml(path: Path) -> dict[str, Any]:
    """Matrices, numbers, text and lists of them, by key."""
    text = read_text(path, MAX_RIG_BYTES).lstrip()
    # OpenCV's parser recurses without limit, and would take the process down with it.
    if max(text.count("[") + text.count("{"), text.count("- ")) > MAX_NESTING:
        raise PhspdError(f"{path} is too large to be a calibration. Check the path.")
    try:
        flags = cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY
        storage = cv2.FileStorage(
            text + "\n" if text.startswith("%YAML") else f"{HEADER}{text}\n", flags
        )
        keys = storage.root().keys()
        return {key: _value(storage.getNode(key)) for key in keys}
    except (cv2.error, SystemError, RecursionError) as error:
        raise PhspdError(f"{path} is not YAML as OpenCV writes it. Export it again.") from error


def write_opencv_yaml(path: Path, values: Mapping[str, Any]) -> None:
    """Written directly, since the header that OpenCV itself writes depends on its version."""
    lines = []
    for key, value in values.items():
        if isinstance(value, np.ndarray):
            rows, columns = value.shape
            lines += [f"{key}: !!opencv-matrix", f"  rows: {rows}", f"  cols: {columns}", "  dt: d"]
            lines.append(f"  data: {value.astype(float).ravel().tolist()}")
        elif isinstance(value, list):
            lines += [f"{key}:", *(f"  - {json.dumps(item, ensure_ascii=False)}" for item in value)]
        else:
            lines.append(f"{key}: {json.dumps(value, ensure_ascii=False)}")
    write_text(path, HEADER + "\n".join(lines) + "\n")


def _value(node: cv2.FileNode) -> Any:
    if node.isMap():
        return node.mat()
    if node.isSeq():
        return [_value(node.at(index)) for index in range(node.size())]
    if node.isString():
        return node.string()
    return None if node.isNone() else int(node.real()) if node.isInt() else node.real()
