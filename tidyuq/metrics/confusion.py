"""The counts of a confusion matrix, and scorers that are formulas of those counts."""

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
    sums_by_code,
    sums_of_others,
    weighted_counts,
)
from tidyuq.metrics.shares import Shares, Sizes
from tidyuq.predictions import Predictions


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


def shares_of_table(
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
class ClassRate:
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
            return shares_of_table(predictions, sizes, value, partial(self._formula, classes.event))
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
