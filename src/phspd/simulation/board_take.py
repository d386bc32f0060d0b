"""A studio recording of a moving board, as a rig would make before its calibration."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from phspd.cores import usable_cores
from phspd.geometry.board import Board
from phspd.geometry.camera import Camera, nominal_intrinsics
from phspd.geometry.rig import Rig
from phspd.progress import progress
from phspd.simulation.board_tour import SECONDS_PER_STOP, BoardTour
from phspd.simulation.clocks import schedule
from phspd.simulation.depth_sensor import AZURE_KINECT, depth_sensor_of
from phspd.simulation.props import Prop, picture_board
from phspd.simulation.settings import SENSORS, StudioSettings
from phspd.simulation.studio import MAX_THREADS, Studio
from phspd.storage.folder_writer import FolderTakeWriter
from phspd.storage.rig_file import write_rig

TRUE_RIG_FILE = "true_rig.json"
DEFAULT_FRAMES = 150
FRAMES_PER_STOP = 3
"""Only these few are kept of every `SECONDS_PER_STOP`, as a calibration samples a long take."""
_TEXELS_PER_SQUARE = 64


def simulate_board(
    out: Path, board: Board, settings: StudioSettings, show_progress: bool = False
) -> Rig:
    """Write an uncalibrated take with the true rig beside it, and return the true rig.

    `settings.frames` is how many frames to keep. The take's own rig.json has only what devices
    report: every depth camera's lens, and an Azure Kinect's colour lens and mounting. Infrared is
    recorded unless the sensors are chosen.
    """
    if settings.sensors == StudioSettings.sensors:
        settings = replace(settings, sensors=SENSORS)
    studio = Studio(replace(settings, frames=1, seconds=None), empty=True)
    rig = studio.true_rig
    stops = round((settings.seconds or 0) / SECONDS_PER_STOP)
    stops = max(stops or (settings.frames or DEFAULT_FRAMES) // FRAMES_PER_STOP, 2)
    tour = BoardTour(rig, board, studio.scene.T_world_stage, stops, settings.rng("board"))
    middles = ((np.arange(stops) + 0.5) * SECONDS_PER_STOP * rig.fps).astype(int)
    frames = np.unique(
        middles[:, None] + np.arange(FRAMES_PER_STOP) - FRAMES_PER_STOP // 2
    ).tolist()
    exposures, prop = schedule(rig, frames[-1] + 1, settings), board_prop(board)
    cameras = [c for c in rig.cameras if c.kind in settings.sensors and c.kind != "event"]

    def record(camera: Camera) -> None:
        own = exposures[camera.device]
        for frame in frames:
            if own.delivered[frame]:
                time = float(own.true_times[frame])
                image = studio.capture(camera.name, time, [prop.moved(tour.T_world_board(time))])
                writer.write(
                    camera, frame, image, own.recorded_times[frame] if settings.timestamps else None
                )
            advance(1)

    kept = (c for c in studio.rig.cameras if c.kind in settings.sensors)
    reported = Rig(tuple(_as_reported(c, studio.rig) for c in kept), rig.fps, calibrated=False)
    with (
        FolderTakeWriter(out, reported, {"notes": f"board {board}"}) as writer,
        progress("Simulating images", len(frames) * len(cameras), show_progress) as advance,
        ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool,
    ):
        list(pool.map(record, cameras))
    truth = replace(rig, cameras=tuple(_with_unit_bias(c, settings) for c in rig.cameras))
    write_rig(out / TRUE_RIG_FILE, truth)
    return truth


def board_prop(board: Board) -> Prop:
    """The printed board with half a square of margin, in the board's own frame."""
    scale, size = _TEXELS_PER_SQUARE / board.square, board.size + board.square
    picture = np.full(np.round(size * scale).astype(int)[::-1], 255, np.uint8)
    for left, top, side in board.black_cells() + np.array([*size / 2, 0]):
        (x0, x1), (y0, y1) = np.round(np.add.outer([left, top], [0, side]) * scale).astype(int)
        picture[y0:y1, x0:x1] = 0
    T_board_picture = np.eye(4)
    T_board_picture[:2, 3] = -size / 2
    return picture_board(picture, *size).moved(T_board_picture)


def _as_reported(camera: Camera, rig: Rig) -> Camera:
    depth = rig.sibling(camera, "depth")
    if depth and (camera.kind != "color" or depth_sensor_of(depth) is AZURE_KINECT):
        return replace(
            camera, T_camera_world=camera.T_camera_world @ depth.T_world_camera, depth_bias=0.0
        )
    K = nominal_intrinsics(camera.width, camera.height)
    return replace(
        camera, K=K, distortion=np.zeros(5), T_camera_world=np.eye(4), has_intrinsics=False
    )


def _with_unit_bias(camera: Camera, settings: StudioSettings) -> Camera:
    if camera.kind != "depth":
        return camera
    sensor = depth_sensor_of(camera).unit(settings.rng("depth unit", camera.name))
    return replace(camera, depth_bias=camera.depth_bias + sensor.bias_m)
