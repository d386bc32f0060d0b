"""How depth cameras disagree about the same places on a body.

A fitted body is wrong in its clothes and pose by more than the cameras are. But it is equally wrong
for all of them, so only the differences between cameras, at one place in one frame, are kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from phspd.geometry.camera import Camera, transform_points

TERMS = 7
"""A turn and a shift of a camera's points in its own frame, then a change in its depth bias."""
PLACE_M = 0.05
REGION_M = 0.25
MAX_DISTANCE_M = 0.1
MIN_FACING = 0.3
"""The cosine of the steepest view of a surface that is trusted."""
_FULL_WEIGHT_POINTS = 2


@dataclass(frozen=True)
class BodyView:
    """One depth camera's points on the person in one frame. Arrays are (N, 3)."""

    camera: str
    frame: int
    points: np.ndarray
    """In the world."""
    nearest: np.ndarray
    normals: np.ndarray
    """The nearest point of the fitted body at this view's instant, and the normal there."""
    rest: np.ndarray
    """Where that nearest point lies on the body at rest."""


@dataclass(frozen=True)
class Overlap:
    """G places that two or more of C cameras saw in one frame."""

    heights: np.ndarray
    """(G, C) metres by which each camera's points lie outside the body."""
    weights: np.ndarray
    """(G, C); 0 where a camera did not see the place."""
    jacobian: np.ndarray
    """(G, C, TERMS) of `heights`."""
    regions: np.ndarray
    """(G,) coarse parts of the body, within which errors repeat from frame to frame."""

    def after(self, steps: np.ndarray) -> "Overlap":
        """As it would be with the cameras changed by (C, TERMS) `steps`."""
        return replace(self, heights=self.heights + np.einsum("gct,ct->gc", self.jacobian, steps))

    def gaps(self, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(G, C) each camera's height above the others' mean, after (C, TERMS) `steps`."""
        heights = self.after(steps).heights
        return heights - (weights * heights).sum(1, keepdims=True) / weights.sum(1, keepdims=True)

    def hessian(self, weights: np.ndarray) -> np.ndarray:
        """(C * TERMS, C * TERMS) of the weighted squared gaps."""
        weighted = self.jacobian * weights[..., None]
        pooled = weighted.reshape(len(weights), -1) / np.sqrt(weights.sum(1, keepdims=True))
        hessian = -(pooled.T @ pooled)
        for camera in range(weights.shape[1]):
            own = slice(camera * TERMS, (camera + 1) * TERMS)
            hessian[own, own] += weighted[:, camera].T @ self.jacobian[:, camera]
        return hessian

    def gradients(self, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(regions, C * TERMS); their sum is the gradient."""
        terms = self.jacobian * (weights * self.gaps(steps, weights))[..., None]
        firsts = np.flatnonzero(np.diff(self.regions, prepend=-1))
        return np.add.reduceat(terms.reshape(len(weights), -1), firsts)


def find_overlap(cameras: Sequence[Camera], views: Sequence[BodyView]) -> Overlap:
    index = {camera.name: number for number, camera in enumerate(cameras)}
    frames = {frame: number for number, frame in enumerate({view.frame for view in views})}
    rows, keys, owners = [], [], []
    for view in views:
        values, rest = _measure(cameras[index[view.camera]], view)
        # Sorting these keys puts each region's places together.
        keys.append(
            (_cell(rest, REGION_M) << 42) + (_cell(rest, PLACE_M) << 21) + frames[view.frame]
        )
        owners.append(np.full(len(rest), index[view.camera]))
        rows.append(values)
    places, place_of_point = np.unique(np.concatenate(keys), return_inverse=True)
    slots, size = place_of_point * len(cameras) + np.concatenate(owners), len(places) * len(cameras)
    counts = np.bincount(slots, minlength=size).reshape(-1, len(cameras))
    shared = (counts > 0).sum(axis=1) > 1
    sums = [np.bincount(slots, row, size).reshape(counts.shape)[shared] for row in np.hstack(rows)]
    counts = counts[shared]
    means = np.stack(sums, axis=-1) / counts.clip(1)[..., None]
    weights = counts / (counts + _FULL_WEIGHT_POINTS)
    return Overlap(means[..., 0], weights, means[..., 1:].copy(), places[shared] >> 42)


def _measure(camera: Camera, view: BodyView) -> tuple[np.ndarray, np.ndarray]:
    """(1 + TERMS, N) heights and their Jacobian for the usable points, and their rest positions."""
    offsets = (view.points - view.nearest).T
    x, y, z = transform_points(camera.T_camera_world, view.points).T
    nx, ny, nz = camera.T_camera_world[:3, :3] @ view.normals.T
    towards = -(x * nx + y * ny + z * nz)
    usable = (towards > MIN_FACING * np.sqrt(x * x + y * y + z * z)) & (
        np.einsum("in,in->n", offsets, offsets) < MAX_DISTANCE_M**2
    )
    heights = np.einsum("in,ni->n", offsets, view.normals)
    turn = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
    return np.array([heights, *turn, nx, ny, nz, towards / z])[:, usable], view.rest[usable]


def _cell(rest: np.ndarray, size: float) -> np.ndarray:
    """A 21-bit number for each cube of this size."""
    return (np.floor(rest / size).astype(np.int64) & 127) @ np.array([1 << 14, 1 << 7, 1])
