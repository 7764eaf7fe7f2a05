"""Metrics for predicted classes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tidyuq._core.objects import Bools, Floats
from tidyuq._core.summaries import (
    Scorer,
    ratio,
)
from tidyuq._frames import AnyFrame, Name, Names
from tidyuq.metrics.confusion import ClassRate, Confusion, OfCounts, shares_of_table
from tidyuq.metrics.engine import ByClass, Metric, evaluate
from tidyuq.metrics.means import Means
from tidyuq.metrics.shares import Shares, Sizes
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.source import Predicted


def _class_rate(name: str, own: ClassRate, undefined_when: str, least: float = 0) -> Metric:
    """The metric of a rate that each class has against the rest."""
    return Metric(
        name,
        "class",
        ByClass(own),
        "macro",
        depends_on_event=True,
        undefined_when=undefined_when,
        left_out=own.left_out,
        shares=own.shares,
        scores_parts=True,
        better="higher",
        limits=(least, 1),
    )


def _share_right(predictions: Predictions, sizes: Sizes, value: float) -> Shares:
    is_right = predictions.truth == predictions.estimates["class"]
    return Shares.of_rows([is_right], [np.ones_like(is_right)], predictions.row_weights, sizes)


def _accuracy(predictions: Predictions) -> Scorer:
    return Means.of(predictions.truth == predictions.estimates["class"])


def _decided_share(predictions: Predictions) -> Scorer:
    return Means.of(predictions.estimates["class"] >= 0)


def _sensitivity(counts: Confusion) -> Floats:
    return ratio(counts.right, counts.observed)


def _specificity(counts: Confusion) -> Floats:
    return 1 - ratio(counts.predicted - counts.right, counts.total - counts.observed)


def _precision(counts: Confusion) -> Floats:
    return ratio(counts.right, counts.predicted)


def _f_measure(counts: Confusion) -> Floats:
    return ratio(2 * counts.right, counts.observed + counts.predicted)


def _f_of_jaccard(share: Floats) -> Floats:
    """F1, from the share that is right of the rows that are events or are predicted to be."""
    return 2 * share / (1 + share)


def _events(occurs: Bools, predicted: Bools) -> Bools:
    return occurs


def _non_events(occurs: Bools, predicted: Bools) -> Bools:
    return ~occurs


def _flagged(occurs: Bools, predicted: Bools) -> Bools:
    return predicted


def _youden(counts: Confusion) -> Floats:
    return np.asarray(_sensitivity(counts) + _specificity(counts) - 1)


def _excess_agreement(counts: Confusion) -> Floats:
    """Agreement less its chance value, times the squared total."""
    excess = counts.right * counts.total - counts.observed * counts.predicted
    return np.asarray(excess.sum(axis=1))


def _unlike_pairs(first: Floats, second: Floats) -> Floats:
    """The weight of pairs, one from each set of class totals, whose classes differ."""
    return np.asarray(np.vecdot(first, second.sum(axis=1, keepdims=True) - second))


def _matthews(counts: Confusion) -> Floats:
    observed, predicted = (_unlike_pairs(one, one) for one in (counts.observed, counts.predicted))
    return ratio(_excess_agreement(counts), np.sqrt(observed * predicted))


def _kappa(counts: Confusion) -> Floats:
    return ratio(_excess_agreement(counts), _unlike_pairs(counts.observed, counts.predicted))


def _agreement(name: str, formula: Callable[[Confusion], Floats], undefined_when: str) -> Metric:
    """The metric of a formula that treats all classes alike."""
    prepare, shares = partial(OfCounts, formula=formula), partial(shares_of_table, formula=formula)
    return Metric(
        name,
        "class",
        prepare,
        undefined_when=undefined_when,
        shares=shares,
        scores_parts=True,
        better="higher",
        limits=(-1, 1),
    )


ACCURACY = Metric(
    "accuracy",
    "class",
    _accuracy,
    shares=_share_right,
    scores_parts=True,
    better="higher",
    limits=(0, 1),
)
REPORTABLE_RATE = Metric(
    "reportable_rate",
    "class",
    _decided_share,
    scores_parts=True,
    counts_abstentions=True,
    better="higher",
    limits=(0, 1),
)
SENS = _class_rate("sens", ClassRate(_sensitivity, _events), "the event never occurs")
SPEC = _class_rate("spec", ClassRate(_specificity, _non_events), "only the event occurs")
PRECISION = _class_rate(
    "precision",
    # A model must not raise its mean by never predicting a hard class.
    ClassRate(_precision, _flagged, otherwise=0),
    "the event is never predicted",
)
F_MEAS = _class_rate(
    "f_meas",
    ClassRate(_f_measure, np.logical_or, _f_of_jaccard),
    "the event neither occurs nor is predicted",
)
J_INDEX = _class_rate("j_index", ClassRate(_youden), "the event never or always occurs", least=-1)
MCC = _agreement("mcc", _matthews, "only one class occurs or is predicted")
KAP = _agreement("kap", _kappa, "all outcomes and predictions are one class")


@ACCURACY.behind
def accuracy(
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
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
    weights : optional
        A column of `sampling_weights` or `frequency_weights`. `importance_weights` are ignored.
    by : str or list of str, optional
        Columns to score apart, besides any ``.type``, ``.method`` and ``.level``.

    Returns
    -------
    DataFrame
        ``.metric``, ``.estimator``, ``.event`` if it matters, and ``.estimate``, for each group.
        Rows that ``.equivocal`` marks as undecided are not scored, and ``n_equivocal`` counts them.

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
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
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
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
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
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """The share of predicted events that are events.

    In a mean over classes, one that occurs and is never predicted counts as 0.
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
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """The F1 score: the harmonic mean of precision and sensitivity.

    It is 0 for a class that occurs and is never predicted, or the reverse, as in scikit-learn.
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
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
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


@MCC.behind
def mcc(
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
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
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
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
