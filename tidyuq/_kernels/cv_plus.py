"""The order statistics behind CV+ and jackknife+ (Barber, Candès, Ramdas and Tibshirani 2021).

The upper bound for a new row is the rank-th smallest of prediction[fold of i] + residual[i] over
the training rows i. The lower bound is the same with the predictions' sign turned.
"""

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

    def bounds(self, predictions: Floats, rank: int) -> tuple[Floats, Floats]:
        """Lower and upper bounds from each fold's predictions (folds × new rows)."""
        lower, upper = np.empty((2, predictions.shape[1]))
        few_folds = len(self.values) >= _ROWS_PER_FOLD_TO_COUNT * len(self.sizes)
        select = self._select_by_counting if few_folds else self._select_by_listing
        for rows in blocks(len(lower), len(self.sizes), 4 * CACHE_CELLS):
            upper[rows] = select(predictions[:, rows], rank)
            lower[rows] = -select(-predictions[:, rows], rank)
        return lower, upper

    @cached_property
    def _starts(self) -> Ints:
        return starts_of(self.sizes)

    def _select_by_listing(self, shifts: Floats, rank: int) -> Floats:
        selected = np.empty(shifts.shape[1])
        for rows in blocks(len(selected), len(self.values), 2 * CACHE_CELLS):
            listed = shifts[:, rows].T
            if (self.sizes != 1).any():
                listed = np.repeat(listed, self.sizes, axis=1)
            candidates = np.add(listed, self.values, order="C")
            candidates.partition(rank - 1, axis=1)
            selected[rows] = candidates[:, rank - 1]
        return selected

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
