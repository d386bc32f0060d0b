"""One 3D skeleton from the views' rays and lifted points, some of which are wrong."""

from collections.abc import Sequence

import numpy as np

from phspd.annotation.keypoints.anatomy import BONES, LONGEST_BONES
from phspd.annotation.keypoints.lifting import Sightings
from phspd.annotation.keypoints.source import SubjectKeypoints
from phspd.geometry.camera import Camera
from phspd.geometry.triangulation import (
    distance_to_rays,
    dot,
    intersect_rays,
    length,
    meet_rays,
)

SCATTER_M = 0.06
"""The distance at which a ray or a lifted point half agrees with a place."""
RANGE_WEIGHT = 0.4
"""What a lifted point adds to its ray. It is less, since an occluder may have given the range."""
WRONG_RAY_M = 0.16
"""Views that are 33 ms apart see a fast hand this far apart."""
WRONG_RANGE_M = 0.12


def closeness(distance: np.ndarray) -> np.ndarray:
    """From 1 at no distance down to 0, which is also the closeness of NaN."""
    return np.fmax(1 / (1 + (distance / SCATTER_M) ** 2), 0)


def agreement(points: np.ndarray, origins: np.ndarray, views: Sightings) -> np.ndarray:
    """(T, G, C, K) how much each of (T, C, K) sightings backs (T, G, K, 3) guessed points."""
    offsets = points[:, :, None] - origins[:, None]
    along = dot(offsets, views.directions[:, None])
    beside = np.sqrt(np.maximum(dot(offsets, offsets) - np.maximum(along, 0) ** 2, 0))
    ranges = length(views.lifted - origins[:, None])[:, None]
    backing = closeness(beside) * (1 + RANGE_WEIGHT * closeness(along - ranges))
    return views.confidence[:, None] * backing


def crossings(origins: np.ndarray, rays: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(T, pairs, K, 3) where each camera's (T, C, K, 3) rays meet the later cameras' `others`."""
    a, b = np.triu_indices(len(origins), 1)
    return meet_rays(origins[a, None], rays[:, a], origins[b, None], others[:, b])


def found_rays(views: Sightings) -> np.ndarray:
    return np.where(views.confidence[..., None] > 0, views.directions, np.nan)


def fuse_points(origins: np.ndarray, views: Sightings) -> np.ndarray:
    """(T, K, 3): start where most views agree, then weigh each by how well it does."""
    rays = found_rays(views)
    guesses = np.concatenate([crossings(origins, rays, rays), views.lifted], axis=1)
    best = agreement(guesses, origins, views).sum(2).argmax(1)
    points = np.take_along_axis(guesses, best[:, None, :, None], 1)[:, 0]
    anchors = np.where(np.isfinite(views.lifted), views.lifted, origins[:, None])
    for _ in range(2):
        beside = distance_to_rays(points[:, None], origins[:, None], rays)
        weights = views.confidence * closeness(beside / 1.5) ** 2
        along = RANGE_WEIGHT * weights * closeness(dot(points[:, None] - views.lifted, rays)) ** 2
        refined = intersect_rays(*(x.swapaxes(1, 2) for x in (anchors, rays, weights, along)))
        points = np.where(np.isfinite(refined), refined, points)
    return points


def judge_views(cameras: Sequence[Camera], views: Sightings, fused: np.ndarray) -> SubjectKeypoints:
    """Rule out the sightings that the other views contradict, and say how sure the rest is."""
    origins = np.array([camera.position for camera in cameras])[:, None]
    beside = distance_to_rays(fused[:, None], origins, found_rays(views))
    agrees = beside < WRONG_RAY_M
    ranged = agrees & (np.abs(dot(fused[:, None] - views.lifted, views.directions)) < WRONG_RANGE_M)
    witnesses = agrees.sum(1)

    backing = views.confidence * closeness(beside / 1.5) * agrees
    share = (views.confidence * agrees).sum(1) / views.confidence.sum(1).clip(1e-9)
    sure = (1 - np.prod(1 - backing * np.where(ranged, 0.8, 0.55), axis=1)) * share
    sure *= np.where(witnesses > 1, 1, 0.6)
    sure[_overstretched(fused, sure)] = 0
    known = sure > 0

    # One view against another settles nothing: both stay, with less weight.
    outvoted = ~agrees & (known & (witnesses > 1))[:, None]
    disputed = (witnesses < 2) & ((views.confidence > 0).sum(1) > 1)
    confidence = views.confidence * ~outvoted * np.where(disputed, 0.5, 1)[:, None]
    return SubjectKeypoints(
        cameras=tuple(cameras),
        pixels=views.pixels,
        confidence=confidence,
        lifted=np.where((ranged & known[:, None])[..., None], views.lifted, np.nan),
        fused=np.where(known[..., None], fused, np.nan),
        fused_confidence=sure,
    )


def _overstretched(fused: np.ndarray, sure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frames and keypoints of the less sure end of each bone that is too long to be one."""
    inner, outer = BONES.T
    frame, bone = np.nonzero(length(fused[:, inner] - fused[:, outer]) > LONGEST_BONES)
    inner_is_worse = sure[frame, inner[bone]] < 0.8 * sure[frame, outer[bone]]
    return frame, BONES[bone, 1 - inner_is_worse]
