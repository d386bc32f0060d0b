import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phspd.sync.clock import ClockEstimator, ClockFit, DeviceClock, SkewedClock

NODE = SkewedClock(offset_s=86_400.0, drift_ppm=400)


def estimate(out, back):
    """From round trips 20 ms apart with these delays; the error and the fit at their end."""
    estimator, sent = ClockEstimator(), 1000 + 0.02 * np.arange(len(out))
    for start, there, home in zip(sent, out, back, strict=True):
        estimator.add(NODE.at(start + there), start + there + home, start)
    fit = estimator.fit()
    return abs(fit.to_target(NODE.at(sent[-1])) - sent[-1]), fit


@pytest.mark.parametrize("seed", range(5))
def test_offset_and_drift_survive_a_jittery_link(seed):
    error, fit = estimate(*np.random.default_rng(seed).normal(0.005, 0.002, (2, 1000)).clip(0))
    assert error < min(0.0006, fit.uncertainty)
    assert fit.drift == pytest.approx(-400e-6, abs=60e-6)


def test_a_link_congested_one_way_does_not_bend_the_estimate():
    out, back = 1e-4 + np.random.default_rng(0).exponential(5e-5, (2, 1000))
    back[500:] += 0.02
    error, fit = estimate(out, back)
    assert error < 50e-6
    assert fit.uncertainty_at(fit.origin + 10) > fit.uncertainty


def test_the_uncertainty_covers_an_asymmetry_that_cannot_be_seen():
    error, fit = estimate(np.full(100, 0.004), np.full(100, 0.001))
    assert 0.001 < error <= fit.uncertainty


def test_a_device_clock_is_found_from_late_arrivals_and_again_after_a_reset():
    rng, clock = np.random.default_rng(0), DeviceClock()
    for device in (SkewedClock(500.0, -400), SkewedClock(-1000.0, 300), SkewedClock(7000.0, 0)):
        for exposed in 1000 + np.arange(300) / 30:
            late = rng.exponential(0.003) + (0.4 if rng.random() < 0.05 else 0)
            fit = clock.add(device.at(exposed), exposed + late)
        assert fit.to_target(device.at(exposed)) == pytest.approx(exposed, abs=0.001)


@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6), st.floats(-1e-3, 1e-3))
def test_a_fit_maps_both_ways(time, offset, drift):
    fit = ClockFit(origin=123.0, offset=offset, drift=drift)
    assert fit.to_source(fit.to_target(time)) == pytest.approx(time, abs=1e-8)
