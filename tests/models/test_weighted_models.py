"""Weights in other libraries' models: what they reach, and the standard errors that follow."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from catboost import CatBoostRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import AdaBoostRegressor, HistGradientBoostingClassifier, VotingRegressor
from sklearn.linear_model import (
    BayesianRidge,
    LassoCV,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    RidgeCV,
)
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from support import linear_columns, values

import tidyuq as tq

DATA = pd.DataFrame(linear_columns(90)).assign(w=np.geomspace(0.1, 9, 90), n=np.arange(90) % 4 + 1)
X, W = DATA[["x1", "x2"]].to_numpy(), DATA["w"].to_numpy()
MEANS = np.average(X, axis=0, weights=W)
BRANCHES = make_column_transformer((StandardScaler(), ["x1", "x2"]))
CENTRED = make_pipeline(StandardScaler(with_std=False), Ridge())


def fitted(model, frame, outcome="y"):
    return tq.workflow(f"{outcome} ~ x1 + x2", model).fit(frame(DATA), weights="w", seed=1)


def bounds(fit, kind):
    found = tq.int_analytic(fit, type=kind).predict(DATA)
    return found.filter(regex="lower|upper").to_numpy()


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("wrapper", "inner"),
    [
        (FixedThresholdClassifier, lambda model: model.estimator_),
        (TunedThresholdClassifierCV, lambda model: model.estimator_),
        (OneVsRestClassifier, lambda model: model.estimators_[0]),
        (partial(make_pipeline, "passthrough"), lambda model: model[-1]),
        (
            lambda model: CalibratedClassifierCV(make_pipeline(model), ensemble=False),
            lambda model: model.calibrated_classifiers_[0].estimator[-1],
        ),
    ],
)
def test_weights_reach_a_wrapped_classifier(frame, wrapper, inner, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        fit = fitted(wrapper(LogisticRegression()), frame, "event")
    expected = LogisticRegression().fit(X, DATA["event"], sample_weight=W)
    np.testing.assert_allclose(inner(fit.model).coef_, expected.coef_)


@pytest.mark.parametrize(
    "model", [VotingRegressor([("a", CENTRED)]), TransformedTargetRegressor(CENTRED)]
)
def test_weights_reach_a_wrapped_pipeline(frame, model):
    expected = Ridge().fit(X, DATA["y"], W).predict(X)
    np.testing.assert_allclose(values(fitted(model, frame).predict(DATA), ".pred"), expected)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # of LogisticRegressionCV's defaults
@pytest.mark.parametrize(
    "last", [Ridge(), LinearRegression(), RidgeCV(), LassoCV(), LogisticRegressionCV(Cs=3)]
)
def test_weights_reach_the_branches_of_a_column_transformer(frame, last):
    outcome = "event" if hasattr(last, "predict_proba") else "y"
    model = fitted(make_pipeline(BRANCHES, last), frame, outcome).model
    scaler = model[0].transformers_[0][1]
    np.testing.assert_allclose(scaler.mean_, MEANS)
    expected = sklearn.clone(last).fit((X - MEANS) / scaler.scale_, DATA[outcome], sample_weight=W)
    np.testing.assert_allclose(model[-1].coef_, expected.coef_, rtol=1e-6)


def test_a_step_that_declines_the_weights_does_not_get_them(frame):
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        for last in (Ridge(), LinearRegression()):
            model = fitted(make_pipeline(scaler, last), frame).model
            np.testing.assert_allclose(model[0].mean_, X.mean(axis=0))


@pytest.mark.parametrize("scoring", [None, "r2", ["r2"]])
def test_a_search_over_a_pipeline_scores_its_folds_with_the_weights(frame, scoring):
    search = GridSearchCV(CENTRED, {"ridge__alpha": [3]}, scoring=scoring, refit="r2", cv=3)
    y = DATA["y"].to_numpy()
    expected = [
        Ridge(3).fit(X[inside], y[inside], W[inside]).score(X[out], y[out], W[out])
        for inside, out in KFold(3).split(X)
    ]
    assert fitted(search, frame).model.best_score_ == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("scoring", ["neg_max_error", lambda model, x, y: model.score(x, y)])
def test_a_search_says_when_its_scoring_takes_no_weights(frame, scoring):
    with pytest.warns(tq.TidyuqWarning, match="GridSearchCV scores its folds without the weights"):
        fit = fitted(GridSearchCV(CENTRED, {"ridge__alpha": [3]}, scoring=scoring), frame)
    assert np.isfinite(fit.model.best_score_)


def test_a_model_that_cannot_be_routed_to_says_what_the_weights_miss(frame):
    with pytest.warns(tq.TidyuqWarning, match="ColumnTransformer.*AdaBoostRegressor"):
        fitted(make_pipeline(BRANCHES, AdaBoostRegressor(n_estimators=2)), frame)


def test_the_weights_reach_the_branches_before_catboost(frame):
    found, expected = (
        fitted(make_pipeline(BRANCHES, last), frame).model[0].transform(DATA[["x1", "x2"]])
        for last in (CatBoostRegressor(2), Ridge())
    )
    np.testing.assert_allclose(found, expected)


def test_a_target_encoder_does_not_keep_the_weights_from_the_model(frame):
    encoder = make_column_transformer((TargetEncoder(), ["g"]), remainder="passthrough")
    workflow = tq.workflow(tq.variables("y", ["g", "x1"]), make_pipeline(encoder, Ridge()))
    plain, weighted = (workflow.fit(frame(DATA), weights=w, seed=1) for w in (None, "w"))
    assert not np.allclose(plain.model[-1].coef_, weighted.model[-1].coef_)


def test_a_search_is_refused_if_a_candidate_takes_no_weights():
    search = GridSearchCV(CENTRED, {"ridge": [Ridge(), KNeighborsRegressor()]})
    with pytest.raises(tq.TidyuqError, match="takes no weights"):
        tq.workflow("y ~ x1", search).fit(DATA, weights="w")


def test_counts_do_not_defeat_early_stopping(frame):
    random = np.random.default_rng(0)
    data = {"x": random.random(400), "y": random.integers(2, size=400), "n": np.full(400, 20)}
    workflow = tq.workflow("y ~ x", HistGradientBoostingClassifier(early_stopping=True))
    assert workflow.fit(frame(data), weights="n", seed=1).model.n_iter_ < 40


@pytest.mark.parametrize("kind", [tq.sampling_weights, tq.importance_weights, tq.frequency_weights])
@pytest.mark.parametrize(
    ("outcome", "theirs", "ours"),
    [
        ("y", sm.WLS, tq.linear_reg()),
        ("y", partial(sm.GLM, use_t=True), tq.linear_reg()),
        ("count", partial(sm.GLM, family=sm.families.Poisson()), tq.poisson_reg()),
        ("event", partial(sm.GLM, family=sm.families.Binomial()), tq.logistic_reg()),
    ],
)
def test_statsmodels_has_the_errors_of_our_own_models(frame, outcome, theirs, ours, kind):
    scaled = DATA if kind is tq.frequency_weights else DATA.assign(n=DATA["n"] / 1e4)
    found = tq.workflow(f"{outcome} ~ x1 + x2", theirs).fit(frame(scaled), weights=kind("n"))
    expected = tq.workflow(f"{outcome} ~ x1 + x2", ours).fit(DATA, weights=kind("n"))
    for column in ("estimate", "std.error", "p.value"):
        np.testing.assert_allclose(
            values(tq.tidy(found), column), tq.tidy(expected)[column], rtol=1e-4, atol=1e-12
        )
    if theirs is sm.WLS or outcome != "y":
        # Ours are the same, but where the jackknife's variance is the larger.
        widths = [np.diff(bounds(one, "conf_int")[:, -2:]) for one in (expected, found)]
        assert 1 - 1e-4 < np.min(np.divide(*widths)) < 1.03


@pytest.mark.parametrize("model", [sm.WLS, LinearRegression()])
def test_least_squares_has_sandwich_intervals_whatever_the_weights_scale(frame, model):
    fit = tq.workflow("y ~ x1 + x2", model).fit(frame(DATA.assign(w=W * 1e3)), weights="w")
    peer = sm.WLS(DATA["y"], sm.add_constant(X), W / W.mean()).fit(cov_type="HC1", use_t=True)
    expected = peer.get_prediction(sm.add_constant(X))
    np.testing.assert_allclose(bounds(fit, "pred_int"), expected.conf_int(obs=True))
    lower, upper = expected.conf_int().T
    if model is not sm.WLS:  # it takes the jackknife's variance where that is the larger
        jackknife = peer.model.fit(cov_type="HC3", use_t=True).get_prediction(sm.add_constant(X))
        lower = np.minimum(lower, jackknife.conf_int()[:, 0])
        upper = np.maximum(upper, jackknife.conf_int()[:, 1])
    np.testing.assert_allclose(bounds(fit, "conf_int"), np.c_[lower, upper])


def test_the_users_own_covariance_wins(frame):
    expected = sm.WLS(DATA["y"], sm.add_constant(X), W).fit()
    found = tq.tidy(fitted(partial(sm.WLS, cov_type="nonrobust"), frame))
    np.testing.assert_allclose(values(found, "std.error"), expected.bse)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
def test_a_weighted_glm_of_collinear_terms_predicts_but_has_no_errors():
    fit = tq.workflow("y ~ x1 + I(2 * x1) + x2", sm.GLM).fit(DATA, weights="w")
    expected = LinearRegression().fit(X, DATA["y"], W).predict(X)
    np.testing.assert_allclose(fit.predict(DATA)[".pred"], expected)
    with pytest.warns(tq.TidyuqWarning, match="cannot determine"):
        assert "std.error" not in tq.tidy(fit)


def test_a_bayesian_mean_is_not_bounded_as_if_weights_were_counts(frame):
    with pytest.raises(tq.TidyuqError, match="no distribution"):
        tq.int_analytic(fitted(BayesianRidge(), frame), type="conf_int")


@pytest.mark.parametrize("model", [tq.linear_reg(), LinearRegression(), sm.WLS], ids=type)
def test_importance_weights_do_not_weight_the_noise(frame, model):
    random = np.random.default_rng(1)
    is_quiet = np.arange(4000) % 2 == 0
    x, noise = random.normal(size=(2, 4000))
    data = frame({"x": x, "y": x + noise * np.where(is_quiet, 1, 3), "w": 1 + 99.0 * is_quiet})
    fit = tq.workflow("y ~ x", model).fit(data, weights=tq.importance_weights("w"))
    found = tq.int_analytic(fit).predict(data[:1])
    half_width = values(found, ".pred_upper")[0] - values(found, ".pred")[0]
    assert half_width == pytest.approx(1.96 * np.sqrt(5), rel=0.04)
