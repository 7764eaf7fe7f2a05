"""Schemes for time series, against their definitions worked out by brute force."""

import math
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import tidyuq as tq


def pairs(table):
    return [(sorted(split.in_id), sorted(split.out_id)) for split in table["splits"]]


def by_definition(clock, lookback=0, assess_start=1, assess_stop=1, complete=True, step=1, skip=0):
    """The windows around each distinct value of `clock`, as rsample defines them."""
    clock = np.asarray(clock)
    origins = [
        origin
        for origin in np.unique(clock)
        if origin + assess_stop <= clock.max()
        and (not complete or lookback == math.inf or origin - lookback >= clock.min())
    ]
    spans = [(-lookback, 0), (assess_start, assess_stop)]
    windows = [
        tuple(
            list(np.flatnonzero((clock >= at + low) & (clock <= at + high))) for low, high in spans
        )
        for at in origins[skip::step]
    ]
    return [window for window in windows if window[1]]


SETTINGS = [
    {"lookback": 0},
    {"lookback": 3},
    {"lookback": 3, "complete": False},
    {"lookback": math.inf, "assess_stop": 3},
    {"lookback": 2, "assess_start": 2, "assess_stop": 4, "step": 3, "skip": 2},
]
DAYS = np.random.default_rng(0).integers(0, 40, 50)


@pytest.mark.parametrize("settings", SETTINGS)
def test_windows_count_rows_or_distinct_times(frame, settings):
    data = frame({"day": DAYS})
    assert pairs(tq.sliding_window(data, **settings)) == by_definition(range(50), **settings)
    ranks = np.unique(DAYS, return_inverse=True)[1]
    assert pairs(tq.sliding_window(data, index="day", **settings)) == by_definition(
        ranks, **settings
    )


@pytest.mark.parametrize("settings", SETTINGS)
def test_index_windows_span_equal_times_in_any_dtype(frame, settings):
    stamps = pd.Timestamp("2021-03-10") + pd.to_timedelta(DAYS, "D")
    # Clocks go forward on 28 March, which makes that day 23 hours long.
    for index in (
        DAYS,
        stamps,
        stamps.date,
        stamps.tz_localize("Europe/Berlin"),
        stamps - stamps[0],
    ):
        found = tq.sliding_index(frame({"t": index}), "t", **settings)
        assert pairs(found) == by_definition(DAYS, **settings)


def test_fractional_lengths_lose_no_row_to_rounding(frame):
    expected = by_definition(range(200), lookback=7, assess_start=2, assess_stop=3)
    hours = frame({"t": pd.date_range("2021-10-28", periods=200, freq="h", tz="Europe/Berlin")})
    tenths = frame({"t": np.arange(200) * 0.1})
    for data, unit in [(hours, timedelta(hours=1)), (hours, np.timedelta64(1, "h")), (tenths, 0.1)]:
        spans = {"lookback": 7 * unit, "assess_start": 2 * unit, "assess_stop": 3 * unit}
        assert pairs(tq.sliding_index(data, "t", **spans)) == expected


def test_single_precision_times_give_the_same_windows(frame):
    tenths = frame({"t": (np.arange(40) / 10).astype(np.float32)})
    found = tq.sliding_index(tenths, "t", lookback=0.3, assess_stop=0.2)
    assert pairs(found) == by_definition(range(40), lookback=3, assess_stop=2)


def test_by_default_assessment_starts_right_after_the_origin(frame):
    hours = frame({"t": pd.date_range("2021-01-01", periods=60, freq="h")})
    assert pairs(tq.sliding_index(hours, "t", lookback=0)) == by_definition(
        range(60), assess_stop=24
    )


def test_a_growing_window_is_scikit_learns_time_series_split(frame):
    data = frame({"x": np.arange(20)})
    ours = tq.sliding_window(data, lookback=math.inf, assess_stop=5, step=5, skip=4)
    assert pairs(ours) == [(list(a), list(b)) for a, b in TimeSeriesSplit(3).split(np.arange(20))]
    assert ours["id"] == ["Slice1", "Slice2", "Slice3"]


def test_an_infinite_stop_assesses_all_that_follows(frame):
    found = tq.sliding_window(frame({"x": [5, 6, 7]}), assess_stop=math.inf, lookback=0)
    assert pairs(found) == [([0], [1, 2]), ([1], [2])]


PERIODS = [("year", "Y"), ("quarter", "Q"), ("month", "M"), ("week", "W"), ("day", "D")]
PERIODS += [("hour", "h"), ("minute", "min"), ("second", "s")]


@pytest.mark.parametrize(("period", "code"), PERIODS)
def test_periods_are_those_of_pandas(frame, period, code):
    span = pd.period_range("1969-12-29", periods=15, freq=code)
    shares = np.random.default_rng(0).random(60)
    stamps = (span[0].start_time + (span[-1].end_time - span[0].start_time) * shares).astype(
        "M8[us]"
    )
    stamps = pd.DatetimeIndex(stamps).append(span.to_timestamp()[::2])
    ordinals = stamps.to_period(code).asi8
    for settings in SETTINGS:
        found = tq.sliding_period(frame({"t": stamps}), "t", period, **settings)
        assert pairs(found) == by_definition(ordinals, **settings)


def test_periods_follow_the_local_calendar(frame):
    stamps = pd.date_range("2021-09-30", "2021-11-02", freq="30min", tz="Europe/Berlin")
    data = frame({"t": stamps})
    assert pairs(tq.sliding_period(data, "t", "month", lookback=0)) == by_definition(stamps.month)
    assert pairs(tq.sliding_period(data, "t", "day", lookback=0)) == by_definition(
        stamps.day_of_year
    )
    hours = tq.sliding_period(data, "t", "hour", lookback=0)
    assert {len(split.in_id) for split in hours["splits"]} == {2}


def test_every_and_origin_regroup_the_periods(frame):
    months = frame({"t": pd.date_range("2020-01-01", periods=30, freq="MS")})
    at = np.arange(30)
    assert pairs(tq.sliding_period(months, "t", "month", every=6, lookback=0)) == by_definition(
        at // 6
    )
    financial = tq.sliding_period(months, "t", "year", origin="2019-04-01", lookback=0)
    assert pairs(financial) == by_definition((at + 9) // 12)
    days = frame({"t": pd.date_range("2021-01-03", periods=30)})
    from_sunday = tq.sliding_period(days, "t", "week", origin=date(2021, 1, 3), lookback=0)
    assert pairs(from_sunday) == by_definition(at // 7)


def test_a_time_split_takes_the_earliest_rows_and_divides_no_time(frame):
    assert len(tq.training(tq.initial_time_split(frame({"x": np.arange(100)}), prop=0.29))) == 29
    data = frame({"t": [3, 1, 2, 3, 2, 3, 1, 4]})
    for prop, expected in [(0.65, [1, 1, 2, 2]), (0.75, [1, 1, 2, 2, 3, 3, 3]), (0.13, [1, 1])]:
        assert tq.training(tq.initial_time_split(data, "t", prop=prop))["t"].to_list() == expected


def test_rows_with_no_time_are_left_out_and_counted(frame):
    data = frame({"t": pd.to_datetime(["2021-01-02", None, "2021-01-01", "2021-01-03"])})
    with pytest.warns(tq.TidyuqWarning, match='1 row of 4 .* "t"'):
        assert pairs(tq.sliding_index(data, "t", lookback=0)) == [([2], [0]), ([0], [3])]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda data: tq.sliding_index(data, "text", lookback=0),
            '"text".*holds "2021-01-01".*to_datetime',
        ),
        (lambda data: tq.sliding_index(data, None, lookback=0), "`index`"),
        (lambda data: tq.sliding_index(data, "n", lookback=timedelta(1)), "must be a number"),
        (lambda data: tq.sliding_index(data, "t", lookback="2d"), "timedelta or a number of days"),
        (
            lambda data: tq.sliding_index(data, "t", lookback=np.timedelta64(1, "M")),
            "sliding_period",
        ),
        (
            lambda data: tq.sliding_index(data, "t", assess_start=0, lookback=0),
            "`assess_start`.*above 0",
        ),
        (lambda data: tq.sliding_index(data, "t", assess_stop=0.5, lookback=0), "falls between"),
        (lambda data: tq.sliding_window(data, assess_start=0, lookback=0), "`assess_start`"),
        (lambda data: tq.sliding_window(data, assess_start=3, lookback=0), "after `assess_stop`"),
        (lambda data: tq.sliding_window(data, lookback=-1), "`lookback`"),
        (lambda data: tq.sliding_window(data, lookback=9), "`lookback=9`.*spans 10 rows"),
        (lambda data: tq.sliding_window(data, complete="no", lookback=0), "`complete`"),
        (lambda data: tq.sliding_window(data, step=0, lookback=0), "`step`"),
        (lambda data: tq.sliding_period(data, "t", "months", lookback=0), '"month"'),
        (lambda data: tq.sliding_period(data, "t", "year", lookback=0), "spans 1 year"),
        (lambda data: tq.sliding_period(data, "n", "day", lookback=0), "periods need dates"),
        (lambda data: tq.sliding_period(data, "t", "day", origin="April", lookback=0), "`origin`"),
        (lambda data: tq.initial_time_split(data.head(1), "t"), "empty"),
    ],
)
def test_bad_input_is_named(frame, call, message):
    stamps = pd.date_range("2021-01-01", periods=10)
    with pytest.raises(tq.TidyuqError, match=message):
        call(frame({"t": stamps, "n": np.arange(10), "text": stamps.astype(str)}))


@pytest.mark.parametrize(
    ("scheme", "arguments"),
    [(tq.sliding_window, []), (tq.sliding_index, ["t"]), (tq.sliding_period, ["t", "day"])],
)
def test_a_window_of_one_row_must_be_asked_for(frame, scheme, arguments):
    data = frame({"t": pd.date_range("2021-01-01", periods=3)})
    with pytest.raises(TypeError, match="lookback"):
        scheme(data, *arguments)
    assert pairs(scheme(data, *arguments, lookback=0)) == [([0], [1]), ([1], [2])]
