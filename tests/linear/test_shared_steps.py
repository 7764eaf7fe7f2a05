"""Many fits that share one information matrix give what each gives alone."""

import numpy as np
import pytest

from tidyuq._linear.families import BINOMIAL, POISSON
from tidyuq._linear.regression import Regression


@pytest.mark.parametrize("family", [BINOMIAL, POISSON], ids=lambda one: one.name)
@pytest.mark.parametrize("scale", [1, 1e-60, 1e60])
def test_each_resample_gets_its_own_maximum_or_says_that_it_has_none(family, scale):
    random, n = np.random.default_rng(1), 400
    # A level of two rows is lost in some resamples, and has one outcome in others.
    x = np.c_[random.normal(size=(n, 2)) * [1, 1e6], np.arange(n) < 2, random.normal(size=n)]
    y = np.r_[
        0,
        1,
        random.poisson(np.exp(0.5 * x[2:, 0]))
        if family is POISSON
        else x[2:, 0] > random.logistic(size=n - 2),
    ]
    regression = Regression(x, y.astype(float), family, has_offset=True)
    weights = random.multinomial(n, np.full(n, 1 / n), 60) * random.uniform(0.5, 2, n) * scale
    together = regression.solve_each(weights)
    alone = [regression.solve(one) for one in weights]
    assert together.converged.tolist() == [one.converged for one in alone]
    assert together.estimable.tolist() == [one.coordinates.estimable.tolist() for one in alone]
    assert 0 < together.converged.sum() < 60
    assert not together.estimable.all()
    for found, one in zip(together.coefficients, alone, strict=True):
        if one.converged:
            units = [1, 1, 1e6, 1]
            np.testing.assert_allclose(found * units, one.coefficients * units, atol=1e-5)
