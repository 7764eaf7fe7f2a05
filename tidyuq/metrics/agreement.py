"""Agreement of predicted and observed classes, beyond what chance would give."""

import numpy as np

from tidyuq._frames import Frame, Name, Names
from tidyuq._kernels.scoring import Scorer, ratio
from tidyuq._objects import Floats
from tidyuq.metrics.confusion import Confusion, OfCounts
from tidyuq.metrics.engine import Metric, evaluate
from tidyuq.predictions import Predictions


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
) -> Frame:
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
) -> Frame:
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
