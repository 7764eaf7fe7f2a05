"""Bounds keep to the range that the model declares, and to no range that it does not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import GammaRegressor, PoissonRegressor
from support import values

import tidyuq as tq

_RANDOM = np.random.default_rng(1)
_X = _RANDOM.uniform(-2, 2, 120)
DATA = pd.DataFrame({"x": _X, "y": _RANDOM.exponential(np.exp(_X))})
NEW = pd.DataFrame({"x": [-2.0, np.nan]})
# Quantiles of these fall so far short that calibration moves the lower one below 0.
SMALLEST = DATA[:20].nsmallest(5, "y")


def cv(data, workflow):
    return tq.int_conformal_cv(tq.fit_resamples(tq.vfold_cv(data, 3, seed=1), workflow))


METHODS = {
    "split": lambda data, workflow: tq.int_conformal_split(data[60:], workflow.fit(data[:60])),
    "quantile": lambda data, workflow: tq.int_conformal_quantile(
        data[20:], workflow.fit(data[:20]), train_data=SMALLEST, model=DummyRegressor()
    ),
    "cv": cv,
    "full": tq.int_conformal_full,
    "bootstrap": lambda data, workflow: tq.int_boot_pred(
        tq.fit_resamples(tq.bootstraps(data, 40, seed=1), workflow)
    ),
}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
@pytest.mark.parametrize("model", [tq.poisson_reg(), GammaRegressor(alpha=0)], ids=str)
def test_counts_and_amounts_stop_at_zero(frame, method, model):
    lower = values(
        method(frame(DATA), tq.workflow("y ~ x", model)).predict(frame(NEW)), ".pred_lower"
    )
    assert lower[0] == 0
    assert np.isnan(lower[1])


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_no_range_is_guessed_from_positive_outcomes(method):
    assert method(DATA, tq.workflow("y ~ x", tq.linear_reg())).predict(NEW)[".pred_lower"][0] < 0


def test_the_range_is_on_the_models_scale():
    workflow = tq.workflow("log(y) ~ x", PoissonRegressor(alpha=0))
    assert cv(DATA.assign(y=np.exp(DATA["y"])), workflow).predict(NEW)[".pred_lower"][0] == 1


def test_a_search_that_the_model_refuses_names_the_remedy():
    class OnlyPositive(tq.Model, tq.FittedModel):
        def fit(self, training):
            if (training.y < 0).any():
                raise ValueError("negative outcome")
            return self

        def predict(self, x):
            return np.zeros(len(x))

    intervals = tq.int_conformal_full(DATA, tq.workflow("y ~ x", OnlyPositive()))
    with pytest.raises(tq.TidyuqError, match="outcome of -.*int_conformal_cv"):
        intervals.predict(NEW)
