"""Areas under ROC and precision-recall curves: one sort, then a running sum per weight vector."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks, run_starts, run_sums
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import Scorer, ratio

# NumPy lets other threads run during the running sum of a vector, but not of a matrix.
_LONG = 2000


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
        keys = -scores
        events, others = np.flatnonzero(is_event), np.flatnonzero(is_other)
        (events, event_keys), (others, other_keys) = (
            _sorted(one, keys) for one in (events, others)
        )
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


def area_under_roc(scores: Floats, is_event: Bools, is_other: Bools) -> Scorer:
    """The chance that an event outscores another row, ties counting half."""

    def area(runs: Floats, above: Floats, down_to: Floats, others: Floats) -> Floats:
        beaten = _dots(runs, above)
        if down_to is not above:
            beaten = (beaten + _dots(runs, down_to)) / 2
        return 1 - ratio(beaten, runs.sum(axis=1) * others)

    return _Ranking.of(scores, is_event, is_other).scorer(area)


def area_under_precision_recall(scores: Floats, is_event: Bools) -> Scorer:
    """The trapezoid rule, on a curve that starts from a precision of 1, as yardstick's does."""

    def area(runs: Floats, above: Floats, down_to: Floats, others: Floats) -> Floats:
        found = np.cumsum(runs, axis=1)
        heights = _precision(found - runs, above) + _precision(found, down_to)
        return ratio(_dots(runs, heights) / 2, runs.sum(axis=1))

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
