"""Shaded pictures of meshes that are in a camera's frame."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from phspd.benchmark.submission import Mesh
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit, vertex_normals
from phspd.geometry.raster import rasterise

SIDES_DEG = (0, 45, 90, 180, 270)
COLOR = np.array([205, 215, 230])
_LIGHT = unit(np.array([-0.5, -0.6, -0.8]))
_DISTANCE = 3.0
"""In units of the mesh's size."""


def draw_sides(mesh: Mesh, height: int = 512, sides_deg: Sequence[float] = SIDES_DEG) -> np.ndarray:
    """An RGB row of the mesh as its camera sees it, and turned about the image's vertical."""
    return np.hstack(_tiles(mesh, height, sides_deg))


def draw_comparison(
    meshes: Mapping[str, Mesh], height: int = 320, sides_deg: Sequence[float] = (0, 90)
) -> np.ndarray:
    """A captioned column for each mesh, and a row for each side."""
    columns = []
    for name, mesh in meshes.items():
        column = np.vstack(_tiles(mesh, height, sides_deg))
        caption = np.full((24, *column.shape[1:]), 255, np.uint8)
        cv2.putText(caption, name, (4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0,) * 3, 1, cv2.LINE_AA)
        columns.append(np.vstack([caption, column]))
    return np.hstack(columns)


def _tiles(mesh: Mesh, height: int, sides_deg: Sequence[float]) -> list[np.ndarray]:
    vertices = np.nan_to_num(mesh.vertices).astype(float)
    middle = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    centred = vertices - middle
    if middle[2] > 0:
        centred = Rotation.align_vectors([0, 0, 1], middle)[0].apply(centred)
    tall, wide = np.abs(centred[:, 1]).max(), np.hypot(centred[:, 0], centred[:, 2]).max()
    centred /= 2 * max(tall, wide, 1e-9)
    width = 2 * round(height * max(wide / max(tall, wide, 1e-9), 0.5) / 2)
    focal = 0.88 * _DISTANCE * height
    K = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    camera = Camera("side", "color", "side", width, height, K)
    normals = vertex_normals(centred, mesh.faces)

    tiles = []
    for turn in Rotation.from_euler("y", np.reshape(sides_deg, (-1, 1)), degrees=True):
        raster = rasterise(camera, turn.apply(centred) + np.array([0, 0, _DISTANCE]), mesh.faces)
        seen = unit(raster.interpolate(turn.apply(normals))[raster.mask])
        # An open mesh shows its inside, which is lit like the outside.
        lit = (seen * np.where(seen[:, 2:] > 0.3, -1, 1) @ _LIGHT).clip(0)
        tile = np.full((height, width, 3), 255, np.uint8)
        tile[raster.mask] = (0.2 + 0.8 * lit[:, None]) * COLOR
        tiles.append(tile)
    return tiles
