"""Bounds that a frame already has when a calibrator is applied to it."""

import numpy as np
import pytest
from calibration_support import isotonic_peer
from numpy.testing import assert_allclose, assert_array_equal
from support import values

import tidyuq as tq

RANDOM = np.random.default_rng(0)
P = RANDOM.uniform(0.1, 0.9, 300)
ROWS = {"y": (RANDOM.random(300) < P**2).astype(int), ".pred_1": P, ".pred_0": 1 - P}
ENDS = {
    1: {".pred_1_lower": P - 0.1, ".pred_1_upper": P + 0.05},
    0: {".pred_0_lower": 0.95 - P, ".pred_0_upper": 1.1 - P},
}


@pytest.mark.parametrize("bounded", [[1], [0], [0, 1]])
def test_bounds_on_a_probability_go_through_the_map(bounded, frame):
    data = frame(ROWS | {name: end for one in bounded for name, end in ENDS[one].items()})
    found = tq.cal_apply(data, tq.cal_estimate_isotonic(frame(ROWS), "y"))
    lower, upper = (isotonic_peer(P, ROWS["y"], end) for end in (P - 0.1, P + 0.05))
    for one in bounded:
        expected = [lower, upper] if one else [1 - upper, 1 - lower]
        assert_allclose([values(found, name) for name in ENDS[one]], expected, atol=1e-9)
    assert list(found.columns) == list(data.columns)


def test_a_falling_map_turns_the_bounds_round(frame):
    with pytest.warns(tq.TidyuqWarning, match="Scores fall"):
        calibrator = tq.cal_estimate_logistic(frame(ROWS | {"y": 1 - ROWS["y"]}), "y")
    found = calibrator.augment(frame(ROWS | ENDS[1]))
    at_upper = calibrator.predict(frame({".pred_1": P + 0.05}))
    assert_allclose(values(found, ".pred_1_lower"), values(at_upper, ".pred_1"))


def test_prediction_intervals_go_with_the_prediction_that_is_replaced(frame):
    bounds = {".pred_lower": P - 1, ".pred_upper": P + 1, ".level": np.full(300, 0.9)}
    data = frame({"y": P / 2, ".pred": P, **bounds})
    assert list(tq.cal_apply(data, tq.cal_estimate_linear(data, "y")).columns) == ["y", ".pred"]
    same = tq.cal_apply(data, tq.cal_estimate_none(data, "y"))
    assert_array_equal(values(same, ".pred_lower"), P - 1)


def test_a_calibrator_with_bounds_of_its_own_replaces_the_last(frame):
    calibrator = tq.cal_estimate_venn_abers(frame(ROWS), "y")
    found = calibrator.augment(frame(ROWS | ENDS[1] | {".level": np.full(300, 0.9)}))
    fresh = calibrator.augment(frame(ROWS))
    assert set(found.columns) == set(fresh.columns)
    assert_array_equal(values(found, ".pred_1_lower"), values(fresh, ".pred_1_lower"))
