import math

import numpy as np
import pandas as pd
import pytest
from support import as_pandas, values

import tidyuq as tq


def drifting(n=300, seed=0):
    noise = np.random.default_rng(seed).normal(size=n)
    return pd.DataFrame({"t": np.arange(n), "y": noise * np.linspace(1, 6, n), ".pred": 0.0})


def margins(data, **options):
    return values(tq.int_conformal_adaptive(data, "y", **{"level": 0.8, **options}), ".pred_upper")


@pytest.mark.parametrize(
    ("horizon", "window", "rate"), [(1, 500, 0.005), (7, 30, 0.051), (3, 20, 0)]
)
def test_margins_follow_the_recursion(frame, horizon, window, rate):
    data = drifting()
    errors, alpha, expected = abs(data["y"].to_numpy()), 0.2, []
    for now in range(len(data)):
        ripe = now - horizon
        if ripe - horizon + 1 >= 4:
            alpha += rate * (0.2 - (errors[ripe] > expected[ripe]))
        recent = np.sort(errors[: max(ripe + 1, 0)][-window:])
        rank = math.ceil(round((len(recent) + 1) * (1 - alpha), 8))
        expected.append(recent[rank - 1] if max(rank, 4) <= len(recent) else np.inf)
    np.testing.assert_equal(
        margins(frame(data), horizon=horizon, window=window, rate=rate), expected
    )


def test_no_outcome_is_used_before_its_horizon(frame):
    data = drifting()
    unknown = data.assign(y=data["y"].where(data["t"] < 200))
    whole, live = (margins(frame(one), horizon=14, rate=0.02) for one in (data, unknown))
    np.testing.assert_equal(whole[:214], live[:214])
    assert whole[214] != live[214]
    assert np.isfinite(live[-1])
    assert (live[213:] == live[-1]).all()


def test_index_orders_the_rows_and_the_frame_keeps_its_order(frame):
    data = drifting().assign(
        t=lambda rows: pd.Timestamp("2020-01-01") + pd.to_timedelta(rows["t"] ** 2, "h")
    )
    shuffled = data.sample(frac=1, random_state=1)
    np.testing.assert_equal(margins(frame(shuffled), index="t"), margins(data)[shuffled.index])
    assert tq.int_conformal_adaptive(shuffled, "y", index="t").index.equals(shuffled.index)


def test_rows_of_one_time_share_a_margin_and_do_not_see_each_other(frame):
    data = frame({"t": np.repeat([1, 2], 4), "y": [1, 2, 3, 4, 9, 9, 9, 9], ".pred": 0})
    assert margins(data, index="t").tolist() == [np.inf] * 4 + [4] * 4


def test_series_are_kept_apart(frame):
    first, second = drifting(seed=1).assign(g="a"), drifting(seed=2).assign(g="b")
    mixed = pd.concat([first, second]).sort_values("t", kind="stable")
    np.testing.assert_equal(margins(frame(mixed), by="g")[1::2], margins(second))


def test_long_run_coverage_holds_when_errors_only_grow():
    data = pd.DataFrame({"y": np.arange(2000.0), ".pred": 0})
    fixed, moving = (np.mean(data["y"] <= margins(data, rate=rate)) for rate in (0, 0.05))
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
        assert np.isinf(margins(frame(drifting(4)))).all()
    with pytest.warns(tq.TidyuqWarning, match='1 row with a missing "t"'):
        found = margins(frame(drifting(9).assign(t=[*range(8), np.nan])), index="t")
    assert np.isnan(found).tolist() == [False] * 8 + [True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "`horizon`"),
        ({"window": 0.5}, "`window`"),
        ({"rate": -1}, "`rate`"),
        ({"index": "day"}, 'dates or numbers, but holds "1/2/2020"'),
    ],
)
def test_bad_arguments_are_named(frame, options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        margins(frame(drifting().assign(day="1/2/2020")), **options)


def test_an_error_equal_to_its_margin_is_a_hit():
    days = pd.DataFrame({"y": [1.0] * 6, ".pred": 0.0})
    result = tq.int_conformal_adaptive(days, "y", level=0.5, rate=0.4)
    # Hits take the working level through 0.5, 0.3 and 0.1 to -0.1, whose empty interval misses.
    assert result[".pred_upper"].tolist() == [np.inf, 1, 1, 1, 0, 1]


def test_an_empty_interval_misses_even_an_error_of_zero():
    days = pd.DataFrame({"y": [0.0] * 40 + [1.0] * 3, ".pred": 0.0})
    result = tq.int_conformal_adaptive(days, "y", level=0.5, rate=0.4, window=1)
    assert result[".pred_upper"].tail(2).max() == 1


def test_a_step_moves_the_level_by_its_share_of_misses():
    days = pd.DataFrame({"day": np.repeat(range(3), 4), "y": [1, 2, 3, 4, 0, 0, 5, 6, 0, 0, 0, 0]})
    result = tq.int_conformal_adaptive(days.assign(p=0), "y", "p", index="day", level=0.5, rate=0.4)
    # Half of day 1 misses, as asked, so day 2 takes the 5th of the 8 errors.
    assert result[".pred_upper"].tolist()[4::4] == [3, 3]
