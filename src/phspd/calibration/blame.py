"""Which cameras explain a disagreement about the person, and by how much."""

from collections.abc import Sequence

import numpy as np

from phspd.calibration.overlap import TERMS, Overlap

BIASED = np.array([0, 0, 0, 0, 0, 0, 0.01])
DRIFTED = np.array([*[np.radians(0.05)] * 3, 0.002, 0.002, 0.002, 0.01])
KNOCKED = np.array([*[np.radians(0.7)] * 3, 0.02, 0.02, 0.02, 0.01])
"""Sigmas of a camera's terms in each state. They settle what the person cannot show."""
NOISE_M = 0.006
"""Of one place's gap. A gap twice this counts half."""
PLACES_PER_SAMPLE = 8
"""Errors at neighbouring places and in nearby frames are alike, so this many count as one."""
SIGNIFICANCE = 2.5
POSE_SHARE = 0.5
"""Biases mimic much of a knock, so the rest of it is held to this share of the tolerance."""


class Explanation:
    """The (C, TERMS) `steps` that close the gaps, under (C, TERMS) `sigmas`; 0 holds a term."""

    def __init__(self, overlap: Overlap, sigmas: np.ndarray, start: np.ndarray):
        self.overlap, self.sigmas, self.steps = overlap, sigmas, start
        for _ in range(2):
            gaps = overlap.gaps(self.steps, overlap.weights)
            self._weights = overlap.weights / (1 + (gaps / (2 * NOISE_M)) ** 2)
            self._hessian = overlap.hessian(self._weights)
            self._gradient = overlap.gradients(np.zeros_like(start), self._weights).sum(axis=0)
            self.steps = self.solve(sigmas)[0]

    def solve(self, sigmas: np.ndarray) -> tuple[np.ndarray, float]:
        """The steps under other sigmas with the present weights, and the cost that they save."""
        steps = -self._inverse(sigmas) @ self._gradient
        return steps.reshape(-1, TERMS), float(-steps @ self._gradient)

    def covariance(self) -> np.ndarray:
        """(C, TERMS, C, TERMS), from how far the regions of the body disagree about the steps."""
        influence = self.overlap.gradients(self.steps, self._weights) @ self._inverse(self.sigmas)
        return (influence.T @ influence).reshape(2 * self.steps.shape)

    def improves_on(self, steps: np.ndarray, tolerance: float) -> bool:
        """Whether a camera's gaps differ from those after `steps`, beyond noise and tolerance."""
        weights, overlap = self._weights, self.overlap
        closed = overlap.gaps(self.steps, weights) - overlap.gaps(steps, weights)
        # A camera's gap is measured from a mean that includes it, which shrinks the gap.
        others = 1 - weights / weights.sum(axis=1, keepdims=True)
        sizes = (weights * closed**2).sum(axis=0) / (weights * others**2).sum(axis=0).clip(1)
        change = (self.steps - steps).ravel()
        noise = np.sum(self._hessian * self.covariance().reshape(self._hessian.shape))
        return (
            sizes.max() > tolerance**2 and change @ self._hessian @ change > SIGNIFICANCE**2 * noise
        )

    def _inverse(self, sigmas: np.ndarray) -> np.ndarray:
        free, inverse = np.flatnonzero(sigmas), np.zeros_like(self._hessian)
        prior = np.diag(PLACES_PER_SAMPLE * (NOISE_M / sigmas.ravel()[free]) ** 2)
        inverse[np.ix_(free, free)] = np.linalg.inv(self._hessian[np.ix_(free, free)] + prior)
        return inverse


def explain(
    overlap: Overlap, checked: Sequence[int], guess: np.ndarray, tolerance: float
) -> Explanation | None:
    """The fewest knocked cameras, besides everyone's depth bias; None if the views agree already.

    `guess` is what earlier rounds corrected. Every depth camera has some bias, so that
    is never taken as a sign that the camera has moved.
    """
    sigmas = np.zeros_like(guess)
    sigmas[checked] = BIASED
    best = Explanation(overlap, sigmas, guess)
    knocked: list[int] = []
    while 2 * (len(knocked) + 1) < len(checked):
        options = {i: _with(sigmas, [i], KNOCKED) for i in checked if i not in knocked}
        suspect = max(options, key=lambda index: best.solve(options[index])[1])
        trial = Explanation(overlap, options[suspect], best.solve(options[suspect])[0])
        if not trial.improves_on(best.steps, POSE_SHARE * tolerance):
            break
        best, sigmas, knocked = trial, trial.sigmas, [*knocked, suspect]
    else:
        # No majority is left to hold the world, so it takes a plain disagreement to move the rest.
        rest = [index for index in checked if index not in knocked]
        trial = Explanation(
            overlap, _with(sigmas, rest, DRIFTED if knocked else KNOCKED), best.steps
        )
        if trial.improves_on(best.steps, tolerance):
            best = trial
    return best if guess.any() or best.improves_on(np.zeros_like(guess), tolerance) else None


def _with(sigmas: np.ndarray, cameras: list[int], state: np.ndarray) -> np.ndarray:
    changed = sigmas.copy()
    changed[cameras] = state
    return changed
