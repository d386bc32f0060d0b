"""The container of binary glTF."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from phspd.files import atomic_path

VERTEX_BUFFER, INDEX_BUFFER = 34962, 34963
_COMPONENT_TYPES = {"uint8": 5121, "uint32": 5125, "float32": 5126}
_ELEMENT_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


class GltfBuffer:
    """The binary chunk, and the accessors that describe it."""

    def __init__(self) -> None:
        self.content = bytearray()
        self.views: list[dict[str, Any]] = []
        self.accessors: list[dict[str, Any]] = []

    def add(self, values: np.ndarray, dtype: str = "float32", target: int | None = None) -> int:
        """Store one element for each row. Every element used here is a multiple of four bytes."""
        rows = values.astype(dtype).reshape(len(values), -1)
        view = {"buffer": 0, "byteOffset": len(self.content), "byteLength": rows.nbytes}
        self.views.append(view | ({"target": target} if target else {}))
        self.content += rows.tobytes()
        self.accessors.append(
            {
                "bufferView": len(self.views) - 1,
                "componentType": _COMPONENT_TYPES[dtype],
                "type": _ELEMENT_TYPES[rows.shape[1]],
                "count": len(rows),
                "min": rows.min(axis=0).tolist(),
                "max": rows.max(axis=0).tolist(),
            }
        )
        return len(self.accessors) - 1

    def primitive(self, faces: np.ndarray, vertices: np.ndarray, normals: np.ndarray) -> Any:
        """Store a mesh, and describe it."""
        attributes = {
            "POSITION": self.add(vertices, target=VERTEX_BUFFER),
            "NORMAL": self.add(normals, target=VERTEX_BUFFER),
        }
        indices = self.add(faces.ravel(), "uint32", INDEX_BUFFER)
        return {"attributes": attributes, "indices": indices, "material": 0}


def write_glb(path: Path, scene: dict[str, Any], buffer: GltfBuffer) -> None:
    """`scene` is the document without its buffers and its one matt material."""
    document = {
        "asset": {"version": "2.0", "generator": "phspd"},
        "scene": 0,
        **scene,
        "materials": [{"pbrMetallicRoughness": {"metallicFactor": 0, "roughnessFactor": 0.7}}],
        "accessors": buffer.accessors,
        "bufferViews": buffer.views,
        "buffers": [{"byteLength": len(buffer.content)}],
    }
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.write(struct.pack("<4sII", b"glTF", 2, 28 + len(text) + len(buffer.content)))
        for kind, chunk in [(b"JSON", text), (b"BIN\0", bytes(buffer.content))]:
            file.write(struct.pack("<I4s", len(chunk), kind) + chunk)
