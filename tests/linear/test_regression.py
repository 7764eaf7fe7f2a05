import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

from tidyuq._linear.families import BINOMIAL, GAUSSIAN, POISSON
from tidyuq._linear.newton import Likelihood
from tidyuq._linear.regression import Regression


def counts(n, times, seed=0):
    return np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), times).astype(float)


@pytest.mark.parametrize(
    ("n", "p", "times"), [(50, 3, 2), (50, 3, 30), (20, 40, 5), (45_000, 20, 25)]
)
def test_every_route_to_the_gram_matrices_gives_scikit_learns_fit(n, p, times):
    random = np.random.default_rng(1)
    x = random.normal(size=(n, p)) * np.linspace(1, 30, p) + 5
    y = x[:, 0] + random.normal(size=n)
    weights = counts(n, times)
    fits = Regression(x, y).solve_each(weights)
    for found, one in zip(fits.coefficients[:3], weights, strict=False):
        oracle = LinearRegression().fit(x, y, sample_weight=one)
        np.testing.assert_allclose(found, np.r_[oracle.intercept_, oracle.coef_], atol=1e-8)


def test_a_resample_that_drops_a_huge_outlier_keeps_its_digits():
    x = np.r_[np.arange(10.0), 1e10][:, None]
    weights = np.array([[1.0] * 10 + [0]])
    fits = Regression(x, np.r_[1 + 2 * np.arange(10.0), 0]).solve_each(weights)
    np.testing.assert_allclose(fits.coefficients, [[1, 2]])
    assert fits.estimable.all()


def test_nearly_collinear_powers_are_solved_accurately():
    x = np.linspace(10, 11, 50)[:, None] ** np.arange(1, 4)
    solution = Regression(x, 1 + x.sum(axis=1)).solve()
    np.testing.assert_allclose(solution.coefficients, 1, rtol=1e-5)


@pytest.mark.parametrize("n", [300, 25_000])
@pytest.mark.parametrize(
    ("family", "oracle"), [(BINOMIAL, sm.families.Binomial), (POISSON, sm.families.Poisson)]
)
def test_newton_reaches_statsmodels_fit_on_skewed_predictors(family, oracle, n):
    random = np.random.default_rng(2)
    x = random.lognormal(size=(n, 2))
    mean = family.mean(np.minimum(x @ [0.7, -0.4] - 2, 6))
    y = (random.binomial(1, mean) if family is BINOMIAL else random.poisson(mean)).astype(float)
    weights = counts(n, 3)
    fits = Regression(x, y, family).solve_each(weights)
    for at, one in enumerate(weights):
        expected = sm.GLM(y, sm.add_constant(x), oracle(), freq_weights=one).fit(tol=1e-12)
        np.testing.assert_allclose(fits.coefficients[at], expected.params, atol=1e-6)
        alone = Regression(x, y, family).solve(one)
        np.testing.assert_allclose(alone.std_errors, expected.bse, rtol=1e-4)


@pytest.mark.parametrize("ridge", [0.0, 2.0])
def test_resamples_that_lose_levels_equal_their_own_fits(ridge):
    random = np.random.default_rng(3)
    levels = np.r_[0, 1, 2, 2, random.integers(3, 6, 36)]
    x = np.column_stack([np.eye(6)[levels][:, 1:], 1e6 * random.normal(size=40)])
    regression = Regression(x, levels + random.normal(size=40), ridge=ridge)
    weights = counts(40, 30)
    fits = regression.solve_each(weights)
    assert ridge or 5 < fits.estimable.all(axis=1).sum() < 25
    for at, one in enumerate(weights):
        plain = regression.solve(one)
        np.testing.assert_allclose(fits.coefficients[at], plain.coefficients, atol=1e-9)
        if not ridge:
            known = plain.coordinates.estimable
            np.testing.assert_array_equal(fits.estimable[at], known)


def test_a_collinear_fit_knows_which_new_rows_it_determines():
    x = np.arange(6.0)[:, None] * [1, 2] + [0, 5]
    coordinates = Regression(x, x[:, 0]).solve().coordinates
    assert coordinates.determines(np.array([[100, 205], [1, 8]])).tolist() == [True, False]
    assert not coordinates.estimable.any()


@pytest.mark.parametrize("family", [BINOMIAL, POISSON])
def test_a_level_with_no_events_leaves_the_fit_of_the_other_rows(family):
    random = np.random.default_rng(2)
    x = np.c_[random.normal(size=200), np.arange(200) < 6]
    y = (x[:, 0] + random.logistic(size=200) > 0) * (1 - x[:, 1])
    fit = Regression(x, y, family).solve()
    others = Regression(x[6:, :1], y[6:], family).solve()
    assert others.converged
    assert not fit.converged
    assert fit.coefficients[2] < -15
    np.testing.assert_allclose(fit.coefficients[:2], others.coefficients, atol=1e-6)
    np.testing.assert_allclose(fit.std_errors[:2], others.std_errors, rtol=1e-4)


@pytest.mark.parametrize("events", [1e-3, 1e-6, 1e-8])
def test_a_maximum_that_is_far_off_is_not_taken_for_separation(events):
    x, y = np.array([[0.0], [0], [1], [1]]), np.array([0.0, 1, 0, 1])
    fit = Regression(x, y, BINOMIAL).solve(np.array([1, 1, 1, events]))
    assert fit.converged
    np.testing.assert_allclose(fit.coefficients, [0, np.log(events)], atol=1e-6)


def test_frequencies_count_as_rows_in_the_standard_errors_of_a_long_table():
    random = np.random.default_rng(3)
    x, weights = random.normal(size=(40_000, 4)), random.integers(1, 4, 40_000)
    y = x[:, 0] + random.normal(size=len(x))
    fit = Regression(x, y).solve(weights.astype(float))
    oracle = sm.OLS(y.repeat(weights), sm.add_constant(x.repeat(weights, axis=0))).fit()
    assert fit.residual_df == oracle.df_resid
    np.testing.assert_allclose(fit.coefficients, oracle.params)
    np.testing.assert_allclose(fit.std_errors, oracle.bse)


def test_a_column_that_is_constant_but_for_rounding_has_no_coefficient():
    x = np.c_[np.arange(12.0), [0.3, 0.1 + 0.2, 0.3] * 4]
    fit = Regression(x, np.arange(12.0) ** 2).solve()
    assert fit.coordinates.estimable.tolist() == [False, True, False]


@pytest.mark.parametrize("scheme", ["bootstraps", "folds"])
@pytest.mark.parametrize(
    ("family", "oracle"),
    [
        (GAUSSIAN, sm.families.Gaussian),
        (BINOMIAL, sm.families.Binomial),
        (POISSON, sm.families.Poisson),
    ],
)
@pytest.mark.parametrize("n", [700, 6000])
def test_a_wide_design_reaches_statsmodels_fit(family, oracle, scheme, n):
    random = np.random.default_rng(4)
    x = random.normal(size=(n, 70)) + random.normal(size=(n, 1))
    mean = family.mean(x @ random.normal(0, 0.06, 70))
    draws = {BINOMIAL: lambda: random.binomial(1, mean), POISSON: lambda: random.poisson(mean)}
    y = draws.get(family, lambda: random.normal(mean))().astype(float)
    folds = (np.arange(n) % 5 != np.arange(5)[:, None]) * random.integers(1, 3, n).astype(float)
    weights = counts(n, 5) if scheme == "bootstraps" else folds
    fits = Regression(x, y, family).solve_each(weights)
    assert fits.converged.all()
    for at in (0, 4):
        expected = sm.GLM(y, sm.add_constant(x), oracle(), freq_weights=weights[at]).fit(tol=1e-13)
        np.testing.assert_allclose(fits.coefficients[at], expected.params, atol=1e-8)
        alone = Regression(x, y, family).solve(weights[at])
        np.testing.assert_allclose(alone.std_errors, expected.bse, rtol=1e-5)


def test_a_wide_resample_that_loses_a_levels_only_event_has_no_maximum():
    random = np.random.default_rng(5)
    x = np.c_[random.normal(size=(3000, 60)), np.arange(3000) < 4]
    y = np.r_[1, 0, 0, 0, random.integers(2, size=2996)].astype(float)
    weights = np.ones((2, 3000))
    weights[0, 0] = weights[1, 1] = 0
    assert Regression(x, y, BINOMIAL).solve_each(weights).converged.tolist() == [False, True]


def test_newton_does_not_creep_on_after_levels_with_no_events(monkeypatch):
    random, n = np.random.default_rng(6), 100_000
    x = np.c_[random.normal(size=(n, 2)), np.arange(n)[:, None] // 50 == np.arange(50)]
    y = random.integers(2, size=n) * (np.arange(n) >= 2500)
    steps, derivatives = [], Likelihood.derivatives
    monkeypatch.setattr(
        Likelihood, "derivatives", lambda *given: steps.append(1) or derivatives(*given)
    )
    fit = Regression(x, y.astype(float), BINOMIAL).solve()
    assert not fit.converged
    assert (fit.coefficients[3:] < -15).all()
    assert len(steps) < 30


@pytest.mark.parametrize(("n", "p"), [(30, 200), (200, 30)])
def test_collinear_and_constant_columns_get_the_slopes_of_least_norm(n, p):
    random = np.random.default_rng(7)
    x = random.normal(size=(n, 12)) @ random.normal(size=(12, p)) * np.geomspace(0.1, 10, p)
    x = np.c_[x, np.full(n, 3.0), random.normal(size=n)]
    y = random.normal(size=n)
    fit = Regression(x, y).solve()
    expected = np.linalg.pinv(x - x.mean(axis=0), 1e-10) @ y
    np.testing.assert_allclose(fit.coefficients[1:], expected, atol=1e-9)
    assert np.flatnonzero(fit.coordinates.estimable).tolist() == [p + 2]


@pytest.mark.parametrize("code", [1e6, 999_999_999, 1e14])
@pytest.mark.parametrize(
    ("family", "oracle"), [(BINOMIAL, sm.families.Binomial), (POISSON, sm.families.Poisson)]
)
def test_an_outlier_that_is_fitted_exactly_leaves_the_fit_of_the_other_rows(family, oracle, code):
    for seed in range(10):
        random = np.random.default_rng(seed)
        x = random.normal(size=(300, 2))
        y = 1.0 * (random.random(300) < family.mean(x @ [-0.6, 0.2] - 1))
        expected = sm.GLM(y[2:], sm.add_constant(x[2:]), oracle()).fit(tol=1e-12)
        x[:2, 0], y[:2] = code, 0
        regression = Regression(x, y, family)
        fit, fits = regression.solve(), regression.solve_each(np.ones((2, 300)))
        assert fit.converged
        np.testing.assert_allclose(fit.coefficients, expected.params, atol=1e-6)
        np.testing.assert_allclose(fit.std_errors, expected.bse, rtol=1e-4)
        np.testing.assert_allclose(fits.coefficients[1], expected.params, atol=1e-6)


@pytest.mark.parametrize("code", [999_999_999, 1e12, 1e14])
def test_an_outlier_against_the_slope_holds_it_at_zero(code):
    random = np.random.default_rng(1)
    x = random.normal(size=(300, 1))
    y = 1.0 * (x[:, 0] + random.logistic(size=300) > 0)
    x[0], y[0] = code, 0
    fit = Regression(x, y, BINOMIAL).solve()
    np.testing.assert_allclose(fit.coefficients, [np.log(y.sum() / (299 - y.sum())), 0], atol=1e-6)
