"""Splits that analyse few of the rows, such as windows, worked on in runs with just those rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._kernels.segments import BLOCK_CELLS, blocks
from tidyuq._objects import Floats, Ints
from tidyuq.resampling.split import Splits

# Costs are counted in elementwise passes over one number. This is that of starting a run.
_START = 400_000


@dataclass(frozen=True, eq=False)
class Runs:
    """Consecutive splits, `length` at a time."""

    splits: Splits
    length: int

    @classmethod
    def if_quicker(cls, splits: Splits, width: int) -> Self | None:
        """The best runs for a design of `width` columns; None if all rows at once are as quick."""
        if splits.scheme.kind != "other":  # bootstraps and folds analyse most of the rows
            return None
        n, count = len(splits.table), len(splits)
        best, least = None, 0.8 * _cost(count, n, width)
        from_the_middle = splits.numbers[np.abs(np.arange(count) - count // 2).argsort()]
        parts: list[Ints] = []
        for length in (4**power for power in range(6) if 4**power <= count):
            parts += map(splits.scheme.analysis, from_the_middle[len(parts) : length])
            rows = len(_union(parts)[0])
            if (cost := _cost(length, rows, width)) < least:
                best, least = cls(splits, length), cost
            elif best is not None or rows > n / 2:
                break
        return best

    def __iter__(self) -> Iterator[tuple[Ints, Floats]]:
        """The rows that a run analyses, and how often each of its splits does (splits × rows)."""
        for run in blocks(len(self.splits), 1, self.length):
            yield from _weights(list(map(self.splits.scheme.analysis, self.splits.numbers[run])))


def _cost(fits: int, rows: int, width: int) -> float:
    """For each fit: its share of preparing the rows, and its own products with them."""
    return (_START + rows * width * (8 + width / 25)) / fits + rows * (3 + width**2 / 80)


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
