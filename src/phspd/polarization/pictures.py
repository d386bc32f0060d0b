"""The usual pictures of polarization, as (H, W, 3) uint8 RGB."""

from functools import partial

import cv2
import numpy as np

from phspd.polarization.image import PolarizationImage, in_strips

DOLP_RANGE = 0.4
"""The top of the colour scale: about the most that diffuse reflection gives."""


def draw_dolp(dolp: np.ndarray, top: float = DOLP_RANGE) -> np.ndarray:
    """The viridis scale, from dark violet at 0 to yellow at `top`."""
    coloured = cv2.applyColorMap(_to_bytes(dolp / top), cv2.COLORMAP_VIRIDIS)
    return cv2.cvtColor(coloured, cv2.COLOR_BGR2RGB)


def draw_aolp(aolp: np.ndarray, brightness: np.ndarray | float = 1.0) -> np.ndarray:
    """The angle as a hue: red at 0°, green at 60°, blue at 120°."""
    hsv = np.ones((*aolp.shape, 3), np.float32)
    hsv[..., 0], hsv[..., 2] = np.degrees(2 * aolp), brightness
    return _to_bytes(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def draw_normals(normals: np.ndarray) -> np.ndarray:
    """(H, W, 3) normals in the familiar colours: red right, green up, blue toward the camera.

    A zero vector, which means no data, is black.
    """

    def draw(rows: slice) -> dict[str, np.ndarray]:
        colours = (normals[rows] * np.array([1, -1, -1], np.float32) + 1) / 2
        return {"normals": _to_bytes(colours * normals[rows].any(axis=-1, keepdims=True))}

    return in_strips(draw, len(normals), row_axis=0)["normals"]


def draw_image(image: PolarizationImage) -> dict[str, np.ndarray]:
    """By name: intensity, dolp, aolp, aolp_dolp (bright where polarized) and exposure."""
    return in_strips(partial(_draw_rows, image), len(image.dolp), row_axis=0)


def _draw_rows(image: PolarizationImage, rows: slice) -> dict[str, np.ndarray]:
    dolp, aolp, dark = image.dolp[rows], image.aolp[rows], image.dark[rows]
    grey = _to_bytes((image.stokes[0, rows].clip(0) / 2) ** (1 / 2.2))
    intensity = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    exposure = intensity.copy()
    exposure[image.saturated[rows]], exposure[dark] = (255, 0, 0), (0, 0, 255)
    return {
        "intensity": intensity,
        "dolp": draw_dolp(dolp),
        "aolp": draw_aolp(aolp),
        "aolp_dolp": draw_aolp(aolp, np.sqrt(dolp / DOLP_RANGE).clip(0, 1) * ~dark),
        "exposure": exposure,
    }


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return (values.clip(0, 1) * 255 + 0.5).astype(np.uint8)
