"""The order statistics behind CV+ and jackknife+ (Barber, Candès, Ramdas and Tibshirani 2021).

The upper bound for a new row is the rank-th smallest of prediction[fold of i] + residual[i] over
the training rows i. The lower bound is the same with the predictions' sign turned.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks, stable_order, starts_of
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import Name
from tidyuq.intervals.score_quantiles import ConformalScores

# From this many candidate residuals per fold, `SortedLists` is faster than a partition of them all.
_ROWS_PER_FOLD_TO_COUNT = 20
# A finer grid settles more answers by itself, until its table outgrows the cache.
_CELLS_PER_VALUE = 32
_MOST_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class FoldResiduals:
    """Absolute held-out residuals in ascending order, and the fold of each."""

    ascending: Floats
    folds: Ints
    n_folds: int

    @classmethod
    def of(cls, residuals: Floats, folds: Ints, n_folds: int) -> FoldResiduals:
        order = np.argsort(residuals)
        return cls(residuals[order], folds[order], n_folds)

    def __len__(self) -> int:
        return len(self.ascending)

    def bounds(self, predictions: Floats, ranks: Sequence[int]) -> Floats:
        """The bounds (ranks × 2 × new rows) from each fold's predictions (folds × new rows)."""
        bounds = np.empty((len(ranks), 2, predictions.shape[1]))
        disagreement = predictions.max(axis=0) - predictions.min(axis=0)
        # Rows on which the folds agree need the least work, so they are kept apart from the rest.
        for rows in _alike(disagreement):
            reach = disagreement[rows].max()
            for at, rank in enumerate(ranks):
                bounds[at][:, rows] = self._bounds_within(predictions, rows, rank, reach)
        # Below the middle rank, folds that disagree can make the bounds cross. All hold one point.
        middle = len(self) // 2 + 1
        for at in np.flatnonzero(np.less(ranks, middle)).tolist():
            point = self.bounds(predictions, [middle])[0].mean(axis=0)
            bounds[at] = np.minimum(bounds[at, 0], point), np.maximum(bounds[at, 1], point)
        return bounds

    def minmax_bounds(self, predictions: Floats, ranks: Sequence[int]) -> Floats:
        """As `bounds`, from the extreme predictions and one quantile of the residuals."""
        return _around_extremes(predictions, self.ascending[np.array(ranks, np.intp) - 1, None])

    def _bounds_within(self, predictions: Floats, rows: Ints, rank: int, reach: float) -> Floats:
        """Bounds for rows whose predictions differ by at most `reach`.

        A residual further than that from the rank-th keeps to its own side of the answer, so only
        those in between are candidates.
        """
        ascending, folds = self.ascending, self.folds
        first = ascending.searchsorted(ascending[rank - 1] - reach, "left")
        last = ascending.searchsorted(ascending[rank - 1] + reach, "right")
        residuals, folds, place = ascending[first:last], folds[first:last], rank - 1 - first
        bounds = np.empty((2, len(rows)))
        if reach == 0:
            return np.stack([predictions[0, rows] + sign * ascending[rank - 1] for sign in (-1, 1)])
        if len(residuals) >= _ROWS_PER_FOLD_TO_COUNT * self.n_folds:
            candidates = SortedLists.of(residuals, folds, self.n_folds, reach)
            for part in blocks(len(rows), self.n_folds, CACHE_CELLS):
                shifts = predictions.take(rows[part], axis=1)
                bounds[0, part] = -candidates.select(-shifts, place + 1)
                bounds[1, part] = candidates.select(shifts, place + 1)
            return bounds
        involved, fold_of_candidate = np.unique(folds, return_inverse=True)
        for part in blocks(len(rows), len(residuals), 2 * CACHE_CELLS):
            shifts = predictions[np.ix_(involved, rows[part])].T.take(fold_of_candidate, axis=1)
            below, above = residuals - shifts, np.add(shifts, residuals, out=shifts)
            below.partition(place, axis=1)
            above.partition(place, axis=1)
            bounds[0, part], bounds[1, part] = -below[:, place], above[:, place]
        return bounds


@dataclass(frozen=True, eq=False)
class WeightedResiduals:
    """Residuals of rows with sampling weights, which replace ranks by shares of the total weight.

    This is the weighted jackknife+ of Prinster, Liu and Saria (2022). Its methods take the share
    that each level needs for each new row (levels × new rows), and give what `FoldResiduals` do.
    """

    column: Name
    scores: ConformalScores
    folds: Ints

    @classmethod
    def of(
        cls, column: Name, residuals: Floats, folds: Ints, weights: Floats, repeats: int
    ) -> Self:
        order, counts = np.argsort(residuals), np.full(len(residuals), 1 / repeats)
        scores = ConformalScores.of(residuals, counts, weights)
        return cls(column, scores, folds[order])

    def bounds(self, predictions: Floats, needed: Floats) -> Floats:
        shares = self.scores.shares
        middle = np.full(needed.shape[1], shares.sum() / 2 * (1 + 1e-12))
        needed, ends = np.vstack([needed, middle]), np.empty((len(needed) + 1, 2, len(middle)))
        for rows in blocks(len(middle), len(shares), 2 * CACHE_CELLS):
            shifts = predictions[:, rows].T.take(self.folds, axis=1)
            each = np.arange(len(shifts))
            for side, sign in enumerate((-1, 1)):
                sums = sign * shifts + self.scores.ascending
                order = np.argsort(sums, axis=1)
                places = (np.cumsum(shares[order], axis=1) < needed[:, rows, None]).sum(axis=2)
                found = sums[each, order[each, np.minimum(places, len(shares) - 1)]]
                ends[:, side, rows] = sign * np.where(places < len(shares), found, np.inf)
        # Below the middle, folds that disagree can make the bounds cross. All hold one point.
        point = ends[-1].mean(axis=0)
        return np.stack([np.minimum(ends[:-1, 0], point), np.maximum(ends[:-1, 1], point)], axis=1)

    def minmax_bounds(self, predictions: Floats, needed: Floats) -> Floats:
        return _around_extremes(predictions, self.scores.reaching(needed))


def _around_extremes(predictions: Floats, quantiles: Floats) -> Floats:
    lowest, highest = predictions.min(axis=0), predictions.max(axis=0)
    return np.stack([lowest - quantiles, highest + quantiles], axis=1)


def _alike(values: Floats) -> list[Ints]:
    """Positions in groups whose values are within a factor of two, the smallest values together."""
    exponents = np.frexp(np.maximum(values, np.median(values) / 2))[1]
    return [np.flatnonzero(exponents == one) for one in np.unique(exponents)]


@dataclass(frozen=True, eq=False)
class SortedLists:
    """Each fold's sorted residuals end to end, with their cumulative counts on a grid."""

    values: Floats
    sizes: Ints
    step: float
    cells: Ints
    """The cell of each value, in ascending order over all the lists."""
    counts: Ints
    """How many of each list's values lie in the cells before each cell (lists × cells)."""

    @classmethod
    def of(cls, ascending: Floats, owners: Ints, n_lists: int, reach: float) -> Self:
        """For shifts that differ by at most `reach`, and values that span at most twice that."""
        per_reach = max(min(_CELLS_PER_VALUE * len(ascending), _MOST_CELLS // n_lists) // 8, 1)
        step, padding = reach / per_reach, per_reach + 3
        cells = ((ascending - ascending[0]) / step).astype(np.intp) + padding
        # The search may look one power of two above a cell, and one reach below it.
        counts = np.zeros((n_lists, cells[-1] + 2 * padding), np.int32)
        np.add.at(counts, (owners, cells + 1), 1)
        np.cumsum(counts, axis=1, out=counts)
        return cls(ascending[stable_order(owners, n_lists)], counts[:, -1], step, cells, counts)

    def select(self, shifts: Floats, rank: int) -> Floats:
        """For each column of shifts (lists × columns), the rank-th smallest shifted value.

        With values and shifts rounded down to the grid, bisection finds the cell of the rank-th
        sum. Rounding lowers a sum by under two cells, so only that cell and its neighbours remain.
        """
        moves = ((shifts - shifts.min(axis=0)) / self.step).astype(np.intp)
        table = self.counts.ravel()
        places = np.arange(0, table.size, self.counts.shape[1])[:, None] - moves
        places += self.cells[rank - 1]
        for bit in reversed(range(int(moves.max()).bit_length())):
            below = table[1 << bit :].take(places).sum(axis=0, dtype=np.int32)
            places += (below < rank) << bit
        return self._select_within(shifts, rank, table.take(places - 1), table[2:].take(places))

    def _select_within(self, shifts: Floats, rank: int, low: Ints, high: Ints) -> Floats:
        """Quickselect, given each list's window [low, high) of values that may be the answer.

        A pivot is interpolated in the widest window, and binary search counts what lies below it.
        """
        starts = starts_of(self.sizes)
        lists = np.split(self.values, starts[1:])
        selected = np.empty(shifts.shape[1])
        open_columns = np.arange(len(selected))
        while len(open_columns):
            each, widths = np.arange(len(open_columns)), high - low
            widest = widths.argmax(axis=0)
            share = (rank - 0.5 - low.sum(axis=0)) / widths.sum(axis=0)
            place = low[widest, each] + (share * widths[widest, each]).astype(np.int32)
            pivot = shifts[widest, each] + self.values[starts[widest] + place]
            selected[open_columns] = pivot

            below = low.copy()
            widths[widest, each] = 0
            for at, values in enumerate(lists):
                unsure = np.flatnonzero(widths[at])
                below[at, unsure] = values.searchsorted(pivot[unsure] - shifts[at, unsure])
            np.clip(below, low, high, out=below)
            below[widest, each] = place
            excess = below.sum(axis=0) - (rank - 1)

            np.copyto(high, below, where=excess > 0)
            below[widest, each] += 1
            np.copyto(low, below, where=excess < 0)
            still = np.flatnonzero(excess)
            open_columns = open_columns[still]
            low, high = low.take(still, axis=1), high.take(still, axis=1)
            shifts = shifts.take(still, axis=1)
        return selected


@dataclass(frozen=True, eq=False)
class OutOfBag:
    """Which fits left out which rows (fits × rows). Every row is left out by some fit."""

    left_out: Bools
    by_median: bool

    def own(self, rows: Ints, predictions: Floats) -> Floats:
        """Each row's centre, from a list of held-out predictions and the rows that they are of."""
        if not self.by_median:
            return np.asarray(np.bincount(rows, predictions) / self._counts)
        ordered = predictions[np.lexsort((predictions, rows))]
        starts = starts_of(self._counts)
        low, high = starts + (self._counts - 1) // 2, starts + self._counts // 2
        return np.asarray((ordered[low] + ordered[high]) / 2)

    def new(self, predictions: Floats) -> Floats:
        """The centres (rows × new rows), from every fit's predictions (fits × new rows)."""
        if not self.by_median:
            return np.asarray(self._shares.T @ predictions)
        order = np.argsort(predictions, axis=0)
        # Walk up each new row's predictions, and count the steps before each middle is reached.
        shape, small = (predictions.shape[1], len(self._counts)), np.min_scalar_type(len(order))
        seen, steps = np.zeros(shape, small), np.zeros((2, *shape), small)
        middles = np.array([(self._counts - 1) // 2, self._counts // 2], small)[:, None]
        for fits in order:
            seen += self.left_out[fits].view(np.uint8)
            steps += (seen <= middles).view(np.uint8)
        ascending = np.take_along_axis(predictions, order, axis=0)
        low, high = (np.take_along_axis(ascending, one.T, axis=0) for one in steps)
        return np.asarray((low + high) / 2)

    @cached_property
    def _counts(self) -> Ints:
        return np.asarray(self.left_out.sum(axis=0))

    @cached_property
    def _shares(self) -> Floats:
        return np.asarray(self.left_out / self._counts)
