"""The material and the RGB albedo of every vertex of a dressed person."""

import colorsys

import numpy as np

from phspd.simulation.appearance.fields import ramp, random_waves
from phspd.simulation.appearance.outfit import Outfit

SKIN, CLOTH, HAIR, SHOE = range(4)
_SKIN_TONES = np.array([[0.24, 0.15, 0.1], [0.62, 0.43, 0.31], [0.88, 0.71, 0.62]])
_HAIR_TONES = np.array([[0.04, 0.035, 0.03], [0.2, 0.12, 0.07], [0.66, 0.52, 0.3], [0.6, 0.6, 0.6]])
# Centre, radii and tint of the eyes, brows and lips, on the left of the mean body's face.
_FEATURES = (
    ((0.033, 0.469, 0.158), (0.013, 0.006, 0.03), (0.3, 0.33, 0.36)),
    ((0.035, 0.488, 0.163), (0.022, 0.005, 0.03), (0.45, 0.42, 0.42)),
    ((0.0, 0.397, 0.172), (0.022, 0.008, 0.03), (0.9, 0.62, 0.66)),
)


def paint(
    rng: np.random.Generator, outfit: Outfit, template: np.ndarray, on_skirt: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(Vc, 3) albedo from 0 to 1 and (Vc,) materials, for points on the mean body."""
    top, trousers, shoes, hair = (inside > -0.003 for inside in outfit.cover(template))
    top_cloth, lower_cloth, shoe_cloth = (
        _fabric(rng, template, plain) for plain in (0.45, 0.7, 0.8)
    )
    strands = 1 + 0.15 * random_waves(rng, template, (0.02, 0.05), (1, 0.2, 1))[0, :, None]
    hair_colour = _between(_HAIR_TONES, rng.random() ** 2) * strands
    is_hat = hair & outfit.has_hat & (template[:, 1] > 0.485)
    layers = (
        (shoes, SHOE, shoe_cloth),
        (trousers, CLOTH, lower_cloth),
        (top, CLOTH, top_cloth),
        (hair, HAIR, hair_colour),
        (is_hat, CLOTH, shoe_cloth),
        (on_skirt, CLOTH, top_cloth if outfit.is_coat else lower_cloth),
    )
    albedo, material = _skin(rng, template), np.full(len(template), SKIN, np.uint8)
    for where, kind, colour in layers:
        if kind != CLOTH or outfit.thickness_m > 0:
            albedo[where], material[where] = colour[where], kind
    albedo *= 1 + 0.04 * random_waves(rng, template, (0.03, 0.2))[0, :, None]
    return albedo.clip(0.02, 0.95).astype(np.float32), material


def _skin(rng: np.random.Generator, template: np.ndarray) -> np.ndarray:
    albedo = np.tile(_between(_SKIN_TONES, rng.random() ** 0.7), (len(template), 1))
    head = template[:, 1] > 0.35
    mirrored = np.c_[np.abs(template[head, 0]), template[head, 1:]]
    for centre, radii, tint in _FEATURES:
        share = ramp(np.linalg.norm((mirrored - centre) / radii, axis=1), 1.4, 0.7)
        albedo[head] *= 1 + share[:, None] * (np.array(tint) - 1)
    return albedo


def _fabric(rng: np.random.Generator, template: np.ndarray, chance_plain: float) -> np.ndarray:
    ground, ink = (
        np.array(
            colorsys.hsv_to_rgb(rng.random(), 0.9 * rng.random() ** 1.5, rng.uniform(0.06, 0.9))
        )
        for _ in range(2)
    )
    x, y, z = template.T
    across, along = np.sin(np.stack([x, y]) * 2 * np.pi / rng.uniform(0.05, 0.14))
    blotches = random_waves(rng, template, (0.05, 0.2))[0]
    chest_print = (np.abs(x) < 0.1) & (np.abs(y - 0.1) < 0.1) & (z > 0) & (blotches > -0.3)
    patterns = [along > 0, across > 0.3, ((along > 0) * 1 + (across > 0)) / 2, blotches > 0.5]
    pattern = [*patterns, chest_print][rng.integers(5)] * (rng.random() > chance_plain)
    return ground + pattern[:, None] * (ink - ground)


def _between(tones: np.ndarray, share: float) -> np.ndarray:
    steps = np.linspace(0, 1, len(tones))
    return np.array([np.interp(share, steps, channel) for channel in tones.T])
