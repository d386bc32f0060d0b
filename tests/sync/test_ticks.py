import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phspd.sync.ticks import TRIGGER_LATENESS, NearestPicker, aligned_start


@given(st.lists(st.floats(-0.3, 1), unique=True).map(sorted), st.sampled_from([5, 15, 29.97]))
def test_each_tick_gets_its_nearest_frame_and_none_is_repeated(times, fps):
    picker = NearestPicker(fps)
    chosen = [pair for time in times for pair in picker.offer(time, time)] + picker.settle(9)
    ticks = {math.floor(time * fps + 0.5) for time in times}
    assert [tick for tick, _ in chosen] == sorted(tick for tick in ticks if tick >= 0)
    assert len({time for _, time in chosen}) == len(chosen)
    for tick, time in chosen:
        assert abs(time - tick / fps) <= min(abs(t - tick / fps) for t in times) + 1e-12


def test_a_frame_is_released_as_soon_as_no_later_one_can_be_nearer():
    picker = NearestPicker(10)
    assert picker.offer(0.09, "early") == []
    assert picker.offer(0.12, "late") == [(1, "early")]
    assert picker.offer(0.101, "out of order") == []


def test_a_late_shot_serves_the_tick_that_it_was_fired_for():
    picker = NearestPicker(10, TRIGGER_LATENESS)
    assert picker.offer(0.17, "late") + picker.offer(0.201, "next") == [(1, "late"), (2, "next")]


def test_ticks_start_amid_the_cameras_exposures():
    exposures = np.array([3.030, 3.035, 7.040])  # within 10 ms of each other, across a period's end
    start = aligned_start(100.0, 15, [(time, 1 / 30) for time in exposures])
    offsets = (exposures - start + 1 / 60) % (1 / 30) - 1 / 60
    assert start >= 100
    assert offsets == pytest.approx([-0.005, 0, 0.005], abs=2e-4)
