"""The measured points around a body, for the 3D view."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree

from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.raster import Window

REACH_M = 0.6
"""Points this far beyond the body's box are shown, so that a lost limb's are among them."""
ABOVE_FLOOR_M = 0.03
SPACING_M = 0.017
FAR_M = 0.25
"""Distances from the body are measured up to here."""
FOLLOWS_BODY_M = 0.08


def points_around(
    camera: Camera, depth: np.ndarray, T_upright_world: np.ndarray, body_upright: np.ndarray
) -> np.ndarray:
    """(N, 3) upright points, about `SPACING_M` apart. The fit has no say in which are taken."""
    low, high = body_upright.min(0) - REACH_M, body_upright.max(0) + REACH_M
    low[1] = ABOVE_FLOOR_M
    T_upright_camera = T_upright_world @ camera.T_world_camera
    corners = np.array(list(product(*zip(low, high, strict=True))))
    window = Window.around(camera, transform_points(np.linalg.inv(T_upright_world), corners))
    distance = max(float(np.linalg.norm(body_upright.mean(0) - T_upright_camera[:3, 3])), 1.0)
    step = max(round(SPACING_M * camera.K[0, 0] / distance), 1)
    rays, metres = (image[window.slices][::step, ::step] for image in (camera.pixel_rays, depth))
    points = transform_points(T_upright_camera, rays[metres > 0] * metres[metres > 0, None])
    return points[((points > low) & (points < high)).all(1)]


def compare_with_body(
    points: np.ndarray, seen_body: np.ndarray, label_body: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points carried from their camera's instant to the label's, and their distances."""
    tree = KDTree(seen_body, balanced_tree=False)
    distances, nearest = tree.query(points, distance_upper_bound=FAR_M)
    moved, near = points.copy(), distances < FOLLOWS_BODY_M
    moved[near] += (label_body - seen_body)[nearest[near]]
    return moved, distances.clip(max=FAR_M)
