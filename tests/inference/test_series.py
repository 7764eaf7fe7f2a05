"""Percentile intervals from block bootstraps."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from support import values

import tidyuq as tq

MEAN = tq.workflow("y ~ 1", tq.linear_reg())


def series(n, correlation, seed=1):
    noise = np.random.default_rng(seed).normal(size=n + 50)
    return signal.lfilter([1], [1, -correlation], noise)[50:]


def width(result, name=""):
    return float((values(result, f"{name or '.'}upper") - values(result, f"{name or '.'}lower"))[0])


def flat_top_width(y, length, method, level):
    """The t interval for a mean, from twice the window of these blocks less that of half."""
    n, centred = len(y), y - y.mean()
    lags = np.arange(-n // 2, n // 2)
    covariances = np.array([centred @ np.roll(centred, lag) / n for lag in lags])

    def window(size):
        if method == "stationary":
            return (1 - 1 / size) ** abs(lags)
        return np.maximum(1 - abs(lags) / size, 0)

    flat = 2 * window(length) - window(length / 2)
    variance = flat @ covariances / (n - flat.sum())
    return 2 * stats.t.ppf((1 + level) / 2, n / (flat @ flat)) * np.sqrt(variance)


@pytest.mark.parametrize(
    ("method", "n", "length"), [("circular", 600, 8), ("circular", 200, 12), ("stationary", 600, 8)]
)
def test_the_interval_for_a_mean_is_the_flat_top_t_interval(frame, method, n, length):
    y = series(n, 0.8)
    boots = tq.block_bootstraps(frame({"y": y}), 20_000, block_length=length, method=method, seed=1)
    fits = tq.fit_resamples(boots, MEAN)
    expected = flat_top_width(y, length, method, 0.8)
    assert width(tq.int_pctl(fits, level=0.8)) == pytest.approx(expected, rel=0.03)
    plain = np.ptp(np.quantile([y[one.in_id].mean() for one in boots["splits"][:2000]], [0.1, 0.9]))
    assert plain < 0.9 * expected


def test_every_route_is_widened_alike(frame):
    rows = pd.DataFrame({"day": np.arange(200) // 2, "y": series(200, 0.7)})[::-1]
    boots = tq.block_bootstraps(frame(rows), 400, index="day", block_length=6, seed=1)
    fits = tq.fit_resamples(boots, MEAN)
    expected = width(tq.int_pctl(fits))
    column = boots.mutate(mean=tq.map("splits", lambda split: tq.analysis(split)["y"].mean()))
    assert width(tq.int_pctl(boots, lambda data: data["y"].mean())) == pytest.approx(expected)
    assert width(tq.int_pctl(column, "mean")) == pytest.approx(expected)
    pointwise, band = (
        width(tq.int_boot_conf(fits, simultaneous=one).predict(frame(rows[:1])), ".pred_")
        for one in (False, True)
    )
    assert pointwise == pytest.approx(expected)
    assert band == pytest.approx(expected, rel=0.1)


def test_a_band_is_widened_beyond_the_pointwise_intervals():
    rows = pd.DataFrame({"x": series(200, 0.8, seed=2), "y": series(200, 0.8)})
    boots = tq.block_bootstraps(rows, 4000, block_length=8, seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("y ~ x", tq.linear_reg()))
    new = pd.DataFrame({"x": [0, *np.linspace(-30, 30, 200)]})
    pointwise, band = (
        width(tq.int_boot_conf(fits, simultaneous=one).predict(new, level=0.8), ".pred_")
        for one in (False, True)
    )
    # Hotelling's T² for two coefficients, beside Student's t for one.
    df = 200 / (4 / 3 * 8)
    expected = np.sqrt(2 * df / (df - 1) * stats.f.ppf(0.8, 2, df - 1)) / stats.t.ppf(0.9, df)
    assert band / pointwise == pytest.approx(expected, rel=0.025)


def test_blocks_of_one_row_give_the_plain_percentiles():
    y = series(50, 0)
    boots = tq.block_bootstraps(pd.DataFrame({"y": y}), 99, block_length=1, seed=1)
    expected = np.ptp(np.quantile([y[one.in_id].mean() for one in boots["splits"]], [0.1, 0.9]))
    assert width(tq.int_pctl(boots, lambda rows: rows["y"].mean(), level=0.8)) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("length", [2, 49])
def test_a_constant_statistic_stays_a_point(length):
    boots = tq.block_bootstraps(pd.DataFrame({"y": [7.0] * 50}), 50, block_length=length, seed=1)
    found = tq.int_pctl(boots, lambda rows: rows["y"].mean())
    assert found[[".lower", ".upper"]].to_numpy().tolist() == [[7, 7]]


def test_bounds_beyond_all_replicates_are_announced(frame):
    data = frame({"y": series(200, 0.5)})
    fits = tq.fit_resamples(tq.block_bootstraps(data, block_length=40, seed=1), MEAN)
    for intervals in (partial(tq.int_pctl, fits), partial(tq.int_boot_conf(fits).predict, data)):
        intervals(level=0.8)
        with pytest.warns(tq.TidyuqWarning, match="level=0.99` needs bounds beyond"):
            intervals(level=0.99)


def test_a_mapped_function_may_fail_on_the_shorter_blocks_alone():
    def per_event(split):
        rows = tq.analysis(split)
        return float(rows["y"].sum()) / int(rows["event"].sum())

    data = pd.DataFrame({"y": series(60, 0.5), "event": np.arange(60) % 20 == 0})
    boots = tq.block_bootstraps(data, 500, block_length=20, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="failed on the shorter blocks.*ZeroDivisionError"):
        found = tq.int_pctl(boots.mutate(rate=tq.map("splits", per_event)), "rate", level=0.5)
    assert found[".n"].item() == 500


def test_a_series_that_alternates_is_never_narrowed():
    y = series(600, -0.8)
    boots = tq.block_bootstraps(pd.DataFrame({"y": y}), block_length=4, seed=1)
    plain = np.ptp(np.quantile([y[one.in_id].mean() for one in boots["splits"]], [0.1, 0.9]))
    assert plain <= width(tq.int_pctl(tq.fit_resamples(boots, MEAN), level=0.8)) < 1.05 * plain
