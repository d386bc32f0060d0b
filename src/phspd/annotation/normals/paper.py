"""The method released with PHSPD, in array operations, for comparison with its labels.

Each view's points fall into the target image with no depth test. Every pixel fits a plane to the
points in the 9x9 pixels around it, and the views are averaged alike. Its faults are kept.
"""

import cv2
import numpy as np
from scipy.sparse import csr_array

from phspd.annotation.evidence.person import PersonPixels
from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.geometry.raster import Window, lens_rays

REACH_PX = 4
INLIER_M = 0.03
LEAST_POINTS = 6


def largest_part(pixels: PersonPixels) -> np.ndarray:
    """The points strictly inside the box of the largest connected piece."""
    rows, columns = pixels.rows - pixels.rows.min(), pixels.columns - pixels.columns.min()
    image = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    image[rows, columns] = 1
    pieces = cv2.connectedComponentsWithStats(image)[2][1:]
    left, top, width, height, _ = pieces[pieces[:, cv2.CC_STAT_AREA].argmax()]
    inside = (left < columns) & (columns < left + width) & (top < rows) & (rows < top + height)
    return pixels.points[inside]


def paper_normals(views: list[np.ndarray], camera: Camera, window: Window) -> np.ndarray:
    """The window's (H, W, 3) outward normals, from each view's (N, 3) world points."""
    total = np.zeros((window.height, window.width, 3), np.float32)
    for points in views:
        where, normals = _view_normals(points, camera, window)
        total.reshape(-1, 3)[where] += normals
    total = unit(total)
    filled = unit(cv2.boxFilter(total, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT))
    reached = cv2.dilate((total[..., 2] != 0).view(np.uint8), np.ones((3, 3), np.uint8))
    return np.where(total[..., :1] == 0, filled * reached[..., None], total)


def _view_normals(
    points_world: np.ndarray, camera: Camera, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the window's pixels that get a normal from one view, and the normals."""
    pixels, z = camera.project(points_world)
    column, row = (np.floor(pixels).astype(np.int64) - [window.left, window.top]).T
    inside = (column >= REACH_PX) & (column < window.width - REACH_PX) & (z > 0)
    inside &= (row >= REACH_PX) & (row < window.height - REACH_PX)
    size = window.width * window.height
    depth = np.zeros(size)
    depth[(row * window.width + column)[inside]] = z[inside]
    hit = np.flatnonzero(depth)
    rays = lens_rays(camera)[window.slices][np.divmod(hit, window.width)]
    points = (rays * depth[hit, None]).T

    # One pair for each point and each pixel whose neighbourhood holds it.
    steps = np.arange(-REACH_PX, REACH_PX + 1)
    pairs = hit[:, None] + (steps[:, None] * window.width + steps).ravel()
    members = csr_array(
        (np.ones(pairs.size), pairs.ravel(), np.arange(len(hit) + 1) * pairs.shape[1]),
        (len(hit), size),
    )
    sums = members.T @ np.column_stack([points.T, np.ones(len(hit))])
    means = (sums[:, :3].T / sums[:, 3].clip(1)).astype(np.float32, order="C")
    away = sum(
        np.square(m.take(pairs) - p[:, None])
        for m, p in zip(means, points.astype(np.float32), strict=True)
    )
    members.data[:] = np.ravel(away < INLIER_M**2)

    x, y, z = points
    terms = np.column_stack([np.ones_like(x), x, y, z, x * x, x * y, x * z, y * y, y * z, z * z])
    sums = members.T @ terms
    where = np.flatnonzero(sums[:, 0] >= LEAST_POINTS)
    _, x, y, z, xx, xy, xz, yy, yz, zz = np.ascontiguousarray(sums[where].T)
    # The least squares of n . p = 1, by the adjugate: the scale does not matter.
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    normals = np.stack([a * x + b * y + c * z, b * x + d * y + e * z, c * x + e * y + f * z], 1)
    return where, unit(normals) * np.where(normals[:, 2:] > 0, -1, 1)
