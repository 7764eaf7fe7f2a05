"""The order statistics behind CV+ and jackknife+ (Barber, Candès, Ramdas and Tibshirani 2021).

The upper bound for a new row is the rank-th smallest of prediction[fold of i] + residual[i] over
the training rows i. The lower bound is the same with the predictions' sign turned.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidyuq._kernels.segments import CACHE_CELLS, blocks, starts_of
from tidyuq._objects import Floats, Ints

# Counting costs about as much per fold as listing this many candidates does.
_ROWS_PER_FOLD_TO_COUNT = 150


@dataclass(frozen=True, eq=False)
class FoldResiduals:
    """Absolute held-out residuals, sorted within each fold."""

    values: Floats
    sizes: Ints

    @classmethod
    def of(cls, residuals: Floats, folds: Ints, n_folds: int) -> "FoldResiduals":
        order = np.lexsort((residuals, folds))
        return cls(residuals[order], np.bincount(folds, minlength=n_folds))

    def bounds(self, predictions: Floats, ranks: Sequence[int]) -> Floats:
        """The bounds (ranks × 2 × new rows) from each fold's predictions (folds × new rows)."""
        bounds = np.empty((len(ranks), 2, predictions.shape[1]))
        disagreement = predictions.max(axis=0) - predictions.min(axis=0)
        # Rows on which the folds agree need the least work, so they are kept apart from the rest.
        for rows in _alike(disagreement):
            reach = disagreement[rows].max()
            for at, rank in enumerate(ranks):
                bounds[at][:, rows] = self._bounds_within(predictions, rows, rank, reach)
        return bounds

    def minmax_bounds(self, predictions: Floats, ranks: Sequence[int]) -> Floats:
        """As `bounds`, from the extreme predictions and one quantile of the residuals."""
        margins = self._merged[0][np.array(ranks, np.intp) - 1, None]
        return np.stack([predictions.min(axis=0) - margins, predictions.max(axis=0) + margins], 1)

    @cached_property
    def _starts(self) -> Ints:
        return starts_of(self.sizes)

    @cached_property
    def _merged(self) -> tuple[Floats, Ints]:
        """All residuals in ascending order, and the fold of each."""
        order = np.argsort(self.values)
        return self.values[order], np.repeat(np.arange(len(self.sizes)), self.sizes)[order]

    def _bounds_within(self, predictions: Floats, rows: Ints, rank: int, reach: float) -> Floats:
        """Bounds for rows whose predictions differ by at most `reach`.

        A residual further than that from the rank-th keeps to its own side of the answer, so only
        those in between are candidates.
        """
        ascending, folds = self._merged
        first = ascending.searchsorted(ascending[rank - 1] - reach, "left")
        last = ascending.searchsorted(ascending[rank - 1] + reach, "right")
        residuals, folds, place = ascending[first:last], folds[first:last], rank - 1 - first
        bounds = np.empty((2, len(rows)))
        if len(residuals) >= _ROWS_PER_FOLD_TO_COUNT * len(self.sizes):
            candidates = self.of(residuals, folds, len(self.sizes))
            for part in blocks(len(rows), len(self.sizes), 4 * CACHE_CELLS):
                shifts = predictions.take(rows[part], axis=1)
                bounds[0, part] = -candidates._select_by_counting(-shifts, place + 1)
                bounds[1, part] = candidates._select_by_counting(shifts, place + 1)
            return bounds
        involved, fold_of_candidate = np.unique(folds, return_inverse=True)
        for part in blocks(len(rows), len(residuals), 2 * CACHE_CELLS):
            shifts = predictions[np.ix_(involved, rows[part])].T.take(fold_of_candidate, axis=1)
            below, above = residuals - shifts, np.add(shifts, residuals, out=shifts)
            below.partition(place, axis=1)
            above.partition(place, axis=1)
            bounds[0, part], bounds[1, part] = -below[:, place], above[:, place]
        return bounds

    def _select_by_counting(self, shifts: Floats, rank: int) -> Floats:
        """Quickselect over sorted lists, for all new rows at once.

        Each fold keeps the window [low, high) of its residuals that may still be the answer. A
        pivot is interpolated in the widest window, and binary search counts what lies below it.
        """
        folds = np.split(self.values, self._starts[1:])
        selected = np.empty(shifts.shape[1])
        open_rows = np.arange(len(selected))
        low = np.zeros(shifts.shape, np.int32)
        high = low + self.sizes.astype(np.int32)[:, None]
        while len(open_rows):
            each = np.arange(len(open_rows))
            widths = high - low
            fold = widths.argmax(axis=0)
            share = (rank - 0.5 - low.sum(axis=0)) / widths.sum(axis=0)
            place = low[fold, each] + (share * widths[fold, each]).astype(np.int32)
            pivot = shifts[fold, each] + self.values[self._starts[fold] + place]

            below = np.empty_like(low)
            for at, (residuals, gaps) in enumerate(zip(folds, pivot - shifts, strict=True)):
                below[at] = residuals.searchsorted(gaps)
            np.clip(below, low, high, out=below)
            below[fold, each] = place
            excess = below.sum(axis=0) - (rank - 1)

            np.copyto(high, below, where=excess > 0)
            below[fold, each] += 1
            np.copyto(low, below, where=excess < 0)
            selected[open_rows] = pivot
            still = np.flatnonzero(excess)
            open_rows = open_rows[still]
            low, high, shifts = (np.take(one, still, axis=1) for one in (low, high, shifts))
        return selected


def _alike(values: Floats) -> list[Ints]:
    """Positions in groups whose values are within a factor of two, the smallest values together."""
    exponents = np.frexp(np.maximum(values, np.median(values) / 2))[1]
    return [np.flatnonzero(exponents == one) for one in np.unique(exponents)]
