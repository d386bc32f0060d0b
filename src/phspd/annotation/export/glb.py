"""Binary glTF: the skinned body and its animation, y up, in metres."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.annotation.export.clip import Clip
from phspd.annotation.export.source import Source, gaps_table
from phspd.body.loading import OPEN_BODY_NAME
from phspd.body.skeleton import JOINT_NAMES, PARENTS
from phspd.geometry.mesh import vertex_normals
from phspd.storage.gltf import VERTEX_BUFFER, GltfBuffer, write_glb

WEIGHTS_PER_VERTEX = 4


def write(source: Source, out: Path) -> None:
    clip, buffer = source.accepted.moved(source.upright("y")), GltfBuffer()
    inverse_binds = np.tile(np.eye(4), (len(PARENTS), 1, 1))
    inverse_binds[:, 3, :3] = -clip.rest_joints  # matrices are stored by column
    joints = list(range(len(PARENTS)))
    document = {
        "scenes": [{"nodes": [0, len(joints)]}],
        "nodes": [*_joint_nodes(clip.rest_joints), {"name": "body", "mesh": 0, "skin": 0}],
        "meshes": [{"name": "body", "primitives": [_primitive(clip, buffer)]}],
        "skins": [
            {"joints": joints, "skeleton": 0, "inverseBindMatrices": buffer.add(inverse_binds)}
        ],
        "animations": [
            _animation(clip, source.seconds()[np.isin(source.rows, clip.frame)], buffer)
        ],
    }
    write_glb(out, document, buffer)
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


def _primitive(clip: Clip, buffer: GltfBuffer) -> dict[str, Any]:
    vertices, faces = clip.rest_vertices(), clip.body.faces.numpy()
    all_weights = clip.body.mesh.weights.numpy().clip(0)
    joints = np.argsort(-all_weights, axis=1)[:, :WEIGHTS_PER_VERTEX]
    weights = np.take_along_axis(all_weights, joints, axis=1)
    primitive = buffer.primitive(faces, vertices, vertex_normals(vertices, faces))
    primitive["attributes"] |= {
        "JOINTS_0": buffer.add(np.where(weights > 0, joints, 0), "uint8", VERTEX_BUFFER),
        "WEIGHTS_0": buffer.add(weights / weights.sum(axis=1, keepdims=True), target=VERTEX_BUFFER),
    }
    return primitive


def _animation(clip: Clip, seconds: np.ndarray, buffer: GltfBuffer) -> dict[str, Any]:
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
