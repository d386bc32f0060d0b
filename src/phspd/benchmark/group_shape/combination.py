"""One shape from what each image of a person says about it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

Rule = Literal["mean", "product", "corrected"]
RULES: tuple[Rule, ...] = ("mean", "product", "corrected")
GROUP_SIZES = (1, 2, 4, 8)
CORRECTION_VERSION = 1

_ALIKE_M = 0.05
"""Two views whose joints are this far apart, as the cameras see them, are 37% the same."""
_LEAST_INFORMATION = 1e-3
_SHARES = np.linspace(0.05, 1, 20)
_PEOPLE_OF_PRIOR = 5
"""The correlations that few people show are chance, so they are shrunk towards none."""


class Opinions(NamedTuple):
    """What N images say, each alone. There may be leading axes, over groups."""

    betas: np.ndarray
    """(N, B)"""
    variances: np.ndarray
    """(N, B)"""
    joints: np.ndarray
    """(N, 24, 3) about the pelvis, in each camera's axes."""

    def only(self, rows: Any) -> "Opinions":
        return Opinions(*(values[rows] for values in self))


class Shape(NamedTuple):
    betas: np.ndarray
    covariance: np.ndarray | None = None


class Correction(Struct, frozen=True):
    """correction.json: how a network's errors behave on people it has not met."""

    version: int
    people: int
    prior_variance: float
    shared: list[float]
    """For each beta, the share of an image's error that all images of that person have."""
    views: list[float]
    """How many distinct views there were in the groups of each size."""
    moments: list[list[list[float]]]
    """For each size, the second moments of the betas' errors, in their claimed deviations."""


def combine(opinions: Opinions, rule: Rule, correction: Correction | None = None) -> Shape:
    if rule == "mean":
        return Shape(opinions.betas.mean(axis=0))
    if rule == "product":
        variance = 1 / (1 / opinions.variances).sum(axis=0)
        betas = variance * (opinions.betas / opinions.variances).sum(axis=0)
        return Shape(betas, np.diag(variance))
    assert correction is not None
    weights, prior = novelty(opinions), correction.prior_variance
    moments = np.array(correction.moments)
    pooled = _pool(opinions, weights, prior, np.array(correction.shared))
    betas, deviations = _padded(*pooled, prior, moments.shape[-1])
    mix = [np.interp(weights.sum(), correction.views, row) for row in np.eye(len(moments))]
    return Shape(betas, np.tensordot(mix, moments, 1) * np.outer(deviations, deviations))


def novelty(opinions: Opinions) -> np.ndarray:
    """(N,) how far each view differs from all surer ones: 1 if wholly, and 0 for a repeat."""
    order = np.argsort(np.log(opinions.variances).sum(axis=1), kind="stable")
    joints, weights = opinions.joints[order], np.ones(len(order))
    for place, row in enumerate(order):
        squares = np.square(joints[:place] - joints[place]).sum(axis=2).mean(axis=1)
        weights[row] = np.prod(1 - np.exp(-squares / _ALIKE_M**2))
    return weights


def fit_correction(
    groups: Sequence[Opinions], true_betas: np.ndarray, people: int, prior_variance: float
) -> Correction:
    """From groups of eight images of `people` unseen people, and each group's true betas."""
    stacked = Opinions(*map(np.array, zip(*groups, strict=True)))
    by_size = []
    for size in GROUP_SIZES:
        parts = Opinions(*(values.reshape(-1, size, *values.shape[2:]) for values in stacked))
        weights = np.array([novelty(parts.only(row)) for row in range(len(parts.betas))])
        by_size.append((parts, weights, true_betas.repeat(len(weights) // len(groups), axis=0)))

    def squared_errors(share: float) -> np.ndarray:
        means = [(_pool(p, w, prior_variance, np.array(share))[0], t) for p, w, t in by_size]
        return sum(np.square(m - truth[:, : m.shape[1]]).mean(axis=0) for m, truth in means)  # type: ignore[return-value]

    shared, moments = _SHARES[np.argmin([squared_errors(s) for s in _SHARES], axis=0)], []
    for parts, weights, truth in by_size:
        pooled = _pool(parts, weights, prior_variance, shared)
        betas, deviations = _padded(*pooled, prior_variance, truth.shape[1])
        errors = (truth - betas) / deviations
        seen = errors.T @ errors / len(errors)
        doubt = _PEOPLE_OF_PRIOR / (people + _PEOPLE_OF_PRIOR)
        moments.append((1 - doubt) * seen + doubt * np.diag(seen.diagonal().clip(1)))
    views = np.maximum.accumulate([weights.sum(axis=1).mean() for _, weights, _ in by_size])
    fitted = shared.round(2).tolist(), views.tolist(), np.round(moments, 6).tolist()
    return Correction(CORRECTION_VERSION, people, prior_variance, *fitted)


def _pool(
    opinions: Opinions, weights: np.ndarray, prior_variance: float, shared: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, with the prior counted once and shared errors not averaged away."""
    weights = weights[..., None]
    information = (1 / opinions.variances - 1 / prior_variance).clip(_LEAST_INFORMATION)
    evidence = opinions.betas * (information + 1 / prior_variance)
    weighted = weights * information
    # n equally good views whose errors correlate by ρ are worth n / (1 + ρ (n - 1)).
    worth = 1 / (1 + shared * (weighted.sum(axis=-2) / weighted.max(axis=-2) - 1))
    variance = 1 / (1 / prior_variance + worth * weighted.sum(axis=-2))
    return variance * worth * (weights * evidence).sum(axis=-2), variance


def _padded(
    means: np.ndarray, variances: np.ndarray, prior_variance: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Means and deviations of `count` betas. Those that no network predicts keep their prior."""
    ends = [(0, 0)] * (means.ndim - 1) + [(0, count - means.shape[-1])]
    return np.pad(means, ends), np.sqrt(np.pad(variances, ends, constant_values=prior_variance))
