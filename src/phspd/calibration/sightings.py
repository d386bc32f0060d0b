"""Searching a take for the board."""

import zlib
from collections import Counter
from collections.abc import Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from phspd.calibration.detection import BoardFinder
from phspd.calibration.model import CornerViews
from phspd.cores import usable_cores
from phspd.errors import UnreadableFrameError
from phspd.geometry.board import Board
from phspd.geometry.camera import Camera
from phspd.progress import progress
from phspd.storage.take import Take

MAX_FRAMES = 300
RUN_FRAMES = 4
"""A long take is sampled in runs of this many frames, which show how the board was moving."""
MAX_RATE = 15.0


@dataclass(frozen=True)
class Sightings:
    frames: np.ndarray
    times: np.ndarray
    """(F,) numbers and times of the frames that were searched."""
    views: CornerViews
    unreadable: tuple[str, ...]
    """Why each image that was passed over could not be read."""
    repeats: Counter[str]
    """By camera, the images of the board that were passed over as copies of an earlier one."""


def choose_frames(
    take: Take, wanted: Container[int] | None = None, most: int = MAX_FRAMES
) -> np.ndarray:
    frames = take.frames
    if wanted is not None:
        frames = frames[np.array([frame in wanted for frame in frames.tolist()], bool)]
    if len(frames) > most:
        frames = frames[:: max(min(round(take.rig.fps / MAX_RATE), len(frames) // most), 1)]
    if len(frames) > most:
        starts = np.linspace(0, len(frames) - RUN_FRAMES, most // RUN_FRAMES).astype(int)
        frames = frames[np.unique(starts[:, None] + np.arange(RUN_FRAMES))]
    return frames


def find_boards(
    take: Take,
    cameras: Sequence[Camera],
    board: Board,
    frames: np.ndarray,
    show_progress: bool = False,
) -> Sightings:
    """Search `frames` of every camera but the depth cameras. Views index `cameras` and `frames`.

    A replayed recording or a stalled camera repeats images. Each counts once, since a copy would
    lower the uncertainty and add nothing.
    """
    pixels = np.full((len(cameras), len(frames), len(board.corners), 2), np.nan)
    wanted = np.array([np.isin(frames, take.frames_of(c)) & (c.kind != "depth") for c in cameras])
    unreadable, repeats = [], Counter[str]()

    def search(index: int) -> None:
        camera, finder = cameras[index], BoardFinder(board)
        showed_board: dict[int, bool] = {}
        for place in np.flatnonzero(wanted[index]):
            try:
                image = read_grey(take, camera, int(frames[place]))
                if (checksum := zlib.crc32(image.tobytes())) in showed_board:
                    repeats[camera.name] += showed_board[checksum]
                else:
                    corners = finder.find(image)
                    showed_board[checksum] = corners is not None
                    pixels[index, place] = np.nan if corners is None else corners
            except UnreadableFrameError as error:
                unreadable.append(str(error))
            advance(1)

    with (
        progress("Finding the board", int(wanted.sum()), show_progress) as advance,
        ThreadPoolExecutor(usable_cores()) as pool,
    ):
        list(pool.map(search, range(len(cameras))))

    times = take.label_times(frames)
    delays = np.array([take.view_times(camera, frames) - times for camera in cameras])
    seen = np.nonzero(np.isfinite(pixels).any(axis=(2, 3)))
    views = CornerViews(seen[0], seen[1], delays[seen], pixels[seen])
    return Sightings(frames, times, views, tuple(sorted(unreadable)), +repeats)


def read_grey(take: Take, camera: Camera, frame: int) -> np.ndarray:
    """An 8-bit image on the grid that the camera's `K` describes."""
    image = take.read(camera, frame)
    if camera.kind == "color":
        return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    # Raw counts are linear and seldom fill their range; infrared falls with distance squared.
    linear: np.ndarray = image.astype(np.float32)
    if camera.kind == "polarization":
        linear = cv2.resize(linear, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
    white = max(1.3 * float(np.percentile(linear[::4, ::4], 99.9)), 1.0)
    return cv2.convertScaleAbs(np.sqrt(linear), alpha=255 / np.sqrt(white))
