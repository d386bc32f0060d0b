"""The fitted body drawn over the cameras' images, for people to check."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from phspd.errors import UnreadableFrameError
from phspd.geometry.camera import Camera, CameraKind, transform_points
from phspd.geometry.mesh import unit, vertex_normals
from phspd.geometry.raster import Window, rasterise
from phspd.storage.take import Take

KINDS: tuple[CameraKind, ...] = ("polarization", "color", "infrared", "depth")
BODY_COLOR = np.array([110, 190, 255], np.float32)
OUTLINE_COLOR = (255, 200, 40)
OPACITY = 0.6
TILE_WIDTH, TILE_HEIGHT = 320, 400
MOST_COLUMNS = 6
DEPTH_SPAN_M = 1.3
"""Grey runs from white to black over this distance on either side of the body."""


def draw_views(
    take: Take,
    frame: int,
    vertices: np.ndarray | Mapping[str, np.ndarray],
    faces: np.ndarray,
    cameras: Sequence[Camera] | None = None,
    framing: np.ndarray | None = None,
) -> np.ndarray:
    """An RGB sheet of captioned close-ups, one for each camera with an image of this frame.

    `vertices` is (V, 3) in the world, or holds the body at each camera's own instant by its name.
    A camera that it does not name shows the body of its device, or else the first.
    For a steady video, `cameras` fixes the tiles and `framing` the (N, 3) points to zoom on.
    """
    bodies = dict(vertices) if isinstance(vertices, Mapping) else {"": vertices}
    of_device = {c.device: bodies[c.name] for c in take.rig.cameras if c.name in bodies}
    if cameras is None:
        by_kind = (camera for kind in KINDS for camera in take.rig.of_kind(kind))
        cameras = [camera for camera in by_kind if frame in take.frames_of(camera)]
    first, tiles = next(iter(bodies.values())), []
    for camera in cameras:
        body = bodies.get(camera.name, of_device.get(camera.device, first))
        zoom_on = body if framing is None else framing
        try:
            tile, note = draw_close_up(take, camera, frame, body, faces, zoom_on), str(frame)
        except UnreadableFrameError:
            tile, note = _blank(), "damaged" if frame in take.frames_of(camera) else "missing"
        tiles.append(_captioned(tile, f"{camera.name}  {note}"))
    return _sheet(tiles or [_captioned(_blank(), f"no image of frame {frame}")])


def draw_overlay(
    camera: Camera, image: np.ndarray, vertices: np.ndarray, faces: np.ndarray
) -> np.ndarray:
    """A copy of a uint8 grey or RGB image with the shaded body and its outline over it."""
    picture = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image.copy()
    if not np.isfinite(vertices).all():
        return picture
    window = Window.around(camera, vertices)
    if window.width == 0 or window.height == 0:
        return picture
    raster = rasterise(camera, vertices, faces, window)
    facing = (vertex_normals(vertices, faces) * unit(camera.position - vertices)).sum(-1)
    mask, region = raster.mask, picture[window.slices]
    shade = raster.interpolate(0.2 + 0.8 * facing.clip(0, 1))[mask, None]
    region[mask] = (1 - OPACITY) * region[mask] + OPACITY * shade * BODY_COLOR
    region[mask & ~cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)] = (
        OUTLINE_COLOR
    )
    return picture


def draw_close_up(
    take: Take,
    camera: Camera,
    frame: int,
    vertices: np.ndarray,
    faces: np.ndarray,
    framing: np.ndarray,
) -> np.ndarray:
    """One uncaptioned tile, zoomed on the (N, 3) `framing`. May raise `UnreadableFrameError`."""
    image = take.depth(camera, frame) if camera.kind == "depth" else take.read(camera, frame)
    if camera.kind == "polarization":
        image = cv2.resize(image, (camera.width, camera.height), interpolation=cv2.INTER_AREA)

    close_up = _close_up(camera, framing)
    (fx, _, cx), (_, fy, cy), _ = close_up.K.tolist()
    x, y = np.meshgrid((np.arange(TILE_WIDTH) - cx) / fx, (np.arange(TILE_HEIGHT) - cy) / fy)
    columns, rows = camera.image_plane_to_pixels(x.astype(np.float32), y.astype(np.float32))
    sampling = cv2.INTER_NEAREST if camera.kind == "depth" else cv2.INTER_LINEAR
    crop = cv2.remap(image, columns, rows, sampling)

    if camera.kind == "depth":
        middle = np.nan_to_num(camera.project(framing.mean(0))[1], nan=2.5)
        nearness = 0.5 + (middle - crop) / (2 * DEPTH_SPAN_M)
        crop = (np.where(crop > 0, nearness.clip(0.15, 1), 0) * 255).astype(np.uint8)
    elif camera.kind != "color":
        # These sensors are linear, and often dim.
        white = max(float(np.percentile(crop[::4, ::4], 99.5)), 1.0)
        crop = (np.sqrt(crop / white).clip(0, 1) * 255).astype(np.uint8)
    return draw_overlay(close_up, crop, vertices, faces)


def _close_up(camera: Camera, vertices: np.ndarray) -> Camera:
    """An undistorted camera in the same place, zoomed onto the part of the body that it sees."""
    pixels, depth = camera.project(vertices)
    seen = transform_points(camera.T_camera_world, vertices[camera.contains(pixels) & (depth > 0)])
    if len(seen):
        plane = seen[:, :2] / seen[:, 2:]
    else:
        plane = camera.rays(np.array([[0, 0], [camera.width, camera.height]]))[:, :2]
    low, high = plane.min(0), plane.max(0)
    size = np.array([TILE_WIDTH, TILE_HEIGHT])
    focal = float((size / (1.2 * (high - low).clip(0.1))).min())
    cx, cy = size / 2 - focal * (low + high) / 2
    K = np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]])
    return replace(camera, width=TILE_WIDTH, height=TILE_HEIGHT, K=K, distortion=np.zeros(5))


def _blank() -> np.ndarray:
    return np.zeros((TILE_HEIGHT, TILE_WIDTH, 3), np.uint8)


def _captioned(tile: np.ndarray, caption: str) -> np.ndarray:
    tile[:22] //= 3
    tile[:, -1] = tile[-1] = 0
    cv2.putText(tile, caption, (6, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3, 1, cv2.LINE_AA)
    return tile


def _sheet(tiles: list[np.ndarray]) -> np.ndarray:
    rows = -(-len(tiles) // MOST_COLUMNS)
    columns = -(-len(tiles) // rows)
    tiles = tiles + [_blank()] * (rows * columns - len(tiles))
    return np.vstack([np.hstack(tiles[row * columns :][:columns]) for row in range(rows)])
