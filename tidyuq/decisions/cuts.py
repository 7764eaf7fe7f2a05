"""The confusion matrix of two classes at many thresholds, from one sort."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from tidyuq._core.arrays import blocks
from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq.metrics.engine import Metric
from tidyuq.metrics.means import Means
from tidyuq.metrics.reliability import slack
from tidyuq.predictions import Classes, Predictions

EXPECTED_COST = "expected_cost"
_CELLS = ("tp", "fn", "fp", "tn")


@dataclass(frozen=True, eq=False)
class Cuts:
    """For each threshold, the weight in each cell if the event is predicted from there up."""

    classes: Classes
    thresholds: Floats
    tp: Floats
    fn: Floats
    fp: Floats
    tn: Floats

    @classmethod
    def of(cls, rows: Predictions, thresholds: Floats) -> Self:
        """From complete rows and ascending thresholds."""
        scores, is_event = event_probabilities(rows), rows.is_event
        reach = thresholds - slack(thresholds, rows.estimates["prob"])
        cells: list[Floats] = []
        for side in (is_event, ~is_event):
            weights = None if rows.weights is None else rows.weights[side]
            cells += weight_on_each_side(scores[side], weights, reach)
        return cls(rows.classes, thresholds, *cells)

    def score(self, metric: Metric) -> Floats:
        """A metric of predicted classes at each threshold."""
        # A threshold is a weight vector on four rows, one for each cell.
        codes = np.array([self.classes.event, 1 - self.classes.event])
        rows = Predictions(self.classes, np.repeat(codes, 2), {"class": np.tile(codes, 2)})
        scorer, cells = metric.prepare(rows), (self.tp, self.fn, self.fp, self.tn)
        pieces = blocks(len(self.thresholds), 16 * len(cells))
        return np.concatenate([scorer(np.transpose([one[at] for one in cells])) for at in pieces])


def weight_on_each_side(values: Floats, weights: Floats | None, cuts: Floats) -> list[Floats]:
    """The weight of the values from each cut up, and of those below it."""
    if weights is None:
        below = np.sort(values).searchsorted(cuts).astype(float)
        return [len(values) - below, below]
    order = np.argsort(values)
    places, weights = values[order].searchsorted(cuts), weights[order]
    # Each side is summed from its own end, since a difference would lose small weights.
    return [np.r_[np.cumsum(weights[::-1])[::-1], 0][places], np.r_[0, np.cumsum(weights)][places]]


def event_probabilities(rows: Predictions) -> Floats:
    """What a threshold is set on."""
    classes = rows.classes
    if len(classes) != 2:
        raise TidyuqError(
            f"A threshold needs two classes, but there are {listing(classes.names)}. Recode the "
            "outcome as one class against the rest, or give it to a table or plot as `event`."
        )
    return rows.probabilities[:, classes.event]


def best_threshold(rows: Predictions, metric: Metric) -> float:
    """The threshold with the best value on complete rows, half way between two probabilities."""
    refuse_other_metrics([metric], "metric")
    distinct = np.unique(event_probabilities(rows))
    cuts = Cuts.of(rows, np.r_[0, (distinct[1:] + distinct[:-1]) / 2, (distinct[-1] + 1) / 2])
    values = cuts.score(metric)
    if np.isnan(values).all():
        raise TidyuqError(
            f"No threshold gives a value of {metric.name}, which is undefined when "
            f"{metric.undefined_when}. Use rows that have both classes."
        )
    return float(cuts.thresholds[np.argmin(metric.as_loss(values))])


def refuse_other_metrics(metrics: list[Metric], argument: str) -> None:
    """Raise unless all the metrics are of predicted classes."""
    if others := [one.name for one in metrics if one.reads != "class"]:
        raise TidyuqError(
            f"`{argument}` has {listing(others)}, which cannot score the classes that a threshold "
            "gives. Use metrics of predicted classes, such as `tq.sens` and `tq.precision`."
        )


def cost_metric(costs: object) -> Metric:
    """The mean cost of a row."""
    given = costs if isinstance(costs, Mapping) else {}
    finite = all(isinstance(one, Real) and np.isfinite(float(one)) for one in given.values())
    if not finite or not {"fn", "fp"} <= set(given) <= set(_CELLS):
        raise TidyuqError(
            '`costs` must give numbers for "fn" (a missed event) and "fp" (a false alarm), and '
            f'may add "tp" and "tn", but is {show(costs)}. For example: {{"fn": 5, "fp": 1}}.'
        )
    prices = tuple(float(given.get(cell, 0)) for cell in _CELLS)
    tp, fn, fp, tn = prices
    if fn <= tp and fp <= tn:
        raise TidyuqError(
            f"`costs` makes no error dearer than the right answer: {show(costs)}. If these are "
            "gains, change their signs."
        )
    return Metric(EXPECTED_COST, "class", _MeanCost(prices), better="lower")


@dataclass(frozen=True)
class _MeanCost:
    """Equal prices make equal metrics, which several workflows then report once."""

    prices: tuple[float, ...]

    def __call__(self, rows: Predictions) -> Means:
        cells = 2 * ~rows.is_event + (rows.estimates["class"] != rows.classes.event)
        return Means.of(np.take(self.prices, cells))
