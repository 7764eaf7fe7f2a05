"""Common slips get a message that helps, and no advice that misleads."""

import pandas as pd
import pytest

import tidyuq as tq

ROWS = pd.DataFrame({"y": range(40), "Time": range(40), "annual_income": 1, ".pred": 0})


@pytest.mark.parametrize(
    ("name", "advice"),
    [("Tme", 'mean "Time"'), ("income", 'mean "annual_income"'), ("Outcome", "Choose from")],
)
def test_only_a_near_name_is_offered(name, advice):
    with pytest.raises(tq.TidyuqError, match=advice):
        tq.rmse(ROWS, name)
    with pytest.raises(tq.TidyuqError, match="Choose from"):
        tq.rmse(ROWS[["Time", ".pred"]], "Income")


def test_a_level_that_looks_like_alpha_is_queried():
    intervals = tq.int_conformal_split(ROWS, truth="y")
    with pytest.warns(tq.TidyuqWarning, match="level=0.95"):
        intervals.predict(ROWS, level=0.05)
    assert len(intervals.predict(ROWS, level=[0.05, 0.5])) == 80


@pytest.mark.parametrize("function", [lambda rows: rows["y"].mean(), lambda rows: rows.y, len])
def test_a_function_of_a_frame_is_told_of_analysis(function):
    with pytest.raises(tq.TidyuqError, match="tq.analysis"):
        tq.vfold_cv(ROWS, seed=1).mutate(mean=tq.map("splits", function))


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("rolling_origin", "sliding_window"),
        ("add_model", "tq.workflow"),
        ("bootstrap", "bootstraps"),
    ],
)
def test_a_name_from_r_gets_ours(name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(tq, name)
