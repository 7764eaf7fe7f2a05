"""Metrics for predicted probabilities."""

from itertools import permutations

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._core.summaries import Scorer, mean_score
from tidyuq._frames import AnyFrame, Frame, Name, Names
from tidyuq.metrics.engine import ByClass, Metric, evaluate
from tidyuq.metrics.means import Means
from tidyuq.metrics.ranking import area_under_precision_recall, area_under_roc
from tidyuq.predictions import Predictions
from tidyuq.predictions.columns import ProbabilityColumns


def _brier(predictions: Predictions) -> Scorer:
    truth, given = predictions.truth, predictions.estimates["prob"]
    codes = predictions.classes.events

    def squares(rows: slice) -> list[Floats]:
        first, *others = (np.square(given[rows, code] - (truth[rows] == code)) for code in codes)
        # Of two classes, each has half of the distance.
        return [sum(others, first) / 2 if others else first]

    return Means(len(truth), squares)


def _log_loss(predictions: Predictions) -> Scorer:
    truth, given = predictions.truth, predictions.estimates["prob"]
    event, epsilon = predictions.classes.event, np.finfo(float).eps
    # As in yardstick, so that the event's column alone gives the same value as both.
    by_event = given.shape[1] == 2 and _was_given(predictions, event)

    def losses(rows: slice) -> list[Floats]:
        if by_event:
            of_truth = np.abs((truth[rows] != event) - given[rows, event])
        else:
            of_truth = np.take_along_axis(given[rows], truth[rows, None], axis=1)[:, 0]
        return [-np.log(np.clip(of_truth, epsilon, 1 - epsilon))]

    return Means(len(truth), losses)


def _roc_auc(predictions: Predictions) -> Scorer:
    truth, classes = predictions.truth, predictions.classes

    def area(event: int, other: int) -> Scorer:
        return area_under_roc(_ranking_scores(predictions, event), truth == event, truth == other)

    if len(classes) == 2:
        return area(classes.event, 1 - classes.event)
    # Hand and Till (2001): the mean over the pairs of classes that are present, each both ways.
    return mean_score([area(*pair) for pair in permutations(range(len(classes)), 2)])


def _pr_auc(predictions: Predictions) -> Scorer:
    return mean_score(
        [
            area_under_precision_recall(
                _ranking_scores(predictions, code), predictions.truth == code
            )
            for code in predictions.classes.events
        ]
    )


def _ranking_scores(predictions: Predictions, code: int) -> Floats:
    """Scores in the order of a class's probability. 1 - p would tie all p below 1e-16."""
    probabilities = predictions.estimates["prob"]
    return probabilities[:, code] if _was_given(predictions, code) else -probabilities[:, 1 - code]


def _was_given(predictions: Predictions, code: int) -> bool:
    """Whether a class has a probability of its own, and not just 1 minus the other's."""
    found = predictions.columns
    if not isinstance(found, ProbabilityColumns):
        return True
    return predictions.classes.names[code] in found.by_class


BRIER_CLASS = Metric("brier_class", "prob", _brier, scores_parts=True)
MN_LOG_LOSS = Metric("mn_log_loss", "prob", _log_loss, scores_parts=True)
ROC_AUC = Metric(
    "roc_auc", "prob", ByClass(_roc_auc), "hand_till", undefined_when="only one class occurs"
)
PR_AUC = Metric("pr_auc", "prob", ByClass(_pr_auc), "macro", True, "the event never occurs")


@BRIER_CLASS.behind
def brier_class(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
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
        Of more than two classes, `roc_auc`, `pr_auc`, `ece`, `cal_slope` and `cal_intercept` then
        score it against the rest.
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
) -> AnyFrame:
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
) -> AnyFrame:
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


@PR_AUC.behind
def pr_auc(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Area under the precision-recall curve, by the trapezoid rule.

    With more than two classes it is the mean over those that occur, each against the rest.
    The arguments and result are those of `brier_class`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.2, 0.4, 0.6, 0.8]})
    >>> tq.pr_auc(rows, "y")
      .metric .estimator .event  .estimate
    0  pr_auc     binary      1   0.791667
    """
    return evaluate([PR_AUC], data, truth, estimate, event=event, weights=weights, by=by)
