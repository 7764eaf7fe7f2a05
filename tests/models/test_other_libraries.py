"""Models whose libraries have habits of their own: in copying, naming and scaling."""

import pickle
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pygam
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import linear_columns, values

import tidyuq as tq

DATA = pd.DataFrame(linear_columns(200))
X, Y = DATA[["x1", "x2"]], DATA["y"]
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
BOOSTERS = {
    "catboost": lambda x: CatBoostRegressor(5, **QUIET).fit(x, Y),
    "lightgbm": lambda x: lightgbm.train({"verbose": -1}, lightgbm.Dataset(x, Y), 5),
    "xgboost": lambda x: xgboost.train({}, xgboost.DMatrix(x, Y), 5),
}


def own_predictions(model, x):
    return model.predict(xgboost.DMatrix(x) if isinstance(model, xgboost.Booster) else x)


@pytest.mark.parametrize("library", BOOSTERS)
def test_a_booster_reads_its_columns_by_name(frame, library):
    model = BOOSTERS[library](X)
    fit = pickle.loads(pickle.dumps(tq.prefit(model, "y")))
    found = fit.predict(frame(DATA[["count", "x2", "x1"]]))
    np.testing.assert_allclose(values(found, ".pred"), own_predictions(model, X))


@pytest.mark.parametrize("library", BOOSTERS)
def test_a_booster_of_an_array_must_be_told_its_columns(frame, library):
    model = BOOSTERS[library](X.to_numpy())
    with pytest.raises(tq.TidyuqError, match="2 columns without names"):
        tq.prefit(model, "y")
    found = tq.prefit(model, "y", ["x1", "x2"]).predict(frame(DATA[["x2", "x1"]]))
    np.testing.assert_allclose(values(found, ".pred"), own_predictions(model, X.to_numpy()))


def test_lightgbm_takes_the_names_that_it_respelt(frame):
    x = X.set_axis(["x 1", "x2"], axis=1)
    model = BOOSTERS["lightgbm"](x)
    found = tq.prefit(model, "y", ["x2", "x 1"]).predict(frame(x))
    np.testing.assert_allclose(values(found, ".pred"), model.predict(x))


def test_a_catboost_classifier_keeps_its_classes(frame):
    model = CatBoostClassifier(5, **QUIET).fit(X, DATA["event"])
    found = tq.prefit(model, "event").augment(frame(DATA))
    np.testing.assert_allclose(values(found, ".pred_yes"), model.predict_proba(X)[:, 1])


def test_a_model_that_names_no_columns_is_not_fed_by_position(frame):
    model, swapped = pygam.LinearGAM().fit(X, Y), frame(DATA[["x2", "x1"]])
    with pytest.raises(tq.TidyuqError, match="in order, in `predictors`"):
        tq.prefit(model, "y").predict(swapped)
    found = tq.prefit(model, "y", ["x1", "x2"]).predict(swapped)
    np.testing.assert_allclose(values(found, ".pred"), model.predict(X))


@pytest.mark.parametrize(
    "make", [lambda: pygam.LinearGAM(pygam.s(0) + pygam.l(1)), lambda: pygam.LinearGAM(lam=50)]
)
def test_a_model_that_clone_would_empty_keeps_its_settings(frame, make):
    found = tq.workflow("y ~ x1 + x2", make()).fit(frame(DATA)).predict(frame(DATA))
    expected = make().fit(X.to_numpy(), Y).predict(X.to_numpy())
    np.testing.assert_allclose(values(found, ".pred"), expected, rtol=1e-6)


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_a_model_that_clone_refuses_is_fitted(wrap):
    make, x = (
        partial(CatBoostRegressor, 5, cat_features=["g"], random_seed=0, **QUIET),
        DATA[["x1", "g"]],
    )
    fit = tq.workflow(tq.variables("y", ["x1", "g"]), wrap(make())).fit(DATA)
    np.testing.assert_allclose(fit.predict(DATA)[".pred"], make().fit(x, Y).predict(x))


class Constant(tq.Model, tq.FittedModel):
    def __init__(self):
        self.settings = {"value": 1.0}

    def fit(self, training):
        return self

    def predict(self, x):
        return np.full(len(x), self.settings["value"])


def test_changing_a_model_of_ones_own_does_not_change_its_workflow():
    model = Constant()
    workflow = tq.workflow("y ~ 1", model)
    model.settings["value"] = 2.0
    assert (workflow.fit(DATA).predict(DATA)[".pred"] == 1).all()


@pytest.mark.parametrize("outcome", ["y", "event"])
def test_one_seed_gives_one_target_encoding(frame, outcome):
    last = Ridge() if outcome == "y" else lightgbm.LGBMClassifier(n_estimators=3, verbose=-1)
    workflow = tq.workflow(tq.variables(outcome, ["g"]), make_pipeline(TargetEncoder(), last))
    column = ".pred" if outcome == "y" else ".pred_yes"
    first, again, other = (
        values(workflow.fit(frame(DATA), seed=seed).augment(frame(DATA)), column)
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_members_of_an_ensemble_shuffle_their_target_encoders():
    model = tq.ensemble(make_pipeline(TargetEncoder(), Ridge()), members=2)
    fit = tq.workflow(tq.variables("y", ["g"]), model).fit(DATA, seed=1)
    assert (fit.predict(DATA, type="variance")[".var_model"] > 0).all()


def test_a_formulas_results_are_stored_without_unused_columns(frame):
    data = DATA.assign(patient="Ada Lovelace")
    results = smf.ols("y ~ center(x1) + g", data).fit()
    stored = pickle.dumps(tq.prefit(results, "y"))
    assert b"Lovelace" not in stored
    assert "patient" in results.model.data.frame
    found = pickle.loads(stored).predict(frame(DATA.head(5)))
    np.testing.assert_allclose(values(found, ".pred"), results.fittedvalues[:5])


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
def test_the_coefficients_of_a_log_link_stay_with_the_class_that_was_modelled():
    family = sm.families.Binomial(sm.families.links.Log())
    data = DATA.assign(x=(np.arange(200) < 70) * 1, no=(DATA["event"] == "no") * 1)
    found = tq.tidy(smf.glm("event ~ x", data, family=family).fit())
    risks = data.groupby("x")["no"].mean()
    assert set(found[".event"]) == {"no"}
    np.testing.assert_allclose(found["estimate"], np.log([risks[0], risks[1] / risks[0]]), 1e-5)


@pytest.mark.parametrize("unit", [1, 100])
def test_a_mixed_models_variance_and_its_error_are_those_of_anova(unit):
    groups, size, random = 30, 4, np.random.default_rng(0)
    y = unit * (2 * random.normal(size=(groups, 1)) + 3 * random.normal(size=(groups, size)))
    data = pd.DataFrame({"y": y.ravel(), "id": np.arange(y.size) // size})
    found = tq.tidy(smf.mixedlm("y ~ 1", data, groups="id").fit(gtol=1e-9)).iloc[-1]
    between, within = size * y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    error = np.sqrt(2 * between**2 / (groups - 1) + 2 * within**2 / (y.size - groups)) / size
    assert found["estimate"] == pytest.approx((between - within) / size, rel=1e-4)
    assert found["std.error"] == pytest.approx(error, rel=1e-3)


def test_an_ordered_model_reports_its_thresholds():
    grade = np.digitize(Y + np.random.default_rng(0).normal(size=200), np.quantile(Y, [0.3, 0.7]))
    results = OrderedModel(grade, X).fit(method="bfgs", disp=False)
    found = tq.tidy(results).iloc[-1]
    first, log_step = results.params.iloc[-2:]
    slopes = np.array([1, np.exp(log_step)])
    assert found["estimate"] == pytest.approx(first + np.exp(log_step))
    variance = slopes @ np.asarray(results.cov_params())[-2:, -2:] @ slopes
    assert found["std.error"] == pytest.approx(np.sqrt(variance), rel=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        partial(sm.MixedLM, groups="g"),
        partial(sm.GLM, offset="x2"),
        partial(sm.OLS, cov_type="cluster", cov_kwds={"groups": "g"}),
    ],
)
def test_a_columns_name_is_not_taken_for_its_values(model):
    with pytest.raises(tq.TidyuqError, match="binds a column.*prefit"):
        tq.workflow("y ~ x1", model)


@pytest.mark.parametrize("columns", [None, [0], [0, 1], [1]])
def test_a_zero_inflated_model_predicts_from_the_new_rows(frame, columns):
    counts = np.where(np.arange(200) % 3, DATA["count"], 0)
    x = sm.add_constant(DATA[["x1"]]).to_numpy()
    zeros = None if columns is None else x[:, columns]
    results = sm.ZeroInflatedPoisson(counts, x, zeros).fit(disp=False, maxiter=200)
    fit, backwards = tq.prefit(results, "count", ["x1"]), frame(DATA.iloc[::-1])
    if columns == [1]:
        with pytest.raises(tq.TidyuqError, match="predictors of their own"):
            fit.predict(backwards)
    else:
        np.testing.assert_allclose(values(fit.predict(backwards), ".pred"), results.predict()[::-1])
