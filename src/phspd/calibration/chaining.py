"""First poses: cameras are placed one by one, through the frames that they share."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from phspd.calibration.lenses import board_poses
from phspd.calibration.model import CornerViews, Estimate, corner_errors
from phspd.errors import PhspdError
from phspd.geometry.board import Board
from phspd.geometry.camera import Camera

MIN_SHARED_FRAMES = 3
MAX_PROPOSALS = 30
MIN_TURN_MARGIN = 3.0
"""A chessboard's wrong way round must fit this many times worse than its right way."""


def chain_cameras(
    board: Board, cameras: tuple[Camera, ...], times: np.ndarray, views: CornerViews
) -> tuple[Estimate, CornerViews]:
    """Pose the board and every camera that has views, in the frame of the one that has most.

    The views come back with a chessboard's corners numbered alike in all of them.
    """
    Ts_camera_board = np.empty((len(views), 4, 4))
    waiting = np.unique(views.camera).tolist()
    for index in waiting:
        own = views.camera == index
        Ts_camera_board[own] = board_poses(board, cameras[index], views.pixels[own])

    Ts_world_camera = np.tile(np.eye(4), (len(cameras), 1, 1))
    Ts_world_board = np.tile(np.eye(4), (len(times), 1, 1))
    # A frame's first pose comes from the camera in which the board is largest.
    sizes = np.nanstd(views.pixels, axis=1).prod(axis=1)
    posed_size = np.zeros(len(times))
    placed: list[int] = []
    while waiting:
        linked = (posed_size[views.frame] > 0) if placed else views.shared
        counts = np.bincount(views.camera[linked], minlength=len(cameras))
        index = max(waiting, key=lambda camera: counts[camera])
        own = views.camera == index
        if placed:
            if counts[index] < MIN_SHARED_FRAMES:
                raise _unlinked(
                    [cameras[i] for i in waiting], [cameras[i] for i in placed], counts[index]
                )
            common = own & linked
            Ts_world_camera[index] = _place(
                board, cameras[index], Ts_camera_board[common], Ts_world_board[views.frame[common]]
            )
        better = own & (sizes > posed_size[views.frame])
        Ts_world_board[views.frame[better]] = Ts_world_camera[index] @ Ts_camera_board[better]
        posed_size[views.frame[better]] = sizes[better]
        waiting.remove(index)
        placed.append(index)

    _follow_turns(board, Ts_world_board, np.flatnonzero(posed_size))
    cameras = tuple(
        replace(camera, T_camera_world=np.linalg.inv(T))
        for camera, T in zip(cameras, Ts_world_camera, strict=True)
    )
    estimate = Estimate.at_rest(board, cameras, times, Ts_world_board)
    return estimate, _renumber(estimate, views)


def _place(
    board: Board, camera: Camera, Ts_camera_board: np.ndarray, Ts_world_board: np.ndarray
) -> np.ndarray:
    """T_world_camera: of the poses that single frames propose, the one on which most agree."""
    turns = np.array([turn for turn, _ in board.symmetries])
    # Each proposal is judged by where it puts two far corners of the board in every frame.
    probes = np.column_stack([board.corners[[0, board.columns - 2]], [1, 1]]).T
    in_world, in_camera = Ts_world_board @ probes, Ts_camera_board @ turns[:, None] @ probes
    proposers = np.unique(np.linspace(0, len(Ts_world_board) - 1, MAX_PROPOSALS).astype(int))
    proposals = Ts_world_board[proposers, None] @ np.linalg.inv(
        Ts_camera_board[proposers, None] @ turns
    )
    gaps = np.linalg.norm(proposals[:, :, None, None] @ in_camera - in_world, axis=-2).mean(axis=-1)
    scores = np.quantile(gaps.min(axis=2), 0.7, axis=-1)
    proposer, turn = np.unravel_index(scores.argmin(), scores.shape)
    rivals = np.delete(scores[proposer], turn)
    if (rivals < max(MIN_TURN_MARGIN * scores.min(), 0.1 * board.square)).any():
        raise PhspdError(
            f"Cannot tell which way round {camera.name} saw the chessboard: the board hardly moved "
            "while other cameras saw it too, or the cameras are out of step. Record it again, "
            "moved and tilted slowly in the shared view, or use a ChArUco board."
        )
    return proposals[proposer, turn]


def _follow_turns(board: Board, Ts_world_board: np.ndarray, frames: np.ndarray) -> None:
    """Keep a chessboard the same way round from each frame to the next."""
    turns = np.array([turn for turn, _ in board.symmetries])
    for last, frame in pairwise(frames):
        options = Ts_world_board[frame] @ turns
        Ts_world_board[frame] = options[(options[:, :3, 0] @ Ts_world_board[last, :3, 0]).argmax()]


def _renumber(estimate: Estimate, views: CornerViews) -> CornerViews:
    options = np.array([views.pixels[:, order] for _, order in estimate.board.symmetries])
    errors = [corner_errors(estimate, replace(views, pixels=pixels)) for pixels in options]
    best = np.nanmean(np.abs(errors), axis=(2, 3)).argmin(axis=0)
    return replace(views, pixels=options[best, np.arange(len(views))])


def _unlinked(waiting: list[Camera], placed: list[Camera], shared: int) -> PhspdError:
    few, many = (", ".join(c.name for c in group) for group in sorted((waiting, placed), key=len))
    return PhspdError(
        f"Cannot place {few}: the board was seen there and by any of {many} together in {shared} "
        f"frames, and {MIN_SHARED_FRAMES} are needed. Record again, and hold the board for a few "
        "seconds where a camera of each group sees its face."
    )
