"""Small exact scenes: the open body among boxes, seen by RGB-D cameras that make no mistakes."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from phspd.body.landmarks import keypoint_landmarks
from phspd.body.loading import load_body
from phspd.body.skeleton import KEYPOINT_NAMES
from phspd.geometry.camera import Camera
from phspd.geometry.raster import render_depth
from phspd.geometry.rig import Rig
from phspd.simulation.props import Prop, box, join
from phspd.simulation.rigs import look_at

POSES = {
    "standing": {16: (0, 0, -1.0), 17: (0, 0.5, 0.4), 19: (0, 1, 0),
                 1: (-0.3, 0, 0.15), 2: (0, 0, -0.1)},
    "sitting": {1: (-1.5, 0, 0.1), 2: (-1.5, 0, -0.1),
                4: (1.5, 0, 0), 5: (1.5, 0, 0), 16: (0, -1, 0)},
    "lying": {0: (-np.pi / 2, 0, 0), 16: (0, 0, -0.8), 17: (0, 0, 0.8)},
}  # fmt: skip
FLOOR = box((12, 0.1, 12), (0, -0.1, 0), 0.5)
WALLS = [box((12, 3, 0.1), (0, 0, -3.5), 0.5), box((0.1, 3, 12), (3.5, 0, 0), 0.5)]


def index_of(*names):
    return [KEYPOINT_NAMES.index(name) for name in names]


@dataclass(frozen=True)
class Figure:
    mesh: Prop
    keypoints: np.ndarray
    joints: np.ndarray


@cache
def figure(posture="standing", x=0.0, z=0.0, heading=0.0):
    body, pose = load_body(), torch.zeros(24, 3)
    for joint, turn in POSES[posture].items():
        pose[joint] = torch.tensor(turn)
    root = Rotation.from_rotvec([0, heading, 0]) * Rotation.from_rotvec(pose[0].numpy())
    pose[0] = torch.tensor(root.as_rotvec())
    posed = body(torch.zeros(10), pose, torch.zeros(3))
    landmarks = keypoint_landmarks(body)
    keypoints = landmarks.posed(landmarks.template, posed.skeleton)
    shift = np.array([x, -float(posed.vertices[:, 1].min()), z])
    vertices = posed.vertices.numpy() + shift
    mesh = Prop(vertices, body.faces.numpy(), np.full(vertices.shape, 0.5))
    return Figure(mesh, keypoints.numpy() + shift, posed.joints.numpy() + shift)


@cache
def ring(azimuths=(-25, 40, 130), depth=True):
    """Devices k0, k1, ..., each with a colour camera 52 mm beside its depth camera."""
    cameras = []
    for n, azimuth in enumerate(np.radians(azimuths)):
        T = look_at((2.8 * np.sin(azimuth), 1.3 + 0.2 * n, 2.8 * np.cos(azimuth)), (0, 0.9, 0))
        lens = np.array([[250.0, 0, 175], [0, 250, 145], [0, 0, 1]])
        sensor = Camera(f"k{n}_depth", "depth", f"k{n}", 352, 288, lens, T_camera_world=T)
        beside = T.copy()
        beside[0, 3] -= 0.052
        lens = np.array([[400.0, 0, 322], [0, 400, 238], [0, 0, 1]])
        bent = np.array([0.05, -0.02, 0, 0, 0])
        color = Camera(f"k{n}_color", "color", f"k{n}", 640, 480, lens, bent, beside)
        cameras += [sensor, color] if depth else [color]
    return Rig(tuple(cameras))


def in_other_world(rig, T_new_old):
    back = np.linalg.inv(T_new_old)
    return Rig(tuple(replace(c, T_camera_world=c.T_camera_world @ back) for c in rig.cameras))


def depth_of(camera, props):
    scene = join(props)
    return render_depth(camera, scene.vertices, scene.faces)


def depths_of(rig, props):
    return {camera.name: depth_of(camera, props) for camera in rig.of_kind("depth")}


def skeletons(camera, *figures):
    """(people, 28, 3) as a flawless detector would report them."""
    pixels, depth = camera.project(np.array([f.keypoints for f in figures]).reshape(-1, 28, 3))
    found = camera.contains(pixels) & (depth > 0)
    return np.concatenate([pixels, np.full((*found.shape, 1), 0.8)], -1) * found[..., None]
