import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegressionCV, Ridge, RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import as_pandas, by_key, linear_columns, values

import tidyuq as tq
from tidyuq.decisions.forecasts import GroupedPredictions
from tidyuq.workflows.result_columns import fitted_results

DATA = pd.DataFrame(linear_columns(80))
X = DATA[["x1", "x2"]].to_numpy()
SCHEMES = {
    "bootstraps": lambda data: tq.bootstraps(data, 25, seed=1),
    "folds": lambda data: tq.vfold_cv(data, 4, repeats=2, seed=1),
    "leave one out": lambda data: tq.loo_cv(data),
}


@pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("outcome", "model"),
    [
        ("y", tq.linear_reg()),
        ("y", LinearRegression()),
        ("y", Ridge(3.0)),
        ("event", tq.logistic_reg()),
        ("count", tq.poisson_reg()),
    ],
)
def test_batched_fits_equal_one_fit_at_a_time(frame, scheme, outcome, model):
    # With weights, a missing value, a collinear column and, for least squares, a row of leverage 1.
    data = DATA[:45].assign(w=np.arange(45) % 4, twice=2 * DATA["x1"], lone=0.0)
    data.loc[5, "x2"] = np.nan
    data.loc[6, "lone"] = float(outcome == "y")
    workflow = tq.workflow(f"{outcome} ~ x1 + x2 + twice + lone", model)
    fits = tq.fit_resamples(
        SCHEMES[scheme](frame(data)), workflow, weights=tq.sampling_weights("w")
    )
    assert type(fitted_results(fits).fits).__name__ == "BatchedFits"
    block = fitted_results(fits).fits.coefficients()
    column = ".pred_yes" if outcome == "event" else ".pred"
    expected = []
    for at, split in enumerate(fits["splits"]):
        plain = workflow.fit(data.iloc[split.in_id], weights=tq.sampling_weights("w"))
        expected.extend(plain.augment(data.iloc[split.out_id])[column])
        found = tq.tidy(plain)
        np.testing.assert_allclose(block.estimates[at], found["estimate"], atol=1e-6)
        if "std.error" in found:
            own = tq.tidy(fits[".fit"][at])["std.error"]
            np.testing.assert_allclose(own, found["std.error"], atol=1e-6)
    np.testing.assert_allclose(values(tq.collect_predictions(fits), column), expected, atol=1e-6)


def test_metrics_match_scikit_learns_cross_validation(frame):
    folds = tq.vfold_cv(frame(DATA), 5, seed=1)
    model = KNeighborsRegressor()
    fits = tq.fit_resamples(folds, tq.workflow("y ~ x1 + x2", model), metrics=tq.mae)
    expected = -cross_val_score(model, X, DATA["y"], cv=folds, scoring="neg_mean_absolute_error")
    np.testing.assert_allclose(
        values(tq.collect_metrics(fits, summarize=False), ".estimate"), expected
    )
    np.testing.assert_allclose(values(fits.unnest(".metrics"), ".estimate"), expected)
    assert as_pandas(tq.collect_metrics(fits)).to_dict("records") == [
        {
            ".metric": "mae",
            ".estimator": "standard",
            "mean": pytest.approx(expected.mean()),
            "n": 5,
            "std_err": pytest.approx(expected.std(ddof=1) / 5**0.5),
        }
    ]


def test_leave_one_out_predictions_are_pooled_before_scoring(frame):
    table = tq.loo_cv(frame(DATA))
    numbers = cross_val_predict(LinearRegression(), X, DATA["y"], cv=LeaveOneOut())
    odds = cross_val_predict(
        GaussianNB(), X, DATA["event"], cv=LeaveOneOut(), method="predict_proba"
    )
    for workflow, metric, expected in [
        (
            tq.workflow("y ~ x1 + x2", tq.linear_reg()),
            "rmse",
            np.mean((numbers - DATA["y"]) ** 2) ** 0.5,
        ),
        (
            tq.workflow("event ~ x1 + x2", GaussianNB()),
            "roc_auc",
            roc_auc_score(DATA["event"], odds[:, 1]),
        ),
    ]:
        found = by_key(tq.collect_metrics(tq.fit_resamples(table, workflow)), ".metric", "mean")
        assert found[metric] == pytest.approx(expected)


def test_metrics_are_weighted_grouped_and_in_the_outcomes_units(frame):
    data = DATA.assign(y=np.exp(DATA["y"]), w=1 + np.arange(80) % 3)
    fits = tq.fit_resamples(
        tq.vfold_cv(frame(data), 2, seed=1),
        tq.workflow("log(y) ~ x1", tq.linear_reg()),
        metrics=[tq.mae],
        weights=tq.sampling_weights("w"),
    )
    rows = as_pandas(tq.collect_predictions(fits, by="g"))
    np.testing.assert_array_equal(rows["y"], data["y"][rows[".row"]])
    assert rows[".pred"].min() > 0
    errors = rows.groupby(["g", "id"])[["y", ".pred", "w"]].apply(
        lambda d: np.average(abs(d["y"] - d[".pred"]), weights=d["w"])
    )
    assert by_key(tq.collect_metrics(fits, by="g"), "g", "mean") == pytest.approx(
        errors.groupby("g").mean().to_dict()
    )


def test_a_class_absent_from_a_folds_training_rows_gets_probability_zero(frame):
    data = frame({"x": [0.0, 1, 2, 3, 4, 5], "y": list("bbccaa")})
    fits = tq.fit_resamples(
        tq.manual_rset(data, [([0, 1, 2, 3], [4, 5])]), tq.workflow("y ~ x", GaussianNB())
    )
    predicted = tq.collect_predictions(fits)
    assert list(values(predicted, ".pred_a")) == [0, 0]
    np.testing.assert_allclose(values(predicted, ".pred_c"), 1, atol=1e-6)


def test_a_level_absent_from_the_analysis_rows_still_gets_a_prediction(frame):
    data = frame({"g": list("aabbc"), "y": [1.0, 3, 5, 7, 9]})
    fits = tq.fit_resamples(
        tq.manual_rset(data, [([0, 1, 2, 3], [4])]), tq.workflow("y ~ g", tq.linear_reg())
    )
    assert values(tq.collect_predictions(fits), ".pred") == pytest.approx([2])


def test_an_undefined_metric_is_missing_and_counted(frame):
    data = frame({"x": [0.0, 1, 0.5, 2, 3, 1.5], "y": [0, 0, 1, 1, 1, 0]})
    table = tq.manual_rset(
        data, [([0, 1, 2, 3], [4, 5]), ([0, 1, 2, 4], [3]), ([0, 2, 4, 5], [1, 3])]
    )
    fits = tq.fit_resamples(table, tq.workflow("y ~ x", GaussianNB()))
    with pytest.warns(tq.TidyuqWarning, match="roc_auc in 1"):
        assert by_key(tq.collect_metrics(fits), ".metric", "n") == {
            "accuracy": 3,
            "roc_auc": 2,
            "brier_class": 3,
        }


def test_a_pipeline_is_refitted_from_scratch_on_the_analysis_rows(frame):
    fitted = make_pipeline(StandardScaler(copy=False), Ridge()).fit(X + 100, DATA["y"])
    fits = tq.fit_resamples(tq.vfold_cv(frame(DATA), 3, seed=1), tq.workflow("y ~ x1 + x2", fitted))
    for split, fit in zip(fits["splits"], fits[".fit"], strict=True):
        np.testing.assert_allclose(fit.model[0].mean_, X[split.in_id].mean(axis=0))
    with pytest.raises(tq.TidyuqError, match="FrozenEstimator"):
        tq.fit_resamples(fits, tq.workflow("y ~ x1 + x2", make_pipeline(FrozenEstimator(fitted))))


class Fussy(RegressorMixin, BaseEstimator):
    """Fails without the first row, and warns without the second."""

    def fit(self, x, y):
        if DATA["y"][0] not in y:
            raise ArithmeticError("no first row")
        if DATA["y"][1] not in y:
            warnings.warn("no second row", FutureWarning, stacklevel=1)
        return self

    def predict(self, x):
        return x[:, 0]


def test_failed_fits_are_noted_and_counted_and_the_rest_go_on(frame):
    table = tq.manual_rset(
        frame(DATA), [(np.delete(np.arange(80), [at, 9]), None) for at in range(3)]
    )
    with pytest.warns(Warning, match="row") as caught:
        fits = tq.fit_resamples(table, tq.workflow("y ~ x1", Fussy()), metrics=tq.rmse)
    assert [str(one.message)[:19] for one in caught] == [
        "no second row (in 1",
        "1 of 3 fits failed,",
    ]
    assert as_pandas(tq.collect_notes(fits)).to_numpy().tolist() == [
        ["Resample1", "error", "ArithmeticError: no first row"],
        ["Resample2", "warning", "no second row"],
    ]
    assert fits[".fit"][0] is None
    assert list(tq.collect_metrics(fits)["n"]) == [2]
    with pytest.raises(ArithmeticError, match="no first row"):
        tq.fit_resamples(table.head(1), tq.workflow("y ~ x1", Fussy()))


def test_the_tables_seed_decides_the_models_seeds_in_either_library(frame):
    def predictions(data, **options):
        workflow = tq.workflow("y ~ x1 + g", RandomForestRegressor(3))
        fits = tq.fit_resamples(tq.vfold_cv(data, 2, seed=1), workflow, **options)
        return list(values(tq.collect_predictions(fits), ".pred"))

    assert predictions(frame(DATA)) == predictions(DATA) != predictions(DATA, seed=5)


@pytest.mark.parametrize("model", [tq.linear_reg(), KNeighborsRegressor()])
def test_filtering_keeps_each_split_with_its_results_and_all_pickle(frame, model):
    fits = tq.fit_resamples(tq.vfold_cv(frame(DATA), 4, seed=1), tq.workflow("y ~ x1", model))
    whole = as_pandas(tq.collect_predictions(fits))
    third = pickle.loads(pickle.dumps(fits.filter(id="Fold3")))
    expected = whole[".pred"][whole["id"] == "Fold3"]
    np.testing.assert_allclose(values(tq.collect_predictions(third), ".pred"), expected)
    np.testing.assert_allclose(
        values(third[".fit"][0].predict(tq.assessment(third["splits"][0])), ".pred"), expected
    )


def test_without_saved_fits_predictions_and_coefficients_remain(frame):
    boots = tq.bootstraps(frame(DATA), 39, seed=1)
    workflow = tq.workflow("y ~ x1", make_pipeline(StandardScaler(), Ridge()))
    kept, dropped = (tq.fit_resamples(boots, workflow, save_fits=save) for save in (True, False))
    assert tq.collect_predictions(dropped).equals(tq.collect_predictions(kept))
    assert tq.int_pctl(dropped).equals(tq.int_pctl(kept))
    with pytest.raises(tq.TidyuqError, match="save_fits=True"):
        dropped[".fit"][0]


def test_a_workflows_event_reaches_all_that_comes_from_its_fits(frame):
    workflow = tq.workflow("event ~ y + x2", tq.logistic_reg(), event="no")
    fits = tq.fit_resamples(tq.vfold_cv(frame(DATA), 3, seed=1), workflow)
    assert set(tq.cal_table_breaks(tq.collect_predictions(fits), "event")[".event"]) == {"no"}
    assert "event no" in repr(tq.cal_estimate_logistic(fits))


def test_fits_of_permutations_see_the_permuted_values(frame):
    table = tq.permutations(frame(DATA), "y", times=3, seed=1)
    fits = tq.fit_resamples(table, tq.workflow("y ~ x1", tq.linear_reg()))
    for split, fit in zip(fits["splits"], fits[".fit"], strict=True):
        expected = smf.ols("y ~ x1", as_pandas(tq.analysis(split))).fit().params
        np.testing.assert_allclose(values(tq.tidy(fit), "estimate"), expected)


def nearest_neighbour_search(cv):
    return GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 15]}, cv=cv)


@pytest.mark.parametrize("cv", [None, 3, KFold(4, shuffle=True)])
def test_inner_tuning_in_a_bootstrap_is_not_rewarded_for_memorising(frame, cv):
    noise = frame(DATA.assign(y=np.random.default_rng(1).normal(size=80)))
    fits = tq.fit_resamples(
        tq.bootstraps(noise, 4, seed=1), tq.workflow("y ~ x1 + x2", nearest_neighbour_search(cv))
    )
    assert [fit.model.best_params_["n_neighbors"] for fit in fits[".fit"]] == [15] * 4


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("outcome", "model"), [("event", LogisticRegressionCV(Cs=2)), ("y", RidgeCV())]
)
def test_no_row_has_a_copy_across_an_inner_split(frame, outcome, model):
    workflow = tq.workflow(f"{outcome} ~ x1", make_pipeline(StandardScaler(), model))
    fits = tq.fit_resamples(tq.bootstraps(frame(DATA), 1, seed=1), workflow)
    rows, cv = fits["splits"][0].in_id, fits[".fit"][0].model[-1].cv
    # An outer search hands the inner splitter only some of the rows.
    for given in (rows, rows[:60]):
        parts = list(cv.split(X[given], DATA[outcome].to_numpy()[given]))
        assert sorted(np.concatenate([outside for _, outside in parts])) == list(range(len(given)))
        assert not any(set(given[inside]) & set(given[outside]) for inside, outside in parts)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda folds, line: tq.fit_resamples(DATA, line), "must be a split table"),
        (lambda folds, line: tq.fit_resamples(folds, Ridge()), "tq.workflow"),
        (lambda folds, line: tq.fit_resamples(folds, line, metrics=tq.roc_auc), "predicts numbers"),
        (lambda folds, line: tq.fit_resamples(folds, line, metrics="rmse"), "tq.rmse"),
        (lambda folds, line: tq.fit_resamples(folds, line, n_jobs=0), "n_jobs"),
        (lambda folds, line: tq.collect_metrics(folds), "no results"),
    ],
)
def test_mistakes_name_their_remedy(call, message):
    with pytest.raises(tq.TidyuqError, match=message):
        call(tq.vfold_cv(DATA, seed=1), tq.workflow("y ~ x1", tq.linear_reg()))


@pytest.mark.filterwarnings("ignore:Left out 1 row")
def test_a_category_with_one_level_still_withholds_predictions_of_gaps_and_other_levels(frame):
    data = DATA[:20].assign(site=[None] + ["north"] * 19)
    line = tq.workflow("y ~ x1 + site", tq.linear_reg())
    fits = tq.fit_resamples(tq.loo_cv(frame(data)), line)
    assert np.isnan(values(tq.collect_predictions(fits), ".pred")).tolist() == [True] + [False] * 19
    with pytest.warns(tq.TidyuqWarning, match='"south"'):
        found = tq.int_conformal_cv(fits).predict(frame(data[1:2].assign(site="south")), level=0.5)
    assert np.isnan(values(found, ".pred_upper")).all()


def test_least_squares_learns_its_terms_from_each_splits_own_rows():
    line = tq.workflow("y ~ I(x1 > median(x1)) + ns(x2, df=2)", tq.linear_reg())
    fits = tq.fit_resamples(tq.vfold_cv(DATA, 3, seed=1), line)
    for split, found in zip(fits["splits"], fits[".predictions"], strict=True):
        expected = line.fit(tq.analysis(split)).predict(tq.assessment(split))
        np.testing.assert_allclose(found[".pred"], expected[".pred"])


def test_each_split_has_its_own_model_seed_which_filtering_does_not_change():
    folds = tq.vfold_cv(DATA, 3, seed=1)
    forest = tq.workflow("y ~ x1", RandomForestRegressor(1))
    whole, part = (
        [fit.model.random_state for fit in tq.fit_resamples(splits, forest)[".fit"]]
        for splits in (folds, folds.filter([False, True, True]))
    )
    assert len(set(whole)) == 3
    assert part == whole[1:]


def test_a_level_that_only_weightless_rows_have_is_unseen(frame):
    data = frame(DATA.assign(w=(DATA["g"] != "a") * 1))
    fit = tq.workflow("y ~ g", tq.linear_reg()).fit(data, weights=tq.sampling_weights("w"))
    assert tq.tidy(fit)["term"].to_list() == ["(Intercept)", "g[T.c]"]


def test_a_row_that_many_splits_predict_counts_as_its_own_weight_in_all():
    data = DATA.assign(w=np.arange(len(DATA)) % 3 + 1)
    repeated = tq.vfold_cv(data, 2, repeats=4, seed=1)
    fits = tq.fit_resamples(
        repeated, tq.workflow("y ~ x1", tq.linear_reg()), weights=tq.sampling_weights("w")
    )
    (part,) = GroupedPredictions.read(fits, None, None, None, None, type="numeric").parts.values()
    totals = np.bincount(part.own_table.numbers(".row").astype(int), part.weights)
    np.testing.assert_allclose(totals / totals.sum(), data["w"] / data["w"].sum())


@pytest.mark.filterwarnings("ignore:Of 20 assessment sets")
def test_bootstraps_that_leave_out_single_rows_are_not_pooled():
    splits = tq.bootstraps(DATA[:3], 20, seed=1)
    fits = tq.fit_resamples(splits, tq.workflow("y ~ 1", tq.linear_reg()), metrics=tq.mae)
    assert tq.collect_metrics(fits)["n"].item() == sum(
        len(one.out_id) > 0 for one in fits["splits"]
    )


def test_metrics_leave_out_the_rows_that_have_no_outcome_or_prediction(frame):
    data = DATA.assign(y=DATA["y"].mask(DATA.index == 3), x1=DATA["x1"].mask(DATA.index == 4))
    with pytest.warns(tq.TidyuqWarning, match="Left out 2 rows"):
        fits = tq.fit_resamples(
            tq.vfold_cv(frame(data), 2, seed=1),
            tq.workflow("y ~ x1", tq.linear_reg()),
            metrics=tq.mae,
        )
    held_out = as_pandas(tq.collect_predictions(fits))
    expected = (held_out["y"] - held_out[".pred"]).abs().groupby(held_out["id"]).mean()
    np.testing.assert_allclose(
        values(tq.collect_metrics(fits, summarize=False), ".estimate"), expected
    )


@pytest.mark.filterwarnings("ignore:Left out 2 rows")
@pytest.mark.parametrize("column", ["y", "x1"])
def test_gaps_move_with_a_permuted_column(frame, column):
    data = DATA.assign(y=DATA["y"].mask(DATA.index == 3), x1=DATA["x1"].mask(DATA.index == 4))
    line = tq.workflow("y ~ x1 + g", tq.linear_reg())
    fits = tq.fit_resamples(tq.permutations(frame(data), column, 3, seed=1), line)
    for split, fit in zip(fits["splits"], fits[".fit"], strict=True):
        expected = smf.ols("y ~ x1 + g", as_pandas(tq.analysis(split))).fit().params["x1"]
        assert by_key(tq.tidy(fit), "term", "estimate")["x1"] == pytest.approx(expected)
