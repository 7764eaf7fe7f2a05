"""Designs with more columns than rows, against scikit-learn and brute force."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge

from tidyuq._linear.basis import linear_predictor
from tidyuq._linear.families import BINOMIAL, POISSON
from tidyuq._linear.regression import Regression


def design(n=12, p=30, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, p)) * random.uniform(0.3, 3, p) + random.normal(size=p)
    weights = np.vstack([np.ones(n), random.multinomial(n, np.full(n, 1 / n), 5)])
    return x, 100 + random.normal(size=n), weights


def estimable_by_rank(x, intercept):
    """A coefficient is estimable when the design loses rank without its column."""
    whole = np.c_[np.ones(len(x)), x] if intercept else x
    whole = whole / np.maximum(np.linalg.norm(whole, axis=0), 1e-300)
    rank = np.linalg.matrix_rank(whole, tol=1e-9)
    return [
        np.linalg.matrix_rank(np.delete(whole, at, axis=1), tol=1e-9) < rank
        for at in range(whole.shape[1])
    ]


@pytest.mark.parametrize("shape", [(12, 30), (12, 12), (320, 700)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0.0, 0.01, 50.0])
def test_single_and_batched_fits_are_scikit_learns(shape, intercept, ridge):
    x, y, weights = design(*shape)
    regression = Regression(x, y, intercept=intercept, ridge=ridge)
    assert regression.independent_rows
    oracle = (Ridge(ridge) if ridge else LinearRegression()).set_params(fit_intercept=intercept)
    fits = regression.solve_each(weights)
    assert fits.converged.all()
    for found, one in zip(fits.coefficients, weights, strict=True):
        oracle.fit(x[one > 0], y[one > 0], sample_weight=one[one > 0])
        expected = np.r_[[oracle.intercept_] * intercept, oracle.coef_]
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-8)
        np.testing.assert_allclose(regression.solve(one).coefficients, expected, 1e-7, 1e-8)


def with_copies(x):
    """Few distinct columns, so that those without a copy are estimable."""
    return np.c_[x[:, :11], x[:, :1] * np.linspace(1, 2, 10)]


DESIGNS = {
    "generic": lambda x: x,
    "centred": lambda x: x - x.mean(axis=0),
    "a row of zeros": lambda x: x * (np.arange(len(x)) > 0)[:, None],
    "a constant": lambda x: np.c_[x, np.full(len(x), 7.0)],
    "copies": with_copies,
    "a tiny copy": lambda x: np.c_[with_copies(x), 1e-7 * x[:, 3]],
    "a huge column": lambda x: np.c_[x, 1e9 * x[:, 0] ** 2],
    "a repeated row": lambda x: x[[0, *range(len(x) - 1)]],
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", DESIGNS)
def test_the_estimable_terms_are_those_that_rank_depends_on(name, intercept):
    x, y, weights = design()
    x = DESIGNS[name](x)
    regression = Regression(x, y, intercept=intercept)
    for found, one in zip(regression.solve_each(weights).estimable, weights, strict=True):
        expected = estimable_by_rank(x[one > 0], intercept)
        assert found.tolist() == regression.solve(one).coordinates.estimable.tolist() == expected


def test_only_rows_in_the_span_of_the_training_rows_are_determined():
    x, y, _ = design()
    coordinates = Regression(x[1:], y[1:]).solve().coordinates
    rows = np.array([x[0], x[1], 3 * x[2] - 2 * x[3], 2 * x[2]])
    assert coordinates.determines(rows).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("family", "outcomes"), [(BINOMIAL, [0, 1, 1]), (POISSON, [1, 4, 9]), (POISSON, [0, 2, 5])]
)
def test_a_saturated_model_fits_each_outcome_and_says_if_it_has_no_maximum(family, outcomes):
    x, _, weights = design()
    y = np.resize(outcomes, len(x)).astype(float)
    weights[1] = y > 0
    regression = Regression(x, y, family)
    fits = regression.solve_each(weights)
    for at, one in enumerate(weights):
        means = family.mean(linear_predictor(x, fits.coefficients[at], True))
        np.testing.assert_allclose(means[one > 0], y[one > 0], atol=1e-8)
        assert fits.converged[at] == (family is POISSON and y[one > 0].all())
        plain = regression.solve(one)
        np.testing.assert_allclose(plain.coefficients, fits.coefficients[at], atol=1e-8)
        assert plain.converged == fits.converged[at]


def test_a_fit_with_no_rows_is_missing_and_one_row_gives_its_outcome():
    x, y, _ = design()
    fits = Regression(x, y).solve_each(np.array([np.zeros(12), np.eye(12)[4]]))
    assert np.isnan(fits.coefficients[0]).all()
    np.testing.assert_allclose(fits.coefficients[1], np.r_[y[4], np.zeros(30)], atol=1e-12)


@pytest.mark.parametrize("penalty", [1.0, 1e12])
def test_a_penalty_that_dwarfs_the_columns_leaves_the_intercept_alone(penalty):
    x, y, _ = design()
    x *= 1e-6
    fits = Regression(x, y, ridge=penalty).leave_one_out(np.arange(len(y)))
    expected = [
        Ridge(penalty).fit(np.delete(x, row, 0), np.delete(y, row)).intercept_
        for row in range(len(y))
    ]
    np.testing.assert_allclose(fits.coefficients[:, 0], expected, rtol=1e-10)
