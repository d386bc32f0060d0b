"""What the depth cameras read on the board."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from phspd.calibration.model import DepthViews, Estimate, Views, depth_to_board
from phspd.calibration.optics import Optic
from phspd.errors import UnreadableFrameError
from phspd.geometry.board import Board
from phspd.geometry.camera import Camera, transform_points
from phspd.storage.take import Take

MAX_VIEWS = 120
MAX_INCIDENCE = np.radians(55)
INTERIOR = 0.7
"""The share of the board's width and height that is read, clear of edges and hands."""
MAX_GAP_M = 0.3
MAX_ROUGHNESS_M = 0.02
MIN_PIXELS = 30

_GRID = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 24)] * 2, [0]), axis=-1).reshape(-1, 3)


def read_board_depth(
    take: Take, optics: Sequence[Optic], frames: np.ndarray, estimate: Estimate, posed: np.ndarray
) -> DepthViews:
    """Fit a plane to each depth image where `estimate` puts the board, in the `posed` frames."""
    found = []
    for index, optic in enumerate(optics):
        if optic.depth is None:
            continue
        places = posed[np.isin(frames[posed], take.frames_of(optic.depth))]
        delays = take.view_times(optic.depth, frames[places]) - estimate.times[places]
        Ts = estimate.Ts_camera_board(Views(np.full(len(places), index), places, delays))
        facing = np.sum(Ts[:, :3, 2] * Ts[:, :3, 3], axis=1) / np.linalg.norm(Ts[:, :3, 3], axis=1)
        usable = np.flatnonzero((facing > np.cos(MAX_INCIDENCE)) & (Ts[:, 2, 3] > 0))
        for view in usable[:: len(usable) // MAX_VIEWS + 1]:
            with suppress(UnreadableFrameError):
                metres = take.read(optic.depth, int(frames[places[view]])) * optic.depth.depth_unit
                plane = _fit_plane(estimate.board, estimate.cameras[index], Ts[view], metres)
                if plane is not None:
                    found.append((index, places[view], delays[view], *plane))
    if not found:
        none = np.zeros(0, int)
        return DepthViews(none, none, np.zeros(0), np.zeros((0, 4, 3)), np.zeros((0, 4)))
    return DepthViews(*map(np.array, zip(*found, strict=True)))


def _fit_plane(
    board: Board, camera: Camera, T_camera_board: np.ndarray, metres: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Four rays, and the depth along each of the plane that the readings make."""
    places = _GRID * [*board.size * INTERIOR, 0]
    pixels, _ = camera.project(transform_points(camera.T_world_camera @ T_camera_board, places))
    inside = camera.contains(pixels)
    if inside.mean() < 0.8:
        return None
    pixels = np.unique(np.round(pixels[inside]).astype(int), axis=0)
    rays, depth = camera.rays(pixels), metres[pixels[:, 1], pixels[:, 0]]
    gaps = depth - depth_to_board(T_camera_board, rays)
    near = (depth > 0) & (np.abs(gaps) < MAX_GAP_M)
    if near.sum() < max(MIN_PIXELS, 0.4 * len(pixels)):
        return None
    rays, depth, gaps = rays[near], depth[near], gaps[near] - np.median(gaps[near])
    for _ in range(3):
        roughness = 1.4826 * np.median(np.abs(gaps)) + 1e-4
        flat = np.abs(gaps) < 3 * roughness
        # A plane's inverse depth is linear in the rays.
        plane = np.linalg.lstsq(rays[flat], 1 / depth[flat])[0]
        gaps = depth - 1 / (rays @ plane)
    if roughness > MAX_ROUGHNESS_M or flat.mean() < 0.75:
        return None
    offsets = rays[flat].std(axis=0) * [[-1, -1, 0], [-1, 1, 0], [1, -1, 0], [1, 1, 0]]
    four = rays[flat].mean(axis=0) + offsets
    return four, 1 / (four @ plane)
