"""Metrics for numeric predictions."""

from functools import partial

import numpy as np

from tidyuq._core.objects import Bools, Floats
from tidyuq._core.summaries import Partition, Scorer, ratio
from tidyuq._frames import AnyFrame, Frame, Name, Names
from tidyuq.metrics.engine import Metric, evaluate
from tidyuq.metrics.means import Centre, Means
from tidyuq.predictions import Predictions, Weights


def _typical(values: Floats) -> Floats:
    """About the median, which unlike the mean does not depend on the weights."""
    sample = np.sort(values[:: 1 + len(values) // 1000])
    return np.broadcast_to(sample[len(sample) // 2], values.shape)


def _variance(mean: Floats, mean_square: Floats) -> Floats:
    """Exactly 0 where it is only rounding."""
    variance = mean_square - mean**2
    return np.where(variance > 1e-12 * mean_square, variance, 0)


def _root_mean_square(predictions: Predictions) -> Scorer:
    y, guess = predictions.truth, predictions.estimates["numeric"]
    return Means(len(y), lambda rows: [np.square(y[rows] - guess[rows])], np.sqrt)


def _mean_absolute(predictions: Predictions) -> Scorer:
    y, guess = predictions.truth, predictions.estimates["numeric"]
    return Means(len(y), lambda rows: [np.abs(y[rows] - guess[rows])])


def _squared_correlation(predictions: Predictions, centre: Centre = _typical) -> Means:
    """The square of the weighted Pearson correlation."""
    x, y = predictions.truth, predictions.estimates["numeric"]

    def terms(rows: slice) -> list[Floats]:
        u, v = (x - centre(x))[rows], (y - centre(y))[rows]
        return [u, v, u * u, v * v, u * v]

    def combine(u: Floats, v: Floats, uu: Floats, vv: Floats, uv: Floats) -> Floats:
        return ratio((uv - u * v) ** 2, _variance(u, uu) * _variance(v, vv))

    return Means(len(x), terms, combine, partial(_squared_correlation, predictions))


def _explained_variation(predictions: Predictions, centre: Centre = _typical) -> Means:
    """One minus the ratio of the residual to the total sum of squares."""
    truth, estimate = predictions.truth, predictions.estimates["numeric"]

    def terms(rows: slice) -> list[Floats]:
        y = (truth - centre(truth))[rows]
        return [y, y * y, (truth[rows] - estimate[rows]) ** 2]

    def combine(y: Floats, yy: Floats, errors: Floats) -> Floats:
        return 1 - ratio(errors, _variance(y, yy))

    return Means(len(truth), terms, combine, partial(_explained_variation, predictions))


def _why_rsq_misleads(predictions: Predictions, parts: Partition, pooled: bool) -> dict[str, Bools]:
    weights = predictions.weights
    is_pair = (parts.sizes if weights is None else parts.sums(weights > 0)) == 2
    causes = {"it is 1 for any 2 rows; use `rsq_trad`, or larger sets": is_pair}
    if pooled:
        # Leaving out a high outcome lowers its prediction, and squaring would reward that.
        y, guess = (
            one - parts.centres(one, weights)
            for one in (predictions.truth, predictions.estimates["numeric"])
        )
        falls = ~is_pair & (parts.means(y * guess, weights) < 0)
        causes["predictions correlate negatively with outcomes; use `rsq_trad`"] = falls
    return causes


RMSE = Metric("rmse", "numeric", _root_mean_square, scores_parts=True)
MAE = Metric("mae", "numeric", _mean_absolute, scores_parts=True)
RSQ = Metric(
    "rsq",
    "numeric",
    _squared_correlation,
    undefined_when="outcomes or predictions are all equal",
    misleads=_why_rsq_misleads,
    scores_parts=True,
)
RSQ_TRAD = Metric(
    "rsq_trad",
    "numeric",
    _explained_variation,
    undefined_when="outcomes are all equal",
    scores_parts=True,
)


@RMSE.behind
def rmse(
    data: Frame,
    truth: Name,
    estimate: Name | None = None,
    *,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Root mean squared error.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    truth : str
        The column of observed outcomes.
    estimate : str, optional
        The column of predictions; ``.pred`` by default.
    weights : str, optional
        A column of frequency weights.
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
    data: Frame,
    truth: Name,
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
    data: Frame,
    truth: Name,
    estimate: Name | None = None,
    *,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Squared correlation of outcomes and predictions.

    In resampling results it is missing where it says nothing of the model: for an assessment set of
    2 rows, and for pooled one-row sets whose predictions correlate negatively with the outcome.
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
    data: Frame,
    truth: Name,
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
