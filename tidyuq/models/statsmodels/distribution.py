"""The distributions that statsmodels' results offer."""

from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq.models.distribution import (
    Continuous,
    Distribution,
    DistributionOfRows,
    gamma,
    poisson,
    require_residual_df,
    symmetric,
    undetermined,
)
from tidyuq.models.statsmodels.classes import derives_from
from tidyuq.models.statsmodels.model import FittedStatsmodels


def statsmodels_distributions(
    fitted: FittedStatsmodels, of_mean: bool
) -> DistributionOfRows | None:
    results, kind = fitted.model, type(fitted.model.model)
    if not hasattr(results, "get_prediction") or not fitted.has_errors:  # as for a penalised fit
        return None
    if derives_from(kind, "WLS"):
        require_residual_df(results.df_resid)
        noise = 0.0 if of_mean else _noise(fitted)
        return partial(_from_least_squares, fitted, noise)
    if not derives_from(kind, "GLM", "BinaryModel", "Poisson") or derives_from(kind, "MNLogit"):
        return None
    if not of_mean and fitted.family not in ("poisson", "gamma"):
        return None
    require_residual_df(fitted.residual_df)
    return partial(_from_mean if of_mean else _from_family, fitted)


def _noise(fitted: FittedStatsmodels) -> float:
    if (noise := fitted.noise) is None:
        raise TidyuqError(
            "The weights of this WLS give each row its own noise, and a new row's is not known. "
            'Ask for `type="conf_int"`, or use `int_conformal_split` with `score="normalized"`.'
        )
    return noise


def _prediction(fitted: FittedStatsmodels, x: Any) -> tuple[Any, Floats]:
    """The library's prediction, and 0 for each row that it determines and NaN for any other."""
    zero_or_nan, (exog, further) = np.zeros(len(x)), fitted.arguments(x)
    if isinstance(exog, np.ndarray) and (coordinates := fitted.coordinates) is not None:
        zero_or_nan[undetermined(coordinates, exog)] = np.nan
    return fitted.model.get_prediction(exog, **further), zero_or_nan


def _from_least_squares(fitted: FittedStatsmodels, noise: float, x: Any) -> Distribution:
    found, zero_or_nan = _prediction(fitted, x)
    variance = zero_or_nan + np.asarray(found.var_pred_mean) + noise
    return symmetric(np.asarray(found.predicted_mean), variance, fitted.residual_df)


def _from_family(fitted: FittedStatsmodels, x: Any) -> Distribution:
    found, zero_or_nan = _prediction(fitted, x)
    around = poisson if fitted.family == "poisson" else gamma
    variance = zero_or_nan + np.asarray(found.se) ** 2
    return around(np.asarray(found.predicted), variance, float(fitted.model.scale))


def _from_mean(fitted: FittedStatsmodels, x: Any) -> Distribution:
    found, zero_or_nan = _prediction(fitted, x)

    def of_event(values: Floats) -> Floats:
        return np.asarray(values if fitted.models_event else 1 - values)

    def quantile(p: Any) -> Floats:
        # A falling link, or the other class, turns the two ends round.
        ends = np.sort(of_event(found.conf_int(alpha=2 * np.minimum(p, 1 - p))), axis=1)
        return np.asarray(zero_or_nan + np.where(p > 0.5, ends[:, 1], ends[:, 0]))

    return Continuous(of_event(found.predicted), zero_or_nan + found.se, quantile)
