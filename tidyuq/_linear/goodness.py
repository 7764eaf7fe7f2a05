"""How well a generalised linear model fits the rows that it was fitted on, by R's definitions."""

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._core.summaries import ratio
from tidyuq._linear.families import Family, Poisson


def least_squares_measures(
    y: Floats, residuals: Floats, weights: Floats, rank: int, intercept: bool
) -> dict[str, float]:
    """For outcomes less any offset, and weights that add up to the number of observations."""
    n, deviance = float(weights.sum()), weights @ np.square(residuals)
    total = weights @ np.square(y - intercept * (weights @ y) / n)
    variance = ratio(deviance, np.array(max(n - rank, 0)))
    with np.errstate(divide="ignore"):  # an exact fit
        log_likelihood = -n / 2 * (np.log(2 * np.pi * deviance / n) + 1)
    return {
        "r.squared": float(1 - ratio(deviance, total)),
        "adj.r.squared": float(1 - ratio(variance * (n - intercept), total)),
        "sigma": float(np.sqrt(variance)),
        # The variance is a parameter too.
        **_criteria(log_likelihood, deviance, float(n), rank, rank + 1),
    }


def likelihood_measures(
    family: Family, y: Floats, eta: Floats, weights: Floats, rank: int
) -> dict[str, float]:
    """For a logistic or Poisson model with the linear predictor `eta`."""
    from scipy.special import gammaln, xlogy

    kernel, constant = weights @ (y * eta - family.cumulant(eta)), 0.0
    best = 0.0  # a model that fits each class exactly
    if isinstance(family, Poisson):
        best, constant = weights @ (xlogy(y, y) - y), weights @ gammaln(y + 1)
    return _criteria(kernel - constant, 2 * (best - kernel), float(weights.sum()), rank, rank)


def _criteria(
    log_likelihood: float, deviance: float, n: float, rank: int, parameters: int
) -> dict[str, float]:
    return {
        "logLik": float(log_likelihood),
        "AIC": float(2 * parameters - 2 * log_likelihood),
        "BIC": float(np.log(n) * parameters - 2 * log_likelihood),
        "deviance": float(deviance),
        "df.residual": float(n - rank),
        "nobs": float(n),
    }
