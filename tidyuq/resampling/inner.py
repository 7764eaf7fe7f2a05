"""Dividing the rows of one fit again, with their groups, copies and order in time kept together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from tidyuq._core.checks import counted
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Table, repeated_rows
from tidyuq.resampling.scheme import Scheme, copy_numbers
from tidyuq.resampling.schemes.manual import Listed
from tidyuq.resampling.split import Splits

FOLDS = 10
# The earliest times are never assessed, since a fit on next to nothing would mislead.
_WARM_UP_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class InnerUnits:
    """For some rows, the units that must not be divided: groups, times, or a row with its copies.

    Results are positions among these rows.
    """

    codes: Ints
    """Each row's unit, from 0. Times are numbered in order."""
    in_time: bool = False
    are_groups: bool = False

    @classmethod
    def of(cls, table: Table | None, rows: Ints, scheme: Scheme | None = None) -> Self:
        """For rows of a table, which may repeat, under the scheme that splits that table."""
        copies = None if table is None else repeated_rows(table)
        if scheme is not None and scheme.respects_time:
            times = rows if scheme.times is None else scheme.times[rows]
            return cls(_renumbered(times), in_time=True)
        if scheme is not None and scheme.clusters is not None:
            are_copies = copies is not None and np.array_equal(copies, scheme.clusters)
            return cls(_renumbered(scheme.clusters[rows]), are_groups=not are_copies)
        return cls(_renumbered(rows if copies is None else copies[rows]))

    def __len__(self) -> int:
        return len(self._examples)

    def take(self, entries: Ints) -> Self:
        """The units of some of the rows."""
        return replace(self, codes=_renumbered(self.codes[entries]))

    def parts(self, shares: Sequence[float], seed: int, strata: Ints | None = None) -> list[Ints]:
        """The rows in parts of these relative sizes, none empty. With time, earlier ones first."""
        self._require(len(shares))
        steps = np.arange(len(shares) + 1)
        edges = np.rint(np.cumsum([0, *shares]) / np.sum(shares) * len(self)).astype(np.intp)
        edges = np.maximum.accumulate(np.clip(edges - steps, 0, len(self) - len(shares))) + steps
        places = self._places(seed, strata)
        return [np.flatnonzero((low <= places) & (places < high)) for low, high in pairwise(edges)]

    def folds(self, seed: int, strata: Ints | None = None) -> list[tuple[Ints, Ints]]:
        """Up to ten pairs of analysis and assessment rows. With time, expanding windows."""
        self._require(2)
        places = self._places(seed, strata)
        first = max(int(len(self) * _WARM_UP_SHARE), 1) if self.in_time else 0
        count = min(FOLDS, len(self) - first)
        pairs: list[tuple[Ints, Ints]] = []
        for low, high in pairwise(first + np.arange(count + 1) * (len(self) - first) // count):
            is_assessed = (low <= places) & (places < high)
            is_analysed = places < low if self.in_time else ~is_assessed
            pairs.append((np.flatnonzero(is_analysed), np.flatnonzero(is_assessed)))
        return pairs

    def splits(self, table: Table, rows: Ints, seed: int, strata: Ints | None = None) -> Splits:
        """`folds` as splits of the table that has these `rows`. Each assesses one copy of a row."""
        pairs = tuple(
            (rows[inside], np.unique(rows[outside])) for inside, outside in self.folds(seed, strata)
        )
        units = np.full(len(table), len(self))
        units[rows] = self.codes
        has_clusters = not self.in_time and len(self) < len(np.unique(rows))
        scheme = Listed(
            title="Inner windows" if self.in_time else "Inner folds",
            kind="other" if self.in_time else "folds",
            n_rows=len(table),
            n_splits=len(pairs),
            prefix="Fold",
            seed=seed,
            unit="clusters" if has_clusters else "rows",
            clusters=units if has_clusters else None,
            marks_clusters=False,
            time_order=np.argsort(units, kind="stable") if self.in_time else None,
            times=units if self.in_time else None,
            pairs=pairs,
            layers=None,
        )
        return Splits.of(table, scheme)

    @cached_property
    def _examples(self) -> Ints:
        return np.unique(self.codes, return_index=True)[1]

    def _places(self, seed: int, strata: Ints | None) -> Ints:
        """Each row's unit's place in an order of which any run is a stratified random sample."""
        if self.in_time:
            return self.codes
        shuffled = generator(seed, Purpose.METHOD).permutation(len(self))
        if strata is not None and not self.are_groups:
            own = strata[self._examples][shuffled]
            shares = (copy_numbers(own) + 0.5) / np.bincount(own)[own]
            shuffled = shuffled[np.argsort(shares, kind="stable")]
        return np.argsort(shuffled)[self.codes]

    def _require(self, count: int) -> None:
        if len(self) < count:
            noun = "time" if self.in_time else "group" if self.are_groups else "distinct row"
            raise TidyuqError(
                f"This fit holds out some of its rows, for which it needs at least "
                f"{counted(count, noun)}, but it has {len(self)}. Give it more."
            )


def _renumbered(codes: Ints) -> Ints:
    return np.unique(codes, return_inverse=True)[1]
