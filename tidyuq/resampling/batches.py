"""Splits that analyse few of the rows, such as windows, worked on in runs with just those rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, blocks
from tidyuq._core.objects import Floats, Ints
from tidyuq.resampling.split import Splits

# A run's splits share the cost of starting it, but each weighs the others' rows by zero. This many
# zeros cost about as much as a start.
_MOST_ZEROS = 2**17
_LENGTHS = (4, 16, 64, 256, 1024)
# Each run prepares its rows afresh, which repays only if it leaves most of the table out.
_LARGEST_SHARE = 1 / 4


@dataclass(frozen=True, eq=False)
class SplitBatches:
    """Consecutive splits, `length` at a time."""

    splits: Splits
    length: int

    @classmethod
    def if_quicker(cls, splits: Splits) -> Self | None:
        """The longest runs with few zero weights; None if one would analyse much of the table."""
        if splits.scheme.kind != "other":  # bootstraps and folds analyse most of the rows
            return None
        count = len(splits)
        from_the_middle = splits.numbers[np.abs(np.arange(count) - count // 2).argsort()]
        parts = [splits.scheme.analysis(from_the_middle[0])]
        best, n_rows = 1, len(parts[0])
        for length in (one for one in _LENGTHS if one <= count):
            parts += map(splits.scheme.analysis, from_the_middle[len(parts) : length])
            together = len(_union(parts)[0])
            cells = length * together
            if cells - sum(map(len, parts)) > _MOST_ZEROS or cells > BLOCK_CELLS:
                break
            best, n_rows = length, together
        return cls(splits, best) if n_rows <= _LARGEST_SHARE * len(splits.table) else None

    def __iter__(self) -> Iterator[tuple[Ints, Floats]]:
        """The rows that a run analyses, and how often each of its splits does (splits × rows)."""
        for run in blocks(len(self.splits), 1, self.length):
            yield from _weights(list(map(self.splits.scheme.analysis, self.splits.numbers[run])))


def _union(parts: Sequence[Ints]) -> tuple[Ints, Ints]:
    """The distinct rows, and the place among them of each of the parts' rows, end to end."""
    rows = np.concatenate(parts)
    first = rows.min()
    rows -= first
    is_used = np.zeros(rows.max() + 1, bool)
    is_used[rows] = True
    used = np.flatnonzero(is_used)
    places = np.empty(len(is_used), np.intp)
    places[used] = np.arange(len(used))
    return used + first, places.take(rows)


def _weights(parts: Sequence[Ints]) -> Iterator[tuple[Ints, Floats]]:
    rows, places = _union(parts)
    if len(parts) > 1 and len(parts) * len(rows) > BLOCK_CELLS:
        yield from _weights(parts[: len(parts) // 2])
        yield from _weights(parts[len(parts) // 2 :])
        return
    places += np.repeat(len(rows) * np.arange(len(parts)), list(map(len, parts)))
    weights = np.zeros((len(parts), len(rows)))
    np.add.at(weights.reshape(-1), places, 1.0)
    yield rows, weights
