"""`augment` says when it leaves columns of an earlier prediction behind."""

import pytest
from sklearn.svm import LinearSVC
from support import linear_columns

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
    ("chain", "left"),
    [
        ("odds margin", '".pred_no", ".pred_yes"'),
        ("margin odds", '".score", ".event"'),
        ("margin band", '".score"'),
        ("no odds", '".event"'),
        ("zone no", '".equivocal"'),
        ("bounds line", '".pred_lower", ".pred_upper", ".level"'),
        ("odds sets odds", '".pred_set", ".set_size", ".level"'),
    ],
)
def test_leftovers_are_named_once_and_kept(chain, left, steps, data):
    *earlier, last = chain.split()
    for name in earlier:
        data = steps[name](data)
    with pytest.warns(tq.TidyuqWarning, match=f"column {left} is left as it was") as caught:
        result = steps[last](data)
    assert len(caught) == 1
    assert set(data.columns) <= set(result.columns)


@pytest.mark.parametrize(
    "chain", ["line line bounds bounds", "odds odds band band sets sets", "margin margin", "no no"]
)
def test_repeating_or_adding_intervals_is_silent(chain, steps, data):
    for name in chain.split():
        data = steps[name](data)


def test_predictors_and_renamed_predictions_are_no_leftovers(frame):
    columns = linear_columns()
    data = frame({"y": columns["y"], ".score": columns["x1"], ".pred_forest": columns["x2"]})
    tq.workflow(tq.variables("y", [".score"]), tq.linear_reg()).fit(data).augment(data)


def test_the_decisions_of_the_same_fit_are_no_leftovers(frame):
    data = frame(linear_columns())
    fit = tq.workflow("event ~ x1", tq.logistic_reg()).fit(data)
    decided = tq.make_class_pred(fit.augment(data), threshold=0.3, buffer=0.05)
    found = tq.int_analytic(fit, type="conf_int").augment(decided)
    assert list(found[".equivocal"]) == list(decided[".equivocal"])
