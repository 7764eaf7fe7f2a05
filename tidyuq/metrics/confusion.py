"""The counts of a confusion matrix, which every metric of predicted classes is made from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tidyuq._core.arrays import combine_codes
from tidyuq._core.checks import listing
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import Partition, Scorer, mean_of_defined, sums_by_code
from tidyuq.metrics.engine import ByClass, Metric
from tidyuq.predictions import Predictions


@dataclass(frozen=True, eq=False)
class Confusion:
    """By weight vector or part, and class: the weight that is right, observed and predicted."""

    right: Floats
    observed: Floats
    predicted: Floats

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
        truth, estimate = self.predictions.truth, self.predictions.estimates["class"]
        shape = len(parts), len(self.predictions.classes)
        offsets = parts.codes * shape[1]

        def count(codes: Ints, weights: Floats | None) -> Floats:
            sums = np.bincount(offsets + codes, weights, shape[0] * shape[1])
            return sums.astype(float, copy=False).reshape(shape)

        right = count(truth, (truth == estimate) * (1.0 if weights is None else weights))
        return self.formula(Confusion(right, count(truth, weights), count(estimate, weights)))

    @cached_property
    def _cells(self) -> tuple[Ints, Ints, Ints]:
        """Each row's cell, and each cell's classes. 1,000 classes have a million, mostly empty."""
        truth, estimate = self.predictions.truth, self.predictions.estimates["class"]
        cells, examples = combine_codes([truth, estimate])
        return cells, truth[examples], estimate[examples]


@dataclass(frozen=True)
class _ClassRate:
    """The event's rate; or, for more than two classes, the mean of those that have one."""

    rate: Callable[[Confusion], Floats]

    def __call__(self, predictions: Predictions) -> Scorer:
        classes = predictions.classes

        def score(counts: Confusion) -> Floats:
            rates = self.rate(counts)
            if len(classes) == 2:
                return rates[:, classes.event]
            return mean_of_defined(np.where(counts.in_use, rates, np.nan), axis=1)

        return OfCounts(predictions, score)

    def left_out(self, predictions: Predictions, parts: Partition) -> str | None:
        names = predictions.classes.names
        if len(names) == 2 or predictions.asks_for_event:
            return None

        def gaps(counts: Confusion) -> Bools:
            is_undefined = np.isnan(self.rate(counts))
            has_a_mean = (counts.in_use & ~is_undefined).any(axis=1, keepdims=True)
            return np.asarray((counts.in_use & is_undefined & has_a_mean).any(axis=0))

        is_left_out = OfCounts(predictions, gaps).in_parts(parts, predictions.weights)
        return listing(np.array(names)[is_left_out]) or None


def class_rate(name: str, rate: Callable[[Confusion], Floats], undefined_when: str) -> Metric:
    """The metric of a rate that each class has against the rest."""
    own = _ClassRate(rate)
    return Metric(
        name, "class", ByClass(own), "macro", True, undefined_when, own.left_out, scores_parts=True
    )
