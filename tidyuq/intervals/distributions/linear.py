"""The distributions of least squares and generalised linear fits."""

from typing import Any

import numpy as np

from tidyuq._checks import counted
from tidyuq._kernels.basis import Coordinates, linear_predictor
from tidyuq._kernels.families import Family, Gaussian
from tidyuq._kernels.segments import CACHE_CELLS, blocks
from tidyuq._kernels.solutions import Solution
from tidyuq._objects import Bools, Floats
from tidyuq.errors import TidyuqError, warn
from tidyuq.intervals.distributions.base import Distribution, symmetric
from tidyuq.models.glm import no_noise_left


def require_residual_df(residual_df: float) -> None:
    if not residual_df > 0:
        raise TidyuqError(no_noise_left(residual_df))


def with_residuals(solution: Solution, family: Family) -> Solution:
    if isinstance(family, Gaussian):
        require_residual_df(solution.residual_df)
    return solution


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


def from_solution(solution: Solution, family: Family, of_mean: bool, x: Any) -> Distribution:
    x = np.asarray(x, float)
    eta, leverage = np.empty((2, len(x)))
    rank = solution.coordinates.rank
    for rows in blocks(len(x), rank, max(2 * CACHE_CELLS, rank**2)):
        eta[rows] = linear_predictor(x[rows], solution.coefficients, solution.coordinates.intercept)
        projected = solution.to_standard.project(x[rows]).T
        leverage[rows] = np.einsum("ij,ij->j", projected, projected)
    leverage[undetermined(solution.coordinates, x)] = np.nan
    df = solution.residual_df if isinstance(family, Gaussian) else np.inf
    linear = symmetric(eta, solution.dispersion * (leverage + (not of_mean)), df)
    return Distribution(family.mean(eta), linear.sd, lambda p: family.mean(linear.quantile(p)))
