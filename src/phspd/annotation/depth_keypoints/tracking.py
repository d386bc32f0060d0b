"""Keeping the crops on one person: the one whom the cameras were aimed at."""

from dataclasses import dataclass, field, replace

import numpy as np

from phspd.annotation.depth_keypoints.fusion import locate, witnesses
from phspd.annotation.depth_keypoints.search import ROOM_RADIUS_M, Found, Searcher
from phspd.annotation.depth_keypoints.views import Looks, Viewer
from phspd.annotation.keypoints.people import SPEED_M_S, STEP_M, aim_point
from phspd.annotation.keypoints.source import DepthFrame
from phspd.geometry.mesh import unit
from phspd.geometry.triangulation import length

MIDDLE_RADIUS_M = 0.9
"""Whoever stands this near to the aim is the subject for good. Anybody else only stands in."""
SEARCH_INTERVAL_S = 0.5
BATCH_S = 0.27
"""Frames this close together share a forward pass, aimed by the subject's last velocity."""
OFF_CENTRE_M = 0.3
"""A crop that misses the subject's centre by more is cut again."""


@dataclass
class _Track:
    centre: np.ndarray
    time: float
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))

    def expected(self, times: np.ndarray) -> np.ndarray:
        ahead = times[:, None] - self.time
        return self.centre + self.velocity * np.where(np.abs(ahead) < 1.5 * BATCH_S, ahead, 0)

    def move(self, centre: np.ndarray, time: float) -> bool:
        """False, and no change, if this is nobody or somebody else."""
        elapsed = time - self.time
        if not length(centre - self.centre) < STEP_M + SPEED_M_S * min(abs(elapsed), 0.15):
            return False
        if elapsed:
            self.velocity = (self.velocity + (centre - self.centre) / elapsed) / 2
        self.centre, self.time = centre, time
        return True


@dataclass(frozen=True)
class _Chunk:
    times: np.ndarray
    depths: list[DepthFrame]
    looks: Looks


class DepthTracker:
    def __init__(self, viewer: Viewer):
        self._viewer, self._searcher = viewer, Searcher(viewer)
        self._aim = aim_point(viewer.cameras)
        self._track: _Track | None = None
        self._settled = False
        self._up_votes = np.zeros(3)
        self._searched = self._watched = -np.inf

    @property
    def up(self) -> np.ndarray | None:
        """The world's up within a few degrees, once somebody has been seen."""
        return unit(self._up_votes) if self._up_votes.any() else None

    def follow(self, times: np.ndarray, depths: list[DepthFrame]) -> Looks:
        """What each camera sees of the subject in the next few frames."""
        chunk = _Chunk(times, depths, Looks.nobody(len(times), len(self._viewer.cameras)))
        names = {camera.name for camera in self._viewer.cameras}
        usable = [t for t, frame in enumerate(depths) if names & frame.keys()]
        done = 0
        while done < len(usable):
            done += max(self._next_frames(chunk, usable[:done], usable[done:]), 1)
            self._watched = times[usable[done - 1]]
        return chunk.looks

    def _next_frames(self, chunk: _Chunk, earlier: list[int], later: list[int]) -> int:
        """Follow the subject into the first few `later` frames, and say how many."""
        time, frame = chunk.times[later[0]], chunk.depths[later[0]]
        due = abs(time - self._searched) >= SEARCH_INTERVAL_S
        if due and self._track and not self._settled:
            self._adopt(self._in_the_middle(frame), chunk, time, earlier)
            self._searched = time
        warm = self._track is not None and self._track.time in (self._watched, time)
        ahead = [t for t in later if abs(chunk.times[t] - time) <= BATCH_S * warm]
        count = self._advance(self._track, chunk, ahead) if self._track else 0
        if not count and (due or warm):
            self._searched = time
            if track := self._adopt(self._find(frame, time), chunk, time, earlier):
                count = self._advance(track, chunk, ahead)
        if count and self._track:
            self._settled |= self._off_aim(self._track.centre, self._up_votes) < MIDDLE_RADIUS_M
        return count

    def _off_aim(self, centre: np.ndarray, up: np.ndarray) -> float:
        return float(length(np.cross(centre - self._aim, unit(up))))

    def _in_the_middle(self, frame: DepthFrame) -> Found | None:
        found = self._searcher.nearest(frame, self._aim, 1.5 * MIDDLE_RADIUS_M, self.up)
        return found if found and self._off_aim(found.centre, found.up) < MIDDLE_RADIUS_M else None

    def _find(self, frame: DepthFrame, time: float) -> Found | None:
        """A lost subject is sought only where they belong or were, or a bystander would do."""
        if self._track is None or not self._settled:
            return self._searcher.nearest(frame, self._aim, ROOM_RADIUS_M, self.up)
        reach = min(STEP_M + SPEED_M_S * abs(time - self._watched), ROOM_RADIUS_M)
        found = self._in_the_middle(frame)
        return found or self._searcher.nearest(frame, self._track.centre, reach, self.up)

    def _adopt(
        self, found: Found | None, chunk: _Chunk, time: float, earlier: list[int]
    ) -> _Track | None:
        """Take up whoever a search found, and follow them back through the frames before."""
        if found is None:
            return None
        self._up_votes += found.up
        self._track = _Track(found.centre, time)
        back = replace(self._track)
        while earlier and self._advance(back, chunk, earlier[-1:]):
            earlier = earlier[:-1]
        return self._track

    def _advance(self, track: _Track, chunk: _Chunk, indices: list[int]) -> int:
        """Follow a track through frames until it is lost, and say how many that was."""
        times, depths = chunk.times[indices], [chunk.depths[t] for t in indices]
        aims = track.expected(times)
        looks = self._viewer.look(depths, aims, self.up)
        centres = locate(looks)
        if (again := np.flatnonzero(length(centres - aims) > OFF_CENTRE_M)).size:
            looks[again] = self._viewer.look([depths[i] for i in again], centres[again], self.up)
            centres = locate(looks)
        count = 0
        while count < len(indices) and track.move(centres[count], times[count]):
            count += 1
        chunk.looks[indices[:count]] = looks[:count]
        self._up_votes += looks.up[:count][witnesses(looks)[:count]].sum(axis=0)
        return count
