"""Ridge with many penalties at once, against scikit-learn's single fits."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from tidyuq._linear.regression import Regression

DESIGNS = {
    "plain": lambda x: x[:, :5],
    "units far apart": lambda x: x[:, :5] * [1e-5, 1, 1e5, 1, 10],
    "collinear": lambda x: np.column_stack([x[:, :3], 2 * x[:, 0]]),
    "a column that some fits lack": lambda x: np.column_stack([x[:, :3], np.arange(len(x)) < 1]),
    "wide": lambda x: x,
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("design", DESIGNS)
def test_each_penalty_gets_its_own_fit(design, intercept):
    random = np.random.default_rng(1)
    draws = random.normal(size=(40, 60))
    x, y = DESIGNS[design](draws), 3 + draws[:, :3].sum(axis=1) + random.normal(size=40)
    weights, ridges = random.poisson(1, (6, 40)) * 1.0, np.array([1, 1e-3, 1e3, 1e9])
    weights[0, 0] = 0
    path = Regression(x, y, intercept=intercept, ridge=1e-3).solve_path(weights, ridges)
    for ridge, solutions in zip(ridges, path, strict=True):
        for own, found in zip(weights, solutions.coefficients, strict=True):
            fit = Ridge(ridge, fit_intercept=intercept, solver="svd").fit(x, y, own)
            guess = x @ found[intercept:] + intercept * found[0]
            np.testing.assert_allclose(guess, fit.predict(x), atol=1e-6)
