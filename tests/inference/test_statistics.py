"""Statistics as users write them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from support import as_pandas, by_key, linear_columns, values

import tidyuq as tq

COLUMNS = linear_columns()


def test_an_estimate_outside_all_of_its_replicates_is_announced(frame):
    boots = tq.bootstraps(frame(COLUMNS), 40, seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("y ~ x1", DecisionTreeRegressor()))
    score = tq.map(["splits", ".fit"], lambda s, fit: tq.rmse(fit.augment(tq.assessment(s)), "y"))
    with pytest.warns(tq.TidyuqWarning, match='"rmse", from the original data, lies outside'):
        tq.int_pctl(fits.mutate(held_out=score), "held_out")

    null = tq.parametric_bootstraps(frame(COLUMNS), tq.workflow("y ~ 1", tq.linear_reg()), seed=1)
    with pytest.warns(tq.TidyuqWarning, match='"x1", from the original data, lies outside'):
        tq.int_t(tq.fit_resamples(null, tq.workflow("y ~ x1", tq.linear_reg())))


def test_three_clusters_fall_back_to_students_t_and_not_to_rounding(frame):
    with pytest.warns(tq.TidyuqWarning, match="falls back to the percentile"):
        found = tq.reg_intervals(frame(COLUMNS), "y ~ x1", group="g", seed=1)
    rows = pd.DataFrame(COLUMNS)
    whole, *parts = (
        smf.ols("y ~ x1", rows[rows["g"] != left_out]).fit().params for left_out in [None, *"abc"]
    )
    reach = stats.t.ppf(0.975, 2) * np.linalg.norm(np.array(parts) - whole.to_numpy(), axis=0)
    np.testing.assert_allclose(values(found, ".upper"), whole + reach, rtol=1e-6)
    np.testing.assert_allclose(values(found, ".lower"), whole - reach, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")
@pytest.mark.parametrize("terms", ["x1 + x2 + firm", "x1 + x2 * firm"])
def test_a_lost_reference_costs_only_the_terms_that_depend_on_it(terms):
    data = pd.DataFrame(COLUMNS).assign(firm=np.repeat(list("abcdef"), 10))
    boots = tq.group_bootstraps(data, "firm", 30, seed=1)
    found = tq.int_pctl(boots, lambda rows: smf.ols(f"y ~ {terms}", rows).fit())
    with_reference = sum(split.in_id.min() < 10 for split in boots["splits"])
    counts = by_key(found, "term", ".n")
    assert counts["(Intercept)"] == with_reference < 30 == counts["x1"]
    assert counts["x2"] == (with_reference if "*" in terms else 30)


def test_a_summary_may_be_grouped_by_a_number(frame):
    def means(rows):
        summary = pl.DataFrame(as_pandas(rows)).group_by("year")
        return summary.agg(n=pl.len(), estimate=pl.col("y").mean())

    data = pd.DataFrame(COLUMNS).assign(year=2000 + np.arange(60) % 2)
    found = tq.int_pctl(tq.bootstraps(frame(data), 40, seed=1), means)
    assert by_key(found, "year", ".estimate") == pytest.approx(dict(data.groupby("year").y.mean()))
    assert list(found[".n"]) == [40, 40]


@pytest.mark.parametrize("option", ["by", "conf"])
def test_an_argument_that_the_function_does_not_take_is_named(frame, option):
    with pytest.raises(tq.TidyuqError, match=f"'{option}'.*group rows inside it"):
        tq.int_pctl(tq.bootstraps(frame(COLUMNS)), lambda rows: 1, **{option: "g"})


@pytest.mark.parametrize("grouped", [False, True])
def test_a_function_gets_each_analysis_frame_and_may_change_it(frame, grouped):
    data = frame(pd.DataFrame(COLUMNS).assign(site=np.arange(60) // 5).iloc[::-1])
    boots = tq.group_bootstraps(data, "site", 150) if grouped else tq.bootstraps(data, 150)
    seen = []

    def overwriting(rows):
        seen.append(as_pandas(rows).copy())
        if isinstance(rows, pd.DataFrame):
            rows.iloc[:, 0] = 0.0
            rows["new"] = 1
        else:
            rows[0, "x1"] = 0.0
        return rows["y"].mean()

    tq.int_pctl(boots, overwriting)
    for found, split in zip(seen[1:], boots["splits"], strict=True):
        pd.testing.assert_frame_equal(found, as_pandas(tq.analysis(split)))


def test_naming_the_axes_of_one_resample_leaves_the_others_alone():
    def count_and_name(data):
        named = (data.columns.name is not None) + (data.index.name is not None)
        data.columns.name, data.index.name = "variable", "row"
        return {"mean": named + data["x"].mean()}

    boots = tq.bootstraps(pd.DataFrame({"x": np.arange(30.0)}), 200, seed=1)
    expected = tq.int_pctl(boots, lambda data: {"mean": data["x"].mean()}, level=0.8)
    pd.testing.assert_frame_equal(tq.int_pctl(boots, count_and_name, level=0.8), expected)
    assert tq.analysis(boots["splits"][0]).columns.name is None


def test_terms_that_come_in_changing_orders_keep_their_values():
    def means(rows):
        return rows.groupby("g", sort=False)["y"].mean()

    boots = tq.bootstraps(pd.DataFrame(COLUMNS), 100, seed=1)
    expected = pd.DataFrame([means(tq.analysis(one)) for one in boots["splits"]]).quantile(0.025)
    for statistic in (means, lambda rows: means(rows).to_dict()):
        found = by_key(tq.int_pctl(boots, statistic), "term", ".lower")
        assert found == pytest.approx(expected.to_dict())


def test_a_category_keeps_its_terms_in_resamples_that_lack_its_gap():
    data = pd.DataFrame({"k": pd.Categorical([None, *[0, 1] * 30])})
    with pytest.warns(tq.TidyuqWarning, match="give no value"):
        found = tq.int_pctl(
            tq.bootstraps(data, 200, seed=1), lambda rows: rows["k"].value_counts(dropna=False)
        )
    counts = by_key(found, "term", ".n")
    assert (len(counts), counts["0"], counts["1"]) == (3, 200, 200)


def test_a_users_own_bootstrap_may_lack_a_common_level(frame):
    random, g = np.random.default_rng(1), np.repeat(list("ab"), 100)
    data = frame({"g": g, "y": 5.0 * (g == "b") + random.normal(size=200)})
    starts = 50 * random.integers(4, size=(200, 4, 1))
    boots = tq.manual_rset(
        data, [((one + np.arange(50)).ravel(), None) for one in starts], kind="bootstrap"
    )
    with pytest.warns(tq.TidyuqWarning, match="give no value"):
        found = tq.int_pctl(tq.fit_resamples(boots, tq.workflow("y ~ g", Ridge())))
    has_both = (starts < 100).any(axis=1) & (starts >= 100).any(axis=1)
    assert by_key(found, "term", ".n")["g[T.b]"] == has_both.sum()
    assert by_key(found, "term", ".lower")["g[T.b]"] > 4
