"""The rig as a calibration would report it."""

from dataclasses import replace

import numpy as np

from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig
from phspd.geometry.rigid import vector_to_transform
from phspd.simulation.settings import StudioSettings

# Deviations on each axis: of a device in the world, and of a Kinect's colour camera within it.
DEVICE_ERROR_M, DEVICE_ERROR_DEG = 0.002, 0.05
COLOR_ERROR_M, COLOR_ERROR_DEG = 0.001, 0.05
FOCAL_ERROR = 0.001
CENTRE_ERROR = 0.0004
"""Both as shares of the focal length."""


def miscalibrate(rig: Rig, settings: StudioSettings) -> Rig:
    if not settings.calibration_error:
        return rig
    return replace(rig, cameras=tuple(_misjudged(camera, rig, settings) for camera in rig.cameras))


def _misjudged(camera: Camera, rig: Rig, settings: StudioSettings) -> Camera:
    scale = settings.calibration_error
    depth = rig.sibling(camera, "depth")
    anchor = depth or next(other for other in rig.cameras if other.device == camera.device)
    rng = settings.rng("device pose", camera.device)
    T_judged_anchor = _small_motion(rng, scale * DEVICE_ERROR_M, scale * DEVICE_ERROR_DEG)
    T_camera_anchor = camera.T_camera_world @ anchor.T_world_camera
    T_camera_world = T_camera_anchor @ T_judged_anchor @ anchor.T_camera_world

    # Depth and infrared share one lens, as do events and their grey frames.
    shares_lens = np.allclose(T_camera_anchor, np.eye(4)) and np.array_equal(camera.K, anchor.K)
    rng = settings.rng("lens", anchor.name if shares_lens else camera.name)
    K = camera.K.astype(float)
    K[:2, 2] += rng.normal(0, scale * CENTRE_ERROR * K[0, 0], 2)
    K[:2, :2] *= 1 + rng.normal(0, scale * FOCAL_ERROR)
    if not shares_lens:
        slip = _small_motion(rng, scale * COLOR_ERROR_M, scale * COLOR_ERROR_DEG)
        T_camera_world = slip @ T_camera_world
    return replace(camera, K=K, T_camera_world=T_camera_world)


def _small_motion(rng: np.random.Generator, metres: float, degrees: float) -> np.ndarray:
    turn = np.radians(rng.normal(0, degrees, 3))
    return vector_to_transform(np.concatenate([turn, rng.normal(0, metres, 3)]))
