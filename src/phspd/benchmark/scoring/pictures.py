"""Small RGB pictures of a prediction beside the truth.

Results get published, so none of these shows a camera's image of the person.
"""

from collections.abc import Callable

import cv2
import numpy as np

from phspd.benchmark.metrics.normals import angles_deg
from phspd.body.skeleton import PARENTS
from phspd.polarization.pictures import draw_dolp, draw_normals

SIDE = 144
WORST_ANGLE_DEG = 90
TRUTH_COLOR, PREDICTION_COLOR = (150, 150, 150), (214, 84, 20)
_SPAN_M = 2.3
_MOST_DOTS = 3000


def draw_normal_maps(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The truth, the prediction and the angle between them."""
    person = truth.any(axis=-1, keepdims=True)
    error = draw_dolp(angles_deg(predicted, truth), top=WORST_ANGLE_DEG)
    sheet = np.hstack(
        [np.where(person, t, 255) for t in (draw_normals(truth), draw_normals(predicted), error)]
    )
    zoom = min(SIDE / len(sheet), 2 * SIDE / sheet.shape[1])
    size = max(round(sheet.shape[1] * zoom), 1), max(round(len(sheet) * zoom), 1)
    return cv2.resize(sheet, size, interpolation=cv2.INTER_NEAREST)


def draw_skeletons(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    def bones(tile: np.ndarray, pixels: np.ndarray, color: tuple[int, ...]) -> None:
        lines = np.stack([pixels[1:], pixels[list(PARENTS[1:])]], axis=1)
        cv2.polylines(tile, list(lines), False, color, 1, cv2.LINE_AA)

    return _front_and_side(predicted, truth, bones)


def draw_points(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    def dots(tile: np.ndarray, pixels: np.ndarray, color: tuple[int, ...]) -> None:
        pixels = pixels[:: -(-len(pixels) // _MOST_DOTS)]
        columns, rows = pixels[((pixels >= 0) & (pixels < SIDE)).all(axis=1)].T
        tile[rows, columns] = color

    return _front_and_side(predicted, truth, dots)


def _front_and_side(
    predicted: np.ndarray,
    truth: np.ndarray,
    draw: Callable[[np.ndarray, np.ndarray, tuple[int, ...]], None],
) -> np.ndarray:
    middle, tiles = (truth.min(axis=0) + truth.max(axis=0)) / 2, []
    for axes in ([0, 1], [2, 1]):
        tile = np.full((SIDE, SIDE, 3), 255, np.uint8)
        for points, color in ((truth, TRUTH_COLOR), (predicted, PREDICTION_COLOR)):
            shares = ((points - middle)[:, axes] / _SPAN_M + 0.5).clip(-10, 10)
            draw(tile, (shares * SIDE).astype(np.int32), color)
        tiles.append(tile)
    return np.hstack(tiles)
