"""A picture of a calibration: the rig from above and from the side, and what each camera saw."""

from collections.abc import Callable

import cv2
import numpy as np

from phspd.calibration.calibrate import Calibration
from phspd.calibration.report import CameraReport
from phspd.calibration.world import image_up, upright_frame
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.planes import Floor

PLAN_SIZE = (640, 560)
TILE_SIZE = (320, 290)
INK, FAINT, BOARD, CAMERA = (30, 30, 30), (228, 228, 228), (235, 150, 40), (30, 100, 200)
WORST_ERROR_PX = 2.0

Colour = tuple[int, ...]


def draw_calibration(calibration: Calibration) -> np.ndarray:
    """(H, W, 3) RGB."""
    reports = calibration.report.cameras
    cameras = [calibration.rig[report.name] for report in reports]
    boards = calibration.Ts_world_board[:, :3, 3]
    T_upright_world = np.eye(4)
    if not calibration.report.floor_found:
        up, centre = image_up(cameras), boards.mean(axis=0)
        T_upright_world = upright_frame(Floor(up, float(centre @ up)), centre, cameras[0])
    plans = [
        _plan(title, np.array(axes) @ T_upright_world[:3], cameras, boards, floor)
        for title, axes, floor in [
            ("From above", [[1, 0, 0], [0, 0, 1]], False),
            ("From the side", [[0, 0, -1], [0, -1, 0]], calibration.report.floor_found),
        ]
    ]
    tiles = [_tile(calibration, report) for report in reports if report.views]
    across = 2 * PLAN_SIZE[0] // TILE_SIZE[0]
    tiles += [_blank(TILE_SIZE)] * (-len(tiles) % across)
    rows = [np.hstack(tiles[start : start + across]) for start in range(0, len(tiles), across)]
    return np.vstack([np.hstack(plans), *rows, _legend()])


def _plan(
    title: str, projection: np.ndarray, cameras: list[Camera], boards: np.ndarray, floor: bool
) -> np.ndarray:
    """`projection` is (2, 4), from the world to metres across and down the picture."""

    def flatten(points: np.ndarray) -> np.ndarray:
        return points @ projection[:, :3].T + projection[:, 3]

    positions = np.array([camera.position for camera in cameras])
    content = np.vstack([flatten(positions), flatten(boards), [0, 0]])
    low, high = content.min(axis=0), content.max(axis=0)
    scale = ((np.array(PLAN_SIZE) - 190) / (high - low).clip(0.1)).min()

    def pixels(metres: np.ndarray) -> np.ndarray:
        return (metres - (low + high) / 2) * scale + np.array(PLAN_SIZE) / 2

    image, step = _blank(PLAN_SIZE), next(s for s in (0.1, 0.25, 0.5, 1, 5, 1e3) if s * scale > 45)
    for x, y in pixels(np.arange(-60, 60)[:, None] * np.full(2, step)):
        _line(image, [(x, 0), (x, PLAN_SIZE[1])], FAINT)
        _line(image, [(0, y), (PLAN_SIZE[0], y)], FAINT)
    if floor:
        level = pixels(np.zeros(2))[1]
        _line(image, [(0, level), (PLAN_SIZE[0], level)], INK)
    for centre in pixels(flatten(boards)).astype(int).tolist():
        cv2.circle(image, centre, 2, BOARD, -1, cv2.LINE_AA)
    _draw_cameras(image, cameras, lambda points: pixels(flatten(points)), 36 / scale)
    _line(image, [(0, 0), (0, PLAN_SIZE[1]), PLAN_SIZE], INK)
    _text(image, f"{title} (grid {step:g} m; orange: the board)", (12, 24))
    return image


def _draw_cameras(
    image: np.ndarray,
    cameras: list[Camera],
    place: Callable[[np.ndarray], np.ndarray],
    length: float,
) -> None:
    labels: dict[str, np.ndarray] = {}
    for camera in cameras:
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (camera.width, camera.height)
        rays = np.column_stack([(corners - camera.K[:2, 2]) / camera.K.diagonal()[:2], np.ones(4)])
        rim, apex = (
            place(transform_points(camera.T_world_camera, rays * length)),
            place(camera.position),
        )
        for first, second in zip(rim, np.roll(rim, 1, axis=0), strict=True):
            _line(image, [apex, first, second], CAMERA)
        if camera.device not in labels:
            spot = np.array([apex[0] - 28, max(apex[1], rim[:, 1].max()) + 16])
            while any((np.abs(spot - other) < (70, 15)).all() for other in labels.values()):
                spot[1] += 5
            labels[camera.device] = spot
    for device, spot in labels.items():
        _text(image, device, spot)


def _tile(calibration: Calibration, report: CameraReport) -> np.ndarray:
    image, camera = _blank(TILE_SIZE), calibration.rig[report.name]
    size, origin = np.array([camera.width, camera.height]), np.array([12, 52])
    scale = ((np.array(TILE_SIZE) - origin - 12) / size).min()
    errors = np.linalg.norm(calibration.errors[report.name], axis=-1)
    seen = np.isfinite(errors)
    spots = (calibration.corners[report.name][seen] * scale + origin).astype(int)
    for spot, colour in zip(spots.tolist(), _colours(errors[seen]).tolist(), strict=True):
        cv2.circle(image, spot, 1, colour, -1, cv2.LINE_AA)
    _line(image, np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * size * scale + origin, INK)
    _text(image, report.name, (12, 22))
    _text(
        image,
        f"{report.views} views, {report.error_px:.2f} px, {report.coverage:.0%} covered",
        (12, 42),
    )
    return image


def _legend() -> np.ndarray:
    image = _blank((2 * PLAN_SIZE[0], 32))
    _text(image, "Corners by reprojection error: 0", (12, 20))
    image[8:22, 270:470] = _colours(np.linspace(0, WORST_ERROR_PX, 200))
    _text(image, f"{WORST_ERROR_PX:g} px or more", (478, 20))
    return image


def _colours(errors: np.ndarray) -> np.ndarray:
    levels = (20 + 215 * np.minimum(errors / WORST_ERROR_PX, 1)).astype(np.uint8)
    return cv2.applyColorMap(levels[:, None], cv2.COLORMAP_TURBO)[:, 0, ::-1]


def _blank(size: tuple[int, int]) -> np.ndarray:
    return np.full((size[1], size[0], 3), 255, np.uint8)


def _line(image: np.ndarray, points: np.ndarray | list, colour: Colour) -> None:
    corners = np.clip(np.round(points), -1e4, 1e4).astype(np.int32)
    cv2.polylines(image, [corners], False, colour, 1, cv2.LINE_AA)


def _text(image: np.ndarray, text: str, at: np.ndarray | tuple[int, int]) -> None:
    cv2.putText(
        image, text, (int(at[0]), int(at[1])), cv2.FONT_HERSHEY_SIMPLEX, 0.48, INK, 1, cv2.LINE_AA
    )
