"""Outcomes on a grid, where a bound is itself an outcome and rounding must not move it."""

import numpy as np
import pandas as pd
import pytest
from support import values

import tidyuq as tq
from tidyuq.intervals.bounds import snapped


def ratings(seed, unit):
    random = np.random.default_rng(seed)
    return pd.DataFrame({"y": random.choice([1, 2, 3, 9], 101, p=[0.3, 0.3, 0.1, 0.3]) / unit})


def from_columns(train, cal, flow):
    return tq.int_conformal_quantile(cal, truth="y", lower=".pred", upper=".pred", level=0.9)


BUILDERS = {
    "split": lambda train, cal, flow: tq.int_conformal_split(cal, flow.fit(train)),
    "signed": lambda train, cal, flow: tq.int_conformal_split(cal, flow.fit(train), score="signed"),
    "quantile": from_columns,
    "cv": lambda train, cal, flow: tq.int_conformal_cv(
        tq.fit_resamples(tq.vfold_cv(train, seed=1), flow)
    ),
    "full": lambda train, cal, flow: tq.int_conformal_full(train, flow),
}


@pytest.mark.parametrize("method", BUILDERS)
@pytest.mark.parametrize(("left", "unit"), [("y", 10), ("log(y)", 1), ("sqrt(y)", 1e6)])
def test_a_bound_that_stands_for_an_outcome_holds_it(frame, method, left, unit):
    flow = tq.workflow(f"{left} ~ 1", tq.linear_reg())
    for seed in range(8):
        train = ratings(seed, unit)
        cal = flow.fit(train).augment(ratings(seed + 100, unit))
        rows = BUILDERS[method](frame(train), frame(cal), flow).augment(frame(cal), level=0.9)
        assert values(tq.int_metrics(rows, "y"), "coverage") == 1


def test_adaptive_bounds_hold_the_outcomes_that_they_stand_for():
    for centre in np.linspace(0.51, 0.89, 12):
        days = ratings(1, 10).assign(**{".pred": centre})
        rows = tq.int_conformal_adaptive(days, "y", level=0.9, rate=0, memory=None)[40:]
        assert (rows[".pred_lower"] == 0.1).all()


def test_only_rounding_is_undone_and_it_is_that_of_the_prediction():
    centres = np.array([1e6 + 0.3, 1.0, 1.0])
    bounds = np.array([centres[0] - (centres[0] - 0.1), 0.1 + 1e-11, -np.inf])
    assert bounds[0] != 0.1
    assert snapped(bounds, centres).tolist() == [0.1, 0.1 + 1e-11, -np.inf]
