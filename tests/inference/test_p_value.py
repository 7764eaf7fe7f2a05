"""Permutation tests."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import as_pandas, linear_columns, values

import tidyuq as tq

MEANS = {"column": "y", "by": "arm", "reference": 0}


def welch(first, second, axis=-1):
    return stats.ttest_ind(first, second, axis=axis, equal_var=False).statistic


def arms(sizes=(7, 4), shift=1.0, seed=0):
    arm = np.repeat([0, 1], sizes)
    y = np.random.default_rng(seed).normal(size=len(arm)) * (1 + arm) + shift * arm
    return pd.DataFrame({"arm": arm, "y": y})


def samples(rows):
    return [rows.loc[rows["arm"] == arm, "y"].to_numpy() for arm in (1, 0)]


def arrangements(shuffles, column):
    return [tuple(as_pandas(tq.analysis(split))[column]) for split in shuffles["splits"]]


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_an_exact_test_is_scipys(frame, alternative):
    rows = arms()
    found = tq.p_value(
        tq.permutations(frame(rows), "arm"), tq.stat_mean, alternative=alternative, **MEANS
    )
    expected = stats.permutation_test(samples(rows), welch, alternative=alternative)
    if alternative == "two-sided":
        size = stats.permutation_test(
            samples(rows), lambda *two: abs(welch(*two)), alternative="greater"
        )
        assert size.pvalue != pytest.approx(expected.pvalue)
        expected = size
    assert values(found, "p.value") == pytest.approx(expected.pvalue)
    assert values(found, ".n") == math.comb(11, 4)


def test_a_function_is_tested_as_it_is_and_ties_count(frame):
    rows = arms((6, 6)).round()

    def difference(rows):
        return np.subtract(*map(np.mean, samples(as_pandas(rows))))

    found = tq.p_value(tq.permutations(frame(rows.head(9)), "arm"), difference)
    expected = stats.permutation_test(samples(rows.head(9)), lambda a, b: a.mean() - b.mean())
    assert values(found, "p.value") == pytest.approx(expected.pvalue)


def test_pairs_are_shuffled_within_strata():
    rows = arms((8, 8)).assign(pair=np.tile(np.arange(8), 2))
    found = tq.p_value(tq.permutations(rows, "arm", strata="pair"), tq.stat_mean, **MEANS)
    expected = stats.permutation_test(samples(rows), welch, permutation_type="samples")
    assert found[["p.value", ".n"]].iloc[0].tolist() == pytest.approx([expected.pvalue, 256])


@pytest.mark.parametrize("permute", ["arm", "y", ["arm", "w"]])
def test_random_shuffles_count_the_data_as_one_of_them(permute):
    rows = arms((30, 12)).assign(w=np.linspace(1, 2, 42), other=0)
    shuffles, given = tq.permutations(rows, permute, 40, seed=1), MEANS | {"weights": "w"}
    given = given if isinstance(permute, list) else MEANS
    frames = [rows, *map(tq.analysis, shuffles["splits"])]
    t = pd.concat(tq.stat_mean(one, **given) for one in frames).eval("estimate / `std.error`")
    found = tq.p_value(shuffles, tq.stat_mean, alternative="greater", **given)
    assert found["p.value"].item() == pytest.approx((t >= t.iloc[0]).mean())


def test_each_site_gets_the_test_that_it_would_get_alone(frame):
    sites = [arms((3, 2), seed=at).assign(site=at) for at in range(2)]
    shuffles = tq.permutations(frame(pd.concat(sites)), "arm", strata="site")
    found = tq.p_value(shuffles, tq.stat_mean, **MEANS | {"by": ["site", "arm"]})
    alone = [tq.p_value(tq.permutations(one, "arm"), tq.stat_mean, **MEANS) for one in sites]
    np.testing.assert_allclose(values(found, "p.value"), pd.concat(alone)["p.value"])


def test_groups_with_no_spread_of_their_own_tie_with_the_data():
    rows = pd.DataFrame({"arm": [0] * 5 + [1] * 3, "y": [0.1] * 5 + [0.7] * 3})
    found = tq.p_value(tq.permutations(rows, "arm"), tq.stat_mean, **MEANS)
    assert found["p.value"].item() == pytest.approx(1 / 56)


def test_a_p_value_is_never_0_and_is_the_same_for_a_ratio():
    shuffles = tq.permutations(arms((50, 50), shift=30), "arm", 99, seed=1)
    for contrast in ("difference", "ratio"):
        assert (
            tq.p_value(shuffles, tq.stat_mean, contrast=contrast, **MEANS)["p.value"].item() == 0.01
        )


def test_the_size_holds_where_the_small_group_has_the_larger_variance():
    # Each column is a trial. Plain differences would reject in 25%, and a doubled tail in 10%.
    arm = np.repeat([0, 1], [40, 10])
    noise = np.random.default_rng(1).normal(size=(50, 1000)) * (1 + 2 * arm[:, None])
    rows = pd.DataFrame(noise).assign(arm=arm)
    shuffles = tq.permutations(rows, "arm", 399, seed=1)
    found = tq.p_value(shuffles, tq.stat_mean, column=list(range(1000)), by="arm", reference=0)
    assert 0.03 < (found["p.value"] <= 0.05).mean() < 0.075


def test_max_t_steps_down(frame):
    rows = arms((5, 5), shift=4).assign(z=arms((5, 5), 1.5, 1)["y"], u=arms((5, 5), 0, 2)["y"])
    y, subsets = rows[["y", "z", "u"]].to_numpy(), list(map(list, combinations(range(10), 5)))
    t = np.abs([welch(y[one], np.delete(y, one, 0), axis=0) for one in subsets])
    observed, expected, least = t[-1], np.empty(3), 0
    for at in np.argsort(-observed):
        largest = t[:, observed <= observed[at]].max(axis=1)
        expected[at] = least = max(least, np.mean(largest >= observed[at] - 1e-9))
    shuffles, given = tq.permutations(frame(rows), "arm"), MEANS | {"column": ["y", "z", "u"]}
    found = tq.p_value(shuffles, tq.stat_mean, adjust="max-t", **given)
    np.testing.assert_allclose(values(found, "p.value"), expected)


def test_max_t_puts_a_functions_terms_on_one_scale():
    shuffles = tq.permutations(arms((20, 20)), "arm", 60, seed=1)

    def twice(rows):
        difference = np.subtract(*map(np.mean, samples(rows)))
        return {"metres": difference, "shifted feet": 100 + difference * 3.28}

    assert tq.p_value(shuffles, twice, adjust="max-t")["p.value"].nunique() == 1


def test_few_arrangements_are_each_listed_once(frame):
    rows = frame({"g": ["a", "b", "b", None, "c", "c", "a", "a"], "block": [1] * 5 + [2] * 3})
    listed = arrangements(tq.permutations(rows, "g", 180, strata="block"), "g")
    assert len(listed) == len(set(map(str, listed))) == 60 * 3
    assert all(sorted(one[5:]) == ["a", "a", "c"] for one in listed)
    assert len(tq.permutations(rows, "g", 179, strata="block")) == 179


def test_whole_clusters_are_shuffled(frame):
    cluster = np.repeat(np.arange(8), [2, 9, 3, 3, 5, 1, 4, 6])
    y = np.random.default_rng(1).normal(size=len(cluster))
    rows = pd.DataFrame({"school": cluster, "arm": cluster % 2, "y": y})
    shuffles = tq.permutations(frame(rows), "arm", group="school")
    listed = arrangements(shuffles, "arm")
    assert len(set(listed)) == 70
    assert all(pd.Series(one).groupby(cluster).nunique().max() == 1 for one in listed)

    def t(arm):
        clustered = rows.assign(**{"arm": arm, ".cluster": cluster})
        return tq.stat_mean(clustered, **MEANS).eval("estimate / `std.error`").item()

    found = tq.p_value(shuffles, tq.stat_mean, alternative="less", **MEANS)
    expected = np.mean(np.array(list(map(t, listed))) <= t(rows["arm"]) + 1e-9)
    assert values(found, "p.value") == pytest.approx(expected)
    with pytest.raises(tq.TidyuqError, match='"y".*varies within groups.*`strata`'):
        tq.permutations(frame(rows), "y", group="school")


def test_coefficients_are_studentised_by_robust_errors():
    rows = pd.DataFrame(linear_columns(30)).assign(x2=lambda d: np.sin(np.arange(30)))
    shuffles = tq.permutations(rows, "x2", 39, seed=1)
    fits = tq.fit_resamples(shuffles, tq.workflow("y ~ x1 + x2", tq.linear_reg()))
    frames = [rows, *map(tq.analysis, shuffles["splits"])]
    t = np.array([smf.ols("y ~ x1 + x2", one).fit(cov_type="HC3").tvalues["x2"] for one in frames])
    found = tq.p_value(fits, alternative="less")
    assert found["term"].tolist() == ["x2"]
    assert found["p.value"].item() == pytest.approx(np.mean(t <= t[0]))


def test_a_metric_is_tested_against_chance():
    rows = pd.DataFrame(
        {"y": [0, 0, 0, 0, 1, 1, 1], ".pred_1": [0.1, 0.2, 0.3, 0.6, 0.5, 0.7, 0.9]}
    )
    found = tq.p_value(tq.permutations(rows, "y"), tq.roc_auc, truth="y", alternative="greater")
    scores = rows[".pred_1"]
    expected = stats.mannwhitneyu(scores[4:], scores[:4], alternative="greater").pvalue
    assert found["p.value"].item() == pytest.approx(expected)


def test_equal_values_are_no_evidence():
    shuffles = tq.permutations(arms((30, 7)).assign(y=0.1), "arm", 50, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="No permutation changes"):
        assert tq.p_value(shuffles, tq.stat_mean, **MEANS)["p.value"].item() == 1


@pytest.mark.parametrize("by", ["arm", ["site", "arm"]])
def test_a_contrast_that_the_shuffles_leave_alone_is_refused(frame, by):
    rows = frame(arms((30, 30)).assign(site=np.arange(60) % 2))
    with pytest.raises(tq.TidyuqError, match='permuting "site" does not test that'):
        tq.p_value(tq.permutations(rows, "site", seed=1), tq.stat_mean, **MEANS | {"by": by})


def test_other_splits_are_refused():
    with pytest.raises(tq.TidyuqError, match="needs permutations"):
        tq.p_value(tq.bootstraps(arms()), tq.stat_mean, **MEANS)
    with pytest.raises(tq.TidyuqError, match="no random sample"):
        tq.p_value(tq.permutations(arms(), "arm").head(50), tq.stat_mean, **MEANS)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_ratio_above_1_is_greater_whatever_the_sign_of_the_means(sign):
    rows = pd.DataFrame({"arm": [0] * 4 + [1] * 4, "y": sign * np.array([3, 4, 4, 5, 6, 7, 7, 9])})
    shuffles = tq.permutations(rows, "arm")
    found = tq.p_value(shuffles, tq.stat_mean, contrast="ratio", alternative="greater", **MEANS)
    assert found[[".estimate", "p.value"]].to_numpy()[0] == pytest.approx([29 / 16, 1 / 70])
