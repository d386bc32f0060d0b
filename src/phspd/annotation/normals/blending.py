"""The normal map that a camera sees of several frames' surfels, and how far to trust it.

Normals are averaged, never positions, so an offset between two views leaves no false slope.
"""

import cv2
import numpy as np

from phspd.annotation.normals.sight import Sight
from phspd.annotation.normals.splatting import FAR, Discs
from phspd.annotation.normals.surfels import Surfels
from phspd.geometry.mesh import unit

SOLID_RADIUS = 0.8
"""In spacings between surfels: just enough to close the surface."""
BLEND_RADIUS = 1.8
THICKNESS_M = 0.02
"""Discs this near to the front surface are part of it."""
EDGE_M = 0.05
"""A step in depth beyond this is an edge, and a surface this far behind the body is hidden."""
LEAST_SUPPORT = 0.3
OUTLINE_SUPPORT = 2.0
"""Neighbouring frames alone need this much to widen the outline: their errors would blur it."""
HALF_CONFIDENCE_DEG = 10.0


def blend_normals(
    sight: Sight, own: Surfels, neighbours: list[Surfels]
) -> tuple[np.ndarray, np.ndarray]:
    """Over `sight.pixels`, camera-frame normals and confidence; both zero where nothing is seen."""
    discs = [Discs.of(surfels, sight.grid.cells, sight.window) for surfels in (own, *neighbours)]
    front, measured = _front_surface(sight, discs)
    sums = np.zeros((*front.shape, 4), np.float32)
    for each in discs:
        each.add_normals(BLEND_RADIUS, front, THICKNESS_M, sums)
    support = sums[..., 3]
    needed = np.where(measured | (sight.body_depth < FAR), LEAST_SUPPORT, OUTLINE_SUPPORT)
    seen = sight.attached(support > needed)
    # A blank cell on the far side of each edge keeps every later step from mixing the two sides.
    depth = np.where(seen, front, FAR)
    seen &= depth - cv2.erode(depth, np.ones((3, 3), np.uint8)) < EDGE_M

    R = sight.grid.camera.T_camera_world[:3, :3]
    normals = unit(cv2.transform(sums, np.column_stack([R, np.zeros(3)]))) * seen[..., None]
    confidence = _confidence(normals, support)
    normals = unit(_denoised(normals, depth, seen))
    kept = sight.enlarged(seen.astype(np.float32)) > 0.35
    return unit(sight.enlarged(normals)) * kept[..., None], sight.enlarged(confidence) * kept


def _front_surface(sight: Sight, discs: list[Discs]) -> tuple[np.ndarray, np.ndarray]:
    """The depth of the nearest surface, and where the frame's own views give it."""
    depths = [each.nearest_depth(SOLID_RADIUS) for each in discs]
    shown = [sight.unobstructed & (d < np.minimum(sight.body_depth + EDGE_M, FAR)) for d in depths]
    return np.select(shown, depths, FAR), shown[0]


def _denoised(normals: np.ndarray, depth: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Smoothed but for creases, and but for cells whose neighbourhood spans an edge."""
    reach = np.ones((5, 5), np.uint8)
    spread = cv2.dilate(depth * seen, reach) - cv2.erode(depth, reach)
    smooth = cv2.bilateralFilter(normals, 5, 0.5, 2)
    return np.where((seen & (spread < 2 * EDGE_M))[..., None], smooth, normals)


def _confidence(normals: np.ndarray, support: np.ndarray) -> np.ndarray:
    """From the expected error: noise, which more surfels lessen, and blur where the surface bends.

    The two factors were fitted to the errors on studio takes.
    """
    mean = cv2.blur(normals, (3, 3))
    bend_squared = (1 - np.einsum("hwc,hwc->hw", mean, mean)).clip(0, 0.1)
    degrees_squared = 12**2 / support.clip(LEAST_SUPPORT) + 40**2 * bend_squared
    return 1 / (1 + degrees_squared / HALF_CONFIDENCE_DEG**2)
