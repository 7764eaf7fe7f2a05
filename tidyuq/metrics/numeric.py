"""Metrics for numeric predictions."""

import numpy as np

from tidyuq._core.objects import Bools
from tidyuq._core.summaries import Partition, Scorer
from tidyuq._frames import AnyFrame, Frame, Name, Names
from tidyuq.metrics.engine import Metric, evaluate
from tidyuq.metrics.means import Means, explained_variation, squared_correlation
from tidyuq.predictions import Predictions


def _root_mean_square(predictions: Predictions) -> Scorer:
    y, guess = predictions.truth, predictions.estimates["numeric"]
    return Means(len(y), lambda rows: [np.square(y[rows] - guess[rows])], np.sqrt)


def _mean_absolute(predictions: Predictions) -> Scorer:
    y, guess = predictions.truth, predictions.estimates["numeric"]
    return Means(len(y), lambda rows: [np.abs(y[rows] - guess[rows])])


def _squared_correlation(predictions: Predictions) -> Scorer:
    return squared_correlation(predictions.truth, predictions.estimates["numeric"])


def _explained_variation(predictions: Predictions) -> Scorer:
    return explained_variation(predictions.truth, predictions.estimates["numeric"])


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
    weights: Name | None = None,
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
    weights: Name | None = None,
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
    weights: Name | None = None,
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
    weights: Name | None = None,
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
