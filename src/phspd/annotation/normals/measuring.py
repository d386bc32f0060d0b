"""Read one frame's depth views, and bring the person's surface in them to any camera's instant."""

from dataclasses import dataclass, replace

import numpy as np

from phspd.annotation.normals.moving_body import Instant, MovingBody
from phspd.annotation.normals.surfels import Surfels, fit_surfels
from phspd.annotation.normals.views import PersonView, nearest_vertices, view_person
from phspd.body.model import Body
from phspd.errors import UnreadableFrameError
from phspd.geometry.camera import Camera
from phspd.geometry.planes import Floor
from phspd.geometry.triangulation import length
from phspd.storage.labels import Labels
from phspd.storage.take import Take

HALF_TRUST_M = 0.04
SNUG_M = 0.03
LEAST_WRAP_COSINE = 0.25


@dataclass(frozen=True)
class FrameViews:
    instants: dict[str, Instant]
    """The body when each camera of the rig exposed."""
    views: list[PersonView]
    """The depth views that show the person."""
    problems: list[str]
    """One message for each damaged image."""

    @property
    def point_count(self) -> int:
        return sum(len(view.pixels.rows) for view in self.views)


class Measurer:
    def __init__(
        self,
        take: Take,
        sources: tuple[Camera, ...],
        labels: Labels,
        body: Body,
        lags_s: dict[str, float],
    ):
        self.take, self.sources, self.labels = take, sources, labels.select(labels.accepted)
        self.body = MovingBody(body, self.labels)
        self.floor = None
        if labels.up is not None and labels.floor_height is not None:
            self.floor = Floor(labels.up, labels.floor_height)
        each = [_offsets(take, camera, self.labels, lags_s) for camera in take.rig.cameras]
        self.offsets_s = np.stack(each, axis=1)

    def read(self, row: int) -> FrameViews:
        """The views of one of the accepted labels."""
        distinct, index = np.unique(self.offsets_s[row].round(4), return_inverse=True)
        posed = self.body.at(row, distinct)
        instants = {c.name: posed[i] for c, i in zip(self.take.rig.cameras, index, strict=True)}
        views, problems = [], []
        frame = int(self.labels.frame[row])
        for camera in self.sources:
            if frame not in self.take.frames_of(camera):
                continue
            try:
                depth = self.take.depth(camera, frame)
            except UnreadableFrameError as error:
                problems.append(str(error))
                continue
            views.append(view_person(camera, depth, instants[camera.name], self.floor))
        return FrameViews(instants, [view for view in views if len(view.pixels.rows)], problems)

    def surfels(self, frame: FrameViews, camera: Camera) -> dict[str, Surfels]:
        """Each view's surface, as it stood when `camera` exposed."""
        found = {}
        for view in frame.views:
            anchors = nearest_vertices(view)
            worn = anchors >= 0
            pixels = view.pixels.rows[worn], view.pixels.columns[worn]
            surfels = fit_surfels(view.camera, view.depth, *pixels, anchors[worn])
            if surfels := surfels[np.flatnonzero(_wraps(surfels, view.body.vertices))]:
                then = frame.instants[camera.name]
                found[view.camera.name] = self.carry(surfels, view.body, then)
        return found

    def carry(self, surfels: Surfels, start: Instant, end: Instant) -> Surfels:
        if start is end:
            return surfels
        return surfels.carried(start.vertices, end.vertices, self.body.turns(start, end))

    def borrow(self, surfels: Surfels, start: Instant, end: Instant) -> Surfels:
        """Carry another frame's surfels. The further they travel, the more the motion errs."""
        travel = np.linalg.norm(end.vertices - start.vertices, axis=1)
        trust = (1 / (1 + (travel / HALF_TRUST_M) ** 2)).clip(0.05)
        carried = self.carry(surfels, start, end)
        return replace(carried, weights=surfels.weights * trust[surfels.anchors])


def joined_views(views: dict[str, Surfels], shifts: dict[str, np.ndarray]) -> Surfels:
    return Surfels.joined(
        [replace(each, points=each.points + shifts.get(name, 0)) for name, each in views.items()]
    )


def _wraps(surfels: Surfels, vertices: np.ndarray) -> np.ndarray:
    """Loose clothes face away from the body. A seat or a table that it touches does not."""
    outward = surfels.points - vertices.take(surfels.anchors, 0)
    distance = length(outward)
    along = np.einsum("nc,nc->n", outward, surfels.facing)
    return (distance < SNUG_M) | (along > LEAST_WRAP_COSINE * distance)


def _offsets(take: Take, camera: Camera, labels: Labels, lags_s: dict[str, float]) -> np.ndarray:
    """Seconds after each label at which the camera exposed its frame."""
    depth = take.rig.sibling(camera, "depth")
    if not take.timestamps(camera) and depth is not None:
        if not take.timestamps(depth) and depth.name in lags_s:
            return np.full(len(labels), -lags_s[depth.name])
        camera = depth
    times = take.label_times(labels.frame)
    if take.timestamps(camera):
        # Labels made with fewer devices hold at a slightly different time, which they record.
        times = np.where(np.abs(labels.time - times) < 1 / take.rig.fps, labels.time, times)
    return take.view_times(camera, labels.frame) - times
