"""The alarm for drift, and the origins and horizons of forecasts."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from support import as_pandas, values

import tidyuq as tq
from tidyuq.decisions.martingale import capital, online_p_values


def errors_as_rows(errors, **others):
    return pd.DataFrame({"y": errors, ".pred": 0.0, **others})


@pytest.mark.parametrize("n", [1, 2, 37, 64, 301])
def test_p_values_are_ranks_among_the_scores_so_far(n):
    random = np.random.default_rng(n)
    scores, uniforms = random.integers(0, 30, n) * 1.0, random.random(n)
    expected = [
        ((scores[:at] > one).sum() + uniforms[at] * (scores[: at + 1] == one).sum()) / (at + 1)
        for at, one in enumerate(scores)
    ]
    np.testing.assert_allclose(online_p_values(scores, uniforms), expected)


def test_the_capital_is_that_of_betting_row_by_row():
    p = np.random.default_rng(0).random(900) ** np.repeat([1, 3, 0.3], 300)
    powers, held, expected = np.array([0.1, 0.3, 0.55, 0.75, 0.9]), 0, []
    waiting = 1 / np.log(np.arange(901) + np.e)
    for at, one in enumerate(p):
        held = (held + (waiting[at] - waiting[at + 1]) / 5) * powers * one ** (powers - 1)
        expected.append(min(held.sum() + waiting[at + 1], 1e100))
    np.testing.assert_allclose(capital(p), expected, rtol=1e-9)


CALM = {
    "ties": lambda random: errors_as_rows(random.normal(size=400).round()),
    "classes": lambda random: pd.DataFrame({"y": random.random(400) < 0.1, ".pred_class": False}),
    "sorted within each day": lambda random: errors_as_rows(
        np.sort(random.exponential(size=(8, 50))).ravel(), day=np.arange(400) // 50
    ),
    "overlapping forecasts": lambda random: errors_as_rows(
        np.convolve(random.normal(size=409), np.ones(10), "valid"), **{".horizon": 10}
    ),
}


@pytest.mark.parametrize("kind", CALM)
def test_false_alarms_keep_within_their_rate(kind):
    random, alarms = np.random.default_rng(1), 0
    for seed in range(120):
        rows = CALM[kind](random)
        index = "day" if "day" in rows else None
        alarms += tq.drift_test(rows, "y", index=index, false_alarm=0.1, seed=seed)[".alarm"].any()
    assert alarms <= binom.ppf(0.99, 120, 0.1)


def test_a_long_calm_spell_does_not_slow_the_alarm():
    random, delays = np.random.default_rng(2), []
    for seed in range(21):
        rows = errors_as_rows(random.normal(size=3200) * np.repeat([1, 2.5], [3000, 200]))
        delays.append((~tq.drift_test(rows, "y", seed=seed)[".alarm"][3000:]).sum())
    assert 5 < np.median(delays) < 25


def test_probabilities_and_classes_that_get_worse_raise_it(frame):
    random = np.random.default_rng(3)
    p = random.beta(0.3, 0.3, 1200)
    y = np.where(random.random(1200) < np.r_[p[:1000], np.full(200, 0.5)], "yes", "no")
    rows = {"y": y, ".pred_yes": p, ".pred_class": np.where(p > 0.5, "yes", "no")}
    for estimate in (None, ".pred_class"):
        alarm = tq.drift_test(frame(rows), "y", estimate, seed=1)[".alarm"].to_list()
        assert (alarm[999], alarm[-1]) == (False, True)


def test_later_rows_and_the_frames_order_change_nothing(frame):
    random = np.random.default_rng(4)
    rows = errors_as_rows(random.normal(size=300).round(1), day=np.arange(300) // 3)
    whole = values(tq.drift_test(frame(rows), "y", index="day", seed=1), ".evidence")
    some = random.permutation(150)
    early = tq.drift_test(frame(rows.take(some)), "y", index="day", seed=1)
    np.testing.assert_allclose(values(early, ".evidence"), whole[some])


def test_the_alarm_stays_on_and_rows_with_no_outcome_have_no_evidence():
    errors = np.r_[np.zeros(200), np.arange(1.0, 21), np.zeros(2000), np.nan]
    watched = tq.drift_test(errors_as_rows(errors), "y", seed=1)
    assert watched[".alarm"][220:].all()
    assert watched[".evidence"].iloc[-2] < 1
    assert np.isnan(watched[".evidence"].iloc[-1])


def test_horizons_are_tested_apart_and_share_the_rate():
    errors = np.random.default_rng(5).normal(size=(200, 2)) * [1, 50]
    rows = errors_as_rows(errors.ravel(), day=np.arange(400), **{".horizon": [1, 2] * 200})
    both = tq.drift_test(rows, "y", index="day", seed=1)
    alone = tq.drift_test(rows[::2], "y", index="day", seed=1)
    np.testing.assert_allclose(both[".evidence"][::2], alone[".evidence"] / 2)


def test_predictions_of_windows_say_when_and_how_far_ahead_they_were_made(frame):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta([4, 0, 1, 2, 3, 3, 5], "D")
    data = frame({"day": days, "x": [1.0, 2, 4, 3, 7, 5, 6], "y": [2.0, 1, 5, 3, 4, 8, 7]})
    windows = tq.sliding_index(data, "day", lookback=2, assess_stop=2)
    fits = tq.fit_resamples(windows, tq.workflow("y ~ x", tq.linear_reg()))
    found = as_pandas(tq.collect_predictions(fits, by="day"))
    assert found[".origin"].dt.day.tolist() == [3, 3, 3, 4, 4]
    assert found[".horizon"].tolist() == (found["day"] - found[".origin"]).dt.days.tolist()
    assert len(tq.drift_test(fits, index="day", seed=1)) == 5
    with pytest.raises(tq.TidyuqError, match="more than once"):
        tq.drift_test(fits, index="day", horizon=1)


def test_a_lone_origin_is_one_series():
    rows = errors_as_rows(np.arange(100.0), **{".origin": 0, ".horizon": np.arange(1, 101)})
    assert tq.drift_test(rows, "y", seed=1)[".alarm"].iloc[-1]
    assert not tq.int_conformal_adaptive(rows, "y", level=0.5)[".warm_up"].iloc[-1]


def test_the_rows_of_a_panel_come_at_once_even_with_no_index():
    """The sites are in order of their errors, which row by row would look like a trend."""
    sites = np.tile(np.arange(1.0, 61), 4)
    panel = pd.DataFrame({"year": np.arange(4).repeat(60), "y": sites * np.tile([1, -1], 120)})
    windows = tq.sliding_index(panel, "year", lookback=1)
    fits = tq.fit_resamples(windows, tq.workflow("y ~ 1", tq.linear_reg()))
    watched = tq.drift_test(fits, seed=1)
    assert not watched[".alarm"].any()
    assert watched[".evidence"].equals(tq.drift_test(fits, index="year", seed=1)[".evidence"])


def test_folds_are_watched_in_the_order_of_the_data():
    rows = errors_as_rows(np.random.default_rng(0).normal(size=400) * np.repeat([1, 4], 200))
    fits = tq.fit_resamples(tq.vfold_cv(rows, 4, seed=1), tq.workflow("y ~ 1", tq.linear_reg()))
    assert 200 < tq.drift_test(fits, seed=1).query("`.alarm`")[".row"].min() < 230


def test_a_result_is_scored_by_horizon(frame):
    """On a line, the mean of the last five values lags h + 2 behind."""
    windows = tq.sliding_window(frame({"y": np.arange(60.0)}), lookback=4, assess_stop=3)
    mean = tq.workflow("y ~ 1", tq.linear_reg())
    fits = tq.fit_resamples(windows, {"a": mean, "b": mean}, metrics=tq.mae)
    scores = tq.collect_metrics(fits, by=".horizon")
    assert values(scores, ".horizon").tolist() == [1, 1, 2, 2, 3, 3]
    np.testing.assert_allclose(values(scores, "mean"), [3, 3, 4, 4, 5, 5])
    assert len(tq.drift_test(fits, index=".origin", seed=1)) == 2 * 3 * len(windows)
