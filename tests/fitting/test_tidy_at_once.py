"""`tq.map(".fit", tq.tidy)` on fits made in blocks, against a fit and a table for each split."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression, Ridge
from support import as_pandas, linear_columns, make_frame

import tidyuq as tq
from tidyuq.resampling.unnest import Stacked
from tidyuq.workflows.batched import BatchedFits

LINE = tq.workflow("y ~ x1 + x2 + g", tq.linear_reg())
SCHEMES = {
    "bootstraps": partial(tq.bootstraps, times=6, seed=1),
    "repeated folds": partial(tq.vfold_cv, v=3, repeats=2, seed=1),
    "one left out": lambda data: tq.loo_cv(data).head(4),
    "windows": partial(tq.sliding_window, lookback=69, step=10),
    "permuted outcome": partial(tq.permutations, permute="y", times=4, seed=1),
}
WORKFLOWS = {
    "linear": LINE,
    "logistic": tq.workflow("event ~ x1 + g", tq.logistic_reg()),
    "poisson": tq.workflow("count ~ 0 + x1 + g", tq.poisson_reg()),
    "LinearRegression": tq.workflow("y ~ x1 + g", LinearRegression()),
    "Ridge": tq.workflow("y ~ x1 + g", Ridge(fit_intercept=False)),
}


def rows(backend):
    weights = np.random.default_rng(1).uniform(0.5, 3, 120)
    return make_frame(linear_columns(120) | {"w": weights}, backend)


def both_ways(fits):
    return fits.mutate(fast=tq.map(".fit", tq.tidy), slow=tq.map(".fit", lambda fit: tq.tidy(fit)))


def assert_alike(found, expected):
    assert type(found) is type(expected)
    assert list(found.dtypes) == list(expected.dtypes)
    pd.testing.assert_frame_equal(as_pandas(found), as_pandas(expected), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("model", WORKFLOWS)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_tables_are_those_of_single_fits(scheme, model, weights, backend):
    fits = tq.fit_resamples(SCHEMES[scheme](rows(backend)), WORKFLOWS[model], weights=weights)
    table = both_ways(fits)
    assert isinstance(table["fast"].cell, Stacked) == isinstance(fits.result.fits, BatchedFits)
    assert_alike(table.unnest("fast"), table.unnest("slow"))
    assert_alike(table["fast"][-1], table["slow"][-1])


def test_they_follow_filters_and_pickle(backend):
    fits = tq.fit_resamples(tq.bootstraps(rows(backend), 6, seed=1), LINE)
    odd = both_ways(fits.filter([False, True] * 3))
    table = pickle.loads(pickle.dumps(odd.select("fast"))).filter([True, False, True])
    assert_alike(table.unnest("fast"), odd.filter([True, False, True]).unnest("slow"))
    assert not len(table.head(0).unnest("fast"))


def test_rows_that_are_left_out_add_no_degrees_of_freedom(backend):
    columns = linear_columns(40)
    columns["x1"][:15] = np.nan
    with pytest.warns(tq.TidyuqWarning, match="Left out 15"):
        fits = tq.fit_resamples(tq.vfold_cv(make_frame(columns, backend), 4, seed=1), LINE)
    expected = smf.ols("y ~ x1 + x2 + g", as_pandas(tq.analysis(fits["splits"][0]))).fit().pvalues
    found = as_pandas(both_ways(fits)["fast"][0]).set_index("term")["p.value"]
    np.testing.assert_allclose(found[["x2", "g[T.b]"]], expected[["x2", "g[T.b]"]])


def test_their_intervals_are_those_of_the_coefficients(backend):
    fits = tq.fit_resamples(tq.bootstraps(rows(backend), 400, seed=1), LINE)
    tidied = fits.mutate(terms=tq.map(".fit", tq.tidy))
    for method in (tq.int_t, tq.int_bca):
        assert_alike(method(tidied, "terms", level=0.8), method(fits, level=0.8))


@pytest.mark.parametrize(
    ("formula", "n", "message"),
    [("y ~ x1 + I(2 * x1)", 30, "cannot determine"), ("y ~ x1 + x2", 4, "errors are missing")],
)
def test_tidys_warnings_still_come(formula, n, message):
    folds = tq.loo_cv(pd.DataFrame(linear_columns(n)))
    fits = tq.fit_resamples(folds, tq.workflow(formula, tq.linear_reg()))
    with pytest.warns(tq.TidyuqWarning, match=message):
        fits.mutate(terms=tq.map(".fit", tq.tidy))


def test_a_users_own_tidy_of_fits_is_called():
    fits, usual = tq.fit_resamples(tq.vfold_cv(rows("pandas"), 2), LINE), tq.tidy.dispatch(tq.Fit)
    tq.tidy.register(tq.Fit, lambda fit: "mine")
    try:
        assert list(fits.mutate(terms=tq.map(".fit", tq.tidy))["terms"]) == ["mine", "mine"]
    finally:
        tq.tidy.register(tq.Fit, usual)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("strata", [None, "event"])
@pytest.mark.parametrize(
    ("formula", "permute", "is_batched"),
    [
        ("y ~ x1 + x2 + g", "x1", True),
        ("y ~ x1 + x2 + g", "g", True),
        ("y ~ x1", "x1", True),
        ("y ~ 0 + g", "g", True),
        ("y ~ 0 + g + x1", "x1", True),
        ("y ~ x1 * g + I(x1^2) + x2", ["x1", "g"], True),
        ("y ~ x1 * g", "g", False),
        ("y ~ I(x1 - x2)", "x1", False),
        ("y ~ x1 + x2", ["y", "x1"], False),
        ("y ~ x1 + x2", ["y", "w"], False),
        ("y ~ x1 + x2", ["x2", "w"], None),
    ],
)
def test_permutations_give_the_fits_to_their_frames(
    formula, permute, is_batched, strata, weights, backend
):
    workflow = tq.workflow(formula, tq.linear_reg())
    shuffles = tq.permutations(rows(backend), permute, 3, strata=strata, seed=1)
    fits = tq.fit_resamples(shuffles, workflow, weights=weights)
    assert is_batched in (isinstance(fits.result.fits, BatchedFits), None)
    table = fits.mutate(
        found=tq.map(".fit", tq.tidy),
        expected=tq.map(
            "splits", lambda one: tq.tidy(workflow.fit(tq.analysis(one), weights=weights))
        ),
    )
    assert_alike(table.unnest("found"), table.unnest("expected"))


def test_a_permutation_that_makes_two_columns_alike_has_no_estimate_of_either():
    data = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [1.0, 2, 4, 8]})
    shuffles = tq.permutations(data, "a", 30, seed=1)
    fits = tq.fit_resamples(shuffles, tq.workflow("y ~ a + b", tq.linear_reg()))
    are_alike = [abs(tq.analysis(one)["a"].corr(data["b"])) > 0.99 for one in fits["splits"]]
    assert 0 < sum(are_alike) < 30
    lost = np.isnan(fits.result.fits.coefficients().estimates[:, 1:])
    assert lost.tolist() == [[one, one] for one in are_alike]


def test_a_table_that_is_changed_in_place_stays_changed():
    fits = tq.fit_resamples(tq.vfold_cv(rows("pandas"), 3, seed=1), LINE)
    table = both_ways(fits)
    assert table["fast"].described(3) == table["slow"].described(3)
    for cell in (*table["fast"], *table["slow"]):
        cell["twice"] = 2 * cell["estimate"]
    assert table["fast"].described(3) == table["slow"].described(3)
    assert_alike(table.unnest("fast"), table.unnest("slow"))


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("permute", ["w", "y"])
def test_a_fraction_of_a_weight_counts_once_its_row_is_complete(permute):
    data = rows("pandas").assign(w=[0.5] * 30 + [1] * 90)
    data.loc[:29, "y"] = np.nan
    workflow, shuffles = tq.workflow("y ~ x1", Ridge()), tq.permutations(data, permute, 2, seed=1)
    fits = tq.fit_resamples(shuffles, workflow, weights="w")
    drawn = tq.analysis(shuffles["splits"][0]).dropna()
    expected = Ridge().fit(drawn[["x1"]], drawn["y"], drawn["w"])
    found = tq.tidy(fits[".fit"][0])["estimate"]
    np.testing.assert_allclose(found, [expected.intercept_, *expected.coef_])
