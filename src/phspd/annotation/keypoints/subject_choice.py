"""Which of the people in a take is the subject, and keeping to them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phspd.annotation.keypoints.anatomy import mean_of_known
from phspd.annotation.keypoints.people import SPEED_M_S, STEP_M, Person, aim_point
from phspd.geometry.camera import Camera
from phspd.geometry.triangulation import length

FARTHEST_M = 1.5
"""However long a person went unseen, someone farther than this from that place is new."""
FORGET_S = 1.0
STAGE_RADIUS_M = 1.5
PROOF_FRAMES = 3
"""Seen this often, a person is real; seen this often beside the subject, they are someone else."""


@dataclass(eq=False)
class _Track:
    midline: np.ndarray
    time: float
    frames: int = 1
    frames_beside_subject: int = 0


class SubjectChooser:
    """Follows everybody, so that the subject is not exchanged for someone who passes or stays.

    The subject is whoever most cameras see, nearest to their aim. Until somebody has come on
    stage, a person at the edge stands in.
    """

    def __init__(self, cameras: Sequence[Camera]):
        self._aim = aim_point(cameras)
        self._views = len(cameras)
        self._tracks: list[_Track] = []
        self._subject: _Track | None = None
        self._settled = False

    def choose(self, times: np.ndarray, people: list[list[Person]]) -> list[Person | None]:
        """The subject among the people of each of the next few frames."""
        tracked = [self._advance(time, each) for time, each in zip(times, people, strict=True)]
        chosen: list[Person | None] = [None] * len(tracked)
        # One track may break off and another take over, so each fills what the better ones left.
        for track, on_stage in self._candidates(tracked):
            if track.frames_beside_subject >= PROOF_FRAMES:
                continue
            if not (on_stage or track is self._subject) and (self._settled or any(chosen)):
                continue
            if self._subject is None or not self._settled or track.time > self._subject.time:
                self._subject = track
            self._settled |= on_stage
            for t, frame in enumerate(tracked):
                if track in frame and chosen[t] is None:
                    chosen[t] = frame[track]
                    for other, person in frame.items():
                        # Only one image with both in it proves two people: views can disagree.
                        together = other is not track and bool(person.views & frame[track].views)
                        other.frames_beside_subject += self._settled and together
        return chosen

    def _candidates(self, tracked: list[dict[_Track, Person]]) -> list[tuple[_Track, bool]]:
        """Each track and whether it came on stage, the likeliest subject first."""
        merits, on_stage = defaultdict(list), set()
        for frame in tracked:
            for track, person in frame.items():
                away = float(length(mean_of_known(person.midline, 0) - self._aim))
                merits[track].append(len(person.skeletons) / (1 + away))
                if away < STAGE_RADIUS_M and 2 * len(person.skeletons) >= self._views:
                    on_stage.add(track)

        def rank(track: _Track) -> tuple[bool, bool, bool, float]:
            incumbent = track is self._subject
            merit = sum(merits[track]) / len(merits[track]) ** 0.5
            return incumbent and self._settled, track in on_stage, incumbent, merit

        return [(track, track in on_stage) for track in sorted(merits, key=rank, reverse=True)]

    def _advance(self, time: float, people: list[Person]) -> dict[_Track, Person]:
        self._tracks = [t for t in self._tracks if t is self._subject or time - t.time < FORGET_S]
        options = []
        for track in self._tracks:
            unseen_s = min(abs(time - track.time), FORGET_S)
            doubt = unseen_s / 2 + 0.3 * (track.frames < PROOF_FRAMES)
            for index, person in enumerate(people):
                moved = _separation(track.midline, person.midline)
                if moved < min(STEP_M + SPEED_M_S * unseen_s, FARTHEST_M):
                    options.append((moved + doubt + 0.3 / len(person.skeletons), index, track))
        found: dict[_Track, Person] = {}
        unclaimed = dict(enumerate(people))
        for _, index, track in sorted(options, key=lambda option: option[:2]):
            if index in unclaimed and track not in found:
                found[track] = unclaimed.pop(index)
        for track, person in found.items():
            track.midline, track.time, track.frames = person.midline, time, track.frames + 1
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
