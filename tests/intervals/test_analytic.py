from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import BayesianRidge, LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import as_pandas, linear_columns, reference

import tidyuq as tq
from tidyuq.models.distribution import symmetric

TRAIN, NEW = pd.DataFrame(linear_columns(40)), pd.DataFrame(linear_columns(6, seed=1))
IS_NO = TRAIN.assign(is_no=(TRAIN["event"] == "no") * 1)
X = ["x1", "x2"]
Z = stats.norm.ppf(0.95)
LEAST_SQUARES = {
    "linear_reg": tq.linear_reg(),
    "LinearRegression": LinearRegression(),
    "pipeline": make_pipeline(StandardScaler(), LinearRegression()),
    "OLS": sm.OLS,
}


def found(fit, new=NEW, **options):
    result = tq.int_analytic(fit, **options).predict(new, level=0.9)
    return as_pandas(result).iloc[:, :-1].to_numpy(float)


def around(mean, sd):
    return np.column_stack([mean, mean - Z * sd, mean + Z * sd])


@pytest.mark.parametrize(
    ("model", "kind"), [*((name, "pred_int") for name in LEAST_SQUARES), ("OLS", "conf_int")]
)
def test_least_squares_matches_r(frame, model, kind):
    data = reference("regression_input")
    train, test = (frame(data[data["set"] == one].drop(columns="set")) for one in ("train", "test"))
    fit = tq.workflow("y ~ .", LEAST_SQUARES[model]).fit(train)
    expected = reference("regression_intervals").query("method == @kind").iloc[:, 1:]
    np.testing.assert_allclose(found(fit, test.head(25), type=kind), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("model", LEAST_SQUARES)
def test_degrees_of_freedom_come_from_the_rank(model):
    collinear, plain = (
        tq.workflow(formula, LEAST_SQUARES[model]).fit(TRAIN[:8])
        for formula in ("y ~ x1 + x2 + I(2 * x1)", "y ~ x1 + x2")
    )
    np.testing.assert_allclose(found(collinear), found(plain))


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("model", LEAST_SQUARES)
def test_a_row_that_the_training_rows_do_not_span_gets_no_bounds(frame, model):
    fit = tq.workflow("y ~ x1 + x3", LEAST_SQUARES[model]).fit(TRAIN.assign(x3=TRAIN["x1"] + 1))
    with pytest.warns(tq.TidyuqWarning, match="missing in 1 row"):
        result = found(fit, frame({"x1": [2, 2], "x3": [3, 4]}))
    assert np.isnan(result).tolist() == [[False, False, False], [False, True, True]]


@pytest.mark.parametrize("model", LEAST_SQUARES)
def test_intercept_alone_gives_the_t_interval(model):
    y = TRAIN["y"]
    result = found(tq.workflow("y ~ 1", LEAST_SQUARES[model]).fit(TRAIN), type="conf_int")
    error = y.sem() * (1 if model == "OLS" else (40 / 39) ** 0.5)  # which is HC3's
    np.testing.assert_allclose(result[0, 1:], stats.t.interval(0.9, 39, y.mean(), error))


def test_prefitted_statsmodels_formula(frame):
    results = smf.ols("y ~ x1 + g", TRAIN).fit()
    expected = results.get_prediction(NEW).conf_int(obs=True, alpha=0.1)
    np.testing.assert_allclose(found(tq.prefit(results, "y"), frame(NEW))[:, 1:], expected)


@pytest.mark.parametrize("model", [partial(sm.GLM, family=sm.families.Poisson()), sm.Poisson])
def test_poisson_means_match_statsmodels(frame, model):
    peer = smf.glm("count ~ x1 + x2", TRAIN, family=sm.families.Poisson()).fit()
    expected = peer.get_prediction(NEW).summary_frame(alpha=0.1).drop(columns="mean_se")
    fit = tq.workflow("count ~ x1 + x2", model).fit(frame(TRAIN))
    np.testing.assert_allclose(found(fit, frame(NEW), type="conf_int"), expected, rtol=1e-5)


@pytest.mark.parametrize("event", ["yes", "no"])
@pytest.mark.parametrize("model", [tq.logistic_reg(), sm.Logit, "prefit"])
def test_each_class_probability_gets_its_own_bounds(frame, model, event):
    peer = smf.glm("event ~ x1", TRAIN, family=sm.families.Binomial()).fit()  # models "no"
    no = peer.get_prediction(NEW).summary_frame(alpha=0.1).drop(columns="mean_se").to_numpy()
    if model == tq.logistic_reg():
        no = found(tq.workflow("is_no ~ x1", model).fit(IS_NO), type="conf_int")[:, 3:]
    if model == "prefit":
        fit = tq.prefit(peer, "event", event=event)
    else:
        fit = tq.workflow("event ~ x1", model, event=event).fit(frame(TRAIN))
    result = as_pandas(tq.int_analytic(fit, type="conf_int").predict(frame(NEW), level=0.9))
    for label, expected in {"no": no, "yes": 1 - no[:, [0, 2, 1]]}.items():
        names = [f".pred_{label}{ending}" for ending in ("", "_lower", "_upper")]
        np.testing.assert_allclose(result[names], expected, rtol=1e-4)


def test_bayesian_ridge_inside_a_pipeline(frame):
    fit = tq.workflow(tq.variables("y", X), make_pipeline(StandardScaler(), BayesianRidge())).fit(
        frame(TRAIN)
    )
    mean, sd = fit.model.predict(NEW[X], return_std=True)
    np.testing.assert_allclose(found(fit, frame(NEW)), around(mean, sd))
    of_mean = np.sqrt(sd**2 - (1 - 1 / len(TRAIN)) / fit.model[-1].alpha_)
    np.testing.assert_allclose(found(fit, frame(NEW), type="conf_int"), around(mean, of_mean))


def test_bayesian_mean_is_as_unsure_at_the_centre_as_least_squares_is():
    centre = TRAIN[X].mean().to_frame().T
    bayesian, plain = (
        found(tq.workflow("y ~ x1 + x2", model).fit(TRAIN), centre, type="conf_int")
        for model in (BayesianRidge(), tq.linear_reg())
    )
    assert np.ptp(bayesian) == pytest.approx(np.ptp(plain), rel=0.1)


@pytest.mark.parametrize("normalize", [False, True])
def test_gaussian_process_noise_counts_however_it_is_given(normalize):
    white, by_alpha = (
        tq.workflow(
            "y ~ x1 + x2", GaussianProcessRegressor(**noise, optimizer=None, normalize_y=normalize)
        ).fit(TRAIN)
        for noise in ({"kernel": RBF() + WhiteKernel(0.5)}, {"kernel": RBF(), "alpha": 0.5})
    )
    for kind, plain in {"pred_int": white, "conf_int": by_alpha}.items():
        expected = around(*plain.model.predict(NEW[X].to_numpy(), return_std=True))
        for fit in (white, by_alpha):
            np.testing.assert_allclose(found(fit, type=kind), expected, atol=1e-7)


class Skewed(RegressorMixin, BaseEstimator):
    """Has NGBoost's `pred_dist`."""

    def fit(self, x, y):
        return self

    def predict(self, x):
        return np.exp(x[:, 0])

    def pred_dist(self, x):
        return SimpleNamespace(dist=stats.expon(scale=self.predict(x)))


def test_a_models_own_distribution_may_be_skewed():
    expected = np.outer(np.exp(NEW["x1"]), [1, -np.log(0.95), -np.log(0.05)])
    np.testing.assert_allclose(found(tq.workflow("y ~ x1", Skewed()).fit(TRAIN)), expected)


def test_ngboost():
    model = pytest.importorskip("ngboost").NGBRegressor(n_estimators=5, verbose=False)
    fit = tq.workflow("y ~ x1 + x2", model).fit(TRAIN, seed=1)
    parameters = fit.model.pred_dist(NEW[X].to_numpy()).params
    np.testing.assert_allclose(found(fit), around(parameters["loc"], parameters["scale"]))


class TwoMembers(tq.Model, tq.FittedModel):
    """The moments of members with means 0 and 2 and sds 1 and 3."""

    def fit(self, training):
        return self

    def predict(self, x):
        return np.ones(len(x))

    def distributions(self, *, of_mean):
        return lambda x: symmetric(self.predict(x), np.full(len(x), 1 if of_mean else 1 + 5))


@pytest.mark.parametrize(("kind", "variance"), [("pred_int", 6), ("conf_int", 1)])
def test_a_model_gives_its_own_distribution(kind, variance):
    fit = tq.workflow("y ~ x1", TwoMembers()).fit(TRAIN)
    np.testing.assert_allclose(found(fit, type=kind), around(np.ones(6), variance**0.5))


@pytest.mark.parametrize(
    ("formula", "model", "rows", "message"),
    [
        ("y ~ x1", Ridge(), 40, "int_conformal_split"),
        ("event ~ x1", tq.logistic_reg(), 40, "set_conformal"),
        ("y ~ x1 + x2", tq.linear_reg(), 3, "as many free coefficients as rows"),
    ],
)
def test_models_with_no_distribution_are_pointed_elsewhere(formula, model, rows, message):
    fit = tq.workflow(formula, model).fit(TRAIN[:rows])
    with pytest.raises(tq.TidyuqError, match=message):
        tq.int_analytic(fit)


def test_prefitted_linear_regression_lacks_its_training_rows():
    with pytest.raises(tq.TidyuqError, match="linear_reg"):
        tq.int_analytic(tq.prefit(LinearRegression().fit(TRAIN[X], TRAIN["y"]), "y"))


def test_a_bayesian_line_through_the_origin_is_sure_of_the_mean_there():
    fit = tq.workflow("y ~ 0 + x1", BayesianRidge()).fit(TRAIN)
    np.testing.assert_allclose(found(fit, NEW.assign(x1=0), type="conf_int"), 0, atol=1e-6)
