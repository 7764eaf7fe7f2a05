"""`int_pctl`, and what all three kinds of interval share."""

from functools import partial, wraps

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from support import REFERENCE, as_pandas, by_key, linear_columns, reference, values

import tidyuq as tq

METHODS = {"percentile": tq.int_pctl, "student-t": tq.int_t, "BCa": tq.int_bca}
every_method = pytest.mark.parametrize("intervals", METHODS.values(), ids=METHODS)


def mean_of_y(rows):
    return rows["y"].mean()


def bounds(result):
    return np.column_stack([values(result, ".lower"), values(result, ".upper")])


def resamples_of_r(frame):
    rows = np.loadtxt(REFERENCE / "bootstrap_rows.csv.gz", int, delimiter=",")
    pairs = [(one, None) for one in rows]
    return tq.manual_rset(frame(reference("bootstrap_input")), pairs, kind="bootstrap")


def assert_matches_r(result, method):
    expected = reference("bootstrap_intervals")
    expected = expected[expected[".method"] == method]
    assert set(as_pandas(result)[".method"]) == {method}
    for end in (".lower", ".upper"):
        assert by_key(result, "term", end) == pytest.approx(by_key(expected, "term", end), abs=1e-6)


@pytest.mark.parametrize("method", ["percentile", "BCa"])
@pytest.mark.parametrize("model", [tq.linear_reg(), LinearRegression()], ids=str)
def test_coefficient_intervals_match_r(frame, method, model):
    fits = tq.fit_resamples(resamples_of_r(frame), tq.workflow("mpg ~ wt + hp", model))
    assert_matches_r(METHODS[method](fits), method)


def test_the_bootstrap_t_of_a_models_own_errors_matches_r(frame):
    fits = tq.fit_resamples(resamples_of_r(frame), tq.workflow("mpg ~ wt + hp", tq.linear_reg()))
    assert_matches_r(tq.int_t(fits.mutate(coefs=tq.map(".fit", tq.tidy)), "coefs"), "student-t")


def test_a_list_column_of_tidy_frames_matches_r():
    def least_squares(split):
        rows = tq.analysis(split)
        return sm.OLS(rows["mpg"], rows[["wt", "hp"]].assign(const=1.0)).fit()

    table = resamples_of_r(pd.DataFrame).mutate(
        model=tq.map("splits", least_squares), coefs=tq.map("model", tq.tidy)
    )
    for method, intervals in METHODS.items():
        assert_matches_r(intervals(table, "coefs"), method)
    assert_matches_r(tq.int_t(table, "model"), "student-t")


@every_method
def test_result_has_one_block_per_level_in_the_users_library(frame, intervals):
    data = frame(linear_columns())
    result = intervals(tq.bootstraps(data, 200, seed=1), mean_of_y, level=[0.5, 0.9])
    assert type(result) is type(data)
    assert list(result.columns) == [
        *("term", ".lower", ".estimate", ".upper", ".level", ".method", ".n")
    ]
    assert list(result["term"]) == ["mean_of_y"] * 2
    assert values(result, ".estimate") == pytest.approx([data["y"].mean()] * 2)
    (low, high), (lower, higher) = bounds(result)
    assert lower < low < data["y"].mean() < high < higher


def test_bounds_are_the_quantiles_of_a_function_given_its_arguments(frame):
    columns = linear_columns()
    boots = tq.bootstraps(frame(columns), 100, seed=1)
    result = tq.int_pctl(boots, lambda rows, name: rows[name].max() - 1, name="x1", level=0.8)
    replicates = [columns["x1"][split.in_id].max() - 1 for split in boots["splits"]]
    assert bounds(result)[0] == pytest.approx(np.quantile(replicates, [0.1, 0.9]))


@pytest.mark.parametrize(
    "shape",
    [
        dict,
        pd.Series,
        lambda named: pd.DataFrame([named]),
        lambda named: pl.DataFrame({"term": list(named), "estimate": list(named.values())}),
    ],
)
def test_every_shape_of_result_gives_the_same_terms(frame, shape):
    columns = linear_columns()
    boots = tq.bootstraps(frame(columns), 40, seed=1)
    result = tq.int_pctl(boots, lambda rows: shape({"a": rows["y"].mean(), "b": rows["y"].min()}))
    expected = {"a": columns["y"].mean(), "b": columns["y"].min()}
    assert by_key(result, "term", ".estimate") == pytest.approx(expected)


def test_dot_named_columns_are_keys(frame):
    def halves(rows):
        y = values(rows, "y")
        return frame({"term": "y", ".side": ["low", "high"], "estimate": [y.min(), y.max()]})

    columns = linear_columns()
    result = tq.int_pctl(tq.bootstraps(frame(columns), 40, seed=1), halves)
    expected = {"low": columns["y"].min(), "high": columns["y"].max()}
    assert by_key(result, ".side", ".estimate") == expected


def test_the_groups_of_a_summary_are_keys():
    data = pl.DataFrame(linear_columns())
    result = tq.int_pctl(
        tq.bootstraps(data, 40, seed=1), lambda rows: rows.group_by("g").agg(estimate=pl.mean("y"))
    )
    expected = data.to_pandas().groupby("g")["y"].mean().to_dict()
    assert by_key(result, "g", ".estimate") == pytest.approx(expected)


@every_method
def test_mean_and_sd_get_the_same_bounds_together_and_apart(frame, intervals):
    boots = tq.bootstraps(frame(linear_columns(12)), 60, seed=1)
    level = {"level": 0.6}
    together = intervals(boots, lambda rows: {"m": rows["y"].mean(), "s": rows["y"].std()}, **level)
    apart = [intervals(boots, one, **level) for one in (mean_of_y, lambda rows: rows["y"].std())]
    np.testing.assert_allclose(bounds(together), np.vstack([bounds(one) for one in apart]))


def test_workers_give_the_same_bounds():
    import joblib

    boots = tq.bootstraps(pd.DataFrame(linear_columns()), 40, seed=1)
    with joblib.parallel_config("threading"):
        spread = tq.int_pctl(boots, mean_of_y, n_jobs=2)
    pd.testing.assert_frame_equal(spread, tq.int_pctl(boots, mean_of_y))


def rare_reference(categorical):
    groups = np.repeat(["a", "b", "c"], [2, 19, 19])
    y = np.repeat([0, 10, 11], [2, 19, 19]) + np.random.default_rng(0).normal(0, 0.5, 40)
    return {"g": pd.Categorical(groups) if categorical else groups, "y": y}


def by_workflow(model, boots, formula):
    return tq.int_pctl(tq.fit_resamples(boots, tq.workflow(formula, model)))


def by_formula(read, boots, formula):
    return tq.int_pctl(boots, lambda rows: read(smf.ols(formula, as_pandas(rows)).fit()))


ROUTES = {
    "linear_reg": partial(by_workflow, tq.linear_reg()),
    "LinearRegression": partial(by_workflow, LinearRegression()),
    "OLS": partial(by_workflow, sm.OLS),
    "smf.ols": partial(by_formula, lambda model: model),
    "smf.ols params": partial(by_formula, lambda model: model.params),
    "Ridge": partial(by_workflow, Ridge(alpha=0.01)),
    "Lasso": partial(by_workflow, Lasso(alpha=0.001)),
}


@pytest.mark.filterwarnings("ignore:.*design matrix is rank")
@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_resamples_without_the_reference_level_give_no_contrast(frame, route, categorical):
    boots = tq.bootstraps(frame(rare_reference(categorical)), 50, seed=1)
    complete = sum(bool((split.in_id < 2).any()) for split in boots["splits"])
    with pytest.warns(tq.TidyuqWarning, match=f"{50 - complete} of 50 resamples give no value"):
        result = ROUTES[route](boots, "y ~ g")
    assert list(result[".n"]) == [complete] * 3
    assert 10 < by_key(result, "term", ".lower")["g[T.c]"] < 11.5


@pytest.mark.filterwarnings("ignore:.*design matrix is rank")
@pytest.mark.parametrize("formula", ["y ~ C(g)", "y ~ C(Q('g'))", "y ~ g.str.upper()"])
def test_a_lost_reference_is_found_however_a_formula_names_the_factor(formula):
    boots = tq.bootstraps(pd.DataFrame(rare_reference("C(" in formula)), 50, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="give no value"):
        result = ROUTES["smf.ols params"](boots, formula)
    assert values(result, ".lower")[-1] > 10


@pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")
@pytest.mark.parametrize("term", ["factor(g)", "as.factor(g)", "C(g)", "text + x"])
def test_a_function_that_fits_loses_the_same_resamples_as_fit_resamples(frame, term):
    """The reference level has 2 rows among 10 levels, or 20 of which the model can use only 2."""
    random = np.random.default_rng(0)
    g = np.r_[1, 1, np.arange(198) % 9 + 2]
    text = np.where(np.arange(200) < 20, "a", np.where(g % 2, "b", "c"))
    x = np.where((np.arange(200) < 20) & (g > 1), np.nan, random.normal(size=200))
    data = frame({"g": g, "text": text, "x": x, "y": random.normal(50.0 * (g == 1))})
    boots, workflow = tq.bootstraps(data, 40, seed=1), tq.workflow(f"y ~ {term}", tq.linear_reg())
    found, expected = (
        tq.int_pctl(boots, workflow.fit),
        by_workflow(tq.linear_reg(), boots, f"y ~ {term}"),
    )
    complete = sum(bool((split.in_id < 2).any()) for split in boots["splits"])
    assert values(found, ".n")[0] == complete < 40
    np.testing.assert_allclose(bounds(found)[:2], bounds(expected)[:2])


@pytest.mark.parametrize("route", ["linear_reg", "smf.ols"])
def test_a_lost_level_costs_only_its_own_term(route):
    columns = rare_reference(categorical=False)
    columns["g"] = np.where(columns["g"] == "a", "bb", columns["g"])
    with pytest.warns(tq.TidyuqWarning, match=r'no value for "g\[T.bb\]";'):
        result = ROUTES[route](tq.bootstraps(pd.DataFrame(columns), 50, seed=1), "y ~ g")
    assert by_key(result, "term", ".n")["g[T.c]"] == 50


@pytest.mark.filterwarnings("ignore:.*design matrix is rank")
@pytest.mark.parametrize("route", ["linear_reg", "LinearRegression", "OLS", "smf.ols"])
def test_collinear_terms_are_named_and_missing_and_the_others_right(frame, route):
    columns = linear_columns()
    boots = tq.bootstraps(frame({**columns, "x3": 2 * columns["x1"]}), 40, seed=1)
    with pytest.warns(tq.TidyuqWarning, match='No resample gives a value for "x1", "x3"'):
        result = ROUTES[route](boots, "y ~ x1 + x2 + x3")
    assert np.isnan(bounds(result)[[1, 3]]).all()
    assert np.isnan(values(result, ".estimate")[[1, 3]]).all()
    expected = ROUTES["linear_reg"](boots, "y ~ x1 + x2")
    np.testing.assert_allclose(bounds(result)[[0, 2]], bounds(expected)[[0, 2]])


@pytest.mark.parametrize("intervals", [tq.int_t, tq.int_bca])
def test_collinear_terms_leave_the_other_methods_right_too(intervals):
    data = pd.DataFrame(linear_columns()).assign(x3=lambda rows: 2 * rows["x1"])
    boots = tq.bootstraps(data, 200, seed=1)
    fits, plain = (
        tq.fit_resamples(boots, tq.workflow(formula, tq.linear_reg()))
        for formula in ("y ~ x1 + x2 + x3", "y ~ x1 + x2")
    )
    with pytest.warns(tq.TidyuqWarning, match='No resample gives a value for "x1", "x3"'):
        result = intervals(fits, level=0.8)
    np.testing.assert_allclose(bounds(result)[[0, 2]], bounds(intervals(plain, level=0.8))[[0, 2]])


def test_a_penalty_determines_collinear_terms():
    data = pd.DataFrame(linear_columns()).assign(x3=lambda rows: 2 * rows["x1"])
    boots = tq.bootstraps(data, 40, seed=1)
    samples = map(tq.analysis, boots["splits"])
    slopes = [Ridge().fit(rows[["x1", "x3"]], rows["y"]).coef_ for rows in samples]
    result = by_workflow(Ridge(), boots, "y ~ x1 + x3")
    np.testing.assert_allclose(bounds(result)[1:].T, np.quantile(slopes, [0.025, 0.975], axis=0))


@pytest.mark.parametrize("gap", [lambda: np.nan, lambda: None, lambda: 1 / 0])
def test_resamples_that_give_no_value_are_counted(frame, gap):
    data = frame({"y": np.arange(30.0)})
    boots = tq.bootstraps(data, 150, seed=1)
    complete = sum(0 in split.in_id for split in boots["splits"])
    with pytest.warns(tq.TidyuqWarning, match=f"{150 - complete} of 150 resamples"):
        result = tq.int_pctl(boots, lambda rows: gap() if rows["y"].min() else rows["y"].mean())
    assert list(result[".n"]) == [complete]


def test_a_function_that_always_fails_raises_its_own_error(frame):
    with pytest.raises(ZeroDivisionError):
        tq.int_pctl(tq.bootstraps(frame(linear_columns()), 40, seed=1), lambda rows: 1 / 0)


@every_method
def test_too_few_resamples_are_reported(frame, intervals):
    boots = tq.bootstraps(frame(linear_columns()), 10, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="19 are the least, and 1,000 are usual"):
        intervals(boots, tq.rmse, truth="y", estimate="x1", level=0.9)


@every_method
def test_folds_are_refused(frame, intervals):
    with pytest.raises(tq.TidyuqError, match="need bootstrap resamples"):
        intervals(tq.vfold_cv(frame(linear_columns()), seed=1), mean_of_y)


def test_permutations_are_refused(frame):
    with pytest.raises(tq.TidyuqError, match="need bootstrap resamples"):
        tq.int_pctl(tq.permutations(frame(linear_columns()), "y", seed=1), mean_of_y)


def test_stratifying_on_the_outcome_is_reported(frame):
    boots = tq.bootstraps(frame(linear_columns()), 40, strata="event", seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("event ~ x1", tq.logistic_reg()))
    with pytest.warns(tq.TidyuqWarning, match='stratified on the outcome "event"'):
        result = tq.int_pctl(fits)
    assert set(result[".event"]) == {"yes"}


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((), {}, "left out only after `fit_resamples`"),
        (("spilts",), {}, 'Did you mean "splits"'),
        (("id",), {}, "must be a number"),
        (("id",), {"levle": 0.9}, '"levle" are not known'),
        ((mean_of_y,), {"level": 95}, "write 0.95"),
        ((tq.rmse,), {}, "needs `truth=`"),
        ((lambda rows: rows,), {}, '"term" and "estimate"'),
        ((lambda rows: {},), {}, "gave no values"),
    ],
)
def test_bad_arguments_name_the_remedy(frame, arguments, options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.int_pctl(tq.bootstraps(frame(linear_columns()), 40, seed=1), *arguments, **options)


def test_a_column_given_as_a_list_has_no_estimate(frame):
    boots = tq.bootstraps(frame(linear_columns()), 40, seed=1).mutate(x=list(range(40)))
    with pytest.raises(tq.TidyuqError, match="Make it with `tq.map`"):
        tq.int_pctl(boots, "x")


def test_a_wrapper_around_a_metric_is_called_as_it_is():
    @wraps(tq.rmse)
    def mse(rows, **options):
        return tq.rmse(rows, **options)[".estimate"][0] ** 2

    boots = tq.bootstraps(pd.DataFrame({"y": [0.0, 4.0], ".pred": 2.0}), 40, seed=1)
    assert values(tq.int_pctl(boots, mse, truth="y"), ".estimate") == [4]


@pytest.mark.parametrize("column", [".metrics", ".predictions"])
def test_a_column_made_from_held_out_rows_is_no_statistic(backend, column):
    boots = tq.bootstraps(tq.datasets.concrete(backend=backend), 5, seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("compressive_strength ~ age", tq.linear_reg()))
    for statistic in (column, "size"):
        with pytest.raises(tq.TidyuqError, match="Use `optimism`"):
            tq.int_pctl(fits.mutate(size=tq.map(column, len)), statistic)
