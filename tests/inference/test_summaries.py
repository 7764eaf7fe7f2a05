"""`stat_mean`, `stat_quantile` and `stat_ratio`, alone and in bootstraps."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint
from support import as_pandas, values

import tidyuq as tq

BOUNDS = [".lower", ".estimate", ".upper"]
ARMS = {"by": "arm", "reference": "a"}


def visits(n=300, seed=0):
    random = np.random.default_rng(seed)
    arm = random.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2])
    views = random.integers(1, 9, n)
    return pd.DataFrame(
        {
            "arm": arm,
            "site": random.choice(["north", "south"], n),
            "user": random.integers(0, 30, n),
            "y": random.exponential(size=n) * (1 + (arm == "b")),
            "views": views,
            "clicks": random.binomial(views, 0.3),
            "w": random.uniform(0.5, 3, n),
        }
    )


def test_a_difference_of_means_has_welchs_standard_error(frame):
    rows = visits()
    found = as_pandas(tq.stat_mean(frame(rows), "y", **ARMS))
    assert found[".contrast"].tolist() == ["b - a", "c - a"]
    for arm, estimate, error in found[["arm", "estimate", "std.error"]].to_numpy():
        own, base = (rows.loc[rows["arm"] == one, "y"] for one in (arm, "a"))
        assert estimate == pytest.approx(own.mean() - base.mean())
        assert estimate / error == pytest.approx(stats.ttest_ind(own, base, equal_var=False)[0])


def test_groups_are_compared_within_the_earlier_columns(frame):
    rows = visits()
    found = tq.stat_mean(frame(rows), "y", by=["site", "arm"], reference="b", contrast="ratio")
    means = rows.groupby(["site", "arm"])["y"].mean().unstack()
    expected = means[["a", "c"]].div(means["b"], axis=0).stack()
    np.testing.assert_allclose(values(found, "estimate"), expected)


@pytest.mark.parametrize("n", [1, 2, 7, 128, 129, 1000])
def test_quantiles_are_numpys(frame, n):
    y, probs = np.random.default_rng(n).integers(0, 50, n), [0, 0.1, 0.5, 0.77, 1]
    found = tq.stat_quantile(frame({"y": y}), "y", probs)
    np.testing.assert_allclose(values(found, "estimate"), np.quantile(y, probs))


def test_a_weighted_quantile_is_that_of_the_population():
    # The weights undo sampling in proportion to y, whose density on (0, 1) is then 2y.
    y = np.sqrt((np.arange(20_000) + 0.5) / 20_000)
    found = tq.stat_quantile(pd.DataFrame({"y": y, "w": 1 / y}), "y", [0.25, 0.9], weights="w")
    np.testing.assert_allclose(found["estimate"], [0.25, 0.9], atol=0.003)


def test_standard_errors_of_a_median_and_of_ratios_follow_theory():
    random, n = np.random.default_rng(1), 40_000
    rows = pd.DataFrame({"y": random.normal(5, 1, n), "x": random.normal(2, 0.5, n)})
    median = tq.stat_quantile(rows, "y")["std.error"].item()
    assert median == pytest.approx(np.sqrt(np.pi / 2 / n), rel=0.08)
    ratio = tq.stat_ratio(rows, "y", "x")
    assert ratio["estimate"].item() == pytest.approx(rows["y"].sum() / rows["x"].sum())
    assert ratio["std.error"].item() == pytest.approx(2.5 * np.hypot(0.2, 0.25) / 200, rel=0.02)
    halves = tq.stat_mean(
        rows.assign(g=np.arange(n) % 2), "y", by="g", reference=0, contrast="ratio"
    )
    assert halves["std.error"].item() == pytest.approx(0.2 * 2 / 200, rel=0.02)


def test_copies_of_a_row_count_once(frame):
    rows = visits().assign(**{".row": np.arange(300)})
    once, thrice = (tq.stat_mean(frame(one), "y", **ARMS) for one in (rows, pd.concat([rows] * 3)))
    np.testing.assert_allclose(values(thrice, "std.error"), values(once, "std.error"))


def test_errors_allow_for_clusters_that_span_both_groups():
    rows = visits(6000).query("arm != 'c'").assign(**{".cluster": lambda d: d.index % 400})
    rows["y"] += 5 * np.sin(rows[".cluster"])
    fit = smf.ols("y ~ arm", rows).fit(cov_type="cluster", cov_kwds={"groups": rows[".cluster"]})
    found = tq.stat_mean(rows, "y", **ARMS)["std.error"].item()
    assert found == pytest.approx(fit.bse.iloc[1], rel=0.01)


@pytest.mark.parametrize("intervals", [tq.int_pctl, tq.int_t])
@pytest.mark.parametrize("scheme", [tq.bootstraps, partial(tq.group_bootstraps, group="user")])
@pytest.mark.parametrize(
    ("function", "columns"),
    [
        (tq.stat_mean, {"column": ["y", "views"], "contrast": "ratio"}),
        (tq.stat_quantile, {"column": "y", "probs": [0.3, 0.5]}),
        (tq.stat_ratio, {"numerator": "clicks", "denominator": "views"}),
    ],
)
def test_weights_give_what_each_resamples_frame_gives(intervals, scheme, function, columns):
    boots, given = scheme(visits(), times=30, seed=1), {**columns, **ARMS, "weights": "w"}
    fast = intervals(boots, function, level=0.8, **given)
    slow = intervals(boots, lambda rows: function(rows, **given), level=0.8)
    has_clusters = scheme is not tq.bootstraps
    if intervals is tq.int_t and (has_clusters or function is tq.stat_quantile):
        # These intervals are symmetric, and at least Student's.
        whole = function(
            visits().rename(columns={"user": ".cluster"} if has_clusters else {}), **given
        )
        least = stats.t.ppf(0.9, 29 if has_clusters else 299)
        parts = [function(tq.analysis(split), **given) for split in boots["splits"]]
        t = np.abs([(one["estimate"] - whole["estimate"]) / one["std.error"] for one in parts])
        reach = np.maximum(np.quantile(t, 0.8, axis=0), least) * whole["std.error"]
        slow[".lower"], slow[".upper"] = whole["estimate"] - reach, whole["estimate"] + reach
    pd.testing.assert_frame_equal(fast, slow)


def test_a_bootstrap_of_medians_is_that_of_numpy(frame):
    rows = visits()
    boots = tq.bootstraps(frame(rows), 50, seed=1)
    medians = [np.median(rows["y"].to_numpy()[split.in_id]) for split in boots["splits"]]
    found = as_pandas(tq.int_pctl(boots, tq.stat_quantile, column="y"))
    np.testing.assert_allclose(found[BOUNDS[::2]].iloc[0], np.quantile(medians, [0.025, 0.975]))


def test_a_list_shares_keywords_and_a_partial_has_its_own(frame):
    boots = tq.bootstraps(frame(visits()), 50, seed=1)
    ratio = partial(tq.stat_ratio, numerator="clicks", denominator="views")
    found = tq.int_pctl(boots, [tq.stat_mean, tq.stat_quantile, ratio], column="y", **ARMS)
    apart = [
        tq.int_pctl(boots, one, column="y", **ARMS) for one in (tq.stat_mean, tq.stat_quantile)
    ]
    apart.append(tq.int_pctl(boots, ratio, **ARMS))
    np.testing.assert_allclose(as_pandas(found)[BOUNDS], pd.concat(map(as_pandas, apart))[BOUNDS])


def test_each_column_keeps_its_own_complete_rows(frame):
    rows = visits()
    rows.loc[:9, "y"] = np.nan
    with pytest.warns(tq.TidyuqWarning, match='10 rows.*"y"'):
        found = tq.stat_mean(frame(rows), ["y", "views"])
    np.testing.assert_allclose(values(found, "estimate"), rows[["y", "views"]].mean())


def test_few_successes_get_score_intervals(frame):
    rows = {"arm": ["a"] * 40 + ["b"] * 15, "won": [True] * 6 + [False] * 34 + [True] * 15}
    boots = tq.bootstraps(frame(rows), 50, seed=1)

    def bounds(**options):
        found = as_pandas(tq.int_bca(boots, tq.stat_mean, column="won", by="arm", **options))
        return found[BOUNDS[::2]].to_numpy()

    np.testing.assert_allclose(bounds().T, proportion_confint([6, 15], [40, 15], method="wilson"))
    newcombe = confint_proportions_2indep(15, 15, 6, 40, method="newcomb")
    np.testing.assert_allclose(bounds(reference="a")[0], newcombe)
    # Koopman's is another score interval for a ratio, and should be near.
    koopman = confint_proportions_2indep(15, 15, 6, 40, "score", compare="ratio", correction=False)
    np.testing.assert_allclose(bounds(reference="a", contrast="ratio")[0], koopman, rtol=0.05)


def test_a_ratio_to_a_share_of_0_has_a_lower_bound_alone():
    rows = pd.DataFrame({"arm": ["a"] * 30 + ["b"] * 30, "won": [0] * 50 + [1] * 10})
    boots = tq.bootstraps(rows, 50, seed=1)
    found = tq.int_pctl(boots, tq.stat_mean, column="won", contrast="ratio", **ARMS)
    assert 1 < found[".lower"].item() < 10
    assert found[".upper"].item() == np.inf


def test_a_survey_of_two_clusters_in_each_stratum_gets_the_designs_standard_error():
    random, stratum, psu = np.random.default_rng(2), np.arange(3000) % 15, np.arange(3000) % 2
    chance = 0.15 + 0.02 * stratum + random.normal(0, 0.04, (15, 2))[stratum, psu]
    rows = pd.DataFrame({"h": stratum, "psu": psu, "w": random.uniform(1, 4, 3000)})
    rows["y"] = 1 * (random.random(3000) < chance)
    mean = np.average(rows["y"], weights=rows["w"])
    totals = (rows["w"] * (rows["y"] - mean) / rows["w"].sum()).groupby([stratum, psu]).sum()
    taylor = np.sqrt(2 * totals.groupby(level=0).var().sum())
    boots = tq.group_bootstraps(rows, ["h", "psu"], 2000, strata="h", seed=1)
    found = tq.int_pctl(boots, tq.stat_mean, column="y", weights="w", level=0.6827)
    assert (found[".upper"] - found[".lower"]).item() / 2 == pytest.approx(taylor, rel=0.07)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, 'needs "column"'),
        ({"column": "y", "colum": 1}, 'no argument `colum`. Did you mean "column"'),
        ({"column": "y", "alpha": 0.1}, "no argument `alpha`.*level=0.95"),
        ({"column": "arm"}, '"arm" must hold numbers'),
        ({"column": "y", "reference": "a"}, "needs `by`"),
        ({"column": "y", "by": "arm", "reference": "A"}, 'Choose from "a", "b", "c"'),
        ({"column": "y", "contrast": "ratio"}, "needs `by` and the `reference`"),
        ({"column": "y", "weights": tq.frequency_weights("views")}, "uncount"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.int_pctl(tq.bootstraps(visits(), 50, seed=1), tq.stat_mean, **arguments)


def test_other_mistakes_are_named():
    rows = visits()
    with pytest.raises(tq.TidyuqError, match="`probs` must be from 0 to 1"):
        tq.stat_quantile(rows, "y", 90)
    with pytest.raises(tq.TidyuqError, match='site = "south".*no like group'):
        tq.stat_mean(
            rows.query("site == 'north' | arm != 'a'"), "y", by=["site", "arm"], reference="a"
        )
    mixed = [partial(tq.stat_mean, weights="w"), tq.stat_quantile]
    with pytest.raises(tq.TidyuqError, match="must have the same"):
        tq.int_pctl(tq.bootstraps(rows, 50), mixed, column="y")


def test_the_bootstrap_t_of_a_tied_median_reaches_the_way_that_its_replicates_go():
    # 46% of the ratings are 4, so a fifth of the resamples have that median, and none has under 3.
    boots = tq.bootstraps(pd.DataFrame({"rating": [3] * 54 + [4] * 46}), seed=1)
    with pytest.warns(tq.TidyuqWarning, match="most resamples give the same value"):
        found = tq.int_t(boots, tq.stat_quantile, column="rating")
    assert found[".upper"].item() == 4


def test_the_bootstrap_t_is_symmetric_for_a_quantile_and_not_for_a_mean_beside_it():
    rows = pd.DataFrame({"y": np.random.default_rng(1).lognormal(size=60)})
    boots = tq.bootstraps(rows, 200, seed=1)
    mean, median = tq.int_t(boots, [tq.stat_mean, tq.stat_quantile], column="y")[BOUNDS].to_numpy()
    np.testing.assert_allclose(mean, tq.int_t(boots, tq.stat_mean, column="y")[BOUNDS].iloc[0])
    assert np.diff(mean, 2) > 0
    assert np.diff(median, 2) == pytest.approx(0, abs=1e-12)
