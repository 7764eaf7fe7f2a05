"""A model is known by what it derives from and what it declares, never by its name."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import (
    GammaRegressor,
    LinearRegression,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
    TweedieRegressor,
)
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from support import linear_columns, values

import tidyuq as tq
from tidyuq.models.prefit import wrap_fitted

DATA = pd.DataFrame(linear_columns(80))
MISSING = DATA.assign(x1=DATA["x1"].mask(DATA.index % 9 == 0), g=DATA["g"].mask(DATA.index < 5))
X = sm.add_constant(DATA[["x1"]])


def own(parent):
    return type("Own", (parent,), {})


def _selecting(encoder, selector):
    return own(ColumnTransformer)([("g", encoder, selector(dtype_exclude="number"))])


@pytest.mark.parametrize(
    ("step", "names"),
    [
        (own(OneHotEncoder)(), ["g"]),
        (own(SimpleImputer)(), ["x1"]),
        (own(KNNImputer)(), ["x1", "x2"]),
        (_selecting(own(OneHotEncoder)(), own(make_column_selector)), ["x1", "g"]),
    ],
)
def test_a_subclass_is_treated_as_its_parent(frame, step, names):
    model = make_pipeline(step, Ridge())
    fitted = clone(model).fit(MISSING[names], DATA["y"])
    workflow = tq.workflow(tq.variables("y", names), model)
    for fit in (workflow.fit(frame(MISSING)), tq.prefit(fitted, "y")):
        found = values(fit.predict(frame(MISSING)), ".pred")
        np.testing.assert_allclose(found, fitted.predict(MISSING[names]))


class ZeroImputer(TransformerMixin, BaseEstimator):
    def fit(self, x, y=None):
        return self

    def transform(self, x):
        return np.nan_to_num(x)


def test_an_imputer_of_ones_own_is_trusted_only_beside_one_of_scikit_learns():
    with pytest.warns(tq.TidyuqWarning, match="Left out 9 rows"):
        tq.workflow("y ~ x1", make_pipeline(ZeroImputer(), Ridge())).fit(MISSING)
    fit = tq.workflow("y ~ x1", make_pipeline(ZeroImputer(), SimpleImputer(), Ridge())).fit(MISSING)
    expected = Ridge().fit(MISSING[["x1"]].fillna(0), DATA["y"])
    np.testing.assert_allclose(fit.model[-1].coef_, expected.coef_)


@pytest.mark.parametrize(
    "wrap", [FixedThresholdClassifier, partial(CalibratedClassifierCV, cv=2), OneVsRestClassifier]
)
def test_a_wrapped_model_gets_the_missing_values_that_it_takes(frame, wrap):
    model = wrap(HistGradientBoostingClassifier(max_iter=3)).fit(MISSING[["x1"]], DATA["event"])
    expected = model.predict_proba(MISSING[["x1"]])[:, 1]
    for fit in (tq.prefit(model, "event"), tq.workflow("event ~ x1", model).fit(frame(MISSING))):
        np.testing.assert_allclose(values(fit.augment(frame(MISSING)), ".pred_yes"), expected)


@pytest.mark.parametrize(
    ("model", "family"),
    [
        (own(PoissonRegressor)(), "poisson"),
        (own(GammaRegressor)(), "gamma"),
        (own(TweedieRegressor)(power=1), "poisson"),
        (own(QuantileRegressor)(), None),
        (type("PoissonRegressor", (Ridge,), {})(), "normal"),
        (own(sm.OLS), "normal"),
        (own(sm.Poisson), "poisson"),
        (partial(own(sm.GLM), family=own(sm.families.Poisson)()), "poisson"),
    ],
)
def test_a_subclass_has_its_parents_family(model, family):
    fit = tq.workflow("count ~ x1", model).fit(DATA.assign(count=DATA["count"] + 1))
    assert wrap_fitted(fit.model).family == family


@pytest.mark.parametrize(
    ("library", "kind", "settings"),
    [
        ("xgboost", "XGBRegressor", {"objective": "count:poisson"}),
        ("lightgbm", "LGBMRegressor", {"objective": "poisson", "verbose": -1}),
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_boosters_take_missing_values_and_tell_their_family(frame, library, kind, settings):
    model = getattr(pytest.importorskip(library), kind)(n_estimators=5, n_jobs=1, **settings)
    fit = tq.workflow("count ~ x1", model).fit(frame(MISSING))
    expected = model.fit(MISSING[["x1"]], DATA["count"]).predict(MISSING[["x1"]])
    np.testing.assert_allclose(values(fit.predict(frame(MISSING)), ".pred"), expected)
    assert wrap_fitted(fit.model).family == "poisson"


@pytest.mark.parametrize("model", [own(sm.WLS), own(sm.GLM)])
def test_a_statsmodels_subclass_takes_weights(model):
    weights = np.linspace(0.5, 2, 80)
    fit = tq.workflow("y ~ x1", model).fit(DATA.assign(w=weights), weights="w")
    np.testing.assert_allclose(fit.model.params, sm.WLS(DATA["y"], X, weights).fit().params)


def test_a_subclass_of_the_binomial_family_classifies():
    model = partial(sm.GLM, family=own(sm.families.Binomial)())
    found = tq.workflow("event ~ x1", model).fit(DATA).augment(DATA)[".pred_yes"]
    np.testing.assert_allclose(found, sm.Logit(DATA["event"] == "yes", X).fit(disp=0).predict())


@pytest.mark.parametrize(
    "outcome",
    [
        DATA["g"],
        DATA["g"].astype(pd.CategoricalDtype(["c", "a", "b"])),
        DATA["g"].map({"a": 10.0, "b": 2.0, "c": 3.0}),
    ],
)
def test_a_multinomial_subclass_gives_each_class_its_probability(outcome):
    data = DATA.assign(g=outcome)
    dummies = pd.get_dummies(outcome).astype(float)
    expected = sm.MNLogit(dummies, X).fit(disp=0).predict()
    names = [f".pred_{int(one) if isinstance(one, float) else one}" for one in dummies]
    results = own(sm.MNLogit)(outcome, X).fit(disp=0)
    for fit in (tq.workflow("g ~ x1", own(sm.MNLogit)).fit(data), tq.prefit(results, "g")):
        np.testing.assert_allclose(fit.predict(data, type="prob")[names], expected)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize("link", [own(sm.families.links.CLogLog), sm.families.links.Log])
def test_coefficients_of_an_asymmetric_link_are_not_negated(link):
    data = DATA.assign(ill=np.resize(["no", "yes", "yes"], 80))
    results = smf.glm("ill ~ x1", data, family=sm.families.Binomial(link())).fit()
    found = tq.tidy(results)
    assert set(found[".event"]) == {"no"}
    np.testing.assert_allclose(found["estimate"], results.params)


@pytest.mark.parametrize("caches", [False, True])
def test_subclasses_of_a_line_and_its_pipeline_have_exact_intervals(caches, tmp_path):
    steps = [("scale", StandardScaler()), ("line", own(LinearRegression)())]
    model = own(Pipeline)(steps, memory=str(tmp_path) if caches else None)
    found = tq.int_analytic(tq.workflow("y ~ x1", model).fit(DATA)).predict(DATA, level=0.95)
    expected = sm.OLS(DATA["y"], X).fit().get_prediction(X).conf_int(obs=True)
    np.testing.assert_allclose(found[[".pred_lower", ".pred_upper"]], expected)


def test_a_subclass_that_predicts_in_its_own_way_gets_no_shortcut():
    class Shifted(LinearRegression):
        def predict(self, x):
            return super().predict(x) + 1

    class Doubtful(RandomForestClassifier):
        def predict(self, x):
            return np.full(len(x), "no")

    with pytest.raises(tq.TidyuqError, match="no distribution"):
        tq.int_analytic(tq.workflow("y ~ x1", Shifted()).fit(DATA))
    found = tq.workflow("event ~ x1", Doubtful(3)).fit(DATA).augment(DATA)
    assert set(found[".pred_class"]) == {"no"}


def test_a_subclass_is_refused_where_its_parent_is():
    frozen = own(FrozenEstimator)(Ridge().fit(DATA[["x1"]].to_numpy(), DATA["y"]))
    with pytest.raises(tq.TidyuqError, match="never refits"):
        tq.fit_resamples(tq.vfold_cv(DATA, 2, seed=1), tq.workflow("y ~ x1", frozen))
    with pytest.raises(tq.TidyuqError, match="pairs of classes"):
        tq.tidy(tq.workflow("g ~ x1", own(SVC)(kernel="linear")).fit(DATA))
    with pytest.raises(tq.TidyuqError, match="survival times"):
        tq.workflow("y ~ x1", own(sm.PHReg))
    with pytest.raises(tq.TidyuqError, match='binds "quantile"'):
        tq.workflow("y ~ x1", partial(own(sm.QuantReg), quantile=0.9))


def test_a_model_imports_no_library_but_its_own():
    script = """
import sys, tidyuq as tq
data = tq.datasets.concrete()
tq.workflow("age ~ cement", tq.linear_reg()).fit(data).predict(data)
assert not {"sklearn", "statsmodels"} & set(sys.modules)
from sklearn.linear_model import Ridge
fit = tq.workflow("age ~ cement", Ridge()).fit(data)
tq.prefit(fit.model, "age", ["cement"]).predict(data)
assert "statsmodels" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
