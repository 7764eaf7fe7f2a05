"""`int_validate` hands its weights to the methods, and scores with them."""

import numpy as np
import pytest
from support import as_pandas

import tidyuq as tq

LINE = tq.workflow("y ~ x", tq.linear_reg())


@pytest.fixture
def folds(frame):
    """A tenth of the rows stand for most of the population, and are three times as noisy."""
    x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    is_heavy = np.arange(4000) % 10 == 0
    rows = {"x": x, "y": x + noise * np.where(is_heavy, 3, 1), "w": np.where(is_heavy, 50.5, 0.5)}
    return tq.vfold_cv(frame(rows), 4, seed=1)


def test_the_population_is_covered_and_scored(folds):
    found = tq.int_validate(folds, LINE, methods=["split", "cv"], level=0.8, weights="w")
    means = as_pandas(tq.collect_metrics(found)).set_index(".metric")["mean"]
    np.testing.assert_allclose(means["coverage"], 0.8, atol=0.05)
    np.testing.assert_allclose(means["width"], 2 * 3.68, rtol=0.12)  # the mixture's quantile


@pytest.mark.parametrize("method", ["full", lambda data, flow: tq.int_analytic(flow.fit(data))])
def test_a_method_that_takes_no_weights_is_refused(folds, method):
    with pytest.raises(tq.TidyuqError, match="weights"):
        tq.int_validate(folds, LINE, methods=[method], weights="w")
