"""Find the floor among the planes of a furnished room, with no known up direction."""

from collections.abc import Sequence

import numpy as np

from phspd.annotation.keypoints.anatomy import keypoints_of, mean_of_known
from phspd.annotation.keypoints.source import DepthFrame
from phspd.geometry.camera import Camera
from phspd.geometry.planes import Floor, bounding_planes, fit_floor, surface_patches
from phspd.geometry.triangulation import length

CLEAR_OF_PERSON_M = 0.35


def find_floor(
    cameras: Sequence[Camera], depths: list[DepthFrame], keypoints_world: np.ndarray
) -> Floor | None:
    """The plane that has nothing under it and that the person rests on; None if none is seen.

    `keypoints_world` is (T, K, 3), NaN where unknown. More frames make the choice surer.
    """
    cameras = [c for c in cameras if any(c.name in frame for frame in depths)]
    if not cameras:
        return None
    patches = surface_patches(
        [(c, next(frame[c.name] for frame in depths if c.name in frame)) for c in cameras]
    )
    skeletons = keypoints_world[np.isfinite(keypoints_world).any(axis=(1, 2))]
    away = np.full(len(patches.areas), 1e3)
    for keypoint in keypoints_world[:1].reshape(-1, 3):
        away = np.fmin(away, length(patches.points - keypoint))
    patches, away = patches[away > CLEAR_OF_PERSON_M], away[away > CLEAR_OF_PERSON_M]

    merits = {plane: _merit(plane, cameras, skeletons) for plane in bounding_planes(patches)}
    best = max(merits, key=merits.__getitem__, default=None)
    if best is None or merits[best] <= 0:
        return None
    # Real floors bow, and so does depth: what counts is the floor where the person is.
    on_it = patches.lie_on(best)
    near = on_it & (away <= max(1.5, np.median(away[on_it])))
    return fit_floor(patches.points[near], best.up)


def _merit(plane: Floor, cameras: Sequence[Camera], skeletons: np.ndarray) -> float:
    """Above 0 for what may be the floor. No one sign is enough: cameras roll and people lie."""
    if min(plane.height_of(camera.position) for camera in cameras) < 0:
        return 0.0
    _, down, forward = np.mean([camera.T_camera_world[:3, :3] @ plane.up for camera in cameras], 0)
    if not len(skeletons):
        return -down - 0.6
    heights = plane.height_of(skeletons)
    lowest = np.fmin.reduce(heights, axis=1)
    if not -0.15 < np.median(lowest) < 1.3:
        return 0.0
    feet = np.fmin.reduce(heights[:, keypoints_of("ankle", "heel", "big_toe")], axis=1)
    shoulders, hips = (mean_of_known(heights[:, keypoints_of(p)], 1) for p in ("shoulder", "hip"))
    upright = np.nan_to_num(mean_of_known(shoulders - hips, 0) / 0.5)
    touching = np.mean(lowest < 0.2) + np.mean(feet < 0.2)
    # Cameras face a wall that someone leans on, and look along a floor.
    facing = max(-forward - 0.5, 0)
    level = 0.6 * abs(down) - 0.4 * down  # some cameras hang upside down
    return float(0.6 * touching + upright + level - 2 * facing - 0.75)
