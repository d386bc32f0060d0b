"""Where a calibration puts the world's origin."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from phspd.errors import UnreadableFrameError
from phspd.geometry.camera import Camera
from phspd.geometry.planes import Floor, bounding_planes, surface_patches
from phspd.storage.take import Take

FLOOR_FRAMES = 3
MAX_FLOOR_TILT = np.radians(45)
"""From what is up in the cameras' images, which tells the floor from the walls."""


def find_floor(take: Take, cameras: Sequence[Camera]) -> Floor | None:
    """The floor that the depth cameras among these calibrated `cameras` see."""
    views = []
    for camera in (camera for camera in cameras if camera.kind == "depth"):
        frames = take.frames_of(camera)
        for frame in frames[:: len(frames) // FLOOR_FRAMES + 1]:
            with suppress(UnreadableFrameError):
                views.append((camera, take.depth(camera, int(frame))))
    if not views:
        return None
    up = image_up(cameras)
    planes = bounding_planes(surface_patches(views))
    level = [plane for plane in planes if plane.up @ up > np.cos(MAX_FLOOR_TILT)]
    return max(level, key=lambda plane: plane.up @ up, default=None)


def image_up(cameras: Sequence[Camera]) -> np.ndarray:
    """The world direction that is, on average, up in the images."""
    up = -np.sum([camera.T_camera_world[1, :3] for camera in cameras], axis=0)
    length = np.linalg.norm(up)
    return up / length if length > 0.1 else -cameras[0].T_camera_world[1, :3]


def upright_frame(floor: Floor, centre: np.ndarray, front: Camera) -> np.ndarray:
    """T_upright_world: y is up, the origin is on the floor below `centre`, and z faces `front`."""
    sideways = np.cross(floor.up, front.position - centre)
    sideways /= np.linalg.norm(sideways)
    T = np.eye(4)
    T[:3, :3] = [sideways, floor.up, np.cross(sideways, floor.up)]
    T[:3, 3] = -T[:3, :3] @ (centre - floor.height_of(centre) * floor.up)
    return T
