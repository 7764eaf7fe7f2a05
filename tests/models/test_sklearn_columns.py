"""Raw columns and their missing values reach a pipeline as they would from plain pandas."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from support import linear_columns, values

import tidyuq as tq

WHOLE = pd.DataFrame(linear_columns(60))[["x1", "x2", "g", "y"]]
MISSING = WHOLE.assign(g=WHOLE["g"].mask(WHOLE.index % 10 == 1))
TEXTS = pd.DataFrame({"text": ["good fine", "bad poor", "good", "poor"] * 5, "y": [1, 0] * 10})
NAMES = ["x1", "g"]


def _pipeline(*branches, model=None, **options):
    return make_pipeline(make_column_transformer(*branches, **options), model or Ridge())


def _imputing(**options):
    return make_pipeline(SimpleImputer(strategy="most_frequent", **options), OneHotEncoder())


def _own(model, train, new):
    return clone(model).fit(train[NAMES], train["y"]).predict(new[NAMES])


def _ours(model, train, new):
    return values(tq.workflow(tq.variables("y", NAMES), model).fit(train).predict(new), ".pred")


TAKE_TEXT_MISSING = [
    _pipeline((_imputing(), ["g"]), (StandardScaler(), ["x1"])),
    _pipeline((_imputing(), make_column_selector(dtype_exclude="number")), remainder="passthrough"),
    _pipeline((OneHotEncoder(), [1]), (StandardScaler(), slice(0, 1))),
    _pipeline((OrdinalEncoder(encoded_missing_value=-1), [False, True]), remainder="passthrough"),
    _pipeline((StandardScaler(), ["x1"])),
    GridSearchCV(_pipeline((_imputing(), ["g"])), {"ridge__alpha": [1, 2]}, cv=2),
    VotingRegressor(
        [("a", _pipeline((_imputing(), ["g"]))), ("b", _pipeline(("passthrough", [0])))]
    ),
]


@pytest.mark.parametrize("model", TAKE_TEXT_MISSING)
def test_missing_values_in_text_give_the_pipelines_own_predictions(frame, model):
    expected = _own(model, MISSING, MISSING)
    np.testing.assert_allclose(_ours(model, frame(MISSING), frame(MISSING)), expected)
    fitted = tq.prefit(clone(model).fit(MISSING[NAMES], MISSING["y"]), "y")
    np.testing.assert_allclose(values(fitted.predict(frame(MISSING)), ".pred"), expected)


@pytest.mark.parametrize("model", TAKE_TEXT_MISSING[:3])
@pytest.mark.parametrize("dtypes", ["numpy_nullable", "pyarrow"])
def test_nullable_dtypes_give_the_same_predictions(model, dtypes):
    data = MISSING.convert_dtypes(dtype_backend=dtypes)
    np.testing.assert_allclose(_ours(model, data, data), _own(model, MISSING, MISSING))


def test_an_ensemble_gets_the_columns_that_its_members_need(frame):
    steps = make_pipeline(SimpleImputer(strategy="constant", fill_value="b"), OneHotEncoder())
    model = tq.ensemble(_pipeline((steps, ["g"])), members=2, bootstrap=True, seed=1)
    filled = MISSING.assign(g=MISSING["g"].fillna("b"))
    found, expected = (_ours(model, frame(one), frame(one)) for one in (MISSING, filled))
    np.testing.assert_allclose(found, expected)


def test_a_missing_value_that_first_comes_in_new_data_is_imputed(frame):
    model = TAKE_TEXT_MISSING[0]
    np.testing.assert_allclose(
        _ours(model, frame(WHOLE), frame(MISSING)), _own(model, WHOLE, MISSING)
    )


@pytest.mark.parametrize("model", [Ridge(), HistGradientBoostingRegressor(max_iter=2)])
def test_a_missing_value_that_a_strict_encoder_has_not_seen_gets_a_missing_prediction(frame, model):
    model = _pipeline((OneHotEncoder(sparse_output=False), ["g"]), model=model)
    expected = np.where(MISSING["g"].isna(), np.nan, _own(model, WHOLE, WHOLE))
    np.testing.assert_allclose(_ours(model, frame(WHOLE), frame(MISSING)), expected)
    fitted = tq.prefit(clone(model).fit(WHOLE[NAMES], WHOLE["y"]), "y")
    np.testing.assert_allclose(values(fitted.predict(frame(MISSING)), ".pred"), expected)


@pytest.mark.parametrize("other", [StandardScaler(), PolynomialFeatures(), "passthrough"])
def test_an_imputer_does_not_let_in_the_missing_values_of_another_branch(frame, other):
    model = _pipeline((_imputing(), ["g"]), (other, ["x1"]))
    data = MISSING.assign(x1=MISSING["x1"].mask(MISSING.index == 0))
    expected = np.r_[np.nan, _own(model, data[1:], data[1:])]
    with pytest.warns(tq.TidyuqWarning, match='Left out 1 row of 60 .* in "x1"\\.'):
        np.testing.assert_allclose(_ours(model, frame(data), frame(data)), expected)
    fitted = tq.prefit(clone(model).fit(data[NAMES][1:], data["y"][1:]), "y")
    np.testing.assert_allclose(values(fitted.predict(frame(data)), ".pred"), expected)


def test_a_users_own_step_keeps_the_library_that_it_was_written_for():
    lower = FunctionTransformer(lambda x: x.with_columns(pl.col("g").str.to_lowercase()))
    model = _pipeline((_imputing(missing_values=None), ["g"]), (StandardScaler(), ["x1"]))
    expected, data = _own(TAKE_TEXT_MISSING[0], MISSING, MISSING), pl.from_pandas(MISSING)
    np.testing.assert_allclose(_ours(make_pipeline(lower, model), data, data), expected)
    np.testing.assert_allclose(_ours(model, data, data), expected)
    strict = _pipeline((OneHotEncoder(), ["g"]))
    data = pl.from_pandas(WHOLE)
    found = _ours(make_pipeline(lower, strict), data, data)
    np.testing.assert_allclose(found, _own(strict, WHOLE, WHOLE))


@pytest.mark.parametrize("searches", [False, True])
def test_a_text_pipeline_gets_the_documents(frame, searches):
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = GridSearchCV(model, {"tfidfvectorizer__binary": [True]}, cv=2) if searches else model
    expected = model.fit(TEXTS["text"], TEXTS["y"]).predict_proba(TEXTS["text"])[:, 1]
    data, workflow = frame(TEXTS), tq.workflow(tq.variables("y", ["text"]), model)
    for fit in (tq.prefit(model, "y", ["text"]), tq.prefit(model, "y"), workflow.fit(data)):
        np.testing.assert_allclose(values(fit.augment(data), ".pred_1"), expected)
    fits = tq.fit_resamples(tq.bootstraps(data, 2, seed=1), workflow, metrics=tq.accuracy)
    assert values(tq.collect_metrics(fits), "mean") == 1


class _OneAnswer:
    classes_ = (0, 1)

    def predict(self, x):
        return [1]

    def predict_proba(self, x):
        return [[0.3, 0.7]]


@pytest.mark.parametrize("kind", ["class", "prob"])
def test_one_prediction_is_not_spread_over_all_rows(frame, kind):
    with pytest.raises(tq.TidyuqError, match="1 prediction for 20 rows"):
        tq.prefit(_OneAnswer(), "y", ["text"]).predict(frame(TEXTS), type=kind)


@pytest.mark.parametrize(
    ("formula", "model", "message"),
    [
        ("y ~ x1 + g", _pipeline((OneHotEncoder(), ["g"])), 'asks for "g".*tq.variables'),
        (tq.variables("y", ["x1"]), _pipeline(("passthrough", ["x2"])), 'asks for "x2"'),
        (tq.variables("y", NAMES), Ridge(), 'numbers in "g".*Use a formula'),
        ("y ~ g", make_pipeline(TfidfVectorizer(), Ridge()), "one raw column of text"),
        (tq.variables("y"), make_pipeline(TfidfVectorizer(), Ridge()), "one raw column of text"),
    ],
)
def test_columns_in_the_wrong_form_name_their_remedy(frame, formula, model, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.workflow(formula, model).fit(frame(WHOLE))


def test_raw_dates_are_named():
    data = WHOLE.assign(day=pd.date_range("2020-01-01", periods=60))
    with pytest.raises(tq.TidyuqError, match='numbers in "day"'):
        tq.workflow(tq.variables("y", ["x1", "day"]), Ridge()).fit(data)


def test_a_model_of_several_outcomes_is_refused(frame):
    fitted = tq.prefit(Ridge().fit(WHOLE[["x1"]], WHOLE[["y", "x2"]]), "y")
    with pytest.raises(tq.TidyuqError, match="predicts 2 outcomes"):
        fitted.predict(frame(WHOLE))
