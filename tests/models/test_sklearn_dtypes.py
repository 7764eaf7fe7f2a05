"""A pipeline keeps its columns, rows and levels, whatever their dtypes and missing values."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from support import values

import tidyuq as tq

Y = np.tile([0.0, 1, 10], 20)
X = np.random.default_rng(0).normal(size=60)
TEXT, FLAGS = ["a", "b", None] * 20, [True, False, None] * 20
LENIENT = OneHotEncoder(handle_unknown="ignore")


def _pipeline(*branches):
    return make_pipeline(make_column_transformer(*branches), Ridge())


def _objects(**columns):
    return pd.DataFrame({name: pd.Series(one, dtype=object) for name, one in columns.items()})


def _fit(model, data):
    return tq.workflow(tq.variables("y"), model).fit(data)


def _assert_predicts(fit, data, expected):
    np.testing.assert_allclose(values(fit.predict(data), ".pred"), expected)


@pytest.mark.parametrize("make", [lambda **columns: pl.DataFrame(columns), _objects])
@pytest.mark.parametrize("column", [TEXT, FLAGS])
@pytest.mark.parametrize(
    "step",
    [
        LENIENT,
        OneHotEncoder(),
        OrdinalEncoder(),
        make_pipeline(SimpleImputer(strategy="constant", fill_value="c"), LENIENT),
    ],
)
def test_a_prefitted_model_keeps_the_level_none(frame, make, column, step):
    own = make(g=column)
    model = clone(_pipeline((step, ["g"]))).fit(own, Y)
    fit, expected = tq.prefit(model, "y"), model.predict(own)
    for data in (own, frame(_objects(g=column))):
        _assert_predicts(fit, data, expected)
        _assert_predicts(fit, data[:2], expected[:2])
        _assert_predicts(fit, data[2:3], expected[2:3])


def test_a_prefitted_model_keeps_each_columns_own_missing_value(frame):
    own = _objects(g=TEXT, h=["a", np.nan, "b", "b"] * 15)
    model = _pipeline((LENIENT, ["g", "h"])).fit(own, Y + X)
    _assert_predicts(tq.prefit(model, "y"), frame(own), model.predict(own))


def test_a_prefitted_model_takes_a_lone_missing_value_that_it_has_not_seen(frame):
    model = _pipeline((LENIENT, ["g"])).fit(_objects(g=["a", "b", "c"] * 20), Y)
    new = _objects(g=[None])
    _assert_predicts(tq.prefit(model, "y"), frame(new), model.predict(new))


def test_a_prefitted_models_own_code_gets_pandas_as_it_is():
    own = _objects(g=TEXT)
    model = make_pipeline(FunctionTransformer(lambda x: x.map(repr)), clone(LENIENT), Ridge())
    _assert_predicts(tq.prefit(model.fit(own, Y), "y"), own, model.predict(own))


@pytest.mark.parametrize(
    ("column", "selector"),
    [
        (pd.Series(FLAGS, dtype="boolean"), make_column_selector(dtype_include="boolean")),
        (pd.Series([1, 2, None] * 20, dtype="Int64"), make_column_selector(dtype_include="Int64")),
        (pd.Series(TEXT, dtype=object), lambda x: [one for one in x if x[one].dtype == object]),
        (pd.Series(TEXT, dtype=object), make_column_selector(dtype_include=object)),
        (pd.Series(["a", "b", "c"] * 20, dtype="string"), lambda x: x.dtypes == "string"),
    ],
)
def test_selectors_pick_what_they_pick_from_the_users_frame(column, selector):
    own = pd.DataFrame({"k": column, "x": X, "g": pd.Categorical(["u", "v"] * 30)})
    model = _pipeline((OneHotEncoder(), selector), (SimpleImputer(), ["x"]))
    _assert_predicts(_fit(model, own.assign(y=Y)), own, clone(model).fit(own, Y).predict(own))


def test_booleans_with_missing_values_are_selected_as_booleans(frame):
    own = pd.DataFrame({"k": pd.Series(FLAGS, dtype="boolean"), "x": X})
    model = _pipeline((OneHotEncoder(), make_column_selector(dtype_include=bool)))
    fit, expected = _fit(model, frame(own.assign(y=Y))), clone(model).fit(own, Y).predict(own)
    _assert_predicts(fit, frame(own), expected)
    _assert_predicts(fit, frame(own[:2]), expected[:2])


def test_missing_values_of_text_that_must_stay_nullable_are_left_out_with_a_warning():
    own = pd.DataFrame({"g": pd.Series(TEXT, dtype="string")})
    model, whole = _pipeline((OneHotEncoder(), lambda x: x.dtypes == "string")), Y < 10
    with pytest.warns(tq.TidyuqWarning, match="Left out 20 rows"):
        fit = _fit(model, own.assign(y=Y))
    expected = clone(model).fit(own[whole], Y[whole]).predict(own[:2])
    _assert_predicts(fit, own[:3], [*expected, np.nan])


@pytest.mark.parametrize("trains_on_missing_values", [False, True])
def test_booleans_are_converted_alike_with_and_without_missing_values(
    frame, trains_on_missing_values
):
    data = _objects(k=[True, False, np.nan] * 20).assign(y=Y)
    train, model = (
        data if trains_on_missing_values else data.dropna(),
        make_pipeline(LENIENT, Ridge()),
    )
    expected = clone(model).fit(train[["k"]], train["y"]).predict(data[["k"]])
    fit, new = _fit(model, frame(train)), _objects(k=FLAGS)
    for rows in (slice(0, 3), slice(0, 2), slice(2, 3)):
        _assert_predicts(fit, frame(new[rows]), expected[rows])


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(make_union(SimpleImputer(), MissingIndicator()), Ridge()),
        _pipeline((SimpleImputer(), ["x"]), (MissingIndicator(), ["x", "z"])),
        _pipeline(
            (SimpleImputer(), ["x"]), (FunctionTransformer(lambda x: np.nan_to_num(x)), ["z"])
        ),
    ],
)
def test_a_branch_that_absorbs_missing_values_beside_an_imputer_keeps_the_rows(frame, model):
    own = pd.DataFrame({"x": np.where(Y == 10, np.nan, X), "z": np.where(Y == 1, np.nan, X**2)})
    fitted = clone(model).fit(own, Y)
    for fit in (_fit(model, frame(own.assign(y=Y))), tq.prefit(fitted, "y")):
        _assert_predicts(fit, frame(own), fitted.predict(own))


@pytest.mark.parametrize("levels", [TEXT, pd.array([3, 4, None] * 20)])
def test_a_prefitted_model_of_categories_takes_a_row_that_lacks_one(levels):
    x = pd.DataFrame({"g": pd.Categorical(levels), "x": X})
    model = HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=2).fit(x, Y)
    found = tq.prefit(model, "y").predict([{"g": None, "x": X[2]}])
    assert values(found, ".pred") == model.predict(x)[2]


def test_own_code_gets_dates_that_come_as_text(frame):
    days = pd.date_range("2020-01-01", periods=60, freq="5D")
    start, day = np.datetime64("2020-01-01"), np.timedelta64(1, "D")
    elapsed = FunctionTransformer(lambda x: np.c_[(np.asarray(x["day"]) - start) / day])
    data = frame(pd.DataFrame({"day": days, "y": days.month + Y}))
    fit = tq.workflow(tq.variables("y"), make_pipeline(elapsed, Ridge())).fit(data)
    found = values(fit.predict([{"day": days[30].isoformat()}]), ".pred")
    np.testing.assert_allclose(found, values(fit.predict(data), ".pred")[30])


def test_own_code_gets_text_from_a_row_that_lacks_it():
    lower = FunctionTransformer(lambda x: x.assign(g=x["g"].str.lower()))
    model = make_pipeline(lower, SimpleImputer(strategy="constant"), OneHotEncoder(), Ridge(1e-9))
    fit = tq.workflow(tq.variables("y"), model).fit(pd.DataFrame({"g": TEXT, "y": Y}))
    np.testing.assert_allclose(fit.predict([{"g": None}])[".pred"], 10, rtol=1e-4)
