"""A printed calibration board: ChArUco or chessboard."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from phspd.errors import PhspdError

MAX_SQUARES = 40
SQUARE_RANGE_M = (0.002, 0.5)
DICTIONARIES = {
    name.removeprefix("DICT_").upper(): getattr(cv2.aruco, name)
    for name in dir(cv2.aruco)
    if name.startswith("DICT_")
}
_FORMS = (
    "Write charuco:COLUMNSxROWS:SQUARE:MARKER:DICTIONARY or chessboard:COLUMNSxROWS:SQUARE, "
    "counting squares, with lengths in metres: charuco:4x5:0.054:0.0405:4X4_1000."
)


@dataclass(frozen=True)
class Board:
    """Its frame is centred on the pattern: x right, y down as printed, z into the paper."""

    columns: int
    rows: int
    square: float
    marker: float = 0.0
    """The side of a marker in metres; 0 for a plain chessboard."""
    dictionary: str = ""

    def __str__(self) -> str:
        grid = f"{self.columns}x{self.rows}:{self.square:g}"
        if self.marker:
            return f"charuco:{grid}:{self.marker:g}:{self.dictionary}"
        return f"chessboard:{grid}"

    @property
    def size(self) -> np.ndarray:
        """Width and height of the pattern in metres."""
        return np.array([self.columns, self.rows]) * self.square

    @cached_property
    def corners(self) -> np.ndarray:
        """(N, 3) inner corners, row by row, as OpenCV numbers them."""
        rows, columns = np.mgrid[1 : self.rows, 1 : self.columns].reshape(2, -1)
        flat = np.column_stack([columns, rows]) * self.square - self.size / 2
        return np.column_stack([flat, np.zeros(len(flat))])

    @cached_property
    def symmetries(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each 4x4 turn that a detector cannot tell, and the corner to which each corner goes."""
        grid = np.arange(len(self.corners)).reshape(self.rows - 1, self.columns - 1)
        quarters = [0] if self.marker else [0, 1, 2, 3] if self.rows == self.columns else [0, 2]
        turns = []
        for count in quarters:
            turn = np.eye(4)
            turn[:2, :2] = np.linalg.matrix_power([[0, -1], [1, 0]], count)
            turns.append((turn, np.rot90(grid, count).ravel()))
        return turns

    @cached_property
    def marker_codes(self) -> cv2.aruco.Dictionary:
        """Only the markers on this board: fewer codes are quicker to try and harder to mistake."""
        full = cv2.aruco.getPredefinedDictionary(DICTIONARIES[self.dictionary])
        used = full.bytesList[: self.columns * self.rows // 2]
        return cv2.aruco.Dictionary(used, full.markerSize, full.maxCorrectionBits)

    def marker_corners(self, legacy: bool = False) -> np.ndarray:
        """(M, 4, 2) by id. OpenCV before 4.6 (`legacy`) began even-rowed boards with a marker."""
        grid = (self.columns, self.rows)
        layout = cv2.aruco.CharucoBoard(grid, self.square, self.marker, self.marker_codes)
        layout.setLegacyPattern(legacy)
        return np.array(layout.getObjPoints(), dtype=float)[..., :2] - self.size / 2

    def black_cells(self) -> np.ndarray:
        """(K, 3) left, top and side of every black square and every black cell of a marker."""
        rows, columns = np.nonzero(np.indices((self.rows, self.columns)).sum(axis=0) % 2 == 0)
        origins = np.column_stack([columns, rows]) * self.square - self.size / 2
        cells = [np.column_stack([origins, np.full(len(origins), self.square)])]
        if self.marker:
            across = self.marker_codes.markerSize + 2
            side = self.marker / across
            for index, outline in enumerate(self.marker_corners()):
                bits = self.marker_codes.generateImageMarker(index, across)
                origins = outline[0] + np.argwhere(bits.T == 0) * side
                cells.append(np.column_stack([origins, np.full(len(origins), side)]))
        return np.concatenate(cells)


def parse_board(text: str) -> Board:
    """Read a board as `--board` gives it."""
    kind, *fields = (field.strip().upper() for field in text.replace(",", ".").split(":"))
    try:
        if len(fields) != {"CHARUCO": 4, "CHESSBOARD": 2, "CHECKERBOARD": 2}[kind]:
            raise ValueError
        columns, rows = (int(count) for count in fields[0].replace("×", "X").split("X"))
        lengths = [float(field) for field in fields[1:3]]
    except (KeyError, ValueError):
        raise PhspdError(f"'{text}' is not a board. {_FORMS}") from None

    fewest = 3 if kind == "CHARUCO" else 4
    if not fewest <= min(columns, rows) <= max(columns, rows) <= MAX_SQUARES or columns * rows < 12:
        raise PhspdError(
            f"The board '{text}' needs {fewest} to {MAX_SQUARES} squares each way, and 12 in all."
        )
    if not SQUARE_RANGE_M[0] <= lengths[0] <= SQUARE_RANGE_M[1]:
        raise PhspdError(
            f"The board '{text}' has squares of {lengths[0]:g} m. Give lengths in metres."
        )
    if kind != "CHARUCO":
        return Board(columns, rows, lengths[0])
    if not math.isfinite(lengths[1]) or not 0.3 <= lengths[1] / lengths[0] <= 0.95:
        raise PhspdError(
            f"In the board '{text}', a marker must be 30 to 95% as wide as a square. {_FORMS}"
        )
    dictionary = fields[3].removeprefix("DICT_")
    if dictionary not in DICTIONARIES:
        raise PhspdError(
            f"There is no marker dictionary '{fields[3]}'. Choose from: {', '.join(DICTIONARIES)}."
        )
    board = Board(columns, rows, lengths[0], lengths[1], dictionary)
    if len(board.marker_codes.bytesList) < columns * rows // 2:
        raise PhspdError(
            f"The board '{text}' has {columns * rows // 2} markers, more than {dictionary} holds. "
            "Choose a larger dictionary."
        )
    return board
