"""A new prediction replaces all columns of the last, and its event survives a file."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.svm import LinearSVC
from support import as_pandas, linear_columns

import tidyuq as tq


@pytest.fixture
def data(frame):
    return frame(linear_columns())


@pytest.fixture
def steps(data):
    line = tq.workflow("y ~ x1", tq.linear_reg()).fit(data)
    odds = tq.workflow("event ~ x1", tq.logistic_reg()).fit(data)
    return {
        "line": line.augment,
        "bounds": tq.int_analytic(line).augment,
        "odds": odds.augment,
        "no": tq.workflow("event ~ x2", tq.logistic_reg(), event="no").fit(data).augment,
        "band": tq.int_analytic(odds, type="conf_int").augment,
        "margin": tq.workflow("event ~ x2", LinearSVC()).fit(data).augment,
        "zone": lambda rows: tq.make_class_pred(odds.augment(rows), buffer=0.1),
        "sets": tq.set_conformal(odds.augment(data), "event").augment,
    }


@pytest.mark.parametrize(
    "chain",
    [
        "odds margin",
        "margin odds",
        "margin band",
        "no odds",
        "no band",
        "band odds",
        "zone no",
        "bounds line",
        "odds bounds",
        "bounds odds",
        "odds sets odds",
        "line line bounds bounds",
    ],
)
def test_the_last_prediction_is_as_if_it_were_the_first(chain, steps, data):
    found = data
    for name in chain.split():
        found = steps[name](found)
    expected = as_pandas(steps[name](data))
    pd.testing.assert_frame_equal(as_pandas(found), expected, check_like=True)


def test_predictors_and_renamed_predictions_stay(frame):
    columns = linear_columns()
    kept = {".level": columns["x1"], ".pred_forest": columns["x2"], ".score": columns["x2"]}
    data = frame({"y": columns["y"], **kept})
    found = tq.workflow(tq.variables("y", [".level"]), tq.linear_reg()).fit(data).augment(data)
    assert list(found.columns) == ["y", *kept, ".pred"]


def test_bounds_for_the_same_probabilities_keep_their_decisions(data):
    fit = tq.workflow("event ~ x1", tq.logistic_reg()).fit(data)
    decided = tq.make_class_pred(fit.augment(data), threshold=0.3, buffer=0.05)
    found = tq.int_analytic(fit, type="conf_int").augment(decided)
    assert list(found[".equivocal"]) == list(decided[".equivocal"])


@pytest.mark.parametrize("levels", [["rare", "common"], ["10", "2"], ["b", "a"]])
@pytest.mark.parametrize("route", ["fit", "resamples", "calibrator"])
def test_the_event_survives_a_csv_file(backend, levels, route):
    random = np.random.default_rng(1)
    x = random.normal(size=300)
    outcome = np.where(x + random.normal(size=300) > 1, *levels)
    if backend == "pandas":
        data = pd.DataFrame({"x": x, "c": pd.Categorical(outcome, levels)})
    else:
        data = pl.DataFrame({"x": x, "c": pl.Series(outcome, dtype=pl.Enum(levels))})
    flow = tq.workflow("c ~ x", tq.logistic_reg())
    if route == "resamples":
        found = tq.collect_predictions(tq.fit_resamples(tq.vfold_cv(data, 3, seed=1), flow))
    else:
        found = flow.fit(data).augment(data)
    if route == "calibrator":
        found = found[[name for name in found.columns if name != ".event"]]
        found = tq.cal_apply(found, tq.cal_estimate_logistic(found, "c"))
    found = as_pandas(found)
    is_event = found["c"].astype(str) == levels[0]
    expected = (found[".pred_class"].astype(str) == levels[0])[is_event].mean()
    read = pd.read_csv(io.StringIO(found.to_csv(index=False)))
    assert tq.sens(read, "c")[".estimate"].iloc[0] == pytest.approx(expected)
