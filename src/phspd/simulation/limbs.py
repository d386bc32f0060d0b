"""Posing SMPL's skeleton by what people describe: angles in degrees, and where limbs point.

Rotations here are (T, 3, 3) matrices, and a `side` is +1 for the left and -1 for the right.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.body.skeleton import PARENTS
from phspd.geometry.mesh import unit

LEFT, RIGHT = 1, -1
ARMS = {LEFT: (13, 16, 18, 20), RIGHT: (14, 17, 19, 21)}
"""Collar, shoulder, elbow and wrist."""
LEGS = {LEFT: (1, 4, 7, 10), RIGHT: (2, 5, 8, 11)}
"""Hip, knee, ankle and ball of the foot."""
SPINE, NECK = [3, 6, 9], [12, 15]
X, Y, Z = np.eye(3)


def turn(degrees: np.ndarray) -> np.ndarray:
    """Matrices from (T, 3) rotation vectors in degrees."""
    return Rotation.from_rotvec(degrees, degrees=True).as_matrix()


def unposed(count: int) -> np.ndarray:
    return np.tile(np.eye(3), (count, 24, 1, 1))


def to_pose(R_parent_joint: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(R_parent_joint.reshape(-1, 3, 3)).as_rotvec().reshape(-1, 24, 3)


def to_local(R_world_joint: np.ndarray) -> np.ndarray:
    local = R_world_joint.copy()
    local[:, 1:] = R_world_joint[:, list(PARENTS[1:])].mT @ R_world_joint[:, 1:]
    return local


def leg_length(rest_joints: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(rest_joints[[1, 4, 7]], axis=0), axis=1).sum())


def heights_above_sole(rest_joints: np.ndarray) -> np.ndarray:
    """(24,) at rest. The joint at the ball of the foot lies about a thirtieth of a leg up."""
    return rest_joints[:, 1] - rest_joints[10, 1] + leg_length(rest_joints) / 30


def aim(
    rest_bone: np.ndarray, rest_hinge: np.ndarray, bone: np.ndarray, hinge: np.ndarray
) -> np.ndarray:
    """The rotations that lay a bone along `bone`, with its hinge as near as can be to `hinge`."""

    def frame(along: np.ndarray, across: np.ndarray) -> np.ndarray:
        along, normal = unit(along), unit(np.cross(along, across))
        return np.stack([along, np.cross(normal, along), normal], axis=-1)

    return frame(bone, hinge) @ frame(rest_bone, rest_hinge).mT


def reach(
    rest_leg: np.ndarray, hip_to_ankle: np.ndarray, hinge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """World rotations of the thigh and shin of a (3, 3) hip, knee and ankle that reach a point."""
    thigh, shin = np.diff(rest_leg, axis=0)
    a, b = np.linalg.norm(thigh), np.linalg.norm(shin)
    distance = np.linalg.norm(hip_to_ankle, axis=-1, keepdims=True).clip(0.2 * (a + b), a + b)
    line = unit(hip_to_ankle)
    forward = unit(np.cross(line, hinge))
    along = (a**2 - b**2 + distance**2) / (2 * distance)
    knee = along * line + np.sqrt((a**2 - along**2).clip(0)) * forward
    hinge = np.cross(forward, line)
    return aim(thigh, X, knee, hinge), aim(shin, X, distance * line - knee, hinge)


def bend_arm(local: np.ndarray, side: int, angles: np.ndarray) -> None:
    """Set an arm from (T, 4) degrees: forward and out from hanging, inward twist, elbow bend."""
    forward, out, twist, bend = angles.T[..., None]
    collar, shoulder, elbow, _ = ARMS[side]
    swing = turn(-forward * X + side * out * Z)
    upper_arm = swing @ turn(-side * twist * Y) @ turn(-side * 90 * Z)
    # The shoulder blade rises and slides with the arm.
    shrug = 0.2 * (np.hypot(forward, out) - 60)
    local[:, collar] = turn(side * (shrug * Z - 0.1 * forward.clip(-60, 90) * Y))
    local[:, shoulder] = local[:, collar].mT @ upper_arm
    local[:, elbow] = turn(-side * bend * Y)


def bend_chain(local: np.ndarray, joints: list[int], degrees: np.ndarray) -> None:
    """Share (T, 3) degrees (bow, turn to the left, lean to the right) evenly among joints."""
    local[:, joints] = turn(degrees / len(joints))[:, None]
