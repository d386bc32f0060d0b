"""What a time-of-flight camera makes of a clean depth map."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numba
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr

from phspd.geometry.camera import Camera
from phspd.geometry.raster import Window

TYPICAL_REFLECTANCE = 0.5
"""The infrared reflectance for which the published noise holds; darker surfaces are noisier."""

_AZURE_NARROW_SIZES = ((640, 576), (320, 288))
_AZURE_WIDE_SIZES = ((512, 512), (1024, 1024))
_FIELD = 1024
_RANGE_STEPS_PER_M = 100
_COSINE_STEPS = 255
_MULTIPATH_REACH_PX = 7
_MULTIPATH_REACH_M = 0.2


@dataclass(frozen=True)
class DepthSensor:
    noise_mm: tuple[float, float, float]
    """Head-on deviation as a + b z + c z². Fankhauser et al.'s term for the angle is added."""
    range_m: tuple[float, float]
    lateral_px: float
    edge_holes: float
    edge_flying: float
    """Shares of the pixels on each side of an edge that read nothing, or between its two depths."""
    bias_spread_m: float
    """How far units differ in the constant bias that calibration leaves."""
    bias_m: float = 0.0
    wiggle_m: float = 0.0015
    wiggle_phase: float = 0.0
    """A bias that swings with range, since the modulated light is not a pure sine."""

    def unit(self, rng: np.random.Generator) -> "DepthSensor":
        """One unit of this model, with biases of its own."""
        bias_m, phase = rng.normal(0, self.bias_spread_m), rng.uniform(0, 2 * np.pi)
        return replace(self, bias_m=bias_m, wiggle_phase=phase)

    def measure(
        self,
        clean: np.ndarray,
        camera: Camera,
        rng: np.random.Generator,
        window: Window | None = None,
        reflectance: np.ndarray | None = None,
    ) -> np.ndarray:
        """Noisy float32 metres, 0 for no reading, including the camera's `depth_bias`.

        `clean` and `reflectance` cover the window, by default the whole image.
        """
        window = Window.whole(camera) if window is None else window
        if reflectance is None:
            reflectance = np.full(clean.shape, TYPICAL_REFLECTANCE, np.float32)
        if not clean.shape == reflectance.shape == (window.height, window.width):
            raise ValueError(f"The images do not have the size of {window}.")
        rows, columns = window.slices
        x = (np.arange(columns.start, columns.stop) - camera.K[0, 2]) / camera.K[0, 0]
        y = (np.arange(rows.start, rows.stop) - camera.K[1, 2]) / camera.K[1, 1]
        clean = np.ascontiguousarray(clean, np.float32)
        measured = _measure(
            clean,
            np.divide(1, clean, out=np.zeros_like(clean), where=clean > 0),
            np.ascontiguousarray(reflectance, np.float32),
            x,
            y,
            (float(camera.K[0, 0]), float(camera.depth_bias), *map(float, self.range_m)),
            (float(self.lateral_px), float(self.edge_holes), float(self.edge_flying)),
            self._by_range,
            _by_cosine(),
            _noise_field(),
            rng.integers(0, _FIELD, 2),
        )
        measured *= lit_pixels(camera.width, camera.height)[window.slices]
        return measured

    @cached_property
    def _by_range(self) -> np.ndarray:
        """Head-on deviation, the scale of the angle's term, and bias, in metres."""
        z = np.arange(int(self.range_m[1] * _RANGE_STEPS_PER_M) + 2) / _RANGE_STEPS_PER_M
        bias = self.bias_m + self.wiggle_m * np.sin(2 * np.pi * z / 0.9 + self.wiggle_phase)
        return np.stack([np.polyval(self.noise_mm[::-1], z) / 1000, 1e-4 * z**1.5, bias], axis=1)


KINECT_V2 = DepthSensor((1.5, -0.5, 0.3), (0.5, 8.0), 0.35, 0.42, 0.35, bias_spread_m=0.006)
AZURE_KINECT = DepthSensor((0.0, 1.0, 0.0), (0.5, 5.5), 0.25, 0.7, 0.15, bias_spread_m=0.004)


def depth_sensor_of(camera: Camera) -> DepthSensor:
    """An Azure Kinect if the image has one of its sizes, else a Kinect v2."""
    azure = (camera.width, camera.height) in _AZURE_NARROW_SIZES + _AZURE_WIDE_SIZES
    return AZURE_KINECT if azure else KINECT_V2


@cache
def lit_pixels(width: int, height: int) -> np.ndarray:
    """An Azure Kinect lights a hexagon in its narrow modes and a disc in its wide ones."""
    x, y = np.abs(np.linspace(-1, 1, width)), np.abs(np.linspace(-1, 1, height))[:, None]
    if (width, height) in _AZURE_NARROW_SIZES:
        return x + 0.5 * y < 1.04
    if (width, height) in _AZURE_WIDE_SIZES:
        return x**2 + y**2 < 1.05
    return np.ones((height, width), bool)


@cache
def _by_cosine() -> np.ndarray:
    """The angle's term of the noise, and the chance of no reading, by cosine of incidence."""
    angle = np.arccos(np.linspace(0, 1, _COSINE_STEPS + 1)).clip(0, np.radians(82))
    lost = np.interp(np.degrees(angle), (70, 76, 82), (0.001, 0.25, 0.97))
    return np.stack([(angle / (np.pi / 2 - angle)) ** 2, lost], axis=1)


@cache
def _noise_field() -> np.ndarray:
    """Random numbers that each image reads from a corner of its own: far cheaper than fresh ones.

    On top of unit white noise lies a blotchy part, which averaging neighbours does not remove.
    The second channel, uniform and blotchy, places holes; the third, uniform, decides edges.
    """
    rng = np.random.default_rng(0)
    white = rng.standard_normal((3, _FIELD, _FIELD), np.float32)
    blotchy = gaussian_filter(white[1:], 1.3, mode="wrap", axes=(1, 2))
    blotchy /= blotchy.std()
    uniform = rng.random((_FIELD, _FIELD), np.float32)
    return np.stack([white[0] + 0.4 * blotchy[0], ndtr(blotchy[1]), uniform], axis=-1)


@numba.njit(cache=True, nogil=True, inline="always")
def _gentler_slope(before: float, here: float, after: float) -> float:
    return here - before if abs(here - before) < abs(after - here) else after - here


@numba.njit(cache=True, nogil=True, inline="always")
def _hollow(z: float, before: float, after: float) -> float:
    """How far a point lies behind the line through two neighbours of the same surface."""
    if max(abs(before * z - 1), abs(after * z - 1)) * z > _MULTIPATH_REACH_M:
        return 0.0
    return max(z * (z * (before + after) / 2 - 1), 0.0)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _measure(
    clean: np.ndarray,
    inverse: np.ndarray,
    reflectance: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    optics: tuple[float, ...],
    edges: tuple[float, float, float],
    by_range: np.ndarray,
    by_cosine: np.ndarray,
    field: np.ndarray,
    corner: np.ndarray,
) -> np.ndarray:
    focal, known_bias, nearest, farthest = optics
    lateral_px, edge_holes, edge_flying = edges
    height, width = clean.shape
    measured = np.zeros_like(clean)
    for v in range(height):
        above, row, below = inverse[max(v - 1, 0)], inverse[v], inverse[min(v + 1, height - 1)]
        far_above = inverse[max(v - _MULTIPATH_REACH_PX, 0)]
        far_below = inverse[min(v + _MULTIPATH_REACH_PX, height - 1)]
        draws = field[(v + corner[0]) % _FIELD]
        for u in range(width):
            z, w = clean[v, u], row[u]
            if not nearest < z < farthest:
                continue
            at = (u + corner[1]) & (_FIELD - 1)
            left, right = row[max(u - 1, 0)], row[min(u + 1, width - 1)]

            # A plane's inverse depth is linear in the image, and its slopes are the plane's normal.
            du, dv = _gentler_slope(left, w, right), _gentler_slope(above[u], w, below[u])
            nx, ny, x, y = du * focal, dv * focal, xs[u], ys[v]
            nz = w - nx * x - ny * y
            cosine = w / np.sqrt((nx * nx + ny * ny + nz * nz) * (1 + x * x + y * y))
            step, angle = int(z * _RANGE_STEPS_PER_M), int(cosine * _COSINE_STEPS)
            brightness = max(reflectance[v, u], 0.002) / TYPICAL_REFLECTANCE
            too_dark = 1.3 - 160 * brightness * cosine * w * w
            if draws[at, 1] < max(by_cosine[angle, 1], too_dark):
                continue

            axial = by_range[step, 0] + by_range[step, 1] * by_cosine[angle, 0]
            lateral_squared = (lateral_px * z * z) ** 2 * (du * du + dv * dv)
            reading = z + draws[at, 0] * np.sqrt(axial**2 / min(brightness, 1) + lateral_squared)
            if _MULTIPATH_REACH_PX <= u < width - _MULTIPATH_REACH_PX:
                across = _hollow(z, row[u - _MULTIPATH_REACH_PX], row[u + _MULTIPATH_REACH_PX])
                reading += 0.12 * across
            if _MULTIPATH_REACH_PX <= v < height - _MULTIPATH_REACH_PX:
                reading += 0.12 * _hollow(z, far_above[u], far_below[u])

            least, most = min(left, right, above[u], below[u]), max(left, right, above[u], below[u])
            beyond = least if w - least > most - w else most
            if abs(beyond - w) > 0.025 * w + 1.5 * max(abs(du), abs(dv)):
                chance = draws[at, 2] - edge_holes
                if chance < 0:
                    continue
                if beyond > 0 and chance < edge_flying:
                    # Most flying pixels stay near their own surface, where filters miss them.
                    reading += (chance / edge_flying) ** 3 * (1 / beyond - z)
                elif beyond > 0 and chance < edge_flying + 0.3 * lateral_px:
                    reading += 1 / beyond - z
            measured[v, u] = max(reading + by_range[step, 2] + known_bias, 0)
    return measured
