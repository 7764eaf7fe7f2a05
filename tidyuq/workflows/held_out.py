"""The predictions of every split's assessment rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidyuq._objects import Bools, Ints
from tidyuq.predictions import Predictions
from tidyuq.resampling.split import Splits


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The entries of all splits end to end. An entry is one split's prediction of one row."""

    predictions: Predictions
    sizes: Ints
    """How many entries each split has."""

    @property
    def rows(self) -> Ints:
        """Each entry's row of the data."""
        return self.predictions.positions

    @cached_property
    def owners(self) -> Ints:
        """The position of each entry's split."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def entries(self, position: int) -> slice:
        """The entries of one split."""
        return slice(self._ends[position], self._ends[position + 1])

    def take(self, positions: Ints) -> "HeldOut":
        """The entries of some of the splits."""
        parts = [np.arange(self._ends[at], self._ends[at + 1]) for at in positions]
        kept = np.concatenate([np.empty(0, np.intp), *parts])
        return HeldOut(self.predictions.take(kept), self.sizes[positions])

    def emptied(self, skipped: Bools) -> "HeldOut":
        """With no entries for the splits that are skipped."""
        if not skipped.any():
            return self
        kept = np.flatnonzero(~skipped[self.owners])
        return HeldOut(self.predictions.take(kept), self.sizes * ~skipped)

    @cached_property
    def _ends(self) -> Ints:
        return np.concatenate([[0], np.cumsum(self.sizes)])


def assessment_rows(splits: Splits, failed: Bools) -> tuple[Ints, Ints]:
    """The assessment rows end to end, and how many each split has. One that failed has none."""
    sizes = np.zeros(len(splits), np.intp)
    rows, sizes[~failed] = splits.scheme.assessments(splits.numbers[~failed])
    return rows, sizes
