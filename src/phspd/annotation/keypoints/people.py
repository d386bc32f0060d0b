"""Which skeletons in different views are one person."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phspd.annotation.keypoints.anatomy import keypoints_of
from phspd.annotation.keypoints.lifting import Sightings
from phspd.geometry.camera import Camera
from phspd.geometry.triangulation import (
    distance_to_rays,
    dot,
    intersect_rays,
    length,
    meet_rays,
)

_MIDLINE = np.array(
    [
        keypoints_of("nose", "eye", "ear"),
        keypoints_of("neck", "shoulder"),
        keypoints_of("mid_hip", "hip"),
        keypoints_of("knee"),
        keypoints_of("ankle"),
    ],
    dtype=float,
)
"""People are compared by the middles of these parts, which a left/right swap does not move."""

SAME_PERSON_M = 0.22
"""The mean distance between midlines at which two skeletons stop being one person."""
RANGE_SLACK_M = 0.3
"""A lifted midline is this unsure along its rays, since limbs hide each other."""
OCCLUDED_M = 0.08
STEP_M = 0.5
SPEED_M_S = 3.0
"""A person is sought within one step of where they were, plus as far as they could have run."""


@dataclass(frozen=True)
class Midlines:
    """Of N skeletons, each seen by one camera."""

    view: np.ndarray
    """(N,) the camera's index."""
    origins: np.ndarray
    """(N, 1, 3)"""
    directions: np.ndarray
    """(N, 5, 3)"""
    lifted: np.ndarray
    """(N, 5, 3)"""
    weights: np.ndarray
    """(N, 5)"""

    @classmethod
    def of(cls, sightings: Sightings, view: np.ndarray, origins: np.ndarray) -> "Midlines":
        found = (sightings.confidence > 0).astype(float)
        directions = _MIDLINE @ (found[..., None] * sightings.directions)
        directions /= length(directions).clip(1e-9)[..., None]
        known = np.isfinite(sightings.lifted[..., :1])
        count = _MIDLINE @ known
        lifted = _MIDLINE @ np.where(known, sightings.lifted, 0) / np.where(count, count, np.nan)
        # One side alone is a poor guide to the middle.
        complete = np.minimum(found @ _MIDLINE.T / 2, 1) ** 2
        weights = complete * (sightings.confidence[:, None] * _MIDLINE).max(-1)
        directions[weights == 0] = np.nan
        return cls(view, origins[view, None], directions, lifted, weights)

    def __getitem__(self, index: np.ndarray) -> "Midlines":
        return Midlines(*(values[index] for values in vars(self).values()))


@dataclass(frozen=True)
class Person:
    midline: np.ndarray
    """(5, 3) in the world, NaN where unknown."""
    skeletons: np.ndarray
    """Indices of this person's skeletons, at most one from each camera."""
    views: frozenset[int]


def find_people(seen: Midlines) -> list[Person]:
    """Group one frame's skeletons, best supported first. Those that fix no place are left out."""
    a, b = np.nonzero(seen.view[:, None] < seen.view)
    crossings = meet_rays(seen.origins[a], seen.directions[a], seen.origins[b], seen.directions[b])
    guesses = np.concatenate([crossings, seen.lifted])
    support = _support(guesses, seen)
    in_view = np.unique(seen.view)[:, None] == seen.view
    # A guess stands only while the skeletons that made it are unclaimed and agree with it.
    each, own = np.arange(len(guesses)), np.arange(len(seen.view))
    first, second = np.concatenate([a, own]), np.concatenate([b, own])
    people = []
    while (standing := np.flatnonzero(support[each, first] * support[each, second])).size:
        by_view = support[standing, None] * in_view
        best = by_view.max(-1).sum(-1).argmax()
        skeletons = by_view[best].argmax(-1)[by_view[best].any(-1)]
        views = frozenset(seen.view[skeletons].tolist())
        people.append(Person(guesses[standing[best]], skeletons, views))
        support[:, skeletons] = 0
    return people


def _support(guesses: np.ndarray, seen: Midlines) -> np.ndarray:
    """(G, N) how much each skeleton backs each guessed midline; 0 for another person."""
    beside = distance_to_rays(guesses[:, None], seen.origins, seen.directions)
    behind = dot(guesses[:, None] - seen.lifted, seen.directions)
    # A surface in front may be an occluder, but one beyond means that the place is empty.
    along = np.maximum(np.minimum(behind - RANGE_SLACK_M, OCCLUDED_M), -behind - RANGE_SLACK_M)
    weights = seen.weights * np.isfinite(beside)
    apart = np.fmin(beside + np.fmax(along, 0), 2 * SAME_PERSON_M)
    total = weights.sum(-1)
    mean = (weights * apart).sum(-1) / total.clip(1e-9)
    return total * np.maximum(1 - mean / SAME_PERSON_M, 0)


def aim_point(cameras: Sequence[Camera]) -> np.ndarray:
    """Where the optical axes meet; where they do not, a usual range in front of the cameras."""
    axes = np.array([camera.T_world_camera[:3, 2] for camera in cameras])
    ahead = np.array([camera.position for camera in cameras]) + 2.5 * axes
    return intersect_rays(ahead, axes, np.ones(len(axes)), 0.05)
