"""An order statistic of several sorted lists, each moved by a shift, for many sets of shifts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._kernels.segments import stable_order, starts_of
from tidyuq._objects import Floats, Ints

# A finer grid settles more answers by itself, until its table outgrows the cache.
_CELLS_PER_VALUE = 32
_MOST_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class SortedLists:
    """The lists end to end, and a grid on which their values are counted in advance."""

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
            low, high, shifts = (np.take(one, still, axis=1) for one in (low, high, shifts))
        return selected
