"""Every route to the fits of a split table gives the same numbers."""

import joblib
import numpy as np
import pytest
from contract_data import assert_same, frames_of
from hypothesis import given
from hypothesis import strategies as st
from property_support import SEEDS, quickly, rows
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.tree import ExtraTreeRegressor

import tidyuq as tq

pytestmark = pytest.mark.filterwarnings("ignore::tidyuq.errors.TidyuqWarning")

SCHEMES = st.sampled_from(
    [
        lambda data, seed: tq.bootstraps(data, 4, seed=seed),
        lambda data, seed: tq.group_bootstraps(data, "unit", 4, seed=seed),
        lambda data, seed: tq.block_bootstraps(data, 4, index="time", block_length=3, seed=seed),
        lambda data, seed: tq.vfold_cv(data, 2, repeats=2, strata="g", seed=seed),
        lambda data, seed: tq.loo_cv(data).head(4),
        lambda data, seed: tq.sliding_window(data, lookback=20).head(4),
    ]
)


@pytest.mark.parametrize(
    ("outcome", "model", "column"),
    [
        ("y", tq.linear_reg(), ".pred"),
        ("y", LinearRegression(), ".pred"),
        ("y", Ridge(0.5), ".pred"),
        ("label", tq.logistic_reg(), ".pred_yes"),
        ("count", tq.poisson_reg(), ".pred"),
    ],
)
@quickly(15)
@given(
    data=rows(least=40),
    scheme=SCHEMES,
    terms=st.sampled_from(["x", "x + g", "0 + g + x", "x * g"]),
    weights=st.sampled_from([None, "w"]),
    seed=SEEDS,
)
def test_batched_equals_looped(outcome, model, column, data, scheme, terms, weights, seed):
    workflow = tq.workflow(f"{outcome} ~ {terms}", model)
    fits = tq.fit_resamples(scheme(data, seed), workflow, weights=weights)
    cells = (fits[name] for name in ("splits", ".fit", ".predictions", ".notes"))
    for split, fit, batched, notes in zip(*cells, strict=True):
        if len(notes):  # a likelihood with no maximum has no one answer
            continue
        looped = fit.augment(tq.assessment(split))[column]
        np.testing.assert_allclose(batched[column], looped, 1e-5, 1e-6 * data["y"].std())


@quickly(10)
@given(data=rows(), scheme=SCHEMES, seed=SEEDS, n_jobs=st.integers(2, 5))
def test_serial_equals_parallel(data, scheme, seed, n_jobs):
    splits, workflow = scheme(data, seed), tq.workflow("y ~ scale(x) + g", ExtraTreeRegressor())
    serial = tq.fit_resamples(splits, workflow, seed=seed, n_jobs=1)
    with joblib.parallel_config(backend="threading"):
        parallel = tq.fit_resamples(splits, workflow, seed=seed, n_jobs=n_jobs)
    assert_same(frames_of(parallel, data), frames_of(serial, data), rtol=0)
