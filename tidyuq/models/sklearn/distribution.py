"""The distributions that models with scikit-learn's interface offer."""

import copy
import inspect
from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.arrays import blocks
from tidyuq._linear.absorbed import AbsorbedSolution
from tidyuq._linear.families import GAUSSIAN
from tidyuq._linear.solutions import Solution
from tidyuq.models.distribution import (
    Continuous,
    Distribution,
    DistributionOfRows,
    gamma,
    linear_distributions,
    poisson,
    symmetric,
)
from tidyuq.models.libraries import loaded


def sklearn_distributions(
    final: Any,
    least_squares: Solution | AbsorbedSolution | None,
    of_mean: bool,
    n_rows: int | None,
    dispersion: float | None,
) -> DistributionOfRows | None:
    """Those of a pipeline's last step, for input that has passed the earlier ones."""
    if least_squares is not None:
        return linear_distributions(least_squares, GAUSSIAN, of_mean=of_mean)
    if isinstance(final, loaded("sklearn.linear_model", "PoissonRegressor")):
        return None if of_mean else lambda x: poisson(final.predict(x), 0.0, dispersion)
    if dispersion is not None:
        return None if of_mean else lambda x: gamma(final.predict(x), 0.0, dispersion)
    if hasattr(final, "pred_dist"):
        return None if of_mean else partial(_from_ngboost, final)
    if "return_std" not in inspect.signature(final.predict).parameters:
        return None
    if hasattr(final, "kernel_"):
        # Noise that was given row by row says nothing of a new row's.
        is_known = of_mean or np.size(final.alpha) == 1
        return partial(_from_gaussian_process, final, of_mean) if is_known else None
    if not of_mean:
        return partial(_from_return_std, final, 0.0)
    if not hasattr(final, "alpha_") or not hasattr(final, "sigma_") or n_rows is None:
        return None
    # The sd of a Bayesian linear model includes the noise, whose precision is `alpha_`, but takes
    # the intercept as known. Without its share, the interval at the mean row would have no width.
    return partial(_from_return_std, final, (1 - final.fit_intercept / n_rows) / final.alpha_)


def _from_ngboost(model: Any, x: Any) -> Distribution:
    law = model.pred_dist(x).dist
    return Continuous(model.predict(x), law.std(), law.ppf, law.cdf)


def _from_return_std(model: Any, less_variance: float, x: Any) -> Distribution:
    mean, sd = model.predict(x, return_std=True)
    return symmetric(np.ravel(mean), np.ravel(sd) ** 2 - less_variance)


def _from_gaussian_process(process: Any, of_mean: bool, x: Any) -> Distribution:
    """Its sd includes the noise of a white kernel, but not the noise that `alpha` stands for."""
    scale = _outcome_variance(process, x[:1])
    parts = []
    for rows in blocks(len(x), max(len(process.X_train_), 2**13)):
        mean, sd = process.predict(x[rows], return_std=True)
        if of_mean:
            points = np.asarray(x[rows], float)
            change = np.diag(process.kernel_(points, points)) - process.kernel_.diag(points)
        else:
            change = process.alpha
        parts.append([mean, sd**2 + scale * change])
    mean, variance = np.concatenate(parts, axis=1)
    return symmetric(mean, variance)


def _outcome_variance(process: Any, row: Any) -> float:
    """The factor by which `normalize_y` scales variances: what a kernel of unit noise predicts."""
    from sklearn.gaussian_process.kernels import WhiteKernel

    white = copy.copy(process)
    white.kernel_ = WhiteKernel(1.0)
    return float(white.predict(row, return_std=True)[1].item() ** 2)
