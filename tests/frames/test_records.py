"""A list of dicts as new data gives what the frame of the same rows gives."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import tidyuq as tq

RANDOM = np.random.default_rng(1)
DATA = pd.DataFrame(
    {
        "y": RANDOM.normal(size=60),
        "x": RANDOM.random(60) + 1,
        "g": RANDOM.choice(["a", "b", "c"], 60),
        "code": RANDOM.integers(3, size=60),
        "flag": RANDOM.random(60) < 0.5,
        "day": pd.date_range("2024-01-01", periods=60),
    }
)
FORMULA = "y ~ log(x) * g + factor(code) + flag + day + I(g == 'a'):x"
ENCODED = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough"), Ridge()
)


@pytest.mark.parametrize(
    "model", [tq.workflow(FORMULA, Ridge()), tq.workflow(tq.variables("y", ["x", "g"]), ENCODED)]
)
@pytest.mark.parametrize("count", [1, 5])
def test_dicts_give_what_a_frame_gives(frame, model, count):
    fit = tq.add_intervals(model, level=0.8).fit(frame(DATA), seed=1)
    new = frame(DATA.head(count))
    rows = new.to_dicts() if isinstance(new, pl.DataFrame) else new.to_dict("records")
    found, expected = fit.augment(rows), fit.augment(new)
    assert type(found) is type(new)
    assert list(found.columns) == list(expected.columns)
    np.testing.assert_allclose(np.asarray(fit.predict(rows)), np.asarray(fit.predict(new)))


def test_values_as_json_and_databases_bring_them():
    fit = tq.workflow("y ~ x + factor(code) + day", Ridge()).fit(DATA)
    clean = fit.predict(
        pd.DataFrame({"x": [1.5], "code": [1], "day": [pd.Timestamp("2024-01-05")]})
    )
    for x, code in [(Decimal("1.5"), "1"), ("1.5", 1.0), (np.float32(1.5), np.int64(1))]:
        found = fit.predict([{"code": code, "day": date(2024, 1, 5), "x": x, "extra": [1]}])
        pd.testing.assert_frame_equal(found, clean)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_gap_gives_a_missing_prediction(gap):
    fit = tq.workflow("y ~ x + g", Ridge()).fit(DATA)
    rows = [{"x": gap, "g": "a"}, {"x": 1, "g": gap}, {"g": "a"}, {"x": 1, "g": "a"}]
    assert fit.predict(rows)[".pred"].isna().tolist() == [True, True, True, False]
    assert fit.predict(rows[1:2])[".pred"].isna().all()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"X": 1, "g": "a"}], 'no column "x"'),
        ([{"x": "0,35", "g": "a"}], "must hold numbers"),
        ([{"x": np.inf, "g": "a"}], "infinite"),
        ({"x": 1, "g": "a"}, "put it in a list"),
        ([], "empty list"),
        ([[1, "a"]], "data frame"),
    ],
)
def test_refusals(rows, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.workflow("y ~ x + g", Ridge()).fit(DATA).predict(rows)


def test_intervals_and_calibrators_take_dicts_too():
    scored = DATA.assign(**{".pred": DATA.x})
    for made in (tq.int_conformal_split(scored, truth="y"), tq.cal_estimate_isotonic(scored, "y")):
        expected = made.augment(pd.DataFrame({".pred": [1.2]}))
        pd.testing.assert_frame_equal(made.augment([{".pred": 1.2}]), expected)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("inputs", ["y ~ x + day", tq.variables("y", ["x", "day"])])
def test_dates_may_come_as_iso_text(frame, inputs, zone):
    data = DATA.assign(day=DATA.day.dt.tz_localize(zone))
    fit = tq.workflow(inputs, LGBMRegressor(min_child_samples=2, verbose=-1)).fit(frame(data))
    rows = [{"x": x, "day": day.isoformat()} for x, day in zip(data.x, data.day, strict=True)]
    expected = fit.predict(frame(data))[".pred"]
    for new in (rows, frame(pd.DataFrame(rows))):
        np.testing.assert_array_equal(fit.predict(new)[".pred"], expected)
    with pytest.raises(tq.TidyuqError, match="held dates.*01/02/2024"):
        fit.predict([{"x": 1, "day": "01/02/2024"}])
