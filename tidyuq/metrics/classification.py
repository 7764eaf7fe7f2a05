"""Metrics for predicted classes."""

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._core.summaries import Scorer, ratio
from tidyuq._frames import AnyFrame, Frame, Name, Names
from tidyuq.metrics.confusion import Confusion, OfCounts, class_rate
from tidyuq.metrics.engine import Metric, evaluate
from tidyuq.metrics.means import Means
from tidyuq.predictions import Predictions


def _accuracy(predictions: Predictions) -> Scorer:
    truth, guess = predictions.truth, predictions.estimates["class"]
    return Means(len(truth), lambda rows: [truth[rows] == guess[rows]])


def _sensitivity(counts: Confusion) -> Floats:
    return ratio(counts.right, counts.observed)


def _specificity(counts: Confusion) -> Floats:
    return 1 - ratio(counts.predicted - counts.right, counts.total - counts.observed)


def _precision(counts: Confusion) -> Floats:
    return ratio(counts.right, counts.predicted)


def _f_measure(counts: Confusion) -> Floats:
    defined = (counts.observed > 0) & (counts.predicted > 0)
    return ratio(2 * counts.right, defined * (counts.observed + counts.predicted))


def _youden(counts: Confusion) -> Floats:
    return np.asarray(_sensitivity(counts) + _specificity(counts) - 1)


ACCURACY = Metric("accuracy", "class", _accuracy, scores_parts=True)
SENS = class_rate("sens", _sensitivity, "the event never occurs")
SPEC = class_rate("spec", _specificity, "only the event occurs")
PRECISION = class_rate("precision", _precision, "the event is never predicted")
F_MEAS = class_rate("f_meas", _f_measure, "the event never occurs or is never predicted")
J_INDEX = class_rate("j_index", _youden, "the event never or always occurs")


@ACCURACY.behind
def accuracy(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """The share of predicted classes that are right.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    truth : str
        The column of observed classes.
    estimate : str, optional
        The column of predicted classes; ``.pred_class`` by default.
    event : optional
        Which of two classes is of interest. By default 1, True or "yes", else the first. With more
        classes, rates such as `sens` are the plain mean over the classes (``macro``),
        unless `event` names one to score against the rest.
    weights : str, optional
        A column of frequency weights.
    by : str or list of str, optional
        Columns to score apart, besides any ``.type``, ``.method`` and ``.level``.

    Returns
    -------
    DataFrame
        ``.metric``, ``.estimator``, ``.event`` if it matters, and ``.estimate``, for each group.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 1, 1, 1], ".pred_class": [0, 1, 1, 1, 1]})
    >>> tq.accuracy(rows, "y")
       .metric .estimator  .estimate
    0 accuracy     binary        0.8
    """
    return evaluate([ACCURACY], data, truth, estimate, event=event, weights=weights, by=by)


@SENS.behind
def sens(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Sensitivity, or recall: the share of events that are predicted as events.

    The arguments and result are those of `accuracy`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 1, 1, 1], ".pred_class": [0, 1, 1, 1, 1]})
    >>> tq.sens(rows, "y")
      .metric .estimator .event  .estimate
    0    sens     binary      1        1.0
    """
    return evaluate([SENS], data, truth, estimate, event=event, weights=weights, by=by)


@SPEC.behind
def spec(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Specificity: the share of non-events that are predicted as non-events.

    The arguments and result are those of `accuracy`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 1, 1, 1], ".pred_class": [0, 1, 1, 1, 1]})
    >>> tq.spec(rows, "y")
      .metric .estimator .event  .estimate
    0    spec     binary      1        0.5
    """
    return evaluate([SPEC], data, truth, estimate, event=event, weights=weights, by=by)


@PRECISION.behind
def precision(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """The share of predicted events that are events.

    The arguments and result are those of `accuracy`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 1, 1, 1], ".pred_class": [0, 1, 1, 1, 1]})
    >>> tq.precision(rows, "y")
        .metric .estimator .event  .estimate
    0 precision     binary      1       0.75
    """
    return evaluate([PRECISION], data, truth, estimate, event=event, weights=weights, by=by)


@F_MEAS.behind
def f_meas(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """The F1 score: the harmonic mean of precision and sensitivity.

    The arguments and result are those of `accuracy`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 1, 1, 1], ".pred_class": [0, 1, 1, 1, 1]})
    >>> tq.f_meas(rows, "y")
      .metric .estimator .event  .estimate
    0  f_meas     binary      1   0.857143
    """
    return evaluate([F_MEAS], data, truth, estimate, event=event, weights=weights, by=by)


@J_INDEX.behind
def j_index(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Youden's J: sensitivity plus specificity, minus 1.

    The arguments and result are those of `accuracy`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 1, 1, 1], ".pred_class": [0, 1, 1, 1, 1]})
    >>> tq.j_index(rows, "y")
      .metric .estimator .event  .estimate
    0 j_index     binary      1        0.5
    """
    return evaluate([J_INDEX], data, truth, estimate, event=event, weights=weights, by=by)


def _excess_agreement(counts: Confusion) -> Floats:
    """Agreement less its chance value, times the squared total."""
    return np.asarray(
        (counts.right * counts.total - counts.observed * counts.predicted).sum(axis=1)
    )


def _unlike_pairs(first: Floats, second: Floats) -> Floats:
    """The weight of pairs, one from each set of class totals, whose classes differ."""
    return np.asarray(np.vecdot(first, second.sum(axis=1, keepdims=True) - second))


def _matthews(predictions: Predictions) -> Scorer:
    def score(counts: Confusion) -> Floats:
        observed, predicted = (
            _unlike_pairs(one, one) for one in (counts.observed, counts.predicted)
        )
        return ratio(_excess_agreement(counts), np.sqrt(observed * predicted))

    return OfCounts(predictions, score)


def _kappa(predictions: Predictions) -> Scorer:
    def score(counts: Confusion) -> Floats:
        return ratio(_excess_agreement(counts), _unlike_pairs(counts.observed, counts.predicted))

    return OfCounts(predictions, score)


MCC = Metric(
    "mcc",
    "class",
    _matthews,
    undefined_when="only one class occurs or is predicted",
    scores_parts=True,
)
KAP = Metric(
    "kap",
    "class",
    _kappa,
    undefined_when="all outcomes and predictions are one class",
    scores_parts=True,
)


@MCC.behind
def mcc(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Matthews' correlation of predicted and observed classes.

    The arguments and result are those of `accuracy`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 1, 1, 1], ".pred_class": [0, 1, 1, 1, 1]})
    >>> tq.mcc(rows, "y")
      .metric .estimator  .estimate
    0     mcc     binary   0.612372
    """
    return evaluate([MCC], data, truth, estimate, event=event, weights=weights, by=by)


@KAP.behind
def kap(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Cohen's kappa: the share of the errors expected by chance that are avoided.

    The arguments and result are those of `accuracy`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 1, 1, 1], ".pred_class": [0, 1, 1, 1, 1]})
    >>> tq.kap(rows, "y")
      .metric .estimator  .estimate
    0     kap     binary   0.545455
    """
    return evaluate([KAP], data, truth, estimate, event=event, weights=weights, by=by)
