"""Finding a board in one camera's images."""

from collections.abc import Iterator

import cv2
import numpy as np

from phspd.calibration.corners import CornerRefiner, apply_homography, board_window, square_pixels
from phspd.geometry.board import Board

MIN_CORNERS = 6
SEARCH_SQUARE_PX = 40
"""The size to which squares are brought when the last image showed how large they are."""
SEARCH_SIDE_PX = 1280


class BoardFinder:
    """Looks first where the board last was, so give it one camera's images in order."""

    def __init__(self, board: Board):
        self.board = board
        self._last: np.ndarray | None = None
        self._misses = 0
        self._inverted: bool | None = None
        if board.marker:
            settings = cv2.aruco.DetectorParameters()
            settings.adaptiveThreshWinSizeMin = settings.adaptiveThreshWinSizeMax = 15
            self._reader = cv2.aruco.ArucoDetector(board.marker_codes, settings)
            self._layouts = [board.marker_corners()]
            if board.rows % 2 == 0:
                self._layouts.append(board.marker_corners(legacy=True))

    def find(self, image: np.ndarray) -> np.ndarray | None:
        """(N, 2) pixels of the corners in an 8-bit grey image, NaN where hidden; None if no board.

        A chessboard's corners may be numbered from any of `board.symmetries`.
        """
        for (left, top), (right, bottom), scale in self._searches(image):
            patch = image[top:bottom, left:right]
            if min(patch.shape) * min(scale, 1) < 24:
                continue
            if scale != 1:
                shrinking = cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR
                patch = cv2.resize(patch, None, fx=scale, fy=scale, interpolation=shrinking)
            match = self._match_markers(patch) if self.board.marker else self._match_grid(patch)
            if match is not None:
                places, pixels = match
                corners = self._refine(image, places, (pixels + 0.5) / scale - 0.5 + (left, top))
                if corners is not None:
                    self._misses = 0
                    return corners
        self._misses += 1
        if self._misses > 3:
            self._last = None
        return None

    def _searches(self, image: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """Boxes to search and their magnification, cheapest first."""
        if self._last is not None:
            first, last = board_window(self.board, self._last, image.shape, 1.6)
            yield first, last, min(SEARCH_SQUARE_PX / square_pixels(self.board, self._last), 3)
        whole = np.zeros(2, int), np.array(image.shape[::-1])
        scale = min(SEARCH_SIDE_PX / max(image.shape), 2.5)
        yield *whole, scale
        # A far board in a large image; too slow to try on every image without one.
        if scale < 0.8 and self._misses % 3 == 0:
            yield *whole, min(2.5 * scale, 1)

    def _match_markers(self, patch: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Places on the board and their pixels, from the markers that agree on where it is."""
        for inverted in (False, True) if self._inverted is None else (self._inverted,):
            outlines, ids, _ = self._reader.detectMarkers(~patch if inverted else patch)
            if len(outlines) < 2:
                continue
            pixels = np.array(outlines, dtype=float).reshape(-1, 4, 2)
            tolerance = 0.3 * np.median(np.linalg.norm(pixels[:, 0] - pixels[:, 2], axis=1))
            best = None
            for layout in self._layouts:
                places = layout[ids.ravel().astype(int)]
                H, inliers = cv2.findHomography(
                    places.reshape(-1, 2), pixels.reshape(-1, 2), cv2.RANSAC, tolerance
                )
                agree = inliers.reshape(-1, 4).all(axis=1) & (H is not None)
                if agree.sum() >= max(
                    2, 0.7 * len(pixels), 0 if best is None else len(best[0]) + 1
                ):
                    best = places[agree], pixels[agree]
            if best is not None:
                if len(best[0]) > 3:
                    self._inverted = inverted
                return best[0].reshape(-1, 2), best[1].reshape(-1, 2)
        return None

    def _match_grid(self, patch: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        shape = (self.board.columns - 1, self.board.rows - 1)
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
        for inverted in (False, True) if self._inverted is None else (self._inverted,):
            found, corners = cv2.findChessboardCorners(
                ~patch if inverted else patch, shape, flags=flags
            )
            if found:
                self._inverted = inverted
                grid = corners.reshape(*shape[::-1], 2).astype(float)
                if np.linalg.det([grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]]) < 0:
                    grid = grid[:, ::-1]
                return self.board.corners[:, :2], grid.reshape(-1, 2)
        return None

    def _refine(self, image: np.ndarray, known: np.ndarray, seen: np.ndarray) -> np.ndarray | None:
        """Every visible corner, given that the places `known` lie near the pixels `seen`."""
        board, places = self.board, self.board.corners[:, :2]
        H, _ = cv2.findHomography(known, seen)
        if H is None or square_pixels(board, H) < 4:
            return None
        refiner = CornerRefiner(image, board, H)
        corners = apply_homography(H, places) if board.marker else seen
        checker = 1 - 2 * (np.indices((board.rows - 1, board.columns - 1)).sum(axis=0).ravel() % 2)
        for _ in range(2):
            corners, polarity = refiner.refine(H, places, corners)
            clean = polarity * checker == (1 if polarity @ checker > 0 else -1)
            if not _spans_a_plane(places[clean]):
                return None
            H, _ = cv2.findHomography(
                np.concatenate([known, places[clean]]), np.concatenate([seen, corners[clean]])
            )
            if clean.all():
                break
            corners[~clean] = apply_homography(H, places[~clean])
        if clean.sum() < MIN_CORNERS or (not board.marker and self._continues(refiner, H)):
            return None
        self._last = H
        return np.where(clean[:, None], corners, np.nan)

    def _continues(self, refiner: CornerRefiner, H: np.ndarray) -> bool:
        """Whether the grid is only part of a larger chessboard, and so could be any part of it."""
        grid = self.board.corners[:, :2].reshape(self.board.rows - 1, -1, 2)
        for edge, inner in (
            (grid[0], grid[1]),
            (grid[-1], grid[-2]),
            (grid[:, 0], grid[:, 1]),
            (grid[:, -1], grid[:, -2]),
        ):
            beyond = 2 * edge - inner
            if np.abs(refiner.refine(H, beyond, apply_homography(H, beyond))[1]).mean() > 0.6:
                return True
        return False


def _spans_a_plane(places: np.ndarray) -> bool:
    """Whether the corners fix a homography: four or more, and at least two off any grid line."""
    return len(places) >= 4 and all(
        np.unique(axis, return_counts=True)[1].max() <= len(places) - 2 for axis in places.T
    )
