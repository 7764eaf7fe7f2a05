"""For each training row, the centre of the predictions of the fits that left it out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidyuq._kernels.segments import starts_of
from tidyuq._objects import Bools, Floats, Ints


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
