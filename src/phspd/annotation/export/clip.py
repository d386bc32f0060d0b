"""A body's motion, and the changes of world and of timing that formats need."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import roma
import torch

from phspd.body.landmarks import keypoint_landmarks
from phspd.body.model import Body, PosedSkeleton, SkinnedPoints
from phspd.body.skeleton import JOINT_NAMES
from phspd.geometry.mesh import unit
from phspd.simulation.stage import move_parameters
from phspd.storage.labels import Labels

SNAP_TO_AXIS_RAD = np.radians(8)
"""A person whose mean posture is this near a world axis stands in a world made level."""
FLOOR_SAMPLE_FRAMES = 100

_TRUNK = ("pelvis", "spine1", "spine2", "spine3", "neck", "head")
_FEET = ("left_ankle", "right_ankle", "left_foot", "right_foot")
_Z_UP_FROM_Y_UP = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])


@dataclass(frozen=True, eq=False)
class Clip:
    body: Body
    betas: np.ndarray
    frame: np.ndarray
    time: np.ndarray
    pose: np.ndarray
    transl: np.ndarray
    clothing: np.ndarray | None = None

    @classmethod
    def of(cls, body: Body, labels: Labels) -> "Clip":
        motion = labels.frame, labels.time, labels.pose, labels.transl
        return cls(body, labels.betas, *motion, labels.clothing)

    @property
    def rest_joints(self) -> np.ndarray:
        return self.body.rest_joints(self._shape).numpy()

    def rest_vertices(self, clothed: bool = False) -> np.ndarray:
        clothing = _tensor(self.clothing) if clothed and self.clothing is not None else None
        return self.body.rest_vertices(self._shape, clothing).numpy()

    def joints(self, rows: slice = slice(None)) -> np.ndarray:
        return self._skeleton(rows).joints.numpy()

    def vertices(self, rows: slice, clothed: bool = False) -> np.ndarray:
        """(T, V, 3). `clothed` adds the clothes, where they were fitted."""
        return self._posed(self.body.mesh, _tensor(self.rest_vertices(clothed)), rows)

    def keypoints(self) -> np.ndarray:
        """(T, 28, 3) in `KEYPOINT_NAMES` order."""
        landmarks = keypoint_landmarks(self.body)
        return self._posed(landmarks, landmarks.shaped(self._shape), slice(None))

    def moved(self, T_new_world: np.ndarray) -> "Clip":
        pose, transl = move_parameters(T_new_world, self.pose, self.transl, self.rest_joints[0])
        return replace(self, pose=pose, transl=transl)

    def filled(self, frames: np.ndarray) -> "Clip":
        """A row for each of `frames`, interpolated across gaps and held beyond the ends."""
        return interpolate(self, frames, self.frame, frames)

    @property
    def _shape(self) -> torch.Tensor:
        """Without the zeros that pad `betas` to a format's length."""
        return _tensor(self.betas[: self.body.num_betas])

    def _posed(self, points: SkinnedPoints, rest: torch.Tensor, rows: slice) -> np.ndarray:
        return points.posed(rest, self._skeleton(rows)).contiguous().numpy()

    def _skeleton(self, rows: slice) -> PosedSkeleton:
        return self.body.skeleton(self._shape, _tensor(self.pose[rows]), _tensor(self.transl[rows]))


def interpolate(clip: Clip, wanted: np.ndarray, known: np.ndarray, frames: np.ndarray) -> Clip:
    """The clip, whose rows lie at `known`, at the places `wanted`; `frames` numbers the result."""
    place = np.interp(wanted, known, np.arange(len(known)))
    before, after, share = np.floor(place).astype(int), np.ceil(place).astype(int), place % 1
    start, end = (roma.rotvec_to_unitquat(_tensor(clip.pose[rows])) for rows in (before, after))
    turn = roma.unitquat_to_rotvec(roma.quat_product(roma.quat_conjugation(start), end))
    partial = roma.rotvec_to_unitquat(turn * _tensor(share)[:, None, None])
    between = roma.unitquat_to_rotvec(roma.quat_product(start, partial)).numpy()
    return replace(
        clip,
        frame=frames,
        time=np.interp(wanted, known, clip.time),
        pose=np.where(share[:, None, None] > 0, between, clip.pose[before]),
        transl=clip.transl[before] + share[:, None] * (clip.transl[after] - clip.transl[before]),
    )


def upright_transform(labels: Labels, body: Body, up_axis: Literal["y", "z"]) -> np.ndarray:
    """`T_upright_world`: the floor at height 0, with the world's origin and x axis kept over it."""
    clip = Clip.of(body, labels.select(labels.accepted))
    up = _posture_up(clip) if labels.up is None else unit(labels.up.astype(float))
    floor = labels.floor_height if labels.up is not None else None
    if floor is None:
        sample = slice(None, None, len(clip.frame) // FLOOR_SAMPLE_FRAMES + 1)
        floor = float(np.percentile((clip.vertices(sample) @ up).min(axis=1), 10))
    across = np.eye(3)[0 if abs(up[0]) < 0.9 else 1]
    x = unit(across - (across @ up) * up)
    T = np.eye(4)
    T[:3, :3], T[1, 3] = [x, up, np.cross(x, up)], -floor
    return T if up_axis == "y" else _Z_UP_FROM_Y_UP @ T


def _posture_up(clip: Clip) -> np.ndarray:
    """On average the trunk balances over the feet: the best guess where no floor was seen."""
    joints = clip.joints().mean(axis=0, dtype=float)
    trunk, feet = (joints[list(map(JOINT_NAMES.index, names))] for names in (_TRUNK, _FEET))
    up = unit(trunk.mean(axis=0) - feet.mean(axis=0))
    level = np.abs(up) > np.cos(SNAP_TO_AXIS_RAD)
    return np.sign(up) * level if level.any() else up


def _tensor(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)
