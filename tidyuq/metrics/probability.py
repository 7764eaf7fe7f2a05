"""Metrics for predicted probabilities."""

from itertools import combinations

import numpy as np

from tidyuq._frames import Frame, Name, Names
from tidyuq._kernels.scoring import Scorer, area_under_roc, mean_of, ratio
from tidyuq._objects import Floats
from tidyuq.metrics.engine import Metric, evaluate
from tidyuq.metrics.predictions import Predictions


def _brier(predictions: Predictions) -> Scorer:
    by_class = enumerate(predictions.estimates["prob"].T)
    squares = [np.square(column - (predictions.truth == code)) for code, column in by_class]
    return mean_of(sum(squares[1:], squares[0]) / 2)


def _log_loss(predictions: Predictions) -> Scorer:
    of_truth = predictions.estimates["prob"][np.arange(len(predictions)), predictions.truth]
    epsilon = np.finfo(float).eps
    return mean_of(-np.log(np.clip(of_truth, epsilon, 1 - epsilon)))


def _roc_auc(predictions: Predictions) -> Scorer:
    probabilities, truth = predictions.estimates["prob"], predictions.truth

    def area(event: int, other: int) -> Scorer:
        return area_under_roc(probabilities[:, event], truth == event, truth == other)

    if probabilities.shape[1] == 2:
        event = predictions.known_classes.event
        return area(event, 1 - event)
    # Hand and Till (2001): the mean over the pairs of classes that are present, each both ways.
    pairs = combinations(range(probabilities.shape[1]), 2)
    areas = [one for first, second in pairs for one in (area(first, second), area(second, first))]

    def mean_area(weights: Floats) -> Floats:
        values = np.array([one(weights) for one in areas])
        return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))

    return mean_area


BRIER_CLASS = Metric("brier_class", "prob", _brier)
MN_LOG_LOSS = Metric("mn_log_loss", "prob", _log_loss)
ROC_AUC = Metric("roc_auc", "prob", _roc_auc, "hand_till", undefined_when="only one class occurs")


@BRIER_CLASS.behind
def brier_class(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> Frame:
    """Brier score: half the mean squared distance from the probabilities to the outcome.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    truth : str
        The column of observed classes.
    estimate : str or list of str, optional
        The probability columns; all ``.pred_<class>`` by default. For two classes one is enough,
        and a column with another name is the probability of the event.
    event : optional
        The class of interest. By default 1, True or "yes" if that is a class, else the first.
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
    >>> tq.brier_class(pd.DataFrame({"y": [0, 1, 1], ".pred_1": [0.2, 0.7, 0.9]}), "y")
      .metric .estimator  .estimate
    0 brier_class     binary   0.046667
    """
    return evaluate([BRIER_CLASS], data, truth, estimate, event=event, weights=weights, by=by)


@MN_LOG_LOSS.behind
def mn_log_loss(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> Frame:
    """Mean negative log probability of the observed class, clipped at machine epsilon.

    The arguments and result are those of `brier_class`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> tq.mn_log_loss(pd.DataFrame({"y": [0, 1, 1], ".pred_1": [0.2, 0.7, 0.9]}), "y")
      .metric .estimator  .estimate
    0 mn_log_loss     binary   0.228393
    """
    return evaluate([MN_LOG_LOSS], data, truth, estimate, event=event, weights=weights, by=by)


@ROC_AUC.behind
def roc_auc(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> Frame:
    """Area under the ROC curve; for more than two classes, Hand and Till's mean over pairs.

    The arguments and result are those of `brier_class`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> tq.roc_auc(pd.DataFrame({"y": [0, 1, 1], ".pred_1": [0.2, 0.7, 0.9]}), "y")
      .metric .estimator  .estimate
    0 roc_auc     binary        1.0
    """
    return evaluate([ROC_AUC], data, truth, estimate, event=event, weights=weights, by=by)
