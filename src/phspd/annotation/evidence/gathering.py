"""Condense observations into the solver's evidence."""

from dataclasses import dataclass

import numpy as np
import torch

from phspd.annotation.evidence.clearance import CLEARANCE_CELLS, clearance_maps
from phspd.annotation.evidence.observation import Observation
from phspd.annotation.keypoints.source import SubjectKeypoints
from phspd.body.skeleton import KEYPOINT_NAMES
from phspd.fitting.evidence import Evidence
from phspd.geometry.camera import Camera, thinned, transform_points
from phspd.geometry.mesh import unit
from phspd.geometry.rig import Rig
from phspd.storage.take import Take

UNSTAMPED_SPREAD_S = 0.01
"""How far the lag of a view with no timestamp strays from that camera's usual lag."""
_WHOLE_PERSON_M2 = 0.3
_PIXELS_PER_POINT = 3.5
_USUAL_RANGE_M = 2.5
_FEWEST_PIXELS = 20
_GOLDEN = (5**0.5 - 1) / 2
# Detectors disagree with the skeleton most about hips.
_DETECTOR_ERROR_M = np.array([0.05 if "hip" in name else 0.025 for name in KEYPOINT_NAMES])
_LIFTING_ERROR_M = 0.06
_TRUST_IN_DEPTH_KEYPOINTS = 0.3
"""They come from the same images as the points, and all views make much the same mistake."""


def viewpoints_of(rig: Rig, keypoint_cameras: tuple[Camera, ...]) -> tuple[Camera, ...]:
    """The depth cameras, then one camera of each other device that gives keypoints."""
    others = {c.device: c for c in keypoint_cameras if rig.sibling(c, "depth") is None}
    return (*rig.of_kind("depth"), *others.values())


@dataclass(frozen=True)
class Gatherer:
    take: Take
    points_per_view: int

    def __call__(self, seen: Observation) -> Evidence:
        cameras = viewpoints_of(self.take.rig, seen.keypoints.cameras)
        steps = {camera.name: self._step(camera) for camera in cameras}
        seen, views = seen.thinned(steps), (len(seen.frames), len(cameras))
        points = np.zeros((*views, 3, self.points_per_view), np.float32)
        weights = np.zeros((*views, self.points_per_view), np.float32)
        clearance = np.zeros((*views, CLEARANCE_CELLS, CLEARANCE_CELLS), np.float32)
        projection = np.zeros((*views, 3, 4), np.float32)
        spread_out = np.arange(self.points_per_view) * _GOLDEN % 1
        for view, camera in enumerate(thinned(each, steps[each.name]) for each in cameras):
            found = {row: pixels.points for row, pixels in seen.person(camera).items()}
            rows = [row for row in found if len(found[row]) >= _FEWEST_PIXELS]
            if not rows:
                continue
            for row in rows:
                points[row, view] = found[row].take((spread_out * len(found[row])).astype(int), 0).T
            centres = transform_points(camera.T_camera_world, points[rows, view].mean(2))
            pixels = np.array([len(found[row]) for row in rows])
            areas = pixels * (centres[:, 2] / camera.K[0, 0]) ** 2
            weights[rows, view] = (areas[:, None] / _WHOLE_PERSON_M2).clip(max=1)
            depths = [seen.depths[row][camera.name] for row in rows]
            clearance[rows, view], projection[rows, view] = clearance_maps(
                camera, depths, centres, pixels
            )

        times = self.take.label_times(seen.frames)
        offsets, spreads = zip(
            *(self._offsets(c, seen.frames, times) for c in cameras), strict=True
        )
        arrays = (
            np.stack(offsets, axis=1),
            np.stack(spreads, axis=1),
            np.tile([camera.position for camera in cameras], (len(times), 1, 1)),
            points,
            weights,
            clearance,
            projection,
            *_keypoint_targets(seen.keypoints, cameras),
            np.nan_to_num(seen.keypoints.fused),
            seen.keypoints.fused_confidence * np.isfinite(seen.keypoints.fused[..., 0]),
        )
        return Evidence(torch.tensor(times), *(torch.as_tensor(a).float() for a in arrays))

    def _step(self, camera: Camera) -> int:
        """Pixels to skip, leaving several on the person for each point that is wanted."""
        spacing_m = (_WHOLE_PERSON_M2 / _PIXELS_PER_POINT / self.points_per_view) ** 0.5
        return max(1, int(spacing_m * camera.K[0, 0] / _USUAL_RANGE_M))

    def _offsets(
        self, camera: Camera, frames: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        stamps = self.take.timestamps(camera)
        offsets = self.take.view_times(camera, frames) - times
        unstamped = np.array([frame not in stamps for frame in frames.tolist()])
        return offsets, UNSTAMPED_SPREAD_S * unstamped


def _keypoint_targets(
    keypoints: SubjectKeypoints, viewpoints: tuple[Camera, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Each keypoint as a Gaussian: narrow across its camera's ray, and wide or endless along it."""
    targets = np.zeros((len(keypoints.fused), len(viewpoints), len(KEYPOINT_NAMES), 3))
    axes = np.zeros((*targets.shape, 3))
    for index, camera in enumerate(keypoints.cameras):
        same = [v for v, other in enumerate(viewpoints) if other.device == camera.device]
        view = next((v for v in same if viewpoints[v].name == camera.name), same[0])
        confidence, lifted = keypoints.confidence[:, index], keypoints.lifted[:, index]
        if camera.kind == "depth":
            confidence = confidence * _TRUST_IN_DEPTH_KEYPOINTS
        has_depth = np.isfinite(lifted[..., 0])
        on_ray = camera.unproject(
            np.nan_to_num(keypoints.pixels[:, index]), np.ones(has_depth.shape)
        )
        along = unit(on_ray - camera.position)
        across = unit(np.cross(camera.T_camera_world[1, :3], along))
        across_weight = confidence / _DETECTOR_ERROR_M
        along_weight = confidence * has_depth / _LIFTING_ERROR_M
        ranged = np.where(has_depth, ((lifted - camera.position) * along).sum(-1), 1.0)
        targets[:, view] = camera.position + ranged[..., None] * along
        weights = np.stack([across_weight, across_weight, along_weight], axis=-1)
        axes[:, view] = np.stack([across, np.cross(along, across), along], -2) * weights[..., None]
    return targets, axes
