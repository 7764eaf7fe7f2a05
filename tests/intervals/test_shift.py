"""Likelihood ratios together with the other options of split conformal."""

import numpy as np
import pandas as pd
import pytest
from support import values

import tidyuq as tq


def rows(n, seed):
    random = np.random.default_rng(seed)
    y = random.normal(size=n)
    return pd.DataFrame({"y": y, ".pred": 0.0, "w": np.exp(y), "g": random.choice(["a", "b"], n)})


CAL, NEW = rows(200, 1), rows(12, 2)


def weighted_bound(scores, weights, own, level):
    """The least score that, with those below it, holds `level` of the weight."""
    enough = [
        one for one in scores if weights[scores <= one].sum() >= level * (weights.sum() + own)
    ]
    return min(enough, default=np.inf)


def predicted(cal, new, **options):
    intervals = tq.int_conformal_split(cal, truth="y", likelihood_ratio="w", **options)
    return intervals.predict(new, level=0.6)


def test_each_side_of_each_group_is_weighted_and_an_unseen_group_pools_the_weights(frame):
    new = NEW.assign(g=["c", *NEW["g"][1:]])
    found = predicted(frame(CAL), frame(new), score="signed", by="g", small_groups="pool")
    for name, sign in {".pred_lower": -1, ".pred_upper": 1}.items():
        parts = [CAL if group == "c" else CAL[CAL["g"] == group] for group in new["g"]]
        expected = [
            sign * weighted_bound(sign * part["y"].to_numpy(), part["w"].to_numpy(), own, 0.8)
            for part, own in zip(parts, new["w"], strict=True)
        ]
        np.testing.assert_array_equal(values(found, name), expected)


def test_a_row_with_no_ratio_is_left_out(frame):
    with pytest.warns(tq.TidyuqWarning, match='1 row of 200.*"w"'):
        found = predicted(frame(CAL.assign(w=CAL["w"].mask(CAL.index == 0))), frame(NEW))
    np.testing.assert_array_equal(found[".pred_upper"], predicted(CAL[1:], NEW)[".pred_upper"])


def test_calibration_rows_without_weight_bound_nothing(frame):
    with pytest.warns(tq.TidyuqWarning, match="infinite in 12 rows"):
        assert np.isinf(values(predicted(frame(CAL.assign(w=0)), frame(NEW)), ".pred_upper")).all()
