"""What one camera sees of some surfaces, before any sensor. Each image is made when first used."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from phspd.geometry.camera import Camera, transform_points
from phspd.geometry.mesh import unit, vertex_normals
from phspd.geometry.raster import Window, rasterise
from phspd.simulation.polarized import NOTHING, ROOM
from phspd.simulation.props import Prop, join

LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)

# For skin, cloth, hair, shoes and the room: infrared reflectance of black, and its rise to white.
_INFRARED = np.array([(0.35, 0.3), (0.15, 0.6), (0.035, 0.6), (0.04, 0.7), (0.06, 0.9)], np.float32)
_STRIP_ROWS = 32
_PATTERN_CELLS = 16
_PATTERN_CELL_M = (0.61, 0.17)


@dataclass(frozen=True, eq=False)
class Part:
    """A mesh on the stage."""

    prop: Prop
    material: np.ndarray | int = ROOM
    is_subject: bool = False
    patterned: bool = False


@dataclass(frozen=True, eq=False)
class Ambience:
    """The lamps, and the tiles and stains that keep the room from being a plain backdrop."""

    ambient: np.ndarray
    lamp_directions: np.ndarray
    lamp_colours: np.ndarray
    pattern: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Ambience":
        toward = unit(rng.normal([(0, 2, 0.3), (1, 1, 1.2), (-1, 1, 0.6), (0, 1, -1.5)], 0.35))
        tint = rng.uniform(0.92, 1.08, 3)
        colours = rng.uniform(0.12, 0.42, (len(toward), 1)) * tint
        pattern = rng.normal(1, 0.08, (_PATTERN_CELLS**3, 1)) * rng.normal(1, 0.02, (1, 3))
        parts = (rng.uniform(0.25, 0.45) * tint, toward, colours, pattern)
        return cls(*(part.astype(np.float32) for part in parts))

    def illumination(self, normals: np.ndarray) -> np.ndarray:
        return self.ambient + (normals @ self.lamp_directions.T).clip(0) @ self.lamp_colours

    def pattern_at(self, points: np.ndarray) -> np.ndarray:
        factor = np.float32(1)
        for size in _PATTERN_CELL_M:
            x, y, z = np.moveaxis(
                (points / size + 1000.37).astype(np.int32) % _PATTERN_CELLS, -1, 0
            )
            cell = (x * _PATTERN_CELLS + y) * _PATTERN_CELLS + z
            factor = factor * self.pattern.take(cell, axis=0)
        return np.asarray(factor)


class View:
    """Images have the size of `window`, and hold 0 where there is no surface."""

    def __init__(
        self,
        camera: Camera,
        parts: Sequence[Part],
        ambience: Ambience,
        T_world_stage: np.ndarray,
        cropped: bool = False,
    ):
        self.camera, self._parts, self._ambience = camera, parts, ambience
        self._R_camera_stage = (camera.T_camera_world @ T_world_stage)[:3, :3].astype(np.float32)
        self._mesh = join(part.prop for part in parts)
        vertices = transform_points(T_world_stage, self._mesh.vertices)
        self.window = Window.around(camera, vertices) if cropped else Window.whole(camera)
        self._raster = rasterise(camera, vertices, self._mesh.faces, self.window)
        self.depth = self._raster.depth

    @cached_property
    def normals(self) -> np.ndarray:
        """(H, W, 3) outward, in the camera's frame."""
        return unit(self._raster.interpolate(self._vertex_normals @ self._R_camera_stage.T))

    @cached_property
    def subject(self) -> np.ndarray:
        """(H, W) the subject's mask, without the bystander."""
        return np.array([*(part.is_subject for part in self._parts), False])[self._part_index]

    @cached_property
    def material(self) -> np.ndarray:
        """(H, W) as `render_polarization` takes it."""
        by_face = self._vertex_material[self._mesh.faces[:, 0]]
        return np.append(by_face, np.int8(NOTHING))[self._raster.face]

    @cached_property
    def light(self) -> np.ndarray:
        """(H, W, 3) linear RGB; white under full light is about 1."""
        lit = self._mesh.albedo * self._ambience.illumination(self._vertex_normals)
        light = self._raster.interpolate(lit)
        if any(part.patterned for part in self._parts):
            patterned = np.array([*(part.patterned for part in self._parts), False])
            points = self._raster.interpolate(self._mesh.vertices)
            for rows in (slice(at, at + _STRIP_ROWS) for at in range(0, len(light), _STRIP_ROWS)):
                where = patterned[self._part_index[rows]][..., None]
                pattern = self._ambience.pattern_at(points[rows])
                np.multiply(light[rows], pattern, out=light[rows], where=where)
        for mask, colour in self._textures:
            light[mask] *= colour
        return light

    @cached_property
    def reflectance(self) -> np.ndarray:
        """(H, W) in the near infrared."""
        black, rise = _INFRARED.take(self._vertex_material, axis=0).T
        reflectance = self._raster.interpolate(black + rise * (self._mesh.albedo @ LUMINANCE))
        for mask, colour in self._textures:
            reflectance[mask] *= colour @ LUMINANCE
        return reflectance

    @cached_property
    def _vertex_normals(self) -> np.ndarray:
        return vertex_normals(self._mesh.vertices.astype(np.float32), self._mesh.faces)

    @cached_property
    def _vertex_material(self) -> np.ndarray:
        each = [np.broadcast_to(part.material, len(part.prop.vertices)) for part in self._parts]
        return np.concatenate(each).astype(np.int8)

    @cached_property
    def _part_index(self) -> np.ndarray:
        counts = [len(part.prop.faces) for part in self._parts]
        return np.append(np.arange(len(counts)).repeat(counts), -1)[self._raster.face]

    @cached_property
    def _textures(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each textured part in view, its mask and its (N, 3) colours there."""
        found, start = [], 0
        for index, prop in enumerate(part.prop for part in self._parts):
            if prop.texture is not None and (mask := self._part_index == index).any():
                texels = np.zeros((len(self._mesh.vertices), 2))
                texels[start : start + len(prop.vertices)] = prop.texels
                found.append((mask, _sample(prop.texture, self._raster.interpolate(texels), mask)))
            start += len(prop.vertices)
        return found


def _sample(texture: np.ndarray, texels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Blur the picture to a pixel's footprint first, or its edges would alias."""
    steps = np.linalg.norm(np.diff(texels, axis=1)[mask[:, 1:] & mask[:, :-1]], axis=-1)
    blur = 0.4 * float(np.median(steps)) if len(steps) else 0.0
    picture = cv2.GaussianBlur(texture.astype(np.float32), (0, 0), min(max(blur, 0.3), 30))
    image = cv2.remap(picture, texels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    ink = 0.06 + 0.94 / 255 * image[mask].reshape(int(mask.sum()), -1)
    return np.broadcast_to(ink, (len(ink), 3))
