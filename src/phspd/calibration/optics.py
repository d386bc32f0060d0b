"""Cameras that look through one lens, and so share one calibration."""

from dataclasses import dataclass, replace

import numpy as np

from phspd.errors import PhspdError
from phspd.geometry.camera import Camera
from phspd.geometry.rig import Rig


@dataclass(frozen=True)
class Optic:
    """A depth camera with its infrared images, an event camera with its grey ones, or one alone."""

    cameras: tuple[Camera, ...]
    """The one whose images show the board, if any does, comes first."""

    @property
    def lens(self) -> Camera:
        """The first camera, with the lens of whichever has one."""
        known = next((c for c in self.cameras if c.has_intrinsics), self.cameras[0])
        return replace(with_lens(self.cameras[0], known), depth_bias=0.0)

    @property
    def sees_print(self) -> bool:
        return self.cameras[0].kind != "depth"

    @property
    def depth(self) -> Camera | None:
        return next((camera for camera in self.cameras if camera.kind == "depth"), None)

    def calibrated(self, solved: Camera) -> list[Camera]:
        return [
            replace(
                with_lens(camera, solved),
                T_camera_world=solved.T_camera_world,
                depth_bias=solved.depth_bias if camera.kind == "depth" else 0.0,
            )
            for camera in self.cameras
        ]


def with_lens(camera: Camera, lens: Camera) -> Camera:
    return replace(camera, K=lens.K, distortion=lens.distortion, has_intrinsics=lens.has_intrinsics)


def group_optics(rig: Rig) -> list[Optic]:
    """The polarization camera comes first, as the others' reference for place and time."""
    groups: dict[str, list[Camera]] = {}
    for camera in sorted(rig.cameras, key=lambda camera: camera.kind != "polarization"):
        leader = _same_sensor(rig, camera) or camera
        if leader.kind == "event":
            raise PhspdError(
                f"{camera.name} has only events, in which a board cannot be found. Record its grey "
                "frames too, or leave it out with --devices."
            )
        group = groups.setdefault(leader.name, [leader])
        if camera is not leader:
            group.append(camera)
    optics = [Optic(tuple(group)) for group in groups.values()]
    return sorted(optics, key=lambda optic: not optic.sees_print)


def _same_sensor(rig: Rig, camera: Camera) -> Camera | None:
    """The camera that takes ordinary images on the grid of a depth or event camera."""
    if camera.kind in ("depth", "event"):
        for other in (rig.sibling(camera, "infrared"), rig.sibling(camera, "color")):
            if other is not None and other.image_shape == camera.image_shape:
                # Depth and colour of one size are one camera only if registered to each other.
                registered = not camera.has_intrinsics or np.allclose(camera.K, other.K)
                if registered or other.kind == "infrared" or camera.kind == "event":
                    return other
    return None
