"""Every kind of model predicts through tidyuq what it predicts by itself, or is refused by name.

To cover another model, add it to `MODELS` or `REFUSED`.
"""

import copy
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import statsmodels.api as sm
import xgboost
from boosting_support import LIBRARIES, bare
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import Pipeline
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import as_pandas, linear_columns

import tidyuq as tq

DATA = pd.DataFrame(linear_columns(240))
DATA = DATA.assign(
    flag=(DATA["y"] > 2) * 1,
    grade=np.digitize(DATA["y"], [0.5, 2]),
    amount=np.exp(DATA["y"] / 2),
    w=np.linspace(0.2, 2, len(DATA)),
)
TRAIN, NEW, PREDICTORS = DATA[:180], DATA[180:], ["x1", "x2"]


@dataclass(frozen=True)
class Case:
    outcome: str
    model: Any
    weights: tuple[str, ...] = ("sample_weight",)
    """The arguments by which the bare model takes weights; none if tidyuq must refuse them."""
    routed: bool = False

    @property
    def is_statsmodels(self):
        return isinstance(self.model, type | partial)

    @property
    def needs_routing(self):
        return isinstance(self.model, FixedThresholdClassifier | TunedThresholdClassifierCV)

    def workflow(self, raw=False):
        inputs = tq.variables(self.outcome, PREDICTORS) if raw else f"{self.outcome} ~ x1 + x2"
        return tq.workflow(inputs, self.model)

    def fit(self, weighted):
        x, y = TRAIN[PREDICTORS], TRAIN[self.outcome]
        weights = dict.fromkeys(self.weights, TRAIN["w"].to_numpy()) if weighted else {}
        if self.is_statsmodels:
            return self.model(y, sm.add_constant(x), **weights).fit()
        model = copy.deepcopy(self.model)
        if not self.needs_routing or not weighted:
            return model.fit(x, y, **weights)
        with sklearn.config_context(enable_metadata_routing=True):
            model.estimator.set_fit_request(sample_weight=True)
            if hasattr(model, "scoring"):
                model.scoring = get_scorer(model.scoring).set_score_request(sample_weight=True)
            return model.fit(x, y, **weights)

    def predictions(self, model):
        x = NEW[PREDICTORS]
        if self.outcome not in ("event", "flag", "grade"):
            return {".pred": model.predict(sm.add_constant(x) if self.is_statsmodels else x)}
        if self.is_statsmodels:
            chances = np.asarray(model.predict(sm.add_constant(x)))
            chances = np.c_[1 - chances, chances] if chances.ndim == 1 else chances
            decided = chances.argmax(axis=1)
        else:
            chances, decided = model.predict_proba(x), np.ravel(model.predict(x))
        names = [f".pred_{one}" for one in sorted(set(DATA[self.outcome]))]
        return {".pred_class": decided, **dict(zip(names, chances.T, strict=True))}


def routed():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        return make_pipeline(scaler, LogisticRegression().set_fit_request(sample_weight=True))


def boosters(library):
    regressor, classifier = bare(library), bare(library, "Classifier")
    last = type(regressor).__name__.lower()
    rates = {"learning_rate": [0.01, 0.3]}
    return {
        f"{library} regressor": Case("y", regressor),
        f"{library} classifier": Case("flag", classifier),
        f"{library} multiclass": Case("grade", classifier),
        f"{library} pipeline": Case(
            "y",
            make_pipeline(StandardScaler(), regressor),
            ("standardscaler__sample_weight", f"{last}__sample_weight"),
        ),
        f"{library} search": Case("flag", GridSearchCV(classifier, rates, cv=2)),
        f"{library} threshold": Case(
            "flag",
            FixedThresholdClassifier(classifier, threshold=0.3),
            () if library == "catboost" else ("sample_weight",),
        ),
        f"{library} calibrated": Case("flag", CalibratedClassifierCV(classifier, cv=2)),
        f"{library} after SMOTE": Case(
            "flag", make_sampling_pipeline(SMOTE(random_state=1), classifier), ()
        ),
    }


def glm(family):
    return partial(sm.GLM, family=family)


LOGISTIC = LogisticRegression()
MODELS = {
    **{name: case for library in LIBRARIES for name, case in boosters(library).items()},
    "undersampling": Case(
        "flag",
        make_sampling_pipeline(StandardScaler(), RandomUnderSampler(random_state=1), LOGISTIC),
        (),
    ),
    "balanced forest": Case("flag", BalancedRandomForestClassifier(3, random_state=1)),
    "grid search": Case("y", GridSearchCV(Ridge(), {"alpha": [1, 100]}, cv=3)),
    "random search": Case(
        "event",
        RandomizedSearchCV(
            LOGISTIC,
            {"class_weight": [None, "balanced", {"yes": 3}]},
            n_iter=2,
            cv=2,
            random_state=1,
        ),
    ),
    "fixed threshold": Case("event", FixedThresholdClassifier(LOGISTIC, threshold=0.3)),
    "tuned threshold": Case("flag", TunedThresholdClassifierCV(LOGISTIC, cv=2, thresholds=10)),
    "routed pipeline": Case("event", routed(), routed=True),
    "OLS": Case("y", sm.OLS, ()),
    "WLS": Case("y", sm.WLS, ("weights",)),
    "GLS": Case("y", sm.GLS, ()),
    "RLM": Case("y", sm.RLM, ()),
    "QuantReg": Case("y", sm.QuantReg, ()),
    "Poisson": Case("count", sm.Poisson, ()),
    "NegativeBinomial": Case("count", sm.NegativeBinomial, ()),
    "GeneralizedPoisson": Case("count", sm.GeneralizedPoisson, ()),
    "Logit": Case("flag", sm.Logit, ()),
    "Probit": Case("flag", sm.Probit, ()),
    "MNLogit": Case("grade", sm.MNLogit, ()),
    "Poisson GLM": Case("count", glm(sm.families.Poisson()), ("var_weights",)),
    "binomial GLM": Case("flag", glm(sm.families.Binomial()), ("var_weights",)),
    "gamma GLM": Case("amount", glm(sm.families.Gamma(sm.families.links.Log())), ("var_weights",)),
}
REFUSED = {
    "XGBRanker": xgboost.XGBRanker(),
    "LGBMRanker": lightgbm.LGBMRanker(),
    "CatBoostRanker": catboost.CatBoostRanker(),
    "native Booster": xgboost.Booster(),
    "native CatBoost": catboost.CatBoost(),
    "LGBMClassifier gives no probabilities": lightgbm.LGBMClassifier(objective=max),
    "XGBRegressor stops early": GridSearchCV(xgboost.XGBRegressor(early_stopping_rounds=2), {}),
    "MixedLM": sm.MixedLM,
    "GEE": sm.GEE,
    "PHReg": sm.PHReg,
    "OrderedModel": OrderedModel,
    "ARIMA": sm.tsa.ARIMA,
}
TRUSTED = [BalancedRandomForestClassifier, Pipeline, RandomUnderSampler, SMOTE]
pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")


@pytest.fixture(params=MODELS)
def name(request):
    with sklearn.config_context(enable_metadata_routing=MODELS[request.param].routed):
        yield request.param


@cache
def fitted_bare(name):
    return MODELS[name].fit(weighted=False)


def assert_predicts_as(found, name, model=None):
    expected = MODELS[name].predictions(fitted_bare(name) if model is None else model)
    found = as_pandas(found)
    for column, right in expected.items():
        if column == ".pred_class":
            assert found[column].tolist() == right.tolist()
        else:
            np.testing.assert_allclose(found[column], right, rtol=1e-5, atol=1e-6)


def test_a_formula_on_pandas_and_variables_on_polars(name):
    assert_predicts_as(MODELS[name].workflow().fit(TRAIN).augment(NEW), name)
    fit = MODELS[name].workflow(raw=True).fit(pl.from_pandas(TRAIN))
    assert_predicts_as(fit.augment(pl.from_pandas(NEW)), name)


def test_a_split(name):
    split = tq.manual_rset(DATA, [(range(len(TRAIN)), None)])
    assert_predicts_as(
        tq.collect_predictions(tq.fit_resamples(split, MODELS[name].workflow())), name
    )


def test_prefit_then_saved_and_given_dicts(name, tmp_path):
    tq.save(tq.prefit(fitted_bare(name), MODELS[name].outcome), tmp_path / "fit.tq")
    fit = tq.load(tmp_path / "fit.tq", trusted=TRUSTED)
    assert_predicts_as(fit.augment(NEW[PREDICTORS[::-1]].to_dict("records")), name)


def test_weights(name):
    case = MODELS[name]
    if not case.weights:
        with pytest.raises(tq.TidyuqError, match="takes no weights"):
            case.workflow().fit(TRAIN, weights="w")
        return
    found = case.workflow().fit(TRAIN, weights="w").augment(NEW)
    assert_predicts_as(found, name, case.fit(weighted=True))


@pytest.mark.parametrize(
    "inner",
    [HistGradientBoostingClassifier(max_iter=3), *(bare(one, "Classifier") for one in LIBRARIES)],
    ids=["sklearn", *LIBRARIES],
)
@pytest.mark.parametrize(
    "wrap",
    [
        FixedThresholdClassifier,
        partial(CalibratedClassifierCV, cv=2),
        partial(GridSearchCV, param_grid={}, cv=2),
    ],
    ids=["threshold", "calibrated", "search"],
)
def test_a_wrapped_model_gets_the_missing_values_that_it_takes(inner, wrap):
    data = DATA.assign(x1=DATA["x1"].mask(DATA["flag"] + DATA["x2"] > 1))
    model = wrap(inner).fit(data[PREDICTORS], data["flag"])
    expected = model.predict_proba(data[PREDICTORS])[:, 1]
    for fit in (tq.prefit(model, "flag"), tq.workflow("flag ~ x1 + x2", model).fit(data)):
        np.testing.assert_allclose(fit.augment(data)[".pred_1"], expected, atol=1e-6)


@pytest.mark.parametrize("message", REFUSED)
def test_a_model_that_cannot_be_handled_is_refused_by_name(message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.workflow("y ~ x1", REFUSED[message])
