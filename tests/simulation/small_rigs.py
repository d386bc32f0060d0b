"""The built-in rigs with few pixels, so that tests are quick."""

from dataclasses import replace

import numpy as np

from phspd.simulation.rigs import studio_rig


def shrunk(camera, factor):
    K = camera.K.copy()
    K[:2] /= factor
    K[:2, 2] += 0.5 / factor - 0.5
    return replace(camera, width=camera.width // factor, height=camera.height // factor, K=K)


def small_rig(name="v1", T_world_old=None):
    rig = studio_rig(name)
    cameras = [shrunk(camera, 3 if camera.kind == "depth" else 8) for camera in rig.cameras]
    if T_world_old is not None:
        T_old_world = np.linalg.inv(T_world_old)
        cameras = [replace(c, T_camera_world=c.T_camera_world @ T_old_world) for c in cameras]
    return replace(rig, cameras=tuple(cameras))
