"""Metrics for numeric predictions."""

from functools import partial

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._core.summaries import Scorer, ratio
from tidyuq._frames import AnyFrame, Name, Names
from tidyuq.metrics.engine import Metric, evaluate
from tidyuq.metrics.jackknife import for_squared_errors, on_fishers_scale
from tidyuq.metrics.means import Centre, Means
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.source import Predicted

# The mean over sets of 3 rows puts RMSE 8% too low, and the R² of pure noise at 0.5.
_FEWEST_ROWS = 20


def _variance(mean: Floats, mean_square: Floats) -> Floats:
    """Exactly 0 where it is only rounding."""
    variance = mean_square - mean**2
    return np.where(variance > 1e-12 * mean_square, variance, 0)


def _root_mean_square(predictions: Predictions) -> Scorer:
    y, guess = predictions.truth, predictions.estimates["numeric"]
    return Means.of(np.square(y - guess), np.sqrt)


def _mean_absolute(predictions: Predictions) -> Scorer:
    y, guess = predictions.truth, predictions.estimates["numeric"]
    return Means.of(np.abs(y - guess))


def _squared_correlation(predictions: Predictions, *, at_least: float = -np.inf) -> Scorer:
    """The square of the weighted Pearson correlation, from a covariance of `at_least`."""
    x, y = predictions.truth, predictions.estimates["numeric"]

    def terms(centre: Centre) -> list[Floats]:
        u, v = x - centre(x), y - centre(y)
        return [u, v, u * u, v * v, u * v]

    def combine(u: Floats, v: Floats, uu: Floats, vv: Floats, uv: Floats) -> Floats:
        covariance = np.maximum(uv - u * v, at_least)
        return ratio(covariance**2, _variance(u, uu) * _variance(v, vv))

    return Means(terms, combine)


def _explained_variation(predictions: Predictions) -> Scorer:
    """One minus the ratio of the residual to the total sum of squares."""
    truth, estimate = predictions.truth, predictions.estimates["numeric"]

    def terms(centre: Centre) -> list[Floats]:
        y = truth - centre(truth)
        return [y, y * y, (truth - estimate) ** 2]

    def combine(y: Floats, yy: Floats, errors: Floats) -> Floats:
        return 1 - ratio(errors, _variance(y, yy))

    return Means(terms, combine)


RMSE = Metric(
    "rmse",
    "numeric",
    _root_mean_square,
    fewest_rows=_FEWEST_ROWS,
    scores_parts=True,
    better="lower",
    limits=(0, np.inf),
    interval=for_squared_errors,
)
MAE = Metric(
    "mae", "numeric", _mean_absolute, scores_parts=True, better="lower", limits=(0, np.inf)
)
RSQ = Metric(
    "rsq",
    "numeric",
    _squared_correlation,
    undefined_when="outcomes or predictions are all equal",
    fewest_rows=_FEWEST_ROWS,
    # Leaving out a high outcome lowers its prediction, and squaring would reward that.
    prepare_held_out=partial(_squared_correlation, at_least=0),
    scores_parts=True,
    better="higher",
    limits=(0, 1),
    interval=on_fishers_scale,
)
RSQ_TRAD = Metric(
    "rsq_trad",
    "numeric",
    _explained_variation,
    undefined_when="outcomes are all equal",
    fewest_rows=_FEWEST_ROWS,
    scores_parts=True,
    better="higher",
    limits=(-np.inf, 1),
    interval=for_squared_errors,
)


@RMSE.behind
def rmse(
    data: Predicted,
    truth: Name | None = None,
    estimate: Name | None = None,
    *,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Root mean squared error.

    Parameters
    ----------
    data : DataFrame or Resamples
        A pandas or polars frame; or a result, whose held-out predictions are scored all together.
    truth : str
        The column of observed outcomes. A result knows it.
    estimate : str, optional
        The column of predictions; ``.pred`` by default.
    weights : optional
        A column of `sampling_weights` or `frequency_weights`. `importance_weights` are ignored.
    by : str or list of str, optional
        Columns to score apart, besides any ``.type``, ``.method`` and ``.level``.

    Returns
    -------
    DataFrame
        ``.metric``, ``.estimator`` and ``.estimate``, with one row per group.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> tq.rmse(pd.DataFrame({"y": [1.0, 2.0, 6.0], ".pred": [2.0, 3.0, 1.0]}), "y")
      .metric .estimator  .estimate
    0    rmse   standard        3.0
    """
    return evaluate([RMSE], data, truth, estimate, weights=weights, by=by)


@MAE.behind
def mae(
    data: Predicted,
    truth: Name | None = None,
    estimate: Name | None = None,
    *,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Mean absolute error. The arguments and result are those of `rmse`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> tq.mae(pd.DataFrame({"y": [1.0, 2.0, 6.0], ".pred": [2.0, 3.0, 1.0]}), "y")
      .metric .estimator  .estimate
    0     mae   standard   2.333333
    """
    return evaluate([MAE], data, truth, estimate, weights=weights, by=by)


@RSQ.behind
def rsq(
    data: Predicted,
    truth: Name | None = None,
    estimate: Name | None = None,
    *,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Squared correlation of outcomes and predictions.

    In resampling results it is 0 where the correlation is negative, which is no merit in a model.
    The arguments and result are those of `rmse`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> tq.rsq(pd.DataFrame({"y": [1.0, 2.0, 6.0], ".pred": [2.0, 3.0, 1.0]}), "y")
      .metric .estimator  .estimate
    0     rsq   standard   0.571429
    """
    return evaluate([RSQ], data, truth, estimate, weights=weights, by=by)


@RSQ_TRAD.behind
def rsq_trad(
    data: Predicted,
    truth: Name | None = None,
    estimate: Name | None = None,
    *,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """One minus the residual over the total sum of squares; below 0 if the mean predicts better.

    The arguments and result are those of `rmse`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [1.0, 2.0, 6.0], ".pred": [2.0, 2.0, 5.0]})
    >>> tq.rsq_trad(rows, "y")
       .metric .estimator  .estimate
    0 rsq_trad   standard   0.857143
    """
    return evaluate([RSQ_TRAD], data, truth, estimate, weights=weights, by=by)
