"""The search over all thresholds."""

import numpy as np
import pandas as pd
import pytest

import tidyuq as tq
from tidyuq.decisions.cuts import best_threshold, cost_metric


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_best_threshold_is_that_of_brute_force(weights):
    random = np.random.default_rng(1)
    p, w = random.random(200).round(2), random.random(200) if weights else np.ones(200)
    y = random.random(200) < p
    rows = tq.Predictions.read(
        pd.DataFrame({"y": y * 1, ".pred_1": p, "w": w}), "y", weights=weights
    )

    def cost(cut):
        return w @ np.where(y, 4 * (p < cut), p >= cut)

    found = best_threshold(rows, cost_metric({"fn": 4, "fp": 1}))
    assert cost(found) == pytest.approx(min(map(cost, [*p, 2])))
    assert found not in p
