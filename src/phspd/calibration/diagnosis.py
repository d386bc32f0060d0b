"""Why a camera found no board: the usual slips, tried on a few of its images."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from phspd.calibration.detection import BoardFinder
from phspd.calibration.sightings import read_grey
from phspd.errors import UnreadableFrameError
from phspd.geometry.board import Board
from phspd.geometry.camera import Camera
from phspd.storage.take import Take

IMAGES_TRIED = 3
_FAMILIES = ("4X4_1000", "5X5_1000", "6X6_1000", "7X7_1000", "ARUCO_ORIGINAL", "APRILTAG_36H11")


def advise_on_missing_board(take: Take, camera: Camera, board: Board) -> str:
    frames, images = take.frames_of(camera), []
    if not len(frames):
        return "It has no images. Record it again, or leave it out with --devices."
    for place in np.linspace(0, len(frames), IMAGES_TRIED + 2)[1:-1].astype(int):
        with suppress(UnreadableFrameError):
            images.append(read_grey(take, camera, int(frames[place])))

    def found(candidate: Board, columns: slice = slice(None)) -> bool:
        finder = BoardFinder(candidate)
        return any(finder.find(image[:, columns].copy()) is not None for image in images)

    if not found(board):
        for other in _likely_boards(board):
            if found(other):
                return f"It does show this board, counted in squares: --board {other}"
        if board.marker and found(board, slice(None, None, -1)):
            return "Its images are mirrored. Flip them left to right, or turn mirroring off."
    return (
        "Check --board, then record the board facing this camera, well lit, moving slowly, and "
        "near enough that a square is 20 pixels wide."
    )


def _likely_boards(board: Board) -> Iterator[Board]:
    turned = replace(board, columns=board.rows, rows=board.columns)
    if board.marker:
        yield turned
    yield replace(board, columns=board.columns + 1, rows=board.rows + 1)
    if board.marker:
        for family in _FAMILIES:
            if not family.startswith(board.dictionary[:3]):
                yield from (replace(b, dictionary=family) for b in (board, turned))
