import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import linear_columns, values

import tidyuq as tq

DATA = pd.DataFrame(linear_columns(80)).assign(
    hit=lambda d: (d["event"] == "yes") * 1,
    share=lambda d: np.minimum(d["count"], 5) / 5,
    firm=np.arange(80) % 5,
    w=np.linspace(0.5, 30, 80),
)
X = sm.add_constant(DATA[["x1"]])
BINOMIAL = partial(sm.GLM, family=sm.families.Binomial())


def bounds(fit, data, kind="pred_int"):
    found = tq.int_analytic(fit, type=kind).predict(data)
    return np.column_stack([values(found, ".pred_lower"), values(found, ".pred_upper")])


def test_precision_weights_give_bounds_for_the_mean_alone(frame):
    results = smf.wls("y ~ x1", DATA, weights=DATA["w"]).fit()
    fit = tq.prefit(results, "y")
    with pytest.raises(tq.TidyuqError, match="weights.*conf_int.*int_conformal_split"):
        tq.int_analytic(fit)
    expected = results.get_prediction(DATA).conf_int()
    np.testing.assert_allclose(bounds(fit, frame(DATA), "conf_int"), expected)


def test_one_precision_for_all_rows_gives_the_bounds_of_ols(frame):
    fit = tq.prefit(smf.wls("y ~ x1", DATA, weights=np.full(80, 0.01)).fit(), "y")
    expected = smf.ols("y ~ x1", DATA).fit().get_prediction(DATA).conf_int(obs=True)
    np.testing.assert_allclose(bounds(fit, frame(DATA)), expected)


def test_the_weights_of_a_workflow_are_no_precisions(frame):
    theirs, ours = (
        bounds(tq.workflow("y ~ x1", model).fit(frame(DATA), weights="w"), frame(DATA))
        for model in (sm.WLS, tq.linear_reg())
    )
    np.testing.assert_allclose(theirs, ours)


def test_clustered_errors_have_the_clusters_degrees_of_freedom(frame):
    results = sm.OLS(DATA["y"], X).fit(
        cov_type="cluster", cov_kwds={"groups": DATA["firm"]}, use_t=True
    )
    np.testing.assert_allclose(tq.tidy(results)["p.value"], results.pvalues)
    found = bounds(tq.prefit(results, "y"), frame(DATA), "conf_int")
    np.testing.assert_allclose(found, results.t_test(X.to_numpy()).conf_int())


@pytest.mark.parametrize(
    ("outcome", "kind", "arguments"),
    [
        ("y", sm.QuantReg, {"q": 0.9}),
        ("y", sm.OLS, {"cov_type": "HC3"}),
        ("y", sm.OLS, {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}, "use_t": True}),
        ("hit", sm.Logit, {"cov_type": "HC0", "method": "bfgs", "disp": 0}),
        ("count", partial(sm.GLM, family=sm.families.Poisson()), {"scale": "X2"}),
        ("count", sm.Poisson, {"method": "bfgs", "gtol": 1e-2, "disp": 0}),
        ("count", partial(sm.GLM, family=sm.families.Poisson()), {"atol": 5.0}),
        ("count", partial(sm.GLM, family=sm.families.Poisson()), {"method": "bfgs", "gtol": 1e-2}),
    ],
)
def test_bound_arguments_reach_fit(frame, outcome, kind, arguments):
    expected = kind(DATA[outcome], X).fit(**arguments)
    found = tq.tidy(tq.workflow(f"{outcome} ~ x1", partial(kind, **arguments)).fit(frame(DATA)))
    np.testing.assert_allclose(values(found, "estimate"), expected.params)
    np.testing.assert_allclose(values(found, "std.error"), expected.bse)
    np.testing.assert_allclose(values(found, "p.value"), expected.pvalues)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (partial(sm.QuantReg, quantile=0.9), '"quantile", which neither QuantReg nor'),
        (partial(sm.QuantReg, cov_type="HC3"), '"cov_type", which neither'),
        (partial(sm.OLS, cov_type="cluster", cov_kwds={"groups": DATA["firm"]}), "group_boot"),
        (OrderedModel, "OrderedModel .*MNLogit"),
        (sm.MixedLM, 'MixedLM needs "groups".*prefit'),
        (sm.GEE, 'GEE needs "groups"'),
        (sm.PHReg, "PHReg .*survival"),
        (sm.tsa.ARIMA, "ARIMA .*series"),
        (partial(sm.tsa.AutoReg, lags=2), "AutoReg .*series"),
        (sm.ConditionalLogit, "ConditionalLogit"),
        (sm.families.Poisson, "Poisson is not a model"),
    ],
)
def test_a_workflow_refuses_what_it_cannot_fit(model, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.workflow("y ~ x1", model)


@pytest.mark.filterwarnings("ignore:.*numpy.require:DeprecationWarning")  # from ARIMA itself
@pytest.mark.parametrize(
    "fit",
    [
        lambda: sm.tsa.AutoReg(DATA["y"], 2).fit(),
        lambda: sm.tsa.ARIMA(DATA["y"], order=(1, 0, 0)).fit(),
        lambda: smf.phreg("w ~ x1", DATA).fit(),
        lambda: OrderedModel(DATA["hit"], DATA[["x1"]]).fit(method="bfgs", disp=False),
    ],
)
def test_results_that_cannot_predict_a_row_still_have_coefficients(fit):
    results = fit()
    with pytest.raises(tq.TidyuqError, match=type(results.model).__name__):
        tq.prefit(results, "y")
    np.testing.assert_allclose(tq.tidy(results)["estimate"], results.params)


def test_results_without_one_list_of_coefficients_are_refused():
    with pytest.raises(tq.TidyuqError, match="coefficients"):
        tq.tidy(sm.tsa.SimpleExpSmoothing(DATA["y"], "estimated").fit())


def test_a_model_of_groups_can_be_prefitted(frame):
    results = smf.gee("y ~ x1", "firm", DATA).fit()
    found = tq.prefit(results, "y").predict(frame(DATA))
    np.testing.assert_allclose(values(found, ".pred"), results.predict(DATA))


@pytest.mark.parametrize("kind", [BINOMIAL, sm.Logit])
def test_a_binomial_model_of_proportions_predicts_numbers(frame, kind):
    results = kind(DATA["share"], X).fit(disp=False)
    expected = BINOMIAL(DATA["share"], X).fit().get_prediction(X)
    flow = tq.workflow("share ~ x1", kind)
    for fit in (flow.fit(frame(DATA)), tq.prefit(results, "share")):
        np.testing.assert_allclose(values(fit.predict(frame(DATA)), ".pred"), expected.predicted)
        np.testing.assert_allclose(bounds(fit, frame(DATA), "conf_int"), expected.conf_int(), 1e-5)
    metrics = tq.collect_metrics(tq.fit_resamples(tq.vfold_cv(frame(DATA), 3, seed=1), flow))
    assert "rmse" in list(metrics[".metric"])


def test_an_event_makes_a_model_of_proportions_a_classifier(frame):
    results = BINOMIAL(DATA["share"], X).fit()
    found = tq.prefit(results, "hit", event=1).predict(frame(DATA), type="prob")
    np.testing.assert_allclose(values(found, ".pred_1"), results.predict())


def test_a_prefitted_formula_keeps_its_callers_variables_and_nothing_else(frame):
    mu, data = 3, DATA.copy()
    results = smf.ols("y ~ I(x1 - mu) + g", data).fit()
    expected = results.get_prediction(data).conf_int(obs=True)
    fit = tq.prefit(results, "y")
    results._results.params[:] = mu
    results.remove_data()
    data["x1"] = 0.0
    np.testing.assert_allclose(bounds(fit, frame(DATA)), expected)


def test_a_prefitted_formula_pickles(frame):
    results = smf.ols("y ~ x1 + g", DATA).fit()
    fit = pickle.loads(pickle.dumps(tq.prefit(results, "y")))
    np.testing.assert_allclose(values(fit.predict(frame(DATA)), ".pred"), results.predict())


@pytest.mark.parametrize("kind", [smf.ols, smf.glm])
@pytest.mark.parametrize("lasso_share", [0, 0.5])
def test_penalised_results_give_estimates_alone(kind, lasso_share):
    results = kind("y ~ x1 + I(2 * x1)", DATA).fit_regularized(alpha=0.1, L1_wt=lasso_share)
    found = tq.tidy(results)
    assert list(found.columns) == ["term", "estimate"]
    np.testing.assert_allclose(found["estimate"], results.params)
    with pytest.raises(tq.TidyuqError, match="no distribution"):
        tq.int_analytic(tq.prefit(results, "y"), type="conf_int")


def test_columns_collinear_but_for_rounding_have_no_estimate():
    results = smf.ols("y ~ x1 + x2 + x3", DATA.assign(x3=np.float32(3 * DATA["x1"]))).fit()
    assert results.model.rank == 4
    with pytest.warns(tq.TidyuqWarning, match='"x1", "x3"'):
        tq.tidy(results)


def test_a_design_of_clearly_full_rank_is_not_decomposed_again(monkeypatch):
    results = sm.OLS(DATA["y"], X).fit()
    monkeypatch.setattr("tidyuq.models.statsmodels.model.orthogonalise", None)
    np.testing.assert_allclose(tq.tidy(results)["estimate"], results.params)


def test_a_prefitted_formula_reads_numbers_that_come_as_text():
    results = smf.ols("y ~ x1 + g", DATA).fit()
    fit = tq.prefit(results, "y")
    expected = results.predict(pd.DataFrame({"x1": [0.5], "g": ["a"]}))
    np.testing.assert_allclose(fit.predict([{"x1": "0.5", "g": "a"}])[".pred"], expected)
    with pytest.raises(tq.TidyuqError, match='"x1"'):
        fit.predict([{"x1": "high", "g": "a"}])
