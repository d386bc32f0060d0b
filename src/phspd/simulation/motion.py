"""A body's movement as a smooth function of time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation


@dataclass(frozen=True)
class Seat:
    centre: np.ndarray
    """(3,) the middle of a top about 0.4 m square, so that y is its height."""
    heading: float
    """The sitter's turn about y, in radians; at 0 they face +z."""


@dataclass(frozen=True, eq=False)
class Motion:
    """SMPL parameters sampled from time 0, in a world with y up and the floor at y = 0."""

    fps: float
    pose: np.ndarray
    """(T, 24, 3), with at least two samples."""
    transl: np.ndarray
    """(T, 3)"""
    seat: Seat | None = None
    """What the room must provide for the body to sit on."""

    @property
    def duration(self) -> float:
        return (len(self.pose) - 1) / self.fps

    def at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(T, 24, 3) pose and (T, 3) transl. Beyond either end the body holds still."""
        values = self._spline(np.clip(times, 0, self.duration))
        pose = Rotation.from_quat(values[:, 3:].reshape(-1, 4)).as_rotvec()
        return pose.reshape(-1, 24, 3), values[:, :3]

    @cached_property
    def _spline(self) -> CubicSpline:
        quaternions = Rotation.from_rotvec(self.pose.reshape(-1, 3)).as_quat().reshape(-1, 24, 4)
        # q and -q are one rotation; a change of sign between samples would spin the joint.
        flips = (quaternions[1:] * quaternions[:-1]).sum(-1, keepdims=True) < 0
        quaternions[1:] *= 1 - 2 * (flips.cumsum(axis=0) % 2)
        values = np.hstack([self.transl, quaternions.reshape(-1, 96)])
        return CubicSpline(np.arange(len(values)) / self.fps, values)
