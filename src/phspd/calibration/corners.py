"""Sub-pixel corners of a board, found as the points about which the pattern is symmetric.

Symmetry survives defocus, motion blur, gamma and spreading ink, all of which move an edge.
"""

from functools import cache

import cv2
import numpy as np

from phspd.geometry.board import Board

SAMPLES_PER_SQUARE = 24
ARM_SQUARES = 0.42
"""How far along each of its four edges a corner is examined."""
MAX_SQUARE_PX = 56
"""Larger squares are examined in a reduced image, so that no edge falls between samples."""
MAX_ASYMMETRY = 0.3
MAX_SHIFT_SQUARES = 0.25
MIN_CONTRAST = 2.0


def apply_homography(H: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(points.reshape(-1, 1, 2), H).reshape(points.shape)


def square_pixels(board: Board, H: np.ndarray) -> float:
    """The side in pixels of a square at the board's centre."""
    outline = apply_homography(H, np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]]) * board.square)
    return float(np.sqrt(cv2.contourArea(outline.astype(np.float32))))


def board_window(board: Board, H: np.ndarray, shape: tuple[int, ...], grow: float) -> np.ndarray:
    """(2, 2) first and past-the-last pixel of the box around the board scaled by `grow`."""
    outline = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * board.size * grow / 2
    pixels = apply_homography(H, outline)
    return np.clip([pixels.min(axis=0) - 4, pixels.max(axis=0) + 5], 0, shape[::-1]).astype(int)


class CornerRefiner:
    """Examines one grey image, in which the homography `H` roughly places the board."""

    def __init__(self, image: np.ndarray, board: Board, H: np.ndarray):
        self.board = board
        self.origin, (right, bottom) = board_window(board, H, image.shape, 1.4)
        patch = image[self.origin[1] : bottom, self.origin[0] : right]
        self.scale = 1
        while square_pixels(board, H) > MAX_SQUARE_PX * self.scale and min(patch.shape) > 16:
            patch, self.scale = cv2.pyrDown(patch), self.scale * 2
        smooth = cv2.GaussianBlur(patch.astype(np.float32), (0, 0), 0.9)
        slopes = [cv2.Scharr(smooth, -1, *order, scale=1 / 32) for order in ((1, 0), (0, 1))]
        self.layers = cv2.merge([smooth, *slopes])

    def refine(
        self, H: np.ndarray, places: np.ndarray, pixels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move (N, 2) `pixels` to the corners at (N, 2) `places` on the board.

        Also returns each corner's polarity: 1 where its top-left square is the lighter, -1 where
        it is the darker, and 0 where there is no clean corner, as under a thumb.
        """
        offsets = _offsets(self.board)
        around = places[:, None, None] + np.stack([offsets, -offsets]) * self.board.square
        spread = apply_homography(H, around) - apply_homography(H, places)[:, None, None]
        spread = (spread / self.scale).astype(np.float32)
        start = (pixels - self.origin) / self.scale
        centres = start.copy()
        last = np.array(self.layers.shape[1::-1], np.float32) - 1
        for _ in range(4):
            at = spread + centres.astype(np.float32)[:, None, None]
            within = (at >= 0) & (at <= last)
            inside = (
                within[:, 0, :, 0] & within[:, 0, :, 1] & within[:, 1, :, 0] & within[:, 1, :, 1]
            )
            samples = cv2.remap(self.layers, at.reshape(len(at), -1, 2), None, cv2.INTER_LINEAR)
            samples = samples.reshape(*at.shape[:3], 3) * inside[:, None, :, None]
            difference = samples[:, 0] - samples[:, 1]
            level = (samples[:, 0, :, :1] + samples[:, 1, :, :1]) / 2
            # The last two unknowns take up uneven light, which would otherwise pull the corner.
            jacobian = np.concatenate([difference[..., 1:], level * offsets], axis=-1)
            normal = jacobian.mT @ jacobian + 1e-3 * np.eye(4)
            step = -np.linalg.solve(normal, jacobian.mT @ difference[..., :1])
            centres += step[:, :2, 0].clip(-3, 3)
            if np.abs(step[:, :2]).max() < 0.02:
                break

        count = inside.sum(axis=1).clip(1)
        asymmetry = np.sqrt(((difference[..., :1] + jacobian @ step) ** 2).sum((1, 2)) / count)
        quadrant = np.sign(offsets.prod(axis=1)) * (
            np.abs(offsets).min(axis=1) < _clear(self.board)
        )
        centred = (level[..., 0] - (level.sum(axis=(1, 2)) / count)[:, None]) * inside
        contrast = 2 * (centred @ quadrant) / (inside @ np.abs(quadrant)).clip(1)
        shift = np.linalg.norm(centres - start, axis=1) * self.scale
        clean = (
            (count > len(offsets) / 3)
            & (np.abs(contrast) > MIN_CONTRAST)
            & (asymmetry < MAX_ASYMMETRY * np.abs(contrast))
            & (np.abs(step[:, :2, 0]).max(axis=1) < 0.2)
            & (shift < MAX_SHIFT_SQUARES * square_pixels(self.board, H))
        )
        return centres * self.scale + self.origin, np.sign(contrast) * clean


def _clear(board: Board) -> float:
    """The plain margin beside each edge, in squares."""
    return max((1 - board.marker / board.square) / 2, 0.05)


@cache
def _offsets(board: Board) -> np.ndarray:
    """Half of a cross of samples along a corner's edges, clear of the markers; in squares."""
    reach = round(ARM_SQUARES * SAMPLES_PER_SQUARE)
    steps = (np.arange(-reach, reach) + 0.5) / SAMPLES_PER_SQUARE
    grid = np.stack(np.meshgrid(steps, steps[reach:]), axis=-1).reshape(-1, 2)
    return grid[np.abs(grid).min(axis=1) < min(_clear(board), 0.2)].astype(np.float32)
