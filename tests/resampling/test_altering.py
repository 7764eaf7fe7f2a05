"""Schemes that change values: permutations and parametric bootstraps."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import GammaRegressor, LinearRegression, PoissonRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from support import as_pandas, linear_columns, values

import tidyuq as tq
from tidyuq.inference.summary_statistic import OfSummaries
from tidyuq.resampling.schemes.permutations import lowest
from tidyuq.resampling.table.resamples import splits_of
from tidyuq.workflows.result_columns import fitted_results

COLUMNS = linear_columns(40)
X = sm.add_constant(COLUMNS["x1"])
LINE = tq.workflow("y ~ x1", tq.linear_reg())


def outcomes(table, name="y"):
    """Splits × rows."""
    splits = table._splits
    drawn = (splits.scheme.replacements(splits.table, number)[name] for number in splits.numbers)
    return np.array([np.asarray(one) for one in drawn])


def test_permutations_are_uniform(frame):
    table = tq.permutations(frame({"y": range(9), "x": range(9)}), "y", 600, seed=1)
    counts = Counter(tuple(np.argsort(one[:3])) for one in outcomes(table))
    assert sorted(counts.values()) == pytest.approx([100] * 6, abs=28)
    assert table["id"][0] == "Permutations001"


def test_columns_move_together_within_strata_and_keep_their_dtypes(frame):
    row = np.arange(30)
    data = frame({"a": row, "b": pd.Categorical(row.astype(str)), "c": row, "block": row % 3})
    shuffled = tq.analysis(tq.permutations(data, ["a", "b"], strata="block", seed=1)["splits"][0])
    assert list(shuffled.dtypes) == list(data.dtypes)
    assert sorted(shuffled["a"]) == shuffled["c"].to_list() == list(row) != shuffled["a"].to_list()
    assert [str(one) for one in shuffled["a"]] == shuffled["b"].to_list()
    assert np.array_equal(values(shuffled, "a") % 3, row % 3)


@pytest.mark.parametrize("model", [tq.linear_reg(), LinearRegression(), sm.OLS])
@pytest.mark.parametrize("method", ["parametric", "residual", "wild"])
def test_slopes_vary_as_the_matching_standard_error_says(frame, model, method):
    y = 1 + COLUMNS["x1"] + COLUMNS["x1"] ** 2 * np.random.default_rng(1).normal(size=40)
    data, fitted = frame({"x1": COLUMNS["x1"], "y": y}), sm.OLS(y, X).fit()
    boots = tq.parametric_bootstraps(
        data, tq.workflow("y ~ x1", model), 1500, method=method, seed=1
    )
    slopes = outcomes(boots) @ np.linalg.pinv(X)[1]
    assert fitted.HC2_se[1] > 1.4 * fitted.bse[1]
    scaled = fitted.resid / np.sqrt(1 - fitted.get_influence().hat_matrix_diag)
    pooled = scaled.std() * np.sqrt(fitted.normalized_cov_params[1, 1])
    expected = {"parametric": fitted.bse[1], "residual": pooled, "wild": fitted.HC2_se[1]}[method]
    assert slopes.std() == pytest.approx(expected, rel=0.06)
    assert slopes.mean() == pytest.approx(fitted.params[1], abs=0.1 * expected)


def test_residuals_are_corrected_for_leverage_on_the_models_scale(frame):
    data, fitted = frame({**COLUMNS, "y": np.exp(COLUMNS["y"])}), sm.OLS(COLUMNS["y"], X).fit()
    scaled = fitted.resid / np.sqrt(1 - fitted.get_influence().hat_matrix_diag)

    def noise(method):
        workflow = tq.workflow("log(y) ~ x1", tq.linear_reg())
        split = tq.parametric_bootstraps(data, workflow, method=method, seed=1)["splits"][0]
        return np.log(values(tq.analysis(split), "y")) - fitted.fittedvalues

    assert np.abs(noise("wild")) == pytest.approx(np.abs(scaled))
    assert np.abs(noise("residual")[:, None] - (scaled - scaled.mean())).min(axis=1).max() < 1e-9


def test_a_model_that_fits_its_rows_perfectly_still_gets_noise(frame):
    workflow = tq.workflow("y ~ x1", DecisionTreeRegressor())
    for method in ("parametric", "residual", "wild"):
        boots = tq.parametric_bootstraps(frame(COLUMNS), workflow, 50, method=method, seed=1)
        assert 1 < (outcomes(boots) - COLUMNS["y"]).std() < 2.5


@pytest.mark.parametrize(
    "model",
    [
        tq.poisson_reg(),
        PoissonRegressor(),
        sm.Poisson,
        partial(sm.GLM, family=sm.families.Poisson()),
    ],
)
def test_count_models_draw_poisson_counts(frame, model):
    data, workflow = frame(COLUMNS), tq.workflow("count ~ x1", model)
    drawn = outcomes(tq.parametric_bootstraps(data, workflow, 1000, seed=1), "count")
    means = values(workflow.fit(data).predict(data), ".pred")
    assert drawn.dtype.kind == "i"
    assert drawn.mean(axis=0) == pytest.approx(means, rel=0.15)
    assert (drawn.var(axis=0) / means).mean() == pytest.approx(1, abs=0.04)


def test_gamma_models_draw_positive_outcomes_with_the_datas_dispersion(frame):
    x = np.linspace(-1, 1, 1000)
    data = frame({"x": x, "y": np.exp(x) * np.random.default_rng(0).gamma(2, 0.5, 1000)})
    boots = tq.parametric_bootstraps(
        data, tq.workflow("y ~ x", GammaRegressor(alpha=0)), 20, seed=1
    )
    ratios = outcomes(boots) / np.exp(x)
    assert ratios.min() > 0
    assert (ratios.mean(), ratios.var()) == pytest.approx((1, 0.5), abs=0.08)


@pytest.mark.parametrize(("name", "model"), [("event", tq.logistic_reg()), ("g", GaussianNB())])
def test_classes_are_drawn_by_their_probabilities_in_their_own_dtype(frame, name, model):
    levels = sorted(set(COLUMNS[name]), reverse=True)
    data = frame({**COLUMNS, name: pd.Categorical(COLUMNS[name], ["unused", *levels])})
    workflow = tq.workflow(f"{name} ~ y", model)
    boots = tq.parametric_bootstraps(data, workflow, 600, seed=1)
    assert list(tq.analysis(boots["splits"][0]).dtypes) == list(data.dtypes)
    probabilities, drawn = workflow.fit(data).predict(data, type="prob"), outcomes(boots, name)
    for level in levels:
        expected = values(probabilities, f".pred_{level}")
        assert (drawn == level).mean(axis=0) == pytest.approx(expected, abs=0.08)


def test_rows_that_cannot_be_fitted_and_other_columns_stay_as_they_were(frame):
    original = pd.DataFrame(COLUMNS)
    original.loc[0, "x1"] = original.loc[1, "y"] = np.nan
    with pytest.warns(tq.TidyuqWarning, match="2 rows of 40"):
        boots = tq.parametric_bootstraps(frame(original), LINE, seed=1)
    drawn = as_pandas(tq.analysis(boots["splits"][0]))
    pd.testing.assert_frame_equal(drawn.head(2), original.head(2))
    pd.testing.assert_frame_equal(drawn.drop(columns="y"), original.drop(columns="y"))
    assert (drawn["y"] != original["y"])[2:].all()


@pytest.mark.parametrize(
    "make",
    [partial(tq.permutations, permute="y"), partial(tq.parametric_bootstraps, workflow=LINE)],
)
def test_models_are_fitted_to_the_altered_outcomes(frame, make):
    table = make(frame(COLUMNS), times=4, seed=1)
    slopes = [tq.tidy(fit)["estimate"][1] for fit in tq.fit_resamples(table, LINE)[".fit"]]
    assert slopes == pytest.approx(outcomes(table) @ np.linalg.pinv(X)[1])


def simulate(formula, model, method="parametric"):
    return lambda data: tq.parametric_bootstraps(data, tq.workflow(formula, model), method=method)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: tq.permutations(data, []), "no column"),
        (lambda data: tq.permutations(data, list(COLUMNS)), "every column"),
        (lambda data: tq.permutations(data, "g", strata="g"), "both `permute` and `strata`"),
        (lambda data: tq.assessment(tq.permutations(data, "y")["splits"][0]), "no assessment"),
        (lambda data: tq.parametric_bootstraps(data, "y ~ x1"), "`workflow`"),
        (lambda data: tq.parametric_bootstraps(data.head(2), LINE), "no residuals"),
        (simulate("y ~ x1", tq.linear_reg(), "pairs"), '"wild"'),
        (simulate("event ~ x1", tq.logistic_reg(), "wild"), "cannot have"),
        (simulate("count ~ x1", tq.poisson_reg(), "residual"), "cannot have"),
        (simulate("event ~ x1", LinearSVC()), "no probabilities"),
        (simulate("y ~ x1", sm.RLM), "none of these"),
    ],
)
def test_bad_input_is_named(frame, call, message):
    with pytest.raises(tq.TidyuqError, match=message):
        call(frame(COLUMNS))


def test_normal_draws_have_the_residual_variance_whatever_the_leverages(frame):
    x, y = np.array([0.0, 1, 2, 3, 30]), np.array([0.0, 1, 2, 3, 0])
    slope, intercept = np.polyfit(x, y, 1)
    means = intercept + slope * x
    line = tq.workflow("y ~ x", tq.linear_reg())
    boots = tq.parametric_bootstraps(frame({"x": x, "y": y}), line, 600, seed=1)
    noise = [tq.analysis(split)["y"].to_numpy() - means for split in boots["splits"]]
    assert np.var(noise) == pytest.approx(np.sum((y - means) ** 2) / 3, rel=0.07)


@pytest.mark.parametrize("dtype", [int, float, str])
def test_permutations_keep_numbered_pairs_whole(frame, dtype):
    pair = np.arange(100) // 2
    data = frame({"pair": pair.astype(dtype), "home": pair, "y": np.arange(100)})

    def moves(**options):
        shuffles = tq.permutations(data, "y", 5, strata="pair", seed=1, **options)
        return np.array(
            [tq.analysis(one)["y"].to_numpy() // 2 - pair for one in shuffles["splits"]]
        )

    assert not moves().any()
    assert moves(breaks=4).any() == (dtype is not str)


def test_permutations_bin_whole_numbers_that_seldom_repeat(frame):
    age = np.repeat(np.arange(60), [2, 2, 1] * 20)
    data = frame({"age": age, "y": np.arange(100)})
    split = tq.permutations(data, "y", strata="age", seed=1)["splits"][0]
    shuffled = tq.analysis(split)["y"].to_numpy()
    assert (age[shuffled] // 15 == age // 15).all()
    assert np.mean(age[shuffled] != age) > 0.8


def test_draws_below_zero_for_a_square_root_are_announced(frame):
    with pytest.warns(tq.TidyuqWarning, match=r"drawn for sqrt\(count\) are impossible"):
        tq.parametric_bootstraps(
            frame(linear_columns(200)), tq.workflow("sqrt(count) ~ x1", tq.linear_reg()), seed=1
        )


@pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")
@pytest.mark.parametrize("case", ["a predictor moves", "an outcome is missing", "one has no log"])
def test_permutations_that_change_more_than_the_outcomes_values_equal_the_loop(frame, case):
    rows = pd.DataFrame(linear_columns(8)).assign(y=np.arange(1.0, 9), w=[0] + [1] * 7)
    if case != "a predictor moves":
        rows.loc[0, "y"] = np.nan if "missing" in case else 0
    moved = "x1" if "predictor" in case else "y"
    weights = None if "missing" in case else "w"
    workflow = tq.workflow("log(y) ~ x1", tq.linear_reg())
    fits = tq.fit_resamples(
        tq.permutations(frame(rows), moved, 40, seed=1), workflow, weights=weights
    )
    slopes = fitted_results(fits).fits.coefficients().estimates[:, 1]
    for split, slope in zip(fits["splits"], slopes, strict=True):
        kept = as_pandas(tq.analysis(split)).dropna().query("w > 0" if weights else "w >= 0")
        expected = np.polyfit(kept["x1"], np.log(kept["y"]), 1)[0] if kept["y"].all() else np.nan
        np.testing.assert_allclose(slope, expected)
    notes = " ".join(tq.collect_notes(fits)["note"])
    assert ("has no log" in notes) == (case == "one has no log")


@pytest.mark.parametrize("strata", [None, "g"])
def test_a_column_is_shuffled_alike_whatever_its_dtype_or_company(frame, strata):
    whole = np.arange(50)
    data = frame({"a": whole, "b": whole / 1, "c": whole.astype(str), "g": whole % 2})

    def shuffled(names):
        split = tq.permutations(data, names, 2, strata=strata, seed=1)["splits"][1]
        assert list(tq.analysis(split).dtypes) == list(data.dtypes)
        return [int(one) for one in tq.analysis(split)[names[0]]]

    assert shuffled(["a"]) == shuffled(["b"]) == shuffled(["c"]) == shuffled(["a", "b"])
    assert shuffled(["a"]) != list(whole)


@pytest.mark.parametrize("treated", [30, 2500, 4900])
def test_two_arms_of_many_rows_are_dealt_evenly(frame, treated):
    data = frame({"arm": np.arange(5000) < treated, "y": np.arange(5000)})
    splits = tq.permutations(data, "arm", 400, seed=1)["splits"]
    arms = np.array([tq.analysis(split)["arm"] for split in splits])
    assert (arms.sum(axis=1) == treated).all()
    # The sum of the treated rows' ranks has Wilcoxon's mean and variance.
    sd = np.sqrt(treated * (5000 - treated) * 5001 / 12)
    z = (arms @ np.arange(5000) - treated * 4999 / 2) / sd
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.15)


@pytest.mark.parametrize("group", [None, "pair"])
@pytest.mark.parametrize("arms", [("a", "b"), ("b", "a")])
def test_any_choice_of_two_arm_shuffles_is_tested_as_its_frames_are(frame, group, arms):
    pair = np.arange(10_001) // 2
    y = np.random.default_rng(1).normal(size=len(pair))
    data = frame({"pair": pair, "arm": np.where(pair % 3, *arms), "y": y})
    shuffles = tq.permutations(data, "arm", 90, group=group, seed=1)
    some = shuffles.filter(np.arange(90) % 4 != 1)
    difference = {"column": "y", "by": "arm", "reference": "a"}
    one_by_one = [
        tq.stat_mean(tq.analysis(split), **difference)["estimate"].item()
        for split in some["splits"]
    ]
    assert len(set(one_by_one)) == len(some)
    found = OfSummaries.of(splits_of(some), tq.stat_mean, difference, None).replicates()
    np.testing.assert_allclose(found.estimates[:, 0], one_by_one)


def test_equal_lots_still_give_arms_of_the_right_size():
    lots = np.random.default_rng(1).integers(30, size=(200, 25))
    ranks = lots.argsort(axis=1, kind="stable").argsort(axis=1)
    for count in (1, 7, 12):
        np.testing.assert_array_equal(lowest(lots, count), ranks < count)
