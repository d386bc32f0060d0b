"""Binary PLY files of points or triangles."""

from pathlib import Path

import numpy as np

from phspd.files import write_bytes

_END_OF_HEADER = b"end_header\n"


def write_ply(path: Path, vertices: np.ndarray, faces: np.ndarray | None = None) -> None:
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    header += [f"property float {axis}" for axis in "xyz"]
    content = vertices.astype("<f4").tobytes()
    if faces is not None:
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        rows = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
        rows["count"], rows["corners"] = 3, faces
        content += rows.tobytes()
    write_bytes(path, "\n".join([*header, ""]).encode() + _END_OF_HEADER + content)


def read_ply_points(path: Path) -> np.ndarray:
    """(N, 3), from a file that `write_ply` wrote without faces."""
    return np.frombuffer(path.read_bytes().partition(_END_OF_HEADER)[2], "<f4").reshape(-1, 3)
