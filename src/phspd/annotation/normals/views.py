"""What one depth image shows of the person, and of things that may hide the person."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from phspd.annotation.evidence.person import PersonPixels, find_person
from phspd.annotation.normals.moving_body import Instant
from phspd.geometry.camera import Camera, thinned, transform_points
from phspd.geometry.planes import Floor

FINEST_PITCH_M = 0.004
"""Closer pixels than this, as in depth resampled to a colour image, add time but no detail."""
ANCHOR_CELL_M = 0.02
CLOTHES_REACH_M = 0.45
"""From the body to the hem of a swinging skirt or coat."""
OBSTACLE_STEP_PX = 4


@dataclass(frozen=True)
class PersonView:
    camera: Camera
    """Of `depth`, which may be a thinned copy of the take's image."""
    depth: np.ndarray
    pixels: PersonPixels
    body: Instant
    """When the image was taken."""
    spacing: float
    """Metres between pixels at the person."""


def view_person(
    camera: Camera, depth: np.ndarray, body: Instant, floor: Floor | None
) -> PersonView:
    distance = float(np.linalg.norm(body.keypoints.mean(0) - camera.position))
    step = max(round(FINEST_PITCH_M * camera.K[0, 0] / max(distance, 0.5)), 1)
    if step > 1:
        camera, depth = thinned(camera, step), np.ascontiguousarray(depth[::step, ::step])
    return PersonView(
        camera,
        depth,
        find_person(camera, depth, body.keypoints, floor),
        body,
        distance / camera.K[0, 0],
    )


def nearest_vertices(view: PersonView) -> np.ndarray:
    """For each of the person's pixels a body vertex close by, or -1 if there is none in reach."""
    points = view.pixels.points
    cells = np.floor(points / ANCHOR_CELL_M).astype(np.int64) @ np.array([1 << 40, 1 << 20, 1])
    _, first, cell_of = np.unique(cells, return_index=True, return_inverse=True)
    tree = cKDTree(view.body.vertices, leafsize=32, balanced_tree=False, compact_nodes=False)
    distance, nearest = tree.query(points[first], eps=0.3, distance_upper_bound=CLOTHES_REACH_M)
    return np.where(np.isfinite(distance), nearest, -1)[cell_of]


def share_seen_through(view: PersonView) -> float:
    """How much of the body lies where the camera sees empty space."""
    pixels, depth = view.camera.project(view.body.vertices[::8])
    inside = view.camera.contains(pixels)
    column, row = np.rint(pixels[inside]).astype(int).T
    return float(np.sum(view.depth[row, column] > depth[inside] + 0.15) / len(depth))


def find_obstacles(view: PersonView, floor: Floor | None) -> np.ndarray:
    """(N, 4): coarse world points of furniture and bystanders, and the metres between them."""
    step, camera = OBSTACLE_STEP_PX, view.camera
    person = np.zeros(view.depth.shape, np.uint8)
    person[view.pixels.rows, view.pixels.columns] = 1
    square = np.ones((3, 3), np.uint8)
    # The person's own flying pixels lie along the outline, and other things' are not level.
    near_person = cv2.dilate(person, square, iterations=step)[::step, ::step]
    z = view.depth[::step, ::step]
    spread = cv2.morphologyEx(view.depth, cv2.MORPH_GRADIENT, square)[::step, ::step]
    rows, columns = np.nonzero((near_person == 0) & (spread < 0.02 * z))
    z = z[rows, columns]
    rays = camera.pixel_rays.reshape(-1, 3).take((rows * camera.width + columns) * step, 0)
    points = transform_points(camera.T_world_camera, rays * z[:, None])
    found = np.column_stack([points, z * np.float32(step / camera.K[0, 0])])
    return found if floor is None else found.compress(floor.height_of(points) > 0.08, axis=0)
