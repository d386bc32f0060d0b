"""Where rays from several cameras meet. Every function takes any batch shape."""

from collections.abc import Sequence

import numpy as np

from phspd.geometry.camera import Camera

MIN_SINE = 0.1
"""Two rays within about 6° of parallel do not fix a point."""


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # Several times faster than summing over so short an axis.
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(dot(vectors, vectors))


def world_rays(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """(..., 3) unit directions in the world from `camera.position` through (..., 2) pixels."""
    rays = camera.rays(pixels) @ camera.T_world_camera[:3, :3].T
    return rays / length(rays)[..., None]


def distance_to_rays(points: np.ndarray, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """From points to half-lines with unit directions. All three broadcast."""
    offsets = points - origins
    along = np.maximum(dot(offsets, directions), 0)
    return np.sqrt(np.maximum(dot(offsets, offsets) - along * along, 0))


def meet_rays(
    origin_a: np.ndarray, direction_a: np.ndarray, origin_b: np.ndarray, direction_b: np.ndarray
) -> np.ndarray:
    """The point midway between two rays where they come closest; NaN if nearly parallel."""
    baseline = origin_b - origin_a
    cosine = dot(direction_a, direction_b)
    sine_squared = 1 - cosine * cosine
    sine_squared = np.where(sine_squared > MIN_SINE**2, sine_squared, np.nan)
    on_a, on_b = dot(baseline, direction_a), dot(baseline, direction_b)
    along_a = ((on_a - cosine * on_b) / sine_squared)[..., None]
    along_b = ((cosine * on_a - on_b) / sine_squared)[..., None]
    return (origin_a + along_a * direction_a + origin_b + along_b * direction_b) / 2


def intersect_rays(
    origins: np.ndarray,
    directions: np.ndarray,
    weights: np.ndarray,
    along_weights: np.ndarray | float = 0.0,
) -> np.ndarray:
    """The (..., 3) least-squares points of (..., C, 3) rays with (..., C) weights.

    A ray with an along-weight also pulls the point along itself to its origin, which is how a
    measured range counts. Rays of no weight may be NaN. NaN where the rays do not fix a point.
    """
    used = (weights > 0)[..., None]
    directions, origins = np.where(used, directions, 0.0), np.where(used, origins, 0.0)
    freed = (weights - along_weights)[..., None] * directions
    total = weights.sum(-1)
    normal = total[..., None, None] * np.eye(3) - freed.swapaxes(-1, -2) @ directions
    pull = (weights[..., None] * origins - freed * dot(directions, origins)[..., None]).sum(-2)
    fixed = np.linalg.det(normal) > (MIN_SINE / 4) ** 2 * total**3
    normal[~fixed] = np.eye(3)
    points = np.linalg.solve(normal, pull[..., None])[..., 0]
    return np.where(fixed[..., None], points, np.nan)


def triangulate(
    cameras: Sequence[Camera], pixels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """(..., 3) world points from (..., C, 2) pixels, which are NaN where a camera has none."""
    seen = np.isfinite(pixels).all(-1)
    pixels = np.where(seen[..., None], pixels, 0.0)
    directions = [world_rays(camera, pixels[..., c, :]) for c, camera in enumerate(cameras)]
    origins = np.array([camera.position for camera in cameras])
    return intersect_rays(
        origins, np.stack(directions, -2), seen * (1.0 if weights is None else weights)
    )
