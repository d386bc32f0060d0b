"""The person's pixels in a depth image of a furnished room, with no mask and no empty room.

Pixels close to the skeleton are the person's. What hangs on to them is too if it is no more than
a limb, a garment or a held object; of anything larger, only what an unlocated limb could reach.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numba
import numpy as np

from phspd.annotation.evidence.capsules import Capsules
from phspd.annotation.keypoints.anatomy import mean_of_known
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.planes import Floor

ROOM_M = 1.7
"""What goes on for this far from the middle of the keypoints is the room."""
LIMB_AREA_M2 = 0.16
LIMB_WIDTH_M = 0.17
"""An attachment may be a limb up to this area and mean width, as the camera sees it."""
GARMENT_M = 0.22
"""A skirt or a coat stays this close to the capsules."""
SEATED_HIPS_M = (0.3, 0.8)
SEAT_M = 0.35
GROUNDED_M = 0.1
"""What stands on the floor and touches the person near hips at a sitting height is a seat."""
SEAT_UNDER_HIPS_M = (0.05, 0.22)
LEVEL_SLOPE = 0.3
"""So is a level surface this far under such hips, however close to the skeleton it comes."""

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
    return next(find_in_each(camera, [depth], keypoints_world[None], floor))


def find_in_each(
    camera: Camera, depths: Sequence[np.ndarray], keypoints_world: np.ndarray, floor: Floor | None
) -> Iterator[PersonPixels]:
    """`find_person` for T images and (T, K, 3) keypoints, which is faster than one by one."""
    body = Capsules.around(transform_points(camera.T_camera_world, keypoints_world.astype(float)))
    clearance = np.array([0.0, 0.0, 0.0, 1.0])
    if floor is not None:
        margin = min(max(3 * floor.roughness, 0.012), 0.04)
        clearance = np.append(floor.up, -floor.height - margin) @ camera.T_world_camera
    hip_heights = body.hips @ clearance[:3, None] + clearance[3]
    seated = (hip_heights > SEATED_HIPS_M[0]) & (hip_heights < SEATED_HIPS_M[1])
    seats, middles = np.where(seated, body.hips, np.inf), mean_of_known(body.segments[..., :3], 1)
    each = zip(depths, body.segments, body.boxes(camera), body.reaches, middles, seats, strict=True)

    queue = np.empty(camera.width * camera.height, np.int32)
    for depth, segments, boxes, reaches, middle, seat in each:
        if depth.shape != camera.image_shape:
            raise ValueError(f"A depth image of shape {depth.shape} is not from '{camera.name}'.")
        depth, state = np.ascontiguousarray(depth, np.float32), np.zeros(depth.shape, np.uint8)
        view = (depth, camera.pixel_rays, 1 / float(camera.K[0, 0]), clearance, state, queue)
        count = _claim_capsules(*view, segments, boxes, seat)
        count = _claim_attachments(*view, count, segments, reaches, middle, seat)
        index = np.sort(queue[:count]).astype(np.int64)
        points = camera.pixel_rays.reshape(-1, 3).take(index, 0) * depth.take(index)[:, None]
        rows, columns = np.divmod(index, camera.width)
        yield PersonPixels(rows, columns, transform_points(camera.T_world_camera, points))


# The kernels work in the camera's frame. `pitch` is a pixel's size at one metre, `clearance` the
# plane that a point must be above, `state` marks the pixels taken and `queue` lists them.

Point = tuple[float, float, float]


@numba.njit(inline="always")
def _point(depth: np.ndarray, rays: np.ndarray, row: int, column: int) -> Point:
    z = np.float64(depth[row, column])
    return rays[row, column, 0] * z, rays[row, column, 1] * z, z


@numba.njit(inline="always")
def _height(p: Point, plane: np.ndarray) -> float:
    return p[0] * plane[0] + p[1] * plane[1] + p[2] * plane[2] + plane[3]


@numba.njit(inline="always")
def _within(p: Point, centre: np.ndarray, radius: float) -> bool:
    return (p[0] - centre[0]) ** 2 + (p[1] - centre[1]) ** 2 + (p[2] - centre[2]) ** 2 < radius**2


@numba.njit(inline="always")
def _in_capsule(p: Point, segments: np.ndarray, n: int, slack: float) -> bool:
    x, y, z = p[0] - segments[n, 0], p[1] - segments[n, 1], p[2] - segments[n, 2]
    dx = segments[n, 3] - segments[n, 0]
    dy = segments[n, 4] - segments[n, 1]
    dz = segments[n, 5] - segments[n, 2]
    t = min(max((x * dx + y * dy + z * dz) / (dx * dx + dy * dy + dz * dz + 1e-9), 0.0), 1.0)
    return (x - t * dx) ** 2 + (y - t * dy) ** 2 + (z - t * dz) ** 2 < (segments[n, 6] + slack) ** 2


@numba.njit(inline="always")
def _is_surface(depth: np.ndarray, row: int, column: int, pitch: float) -> bool:
    """A flying pixel is level with neither neighbour along its row, or along its column."""
    z = depth[row, column]
    across = min(abs(depth[row, column - 1] - z), abs(depth[row, column + 1] - z))
    down = min(abs(depth[row - 1, column] - z), abs(depth[row + 1, column] - z))
    return max(across, down) < 0.006 + 3.5 * pitch * z


@numba.njit(cache=True, nogil=True)
def _is_seat(
    depth: np.ndarray, rays: np.ndarray, row: int, column: int, plane: np.ndarray, hips: np.ndarray
) -> bool:
    """A limb is level along its top, but falls away to both sides."""
    p = _point(depth, rays, row, column)
    under = _height((hips[0], hips[1], hips[2]), plane) - _height(p, plane)
    if not SEAT_UNDER_HIPS_M[0] < under < SEAT_UNDER_HIPS_M[1]:
        return False
    level = 0
    for down, right in ((-2, 0), (2, 0), (0, -2), (0, 2)):
        if 0 <= row + down < depth.shape[0] and 0 <= column + right < depth.shape[1]:
            q = _point(depth, rays, row + down, column + right)
            squared = (p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2 + (p[2] - q[2]) ** 2
            level += (_height(p, plane) - _height(q, plane)) ** 2 < LEVEL_SLOPE**2 * squared
    return level >= 3


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _claim_capsules(
    depth: np.ndarray,
    rays: np.ndarray,
    pitch: float,
    clearance: np.ndarray,
    state: np.ndarray,
    queue: np.ndarray,
    segments: np.ndarray,
    boxes: np.ndarray,
    seat: np.ndarray,
) -> int:
    """Queue the pixels that are inside the capsules and above the floor. Returns their count."""
    count = 0
    for n in range(len(segments)):
        near = max(min(segments[n, 2], segments[n, 5]) - segments[n, 6], 0.0)
        far = max(segments[n, 2], segments[n, 5]) + segments[n, 6]
        for row in range(boxes[n, 1], boxes[n, 3]):
            for column in range(boxes[n, 0], boxes[n, 2]):
                if state[row, column] or not near < depth[row, column] < far:
                    continue
                p = _point(depth, rays, row, column)
                inside = _in_capsule(p, segments, n, 0.0) & (_height(p, clearance) > 0)
                if not inside & _is_surface(depth, row, column, pitch):
                    continue
                if _within(p, seat, SEAT_M) and _is_seat(depth, rays, row, column, clearance, seat):
                    state[row, column] = _FLOODED
                else:
                    state[row, column] = _CLAIMED
                    queue[count] = row * depth.shape[1] + column
                    count += 1
    return count


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _claim_attachments(
    depth: np.ndarray,
    rays: np.ndarray,
    pitch: float,
    clearance: np.ndarray,
    state: np.ndarray,
    queue: np.ndarray,
    count: int,
    segments: np.ndarray,
    reaches: np.ndarray,
    centre: np.ndarray,
    seat: np.ndarray,
) -> int:
    """Flood each surface that joins the first `count` pixels, and add what may be the person."""
    height, width = depth.shape
    states = state.reshape(-1)
    for seed in range(count):
        at, head, tail = queue[seed], count, count
        if states[at - 1] and states[at + 1] and states[at - width] and states[at + width]:
            continue
        area = outline = seam = 0.0
        is_room, is_garment, at_seat, grounded = False, True, False, False
        while True:
            from_row, from_column = at // width, at % width
            from_z = depth[from_row, from_column]
            for side in range(4):
                row = from_row + (side == 0) - (side == 1)
                column = from_column + (side == 2) - (side == 3)
                p = _point(depth, rays, row, column)
                if state[row, column] == _CLAIMED:
                    seam += pitch * from_z
                    at_seat |= _within(p, seat, SEAT_M)
                elif state[row, column] == _FLOODED:
                    continue
                elif (
                    abs(p[2] - from_z) > 0.015 + 4 * pitch * p[2]
                    or min(row, column, height - 1 - row, width - 1 - column) == 0
                    or _height(p, clearance) < 0
                ):
                    outline += pitch * from_z
                elif not _within(p, centre, ROOM_M):
                    is_room = True
                elif not _is_surface(depth, row, column, pitch):
                    outline += pitch * from_z
                else:
                    state[row, column] = _FLOODED
                    queue[tail] = row * width + column
                    tail += 1
                    area += (pitch * p[2]) ** 2
                    grounded |= _height(p, clearance) < GROUNDED_M
                    if is_garment:
                        is_garment = False
                        for n in range(len(segments)):
                            if _in_capsule(p, segments, n, GARMENT_M):
                                is_garment = True
                                break
            if head == tail:
                break
            at = queue[head]
            head += 1

        is_limb = area < LIMB_AREA_M2 and 2 * area < LIMB_WIDTH_M * (outline + seam)
        whole = (is_limb or is_garment or seam > outline) and not (
            is_room or (at_seat and grounded)
        )
        for index in range(count, tail):
            p = _point(depth, rays, queue[index] // width, queue[index] % width)
            keep = whole
            for n in range(len(reaches)):
                keep |= _within(p, reaches[n], reaches[n, 3])
            if keep:
                queue[count] = queue[index]
                count += 1
    return count
