"""How someone carries a calibration board through a studio."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from phspd.geometry.board import Board
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.mesh import unit
from phspd.geometry.rig import Rig

SECONDS_PER_STOP = 3.0
HEIGHTS_M = (0.6, 1.9)
_STAGE_RADIUS_M = 0.6
_SHARED_TILT, _CLOSE_TILT, _ROLL = np.radians([20, 35, 25])
_WIDEST_SHARED_GAP = np.radians(120)


class BoardTour:
    """The board is shown between each two neighbouring devices, then close to each in turn.

    Stop k is passed, without halting, at `(k + 0.5) * SECONDS_PER_STOP`.
    """

    def __init__(
        self,
        rig: Rig,
        board: Board,
        T_world_stage: np.ndarray,
        stops: int,
        rng: np.random.Generator,
    ):
        self._T_world_stage, self._rng = T_world_stage, rng
        self._T_stage_world = np.linalg.inv(T_world_stage)
        cameras = [
            max((c for c in rig.cameras if c.device == device), key=lambda c: c.kind == "color")
            for device in rig.devices
        ]
        cameras.sort(key=self._bearing)
        pairs = [
            (first, second)
            for first, second in zip(cameras, [*cameras[1:], cameras[0]], strict=True)
            if (self._bearing(second) - self._bearing(first)) % (2 * np.pi) < _WIDEST_SHARED_GAP
        ]
        shared = stops // 2 if pairs else 0
        places = [self._between(*pairs[k * len(pairs) // shared]) for k in range(shared)]
        close = stops - shared
        places += [self._close_to(cameras[k * len(cameras) // close], board) for k in range(close)]
        times = (np.arange(stops) + 0.5) * SECONDS_PER_STOP
        self._centres = CubicSpline(times, [centre for centre, _ in places], bc_type="natural")
        self._turns = RotationSpline(times, Rotation.concatenate([turn for _, turn in places]))

    def T_world_board(self, time: float) -> np.ndarray:
        T = np.eye(4)
        T[:3, :3], T[:3, 3] = self._turns(time).as_matrix(), self._centres(time)
        return self._T_world_stage @ T

    def _position(self, camera: Camera) -> np.ndarray:
        return transform_points(self._T_stage_world, camera.position)

    def _bearing(self, camera: Camera) -> float:
        x, _, z = self._position(camera)
        return float(np.arctan2(x, z))

    def _between(self, first: Camera, second: Camera) -> tuple[np.ndarray, Rotation]:
        centre = self._rng.uniform(-_STAGE_RADIUS_M, _STAGE_RADIUS_M, 3)
        centre[1] = self._rng.uniform(*HEIGHTS_M)
        facing = unit(self._position(first) - centre) + unit(self._position(second) - centre)
        return centre, self._facing(facing, _SHARED_TILT)

    def _close_to(self, camera: Camera, board: Board) -> tuple[np.ndarray, Rotation]:
        """Anywhere in the image, at a distance at which the board fills a third to a half of it."""
        size = np.array([camera.width, camera.height])
        distance = camera.K[0, 0] * board.size.max() / (size.max() * self._rng.uniform(0.3, 0.55))
        in_world = camera.unproject(self._rng.uniform(0.15, 0.85, 2) * size, np.array(distance))
        centre = transform_points(self._T_stage_world, in_world)
        centre[1] = np.clip(centre[1], *HEIGHTS_M)
        return centre, self._facing(self._position(camera) - centre, _CLOSE_TILT)

    def _facing(self, towards: np.ndarray, tilt: float) -> Rotation:
        into_paper = -unit(towards)
        right = unit(np.cross(into_paper, (0, 1, 0)))
        upright = Rotation.from_matrix(
            np.column_stack([right, np.cross(into_paper, right), into_paper])
        )
        return upright * Rotation.from_rotvec(self._rng.uniform(-1, 1, 3) * (tilt, tilt, _ROLL))
