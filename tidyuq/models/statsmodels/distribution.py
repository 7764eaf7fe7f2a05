"""The distributions that statsmodels' results offer."""

from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq.models.distribution import (
    Distribution,
    DistributionOfRows,
    require_residual_df,
    symmetric,
    undetermined,
)
from tidyuq.models.lineage import base_names
from tidyuq.models.statsmodels.model import FittedStatsmodels, with_constant


def statsmodels_reader(fitted: FittedStatsmodels, of_mean: bool) -> DistributionOfRows | None:
    results, kinds = fitted.model, base_names(type(fitted.model.model))
    if not hasattr(results, "get_prediction"):  # a penalised fit
        return None
    if "WLS" in kinds:
        require_residual_df(results.df_resid)
        noise = 0.0 if of_mean else results.scale / _precision(fitted, kinds)
        return partial(_from_statsmodels_least_squares, fitted, noise)
    if of_mean and kinds & {"GLM", "BinaryModel", "Poisson"}:
        require_residual_df(fitted.residual_df)
        return partial(_from_statsmodels_mean, fitted)
    return None


def _precision(fitted: FittedStatsmodels, kinds: set[str]) -> float:
    """The weight of a new row. `scale` is the noise of a row of weight 1."""
    if fitted.has_frequencies or "OLS" in kinds:
        return 1.0
    weights = np.asarray(fitted.model.model.weights, float)
    if weights.min() != weights.max():
        raise TidyuqError(
            "The weights of this WLS give each row its own noise, and a new row's is not known. "
            'Ask for `type="conf_int"`, or use `int_conformal_split` with `score="normalized"`.'
        )
    return float(weights.max())


def _statsmodels_prediction(fitted: FittedStatsmodels, x: Any) -> tuple[Any, Floats]:
    """The library's prediction, and 0 for each row that it determines and NaN for any other."""
    gaps = np.zeros(len(x))
    if not isinstance(x, np.ndarray):
        return fitted.model.get_prediction(x.reset_index(drop=True)), gaps
    x = with_constant(x, fitted.constant_at)
    if (coordinates := fitted.coordinates) is not None:
        gaps[undetermined(coordinates, x)] = np.nan
    return fitted.model.get_prediction(x), gaps


def _from_statsmodels_least_squares(
    fitted: FittedStatsmodels, noise: float, x: Any
) -> Distribution:
    found, gaps = _statsmodels_prediction(fitted, x)
    variance = gaps + np.asarray(found.var_pred_mean) + noise
    return symmetric(np.asarray(found.predicted_mean), variance, fitted.residual_df)


def _from_statsmodels_mean(fitted: FittedStatsmodels, x: Any) -> Distribution:
    found, gaps = _statsmodels_prediction(fitted, x)

    def of_event(values: Floats) -> Floats:
        return np.asarray(values if fitted.models_event else 1 - values)

    def quantile(p: float) -> Floats:
        # A falling link, or the other class, turns the two ends round.
        ends = np.sort(of_event(found.conf_int(alpha=2 * min(p, 1 - p))), axis=1)
        return np.asarray(gaps + ends[:, int(p > 0.5)])

    return Distribution(of_event(found.predicted), gaps + found.se, quantile)
