import numpy as np
import pytest
from scipy.special import expit

from tidyuq._linear.families import BINOMIAL, GAUSSIAN
from tidyuq._linear.splines import fit_spline

GRID = np.linspace(-2.8, 2.8, 40)


def draw(family, curve, n, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-3, 3, n)
    if family is GAUSSIAN:
        return x, curve(x) + random.normal(0, 0.5, n)
    return x, (random.random(n) < expit(curve(x))) * 1.0


@pytest.mark.parametrize("family", [GAUSSIAN, BINOMIAL])
def test_bands_cover_a_bent_curve_at_their_level(family):
    def curve(x):
        return np.sin(1.5 * x) + x / 3

    fits = [fit_spline(*draw(family, curve, 1500, seed), family) for seed in range(25)]
    errors = np.array([(fit.curve(GRID) - curve(GRID)) / fit.std_errors(GRID) for fit in fits])
    assert 0.91 < (np.abs(errors) < 1.96).mean() < 0.99


@pytest.mark.parametrize("family", [GAUSSIAN, BINOMIAL])
def test_smoothness_follows_the_data(family):
    def freedom(curve):
        fits = (fit_spline(*draw(family, curve, 2000, seed), family) for seed in range(5))
        return np.median([fit.problem.best.degrees_of_freedom for fit in fits])

    assert freedom(lambda x: x) < 3
    assert freedom(lambda x: 2 * np.sin(3 * x)) > 9


@pytest.mark.parametrize("family", [GAUSSIAN, BINOMIAL])
def test_weights_delete_and_repeat_rows(family):
    x, y = draw(family, np.sin, 300, 1)
    counts = np.random.default_rng(2).integers(0, 3, 300)
    weighted = fit_spline(x, y, family, counts * 1.0)
    repeated = fit_spline(x.repeat(counts), y.repeat(counts), family)
    np.testing.assert_allclose(weighted.curve(GRID), repeated.curve(GRID), atol=1e-7)
    np.testing.assert_allclose(weighted.std_errors(GRID), repeated.std_errors(GRID), atol=1e-7)


def test_the_curve_goes_on_straight_and_ignores_units():
    x, y = draw(GAUSSIAN, np.sin, 300, 1)
    far = np.array([-30.0, -20, -10, 0, 10, 20, 30])
    curve = fit_spline(x, y).curve(far)
    np.testing.assert_allclose(np.diff(curve, 2)[[0, -1]], 0, atol=1e-9)
    rescaled = fit_spline(1e7 * x + 5e7, 1e-6 * y + 1).curve(1e7 * far + 5e7)
    np.testing.assert_allclose((rescaled - 1) * 1e6, curve, atol=1e-5)


@pytest.mark.parametrize(
    ("x", "y", "family", "expected"),
    [
        ([1, 1, 1, 1], [0, 0, 0, 1], BINOMIAL, [0.25] * 4),
        ([0, 0, 1, 1], [1, 3, 5, 7], GAUSSIAN, [2, 2, 6, 6]),
        ([0, 1, 2, 3], [1, 3, 5, 7], GAUSSIAN, [1, 3, 5, 7]),
        ([0, 1, 2, 3], [4, 4, 4, 4], GAUSSIAN, [4] * 4),
        ([0, 1, 2, 3], [0, 0, 1, 1], BINOMIAL, [0, 0, 1, 1]),
        ([0, 1, 2, 3], [0, 0, 0, 0], BINOMIAL, [0] * 4),
    ],
)
def test_degenerate_data_gives_the_plain_answer(x, y, family, expected):
    x = np.array(x, float)
    fit = fit_spline(x, np.array(y, float), family)
    np.testing.assert_allclose(family.mean(fit.curve(x)), expected, atol=1e-4)
    assert np.isfinite(fit.std_errors(x)).all()


def test_bands_cover_a_bend_too_slight_to_be_chosen():
    def curve(x):
        return 0.5 * np.sin(1.2 * x)

    fits = [fit_spline(*draw(BINOMIAL, curve, 120, seed), BINOMIAL) for seed in range(60)]
    assert np.median([fit.problem.best.degrees_of_freedom for fit in fits]) < 3
    errors = np.array([(fit.curve(GRID) - curve(GRID)) / fit.std_errors(GRID) for fit in fits])
    assert (np.abs(errors) < 1.96).mean() > 0.93


def test_bands_follow_an_uneven_spread():
    random = np.random.default_rng(0)
    x, at = np.linspace(-3, 3, 5000), np.array([-2.0, 2.0])
    fits = [
        fit_spline(x, np.sin(2 * x) + random.normal(size=len(x)) * np.where(x > 0, 2, 0.5))
        for _ in range(40)
    ]
    errors = np.mean([fit.std_errors(at) for fit in fits], axis=0)
    actual = np.std([fit.curve(at) for fit in fits], axis=0)
    assert errors[1] == pytest.approx(actual[1], rel=0.25)
    assert actual[0] < errors[0] < errors[1] / 2
