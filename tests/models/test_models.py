import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from support import as_pandas, by_key, linear_columns, values

import tidyuq as tq

DATA = pd.DataFrame(linear_columns(120)).assign(hit=lambda d: (d["event"] == "yes") * 1)
X = DATA[["x1", "x2"]]
NO_PENALTY = {"alpha": 0} if "alpha" in LogisticRegression().get_params() else {"C": np.inf}


@pytest.mark.parametrize(
    ("outcome", "model", "oracle"),
    [
        ("y", tq.linear_reg(), smf.ols),
        ("y", sm.OLS, smf.ols),
        ("hit", tq.logistic_reg(), smf.logit),
        ("hit", sm.Logit, smf.logit),
        ("hit", partial(sm.GLM, family=sm.families.Binomial()), smf.logit),
        ("count", tq.poisson_reg(), smf.poisson),
        ("count", sm.Poisson, smf.poisson),
    ],
)
def test_coefficients_errors_and_predictions_match_statsmodels(frame, outcome, model, oracle):
    formula = f"{outcome} ~ g + x1 + x2"
    expected = oracle(formula, DATA).fit(**({} if oracle is smf.ols else {"disp": 0}))
    fit = tq.workflow(formula, model).fit(frame(DATA))
    found = tq.tidy(fit)
    assert type(found) is type(frame(DATA))
    for name, truth in [
        ("estimate", expected.params),
        ("std.error", expected.bse),
        ("p.value", expected.pvalues),
    ]:
        np.testing.assert_allclose(values(found, name), truth, atol=1e-6)
    predicted = values(fit.augment(frame(DATA)), ".pred_1" if outcome == "hit" else ".pred")
    np.testing.assert_allclose(predicted, expected.predict(DATA), atol=1e-7)


@pytest.mark.parametrize(
    "model", [tq.logistic_reg(), sm.Logit, LogisticRegression(**NO_PENALTY, tol=1e-10)]
)
@pytest.mark.parametrize(("event", "sign"), [(None, 1), ("no", -1)])
def test_logistic_coefficients_are_log_odds_of_the_event(frame, model, event, sign):
    expected = smf.logit("hit ~ x1", DATA).fit(disp=0)
    fit = tq.workflow("event ~ x1", model, event=event).fit(frame(DATA))
    found = tq.tidy(fit)
    np.testing.assert_allclose(values(found, "estimate"), sign * expected.params, atol=1e-5)
    assert set(found[".event"]) == {event or "yes"}
    np.testing.assert_allclose(
        values(fit.augment(frame(DATA)), ".pred_yes"), expected.predict(), atol=1e-5
    )


def test_a_score_is_the_decision_function_for_the_event(frame):
    scores = LinearSVC().fit(X, DATA["event"]).decision_function(X)
    fit = tq.workflow("event ~ x1 + x2", LinearSVC(), event="no").fit(frame(DATA))
    np.testing.assert_allclose(values(fit.augment(frame(DATA)), ".score"), -scores, atol=1e-6)
    with pytest.raises(tq.TidyuqError, match='Choose from "class", "score"'):
        fit.predict(frame(DATA), type="prob")


def test_a_models_own_threshold_decides_the_class(frame):
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.8)
    predicted = tq.workflow("hit ~ x1", model).fit(frame(DATA)).augment(frame(DATA))
    np.testing.assert_array_equal(
        values(predicted, ".pred_class"), values(predicted, ".pred_1") >= 0.8
    )


@pytest.mark.parametrize("model", [GaussianNB(), sm.MNLogit])
def test_each_probability_column_belongs_to_its_declared_class(backend, model):
    hpc, plain = tq.datasets.hpc(backend=backend), tq.datasets.hpc()
    predicted = tq.workflow("class ~ hour + iterations", model).fit(hpc).predict(hpc, type="prob")
    assert list(predicted.columns) == [".pred_VF", ".pred_F", ".pred_M", ".pred_L"]
    x = plain[["hour", "iterations"]]
    oracle = (
        LogisticRegression(**NO_PENALTY, solver="newton-cholesky", tol=1e-10)
        if model is sm.MNLogit
        else model
    )
    oracle.fit(x, plain["class"].astype(str))
    for name, expected in zip(oracle.classes_, oracle.predict_proba(x).T, strict=True):
        np.testing.assert_allclose(values(predicted, f".pred_{name}"), expected, atol=1e-5)


def test_multiclass_coefficients_name_their_class(frame):
    oracle = LogisticRegression().fit(X, DATA["g"])
    data = DATA.assign(g=pd.Categorical(DATA["g"], ["c", "a", "b"]))
    found = as_pandas(tq.tidy(tq.workflow("g ~ x1 + x2", LogisticRegression()).fit(frame(data))))
    slopes = by_key(found[found["term"] == "x1"], ".class", "estimate")
    assert slopes == pytest.approx(dict(zip("abc", oracle.coef_[:, 0], strict=True)))


def test_predicted_classes_keep_the_outcomes_dtype(backend):
    hpc = tq.datasets.hpc(backend=backend)
    predicted = tq.workflow("class ~ hour", GaussianNB()).fit(hpc).predict(hpc)
    assert predicted[".pred_class"].dtype == hpc["class"].dtype


@pytest.mark.parametrize(
    "classes", [("low risk", "2+"), ("lower", "upper"), (10, 20), (False, True)]
)
def test_any_class_names_work(frame, classes):
    data = frame({"x1": DATA["x1"], "y": np.array(classes)[DATA["hit"]]})
    predicted = tq.workflow("y ~ x1", GaussianNB()).fit(data).augment(data)
    expected = GaussianNB().fit(X[["x1"]], DATA["hit"]).predict_proba(X[["x1"]])[:, 1]
    np.testing.assert_allclose(values(predicted, f".pred_{classes[1]}"), expected)
    assert values(tq.brier_class(predicted, "y"), ".estimate") == pytest.approx(
        np.mean((expected - DATA["hit"]) ** 2)
    )


def test_units_do_not_change_least_squares(frame):
    scaled = DATA.assign(x1=DATA["x1"] * 1e7, x2=DATA["x2"] * 1e-5 + 1e3)
    fit = tq.workflow("y ~ x1 + x2", tq.linear_reg()).fit(frame(scaled))
    expected = smf.ols("y ~ x1 + x2", DATA).fit().fittedvalues
    np.testing.assert_allclose(values(fit.predict(frame(scaled)), ".pred"), expected, atol=1e-6)


def test_linear_regression_that_drops_a_column_for_its_scale_is_reported(frame):
    scaled = frame(DATA.assign(x1=DATA["x1"] * 1e17))
    with pytest.warns(tq.TidyuqWarning, match="scales differ too much"):
        tq.workflow("y ~ x1 + x2", LinearRegression()).fit(scaled)


@pytest.mark.filterwarnings("ignore:.*(rank|singular)")
@pytest.mark.parametrize("model", [tq.linear_reg(), LinearRegression(), sm.OLS])
def test_collinear_terms_are_named_and_missing_and_the_rest_are_right(frame, model):
    data = frame(DATA.assign(x3=2 * DATA["x1"]))
    fit = tq.workflow("y ~ x1 + x2 + x3", model).fit(data)
    with pytest.warns(tq.TidyuqWarning, match='"x1", "x3"'):
        found = values(tq.tidy(fit), "estimate")
    expected = smf.ols("y ~ x1 + x2", DATA).fit()
    np.testing.assert_allclose(
        found, [expected.params.iloc[0], np.nan, expected.params["x2"], np.nan]
    )
    np.testing.assert_allclose(values(fit.predict(data), ".pred"), expected.fittedvalues)


def test_separated_classes_are_reported(frame):
    data = frame({"x": [1.0, 2, 3, 4], "y": [0, 0, 1, 1]})
    with pytest.warns(tq.TidyuqWarning, match="no maximum"):
        fit = tq.workflow("y ~ x", tq.logistic_reg()).fit(data)
    np.testing.assert_allclose(values(fit.augment(data), ".pred_1"), [0, 0, 1, 1], atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        tq.linear_reg(),
        sm.GLM,
        make_pipeline(StandardScaler(), Ridge()),
        make_pipeline(make_column_transformer((StandardScaler(), [0, 1])), Ridge()),
    ],
)
def test_weights_of_0_and_2_delete_and_double_a_row(frame, model):
    weights = np.arange(len(DATA)) % 3
    workflow = tq.workflow("y ~ scale(x1) + x2", model)
    weighted = workflow.fit(
        frame(DATA.assign(w=weights)), weights=tq.frequency_weights("w"), seed=1
    )
    repeated = workflow.fit(frame(DATA.loc[DATA.index.repeat(weights)]), seed=1)
    found, expected = (values(fit.predict(frame(DATA)), ".pred") for fit in (weighted, repeated))
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    "model", [tq.linear_reg(), sm.WLS, make_pipeline(StandardScaler(), LinearRegression())]
)
def test_fractional_weights_give_weighted_least_squares(frame, model):
    data = DATA.assign(w=np.linspace(0.1, 3, len(DATA)))
    fit = tq.workflow("y ~ x1", model).fit(frame(data), weights="w")
    expected = smf.wls("y ~ x1", data, weights=data["w"]).fit().fittedvalues
    np.testing.assert_allclose(values(fit.predict(frame(data)), ".pred"), expected)


def test_missing_rows_are_left_out_once_and_stay_at_prediction(frame):
    data = DATA.copy()
    data.loc[0, "y"], data.loc[1, "x1"], data.loc[2, "g"] = np.nan, np.nan, None
    with pytest.warns(tq.TidyuqWarning, match="Left out 3 rows of 120") as caught:
        fit = tq.workflow("y ~ x1 + g", tq.linear_reg()).fit(frame(data))
    assert len(caught) == 1
    expected = smf.ols("y ~ x1 + g", DATA[3:]).fit().predict(DATA).to_numpy().copy()
    expected[1:3] = np.nan
    np.testing.assert_allclose(values(fit.predict(frame(data)), ".pred"), expected)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(SimpleImputer(), Ridge()),
        make_pipeline(StandardScaler(), HistGradientBoostingRegressor(max_iter=5)),
    ],
)
def test_missing_predictors_reach_a_model_that_accepts_them(frame, model):
    data = DATA.assign(x1=DATA["x1"].mask(DATA.index < 10))
    fit = tq.workflow("y ~ x1 + x2", model).fit(frame(data))
    expected = model.fit(data[["x1", "x2"]], data["y"]).predict(data[["x1", "x2"]])
    np.testing.assert_allclose(values(fit.predict(frame(data)), ".pred"), expected)


def test_an_unseen_category_gets_a_missing_prediction_and_is_named(frame):
    fit = tq.workflow("event ~ g", tq.logistic_reg()).fit(frame(DATA))
    with pytest.warns(tq.TidyuqWarning, match='column "g" has "z"'):
        predicted = as_pandas(fit.augment(frame({"g": ["z", "a"]})))
    assert predicted[".pred_class"].isna().tolist() == [True, False]
    np.testing.assert_allclose(
        predicted[".pred_yes"], [np.nan, DATA["hit"][DATA["g"] == "a"].mean()]
    )


@pytest.mark.parametrize("formula", ["y ~ x1 + g", tq.variables("y", ["x1", "g"])])
def test_pipelines_can_select_columns_by_name(frame, formula):
    is_raw = not isinstance(formula, str)
    dummies = [(OneHotEncoder(drop="first"), ["g"])] if is_raw else []
    columns = make_column_transformer((StandardScaler(), ["x1"]), *dummies, remainder="passthrough")
    fit = tq.workflow(formula, make_pipeline(columns, LinearRegression())).fit(frame(DATA))
    expected = smf.ols("y ~ x1 + g", DATA).fit()
    np.testing.assert_allclose(values(fit.predict(DATA), ".pred"), expected.fittedvalues)
    slope = by_key(tq.tidy(fit), "term", "estimate")["standardscaler__x1"]
    assert slope == pytest.approx(expected.params["x1"] * DATA["x1"].std(ddof=0))


def test_one_seed_fills_every_unset_random_state_and_leaves_global_state_alone(frame):
    search = GridSearchCV(
        RandomForestRegressor(2), {"max_depth": [2, 3]}, cv=KFold(2, shuffle=True)
    )
    workflow = tq.workflow("y ~ x1", search)
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, again, other = (
        workflow.fit(frame(DATA), seed=seed).model.cv_results_["mean_test_score"]
        for seed in (1, 1, 2)
    )
    assert list(first) == list(again) != list(other)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002
    assert search.estimator.random_state is None


@pytest.mark.parametrize("model", [tq.linear_reg(), sm.OLS, Ridge()])
def test_fits_pickle(frame, model):
    fit = tq.workflow("log1p(count) ~ ns(x1, df=2) * g + poly(x2, 2)", model).fit(frame(DATA))
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.predict(frame(DATA)).equals(fit.predict(frame(DATA)))


def test_prefit_takes_columns_by_name_from_any_library(frame):
    by_name, by_position = Ridge().fit(X, DATA["y"]), Ridge().fit(X.to_numpy(), DATA["y"])
    from_formula = smf.ols("y ~ np.abs(x1) + g", DATA).fit()
    from_matrix = sm.OLS(DATA["y"], sm.add_constant(X)).fit()
    shuffled = frame(DATA[DATA.columns[::-1]].set_axis([0] * len(DATA)))
    for fit, expected in [
        (tq.prefit(by_name, "y"), by_name.predict(X)),
        (tq.prefit(by_position, "y", ["x1", "x2"]), by_name.predict(X)),
        (tq.prefit(from_formula, "y"), from_formula.fittedvalues),
        (tq.prefit(from_matrix, "y"), from_matrix.fittedvalues),
    ]:
        np.testing.assert_allclose(values(fit.predict(shuffled), ".pred"), expected)


def test_prefit_knows_which_class_a_statsmodels_glm_predicts(frame):
    glm = smf.glm("event ~ x1", DATA, family=sm.families.Binomial()).fit()
    expected = smf.logit("hit ~ x1", DATA).fit(disp=0)
    predicted = tq.prefit(glm, "event").predict(frame(DATA), type="prob")
    np.testing.assert_allclose(values(predicted, ".pred_yes"), expected.predict())
    np.testing.assert_allclose(tq.tidy(glm)["estimate"], expected.params)


def test_tidy_takes_new_types():
    class Answer:
        pass

    with pytest.raises(tq.TidyuqError, match=r"tidy.register\(Answer\)"):
        tq.tidy(Answer())
    tq.tidy.register(Answer, lambda x: pd.DataFrame({"term": ["a"], "estimate": [42]}))
    assert tq.tidy(Answer())["estimate"].item() == 42


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tq.workflow(Ridge(), "y ~ x1"), "formula comes first"),
        (lambda: tq.workflow("y ~ x1", Ridge), r"Call it: `Ridge\(\)`"),
        (lambda: tq.workflow("y ~ x1", tq.linear_reg), "Call it"),
        (lambda: tq.workflow("y ~ x1", smf.ols), "statsmodels class"),
        (lambda: tq.workflow("y ~ x1", GaussianNB()).fit(DATA), "must hold classes"),
        (lambda: tq.workflow("g ~ x1", Ridge()).fit(DATA), "must hold numbers"),
        (lambda: tq.workflow("g ~ x1", tq.logistic_reg()).fit(DATA), "two classes"),
        (lambda: tq.workflow("y ~ x1", tq.poisson_reg()).fit(DATA), "needs counts"),
        (lambda: tq.workflow("event ~ x1", GaussianNB(), event="Yes").fit(DATA), '"no", "yes"'),
        (lambda: tq.workflow("g ~ x1", GaussianNB()).fit(DATA.replace("a", "class")), "Rename"),
        (
            lambda: tq.workflow("y ~ x1", KNeighborsRegressor()).fit(DATA, weights="count"),
            "takes no weights",
        ),
        (lambda: tq.workflow("y ~ x1", Ridge()).fit(DATA, weights="x2"), "0 or more"),
        (lambda: tq.prefit(Ridge(), "y"), "not fitted"),
        (lambda: tq.prefit(Ridge().fit(X.to_numpy(), DATA["y"]), "y"), "List them"),
        (lambda: tq.prefit(smf.ols("np.exp(y) ~ x1", DATA).fit(), "y"), "predicts np.exp"),
    ],
)
def test_mistakes_name_their_remedy(call, message):
    with pytest.raises(tq.TidyuqError, match=message):
        call()


def test_an_imputer_for_the_remaining_columns_keeps_rows_with_missing_values(frame):
    data = frame(DATA.assign(x1=DATA["x1"].mask(DATA.index == 0)))
    steps = make_column_transformer((OneHotEncoder(), ["g"]), remainder=SimpleImputer())
    fit = tq.workflow(tq.variables("y", ["g", "x1"]), make_pipeline(steps, Ridge())).fit(data)
    assert np.isfinite(values(fit.predict(data), ".pred")).all()


def test_a_model_that_keeps_its_input_does_not_share_the_users_array():
    array = np.asfortranarray(np.random.default_rng(1).normal(size=(30, 3)))
    data = pl.DataFrame(dict(zip("aby", array.T, strict=True)))
    fit, new = tq.workflow(tq.variables("y"), KernelRidge()).fit(data), data[[0, 2, 1]]
    before = fit.predict(new)
    array *= 3
    assert fit.predict(new).equals(before)
