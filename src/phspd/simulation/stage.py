"""Where the subject stands in a rig's world, which may have any origin and any way up.

The stage's own frame has y up, the floor at y = 0 and the subject at the origin, facing +z.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.geometry.mesh import unit
from phspd.geometry.rig import Rig

_AIM_HEIGHT_M = 1.0
_USUAL_DISTANCE_M = 2.5
_PLAINLY_UP_DEG, _NEARLY_UP_DEG = 5.0, 20.0


def find_stage(rig: Rig) -> np.ndarray:
    """`T_world_stage`: under the point that the cameras aim at, facing the polarization camera.

    If a world axis is nearly up, and its zero lies where a floor could, that is the floor.
    """
    poses = np.array([camera.T_world_camera for camera in rig.cameras])
    up, aim = _up(poses), _aim(poses)
    axis = np.sign(up) * (np.abs(up) == np.abs(up).max())
    tilt = np.degrees(np.arccos(min(up @ axis, 1)))
    above_zero = 0.4 < aim @ axis < 1.7 and (poses[:, :3, 3] @ axis).min() > 0.1
    floor_known = above_zero and tilt < _NEARLY_UP_DEG
    if floor_known or tilt < _PLAINLY_UP_DEG:
        up = axis
    height = aim @ up if floor_known else _AIM_HEIGHT_M

    front = (rig.of_kind("polarization") or rig.cameras)[0].T_world_camera
    # The second term serves a camera that looks straight down.
    left = unit(np.cross(up, -front[:3, 2] + 1e-3 * front[:3, 1]))
    T_world_stage = np.eye(4)
    T_world_stage[:3] = np.column_stack([left, up, np.cross(left, up), aim - height * up])
    return T_world_stage


def move_parameters(
    T_new_old: np.ndarray, pose: np.ndarray, transl: np.ndarray, pelvis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(T, 24, 3) pose and (T, 3) transl in another frame. `pelvis` is the shaped joint at rest."""
    turn = Rotation.from_matrix(T_new_old[:3, :3])
    pose = pose.astype(float)
    pose[:, 0] = (turn * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    return pose, turn.apply(transl + pelvis) + T_new_old[:3, 3] - pelvis


def _aim(poses: np.ndarray) -> np.ndarray:
    """The point nearest to all optical axes; where they are parallel, a usual distance ahead."""
    forward, positions = poses[:, :3, 2], poses[:, :3, 3]
    across = np.eye(3) - 0.99 * forward[:, :, None] * forward[:, None]
    ahead = positions + _USUAL_DISTANCE_M * forward
    aim = np.linalg.solve(across.sum(axis=0), np.einsum("cij,cj->i", across, ahead))
    return aim if (((aim - positions) * forward).sum(axis=1) > 0.8).all() else ahead.mean(axis=0)


def _up(poses: np.ndarray) -> np.ndarray:
    """Cameras stand at similar heights, and one image axis of each is level, even on its side."""
    right, down, forward, positions = poses[:, :3].transpose(2, 0, 1)
    spread = (positions - positions.mean(axis=0)) / _USUAL_DISTANCE_M
    up = _most_perpendicular(np.concatenate([spread, forward, 0.5 * right]))
    level = np.where((np.abs(right @ up) <= np.abs(down @ up))[:, None], right, down)
    up = _most_perpendicular(np.concatenate([0.2 * spread, 0.1 * forward, level]))
    return up if (down + forward).sum(axis=0) @ up < 0 else -up


def _most_perpendicular(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(vectors.T @ vectors)[1][:, 0]
