"""Rendering one planned take into a dataset. Only the crop around the person is ever drawn."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from phspd.benchmark.close_up import close_up
from phspd.benchmark.synthetic.plan import PlannedTake
from phspd.benchmark.synthetic.staging import Staging, stage_take
from phspd.body.girths import measure_vertices
from phspd.body.loading import load_body
from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.raster import Window, lens_rays, render_depth
from phspd.geometry.rig import Rig
from phspd.polarization.mosaic import join_mosaic
from phspd.simulation.depth_sensor import depth_sensor_of
from phspd.simulation.polarized import render_channels
from phspd.simulation.props import Prop
from phspd.simulation.rigs import studio_rig
from phspd.simulation.stage import move_parameters
from phspd.simulation.view import LUMINANCE, Part
from phspd.simulation.view import View as Rendering
from phspd.simulation.virtual_cameras import COLOR_NOISE_LEVELS, gamma
from phspd.storage.dataset.frames import Frame, Label, View
from phspd.storage.dataset.records import Pack, TakeInfo
from phspd.storage.dataset.writer import TakeWriter

_CROP_SIDE = (1.12, 1.3)
"""As a multiple of the person's longer side. It varies, so that the crop tells little."""
_CROP_SHIFT = 0.04


def render_take(dataset: Path, take: PlannedTake) -> Pack:
    renderer = _Renderer(take, studio_rig(take.source))
    with TakeWriter(dataset, renderer.info(), renderer.arrays()) as writer:
        for frame in range(take.frames):
            writer.add(renderer.frame(frame))
    return writer.pack


class _Renderer:
    def __init__(self, take: PlannedTake, rig: Rig):
        self.take, self.rig = take, rig
        self.staging: Staging = stage_take(take, rig)
        (self.polar,) = rig.of_kind("polarization")
        colors = [camera for camera in rig.of_kind("color") if rig.sibling(camera, "depth")]
        self.color = max(colors, key=lambda c: c.T_camera_world[2, :3] @ self._T[2, :3])
        self.has_surfaces = take.part != "train"

    @property
    def _T(self) -> np.ndarray:
        """From the studio's world to the dataset's."""
        return self.polar.T_camera_world

    def info(self) -> TakeInfo:
        take, body = self.take, load_body()
        at_rest = self.staging.person.pose(np.zeros((1, 24, 3)), np.zeros((1, 3)), np.zeros(1))
        girths = measure_vertices(body, at_rest.naked[0])
        details = {
            "girths": {name: round(metres, 5) for name, metres in girths.items()},
            "person_seed": take.person_seed,
            "outfit_seed": take.seed("outfit"),
        }
        names = take.name, take.subject, take.source, take.group, take.action
        return TakeInfo(*names, body_model=body.identity, raw_frames=take.frames, details=details)

    def arrays(self) -> dict[str, np.ndarray]:
        up = self._T[:3, 1]
        floor = {"up": up, "floor_height": np.asarray(up @ self._T[:3, 3])}
        faces = self.staging.person.clothed_faces.astype(np.int32)
        return floor | {"clothed_faces": faces} if self.has_surfaces else floor

    def frame(self, frame: int) -> Frame:
        staging, arrays = self.staging, {}
        person, clothed = staging.person, staging.posed.clothed[frame]
        parameters = staging.pose[[frame]], staging.transl[[frame]]
        pose, transl = move_parameters(self._T, *parameters, person.rest_joints[0])
        joints = transform_points(self._T, staging.posed.joints[frame])
        if self.has_surfaces:
            world = {"points": self._points(clothed, frame), "clothed": clothed}
            arrays = {name: transform_points(self._T, points) for name, points in world.items()}
        views = [self._view(camera, clothed, frame) for camera in (self.polar, self.color)]
        label = Label(person.betas, pose[0], transl[0], joints)
        return Frame(frame, staging.times[frame], views, label, arrays)

    def _view(self, camera: Camera, clothed: np.ndarray, frame: int) -> View:
        take, person = self.take, self.staging.person
        rng = take.rng(camera.kind, frame)
        framing = rng.uniform(*_CROP_SIDE), rng.uniform(-_CROP_SHIFT, _CROP_SHIFT, 2)
        crop = close_up(camera, clothed, take.settings.size.pixels, *framing)
        subject = Part(Prop(clothed, person.clothed_faces, person.albedo), person.material, True)
        parts = [Part(self.staging.room, patterned=True), subject]
        seen = Rendering(crop, parts, self.staging.ambience, np.eye(4))
        if camera.kind == "color":
            # No lens blur: a crop's pixel spans several of the camera's.
            noisy = rng.normal(gamma(seen.light), COLOR_NOISE_LEVELS)
            image = noisy.round().clip(0, 255).astype(np.uint8)
            T = camera.T_camera_world @ self.polar.T_world_camera
        else:
            mode, layers = take.settings.polarization, (seen.light @ LUMINANCE, seen.material)
            image = render_channels(crop, seen.normals, *layers, mode, rng, take.seed("sensor"))
            # The paper's four images are aligned, and reading them as a mosaic would shift them.
            image, T = image if mode == "paper" else join_mosaic(image), np.eye(4)
        normals = seen.normals * seen.subject[..., None]
        return View(replace(crop, T_camera_world=T), image, seen.subject, normals)

    def _points(self, clothed: np.ndarray, frame: int) -> np.ndarray:
        """What the rig's depth cameras measure of the person, with their noise and blind sides."""
        rng, clouds = self.take.rng("points", frame), []
        for camera in self.rig.of_kind("depth"):
            window = Window.around(camera, clothed)
            clean = render_depth(camera, clothed, self.staging.person.clothed_faces, window)
            if clean.any():
                depth = depth_sensor_of(camera).measure(clean, camera, rng, window)
                points = (lens_rays(camera)[window.slices] * depth[..., None])[depth > 0]
                clouds.append(transform_points(camera.T_world_camera, points))
        return rng.permutation(np.concatenate(clouds))[: self.take.settings.size.points]
