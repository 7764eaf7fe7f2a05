"""Metrics know which values are better."""

import numpy as np
import pandas as pd
import pytest

import tidyuq as tq
from tidyuq.metrics.engine import metrics_of

METRICS = [name for name in tq.__all__ if hasattr(getattr(tq, name), "metrics")]


@pytest.mark.parametrize("name", sorted(set(METRICS) - {"reportable_rate"}))
def test_the_true_model_beats_a_poor_one(name):
    rng = np.random.default_rng(1)
    function = getattr(tq, name)
    (metric,) = metrics_of(function)
    p = rng.uniform(size=2000)
    y = (rng.uniform(size=len(p)) < p) * 1

    def value(guess):
        if metric.reads == "class":
            rows = {".pred_class": (guess > 0.5) * 1}
        else:
            rows = {".pred" if metric.reads == "numeric" else ".pred_1": guess}
        return function(pd.DataFrame({"y": y, **rows}), "y")[".estimate"].item()

    good, poor, missing = metric.as_loss(np.array([value(p), value(p[::-1] ** 1.5), np.nan]))
    assert good < poor < missing


@pytest.mark.parametrize(("better", "best"), [("lower", -3), ("higher", 2), (0, 1)])
def test_a_users_metric_says_which_is_better(better, best):
    (metric,) = metrics_of(tq.new_metric(lambda y, guess: 0.0, "bias", better=better))
    values = np.array([-3.0, 1.0, 2.0])
    assert values[metric.as_loss(values).argmin()] == best


def test_a_metric_that_does_not_say_cannot_rank():
    (metric,) = metrics_of(tq.new_metric(lambda y, guess: 0.0, "bias"))
    with pytest.raises(tq.TidyuqError, match="better="):
        metric.as_loss(np.zeros(2))
    for better in ("max", True):
        with pytest.raises(tq.TidyuqError, match="`better`"):
            tq.new_metric(lambda y, guess: 0.0, "bias", better=better)
