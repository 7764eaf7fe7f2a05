"""Metrics for predicted probabilities.

An area under a curve takes one sort, and then a running sum for each weight vector.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Self

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks, run_starts, run_sums
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import Scorer, mean_score, ratio
from tidyuq._frames import AnyFrame, Name, Names
from tidyuq.metrics.engine import ByClass, Metric, evaluate
from tidyuq.metrics.means import Means
from tidyuq.metrics.shares import Shares, Sizes
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.columns import ProbabilityColumns
from tidyuq.predictions.source import Predicted

# NumPy lets other threads run during the running sum of a vector, but not of a matrix.
_LONG = 2000
_EPSILON = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class _Ranking:
    """Events and other rows, each from the highest score down. Tied events form a run."""

    events: Ints
    others: Ints
    starts: Ints
    above: Ints
    """For each run, how many other rows score higher."""
    down_to: Ints | None
    """For each run, how many score at least as high; None where that is always the same."""

    @classmethod
    def of(cls, scores: Floats, is_event: Bools, is_other: Bools) -> Self:
        events, event_keys = _sorted(np.flatnonzero(is_event), -scores)
        others, other_keys = _sorted(np.flatnonzero(is_other), -scores)
        starts = run_starts(event_keys)[: len(events)]
        run_keys = event_keys.take(starts)
        above = np.searchsorted(other_keys, run_keys, "left")
        has_ties = len(others) and (other_keys.take(above, mode="clip") == run_keys).any()
        down_to = np.searchsorted(other_keys, run_keys, "right") if has_ties else None
        return cls(events, others, starts, above, down_to)

    def scorer(self, area: Callable[[Floats, Floats, Floats, Floats], Floats]) -> Scorer:
        """`area` gets the weight of each run, of the others above it and down to it, and of all."""

        def score(weights: Floats) -> Floats:
            values = np.empty(len(weights))
            for block in blocks(len(weights), weights.shape[1], CACHE_CELLS):
                values[block] = area(*self._totals(weights[block]))
            return values

        return score

    def _totals(self, weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        running = np.empty((len(weights), len(self.others) + 1))
        running[:, 0] = 0
        others = _gather(weights, self.others)
        if len(self.others) < _LONG:
            np.cumsum(others, axis=1, out=running[:, 1:])
        else:
            for own, sums in zip(others, running, strict=True):
                np.cumsum(own, out=sums[1:])
        above = _gather(running, self.above)
        down_to = above if self.down_to is None else _gather(running, self.down_to)
        runs = run_sums(_gather(weights, self.events).astype(float, copy=False), self.starts)
        return runs, above, down_to, running[:, -1]


def _area_under_roc(scores: Floats, is_event: Bools, is_other: Bools) -> Scorer:
    """The chance that an event outscores another row, ties counting half."""

    def area(runs: Floats, above: Floats, down_to: Floats, others: Floats) -> Floats:
        beaten = _dots(runs, above)
        if down_to is not above:
            beaten = (beaten + _dots(runs, down_to)) / 2
        return 1 - ratio(beaten, runs.sum(axis=1) * others)

    return _Ranking.of(scores, is_event, is_other).scorer(area)


def _area_under_pr(scores: Floats, is_event: Bools) -> Scorer:
    """The mean precision at the events. A straight line between points would be too high."""

    def area(runs: Floats, above: Floats, down_to: Floats, others: Floats) -> Floats:
        return ratio(_dots(runs, _precision(np.cumsum(runs, axis=1), down_to)), runs.sum(axis=1))

    return _Ranking.of(scores, is_event, ~is_event).scorer(area)


def _sorted(rows: Ints, keys: Floats) -> tuple[Ints, Floats]:
    """The rows in the order of their keys, with those keys."""
    own = keys.take(rows)
    order = np.argsort(own)
    return rows.take(order), own.take(order)


def _dots(first: Floats, second: Floats) -> Floats:
    """Row by row. `np.vecdot` would start BLAS threads inside the callers' own."""
    return np.asarray(np.einsum("bi,bi->b", first, second))


def _precision(events: Floats, others: Floats) -> Floats:
    flagged = events + others
    return np.asarray(np.divide(events, flagged, out=np.ones(flagged.shape), where=flagged > 0))


def _gather(values: Floats, columns: Ints) -> Floats:
    # The positions are all in range, and "clip" skips the slower check of that.
    return values.take(columns, axis=1, mode="clip")


def _brier(predictions: Predictions) -> Scorer:
    truth, given = predictions.truth, predictions.estimates["prob"]
    codes = predictions.classes.events
    first, *others = (np.square(given[:, code] - (truth == code)) for code in codes)
    # Of two classes, each has half of the distance.
    return Means.of(sum(others, first) / 2 if others else first)


def _log_loss(predictions: Predictions) -> Scorer:
    truth, given = predictions.truth, predictions.estimates["prob"]
    event = predictions.classes.event
    # As in yardstick, so that the event's column alone gives the same value as both.
    if given.shape[1] == 2 and _was_given(predictions, event):
        of_truth = np.abs((truth != event) - given[:, event])
    else:
        of_truth = np.take_along_axis(given, truth[:, None], axis=1)[:, 0]
    return Means.of(-np.log(np.clip(of_truth, _EPSILON, 1 - _EPSILON)))


def _roc_auc(predictions: Predictions) -> Scorer:
    truth, classes = predictions.truth, predictions.classes

    def area(event: int, other: int) -> Scorer:
        return _area_under_roc(_ranking_scores(predictions, event), truth == event, truth == other)

    if len(classes) == 2:
        return area(classes.event, 1 - classes.event)
    # Hand and Till (2001): the mean over the pairs of classes that are present, each both ways.
    return mean_score([area(*pair) for pair in permutations(range(len(classes)), 2)])


def _pr_auc(predictions: Predictions) -> Scorer:
    truth, events = predictions.truth, predictions.classes.events
    return mean_score(
        [_area_under_pr(_ranking_scores(predictions, one), truth == one) for one in events]
    )


def _share_of_pairs(predictions: Predictions, sizes: Sizes, value: float) -> Shares:
    """Method 5 of Newcombe (2006), "Confidence intervals for an effect size measure based on the
    Mann-Whitney statistic. Part 2". With more classes, its terms are those of a mean over pairs."""
    counts = sizes(predictions.truth, len(predictions.classes))
    inverses = 1 / counts[counts > 0]
    n_pairs = len(inverses) * (len(inverses) - 1) / 2
    by_row = 2 * inverses.sum() / len(inverses) ** 2
    by_pair = (inverses.sum() ** 2 - inverses @ inverses) / 2 / n_pairs**2

    def worth(area: Floats) -> Floats:
        shared = (1 - area) / (2 - area) + area / (1 + area)
        return np.asarray(inverses.max() / (shared * by_row + (1 - shared) * by_pair))

    return Shares(
        "Newcombe",
        np.array([value]),
        1 / inverses.max(keepdims=True),
        worth=worth,
        is_binomial=False,
    )


def _share_of_events(predictions: Predictions, sizes: Sizes, value: float) -> Shares:
    """A proportion of the events (Boyd, Eng and Page 2013), or the mean of one for each class."""
    counts = sizes(predictions.truth, len(predictions.classes))[list(predictions.classes.events)]
    inverses = 1 / counts[counts > 0]
    return Shares("Wilson", np.array([value]), len(inverses) ** 2 / inverses.sum(keepdims=True))


def share_of_errors(
    predictions: Predictions, sizes: Sizes, value: float, *, cost: float = 1.0
) -> Shares | None:
    """Where all probabilities are 0 or 1, a loss is the error rate times the `cost` of an error."""
    given = predictions.estimates["prob"]
    if ((given > 0) & (given < 1)).any():
        return None
    is_wrong, weights = given.argmax(axis=1) != predictions.truth, predictions.row_weights
    return Shares.of_rows(
        [is_wrong], [np.ones_like(is_wrong)], weights, sizes, lambda rate: cost * rate
    )


def _ranking_scores(predictions: Predictions, code: int) -> Floats:
    """Scores in the order of a class's probability. 1 - p would tie all p below 1e-16."""
    if "prob" not in predictions.estimates:
        scores = predictions.estimates["score"]
        if scores.ndim == 2:
            return scores[:, code]
        return scores if code == predictions.classes.event else -scores
    probabilities = predictions.estimates["prob"]
    return probabilities[:, code] if _was_given(predictions, code) else -probabilities[:, 1 - code]


def _was_given(predictions: Predictions, code: int) -> bool:
    """Whether a class has a probability of its own, and not just 1 minus the other's."""
    found = predictions.columns
    if not isinstance(found, ProbabilityColumns):
        return True
    return predictions.classes.names[code] in found.by_class


BRIER_CLASS = Metric(
    "brier_class",
    "prob",
    _brier,
    shares=share_of_errors,
    scores_parts=True,
    better="lower",
    limits=(0, 1),
)
MN_LOG_LOSS = Metric(
    "mn_log_loss",
    "prob",
    _log_loss,
    shares=partial(share_of_errors, cost=-np.log(_EPSILON)),
    scores_parts=True,
    better="lower",
    limits=(0, np.inf),
)
ROC_AUC = Metric(
    "roc_auc",
    "prob",
    ByClass(_roc_auc),
    "hand_till",
    undefined_when="only one class occurs",
    shares=_share_of_pairs,
    needs_order_only=True,
    better="higher",
    limits=(0, 1),
)
PR_AUC = Metric(
    "pr_auc",
    "prob",
    ByClass(_pr_auc),
    "macro",
    depends_on_event=True,
    undefined_when="the event never occurs",
    shares=_share_of_events,
    needs_order_only=True,
    better="higher",
    limits=(0, 1),
)


@BRIER_CLASS.behind
def brier_class(
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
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
    >>> tq.brier_class(pd.DataFrame({"y": [0, 1, 1], ".pred_1": [0.2, 0.7, 0.9]}), "y")
      .metric .estimator  .estimate
    0 brier_class     binary   0.046667
    """
    return evaluate([BRIER_CLASS], data, truth, estimate, event=event, weights=weights, by=by)


@MN_LOG_LOSS.behind
def mn_log_loss(
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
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
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Area under the ROC curve; for more than two classes, Hand and Till's mean over pairs.

    The arguments and result are those of `brier_class`. Here and in `pr_auc`, `estimate` may also
    be any score that rises with the chance of the event, such as ``.score``.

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
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Area under the precision-recall curve, as scikit-learn's average precision.

    yardstick's trapezoids give a constant prediction over 0.5, however rare the event is.
    With more than two classes it is the mean over those that occur, each against the rest.
    The arguments and result are those of `brier_class`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.2, 0.4, 0.6, 0.8]})
    >>> tq.pr_auc(rows, "y")
      .metric .estimator .event  .estimate
    0  pr_auc     binary      1   0.833333
    """
    return evaluate([PR_AUC], data, truth, estimate, event=event, weights=weights, by=by)
