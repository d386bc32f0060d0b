"""Which skeletons in different views are one person, and which person is the subject."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phspd.annotation.anatomy import keypoints_of, mean_of_known
from phspd.annotation.lifting import Sightings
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
STEP_M = 0.5
SPEED_M_S = 3.0
"""A person is sought within one step of where they were, and as far again as they could run."""
FORGET_S = 1.0
STAGE_RADIUS_M = 1.5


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
        people.append(Person(guesses[standing[best]], skeletons))
        support[:, skeletons] = 0
    return people


def _support(guesses: np.ndarray, seen: Midlines) -> np.ndarray:
    """(G, N) how much each skeleton backs each guessed midline; 0 for another person."""
    beside = distance_to_rays(guesses[:, None], seen.origins, seen.directions)
    along = np.abs(dot(guesses[:, None] - seen.lifted, seen.directions)) - RANGE_SLACK_M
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


@dataclass(eq=False)
class _Track:
    midline: np.ndarray
    time: float


class SubjectChooser:
    """Follows everybody, so that the subject is not exchanged for someone who passes or stays."""

    def __init__(self, cameras: Sequence[Camera]):
        self._aim = aim_point(cameras)
        self._views = len(cameras)
        self._tracks: list[_Track] = []
        self._subject: _Track | None = None
        self._settled = False

    def choose(self, times: np.ndarray, people: list[list[Person]]) -> list[Person | None]:
        """The subject among the people of each of the next few frames."""
        tracked = [self._advance(time, each) for time, each in zip(times, people, strict=True)]
        if not self._settled:
            self._elect(tracked)
        return [frame.get(self._subject) if self._subject else None for frame in tracked]

    def _elect(self, tracked: list[dict[_Track, Person]]) -> None:
        """Whoever most cameras see, nearest to their aim. Someone at the edge only stands in."""
        merit: dict[_Track, float] = {}
        on_stage = set()
        for frame in tracked:
            for track, person in frame.items():
                away = float(length(mean_of_known(person.midline, 0) - self._aim))
                merit[track] = merit.get(track, 0) + len(person.skeletons) / (1 + away)
                if away < STAGE_RADIUS_M and 2 * len(person.skeletons) >= self._views:
                    on_stage.add(track)
        if merit:
            best = max(merit, key=merit.__getitem__)
            if self._subject is None or best in on_stage or self._subject in on_stage:
                self._subject = best
            self._settled = self._subject in on_stage
            if self._subject not in self._tracks:
                self._tracks.append(self._subject)

    def _advance(self, time: float, people: list[Person]) -> dict[_Track, Person]:
        self._tracks = [t for t in self._tracks if t is self._subject or time - t.time < FORGET_S]
        options = []
        for track in self._tracks:
            unseen_s = abs(time - track.time)
            for index, person in enumerate(people):
                moved = _separation(track.midline, person.midline)
                if moved < STEP_M + SPEED_M_S * unseen_s:
                    # Ties go to whoever was seen last, and to the skeleton that more cameras back.
                    cost = moved + min(unseen_s, FORGET_S) / 2 + 0.3 / len(person.skeletons)
                    options.append((cost - 0.15 * (track is self._subject), index, track))
        found: dict[_Track, Person] = {}
        unclaimed = dict(enumerate(people))
        for _, index, track in sorted(options, key=lambda option: option[:2]):
            if index in unclaimed and track not in found:
                found[track] = unclaimed.pop(index)
        for track, person in found.items():
            track.midline, track.time = person.midline, time
        for person in unclaimed.values():
            # A view that disagrees with the rest makes a double, which must not inherit the track.
            if all(_separation(t.midline, person.midline) > STEP_M * 0.7 for t in found):
                self._tracks.append(_Track(person.midline, time))
                found[self._tracks[-1]] = person
        return found


def _separation(a: np.ndarray, b: np.ndarray) -> float:
    apart = length(a - b)
    apart = apart[apart >= 0]
    if len(apart):
        return float(apart.mean())
    return float(length(mean_of_known(a, 0) - mean_of_known(b, 0)))
