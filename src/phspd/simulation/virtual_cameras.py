"""One class for each kind of camera. Each renders the room once, and people over it each frame."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache

import cv2
import numpy as np

from phspd.geometry.camera import Camera
from phspd.geometry.mesh import unit
from phspd.geometry.raster import Window, lens_rays
from phspd.simulation.depth_sensor import depth_sensor_of
from phspd.simulation.polarized import render_polarization
from phspd.simulation.props import Prop
from phspd.simulation.scene import Scene
from phspd.simulation.settings import StudioSettings
from phspd.simulation.view import LUMINANCE, View

Layers = tuple[np.ndarray, ...]

_LENS_BLUR_PX = 0.7
COLOR_NOISE_LEVELS = 2.0
_NOISE_MARGIN = 128
_GAMMA_STEPS = 4095
_SRGB = (np.linspace(0, 1, _GAMMA_STEPS + 1) ** (1 / 2.2) * 255).round().astype(np.uint8)
_INFRARED_COUNTS_AT_1M = 60_000


class VirtualCamera(ABC):
    def __init__(self, camera: Camera, scene: Scene, settings: StudioSettings):
        self.camera, self.scene, self.settings = camera, scene, settings

    def capture(self, time: float, props: Sequence[Prop] = ()) -> np.ndarray:
        """The image as a take stores it. The same time gives the same noise."""
        rng = self.settings.rng("noise", self.camera.name, round(time * 1e6))
        return self._expose(self.clean(time, tuple(props)), rng)

    def clean(self, time: float, props: tuple[Prop, ...] = ()) -> Layers:
        """Noiseless images: depth, then what this kind of camera needs."""
        return self.composite(self.scene.foreground(self.camera, time, props))

    def composite(self, views: Sequence[View], window: Window | None = None) -> Layers:
        """Views laid over the room, in a window that holds them all."""
        window = Window.whole(self.camera) if window is None else window
        images = tuple(layer[window.slices].copy() for layer in self._backdrop)
        for view in views:
            left, top, width, height = view.window
            inside = Window(left - window.left, top - window.top, width, height).slices
            behind = images[0][inside]
            nearer = (view.depth > 0) & ((view.depth < behind) | (behind == 0))
            if nearer.any():
                for image, layer in zip(images, (view.depth, *self._layers(view)), strict=True):
                    where = nearer if layer.ndim == 2 else nearer[..., None]
                    np.copyto(image[inside], layer, where=where)
        return images

    @cached_property
    def _backdrop(self) -> Layers:
        view = self.scene.backdrop(self.camera)
        return view.depth, *self._layers(view)

    @abstractmethod
    def _layers(self, view: View) -> Layers: ...

    @abstractmethod
    def _expose(self, layers: Layers, rng: np.random.Generator) -> np.ndarray: ...


class DepthCamera(VirtualCamera):
    def __init__(self, camera: Camera, scene: Scene, settings: StudioSettings):
        super().__init__(camera, scene, settings)
        self.sensor = depth_sensor_of(camera).unit(settings.rng("depth unit", camera.name))
        # The detector asks for the same frame again, to learn what is hidden.
        self._clean = lru_cache(maxsize=8)(super().clean)

    def clean(self, time: float, props: tuple[Prop, ...] = ()) -> Layers:
        return self._clean(time, props)

    def _layers(self, view: View) -> Layers:
        return (view.reflectance,)

    def _expose(self, layers: Layers, rng: np.random.Generator) -> np.ndarray:
        depth, reflectance = layers
        counts = self.sensor.measure(depth, self.camera, rng, reflectance=reflectance)
        counts /= self.camera.depth_unit
        counts[counts > 65535] = 0
        return np.rint(counts, out=counts).astype(np.uint16)


class ColorCamera(VirtualCamera):
    def _layers(self, view: View) -> Layers:
        return (gamma(view.light),)

    def _expose(self, layers: Layers, rng: np.random.Generator) -> np.ndarray:
        image = cv2.GaussianBlur(layers[1], (3, 3), _LENS_BLUR_PX)
        top, left = rng.integers(_NOISE_MARGIN, size=2)
        noise = _color_noise(image.shape)[top : top + len(image), left : left + image.shape[1]]
        return cv2.add(image, noise, dtype=cv2.CV_8U)


class GreyCamera(ColorCamera):
    """An event camera's frames."""

    def _layers(self, view: View) -> Layers:
        return (gamma(view.light @ LUMINANCE),)


class InfraredCamera(VirtualCamera):
    """A depth camera's own light, which falls off with distance and with angle."""

    def _layers(self, view: View) -> Layers:
        rays = lens_rays(self.camera)[view.window.slices]
        facing = np.abs(np.einsum("...i,...i", view.normals, unit(rays)))
        distance_squared = (view.depth**2 * np.einsum("...i,...i", rays, rays)).clip(0.01)
        return (_INFRARED_COUNTS_AT_1M * view.reflectance * facing / distance_squared,)

    def _expose(self, layers: Layers, rng: np.random.Generator) -> np.ndarray:
        counts = cv2.GaussianBlur(layers[1], (3, 3), _LENS_BLUR_PX)
        noisy = counts + np.sqrt(counts + 100) * rng.standard_normal(counts.shape, np.float32)
        return noisy.clip(0, 65535).astype(np.uint16)


class PolarizationCamera(VirtualCamera):
    def _layers(self, view: View) -> Layers:
        return view.normals, view.light @ LUMINANCE, view.material

    def _expose(self, layers: Layers, rng: np.random.Generator) -> np.ndarray:
        _, normals, intensity, material = layers
        mode, seed = self.settings.polarization, self.settings.seed
        return render_polarization(self.camera, normals, intensity, material, mode, rng, seed)


def gamma(light: np.ndarray) -> np.ndarray:
    return _SRGB.take((light * _GAMMA_STEPS).astype(np.int32), mode="clip")


@cache
def _color_noise(shape: tuple[int, ...]) -> np.ndarray:
    """Larger than the image, so that each frame can read it from a corner of its own."""
    size = (shape[0] + _NOISE_MARGIN, shape[1] + _NOISE_MARGIN, *shape[2:])
    noise = np.random.default_rng(0).standard_normal(size, np.float32)
    return np.rint(noise * COLOR_NOISE_LEVELS).astype(np.int8)
