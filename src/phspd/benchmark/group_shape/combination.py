"""One shape from what each image of a person says about it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from msgspec import Struct

from phspd.benchmark.group_shape.readings import explained, pooled

Rule = Literal["mean", "product", "corrected"]
RULES: tuple[Rule, ...] = ("mean", "product", "corrected")
GROUP_SIZES = (1, 2, 4, 8)
CORRECTION_VERSION = 1

_ALIKE_M = 0.05
"""Two views whose joints are this far apart, as the cameras see them, are 37% the same."""
_LEAST_INFORMATION = 1e-3
_SHARES = np.linspace(0.05, 1, 20).round(2)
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
    readings: np.ndarray | None = None
    """(N, K), from a network that gives them."""
    precisions: np.ndarray | None = None

    def only(self, rows: Any) -> "Opinions":
        return Opinions(*(values[rows] for values in self if values is not None))


class Shape(NamedTuple):
    betas: np.ndarray
    covariance: np.ndarray | None = None


class Causes(Struct, frozen=True):
    """What a network's readings stand for."""

    mean_betas: list[float]
    loadings: list[list[float]]


class Correction(Struct, frozen=True, omit_defaults=True):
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
    causes: Causes | None = None
    """With these, the readings are pooled and not the betas, and `shared` is empty."""


def combine(opinions: Opinions, rule: Rule, correction: Correction | None = None) -> Shape:
    if rule == "mean":
        return Shape(opinions.betas.mean(axis=0))
    if rule == "product":
        variance = 1 / (1 / opinions.variances).sum(axis=0)
        betas = variance * (opinions.betas / opinions.variances).sum(axis=0)
        return Shape(betas, np.diag(variance))
    assert correction is not None
    weights, moments = novelty(opinions), np.array(correction.moments)
    betas, root = _corrected(opinions, weights, correction, moments.shape[-1])
    mix = [np.interp(weights.sum(), correction.views, row) for row in np.eye(len(moments))]
    return Shape(betas, root @ np.tensordot(mix, moments, 1) @ root.T)


def novelty(opinions: Opinions) -> np.ndarray:
    """(N,) how far each view differs from all surer ones: 1 if wholly, and 0 for a repeat."""
    order = np.argsort(np.log(opinions.variances).sum(axis=1), kind="stable")
    joints, weights = opinions.joints[order], np.ones(len(order))
    for place, row in enumerate(order):
        squares = np.square(joints[:place] - joints[place]).sum(axis=2).mean(axis=1)
        weights[row] = np.prod(1 - np.exp(-squares / _ALIKE_M**2))
    return weights


def fit_correction(
    groups: Sequence[Opinions],
    true_betas: np.ndarray,
    people: int,
    prior_variance: float,
    causes: Causes | None = None,
) -> Correction:
    """From groups of eight images of `people` unseen people, and each group's true betas."""
    stacked = [np.array(values) for values in zip(*groups, strict=True) if values[0] is not None]
    by_size = []
    for size in GROUP_SIZES:
        parts = Opinions(*(values.reshape(-1, size, *values.shape[2:]) for values in stacked))
        weights = np.array([novelty(parts.only(row)) for row in range(len(parts.betas))])
        by_size.append((parts, weights, true_betas.repeat(len(weights) // len(groups), axis=0)))

    def squared_errors(share: float) -> np.ndarray:
        means = [(_pool(p, w, prior_variance, np.array(share))[0], t) for p, w, t in by_size]
        return sum(np.square(m - truth[:, : m.shape[1]]).mean(axis=0) for m, truth in means)  # type: ignore[return-value]

    shared = [] if causes else _SHARES[np.argmin(list(map(squared_errors, _SHARES)), 0)].tolist()
    views = np.maximum.accumulate([weights.sum(axis=1).mean() for _, weights, _ in by_size])
    fitted = Correction(
        CORRECTION_VERSION, people, prior_variance, shared, views.tolist(), [], causes
    )
    for parts, weights, truth in by_size:
        betas, root = _corrected(parts, weights, fitted, truth.shape[1])
        errors = np.linalg.solve(root, (truth - betas)[..., None])[..., 0]
        seen = errors.T @ errors / len(errors)
        doubt = _PEOPLE_OF_PRIOR / (people + _PEOPLE_OF_PRIOR)
        moments = (1 - doubt) * seen + doubt * np.diag(seen.diagonal().clip(1))
        fitted.moments.append(moments.round(6).tolist())
    return fitted


def _corrected(
    opinions: Opinions, weights: np.ndarray, correction: Correction, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The means of `count` betas, and the lower triangular root of their claimed covariance."""
    prior = correction.prior_variance
    if (causes := correction.causes) is not None:
        assert opinions.readings is not None and opinions.precisions is not None
        each = opinions.readings, weights[..., None] * opinions.precisions
        loadings, every = torch.tensor(causes.loadings).double(), torch.eye(count).double()
        found = explained(*pooled(*map(torch.from_numpy, each)), loadings, every)
        root = torch.linalg.cholesky(every - found[1].mT @ found[1]).numpy()
        return causes.mean_betas + prior**0.5 * found[0].numpy(), prior**0.5 * root
    means, variances = _pool(opinions, weights, prior, np.array(correction.shared))
    # The betas that no network predicts keep their prior.
    ends = [(0, 0)] * (means.ndim - 1) + [(0, count - means.shape[-1])]
    deviations = np.sqrt(np.pad(variances, ends, constant_values=prior))
    return np.pad(means, ends), deviations[..., None] * np.eye(count)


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
