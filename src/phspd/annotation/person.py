"""The person's pixels in a depth image of a furnished room, with no mask and no empty room.

Pixels close to the skeleton are the person's. What hangs on to them is too if it is no more than
a limb, a garment or a held object; of anything larger, only what an unlocated limb could reach.
"""

from dataclasses import dataclass

import numba
import numpy as np

from phspd.annotation.anatomy import keypoint_pairs, keypoints_of, mean_of_known
from phspd.annotation.floor import Floor
from phspd.body.skeleton import KEYPOINT_NAMES
from phspd.geometry.camera import Camera, transform_points

# From, to, radius with clothes and a detector's scatter, and how far the body goes on beyond
# "from" if "to" is unknown and beyond "to" if "from" is.
_SEGMENTS = (
    ("neck", "mid_hip", 0.20, 1.6, 1.0),
    ("shoulder", "hip", 0.15, 1.6, 1.0),
    ("neck", "shoulder", 0.12, 1.0, 0.0),
    ("mid_hip", "hip", 0.16, 1.2, 0.0),
    ("neck", "head_top", 0.15, 0.42, 0.4),
    ("shoulder", "elbow", 0.10, 0.85, 0.4),
    ("elbow", "wrist", 0.08, 0.55, 0.35),
    ("wrist", "hand", 0.085, 0.25, 0.2),
    ("hip", "knee", 0.135, 1.15, 0.55),
    ("knee", "ankle", 0.10, 0.70, 0.5),
    ("ankle", "big_toe", 0.085, 0.27, 0.25),
)
_ENDS = np.array([pair for row in _SEGMENTS for pair in keypoint_pairs(*row[:2])])
_SIZES = np.array([row[2:] for row in _SEGMENTS for _ in keypoint_pairs(*row[:2])])
_NECK, _MID_HIP, _HEAD = (KEYPOINT_NAMES.index(name) for name in ("neck", "mid_hip", "head_top"))
_MIDDLES = (
    (_NECK, keypoints_of("shoulder")),
    (_MID_HIP, keypoints_of("hip")),
)
_FACE = keypoints_of("nose", "eye", "ear", "head_top")
_ELBOWS, _WRISTS, _HANDS = (np.flatnonzero(keypoints_of(p)) for p in ("elbow", "wrist", "hand"))

REACH_M = 1.7
"""From the middle of the keypoints. What goes on beyond it is the room."""
LIMB_AREA_M2 = 0.16
LIMB_WIDTH_M = 0.17
"""An attachment is a limb up to this area and mean width, as the camera sees it."""

_CLAIMED, _FLOODED = 1, 2


@dataclass(frozen=True)
class PersonPixels:
    rows: np.ndarray
    columns: np.ndarray
    """In row-major order."""
    points: np.ndarray
    """(N, 3) float32 in the world."""


def find_person(
    camera: Camera, depth: np.ndarray, keypoints_world: np.ndarray, floor: Floor | None
) -> PersonPixels:
    """From a depth image in metres and (K, 3) keypoints, which are NaN where unknown."""
    keypoints = _completed(transform_points(camera.T_camera_world, keypoints_world.astype(float)))
    ends = keypoints[_ENDS]
    known = np.isfinite(ends[..., 0])
    if not known.any():
        return PersonPixels(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 3), "f4"))
    ends = np.where(known[..., None], ends, ends[:, ::-1])
    located, loose = known.any(1), known & ~known[:, ::-1]
    capsules = np.column_stack([ends.reshape(-1, 6), _SIZES[:, 0]])[located]
    reaches = np.column_stack([ends[loose], _SIZES[:, 1:][loose]])

    above = np.array([0.0, 0.0, 0.0, 1.0])
    if floor is not None:
        margin = np.clip(3 * floor.roughness, 0.012, 0.04)
        above = np.append(floor.up, -floor.height - margin) @ camera.T_world_camera
    depth = np.ascontiguousarray(depth, np.float32)
    pitch = 1 / float(camera.K[0, 0])
    state = np.zeros(depth.shape, np.uint8)
    queue = np.empty(depth.size, np.int64)
    view = (depth, camera.pixel_rays, pitch, above, state, queue)
    count = _claim_capsules(*view, capsules, _boxes(camera, capsules))
    count = _claim_attachments(*view, count, ends[known].mean(0), reaches)

    index = np.sort(queue[:count].astype(np.int32)).astype(np.int64)
    points = camera.pixel_rays.reshape(-1, 3).take(index, 0) * depth.take(index)[:, None]
    rows = index // depth.shape[1]
    columns = index - rows * depth.shape[1]
    return PersonPixels(rows, columns, transform_points(camera.T_world_camera, points))


def _completed(keypoints: np.ndarray) -> np.ndarray:
    """Fill in what detectors often lack, with the middle of the face in the head top's place."""
    for middle, sides in _MIDDLES:
        if np.isnan(keypoints[middle, 0]):
            keypoints[middle] = keypoints[sides].mean(0)
    keypoints[_HEAD] = mean_of_known(keypoints[_FACE], 0)
    # The hands are listed left first, and the arms right first.
    wrists, elbows, hands = keypoints[_WRISTS], keypoints[_ELBOWS], keypoints[_HANDS[::-1]]
    keypoints[_HANDS[::-1]] = np.where(np.isnan(hands), wrists + 0.45 * (wrists - elbows), hands)
    return keypoints


def _boxes(camera: Camera, capsules: np.ndarray) -> np.ndarray:
    """(N, 4) left, top, right and bottom of the pixels that each capsule may cover."""
    ends, radii = capsules[:, :6].reshape(-1, 2, 3), capsules[:, 6, None, None]
    z = np.maximum(ends[..., 2:], radii + 0.05)
    plane = ends[..., :2] / z
    margin = radii / (z - radii) * np.sqrt(1 + plane * plane)
    low, high = (plane - margin).min(1), (plane + margin).max(1)
    corners = [*camera.image_plane_to_pixels(*low.T), *camera.image_plane_to_pixels(*high.T)]
    boxes = np.array(corners).T + np.array([0, 0, 2, 2])
    return np.clip(boxes, 1, [camera.width - 1, camera.height - 1] * 2).astype(np.int64, order="C")


@numba.njit(inline="always")
def _is_surface(depth: np.ndarray, row: int, column: int, pitch: float) -> bool:
    """A flying pixel is level with neither neighbour along its row, or along its column."""
    z = depth[row, column]
    step = 0.006 + 3.5 * pitch * z
    across = min(abs(depth[row, column - 1] - z), abs(depth[row, column + 1] - z))
    down = min(abs(depth[row - 1, column] - z), abs(depth[row + 1, column] - z))
    return across < step and down < step


@numba.njit(cache=True, nogil=True)
def _claim_capsules(
    depth: np.ndarray,
    rays: np.ndarray,
    pitch: float,
    above: np.ndarray,
    state: np.ndarray,
    queue: np.ndarray,
    capsules: np.ndarray,
    boxes: np.ndarray,
) -> int:
    """Put the pixels inside the capsules, and above the floor, in `queue`. Returns their count."""
    count = 0
    for n in range(len(capsules)):
        x0, y0, z0, radius = capsules[n, 0], capsules[n, 1], capsules[n, 2], capsules[n, 6]
        dx, dy, dz = capsules[n, 3] - x0, capsules[n, 4] - y0, capsules[n, 5] - z0
        scale = 1 / (dx * dx + dy * dy + dz * dz + 1e-9)
        near, far = max(min(z0, z0 + dz) - radius, 0.0), max(z0, z0 + dz) + radius
        for row in range(boxes[n, 1], boxes[n, 3]):
            for column in range(boxes[n, 0], boxes[n, 2]):
                z = depth[row, column]
                if not near < z < far or state[row, column]:
                    continue
                x, y = rays[row, column, 0] * z, rays[row, column, 1] * z
                t = min(max(((x - x0) * dx + (y - y0) * dy + (z - z0) * dz) * scale, 0.0), 1.0)
                ex, ey, ez = x - x0 - t * dx, y - y0 - t * dy, z - z0 - t * dz
                if (
                    ex * ex + ey * ey + ez * ez < radius * radius
                    and x * above[0] + y * above[1] + z * above[2] + above[3] > 0
                    and _is_surface(depth, row, column, pitch)
                ):
                    state[row, column] = _CLAIMED
                    queue[count] = row * depth.shape[1] + column
                    count += 1
    return count


@numba.njit(cache=True, nogil=True)
def _claim_attachments(
    depth: np.ndarray,
    rays: np.ndarray,
    pitch: float,
    above: np.ndarray,
    state: np.ndarray,
    queue: np.ndarray,
    count: int,
    centre: np.ndarray,
    reaches: np.ndarray,
) -> int:
    """Flood each surface that joins the first `count` pixels, and add what may be the person."""
    height, width = depth.shape
    states = state.reshape(-1)
    for seed in range(count):
        at, head, tail = queue[seed], count, count
        if states[at - 1] and states[at + 1] and states[at - width] and states[at + width]:
            continue
        area, outline, seam, escapes = 0.0, 0.0, 0.0, False
        while True:
            from_row = at // width
            from_column = at - from_row * width
            from_z = depth[from_row, from_column]
            for side in range(4):
                row = from_row + (side == 0) - (side == 1)
                column = from_column + (side == 2) - (side == 3)
                if state[row, column]:
                    seam += pitch * from_z * (state[row, column] == _CLAIMED)
                    continue
                z = depth[row, column]
                x, y = rays[row, column, 0] * z, rays[row, column, 1] * z
                if not (
                    abs(z - from_z) < 0.015 + 4 * pitch * z
                    and 0 < row < height - 1
                    and 0 < column < width - 1
                    and x * above[0] + y * above[1] + z * above[2] + above[3] > 0
                    and _is_surface(depth, row, column, pitch)
                ):
                    outline += pitch * from_z
                elif (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (
                    z - centre[2]
                ) ** 2 > REACH_M**2:
                    escapes = True
                else:
                    state[row, column] = _FLOODED
                    queue[tail] = row * width + column
                    tail += 1
                    area += (pitch * z) ** 2
            if head == tail:
                break
            at = queue[head]
            head += 1

        is_limb = area < LIMB_AREA_M2 and 2 * area < LIMB_WIDTH_M * (outline + seam)
        is_bulge = seam > outline
        for index in range(count, tail):
            row = queue[index] // width
            column = queue[index] - row * width
            z = depth[row, column]
            x, y = rays[row, column, 0] * z, rays[row, column, 1] * z
            keep = (is_limb or is_bulge) and not escapes
            for n in range(len(reaches)):
                ex, ey, ez = x - reaches[n, 0], y - reaches[n, 1], z - reaches[n, 2]
                keep = keep or ex * ex + ey * ey + ez * ez < reaches[n, 3] ** 2
            if keep:
                queue[count] = queue[index]
                count += 1
    return count
