"""The two built-in rigs. Their world has y up, the floor at y = 0 and the subject facing +z."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera, CameraKind
from phspd.geometry.rig import Rig

RIG_NAMES = ("v1", "v2")

# PHSPD's calibration of 6 September. Lenses are fx, fy, cx, cy; poses are a quaternion (w, x, y, z)
# and a translation in mm. Its Kinect distortion terms fold back inside the image, so a typical
# unit's stand in for them.
_POLAR_LENS = (1893.594, 1892.815, 644.438, 518.691)
_POLAR_DISTORTION = (-0.0609, 0.4335, 0, 0, -3.0316)
_KINECT_DEPTH_DISTORTION = (0.096, -0.277, 0, 0, 0.098)
_KINECT_COLOR_DISTORTION = (0.03, -0.035, 0, 0, 0.008)
_DEPTH_LENSES = (
    (363.940, 364.193, 250.295, 199.358),
    (364.533, 364.589, 251.879, 202.001),
    (365.015, 364.956, 256.273, 209.412),
)
_COLOR_LENSES = (
    (1049.704, 1051.409, 947.339, 561.827),
    (1059.184, 1059.470, 978.171, 563.219),
    (1050.369, 1050.663, 991.656, 554.435),
)
_POSES_DEPTH_POLAR = (
    (0.98070, 0.01724, 0.19145, 0.03965, -1804.56, 313.10, -1696.82),
    (0.97423, -0.02759, -0.21888, -0.04633, 1653.86, 85.66, -1419.50),
    (0.79779, 0.03140, -0.58860, -0.12708, 4196.95, -286.60, 1041.33),
)
_POSES_COLOR_DEPTH = (
    (1, 0.00295, 0.00063, 0.00214, -51.74, 0.31, -4.58),
    (1, -0.00267, -0.00203, -0.00044, -52.10, 0.79, -3.75),
    (1, 0.00175, -0.00400, 0.00577, -51.74, 0.06, -9.99),
)

# An Azure Kinect in NFOV unbinned and 1536P modes.
_AZURE_DEPTH_LENS = (504.6, 504.7, 332.8, 348.8)
_AZURE_DEPTH_DISTORTION = (0.548, -0.021, 0, 0, -0.0027, 0.890, 0.086, -0.0139)
_AZURE_COLOR_LENS = (978.9, 979.1, 1023.2, 777.7)
_AZURE_COLOR_DISTORTION = (0.330, -2.489, 0, 0, 1.454, 0.209, -2.303, 1.375)
_AZURE_POSE_COLOR_DEPTH = (0.9991, -0.0431, -0.0002, -0.0006, -32.08, -2.21, 3.88)


def studio_rig(name: str) -> Rig:
    """`v1`: three Kinect v2 and a polarization camera. `v2`: three Azure Kinects, two Kinect v2,
    a polarization camera, and an event camera with grey frames."""
    if name not in RIG_NAMES:
        raise PhspdError(f"There is no built-in rig '{name}'. Choose from: {', '.join(RIG_NAMES)}.")
    T_polar_world = look_at((-0.1, 1.9, 4.5), (-0.1, 1.1, 0.6))
    polar = _camera("polar", "polarization", (1224, 1024), _POLAR_LENS, _POLAR_DISTORTION)
    cameras = [replace(polar, T_camera_world=T_polar_world)]
    if name == "v1":
        for unit, pose in enumerate(_POSES_DEPTH_POLAR):
            cameras += _kinect_v2(unit, _transform(pose) @ T_polar_world)
        return Rig(tuple(cameras))

    # The second calibration is unpublished: this is the paper's ring, at plausible distances.
    for unit, place in enumerate([(24, 2.5, 1.25), (150, 2.6, 1.4), (-140, 2.5, 1.15)]):
        cameras += _azure_kinect(unit, _on_ring(*place))
    for unit, place in enumerate([(88, 2.7, 1.5), (-58, 2.7, 1.35)]):
        cameras += _kinect_v2(unit, _on_ring(*place))
    event = _camera("event", "event", (800, 1280), (1650, 1650, 399.5, 639.5), (-0.08, 0, 0, 0, 0))
    event = replace(event, T_camera_world=look_at((-0.5, 1.3, 4.3), (0, 1, 0)))
    return Rig((*cameras, event, replace(event, name="event_gray", kind="color")))


def with_infrared(rig: Rig) -> Rig:
    """Give each depth camera the infrared camera that shares its sensor."""
    infrared = [
        replace(depth, name=f"{depth.device}_infrared", kind="infrared", depth_bias=0.0)
        for depth in rig.of_kind("depth")
        if rig.sibling(depth, "infrared") is None
    ]
    return replace(rig, cameras=(*rig.cameras, *infrared))


def look_at(position: Sequence[float], target: Sequence[float]) -> np.ndarray:
    """`T_camera_world` of an unrolled camera in a world with y up."""
    forward = np.subtract(target, position)
    right = np.cross(forward, (0, 1, 0))
    axes = np.array([right, np.cross(forward, right), forward])
    T_camera_world = np.eye(4)
    T_camera_world[:3, :3] = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    T_camera_world[:3, 3] = -T_camera_world[:3, :3] @ position
    return T_camera_world


def _on_ring(azimuth_deg: float, radius: float, height: float) -> np.ndarray:
    azimuth = np.radians(azimuth_deg)
    return look_at((radius * np.sin(azimuth), height, radius * np.cos(azimuth)), (0, 1, 0))


def _kinect_v2(unit: int, T_depth_world: np.ndarray) -> list[Camera]:
    device = f"kinect{unit + 1}"
    depth = _camera(device, "depth", (512, 424), _DEPTH_LENSES[unit], _KINECT_DEPTH_DISTORTION)
    color = _camera(device, "color", (1920, 1080), _COLOR_LENSES[unit], _KINECT_COLOR_DISTORTION)
    return _mount(depth, color, _transform(_POSES_COLOR_DEPTH[unit]), T_depth_world)


def _azure_kinect(unit: int, T_depth_world: np.ndarray) -> list[Camera]:
    device = f"azure{unit + 1}"
    depth = _camera(device, "depth", (640, 576), _AZURE_DEPTH_LENS, _AZURE_DEPTH_DISTORTION)
    color = _camera(device, "color", (2048, 1536), _AZURE_COLOR_LENS, _AZURE_COLOR_DISTORTION)
    return _mount(depth, color, _transform(_AZURE_POSE_COLOR_DEPTH), T_depth_world)


def _mount(
    depth: Camera, color: Camera, T_color_depth: np.ndarray, T_depth_world: np.ndarray
) -> list[Camera]:
    return [
        replace(depth, name=f"{depth.device}_depth", T_camera_world=T_depth_world),
        replace(color, name=f"{color.device}_color", T_camera_world=T_color_depth @ T_depth_world),
    ]


def _camera(
    device: str,
    kind: CameraKind,
    size: tuple[int, int],
    lens: Sequence[float],
    distortion: Sequence[float],
) -> Camera:
    fx, fy, cx, cy = lens
    K = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)
    return Camera(device, kind, device, *size, K, np.array(distortion, float))


def _transform(wxyz_mm: Sequence[float]) -> np.ndarray:
    T = np.eye(4)
    T[:3, :3] = Rotation.from_quat(wxyz_mm[:4], scalar_first=True).as_matrix()
    T[:3, 3] = np.divide(wxyz_mm[4:], 1000)
    return T
