"""Several workflows on the same splits, and grids of parameters."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from support import as_pandas, by_key, linear_columns, values

import tidyuq as tq
from tidyuq.formula.design import Design
from tidyuq.workflows import results

DATA = pd.DataFrame(linear_columns(120))
FOLDS = tq.vfold_cv(DATA, 4, seed=1)
LINE = tq.workflow("y ~ x1 + x2", tq.linear_reg())
RIDGE = tq.workflow("y ~ x1 + x2 + g", Ridge())
TREE = tq.workflow("y ~ x1 + x2", DecisionTreeRegressor())


class Constant(tq.FittedModel):
    def __init__(self, value):
        self.value = value

    def predict(self, x):
        return np.full(len(x), self.value)


class Quantile(tq.Model):
    """It fails unless it is trained on the row that it `needs`."""

    def __init__(self, share=0.5, needs=None):
        self.share, self.needs = share, needs

    def fit(self, training):
        if self.needs is not None and self.needs not in training.rows:
            raise RuntimeError("a row is lacking")
        return Constant(np.quantile(training.y, self.share))


@pytest.mark.parametrize(
    ("outcome", "model", "grid", "metric", "scoring"),
    [
        ("y", Ridge(), {"alpha": [30.0, 0.0, 0.1, 1e4]}, tq.rsq_trad, "r2"),
        ("y", Ridge(), {"alpha": [1, 99], "fit_intercept": [True, False]}, tq.rsq_trad, "r2"),
        (
            "event",
            RandomForestClassifier(3, random_state=1),
            {"max_depth": [1, None], "max_features": ["sqrt", 1.0]},
            tq.roc_auc,
            "roc_auc",
        ),
        (
            "event",
            make_pipeline(StandardScaler(), LogisticRegression()),
            [
                {"logisticregression__fit_intercept": [True, False]},
                {"standardscaler": ["passthrough"]},
            ],
            tq.accuracy,
            "accuracy",
        ),
    ],
)
def test_each_splits_scores_are_those_of_grid_search(frame, outcome, model, grid, metric, scoring):
    folds = tq.vfold_cv(frame(DATA), 3, seed=1)
    tuned = tq.tune_grid(folds, tq.workflow(f"{outcome} ~ x1 + x2", model), grid, metrics=metric)
    search = GridSearchCV(model, grid, scoring=scoring, cv=folds)
    search.fit(DATA[["x1", "x2"]].to_numpy(), DATA[outcome])
    expected = [search.cv_results_[f"split{at}_test_score"] for at in range(3)]
    found = values(tq.collect_metrics(tuned, summarize=False), ".estimate")
    np.testing.assert_allclose(found, np.ravel(expected), rtol=1e-9)
    chosen = tq.select_best(tuned).fit(frame(DATA)).model.get_params()
    # The search lets rounding break a tie, which here goes to the first.
    is_best = search.cv_results_["mean_test_score"] > search.best_score_ - 1e-12
    first = search.cv_results_["params"][is_best.argmax()]
    assert {name: chosen[name] for name in first} == first


@pytest.mark.parametrize(
    "scheme",
    [
        partial(tq.bootstraps, times=5, seed=1),
        tq.loo_cv,
        partial(tq.sliding_window, lookback=15, assess_stop=20, step=20),
    ],
)
def test_a_path_of_penalties_is_each_ridge_by_itself(scheme):
    data = DATA.assign(w=np.linspace(0.5, 2, 120), x1=DATA["x1"].mask(DATA.index == 30))
    splits, alphas = scheme(data), [5.0, 0.1, 300.0]
    with pytest.warns(tq.TidyuqWarning, match="x1") as caught:
        tuned = tq.tune_grid(splits, RIDGE, {"alpha": alphas}, weights="w")
    assert len(caught) == 1
    found = tq.collect_predictions(tuned)
    for alpha in alphas:
        with pytest.warns(tq.TidyuqWarning, match="x1"):
            alone = tq.fit_resamples(
                splits, tq.workflow("y ~ x1 + x2 + g", Ridge(alpha)), weights="w"
            )
        expected = tq.collect_predictions(alone)[".pred"]
        np.testing.assert_allclose(found[found["alpha"] == alpha][".pred"], expected, atol=1e-9)


def test_several_workflows_give_what_each_gives_alone(frame):
    data = frame(DATA.assign(y=np.exp(DATA["y"] / 3)))
    folds = tq.vfold_cv(data, 4, seed=1)
    models = {"line": LINE, "log": tq.workflow("log(y) ~ x1", tq.linear_reg()), "tree": TREE}
    together = tq.fit_resamples(folds, models)
    apart = {name: tq.fit_resamples(folds, one) for name, one in models.items()}
    for collect in (tq.collect_metrics, tq.collect_predictions):
        found = as_pandas(collect(together))
        for name, alone in apart.items():
            own = found[found[".config"] == name].drop(columns=".config").reset_index(drop=True)
            pd.testing.assert_frame_equal(own, as_pandas(collect(alone)))
    joint, by_name = (as_pandas(tq.compare_metrics(x, reference="tree")) for x in (together, apart))
    pd.testing.assert_frame_equal(joint, by_name.rename(columns={".method": ".config"}))
    assert list(together[".fit"][0]) == list(models)
    assert together[".fit"][1]["log"].predict(data).equals(apart["log"][".fit"][1].predict(data))
    scored = tq.mae(tq.collect_predictions(together), "y")
    assert list(scored[".config"]) == list(models)


def test_the_design_is_built_once(monkeypatch):
    calls, encode = [], Design.encode
    monkeypatch.setattr(Design, "encode", lambda *given: calls.append(1) or encode(*given))
    tq.collect_metrics(tq.tune_grid(FOLDS, TREE, {"max_depth": [1, 2, 3]}))
    assert len(calls) == 1


def test_a_parameter_can_change_what_the_model_takes():
    data = DATA.assign(x1=DATA["x1"].mask(DATA.index < 9))
    model = tq.workflow("y ~ x1 + x2", Pipeline([("last", Ridge())]))
    grid = [
        {"last": [KNeighborsRegressor()], "last__n_neighbors": [3]},
        {"last": [DecisionTreeRegressor()]},
    ]
    with pytest.warns(tq.TidyuqWarning, match="x1"):
        tuned = tq.tune_grid(tq.vfold_cv(data, 3, seed=1), model, grid)
    lacking = tq.collect_predictions(tuned).groupby(".config")[".pred"].count()
    assert lacking.tolist() == [111, 120]


def test_parameters_become_columns_of_one_type(frame):
    grid = {"max_depth": np.array([2, 3]), "max_features": ["sqrt", None], "ccp_alpha": [0, 0.5]}
    tuned = tq.tune_grid(tq.vfold_cv(frame(DATA), 2, seed=1), TREE, grid, metrics=tq.mae)
    found = tq.collect_metrics(tuned)
    assert list(found.columns)[2:6] == [".config", *grid]
    assert list(found["max_depth"]) == [2] * 4 + [3] * 4
    assert list(found["max_features"]) == ["sqrt", "sqrt", "None", "None"] * 2
    assert list(found["ccp_alpha"]) == [0, 0.5] * 4
    assert "Model8" in repr(tuned)


def test_a_frame_lists_the_candidates(frame):
    grid = frame({"max_depth": [None, 2], "min_samples_leaf": [1, 30]})
    tuned = tq.tune_grid(FOLDS, TREE, grid, save_fits=True)
    models = [fit.model for fit in tuned[".fit"][0].values()]
    assert [(one.max_depth, one.min_samples_leaf) for one in models] == [(None, 1), (2, 30)]


@pytest.mark.parametrize(
    "grid",
    [
        {"ridge": {"alpha": [1, 2]}, "tree": {"max_depth": [1, 2, 3]}},
        {"alpha": [1, 2], "max_depth": [1, 2, 3]},
    ],
)
def test_each_workflow_has_its_own_parameters(grid):
    tuned = tq.tune_grid(FOLDS, {"line": LINE, "ridge": RIDGE, "tree": TREE}, grid, metrics=tq.mae)
    found = tq.collect_metrics(tuned)
    assert list(found[".config"]) == ["line", "ridge_1", "ridge_2", "tree_1", "tree_2", "tree_3"]
    np.testing.assert_array_equal(values(found, "alpha"), [np.nan, 1, 2, *[np.nan] * 3])
    assert found["mean"].nunique() == 6


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (Quantile(), {"share": [0.5, 0.9]}),
        (sm.QuantReg, {"q": [0.5, 0.9]}),
        (
            tq.ensemble(DecisionTreeRegressor(), members=2, bootstrap=True),
            {"min_samples_leaf": [9, 60]},
        ),
        (tq.ensemble(DecisionTreeRegressor(), bootstrap=True), {"members": [9, 2]}),
    ],
)
def test_every_kind_of_model_takes_a_grid(model, grid):
    tuned = tq.tune_grid(FOLDS, tq.workflow("y ~ x1 + x2", model), grid, metrics=tq.mae)
    better, worse = tq.collect_metrics(tuned)["mean"]
    assert better < worse


@pytest.mark.parametrize(
    ("workflow", "grid", "words"),
    [
        (TREE, {"max_dept": [1]}, 'no parameter "max_dept". Did you mean "max_depth"'),
        (tq.workflow("y ~ x1", make_pipeline(Ridge())), {"alpha": [1]}, 'mean "ridge__alpha"'),
        (tq.workflow("y ~ x1", Quantile()), {"shar": [1]}, 'mean "share"'),
        (LINE, {"alpha": [1]}, "none to tune"),
        ({"a": TREE, "b": RIDGE}, {"alfa": [1]}, 'mean "alpha"'),
        ({"a": TREE, "b": RIDGE}, {"a": {"alpha": [1]}}, 'workflow "a".*no parameter'),
        ({"tree": TREE}, {"tre": {"max_depth": [1]}}, 'mean "tree"'),
        ({"a": TREE, "b": Ridge()}, {}, 'workflow "b".*tq.workflow'),
        ({"a": TREE, "b": tq.workflow("x2 ~ x1", Ridge())}, {}, "outcome, classes or event"),
        ({}, {}, "dict of them"),
        (TREE, {"max_depth": 3}, "list of values"),
        (TREE, {"max_depth": []}, "list of values"),
        (TREE, {"criterion": "poisson"}, "list of values"),
        (TREE, 10, "dict of lists"),
        (TREE, {"max_depth": range(1000), "ccp_alpha": range(1000)}, "limit is 100,000"),
    ],
)
def test_mistakes_are_named_before_any_fit(workflow, grid, words, monkeypatch):
    monkeypatch.setattr(DecisionTreeRegressor, "fit", lambda *_, **__: pytest.fail("fitted"))
    with pytest.raises(tq.TidyuqError, match=words):
        tq.tune_grid(FOLDS, workflow, grid)


@pytest.mark.parametrize("scheme", [partial(tq.vfold_cv, v=4, seed=1), tq.loo_cv])
def test_a_failure_costs_the_others_nothing(frame, scheme):
    folds, model = scheme(frame(DATA)), tq.workflow("y ~ x1", Quantile())
    grid = [{"needs": [-1, 7]}, {"share": [0.9]}]
    with pytest.warns(tq.TidyuqWarning, match=f'{len(folds) + 1} of .* "Model1", "Model2";'):
        tuned = tq.tune_grid(folds, model, grid, metrics=tq.mae)
    found = tq.collect_metrics(tuned, conf_level=0.9)
    alone = tq.fit_resamples(folds, tq.workflow("y ~ x1", Quantile(0.9)), metrics=tq.mae)
    expected = tq.collect_metrics(alone, conf_level=0.9)
    assert list(found["n"]) == [0, len(folds) - 1, len(folds)]
    for name in ("mean", "std_err", ".lower"):
        assert values(found, name)[2] == values(expected, name)[0]
    assert list(tq.collect_notes(tuned)[".config"]).count("Model2") == 1
    assert values(found, "mean")[1] < values(found, "mean")[2]
    with pytest.warns(tq.TidyuqWarning, match="cannot win"):
        assert list(tq.show_best(tuned)[".config"]) == ["Model3", "Model2", "Model1"]
    assert np.isnan(values(tq.compare_metrics(tuned, reference="Model3"), ".estimate")[0])


def test_a_penalty_that_is_no_number_fails_alone():
    with pytest.warns(tq.TidyuqWarning, match="8 of 16 fits failed.*'alpha' parameter"):
        tuned = tq.tune_grid(FOLDS, RIDGE, {"alpha": [1, "a", np.inf, 9]}, metrics=tq.mae)
    assert list(tq.collect_metrics(tuned)["n"]) == [4, 0, 0, 4]


def test_if_every_fit_fails_the_error_is_raised():
    with pytest.raises(RuntimeError, match="lacking"):
        tq.tune_grid(FOLDS, tq.workflow("y ~ x1", Quantile()), {"needs": [-1, -2]})


def test_candidates_may_predict_different_types(frame):
    glm = tq.workflow("event ~ x1 + x2", tq.logistic_reg())
    models = {
        "svm": tq.workflow("event ~ x1 + x2", LinearSVC()),
        "glm": glm,
        "unsure": tq.add_threshold(glm, 0.5, buffer=0.2),
    }
    fits = tq.fit_resamples(tq.vfold_cv(frame(DATA), 3, seed=1), models)
    found = as_pandas(tq.collect_metrics(fits, conf_level=0.9)).set_index([".metric", ".config"])
    assert found["n"]["brier_class"].to_dict() == {"svm": 0, "glm": 3, "unsure": 3}
    alone = tq.fit_resamples(tq.vfold_cv(DATA, 3, seed=1), models["svm"], metrics=tq.roc_auc)
    figures = ["mean", ".lower", ".upper"]
    expected = tq.collect_metrics(alone, conf_level=0.9).loc[0, figures]
    assert list(found.loc[("roc_auc", "svm"), figures]) == pytest.approx(list(expected))
    assert found["mean"]["reportable_rate"]["glm"] == 1 > found["mean"]["reportable_rate"]["unsure"]
    pooled = by_key(tq.accuracy(tq.collect_predictions(fits), "event"), ".config", ".estimate")
    assert pooled["svm"] == pytest.approx(found["mean"]["accuracy"]["svm"])
    assert set(tq.compare_metrics(fits)[".metric"]) == {"accuracy", "roc_auc", "reportable_rate"}


def test_each_workflows_costs_are_reported_once():
    glm = tq.workflow("event ~ x1 + x2", tq.logistic_reg())
    costs = {"wary": {"fn": 5, "fp": 1}, "bold": {"fn": 1, "fp": 5}, "same": {"fp": 1, "fn": 5.0}}
    models = {name: tq.add_threshold(glm, costs=own) for name, own in costs.items()}
    apart = {name: tq.fit_resamples(FOLDS, one) for name, one in models.items()}
    found = tq.collect_metrics(tq.fit_resamples(FOLDS, models)).set_index([".metric", ".config"])
    names = ["expected_cost (wary)", "expected_cost (bold)"]
    assert list(found.index.unique(".metric"))[3:] == names
    assert list(tq.compare_metrics(apart)[".metric"].unique())[3:] == names
    for name in ("wary", "bold"):
        alone = by_key(tq.collect_metrics(apart[name]), ".metric", "mean")["expected_cost"]
        assert found["mean"][f"expected_cost ({name})"][name] == pytest.approx(alone)


def test_a_workflow_with_intervals_is_compared_with_one_without():
    fits = tq.fit_resamples(FOLDS, {"plain": LINE, "bounded": tq.add_intervals(LINE, level=0.8)})
    assert list(tq.compare_metrics(fits)[".metric"]) == ["rmse", "rsq"]


@pytest.mark.parametrize("use", [tq.int_conformal_cv, tq.cal_estimate_linear, tq.extract_fit])
def test_what_needs_one_workflow_says_so(use):
    with pytest.raises(tq.TidyuqError, match="select_best"):
        use(tq.fit_resamples(FOLDS, {"a": LINE, "b": TREE}))


@pytest.mark.parametrize("by", [None, "g"])
def test_scoring_in_pieces_changes_nothing(by, monkeypatch):
    def scores():
        models = {"a": tq.workflow("y ~ x1", Quantile(needs=3)), "b": LINE}
        with pytest.warns(tq.TidyuqWarning, match="failed"):
            fits = tq.fit_resamples(
                tq.bootstraps(DATA, 9, seed=1), models, metrics=[tq.mae, tq.rmse]
            )
        return [
            tq.collect_metrics(fits, by=by, summarize=False),
            tq.collect_metrics(fits, by=by, conf_level=0.9),
        ]

    expected = scores()
    monkeypatch.setattr(results, "_ENTRIES_AT_ONCE", 100)
    for pair in zip(scores(), expected, strict=True):
        pd.testing.assert_frame_equal(*pair)
