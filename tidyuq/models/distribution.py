"""What a model itself says about how far off its predictions may be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.checks import counted
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats
from tidyuq._linear.basis import Coordinates, linear_predictor
from tidyuq._linear.families import Family, Gaussian
from tidyuq._linear.solutions import Solution

NO_NOISE_LEFT = (
    "The model has as many free coefficients as rows, so nothing is left to estimate the noise "
    "from. Use fewer terms, or a penalised model with `int_conformal_cv`."
)


@dataclass(frozen=True, eq=False)
class Distribution:
    """One distribution for each of some rows: of a new outcome, or of its mean."""

    centre: Floats
    sd: Floats
    quantile: Callable[[float], Floats]


type DistributionOfRows = Callable[[Any], Distribution]
"""From rows of model input to their distributions."""


def symmetric(centre: Floats, variance: Floats, df: float = np.inf) -> Distribution:
    from scipy.special import ndtri, stdtrit

    sd = np.sqrt(np.maximum(variance, 0))
    standard = ndtri if np.isinf(df) else partial(stdtrit, df)
    return Distribution(centre, sd, lambda p: centre + standard(p) * sd)


def require_residual_df(residual_df: float) -> None:
    if not residual_df > 0:
        raise TidyuqError(NO_NOISE_LEFT)


def linear_distributions(
    solution: Solution, family: Family, *, of_mean: bool
) -> DistributionOfRows:
    """Student's t for least squares, and for other families Wald's on the scale of the link."""
    if isinstance(family, Gaussian):
        require_residual_df(solution.residual_df)
    return partial(_from_solution, solution, family, of_mean)


def undetermined(coordinates: Coordinates, x: Floats) -> Bools:
    """The rows whose prediction is arbitrary, with a warning that counts them."""
    rows = ~coordinates.determines(x)
    if rows.any():
        warn(
            f"The bounds are missing in {counted(int(rows.sum()), 'row')}: some terms are constant "
            "or collinear in the training rows but not there, so the fit says nothing about them. "
            "Remove those terms, or use a penalised model."
        )
    return rows


def _from_solution(solution: Solution, family: Family, of_mean: bool, x: Any) -> Distribution:
    x = np.asarray(x, float)
    eta, variances = np.empty((2, len(x)))
    rank = solution.coordinates.rank
    for rows in blocks(len(x), rank, max(2 * CACHE_CELLS, rank**2)):
        eta[rows] = linear_predictor(x[rows], solution.coefficients, solution.coordinates.intercept)
        variances[rows] = solution.variances(x[rows])
    variances[undetermined(solution.coordinates, x)] = np.nan
    df = solution.residual_df if isinstance(family, Gaussian) else np.inf
    linear = symmetric(eta, variances + solution.dispersion * (not of_mean), df)
    return Distribution(family.mean(eta), linear.sd, lambda p: family.mean(linear.quantile(p)))
