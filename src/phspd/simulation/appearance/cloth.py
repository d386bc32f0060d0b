"""How cloth sags, sways and wrinkles. It depends on pose and time alone, not on earlier frames,
so cameras that sample different instants see one consistent garment."""

from dataclasses import dataclass

import numpy as np

from phspd.simulation.appearance.fields import ramp, random_waves
from phspd.simulation.appearance.outfit import SHOULDER_X

_SAG, _SWAY, _MAX_WRINKLE_M = 0.45, 0.14, 0.004


@dataclass(frozen=True, eq=False)
class Cloth:
    slack: np.ndarray
    """(Vc,) metres between the cloth at rest and the skin."""
    depth: np.ndarray
    """(Vc,) the root mean square height of the wrinkles."""
    wrinkles: np.ndarray
    """(2, Vc) noise in quadrature, so that turning its phase makes the folds travel."""
    sway: np.ndarray
    rates: np.ndarray
    """Radians a second of the sway and of the wrinkles' trembling."""
    drag: np.ndarray
    """(24,) how far bending each joint moves the folds."""

    def heights(
        self, time: float, bends: np.ndarray, upward: np.ndarray, creased: np.ndarray
    ) -> np.ndarray:
        """(Vc,) metres along the normals, whose world y is `upward`.

        `bends` is (24,), 1 for a right angle; `creased` is 0 to 1 near the bent joints.
        """
        swing, tremble = self.rates * time
        pulled = self.drag @ bends
        sway = _turned(self.sway, swing + pulled)
        folds = _turned(self.wrinkles, 0.5 * np.sin(tremble) + pulled)
        # Cloth buckles outward: narrow ridges between wide, flat valleys.
        folds = 0.8 * folds + 0.25 * (np.minimum(folds * folds, 5) - 1)
        heights = self.slack * (_SWAY * sway - _SAG * upward) + self.depth * (1 + creased) * folds
        return np.maximum(heights, -0.65 * self.slack)


def random_cloth(rng: np.random.Generator, template: np.ndarray, slack: np.ndarray) -> Cloth:
    warp = np.stack([random_waves(rng, template, (0.15, 0.4), count=4)[0] for _ in "xyz"], axis=1)
    points = template + 0.012 * warp
    # Folds hang down the trunk, and ring the sleeves and the trouser legs.
    hanging = random_waves(rng, points, (0.05, 0.13), (1, 0.22, 0.7), 6)
    around_arms = random_waves(rng, points, (0.04, 0.1), (1, 0.25, 0.25), 6)
    around_legs = random_waves(rng, points, (0.045, 0.12), (0.35, 1, 0.35), 6)
    arm = ramp(np.abs(template[:, 0]), SHOULDER_X, SHOULDER_X + 0.08) * (template[:, 1] > 0)
    leg = rng.uniform(0.4, 1) * ramp(template[:, 1], 0.0, -0.3)
    wrinkles = np.sqrt(arm) * around_arms + np.sqrt(leg) * around_legs
    wrinkles += np.sqrt((1 - arm - leg).clip(0)) * hanging

    patchy = 1 + 0.35 * random_waves(rng, template, (0.2, 0.5), count=6)[0].clip(-1, 2)
    deepest = _MAX_WRINKLE_M * rng.uniform(0.7, 1)
    return Cloth(
        slack=slack,
        depth=deepest * np.tanh(0.3 * slack / deepest) * patchy,
        wrinkles=wrinkles.astype(np.float32),
        sway=random_waves(rng, template, (0.25, 0.7), count=6),
        rates=2 * np.pi * rng.uniform(0.4, 1.3, 2),
        drag=rng.normal(0, 0.8, 24),
    )


def _turned(noise: np.ndarray, phase: float) -> np.ndarray:
    return np.array([np.cos(phase), np.sin(phase)], np.float32) @ noise
