"""A board waved before pinhole cameras, drawn by OpenCV alone: quick, and independent of phspd."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from phspd.geometry.board import parse_board
from phspd.geometry.camera import Camera, nominal_intrinsics
from phspd.geometry.rig import Rig
from phspd.simulation.rigs import look_at
from phspd.storage.take import Take

CHARUCO = parse_board("charuco:5x4:0.12:0.09:4X4_50")
TEXELS = 48
FPS = 10.0


def camera_at(name, degrees, kind="color", device=None, height=1.3):
    """1.5 m from the middle of a room whose floor is y = 0."""
    angle = np.radians(degrees)
    pose = look_at((1.5 * np.sin(angle), height, 1.5 * np.cos(angle)), (0, 1, 0))
    K = np.array([[420.0, 0, 243], [0, 420, 176], [0, 0, 1]])
    return Camera(name, kind, device or name, 480, 360, K, T_camera_world=pose)


def printed(board, legacy=False):
    """With a margin of one square."""
    if not board.marker:
        squares = np.indices((board.rows, board.columns)).sum(axis=0) % 2 * 255
        picture = np.kron(squares, np.ones((TEXELS, TEXELS))).astype(np.uint8)
    else:
        codes = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{board.dictionary}"))
        pattern = cv2.aruco.CharucoBoard((board.columns, board.rows), TEXELS, 0.75 * TEXELS, codes)
        pattern.setLegacyPattern(legacy)
        picture = pattern.generateImage((board.columns * TEXELS, board.rows * TEXELS))
    return np.pad(picture, TEXELS, constant_values=255)


def waving(time, heading=0.0):
    """T_world_board."""
    T = np.eye(4)
    tilt = [0.45 * np.sin(2.3 * time), heading + 0.4 * np.sin(1.7 * time + 1), 0.3 * np.sin(time)]
    T[:3, :3] = Rotation.from_euler("zxy", np.roll(tilt, 1)).as_matrix() @ np.diag([1, -1, -1])
    T[:3, 3] = np.array([0.22, 0.14, 0.3]) * np.sin(np.array([2.0, 2.9, 1.3]) * time - [0, 0, 2])
    T[1, 3] += 1
    return T


def photograph(camera, board, T_world_board, picture=None):
    picture = printed(board) if picture is None else picture
    T = camera.T_camera_world @ T_world_board
    if T[:3, 2] @ T[:3, 3] < 0.3:
        return np.full((camera.height, camera.width), 110, np.uint8)
    size = board.square / TEXELS
    left, top = -(np.array(picture.shape[::-1]) - 1) / 2 * size
    H = camera.K @ T[:3, [0, 1, 3]] @ [[size, 0, left], [0, size, top], [0, 0, 1]]
    soft = cv2.GaussianBlur(30 + picture // 4 * 3, (0, 0), 0.9)
    return cv2.warpPerspective(soft, H, (camera.width, camera.height), borderValue=110)


def range_image(camera, board, T_world_board):
    """Millimetres to the board or to the floor, with the camera's bias and 2 mm of noise."""
    rays = camera.pixel_rays @ camera.T_world_camera[:3, :3].T
    floor = np.where(rays[..., 1] < -0.25, -camera.position[1] / rays[..., 1].clip(max=-0.25), 0)
    normal, centre = T_world_board[:3, 2], T_world_board[:3, 3]
    depth = (centre - camera.position) @ normal / (rays @ normal)
    places = (camera.position - centre + rays * depth[..., None]) @ T_world_board[:3, :2]
    on_board = np.abs(places) < board.size / 2 + board.square
    depth = np.where(on_board[..., 0] & on_board[..., 1], depth, floor)
    noise = np.random.default_rng(0).normal(0, 0.002, depth.shape)
    return np.round(1000 * (depth + camera.depth_bias + noise) * (depth > 0)).astype(np.uint16)


class BoardTake(Take):
    """`lags` are unrecorded delays by camera; `moved(camera, frame)` gives a camera as it stood."""

    def __init__(
        self, cameras, board=CHARUCO, frames=24, path=waving, lenses=True, lags=None, moved=None
    ):
        self.truth, self.board, self.count = Rig(tuple(cameras), FPS), board, frames
        self.board_at, self.lags, self.moved = path, lags or {}, moved or (lambda c, _: c)
        self.picture = printed(board)
        blank = [replace(c, T_camera_world=np.eye(4), depth_bias=0.0) for c in cameras]
        if not lenses:
            blank = [
                replace(c, K=nominal_intrinsics(480, 360), has_intrinsics=False) for c in blank
            ]
        super().__init__(Path("board-take"), "board-take", Rig(tuple(blank), FPS, False))

    def frames_of(self, camera):
        return np.arange(self.count)

    def timestamps(self, camera):
        return {}

    def read(self, camera, frame):
        true = self.moved(self.truth[camera.name], frame)
        T_world_board = self.board_at(frame / FPS + self.lags.get(camera.name, 0))
        if camera.kind == "depth":
            return range_image(true, self.board, T_world_board)
        return photograph(true, self.board, T_world_board, self.picture)


def pose_errors(rig, truth):
    """The largest error in millimetres and in degrees of any camera's pose beside the first."""
    first = truth.cameras[0]
    T_true_found = first.T_world_camera @ rig[first.name].T_camera_world
    gaps = np.array(
        [c.T_camera_world @ T_true_found @ rig[c.name].T_world_camera for c in truth.cameras]
    )
    turn = Rotation.from_matrix(gaps[:, :3, :3]).magnitude().max()
    return 1000 * np.linalg.norm(gaps[:, :3, 3], axis=1).max(), np.degrees(turn)
