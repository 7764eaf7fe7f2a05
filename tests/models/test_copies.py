"""Copies are spared only where the frame, the model and the result stay apart without them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import Lasso, LinearRegression, Ridge, SGDRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support import values

import tidyuq as tq


def doubled(x):
    x *= 2
    return x


def sharing(backend, n):
    """A frame that shares its memory with arrays."""
    cells = np.random.default_rng(1).normal(size=(3, n))
    if backend == "pandas":
        return pd.DataFrame(cells.T, columns=["a", ".pred", "y"], copy=False), cells
    return pl.DataFrame(dict(zip(["a", ".pred", "y"], cells, strict=True))), cells


@pytest.mark.parametrize("formula", ["y ~ a", tq.variables("y", ["a"])], ids=str)
@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        sm.OLS,
        Lasso(0.01, copy_X=False),
        LinearRegression(copy_X=False),
        DecisionTreeRegressor(),
        KNeighborsRegressor(algorithm="brute"),
        make_pipeline(StandardScaler(), SGDRegressor()),
        make_pipeline(StandardScaler(copy=False), Ridge()),
        make_pipeline(FunctionTransformer(doubled), Ridge()),
    ],
)
def test_a_fit_and_its_data_do_not_change_each_other(backend, formula, model):
    data, cells = sharing(backend, 50)
    before, new = cells.copy(), sharing(backend, 50)[0]
    fit = tq.workflow(formula, model).fit(data, seed=1)
    expected = values(fit.predict(data), ".pred")
    np.testing.assert_array_equal(cells, before)
    cells[:] = 0
    np.testing.assert_array_equal(values(fit.predict(new), ".pred"), expected)


def test_intervals_do_not_share_the_column_that_they_read(backend):
    data, cells = sharing(backend, 50)
    before = cells.copy()
    found = tq.int_conformal_split(data, truth="y").predict(data)
    np.testing.assert_array_equal(cells, before)
    cells[:] = 0
    np.testing.assert_array_equal(values(found, ".pred"), before[1])


def test_long_tables_are_checked_as_short_ones_are(frame):
    columns = dict(zip("aby", np.random.default_rng(1).normal(size=(3, 60_000)), strict=True))
    workflow = tq.workflow(tq.variables("y"), Ridge())
    fit = workflow.fit(frame(columns))
    with pytest.raises(tq.TidyuqError, match="train"):
        tq.int_conformal_split(frame(columns).head(500), fit)
    columns["b"][7] = np.nan
    assert np.flatnonzero(np.isnan(values(fit.predict(frame(columns)), ".pred"))).tolist() == [7]
    columns["b"][7] = np.inf
    with pytest.raises(tq.TidyuqError, match='"b" holds inf'):
        fit.predict(frame(columns))


class Pipeline:
    """A user's own model, which writes each answer over the last."""

    def __init__(self):
        self.answers = np.zeros(50)

    def predict(self, x):
        self.answers[:] = np.asarray(x)[:, 0]
        return self.answers


def test_intervals_do_not_share_what_a_model_returns(backend):
    data, cells = sharing(backend, 50)
    intervals = tq.int_conformal_split(data, tq.prefit(Pipeline(), "y", ["a"]))
    first = intervals.predict(data)
    intervals.predict(data[::-1])
    np.testing.assert_array_equal(values(first, ".pred"), cells[0])


@pytest.mark.parametrize("model", [GradientBoostingClassifier(), HistGradientBoostingClassifier()])
def test_a_tie_goes_to_the_class_that_the_model_gives(model):
    data = pd.DataFrame({"a": [0, 0, 1, 1] * 10, "k": ["u", "v"] * 20})
    fit = tq.workflow("k ~ a", model).fit(data)
    assert list(fit.augment(data)[".pred_class"]) == list(fit.model.predict(data[["a"]].values))
