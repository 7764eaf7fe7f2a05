import math

import numpy as np
import pandas as pd
import pytest
from support import as_pandas, values

import tidyuq as tq


def drifting(n=300, seed=0):
    noise = np.random.default_rng(seed).normal(size=n)
    return pd.DataFrame({"t": np.arange(n), "y": noise * np.linspace(1, 6, n), ".pred": 0.0})


def half_widths(data, **options):
    return values(tq.int_conformal_adaptive(data, "y", **{"level": 0.8, **options}), ".pred_upper")


def running_means(errors, memory):
    """The mean after 0, 1, 2, ... errors. These errors are never large enough to be capped."""
    if memory is None:
        return np.ones(len(errors) + 1)
    first = np.cumsum(errors[:memory]) / np.arange(1, memory + 1)
    later = pd.Series([first[-1], *errors[memory:]]).ewm(alpha=1 / memory, adjust=False).mean()
    return np.r_[0, first, later[1:]]


@pytest.mark.parametrize("memory", [None, 30, 12])
@pytest.mark.parametrize(
    ("horizon", "window", "rate"), [(1, 500, 0.005), (7, 30, 0.051), (3, 20, 0)]
)
def test_margins_follow_the_recursion(frame, horizon, window, rate, memory):
    data = drifting().assign(y=lambda rows: 1 + abs(rows["y"]) ** 0.5)
    errors, alpha, expected = data["y"].to_numpy(), 0.2, []
    sizes = running_means(errors, memory)
    known = [max(now - horizon + 1, min(now + 1, 10)) for now in range(len(data))]
    scores = errors / sizes[known]
    for now in range(len(data)):
        ripe = now - horizon
        if ripe - horizon + 1 >= 4:
            alpha += rate * (0.2 - (errors[ripe] > expected[ripe]))
        recent = np.sort(scores[: max(ripe + 1, 0)][-window:])
        rank = math.ceil(round((len(recent) + 1) * (1 - alpha), 8))
        is_bounded = max(rank, 4) <= len(recent)
        expected.append(sizes[ripe + 1] * recent[rank - 1] if is_bounded else np.inf)
    found = half_widths(frame(data), horizon=horizon, window=window, rate=rate, memory=memory)
    np.testing.assert_allclose(found, expected)


def test_a_short_series_of_growing_errors_is_covered_with_finite_bounds():
    series = [drifting(200, seed).assign(g=seed) for seed in range(40)]
    data = pd.concat(series, ignore_index=True)
    later, errors = data["t"] >= 20, abs(data["y"])
    following, lagging = (half_widths(data, by="g", memory=memory)[later] for memory in (30, None))
    assert np.isfinite(following).all()
    assert np.mean(errors[later] <= following) == pytest.approx(0.8, abs=0.015)
    assert np.mean(errors[later] <= lagging) < 0.73


def test_one_wild_outcome_hardly_moves_later_margins():
    data = drifting()
    wild = data.assign(y=data["y"].where(data["t"] != 100, 1e9))
    np.testing.assert_allclose(half_widths(wild)[101:], half_widths(data)[101:], rtol=0.35)


@pytest.mark.parametrize("before", [0, 600])
def test_margins_stay_sensible_after_a_long_run_of_exact_forecasts(before):
    random = np.random.default_rng(1)
    y = np.r_[random.normal(size=before), np.zeros(400), random.normal(size=900)]
    found = half_widths(pd.DataFrame({"y": y, ".pred": 0.0}), level=0.95)[-850:]
    assert np.median(found) == pytest.approx(1.96, rel=0.15)
    assert np.quantile(found, 0.9) < 3.5


def test_margins_scale_with_the_outcome_and_start_from_errors_of_zero():
    data = drifting().assign(y=lambda rows: rows["y"].where(rows["t"] >= 30, 0))
    found = half_widths(data)
    np.testing.assert_allclose(half_widths(data.assign(y=data["y"] * 1e6)), found * 1e6)
    assert (found[4:31] == 0).all()
    assert np.mean(abs(data["y"])[100:] <= found[100:]) == pytest.approx(0.8, abs=0.08)
    assert np.isfinite(found[100:]).all()


def test_no_outcome_is_used_before_its_horizon(frame):
    data = drifting()
    unknown = data.assign(y=data["y"].where(data["t"] < 200))
    whole, live = (half_widths(frame(one), horizon=14, rate=0.02) for one in (data, unknown))
    np.testing.assert_equal(whole[:214], live[:214])
    assert whole[214] != live[214]
    assert np.isfinite(live[-1])
    assert (live[213:] == live[-1]).all()


def test_index_orders_the_rows_and_the_frame_keeps_its_order(frame):
    data = drifting().assign(
        t=lambda rows: pd.Timestamp("2020-01-01") + pd.to_timedelta(rows["t"] ** 2, "h")
    )
    shuffled = data.sample(frac=1, random_state=1)
    np.testing.assert_equal(
        half_widths(frame(shuffled), index="t"), half_widths(data)[shuffled.index]
    )
    assert tq.int_conformal_adaptive(shuffled, "y", index="t").index.equals(shuffled.index)


def test_rows_of_one_time_share_a_margin_and_do_not_see_each_other(frame):
    data = frame({"t": np.repeat([1, 2], 4), "y": [1, 2, 3, 4, 9, 9, 9, 9], ".pred": 0})
    assert half_widths(data, index="t").tolist() == [np.inf] * 4 + [4] * 4


def test_series_are_kept_apart(frame):
    first, second = drifting(seed=1).assign(g="a"), drifting(seed=2).assign(g="b")
    mixed = pd.concat([first, second]).sort_values("t", kind="stable")
    np.testing.assert_equal(half_widths(frame(mixed), by="g")[1::2], half_widths(second))


def test_long_run_coverage_holds_when_errors_only_grow():
    data = pd.DataFrame({"y": np.arange(2000.0), ".pred": 0})
    fixed, moving = (
        np.mean(data["y"] <= half_widths(data, rate=rate, memory=None)) for rate in (0, 0.05)
    )
    assert fixed < 0.01
    assert moving == pytest.approx(0.8, abs=1.05 / (0.05 * 2000))


def test_chicago_is_covered_year_after_year(backend):
    chicago = tq.datasets.chicago(backend=backend)
    fit = tq.workflow("ridership ~ . - date", tq.linear_reg()).fit(chicago[:730])
    result = as_pandas(
        tq.int_conformal_adaptive(
            fit.augment(chicago[730:]), "ridership", index="date", horizon=14, level=[0.9, 0.5]
        )
    )
    figures = tq.int_metrics(result, "ridership")
    np.testing.assert_allclose(figures["coverage"], [0.9, 0.5], atol=0.02)
    assert (figures["n_infinite"] < 0.01 * figures["n"]).all()


def test_short_series_and_missing_times_are_announced(frame):
    with pytest.warns(tq.TidyuqWarning, match="needs 4 known outcomes"):
        assert np.isinf(half_widths(frame(drifting(4)))).all()
    with pytest.warns(tq.TidyuqWarning, match='1 row with a missing "t"'):
        found = half_widths(frame(drifting(9).assign(t=[*range(8), np.nan])), index="t")
    assert np.isnan(found).tolist() == [False] * 8 + [True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "`horizon`"),
        ({"window": 0.5}, "`window`"),
        ({"rate": -1}, "`rate`"),
        ({"memory": 0}, "`memory`"),
        ({"index": "day"}, 'dates or numbers, but holds "1/2/2020"'),
    ],
)
def test_bad_arguments_are_named(frame, options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        half_widths(frame(drifting().assign(day="1/2/2020")), **options)


def test_an_error_equal_to_its_margin_is_a_hit():
    days = pd.DataFrame({"y": [1.0] * 6, ".pred": 0.0})
    result = tq.int_conformal_adaptive(days, "y", level=0.5, rate=0.4)
    # Hits take the working level through 0.5, 0.3 and 0.1 to -0.1, whose empty interval misses.
    assert result[".pred_upper"].tolist() == [np.inf, 1, 1, 1, 0, 1]


def test_an_empty_interval_misses_even_an_error_of_zero():
    days = pd.DataFrame({"y": [0.0] * 40 + [1.0] * 3, ".pred": 0.0})
    result = tq.int_conformal_adaptive(days, "y", level=0.5, rate=0.4, window=1, memory=None)
    assert result[".pred_upper"].tail(2).max() == 1


def test_a_step_moves_the_level_by_its_share_of_misses():
    days = pd.DataFrame({"day": np.repeat(range(3), 4), "y": [1, 2, 3, 4, 0, 0, 5, 6, 0, 0, 0, 0]})
    options = {"index": "day", "level": 0.5, "rate": 0.4, "memory": None}
    result = tq.int_conformal_adaptive(days.assign(p=0), "y", "p", **options)
    # Half of day 1 misses, as asked, so day 2 takes the 5th of the 8 errors.
    assert result[".pred_upper"].tolist()[4::4] == [3, 3]


def test_margins_do_not_fall_to_nothing_in_a_calm_spell():
    y = np.r_[np.tile([1.0, 2, 3], 200), np.full(200, 1e-6), 0]
    found = half_widths(pd.DataFrame({"y": y, ".pred": 0.0}), rate=0)
    # The mean of all errors is then 1.5, half of which is 3/8 of the size before.
    assert found[-1] == pytest.approx(3 / 8 * found[599], rel=0.05)


def test_a_step_counts_by_its_mean_error_however_many_rows_it_has():
    days = np.repeat(np.arange(60), [1] * 30 + [5] * 30)
    found = half_widths(pd.DataFrame({"t": days, "y": 0.7, ".pred": 0.0}), index="t", rate=0)
    np.testing.assert_allclose(found[4:], 0.7)


@pytest.mark.parametrize("index", ["t", None])
def test_each_horizon_of_a_column_is_a_series_with_its_own_delay(frame, index):
    near, far = drifting(seed=1).assign(h=1), drifting(seed=2).assign(h=7)
    both = pd.concat([near, far]).sort_values("t", kind="stable").reset_index(drop=True)
    found = half_widths(frame(both), index=index, horizon="h")
    for horizon, alone in [(1, near), (7, far)]:
        np.testing.assert_allclose(found[both["h"] == horizon], half_widths(alone, horizon=horizon))
    usual = half_widths(frame(both.rename(columns={"h": ".horizon"})), index=index)
    np.testing.assert_array_equal(usual, found)
    with pytest.raises(tq.TidyuqError, match="whole numbers of steps from 1 up, but holds 0"):
        half_widths(frame(both.assign(h=both["h"] - 1)), horizon="h")


def test_the_warm_up_is_marked_and_not_scored(frame):
    found = as_pandas(tq.int_conformal_adaptive(frame(drifting()), "y", level=0.8, horizon=3))
    assert np.flatnonzero(found[".warm_up"]).tolist() == list(range(4 + 2))
    later = found.iloc[6:].drop(columns=".warm_up")
    figures = as_pandas(tq.int_metrics(frame(found), "y"))
    pd.testing.assert_frame_equal(figures, tq.int_metrics(later, "y"))
    assert np.isfinite(figures["width"]).all()
