"""How well the views of a few frames agree on where the people are, under a given rig."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from phspd.annotation.keypoints.anatomy import TWIN, keypoint_pairs, mean_of_known
from phspd.annotation.keypoints.fusion import found_rays
from phspd.annotation.keypoints.lifting import Sightings
from phspd.annotation.keypoints.source import DepthFrame, Detections, Detector
from phspd.annotation.keypoints.subject import depth_camera_of, lift_views
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.geometry.triangulation import distance_to_rays, dot, length, meet_rays

APART_M = 0.5
"""Disagreement is capped here, where two views have nothing in common."""
PERSON_SIZES = (0.45, 1.5)
"""From a small child to the tallest adult, as multiples of the usual adult."""

_AROUND_M = np.random.default_rng(0).normal(0, 0.06, (12, 1, 3))
_USUAL_LENGTHS = {
    ("shoulder", "hip"): 0.5, ("shoulder", "elbow"): 0.28, ("elbow", "wrist"): 0.25,
    ("hip", "knee"): 0.42, ("knee", "ankle"): 0.41,
}  # fmt: skip
_BONES = np.array([pair for parts in _USUAL_LENGTHS for pair in keypoint_pairs(*parts)])
_LENGTHS = np.repeat(list(_USUAL_LENGTHS.values()), 2)


@dataclass(frozen=True)
class Reading:
    """One way to understand a take's images: as its rig says, or with a fault put right."""

    rig: Rig
    mirrored: frozenset[str] = frozenset()
    """The cameras whose images are to be flipped left to right."""


@dataclass(frozen=True)
class Disagreement:
    """(C, C) arrays, NaN for two cameras that share no frame with people in it."""

    apart: np.ndarray
    """Metres between the best-matching skeletons. The diagonal sets one against its own depth."""
    see_through: np.ndarray
    """The share of people's surface in one depth image that the other looks straight through."""


@dataclass(frozen=True)
class Sample:
    """A few frames of a take, read with its own `rig`."""

    rig: Rig
    detector: Detector
    frames: np.ndarray
    depths: list[DepthFrame]
    detections: Detections
    _flipped: dict[tuple[int, str], np.ndarray] = field(default_factory=dict)

    @property
    def has_people(self) -> bool:
        return any(len(people) for found in self.detections for people in found)

    def first_frame(self) -> "Sample":
        detections = [found[:1] for found in self.detections]
        return replace(self, frames=self.frames[:1], depths=self.depths[:1], detections=detections)

    def disagreement(self, reading: Reading) -> Disagreement:
        cameras = [reading.rig[camera.name] for camera in self.detector.cameras]
        depths = [self._read_depths(reading, t) for t in range(len(self.frames))]
        detections = self._read_detections(reading, depths)
        everybody, frame_index, view = lift_views(reading.rig, cameras, detections, depths)

        origins = np.array([camera.position for camera in cameras])
        sensors = [depth_camera_of(reading.rig, camera) for camera in cameras]
        apart = np.full((len(depths), len(cameras), len(cameras)), np.nan)
        see_through = apart.copy()
        for t, frame in enumerate(depths):
            has_depth = np.array(
                [sensor is not None and sensor.name in frame for sensor in sensors]
            )
            seen_by = view[frame_index == t]
            pairs = _pair_distances(
                everybody[frame_index == t], origins[seen_by], has_depth[seen_by]
            )
            np.fmin.at(apart[t], (seen_by[:, None], seen_by), pairs)
            see_through[t] = _see_through(
                sensors, frame, everybody.lifted[frame_index == t], seen_by
            )
        # In some frames a view has only a bystander, so the better frames speak for it.
        return Disagreement(_quantile(apart.transpose(1, 2, 0), 0.4), mean_of_known(see_through, 0))

    def _read_depths(self, reading: Reading, t: int) -> DepthFrame:
        images = {}
        for name, image in self.depths[t].items():
            if name in reading.mirrored:
                if (t, name) not in self._flipped:
                    self._flipped[t, name] = np.ascontiguousarray(image[:, ::-1])
                image = self._flipped[t, name]
            scale = reading.rig[name].depth_unit / self.rig[name].depth_unit
            images[name] = image if scale == 1 else image * np.float32(scale)
        return images

    def _read_detections(self, reading: Reading, depths: list[DepthFrame]) -> Detections:
        cameras = self.detector.cameras
        if any(
            c.kind == "depth" and c.depth_unit != reading.rig[c.name].depth_unit for c in cameras
        ):
            return self.detector.detections(self.frames, depths)
        return [
            _mirror(found, camera.width) if camera.name in reading.mirrored else found
            for camera, found in zip(cameras, self.detections, strict=True)
        ]


def _mirror(found: Sequence[np.ndarray], width: int) -> list[np.ndarray]:
    return [people[:, TWIN] * (-1, 1, 1) + (width - 1, 0, 0) for people in found]


def _pair_distances(seen: Sightings, origins: np.ndarray, has_depth: np.ndarray) -> np.ndarray:
    """(N, N) between skeletons: of their lifted points, or of their rays where one has no depth."""
    misfit = _misfit(seen)
    lifted = np.where((misfit < APART_M)[:, None, None], seen.lifted, np.nan)
    apart = np.fmin(
        _offsets(lifted, lifted, seen.directions),
        _offsets(lifted[:, TWIN], lifted, seen.directions),
    )
    apart = np.fmin(apart, apart.swapaxes(0, 1))
    if not has_depth.all():
        rays = found_rays(seen)
        gaps = np.fmin(_gaps(origins, rays, rays), _gaps(origins, rays, rays[:, TWIN]))
        apart = np.where((has_depth[:, None] & has_depth)[..., None], apart, gaps)
    typical = np.where(np.isfinite(apart).sum(-1) >= 4, _quantile(apart, 0.5), APART_M)
    # Two skeletons in one image say nothing of each other.
    typical[(origins[:, None] == origins).all(-1)] = np.nan
    np.fill_diagonal(typical, np.where(has_depth, misfit, np.nan))
    return np.minimum(typical, APART_M)


def _offsets(points: np.ndarray, lifted: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(N, N, K) distances. Lying behind a lifted point counts less: it may be an occluder."""
    offsets = points[:, None] - lifted
    behind = np.maximum(dot(offsets, directions), 0)
    return length(offsets - 0.7 * behind[..., None] * directions)


def _gaps(origins: np.ndarray, rays: np.ndarray, others: np.ndarray) -> np.ndarray:
    first, second = (origins[:, None, None], rays[:, None]), (origins[:, None], others)
    middle = meet_rays(*first, *second)
    # Rays miss in one dimension only, so the gap is doubled to compare with a distance.
    return 2 * (distance_to_rays(middle, *first) + distance_to_rays(middle, *second))


def _misfit(seen: Sightings) -> np.ndarray:
    """(N,) from 0 for a skeleton that lies wholly on someone of usual size, up to `APART_M`."""
    size = _quantile(
        length(seen.lifted[:, _BONES[:, 0]] - seen.lifted[:, _BONES[:, 1]]) / _LENGTHS, 0.5
    )
    missed = 1 - np.isfinite(seen.lifted[..., 0]).sum(-1) / (seen.confidence > 0).sum(-1)
    has_bones = (seen.confidence[:, _BONES] > 0).all(-1).any(-1)
    size = np.where(has_bones, size, 1)
    is_person = (size > PERSON_SIZES[0]) & (size < PERSON_SIZES[1]) & (missed < 0.6)
    return np.where(is_person, 0.1 * np.abs(np.log(size.clip(0.1))) + 0.3 * missed, APART_M)


def _see_through(
    sensors: Sequence[Camera | None], frame: DepthFrame, lifted: np.ndarray, seen_by: np.ndarray
) -> np.ndarray:
    """Unlike keypoints, surfaces have no detector's scatter, so this shows smaller faults."""
    shares = np.full((len(sensors), len(sensors)), np.nan)
    views = {c: sensor for c, sensor in enumerate(sensors) if sensor and sensor.name in frame}
    for a, sensor in views.items():
        keypoints = lifted[seen_by == a].reshape(-1, 3)
        near = (keypoints[np.isfinite(keypoints[:, 0])] + _AROUND_M).reshape(-1, 3)
        pixels, expected, measured = _look_up(sensor, frame[sensor.name], near)
        on_person = np.abs(measured - expected) < 0.3
        surface = sensor.unproject(pixels[on_person], measured[on_person])
        for b, other in views.items():
            _, expected, measured = _look_up(other, frame[other.name], surface)
            if b != a and len(measured) >= 30:
                shares[a, b] = np.mean((measured == 0) | (measured > expected + 0.05))
    return shares


def _look_up(camera: Camera, depth: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of the points in view: their pixels, their depths, and what the image reads there."""
    pixels, expected = camera.project(points)
    inside = camera.contains(pixels) & (expected > 0)
    columns, rows = pixels[inside].round().astype(int).T
    return pixels[inside], expected[inside], depth[rows, columns]


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Of the known values along the last axis. `np.nanquantile` loops in Python, and warns."""
    rank = ((np.isfinite(values).sum(-1, keepdims=True) - 1) * share).round().astype(int)
    return np.take_along_axis(np.sort(values, -1), rank.clip(0), -1)[..., 0]
