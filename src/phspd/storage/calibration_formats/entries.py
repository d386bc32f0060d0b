"""Cameras as the entries of rig.json, which is where every format's values are checked."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from phspd.geometry.camera import Camera
from phspd.storage.folder_take import kind_and_device

Entry = dict[str, Any]
OWN_FIELDS = ("kind", "device", "depth_unit", "depth_bias")
"""What other tools' files have no place for. It is written beside their keys; they ignore it."""


def make_entry(
    name: str, size: Any, K: Any, distortion: Any, rotation: Any, translation: Any
) -> Entry:
    """`rotation` is a vector or a matrix; without it the camera has no pose."""
    kind, device = kind_and_device(name)
    width, height = np.ravel(size).tolist()
    entry = {"name": name, "kind": kind, "device": device, "width": width, "height": height}
    entry |= {"K": K, "distortion": distortion}
    if rotation is not None and translation is not None:
        R, T = np.array(rotation, dtype=float), np.eye(4)
        T[:3, :3] = cv2.Rodrigues(R.ravel())[0] if R.size == 3 else R.reshape(3, 3)
        T[:3, 3] = np.array(translation, dtype=float).reshape(3)
        entry["T_camera_world"] = T
    return entry


def own_fields(camera: Camera) -> Entry:
    fields = OWN_FIELDS if camera.kind == "depth" else OWN_FIELDS[:2]
    return {field: getattr(camera, field) for field in fields}


def rotation_vector(camera: Camera) -> np.ndarray:
    return cv2.Rodrigues(camera.T_camera_world[:3, :3])[0].ravel()


def size_from_centre(K: np.ndarray) -> tuple[int, int]:
    """Stands in for the image size, in a file that has none."""
    return round(2 * K[0, 2] + 1), round(2 * K[1, 2] + 1)


def five_term_lens(camera: Camera) -> tuple[Camera, float]:
    """The nearest lens without rational terms, and its largest error in pixels.

    The fit covers the circle that touches the image's farther edges, since a wide lens is dark
    or unruly in the corners beyond it.
    """
    terms = np.pad(camera.distortion, (0, 8))
    if not terms[5:].any():
        return replace(camera, distortion=terms[:5]), 0.0
    size = np.array([camera.width, camera.height])
    pixels = np.stack(np.meshgrid(*np.linspace(0, size - 1, 40).T), axis=-1).reshape(-1, 2)
    x, y, _ = camera.rays(pixels[np.linalg.norm(pixels - size / 2, axis=1) < 0.55 * size.max()]).T
    radial_only = replace(camera, K=np.eye(3), distortion=terms[:8] * [1, 1, 0, 0, 1, 1, 1, 1])
    radius = np.hypot(x, y)
    bent, _ = radial_only.image_plane_to_pixels(radius, np.zeros_like(radius))
    scale, *radial = np.linalg.lstsq(radius[:, None] ** np.array([1, 3, 5, 7]), bent)[0]
    distortion = np.array([*radial[:2], *terms[2:4], radial[2]]) / scale
    refit = replace(camera, K=camera.K * [scale, scale, 1], distortion=distortion)
    gaps = np.subtract(refit.image_plane_to_pixels(x, y), camera.image_plane_to_pixels(x, y))
    return refit, float(np.hypot(*gaps).max())
