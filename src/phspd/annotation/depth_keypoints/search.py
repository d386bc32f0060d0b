"""Finding people in one frame of depth, with no background to subtract and no known up."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from phspd.annotation.depth_keypoints.fusion import locate, witnesses
from phspd.annotation.depth_keypoints.views import NEAREST_M, Looks, Viewer
from phspd.annotation.keypoints.source import DepthFrame
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.geometry.triangulation import length

ROOM_RADIUS_M = 3.0
"""How far from the cameras' aim people are sought."""
CELL_M = 0.6
"""Space is tried in cubes this wide, so that one is centred near enough to anybody's middle."""
LEAST_AREA_M2 = 0.025
MOST_CELLS = 96
BULGE_M = 0.04
SURE, SHARP_M = 0.9, 0.28
"""Taking somebody up needs one view with more presence and less blur than following them does."""
_BATCH = 8
_GRID_COLUMNS = 128
_SAME_PERSON_M = 0.35
_SAME_CELL_M = 0.06


class Found(NamedTuple):
    centre: np.ndarray
    up: np.ndarray
    looks: Looks


class Searcher:
    """Shows the network whatever sticks out, and remembers what turned out to be furniture."""

    def __init__(self, viewer: Viewer):
        self._viewer = viewer
        self._furniture: deque[np.ndarray] = deque([np.full(3, np.inf)], maxlen=1000)

    def nearest(
        self, frame: DepthFrame, around: np.ndarray, radius: float, up: np.ndarray | None
    ) -> Found | None:
        """The person nearest to a place, among those within `radius` of it."""
        best = None
        for reached, people in self._sweep(frame, around, radius, up):
            for person in people:
                if (away := float(length(person.centre - around))) < radius:
                    best, radius = person, away
            if reached > radius + CELL_M / 2:
                break
        return best

    def everybody(self, frame: DepthFrame, around: np.ndarray) -> list[Found]:
        return [p for _, people in self._sweep(frame, around, ROOM_RADIUS_M, None) for p in people]

    def _sweep(
        self, frame: DepthFrame, around: np.ndarray, radius: float, up: np.ndarray | None
    ) -> Iterator[tuple[float, list[Found]]]:
        """Outwards from a place: how far the search has come, and whom it found on the way."""
        centres, views = _occupied_cells(self._viewer.cameras, frame, around, radius + CELL_M / 2)
        novel = length(centres[:, None] - np.array(self._furniture)).min(axis=1) > _SAME_CELL_M
        centres, views = centres[novel][:MOST_CELLS], views[novel][:MOST_CELLS]
        known = np.full((1, 3), np.inf)
        while len(centres):
            batch = centres[:_BATCH]
            looks = self._viewer.look([frame] * len(batch), batch, up, views[:_BATCH])
            self._furniture.extend(batch[looks.presence.max(axis=1) < 0.03])
            people = []
            for glimpse in _sighted(looks):
                if length(glimpse.centre - known).min() < _SAME_PERSON_M:
                    continue
                person = self._confirm(frame, glimpse)
                if person and length(person.centre - known).min() > _SAME_PERSON_M:
                    people.append(person)
                    known = np.vstack([known, person.centre, _fullest_view(person.looks)])
            yield float(length(batch[-1] - around)), people
            left = length(centres[:, None] - known).min(axis=1) > _SAME_PERSON_M
            left[:_BATCH] = False
            centres, views = centres[left], views[left]

    def _confirm(self, frame: DepthFrame, glimpse: Found) -> Found | None:
        """Close in with every camera. Furniture that fooled one crop does not fool these."""
        person: Found | None = glimpse
        for _ in range(2):
            if person is not None:
                looks = self._viewer.look([frame], person.centre[None], person.up)
                person = next(_sighted(looks), None)
        sure = person and ((person.looks.presence > SURE) & (person.looks.blur < SHARP_M)).any()
        return person if sure else None


def _sighted(looks: Looks) -> Iterator[Found]:
    """Whoever the looks found, the most clearly seen first."""
    centres, sees = locate(looks), witnesses(looks)
    blur = np.where(sees, looks.blur, np.inf).min(axis=1)
    for n in np.argsort(blur)[: np.isfinite(blur).sum()]:
        yield Found(centres[n], unit(sees[n] @ looks.up[n]), looks[n : n + 1])


def _fullest_view(looks: Looks) -> np.ndarray:
    return looks.points[0, looks.presence.argmax()]


def _bulges(camera: Camera, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """World points that stand in front of their neighbours, and the area of each.

    Inverse depth is linear on a plane and sags in a corner, so floors and walls give none.
    """
    step = max(camera.width // _GRID_COLUMNS, 1)
    z = depth[::step, ::step]
    near = np.divide(1, z, out=np.zeros(z.shape), where=z > NEAREST_M)
    # Closing fills the dropouts on a surface seen at a slant, whose rims would all count.
    closed = cv2.morphologyEx(near, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    padded = np.pad(closed, 2, mode="reflect", reflect_type="odd")
    beside = np.minimum(padded[2:-2, :-4] + padded[2:-2, 4:], padded[:-4, 2:-2] + padded[4:, 2:-2])
    rows, columns = np.nonzero((near - beside / 2 > BULGE_M * near**2) & (near > 0))
    z = z[rows, columns]
    points = camera.unproject(np.stack([columns, rows], axis=1) * step, z)
    return points, (z * step / camera.K[0, 0]) ** 2


def _occupied_cells(
    cameras: tuple[Camera, ...], frame: DepthFrame, around: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """The middle of what bulges in each cube, nearest first, and the camera that sees most."""
    parts = [(np.zeros((0, 3)), np.zeros(0), np.zeros(0, int))]
    for view, camera in enumerate(cameras):
        if camera.name in frame:
            points, areas = _bulges(camera, frame[camera.name])
            near = length(points - around) < radius
            parts.append((points[near], areas[near], np.full(near.sum(), view)))
    points, areas, views = map(np.concatenate, zip(*parts, strict=True))
    cells, cell = np.unique(np.round(points / CELL_M) @ [1, 1e3, 1e6], return_inverse=True)
    seen, sums = np.zeros((len(cells), len(cameras))), np.zeros((len(cells), 3))
    np.add.at(seen, (cell, views), areas)
    np.add.at(sums, cell, points * areas[:, None])
    centres = sums / seen.sum(axis=1, keepdims=True)
    order = np.argsort(length(centres - around))
    order = order[seen.max(axis=1)[order] > LEAST_AREA_M2]
    return centres[order], seen.argmax(axis=1)[order]
