"""Metrics for predicted classes, and the counts of the confusion matrix that they are made from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from tidyuq._core.arrays import combine_codes
from tidyuq._core.checks import listing
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import (
    Partition,
    Scorer,
    mean_of_defined,
    ratio,
    sums_by_code,
    sums_of_others,
    weighted_counts,
)
from tidyuq._frames import AnyFrame, Name, Names
from tidyuq.metrics.engine import ByClass, Metric, evaluate
from tidyuq.metrics.means import Means
from tidyuq.metrics.shares import Shares, Sizes
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.source import Predicted


@dataclass(frozen=True, eq=False)
class Confusion:
    """By weight vector or part, and class: the weight that is right, observed and predicted."""

    right: Floats
    observed: Floats
    predicted: Floats

    @classmethod
    def in_parts(cls, predictions: Predictions, parts: Partition, weights: Floats | None) -> Self:
        truth, estimate = predictions.truth, predictions.estimates["class"]
        n_classes = len(predictions.classes)
        offsets = parts.codes * n_classes

        def count(codes: Ints, weights: Floats | None) -> Floats:
            sums = weighted_counts(offsets + codes, weights, len(parts) * n_classes)
            return sums.reshape(-1, n_classes)

        right = count(truth, (truth == estimate) * (1.0 if weights is None else weights))
        return cls(right, count(truth, weights), count(estimate, weights))

    @property
    def total(self) -> Floats:
        return np.asarray(self.observed.sum(axis=1, keepdims=True))

    @property
    def in_use(self) -> Bools:
        return np.asarray(self.observed + self.predicted > 0)


@dataclass(frozen=True, eq=False)
class OfCounts:
    """A scorer that is a formula of the counts."""

    predictions: Predictions
    formula: Callable[[Confusion], Floats]

    def __call__(self, weights: Floats) -> Floats:
        cells, observed, predicted = self._cells
        sums = sums_by_code(cells, len(observed), weights)
        count = partial(sums_by_code, count=len(self.predictions.classes))
        right = count(observed, weights=sums * (observed == predicted))
        return self.formula(
            Confusion(right, count(observed, weights=sums), count(predicted, weights=sums))
        )

    def in_parts(self, parts: Partition, weights: Floats | None) -> Floats:
        """The score of each part."""
        return self.formula(Confusion.in_parts(self.predictions, parts, weights))

    def without_parts(self, parts: Partition, weights: Floats) -> Floats:
        """The score without each part."""
        own = Confusion.in_parts(self.predictions, parts, weights)
        return self.formula(
            Confusion(*map(sums_of_others, (own.right, own.observed, own.predicted)))
        )

    @cached_property
    def _cells(self) -> tuple[Ints, Ints, Ints]:
        """Each row's cell, and each cell's classes. 1,000 classes have a million, mostly empty."""
        truth, estimate = self.predictions.truth, self.predictions.estimates["class"]
        cells, examples = combine_codes([truth, estimate])
        return cells, truth[examples], estimate[examples]


def _shares_of_table(
    predictions: Predictions, sizes: Sizes, value: float, formula: Callable[[Confusion], Floats]
) -> Shares:
    """A confusion matrix as each class's sensitivity, and the prevalence of all but the largest."""
    truth, estimate = predictions.truth, predictions.estimates["class"]
    count = len(predictions.classes)
    cells = weighted_counts(truth * count + estimate, predictions.weights, count**2)
    table = cells.reshape(count, count)
    totals, others = table.sum(axis=1), 1 - np.eye(count)
    present = np.flatnonzero(totals)
    smaller = present[present != totals.argmax()]
    prevalences = totals[smaller] / totals.sum()
    # A class's errors go where they went; or, if it has none, where the other rows are.
    errors = table * others
    for fallback in (others * totals, others):
        errors = np.where(errors.any(axis=1, keepdims=True), errors, fallback)
    errors /= errors.sum(axis=1, keepdims=True)

    def combine(shares: Floats) -> Floats:
        found, moved = np.split(shares, [len(present)], axis=1)
        observed, right = np.tile(totals, (len(shares), 1)), np.zeros((len(shares), count))
        observed[:, smaller] *= moved / (1 - moved) * (1 - prevalences) / prevalences
        right[:, present] = observed[:, present] * found
        return formula(Confusion(right, observed, right + (observed - right) @ errors))

    estimates = np.r_[table.diagonal()[present] / totals[present], prevalences]
    of_all = sizes(np.zeros_like(truth), 1).repeat(len(smaller))
    return Shares("Newcombe", estimates, np.r_[sizes(truth, count)[present], of_all], combine)


@dataclass(frozen=True)
class _ClassRate:
    """The event's rate; or, for more than two classes, the mean of those that have one."""

    rate: Callable[[Confusion], Floats]
    among: Callable[[Bools, Bools], Bools] | None = None
    """If the event's rate comes from the share that is right among some rows: those rows, given
    where the event occurs and where it is predicted."""
    of_share: Callable[[Floats], Floats] = np.asarray
    otherwise: float = np.nan
    """What a class that has no rate counts as in the mean."""

    def __call__(self, predictions: Predictions) -> Scorer:
        return OfCounts(predictions, partial(self._formula, predictions.classes.event))

    def shares(self, predictions: Predictions, sizes: Sizes, value: float) -> Shares:
        classes, estimate = predictions.classes, predictions.estimates["class"]
        if self.among is None:
            return _shares_of_table(
                predictions, sizes, value, partial(self._formula, classes.event)
            )
        truth, weights = predictions.truth, predictions.row_weights
        counts = Confusion.in_parts(predictions, Partition.whole(len(truth)), weights)
        in_mean = ~np.isnan(self._rates(counts)[0])
        events = [classes.event] if len(classes) == 2 else np.flatnonzero(in_mean).tolist()
        pairs = [(truth == event, estimate == event) for event in events]
        are_right = [occurs == predicted for occurs, predicted in pairs]
        subsets = [self.among(*pair) for pair in pairs]
        return Shares.of_rows(are_right, subsets, weights, sizes, self.of_share)

    def _formula(self, event: int, counts: Confusion) -> Floats:
        if counts.right.shape[1] == 2:
            return self.rate(counts)[:, event]
        return mean_of_defined(self._rates(counts), axis=1)

    def _rates(self, counts: Confusion) -> Floats:
        """What each class counts as in the mean; NaN if it is left out."""
        rates = self.rate(counts)
        return np.where(counts.in_use, np.where(np.isnan(rates), self.otherwise, rates), np.nan)

    def left_out(self, predictions: Predictions, parts: Partition) -> str | None:
        names = predictions.classes.names
        if len(names) == 2 or predictions.asks_for_event or not np.isnan(self.otherwise):
            return None
        counts = Confusion.in_parts(predictions, parts, predictions.weights)
        is_undefined = np.isnan(self.rate(counts))
        has_a_mean = (counts.in_use & ~is_undefined).any(axis=1, keepdims=True)
        is_left_out = (counts.in_use & is_undefined & has_a_mean).any(axis=0)
        return listing(np.array(names)[is_left_out]) or None


def _class_rate(name: str, own: _ClassRate, undefined_when: str, least: float = 0) -> Metric:
    """The metric of a rate that each class has against the rest."""
    return Metric(
        name,
        "class",
        ByClass(own),
        "macro",
        True,
        undefined_when,
        own.left_out,
        own.shares,
        scores_parts=True,
        better="higher",
        limits=(least, 1),
    )


def _share_right(predictions: Predictions, sizes: Sizes, value: float) -> Shares:
    is_right = predictions.truth == predictions.estimates["class"]
    return Shares.of_rows([is_right], [np.ones_like(is_right)], predictions.row_weights, sizes)


def _accuracy(predictions: Predictions) -> Scorer:
    truth, guess = predictions.truth, predictions.estimates["class"]
    return Means(len(truth), lambda rows: [truth[rows] == guess[rows]])


def _decided_share(predictions: Predictions) -> Scorer:
    guess = predictions.estimates["class"]
    return Means(len(guess), lambda rows: [guess[rows] >= 0])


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
    prepare, shares = partial(OfCounts, formula=formula), partial(_shares_of_table, formula=formula)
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
SENS = _class_rate("sens", _ClassRate(_sensitivity, _events), "the event never occurs")
SPEC = _class_rate("spec", _ClassRate(_specificity, _non_events), "only the event occurs")
PRECISION = _class_rate(
    "precision",
    # A model must not raise its mean by never predicting a hard class.
    _ClassRate(_precision, _flagged, otherwise=0),
    "the event is never predicted",
)
F_MEAS = _class_rate(
    "f_meas",
    _ClassRate(_f_measure, np.logical_or, _f_of_jaccard),
    "the event neither occurs nor is predicted",
)
J_INDEX = _class_rate("j_index", _ClassRate(_youden), "the event never or always occurs", least=-1)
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
