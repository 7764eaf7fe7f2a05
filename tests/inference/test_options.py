"""One-sided, simultaneous and transformed intervals, and what the intervals warn of."""

import numpy as np
import pandas as pd
import pytest
from contract_data import warnings_of
from scipy import stats
from support import linear_columns, values

import tidyuq as tq

BOUNDS = [".lower", ".estimate", ".upper"]
LINE = tq.workflow("y ~ x1", tq.linear_reg())
METHODS = pytest.mark.parametrize("intervals", [tq.int_pctl, tq.int_t, tq.int_bca])


@pytest.fixture
def boots(frame):
    return tq.bootstraps(frame(linear_columns()), 200, seed=1)


@METHODS
def test_one_bound_takes_all_of_the_misses(boots, intervals):
    both = intervals(boots, tq.stat_mean, column="y", level=0.8)
    for side, other, end in [("lower", "upper", np.inf), ("upper", "lower", -np.inf)]:
        found = intervals(boots, tq.stat_mean, column="y", level=0.9, side=side)
        assert values(found, f".{side}") == pytest.approx(values(both, f".{side}"))
        assert (values(found, f".{other}"), values(found, ".level")) == (end, 0.9)


def test_a_falling_transform_keeps_the_side_that_was_asked_for(boots):
    upper = tq.int_pctl(boots, tq.stat_mean, column="y", side="upper")
    found = tq.int_pctl(boots, tq.stat_mean, column="y", side="lower", transform=lambda y: 1 - y)
    for ours, theirs in zip(BOUNDS, BOUNDS[::-1], strict=True):
        assert values(found, ours) == pytest.approx(1 - values(upper, theirs))


@pytest.mark.parametrize("side", ["both", "lower"])
def test_simultaneous_intervals_pay_only_for_terms_that_are_independent(side):
    x = np.linalg.qr(np.c_[np.ones(200), np.random.default_rng(1).normal(size=(200, 4))]).Q[:, 1:]
    for columns, level in [(x, 0.8**0.25), (x[:, :1] * [1, 2, 3, 4], 0.8)]:  # Šidák's, and none
        boots = tq.bootstraps(pd.DataFrame(columns), seed=1)
        given = {"statistics": tq.stat_mean, "column": [0, 1, 2, 3], "side": side}
        found = tq.int_pctl(boots, level=0.8, simultaneous=True, **given)
        expected = tq.int_pctl(boots, level=level, **given)
        np.testing.assert_allclose(found[".lower"], expected[".lower"], rtol=0.02)
        assert set(found[".level"]) == {0.8}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"side": "less"}, '"both", "lower", "upper"'),
        ({"side": "lower", "level": 0.5}, "above 0.5"),
        ({"transform": "exp"}, "must be a function"),
        ({"transform": lambda y: abs(y - 1.2)}, "only rise or only fall"),
        ({"transform": lambda y: np.log(y - 1.2)}, "only rise or only fall"),
        ({"simultaneous": "yes"}, "True or False"),
    ],
)
def test_bad_options_are_refused(boots, options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.int_pctl(boots, tq.stat_mean, column="y", **options)


def test_too_few_resamples_are_counted_for_the_options_given():
    boots = tq.bootstraps(pd.DataFrame(linear_columns()), 50, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="level=0.95, simultaneous=True"):
        tq.int_pctl(boots, tq.stat_mean, column=["x1", "x2"], simultaneous=True)


def test_std_error_may_be_spelt_with_an_underscore(boots):
    def mean(rows, spelling):
        y = values(rows, "y")
        return pd.DataFrame({"term": ["y"], "estimate": [y.mean()], spelling: [stats.sem(y)]})

    dotted, plain = (tq.int_t(boots, mean, spelling=one) for one in ("std.error", "std_error"))
    assert values(plain, ".lower") == values(dotted, ".lower")


@pytest.mark.parametrize("intervals", [tq.int_pctl, tq.int_bca])
def test_percentiles_of_three_clusters_come_with_a_warning(intervals):
    boots = tq.group_bootstraps(pd.DataFrame(linear_columns()), "g", 100, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="only 3 clusters.*`int_t`"):
        intervals(boots, tq.stat_mean, column="y", level=0.8)


def test_a_rare_treatment_is_drawn_within_and_not_merged():
    rows = pd.DataFrame(linear_columns()).assign(treated=np.arange(60) < 3)
    with pytest.warns(tq.TidyuqWarning, match="If it is a treatment.*`strata=`"):
        tq.reg_intervals(rows, "y ~ treated", method="percentile", times=200, seed=1)
    found = tq.reg_intervals(rows, "y ~ treated", strata="treated", times=200, seed=1)
    assert set(found[".n"]) == {200}


@pytest.mark.parametrize(
    ("call", "ours"),
    [
        (lambda rows: tq.bootstraps(rows, apparent=True), "original data is used"),
        (lambda rows: tq.group_bootstraps(rows, "g", apparent=True), "original data is used"),
        (lambda rows: tq.vfold_cv(rows, pool=0.1), "rare strata"),
        (lambda rows: tq.tidy(LINE.fit(rows), alpha=0.1), "conf_level=0.95"),
        (lambda rows: tq.int_analytic(LINE.fit(rows)).predict(rows, alpha=0.1), "`level=0.95"),
        (lambda rows: tq.permutations(rows, "g", reps=10), "times="),
        (lambda rows: tq.reg_intervals(rows, "y ~ x1", alpha=0.1), "level=0.95"),
        (lambda rows: tq.int_pctl(tq.bootstraps(rows), lambda one: 1, alpha=0.1), "level=0.95"),
        (lambda rows: tq.int_t(tq.bootstraps(rows), "id", alpha=0.1), "level=0.95"),
    ],
)
def test_habits_from_r_get_our_spelling(call, ours):
    with pytest.raises(tq.TidyuqError, match=f"no argument.*{ours}"):
        call(pd.DataFrame(linear_columns()))


def test_a_treatment_of_one_cluster_has_infinite_bounds():
    rows = pd.DataFrame(linear_columns()).assign(site=np.arange(60) // 4, treated=np.arange(60) < 4)
    boots = tq.group_bootstraps(rows, "site", 100, seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("y ~ treated", tq.linear_reg()))
    for call in (
        lambda: tq.avg_effects(fits),
        lambda: tq.int_pctl(boots, tq.stat_mean, column="y", by="treated", reference=False),
    ):
        found, said = warnings_of(call)
        assert found[".upper"].item() == np.inf
        assert "A treatment must be given to more" in said[-1]


def test_a_functions_own_alpha_reaches_it(boots):
    found = tq.int_pctl(boots, lambda rows, alpha: alpha, alpha=0.25)
    assert values(found, ".estimate") == 0.25
