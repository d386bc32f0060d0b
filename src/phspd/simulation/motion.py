"""A body's movement as a smooth function of time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

_BLOCK, _MARGIN = 1024, 24
"""Samples for each spline, and the overlap within which its ends stop mattering."""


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
        times = np.clip(times, 0, self.duration)
        blocks, values = (times * self.fps // _BLOCK).astype(int), np.empty((len(times), 99))
        for block in np.unique(blocks).tolist():
            values[blocks == block] = self._splines(block)(times[blocks == block])
        pose = Rotation.from_quat(values[:, 3:].reshape(-1, 4)).as_rotvec()
        return pose.reshape(-1, 24, 3), values[:, :3]

    @cached_property
    def _splines(self) -> Callable[[int], CubicSpline]:
        return lru_cache(maxsize=2)(self._spline)

    def _spline(self, block: int) -> CubicSpline:
        rows = np.arange(block * _BLOCK - _MARGIN, (block + 1) * _BLOCK + _MARGIN)
        rows = rows[(rows >= 0) & (rows < len(self.pose))]
        turns = Rotation.from_rotvec(self.pose[rows].reshape(-1, 3))
        quaternions = turns.as_quat().reshape(-1, 24, 4)
        # q and -q are one rotation; a change of sign between samples would spin the joint.
        flips = (quaternions[1:] * quaternions[:-1]).sum(-1, keepdims=True) < 0
        quaternions[1:] *= 1 - 2 * (flips.cumsum(axis=0) % 2)
        values = np.hstack([self.transl[rows], quaternions.reshape(-1, 96)])
        return CubicSpline(rows / self.fps, values)
