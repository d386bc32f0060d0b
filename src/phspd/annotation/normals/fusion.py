"""One frame's normals, masks and point cloud, from a take and its labels."""

import hashlib
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from phspd.annotation.normals.alignment import Alignment, align_take
from phspd.annotation.normals.blending import blend_normals
from phspd.annotation.normals.measuring import FrameViews, Measurer, joined_views
from phspd.annotation.normals.paper import largest_part, paper_normals
from phspd.annotation.normals.settings import MOST_NEIGHBOURS, NormalSettings
from phspd.annotation.normals.sight import Grid, Sight
from phspd.annotation.normals.surfels import Surfels
from phspd.annotation.normals.views import find_obstacles, share_seen_through
from phspd.body.model import Body
from phspd.cores import MAX_THREADS
from phspd.errors import PhspdError
from phspd.fitting.timeline import MAX_GAP_S
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.storage.labels import Labels
from phspd.storage.normal_maps import FrameNormals
from phspd.storage.rig_file import rig_to_json
from phspd.storage.take import Take

LEAST_POINTS = 1000
"""Of the person, in all views together. One Kinect v2 at 4 m gives about 4,000."""
MOST_SEEN_THROUGH = 0.2
"""Of the body. A good label has a few per cent, along its outline."""


class SkippedFrameError(PhspdError):
    """This frame has no normals, for the reason given; other frames may."""


@dataclass
class _Slot:
    """One frame's measurements, which its neighbours share."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    measured: tuple[FrameViews, Surfels | None] | None = None


class NormalFusion:
    """Call `frame` in rising order, from one thread or several, and each image is read once."""

    def __init__(
        self,
        take: Take,
        labels: Labels,
        body: Body,
        settings: NormalSettings | None = None,
        lags_s: dict[str, float] | None = None,
        devices: Iterable[str] | None = None,
    ):
        """`lags_s`: by how long each depth camera precedes the label, if it has no timestamps.
        `devices`: those whose depth is fused, by default all; any camera can still be the target.
        """
        take.require_calibration()
        sources = (take.rig if devices is None else take.rig.only_devices(devices)).of_kind("depth")
        if not sources:
            raise PhspdError(f"{take.path} has no depth camera to fuse. Check the rig and devices.")
        if not labels.accepted.any():
            raise PhspdError(f"No label of {take.path} is accepted. Annotate the take again.")
        self.take, self.labels, self.settings = take, labels, settings or NormalSettings()
        self.target = _target(take.rig, self.settings.camera)
        others = (*take.rig.of_kind("polarization"), *take.rig.of_kind("color"))
        self.cameras = tuple(dict.fromkeys([self.target, *others]))
        """Those that get a mask, starting with the target."""
        self._measurer = Measurer(take, sources, labels, body, lags_s or {})
        self._tuned = self.settings.recipe == "tuned"
        self.neighbours = self.settings.neighbours if self._tuned else 0
        aligns = self._tuned and self.settings.align
        self.alignment = align_take(self._measurer, self.cameras) if aligns else Alignment()
        self._grids = [self._grid(camera) for camera in self.cameras]
        self._rows = {frame: row for row, frame in enumerate(self._measurer.labels.frame.tolist())}
        self._slot = lru_cache(2 * MOST_NEIGHBOURS + MAX_THREADS + 2)(lambda _row: _Slot())
        self._slots_lock = threading.Lock()
        choices = self.settings, [camera.name for camera in sources], rig_to_json(take.rig)
        self._take_digest = hashlib.sha256(repr(choices).encode())
        self._take_digest.update(self._measurer.body.rest_vertices.numpy().round(5).tobytes())

    def frame(self, frame: int) -> FrameNormals:
        """Raises `SkippedFrameError` for a frame with no accepted label or too few points."""
        row = self._row(frame)
        # The latest first, since another thread is likely to be at work on the earlier ones.
        around = {other: self._measured(other) for other in reversed(self._rows_around(row))}
        own, surfels = around.pop(row)
        count = len(surfels or ()) if self._tuned else own.point_count
        if count < LEAST_POINTS:
            raise SkippedFrameError("; ".join([f"too few points ({count})", *own.problems]))
        if np.median([share_seen_through(view) for view in own.views]) > MOST_SEEN_THROUGH:
            raise SkippedFrameError("the label does not fit the depth")

        points = surfels.points if surfels else np.concatenate([v.pixels.points for v in own.views])
        masks, sight = self._masks(own, surfels, points)
        normals = np.zeros((self.target.height, self.target.width, 3), np.float32)
        confidence = np.zeros(normals.shape[:2], np.float32)
        if sight is not None:
            window = sight.pixels.slices
            if surfels is None:
                clouds = [largest_part(view.pixels) for view in own.views]
                normals[window] = paper_normals(clouds, self.target, sight.pixels)
                confidence[window] = normals[window][..., 2] != 0
            else:
                now = own.instants[self.target.name]
                neighbours = [
                    self._measurer.borrow(theirs, other.instants[self.target.name], now)
                    for other, theirs in around.values()
                    if theirs
                ]
                normals[window], confidence[window] = blend_normals(sight, surfels, neighbours)
                masks[self.target.name][window] |= confidence[window] > 0
        if sight is None or not confidence[window].any():
            raise SkippedFrameError(f"'{self.target.name}' sees none of the person's points")
        return FrameNormals(
            frame, self.target.name, normals, confidence, masks, points, tuple(own.problems)
        )

    def inputs_hash(self, frame: int) -> str:
        """Changes when the settings, the rig, the timing or the labels around this frame do."""
        labels, rows = self._measurer.labels, self._rows_around(self._row(frame))
        # The body between frames depends on the labels beyond those that are fused.
        near = slice(max(rows[0] - 2, 0), rows[-1] + 3)
        digest = self._take_digest.copy()
        for values in (labels.frame, labels.pose, labels.transl, self._measurer.offsets_s):
            digest.update(values[near].tobytes())
        return digest.hexdigest()[:16]

    def _row(self, frame: int) -> int:
        if frame not in self._rows:
            raise SkippedFrameError("no accepted label")
        return self._rows[frame]

    def _masks(
        self, frame: FrameViews, surfels: Surfels | None, points: np.ndarray
    ) -> tuple[dict[str, np.ndarray], Sight | None]:
        """Each camera's mask, at its own instant, and the target's sight."""
        obstacles = np.concatenate([find_obstacles(v, self._measurer.floor) for v in frame.views])
        spacing = float(np.median([view.spacing for view in frame.views]))
        masks, sights, now = {}, [], frame.instants[self.target.name]
        for camera, grid in zip(self.cameras, self._grids, strict=True):
            then = frame.instants[camera.name]
            if surfels:
                points = self._measurer.carry(surfels, now, then).points
            sight = Sight.of(grid, points, (then.vertices, self._measurer.body.faces), obstacles)
            masks[camera.name] = np.zeros((camera.height, camera.width), bool)
            if sight is not None:
                masks[camera.name][sight.pixels.slices] = sight.mask(spacing)
            sights.append(sight)
        return masks, sights[0]

    def _grid(self, camera: Camera) -> Grid:
        pelvis = self._measurer.labels.joints[:, 0]
        distance = float(np.median(np.linalg.norm(pelvis - camera.position, axis=1)))
        shift = self.alignment.images_px.get(camera.name, np.zeros(2))
        return Grid.of(camera, max(distance, 0.5), shift)

    def _rows_around(self, row: int) -> list[int]:
        reach, times = self.neighbours, self._measurer.labels.time
        # At either end of the take, the other side makes up the number.
        first = max(min(row - reach, len(times) - 2 * reach - 1), 0)
        rows = range(first, min(first + 2 * reach + 1, len(times)))
        return [other for other in rows if abs(times[other] - times[row]) <= MAX_GAP_S]

    def _measured(self, row: int) -> tuple[FrameViews, Surfels | None]:
        with self._slots_lock:
            slot = self._slot(row)
        with slot.lock:
            if slot.measured is None:
                frame = self._measurer.read(row)
                views = self._measurer.surfels(frame, self.target) if self._tuned else {}
                surfels = joined_views(views, self.alignment.views_m) if views else None
                slot.measured = frame, surfels
            return slot.measured


def _target(rig: Rig, name: str | None) -> Camera:
    if name is not None:
        return rig[name]
    return (rig.of_kind("polarization") or rig.of_kind("color") or rig.of_kind("depth"))[0]
