from pathlib import Path

import numpy as np
import pytest

from phspd.benchmark.group_shape.combination import (
    CORRECTION_VERSION,
    Causes,
    Correction,
    Opinions,
    Shape,
    combine,
    fit_correction,
)
from phspd.benchmark.group_shape.measurements import measure_shape, sizes_of
from phspd.benchmark.versioned import read_versioned
from phspd.body.loading import load_body

BETAS = 3


def person(rng, shared=0.4):
    """Exact posteriors of eight noisy looks at a shape, whose noise is partly one for all."""
    truth = rng.normal(size=BETAS + 1)
    noise = rng.choice([0.5, 2.0], (8, 1)) * np.ones(BETAS)
    errors = shared**0.5 * rng.normal(size=BETAS) + (1 - shared) ** 0.5 * rng.normal(
        size=(8, BETAS)
    )
    variances = 1 / (1 + 1 / noise**2)
    means = variances * (truth[:BETAS] + noise * errors) / noise**2
    return Opinions(means, variances, rng.normal(size=(8, 24, 3))), truth


@pytest.fixture(scope="module")
def correction():
    rng = np.random.default_rng(0)
    groups, truth = zip(*(person(rng) for _ in range(400)), strict=True)
    return fit_correction(groups, np.array(truth), 400, 1.0)


def outcomes(rule, rows, correction):
    """The RMSE, and how often the 90% interval holds."""
    rng, errors, deviations = np.random.default_rng(1), [], []
    for opinions, truth in (person(rng) for _ in range(300)):
        betas, covariance = combine(opinions.only(rows), rule, correction)
        errors.append(np.abs(betas[:BETAS] - truth[:BETAS]))
        deviations.append(
            np.zeros(BETAS) if covariance is None else covariance.diagonal()[:BETAS] ** 0.5
        )
    return np.sqrt(np.square(errors).mean()), np.mean(errors < 1.645 * np.array(deviations))


def test_the_product_is_that_of_the_densities():
    opinions = Opinions(np.array([[0.5], [-1.0]]), np.array([[0.2], [0.9]]), np.zeros((2, 24, 3)))
    x = np.linspace(-6, 6, 4001)
    density = np.exp(-0.5 * (x - opinions.betas) ** 2 / opinions.variances).prod(axis=0)
    mean = np.average(x, weights=density)
    betas, covariance = combine(opinions, "product")
    assert betas[0] == pytest.approx(mean)
    assert covariance[0, 0] == pytest.approx(np.average((x - mean) ** 2, weights=density))


def test_with_independent_errors_the_correction_is_bayes_rule():
    looks, noise = np.array([[1.0], [0.2], [2.0]]), np.array([[0.5], [1.0], [3.0]])
    variances = 1 / (1 / 4 + 1 / noise)
    joints = np.random.default_rng(0).normal(size=(3, 24, 3))
    opinions = Opinions(variances * looks / noise, variances, joints)
    betas, covariance = combine(opinions, "corrected", Correction(1, 0, 4.0, [0.0], [1], [[[1.0]]]))
    expected = 1 / (1 / 4 + (1 / noise).sum())
    assert covariance[0, 0] == pytest.approx(expected)
    assert betas[0] == pytest.approx(expected * (looks / noise).sum())


@pytest.mark.parametrize("rows", [[0], [0, 1], [0, 1, 2], [0, 1, 2, 3], list(range(8)), [0] * 8])
def test_corrected_intervals_hold_at_every_size(correction, rows):
    assert 0.85 < outcomes("corrected", rows, correction)[1] < 0.95


def test_weighing_beats_the_mean_and_the_product_is_too_sure(correction):
    found = {r: outcomes(r, list(range(8)), correction) for r in ("mean", "product", "corrected")}
    assert found["corrected"][0] < found["product"][0] < found["mean"][0]
    assert found["product"][1] < 0.8


def test_repeats_and_order_change_nothing(correction):
    opinions, _ = person(np.random.default_rng(2))
    once, again = (
        combine(opinions.only(rows), "corrected", correction) for rows in ([0, 1], [1, 0, 0, 1, 0])
    )
    np.testing.assert_allclose(once.betas, again.betas)
    np.testing.assert_allclose(once.covariance, again.covariance)


def test_readings_combine_as_bayes_rule_does_with_errors_that_all_images_share():
    rng = np.random.default_rng(0)
    loadings, mean, spread = rng.normal(size=(4, BETAS + 2)), rng.normal(size=BETAS), 1.5
    readings, precisions = rng.normal(size=(5, 4)), rng.lognormal(size=(5, 4))
    joints, unused = rng.normal(size=(5, 24, 3)), np.ones((5, BETAS))
    opinions = Opinions(unused, unused, joints, readings, precisions).only([0, 1, 2, 3, 4, 2])
    causes = Causes(mean.tolist(), loadings.tolist())
    correction = Correction(1, 0, spread**2, [], [1], [np.eye(BETAS).tolist()], causes)
    betas, covariance = combine(opinions, "corrected", correction)

    design, weights = np.tile(loadings, (5, 1)), precisions.ravel()
    expected = np.linalg.inv(np.eye(BETAS + 2) + design.T * weights @ design)
    means = expected @ design.T @ (weights * readings.ravel())
    np.testing.assert_allclose(betas, mean + spread * means[:BETAS], atol=1e-6)
    np.testing.assert_allclose(covariance, spread**2 * expected[:BETAS, :BETAS], atol=1e-6)


def test_a_known_height_narrows_intervals_that_still_hold():
    body, rng = load_body(), np.random.default_rng(0)
    prior, inside = Shape(np.zeros(10), 0.5 * np.eye(10)), []
    free = measure_shape(body, prior)
    for betas in rng.multivariate_normal(*prior, 120):
        truth = sizes_of(body, betas)
        told = measure_shape(body, prior, height=truth[-1])
        inside.append([(np.abs(m.metres - truth) < m.margins)[:-1] for m in (free, told)])
    assert (told.margins < free.margins).all()
    assert sizes_of(body, told.shape.betas)[-1] == pytest.approx(truth[-1], abs=0.005)
    np.testing.assert_allclose(np.mean(inside, axis=(0, 2)), 0.9, atol=0.05)


def test_the_first_stored_correction_still_opens():
    path = Path(__file__).parents[2] / "stored" / "correction_v1.json"
    stored = read_versioned(path, Correction, CORRECTION_VERSION)
    opinions, _ = person(np.random.default_rng(0))
    betas, covariance = combine(opinions.only([0]), "corrected", stored)
    np.testing.assert_allclose(betas, [*opinions.betas[0], 0])
    np.testing.assert_allclose(covariance.diagonal(), [*opinions.variances[0], 1], rtol=0.2)
