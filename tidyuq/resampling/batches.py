"""Splits that analyse few of the rows, such as windows, fitted in batches on just those rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, blocks
from tidyuq._core.objects import Floats, Ints
from tidyuq.resampling.split import Splits

# The splits of a batch share the cost of preparing its rows, but each gives the others' rows a
# weight of zero. This many zeros cost about as much as preparing one more batch.
_MOST_ZEROS = 2**17
_LENGTHS = (4, 16, 64, 256, 1024)
# Preparing each batch's rows anew pays only if they are at most this share of the table.
_LARGEST_SHARE = 1 / 4


@dataclass(frozen=True, eq=False)
class SplitBatches:
    """Consecutive splits, `length` at a time."""

    splits: Splits
    length: int

    @classmethod
    def if_quicker(cls, splits: Splits) -> Self | None:
        """The longest batches with few zero weights; None if one analyses much of the table."""
        if splits.scheme.kind != "other":  # bootstraps and folds analyse most of the rows
            return None
        count = len(splits)
        from_the_middle = splits.numbers[np.abs(np.arange(count) - count // 2).argsort()]
        row_sets = [splits.scheme.analysis(from_the_middle[0])]
        best, n_rows = 1, len(row_sets[0])
        for length in (one for one in _LENGTHS if one <= count):
            row_sets += map(splits.scheme.analysis, from_the_middle[len(row_sets) : length])
            together = len(_union(row_sets)[0])
            cells = length * together
            if cells - sum(map(len, row_sets)) > _MOST_ZEROS or cells > BLOCK_CELLS:
                break
            best, n_rows = length, together
        return cls(splits, best) if n_rows <= _LARGEST_SHARE * len(splits.table) else None

    def __iter__(self) -> Iterator[tuple[Ints, Floats]]:
        """The rows that a batch analyses, and how often each of its splits does (splits × rows)."""
        for batch in blocks(len(self.splits), 1, self.length):
            yield from _weights(list(map(self.splits.scheme.analysis, self.splits.numbers[batch])))


def _union(row_sets: Sequence[Ints]) -> tuple[Ints, Ints]:
    """The distinct rows, and the position among them of every row of every set."""
    rows = np.concatenate(row_sets)
    first = rows.min()
    rows -= first
    is_used = np.zeros(rows.max() + 1, bool)
    is_used[rows] = True
    used = np.flatnonzero(is_used)
    places = np.empty(len(is_used), np.intp)
    places[used] = np.arange(len(used))
    return used + first, places.take(rows)


def _weights(row_sets: Sequence[Ints]) -> Iterator[tuple[Ints, Floats]]:
    """A batch's rows and weights, in several pieces if they would take too much memory."""
    rows, places = _union(row_sets)
    if len(row_sets) > 1 and len(row_sets) * len(rows) > BLOCK_CELLS:
        yield from _weights(row_sets[: len(row_sets) // 2])
        yield from _weights(row_sets[len(row_sets) // 2 :])
        return
    places += np.repeat(len(rows) * np.arange(len(row_sets)), list(map(len, row_sets)))
    weights = np.zeros((len(row_sets), len(rows)))
    np.add.at(weights.reshape(-1), places, 1.0)
    yield rows, weights
