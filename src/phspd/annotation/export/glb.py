"""Binary glTF: the skinned body and its animation, y up, in metres."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.annotation.export.clip import Clip
from phspd.annotation.export.source import Source, gaps_table
from phspd.body.loading import OPEN_BODY_NAME
from phspd.body.skeleton import JOINT_NAMES, PARENTS
from phspd.files import atomic_path
from phspd.geometry.mesh import vertex_normals

WEIGHTS_PER_VERTEX = 4
VERTEX_BUFFER, INDEX_BUFFER = 34962, 34963
_COMPONENT_TYPES = {"uint8": 5121, "uint32": 5125, "float32": 5126}
_ELEMENT_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


class _Buffer:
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


def write(source: Source, out: Path) -> None:
    clip, buffer = source.accepted.moved(source.upright("y")), _Buffer()
    inverse_binds = np.tile(np.eye(4), (len(PARENTS), 1, 1))
    inverse_binds[:, 3, :3] = -clip.rest_joints  # matrices are stored by column
    joints = list(range(len(PARENTS)))
    document = {
        "asset": {"version": "2.0", "generator": "phspd"},
        "scene": 0,
        "scenes": [{"nodes": [0, len(joints)]}],
        "nodes": [*_joint_nodes(clip.rest_joints), {"name": "body", "mesh": 0, "skin": 0}],
        "meshes": [{"name": "body", "primitives": [_primitive(clip, buffer)]}],
        "materials": [{"pbrMetallicRoughness": {"metallicFactor": 0, "roughnessFactor": 0.7}}],
        "skins": [
            {"joints": joints, "skeleton": 0, "inverseBindMatrices": buffer.add(inverse_binds)}
        ],
        "animations": [
            _animation(clip, source.seconds()[np.isin(source.rows, clip.frame)], buffer)
        ],
        "accessors": buffer.accessors,
        "bufferViews": buffer.views,
    }
    document["buffers"] = [{"byteLength": len(buffer.content)}]
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    with atomic_path(out) as partial, partial.open("wb") as file:
        file.write(struct.pack("<4sII", b"glTF", 2, 28 + len(text) + len(buffer.content)))
        for kind, chunk in [(b"JSON", text), (b"BIN\0", bytes(buffer.content))]:
            file.write(struct.pack("<I4s", len(chunk), kind) + chunk)
    source.note_gaps("have no keyframe, so players interpolate them", gaps_table(out))
    if clip.body.name != OPEN_BODY_NAME:
        source.notes.append("The file holds your SMPL model's mesh, so its licence applies.")


def _joint_nodes(rest: np.ndarray) -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = []
    for joint, parent in enumerate(PARENTS):
        offset = rest[joint] - rest[parent] if joint else rest[0]
        nodes.append({"name": JOINT_NAMES[joint], "translation": offset.tolist()})
        if joint:
            nodes[parent].setdefault("children", []).append(joint)
    return nodes


def _primitive(clip: Clip, buffer: _Buffer) -> dict[str, Any]:
    vertices, faces = clip.rest_vertices(), clip.body.faces.numpy()
    all_weights = clip.body.mesh.weights.numpy().clip(0)
    joints = np.argsort(-all_weights, axis=1)[:, :WEIGHTS_PER_VERTEX]
    weights = np.take_along_axis(all_weights, joints, axis=1)
    attributes = {
        "POSITION": (vertices, "float32"),
        "NORMAL": (vertex_normals(vertices, faces), "float32"),
        "JOINTS_0": (np.where(weights > 0, joints, 0), "uint8"),
        "WEIGHTS_0": (weights / weights.sum(axis=1, keepdims=True), "float32"),
    }
    return {
        "attributes": {name: buffer.add(*part, VERTEX_BUFFER) for name, part in attributes.items()},
        "indices": buffer.add(faces.ravel(), "uint32", INDEX_BUFFER),
        "material": 0,
    }


def _animation(clip: Clip, seconds: np.ndarray, buffer: _Buffer) -> dict[str, Any]:
    xyzw = Rotation.from_rotvec(clip.pose.reshape(-1, 3)).as_quat().reshape(len(seconds), -1, 4)
    # Some players do not take the short way between q and -q.
    reversals = np.cumsum((xyzw[1:] * xyzw[:-1]).sum(axis=-1) < 0, axis=0)
    xyzw[1:][reversals % 2 == 1] *= -1
    tracks = [(joint, "rotation", xyzw[:, joint]) for joint in range(len(PARENTS))]
    tracks.append((0, "translation", clip.transl + clip.rest_joints[0]))
    times = buffer.add(seconds)
    return {
        "name": "take",
        "samplers": [{"input": times, "output": buffer.add(values)} for _, _, values in tracks],
        "channels": [
            {"sampler": index, "target": {"node": node, "path": path}}
            for index, (node, path, _) in enumerate(tracks)
        ],
    }
