"""What a polarization camera records of a rendered scene."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from phspd.geometry.camera import Camera
from phspd.polarization.fresnel import diffuse_dolp, specular_dolp
from phspd.polarization.mosaic import CELL_OFFSETS, join_mosaic
from phspd.polarization.normals import normals_to_angles
from phspd.polarization.stokes import stokes_to_channels
from phspd.simulation.settings import PolarizationMode

NOTHING, ROOM = -1, 4
"""Materials beside a person's own, which are 0 to 3: skin, cloth, hair and shoe."""

# The range, for each material, from which a take draws its own.
_REFRACTIVE_INDEX = ((1.38, 1.48), (1.45, 1.6), (1.5, 1.58), (1.45, 1.6), (1.45, 1.6))
_SMOOTHNESS = ((0.7, 1.0), (0.45, 0.85), (0.4, 0.7), (0.6, 1.0), (0.1, 0.4))
_GLOSS = ((0.004, 0.012), (0.001, 0.006), (0.004, 0.012), (0.003, 0.015), (0.001, 0.006))
_WHITE_RANGE = (0.15, 1.0)
"""The dimmest and brightest light that the exposure can bring to white."""
_ZENITH_STEPS = 512
_WHITE_ELECTRONS = 4000
"""The sensor's well holds 10,500; short exposures indoors need about 8 dB of gain."""
_READ_NOISE_ELECTRONS = 2.4
_STRIP_ROWS = 64


@dataclass(frozen=True, eq=False)
class _Conditions:
    """What stays the same through a take: the sensor, the exposure and the five materials."""

    gains: np.ndarray
    clipped: float
    """The share of the person that the exposure lets saturate, as it does in PHSPD's frame."""
    refractive_index: np.ndarray
    smoothness: np.ndarray
    """The share of a smooth surface's polarization that survives the roughness."""
    gloss: np.ndarray
    """The light mirrored head-on, as a share of white."""

    @cached_property
    def tables(self) -> np.ndarray:
        """(3, materials x zeniths): diffuse DoLP, mirrored light, and its polarized part."""
        zenith = np.linspace(0, np.pi / 2, _ZENITH_STEPS)
        # Schlick's rise toward grazing, held back because rough surfaces shadow themselves.
        rise = 1 + 8 * (1 - np.cos(zenith)) ** 5
        materials = zip(self.refractive_index, self.smoothness, self.gloss, strict=True)
        rows = [
            (
                smooth * diffuse_dolp(zenith, n),
                gloss * rise,
                gloss * rise * smooth * specular_dolp(zenith, n),
            )
            for n, smooth, gloss in materials
        ]
        return np.concatenate(rows, axis=1).astype(np.float32)


@lru_cache(maxsize=8)
def _conditions(seed: int) -> _Conditions:
    rng = np.random.default_rng([seed, 0x9014])
    gains = rng.normal(1, 0.006, 4)
    # As in PHSPD's camera, one channel is several per cent darker; which one differs by take.
    gains[rng.integers(4)] -= rng.uniform(0.04, 0.08)
    ranges = (_REFRACTIVE_INDEX, _SMOOTHNESS, _GLOSS)
    materials = (rng.uniform(*np.transpose(bounds)) for bounds in ranges)
    return _Conditions(
        (gains / gains.mean()).astype(np.float32), rng.uniform(0.14, 0.26), *materials
    )


def render_polarization(
    camera: Camera,
    normals: np.ndarray,
    intensity: np.ndarray,
    material: np.ndarray,
    mode: PolarizationMode,
    rng: np.random.Generator,
    take_seed: int = 0,
) -> np.ndarray:
    """The (2H, 2W) uint8 mosaic of `render_channels`."""
    return join_mosaic(render_channels(camera, normals, intensity, material, mode, rng, take_seed))


def render_channels(
    camera: Camera,
    normals: np.ndarray,
    intensity: np.ndarray,
    material: np.ndarray,
    mode: PolarizationMode,
    rng: np.random.Generator,
    take_seed: int = 0,
) -> np.ndarray:
    """(4, H, W) uint8 images behind the 0, 45, 90 and 135° polarizers.

    `normals` (H, W, 3) point outward in the camera's frame, `intensity` (H, W) is the shaded grey
    from 0 to 1, and `material` (H, W) is 0 to 3 on a person, `ROOM` or `NOTHING`. `rng` draws the
    frame's noise. In `realistic` mode `take_seed` draws the gains, exposure and materials.
    """
    intensity = intensity.astype(np.float32, copy=False)
    if mode == "paper":
        return _paper(normals, intensity, _is_person(material), rng)

    conditions = _conditions(take_seed)
    light = np.empty((4, *intensity.shape), np.float32)
    strips = [slice(top, top + _STRIP_ROWS) for top in range(0, len(intensity), _STRIP_ROWS)]
    for rows in strips:
        buffers = camera.pixel_rays[rows], normals[rows], intensity[rows], material[rows]
        light[:, rows] = _reflect(*buffers, conditions)
    exposure = _auto_exposure(light[:, ::4, ::4], _is_person(material[::4, ::4]), conditions)
    for plane, gain, (row, column) in zip(light, conditions.gains, CELL_OFFSETS, strict=True):
        # Each polarizer sits a quarter of a cell off centre, which is what makes edges hard.
        across, down = _quarter_shift(column) * gain * exposure, _quarter_shift(row)
        cv2.sepFilter2D(plane, -1, across, down, plane, borderType=cv2.BORDER_REPLICATE)
    counts = np.empty(light.shape, np.uint8)
    for rows in strips:
        mean = light[:, rows]
        variance = mean / _WHITE_ELECTRONS + (_READ_NOISE_ELECTRONS / _WHITE_ELECTRONS) ** 2
        counts[:, rows] = _digitise(mean, np.sqrt(variance), rng)
    return counts


def _is_person(material: np.ndarray) -> np.ndarray:
    return (material > NOTHING) & (material < ROOM)


def _auto_exposure(light: np.ndarray, person: np.ndarray, conditions: _Conditions) -> np.float32:
    if not person.any():
        return np.float32(1)
    level = np.quantile(light[:, person].mean(axis=0), 1 - conditions.clipped)
    return 1 / np.float32(level).clip(*_WHITE_RANGE)


def _paper(
    normals: np.ndarray, intensity: np.ndarray, body: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The HumanSfP supplement: the grey image is I(0°), of an orthographic, diffuse body alone."""
    zenith, azimuth = normals_to_angles(normals[body].T[:, None])
    dolp = diffuse_dolp(zenith.clip(0, np.pi / 2))
    s1, s2 = dolp * np.cos(2 * azimuth), dolp * np.sin(2 * azimuth)
    light = stokes_to_channels(
        np.stack([np.ones_like(s1), s1, s2]) * 2 * intensity[body] / (1 + s1)
    )
    counts = np.zeros((4, *body.shape), np.uint8)
    counts[:, body] = _digitise(light[:, 0], 1 / 255, rng)
    return counts


def _reflect(
    rays: np.ndarray,
    normals: np.ndarray,
    intensity: np.ndarray,
    material: np.ndarray,
    conditions: _Conditions,
) -> np.ndarray:
    """Diffuse and mirrored light, polarized at right angles to each other, about each ray."""
    normals, rays = (np.array(v.transpose(2, 0, 1), np.float32, order="C") for v in (normals, rays))
    zenith, azimuth = normals_to_angles(normals, rays)
    step = (zenith.clip(0, np.pi / 2) * ((_ZENITH_STEPS - 1) / (np.pi / 2)) + 0.5).astype(np.intp)
    step += material.clip(0, ROOM).astype(np.intp) * _ZENITH_STEPS
    diffuse, mirrored, mirrored_polarized = conditions.tables.take(step, axis=1)
    # The ceiling is brighter than the floor, so surfaces that face up mirror more.
    surroundings = (1 - 0.8 * normals[1]) * (material > NOTHING)
    polarized = 2 * (intensity * diffuse * (material > NOTHING) - surroundings * mirrored_polarized)
    total = 2 * (intensity + surroundings * mirrored)
    stokes = np.stack([total, polarized * np.cos(2 * azimuth), polarized * np.sin(2 * azimuth)])
    return stokes_to_channels(stokes).clip(0, np.inf)


def _quarter_shift(offset: int) -> np.ndarray:
    return np.array([0, 0.75, 0.25] if offset else [0.25, 0.75, 0], np.float32)


def _digitise(light: np.ndarray, noise: np.ndarray | float, rng: np.random.Generator) -> np.ndarray:
    noisy = light + noise * rng.standard_normal(light.shape, np.float32)
    return (noisy * 255 + 0.5).clip(0, 255).astype(np.uint8)
