"""The order statistics behind CV+ and jackknife+ (Barber, Candès, Ramdas and Tibshirani 2021).

The upper bound for a new row is the rank-th smallest of prediction[fold of i] + residual[i] over
the training rows i. The lower bound is the same with the predictions' sign turned.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks, rows_by_code, stable_order, starts_of
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq.intervals.score_quantiles import ConformalScores, for_rows

# From this many candidate residuals per fold, `SortedLists` is faster than a partition of them all.
_ROWS_PER_FOLD_TO_COUNT = 20
# A finer grid settles more answers by itself, until its table outgrows the cache.
_CELLS_PER_VALUE = 32
_MOST_CELLS = 2**19


def plus_bounds(
    scores: ConformalScores, predictions: Floats, needed: Floats, signs: Sequence[int]
) -> Floats:
    """The bounds (signs × new rows) from each fold's predictions (folds × new rows).

    A sign is -1 for a lower bound and 1 for an upper one. `needed` is a rank or, where the scores
    have masses, a share for each new row (the weighted jackknife+; Prinster, Liu and Saria 2022).
    """
    if scores.folds is None:
        return minmax_bounds(scores, predictions, needed, signs)
    if scores.masses is not None:
        return _weighted_bounds(scores, predictions, needed, signs)
    bounds = np.empty((len(signs), predictions.shape[1]))
    disagreement = predictions.max(axis=0) - predictions.min(axis=0)
    # Rows on which the folds agree need the least work, so they are kept apart from the rest.
    for rows in _alike(disagreement):
        near = _Candidates.of(scores, int(needed), float(disagreement[rows].max()))
        bounds[:, rows] = near.bounds(predictions, rows, signs)
    return bounds


def minmax_bounds(
    scores: ConformalScores, predictions: Floats, needed: Floats, signs: Sequence[int]
) -> Floats:
    """As `plus_bounds`, from the extreme predictions and one quantile of the scores."""
    margin = scores.reaching(needed)
    extremes = {-1: predictions.min, 1: predictions.max}
    return np.array([extremes[sign](axis=0) + sign * margin for sign in signs])


def share_below(
    scores: ConformalScores, limits: Floats, side: Literal["left", "right"] = "left"
) -> Floats:
    """How much of the scores lies below their own fold's limit (folds × anything).

    On the "right" side, those that equal it count too.
    """
    total, shares = np.zeros(limits.shape[1:]), scores.shares
    for own, limit in zip(rows_by_code(scores.fold_codes, len(limits)), limits, strict=True):
        reached = np.append(0, np.cumsum(shares[own]))
        total += reached[scores.ascending[own].searchsorted(limit, side)]
    return total


@dataclass(frozen=True, eq=False)
class _Candidates:
    """The residuals that may give the bound, where predictions differ by at most `reach`.

    One further than that from the rank-th keeps to its own side of the answer.
    """

    residuals: Floats
    folds: Ints
    place: int
    """Of the rank-th among them."""
    reach: float

    @classmethod
    def of(cls, scores: ConformalScores, rank: int, reach: float) -> Self:
        ascending = scores.ascending
        first = ascending.searchsorted(ascending[rank - 1] - reach, "left")
        near = slice(first, ascending.searchsorted(ascending[rank - 1] + reach, "right"))
        return cls(ascending[near], scores.fold_codes[near], rank - 1 - int(first), reach)

    def bounds(self, predictions: Floats, rows: Ints, signs: Sequence[int]) -> Floats:
        residuals, place, n_folds = self.residuals, self.place, len(predictions)
        if self.reach == 0:
            return np.stack([predictions[0, rows] + sign * residuals[place] for sign in signs])
        bounds = np.empty((len(signs), len(rows)))
        if len(residuals) >= _ROWS_PER_FOLD_TO_COUNT * n_folds:
            lists = SortedLists.of(residuals, self.folds, n_folds, self.reach)
            for part in blocks(len(rows), n_folds, CACHE_CELLS):
                shifts = predictions.take(rows[part], axis=1)
                bounds[:, part] = [sign * lists.select(sign * shifts, place + 1) for sign in signs]
            return bounds
        involved, fold_of_candidate = np.unique(self.folds, return_inverse=True)
        for part in blocks(len(rows), len(residuals), 2 * CACHE_CELLS):
            shifts = predictions[np.ix_(involved, rows[part])].T.take(fold_of_candidate, axis=1)
            for at, sign in enumerate(signs):
                sums = residuals + shifts if sign > 0 else residuals - shifts
                sums.partition(place, axis=1)
                bounds[at, part] = sign * sums[:, place]
        return bounds


def _weighted_bounds(
    scores: ConformalScores, predictions: Floats, needed: Floats, signs: Sequence[int]
) -> Floats:
    shares, bounds = scores.shares, np.empty((len(signs), predictions.shape[1]))
    for rows in blocks(predictions.shape[1], len(shares), 2 * CACHE_CELLS):
        shifts = predictions[:, rows].T.take(scores.fold_codes, axis=1)
        each, enough = np.arange(len(shifts)), for_rows(needed, rows)[..., None]
        for at, sign in enumerate(signs):
            sums = sign * shifts + scores.ascending
            order = np.argsort(sums, axis=1)
            places = (np.cumsum(shares[order], axis=1) < enough).sum(axis=1)
            bounds[at, rows] = sign * sums[each, order[each, np.minimum(places, len(shares) - 1)]]
    return bounds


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
