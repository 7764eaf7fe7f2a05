"""Every route to the fits of a split table gives the same numbers."""

import joblib
import numpy as np
import pytest
from contract_data import assert_same, frames_of
from hypothesis import assume, given
from hypothesis import strategies as st
from property_support import SEEDS, quickly, rows
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.tree import ExtraTreeRegressor

import tidyuq as tq
from tidyuq.workflows.batched import BatchedFits
from tidyuq.workflows.fit import check_fit
from tidyuq.workflows.result_columns import fitted_results

pytestmark = pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")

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
    weights=st.sampled_from([None, tq.sampling_weights("w")]),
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


@pytest.mark.parametrize("model", [tq.linear_reg(), LinearRegression(), Ridge(0.5)], ids=str)
@quickly(15)
@given(
    data=rows(least=40),
    method=st.sampled_from(["permutations", "parametric", "residual", "wild"]),
    formula=st.sampled_from(["y ~ x", "y ~ 0 + g + x", "log1p(count) ~ x + g", "y ~ x + I(2 * x)"]),
    weights=st.sampled_from([None, tq.sampling_weights("w")]),
    seed=SEEDS,
)
def test_new_outcomes_in_blocks_equal_the_loop(model, data, method, formula, weights, seed):
    workflow = tq.workflow(formula, model)
    if method == "permutations":
        splits = tq.permutations(data, "count" if "count" in formula else "y", 3, seed=seed)
    else:
        splits = tq.parametric_bootstraps(data, workflow, 3, method=method, seed=seed)
    fits = tq.fit_resamples(splits, workflow, weights=weights)
    is_batched = isinstance(fitted_results(fits).fits, BatchedFits)
    # LinearRegression keeps its own loop where the columns' scales are far apart.
    assert is_batched or isinstance(model, LinearRegression)
    assume(is_batched)
    batched = fitted_results(fits).fits
    found, errors = batched.coefficients(), batched.solver.own_std_errors(batched.splits)
    for at, split in enumerate(fits["splits"]):
        expected = workflow.fit(tq.analysis(split), weights=weights)
        expected = check_fit(expected).fitted.coefficients()
        tolerance = {"rtol": 1e-6, "atol": 1e-8 * (1 + data["y"].std())}
        np.testing.assert_allclose(found.estimates[at], expected.estimates, **tolerance)
        assert (errors is None) == (expected.std_errors is None or weights is not None)
        if errors is not None:
            known = ~np.isnan(expected.estimates)
            np.testing.assert_allclose(errors[at, known], expected.std_errors[known], **tolerance)


@quickly(10)
@given(data=rows(), scheme=SCHEMES, seed=SEEDS, n_jobs=st.integers(2, 5))
def test_serial_equals_parallel(data, scheme, seed, n_jobs):
    splits, workflow = scheme(data, seed), tq.workflow("y ~ scale(x) + g", ExtraTreeRegressor())
    serial = tq.fit_resamples(splits, workflow, seed=seed, n_jobs=1)
    with joblib.parallel_config(backend="threading"):
        parallel = tq.fit_resamples(splits, workflow, seed=seed, n_jobs=n_jobs)
    assert_same(frames_of(parallel, data), frames_of(serial, data), rtol=0)
