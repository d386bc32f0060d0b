"""Meshes as PLY, OBJ and GLB files."""

import re
from pathlib import Path

import numpy as np

from phspd.benchmark.checks import are_finite
from phspd.benchmark.submission import Mesh, checked_mesh
from phspd.errors import PhspdError
from phspd.files import read_text, write_text
from phspd.geometry.mesh import vertex_normals
from phspd.storage.gltf import GltfBuffer, write_glb
from phspd.storage.ply import write_ply

MAX_OBJ_BYTES = 512 << 20
_OBJ_VERTEX = re.compile(r"^v[ \t]+(\S+[ \t]+\S+[ \t]+\S+)", re.MULTILINE)
_OBJ_FACE = re.compile(r"^f[ \t]+([-\d][^#\n]*)", re.MULTILINE)
_HALF_TURN_ABOUT_X_XYZW = [1, 0, 0, 0]


def write_mesh(path: Path, mesh: Mesh) -> None:
    """In the format that the suffix names. The mesh is in a camera's frame, and stays in it."""
    writers = {".ply": _write_ply, ".obj": _write_obj, ".glb": _write_glb}
    if path.suffix.lower() not in writers:
        raise PhspdError(f"{path} names no mesh format. End it in {', '.join(writers)}.")
    if not are_finite(mesh.vertices).all():
        raise PhspdError(f"The mesh for {path} is not finite. Check the method and its input.")
    writers[path.suffix.lower()](path, mesh)


def read_obj(path: Path) -> Mesh:
    """The triangles of an OBJ file, without colours or textures."""
    text = read_text(path, MAX_OBJ_BYTES)
    vertex_lines, face_lines = _OBJ_VERTEX.findall(text), _OBJ_FACE.findall(text)
    try:
        if not vertex_lines or not face_lines:
            raise ValueError("it has no vertices or no faces")
        vertices = np.loadtxt(vertex_lines, np.float32, ndmin=2)
        corners = re.sub(r"/\S*", "", "\n".join(face_lines)).splitlines()
        mesh = checked_mesh(Mesh(vertices, np.loadtxt(corners, np.int64, ndmin=2) - 1))
        if not are_finite(mesh.vertices).all():
            raise ValueError("some vertices are not finite")
    except ValueError as error:
        raise PhspdError(f"{path} is not a mesh of triangles ({error}). Write it again.") from error
    return mesh


def _write_ply(path: Path, mesh: Mesh) -> None:
    write_ply(path, mesh.vertices, mesh.faces)


def _write_obj(path: Path, mesh: Mesh) -> None:
    lines = [f"v {x:.6f} {y:.6f} {z:.6f}\n" for x, y, z in mesh.vertices.tolist()]
    lines += [f"f {a} {b} {c}\n" for a, b, c in (mesh.faces + 1).tolist()]
    write_text(path, "".join(lines))


def _write_glb(path: Path, mesh: Mesh) -> None:
    """glTF has y up, so the node turns the camera's axes."""
    buffer, normals = GltfBuffer(), vertex_normals(*mesh)
    normals[~normals.any(axis=1)] = 0, 0, -1
    document = {
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "person", "mesh": 0, "rotation": _HALF_TURN_ABOUT_X_XYZW}],
        "meshes": [{"primitives": [buffer.primitive(mesh.faces, mesh.vertices, normals)]}],
    }
    write_glb(path, document, buffer)
