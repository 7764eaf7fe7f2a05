"""Exact zeros and ones, and scores too close to tell apart."""

import numpy as np
import pytest
from calibration_support import isotonic_peer, pred_columns, pred_matrix, predictions
from numpy.testing import assert_allclose
from support import values

import tidyuq as tq
from tidyuq._linear.clipping import Ends


def test_each_weight_vector_has_the_margins_of_its_own_rows():
    expected = {
        (1, 1, 1, 1, 1): (0.125, 0.0625),
        (1, 0, 1, 1, 1): (0.25, 0.0625),
        (1, 1, 1, 0, 1): (0.125, 0.25),
        (0, 1, 1, 1, 1): (1e-16, 0.0625),
        (1, 1, 1, 1, 0): (0.125, 1e-16),
        (1, 0, 0, 0, 1): (0.25, 0.25),
    }
    shuffled = [3, 0, 4, 2, 1]
    ends = Ends.of(np.array([0, 0.25, 0.5, 0.875, 1])[shuffled])
    found = ends.limits(np.array(list(expected), float)[:, shuffled])
    assert {pair: list(at) for pair, at in found.items()} == {
        pair: [at] for at, pair in enumerate(expected.values())
    }


@pytest.mark.parametrize("estimate", [tq.cal_estimate_temperature, tq.cal_estimate_multinomial])
def test_a_zero_among_several_classes_is_half_the_least_other_score(estimate, frame):
    task = "several classes"
    data, columns = predictions(task), pred_columns(task)
    data[columns] = 0.001 + 0.997 * data[columns]
    least = data[columns][1:].min(axis=None)
    results = []
    for first in (0, least / 2):
        data.loc[0, columns] = [first, 0.5, 0.5]
        results.append(pred_matrix(estimate(frame(data), "y").predict(frame(data)), task))
    assert_allclose(*results, atol=1e-9)


def test_a_chain_of_near_ties_is_pooled_as_scikit_learn_pools_it(frame):
    p = np.r_[0.01, 0.5 + 6.7e-16 * np.arange(8), 0.9]
    y = np.array([0, 1, 0, 0, 0, 1, 0, 1, 1, 1])
    data = frame({"y": y, ".pred_1": p})
    ours = values(tq.cal_estimate_isotonic(data, "y").predict(data), ".pred_1")
    assert_allclose(ours, isotonic_peer(p, y, p), atol=1e-12)
