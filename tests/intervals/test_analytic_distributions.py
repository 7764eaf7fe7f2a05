"""The quantiles and cdf of `int_analytic`, and its intervals for counts and amounts."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.linear_model import GammaRegressor, PoissonRegressor
from sklearn.tree import ExtraTreeRegressor
from support import linear_columns, values

import tidyuq as tq

TRAIN = pd.DataFrame(linear_columns(40))
NEW = pd.DataFrame(linear_columns(5, seed=1))
GAMMA = partial(sm.GLM, family=sm.families.Gamma(sm.families.links.Log()))
POISSON = partial(sm.GLM, family=sm.families.Poisson())


def test_least_squares_gives_students_t(frame):
    peer = smf.ols("y ~ x1", TRAIN).fit().get_prediction(NEW)
    law = stats.t(38, peer.predicted_mean, peer.se_obs)
    found = tq.int_analytic(tq.workflow("y ~ x1", tq.linear_reg()).fit(frame(TRAIN)))
    quantiles = found.quantile(frame(NEW), [0.8, 0.1])
    assert list(quantiles.columns) == [".quantile_level", ".pred_quantile"]
    assert values(quantiles, ".quantile_level").tolist() == [0.8] * 5 + [0.1] * 5
    np.testing.assert_allclose(values(quantiles, ".pred_quantile"), [*law.ppf(0.8), *law.ppf(0.1)])
    chances = found.cdf(frame(NEW), [2, "y"])
    np.testing.assert_allclose(values(chances, ".at"), [2] * 5 + [*NEW["y"]])
    np.testing.assert_allclose(values(chances, ".prob"), [*law.cdf(2), *law.cdf(NEW["y"])])


@pytest.mark.parametrize(
    ("formula", "model", "kind"),
    [
        ("log(amount) ~ x1", tq.linear_reg(), "pred_int"),
        ("amount ~ x1", GAMMA, "pred_int"),
        ("amount ~ x1", GAMMA, "conf_int"),
        ("count ~ x1", tq.poisson_reg(), "conf_int"),
        ("count ~ x1", sm.Poisson, "conf_int"),
        ("y ~ x1", tq.ensemble(ExtraTreeRegressor(), members=3, bootstrap=True), "pred_int"),
    ],
)
def test_the_cdf_undoes_the_quantile(formula, model, kind):
    fit = tq.workflow(formula, model).fit(TRAIN.assign(amount=np.exp(TRAIN["y"])), seed=1)
    found = tq.int_analytic(fit, type=kind)
    new = NEW.assign(q=found.quantile(NEW, 0.3)[".pred_quantile"])
    np.testing.assert_allclose(found.cdf(new, "q")[".prob"], 0.3)
    np.testing.assert_allclose(found.predict(NEW, level=0.4)[".pred_lower"], new["q"])


def test_values_that_the_outcome_cannot_take_have_no_chance(frame):
    fit = tq.workflow("log(y) ~ x1", tq.linear_reg()).fit(TRAIN.assign(y=np.exp(TRAIN["y"])))
    new = frame({"x1": [0, 0, np.nan, 0], "at": [-1, 0, -1, np.nan]})
    found = values(tq.int_analytic(fit).cdf(new, "at"), ".prob")
    np.testing.assert_array_equal(found, [0, 0, np.nan, np.nan])


@pytest.mark.parametrize("model", [tq.poisson_reg(), POISSON, sm.Poisson])
def test_a_new_count_is_negative_binomial_around_an_estimated_rate(frame, model):
    # After 12 events in 4 rows, the rate is Gamma(12, 4), and a new count NB(12, 4 / 5).
    found = tq.int_analytic(tq.workflow("n ~ 1", model).fit(frame({"n": [2, 3, 3, 4]})))
    new, law = frame({"n": [0]}), stats.nbinom(12, 0.8)
    np.testing.assert_allclose(values(found.cdf(new, [0, 3.5]), ".prob"), law.cdf([0, 3]), 1e-4)
    bounds = found.predict(new, level=0.9)
    assert [bounds[".pred_lower"][0], bounds[".pred_upper"][0]] == [*law.ppf([0.05, 0.95])]


@pytest.mark.parametrize("model", [tq.poisson_reg(), POISSON, sm.Poisson])
def test_an_offset_scales_the_counts(model):
    # 12 events in 8 years, and 2 more years: NB(12, 8 / 10).
    data = pd.DataFrame({"n": [1, 2, 4, 5], "years": [1, 1, 2, 4]})
    found = tq.int_analytic(tq.workflow("n ~ offset(log(years))", model).fit(data))
    chance = found.cdf(pd.DataFrame({"years": [2]}), 3)[".prob"]
    np.testing.assert_allclose(chance, stats.nbinom.cdf(3, 12, 0.8), 1e-4)


@pytest.mark.parametrize("weights", [None, tq.frequency_weights("times")])
@pytest.mark.parametrize(
    ("model", "variance"),
    [
        (tq.poisson_reg(), 78 / 5 + 78 / 25),  # with the jackknife's variance of the mean
        (partial(POISSON, scale="X2"), 78 / 5 + 78 / 30),
        (PoissonRegressor(alpha=0, tol=1e-9), 78 / 5),
    ],
)
def test_counts_that_scatter_more_than_poisson_keep_their_variance(model, variance, weights):
    # Six counts with a mean of 4, whose squared deviations add up to 78.
    data = pd.DataFrame({"n": [1, 5, 11], "times": [3, 2, 1], "one": 1})
    data = data if weights else tq.uncount(data, "times")
    found = tq.int_analytic(tq.workflow("n ~ 0 + one", model).fit(data, weights=weights))
    law = stats.nbinom(4**2 / (variance - 4), 4 / variance)
    np.testing.assert_allclose(found.cdf(data[:1], [0, 9])[".prob"], law.cdf([0, 9]), 1e-4)


def test_a_poisson_model_with_no_standard_errors_gives_poisson_counts():
    fit = tq.workflow("count ~ x1", PoissonRegressor()).fit(TRAIN.assign(count=[2, 3] * 20))
    found = tq.int_analytic(fit).cdf(NEW, 1)[".prob"]
    np.testing.assert_allclose(found, stats.poisson.cdf(1, fit.predict(NEW)[".pred"]), 1e-6)


def test_gamma_intervals_approach_the_true_quantiles():
    random = np.random.default_rng(1)
    x = random.normal(size=20_000)
    data = pd.DataFrame({"x": x, "y": random.gamma(3, np.exp(x / 2) / 3)})
    found = tq.int_analytic(tq.workflow("y ~ x", GAMMA).fit(data))
    bounds = found.predict(pd.DataFrame({"x": [1.0]}), level=0.9).iloc[0]
    true = stats.gamma.ppf([0.05, 0.95], 3, scale=np.exp(0.5) / 3)
    np.testing.assert_allclose(bounds[[".pred_lower", ".pred_upper"]], true, 0.03)


def test_bad_requests_name_their_argument():
    found = tq.int_analytic(tq.workflow("y ~ x1", tq.linear_reg()).fit(TRAIN))
    with pytest.raises(tq.TidyuqError, match=r"`probs`.*write 0\.8"):
        found.quantile(NEW, 80)
    with pytest.raises(tq.TidyuqError, match=r'no column "limit" \(for `at`\)'):
        found.cdf(NEW, "limit")
    classifier = tq.workflow("event ~ x1", tq.logistic_reg()).fit(TRAIN)
    with pytest.raises(tq.TidyuqError, match="numeric outcome"):
        tq.int_analytic(classifier, type="conf_int").quantile(NEW, 0.5)


def test_a_gamma_regressor_has_the_dispersion_of_statsmodels(frame, tmp_path):
    rows = TRAIN.assign(amount=np.random.default_rng(1).gamma(4, np.exp(TRAIN["x1"])))
    peer = GAMMA(rows["amount"], sm.add_constant(rows["x1"])).fit()
    law = stats.gamma(1 / peer.scale, scale=peer.scale * peer.fittedvalues)
    fit = tq.workflow("amount ~ x1", GammaRegressor(alpha=0, tol=1e-9)).fit(frame(rows))
    tq.save(fit, tmp_path / "fit.tq")
    found = tq.int_analytic(tq.load(tmp_path / "fit.tq")).quantile(frame(rows), 0.9)
    np.testing.assert_allclose(values(found, ".pred_quantile"), law.ppf(0.9), rtol=1e-4)
