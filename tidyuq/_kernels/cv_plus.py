"""The order statistics behind CV+ and jackknife+ (Barber, Candès, Ramdas and Tibshirani 2021).

The upper bound for a new row is the rank-th smallest of prediction[fold of i] + residual[i] over
the training rows i. The lower bound is the same with the predictions' sign turned.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tidyuq._kernels.segments import CACHE_CELLS, blocks
from tidyuq._kernels.sorted_lists import SortedLists
from tidyuq._objects import Floats, Ints

# Counting costs about as much per fold as listing this many candidates does.
_ROWS_PER_FOLD_TO_COUNT = 20


@dataclass(frozen=True, eq=False)
class FoldResiduals:
    """Absolute held-out residuals in ascending order, and the fold of each."""

    ascending: Floats
    folds: Ints
    n_folds: int

    @classmethod
    def of(cls, residuals: Floats, folds: Ints, n_folds: int) -> "FoldResiduals":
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
        margins = self.ascending[np.array(ranks, np.intp) - 1, None]
        return np.stack([predictions.min(axis=0) - margins, predictions.max(axis=0) + margins], 1)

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
            return np.asarray([[-1], [1]] * ascending[rank - 1 : rank] + predictions[0, rows])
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


def _alike(values: Floats) -> list[Ints]:
    """Positions in groups whose values are within a factor of two, the smallest values together."""
    exponents = np.frexp(np.maximum(values, np.median(values) / 2))[1]
    return [np.flatnonzero(exponents == one) for one in np.unique(exponents)]
