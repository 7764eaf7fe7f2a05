import numpy as np
import pandas as pd
import pytest
from support import linear_columns, values

import tidyuq as tq

DATA = pd.DataFrame(linear_columns()).assign(
    date=pd.date_range("2007-12-20", periods=60, freq="12h")
)


def fitted(right, data):
    return tq.workflow(f"y ~ {right}", tq.linear_reg()).fit(data)


def group_means(marked):
    return DATA["y"].groupby(marked).transform("mean")


@pytest.mark.parametrize("right", ["date + x1", "scale(date) + g:x1", "g:date + I(x1^2)"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"date": DATA["date"].astype("int64")}, '"date" held dates.*convert it to what it was'),
        ({"date": DATA["date"].dt.strftime("%d/%m/%Y")}, '"date" held dates.*2008'),
        ({"x1": DATA["date"]}, '"x1" held no dates'),
    ],
)
def test_dates_and_numbers_cannot_change_places(frame, right, change, message):
    with pytest.raises(tq.TidyuqError, match=message):
        fitted(right, frame(DATA)).predict(frame(DATA.assign(**change)))


@pytest.mark.parametrize("right", ["date", 'I(date > "2008-01-01")'])
@pytest.mark.parametrize("gap", [None, np.nan, pd.NaT])
def test_dates_that_are_all_missing_may_have_any_dtype(frame, right, gap):
    fit = fitted(right, frame(DATA))
    assert np.isnan(values(fit.predict(frame({"date": [gap, gap]})), ".pred")).all()
    assert len(fit.predict(frame({"date": []}))) == 0


@pytest.mark.parametrize(
    "test",
    [
        'date > "2008-01-01"',
        'date >= "2008-01-01"',
        '"2008-01-01 12:00" > date',
        'date == "2008-01-01"',
        '"b" != g',
    ],
)
def test_a_column_is_compared_with_text(frame, test):
    left, sign, right = test.replace(" 12", "T12").split()
    sides = [DATA.get(side, side.strip('"')) for side in (left, right)]
    compare = {">": lambda a, b: a > b, ">=": lambda a, b: a >= b}.get(sign, lambda a, b: a == b)
    found = fitted(f"I({test})", frame(DATA)).predict(frame(DATA))
    np.testing.assert_allclose(values(found, ".pred"), group_means(compare(*sides)))


def test_times_with_a_zone_are_compared_with_text_that_has_one(frame):
    zoned = frame(DATA.assign(date=DATA["date"].dt.tz_localize("Asia/Tokyo")))
    found = fitted('I(date >= "2008-01-01T00:00+09:00")', zoned).predict(zoned)
    np.testing.assert_allclose(values(found, ".pred"), group_means(DATA["date"] >= "2008-01-01"))
    with pytest.raises(tq.TidyuqError, match="time zone"):
        fitted('I(date >= "2008-01-01")', zoned)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ('I(g == "B")', '"B", which is not a level of "g"'),
        ('x1:ifelse(x2 > 0 & g != "c ", 1, 2)', '"c ", which is not a level'),
        ('I(date > "1/2/2008")', "2008-01-31"),
        ('I(g > "a")', "Convert"),
    ],
)
def test_text_that_a_column_cannot_be_compared_with_is_refused(frame, right, message):
    with pytest.raises(tq.TidyuqError, match=message):
        fitted(right, frame(DATA))


def test_a_compared_level_may_be_absent_from_some_rows_or_only_declared(frame):
    fit = fitted('I(g == "b")', frame(DATA))
    expected = DATA["y"][DATA["g"] != "b"].mean()
    np.testing.assert_allclose(values(fit.predict(frame({"g": ["a"]})), ".pred"), expected)
    declared = frame(DATA.assign(g=pd.Categorical(DATA["g"], list("abcd"))))
    found = fitted('I(g == "d")', declared).predict(declared)
    np.testing.assert_allclose(values(found, ".pred"), DATA["y"].mean())


def test_a_column_without_a_name_is_quoted_by_empty_backticks(frame):
    data = frame(DATA[["y", "x1"]].assign(**{"": np.arange(60)}))
    assert list(tq.tidy(fitted(". - ``", data))["term"]) == ["(Intercept)", "x1"]
    slope = values(tq.tidy(fitted("``", data)), "estimate")[1]
    assert slope == pytest.approx(np.polyfit(np.arange(60), DATA["y"], 1)[0])


def test_validation_takes_a_compared_level_that_some_splits_lack(frame):
    data = frame(DATA.assign(g=["rare", *DATA["g"][1:]]))
    flow = tq.workflow('y ~ x1 + I(g == "rare")', tq.linear_reg())
    result = tq.int_validate(tq.vfold_cv(data, 3, seed=1), flow, methods="split", level=0.8)
    assert len(tq.collect_metrics(result))


def test_a_compared_level_that_the_table_lacks_gives_a_warning(frame):
    with pytest.warns(tq.TidyuqWarning, match='"rare", which is not a level of "g"'):
        fit = fitted('x1 + I(g == "rare")', frame(DATA))
    expected = np.polyval(np.polyfit(DATA["x1"], DATA["y"], 1), DATA["x1"])
    np.testing.assert_allclose(values(fit.predict(frame(DATA)), ".pred"), expected)


@pytest.mark.parametrize("text", ["New york", "NewYork", "New York "])
def test_a_compared_level_that_is_off_by_case_or_spaces_is_refused(frame, text):
    data = frame(DATA.assign(g=DATA["g"].replace("a", "New York")))
    with pytest.raises(tq.TidyuqError, match='Write "New York"'):
        fitted(f'I(g == "{text}")', data)
