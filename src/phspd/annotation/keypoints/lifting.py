"""From a detector's pixels to rays, and through a depth image to points inside the body."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial

import numba
import numpy as np

from phspd.annotation.keypoints.anatomy import DEPTH_UNDER_SURFACE, KEYPOINT_COUNT
from phspd.geometry.camera import Camera
from phspd.geometry.raster import lens_rays
from phspd.geometry.triangulation import world_rays

RANGE_M = (0.5, 10.0)
"""How near and how far a depth camera may see the person."""
MISS_M = 0.04
"""How far a keypoint's ray may pass beside a limb and still be lifted onto it."""
SPAN_M = 1.2
"""How far a keypoint may be in front of, or behind, the middle of the person."""


@dataclass(frozen=True)
class Sightings:
    """Skeletons as single cameras saw them, with any leading axes."""

    pixels: np.ndarray
    """(..., K, 2)"""
    confidence: np.ndarray
    """(..., K); 0 where not found."""
    directions: np.ndarray
    """(..., K, 3) unit rays in the world."""
    lifted: np.ndarray
    """(..., K, 3) in the world; NaN where the camera's own depth does not give one."""

    @classmethod
    def nobody(cls) -> "Sightings":
        """One skeleton with no keypoints."""
        shape = (1, KEYPOINT_COUNT)
        nowhere = np.full((*shape, 3), np.nan)
        return cls(np.zeros((*shape, 2)), np.zeros(shape), np.zeros((*shape, 3)), nowhere)

    @classmethod
    def concatenate(cls, parts: Sequence["Sightings"]) -> "Sightings":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __getitem__(self, index: np.ndarray | tuple[np.ndarray, ...]) -> "Sightings":
        return Sightings(*(getattr(self, field.name)[index] for field in fields(self)))


def lift_keypoints(
    camera: Camera,
    detections: np.ndarray,
    depth_camera: Camera | None,
    depths: Sequence[np.ndarray | None],
) -> Sightings:
    """Lift (N, K, 3) skeletons of x, y and confidence, each through its own of N depth images.

    `depth_camera` is `camera` itself or sits beside it; nothing has to be registered first.
    """
    pixels, confidence = detections[..., :2].astype(float), detections[..., 2].astype(float)
    directions = world_rays(camera, pixels)
    ranges = np.full(confidence.shape, np.nan)
    if depth_camera is not None:
        boxes = _search_boxes(camera, directions, depth_camera)
        boxes[confidence <= 0] = 0
        R, t = depth_camera.T_camera_world[:3, :3], depth_camera.T_camera_world[:3, 3]
        origin, local = R @ camera.position + t, directions @ R.T
        for n, depth in enumerate(depths):
            if depth is not None:
                depth = np.ascontiguousarray(depth, np.float32)
                view = (depth, lens_rays(depth_camera), boxes[n], origin, local[n])
                ranges[n] = _ranges_on_person(partial(_surface_ranges, *view))
    lifted = camera.position + (ranges + DEPTH_UNDER_SURFACE)[..., None] * directions
    return Sightings(pixels, confidence, directions, lifted)


def _search_boxes(camera: Camera, directions: np.ndarray, depth_camera: Camera) -> np.ndarray:
    """(..., 4) left, top, right and bottom of the depth pixels that lie along each ray."""
    near, far = (depth_camera.project(camera.position + r * directions)[0] for r in RANGE_M)
    margin = MISS_M * depth_camera.K[0, 0] / 2.5  # in pixels, at a usual range
    corners = np.concatenate(
        [np.minimum(near, far) - margin, np.maximum(near, far) + margin + 2], -1
    )
    return corners.clip(0, [depth_camera.width, depth_camera.height] * 2).astype(np.int64)


def _ranges_on_person(ranges_between: Callable[[float, float], np.ndarray]) -> np.ndarray:
    """Rays that slip past a limb hit the wall, so a second look keeps near the first's middle."""
    ranges = ranges_between(0.0, np.inf)
    found = np.sort(ranges[ranges > 0])
    if not len(found):
        return ranges
    middle = found[len(found) * 2 // 5]
    if found[0] > middle - SPAN_M and found[-1] < middle + SPAN_M:
        return ranges
    return ranges_between(middle - SPAN_M, middle + SPAN_M)


@numba.njit(cache=True, nogil=True)
def _surface_ranges(
    depth: np.ndarray,
    pixel_rays: np.ndarray,
    boxes: np.ndarray,
    origin: np.ndarray,
    directions: np.ndarray,
    nearest: float,
    farthest: float,
) -> np.ndarray:
    """How far along each ray the surface that comes closest to it lies, or NaN."""
    ranges = np.empty(len(boxes))
    for k in range(len(boxes)):
        best, ranges[k] = np.inf, np.nan
        for row in range(boxes[k, 1], boxes[k, 3]):
            for column in range(boxes[k, 0], boxes[k, 2]):
                measured = depth[row, column]
                x = pixel_rays[row, column, 0] * measured - origin[0]
                y = pixel_rays[row, column, 1] * measured - origin[1]
                z = measured - origin[2]
                along = x * directions[k, 0] + y * directions[k, 1] + z * directions[k, 2]
                miss_squared = x * x + y * y + z * z - along * along
                if measured <= 0 or miss_squared > MISS_M**2 or not nearest < along < farthest:
                    continue
                # A ray that grazes a limb means the limb, not the floor behind it.
                cost = max(miss_squared, 0.0) ** 0.5 + 0.04 * along
                # A flying pixel is level with neither of its neighbours.
                left, right = max(column - 1, 0), min(column + 1, depth.shape[1] - 1)
                if min(abs(depth[row, left] - measured), abs(depth[row, right] - measured)) > 0.03:
                    continue
                if cost < best:
                    best, ranges[k] = cost, along
    return ranges
