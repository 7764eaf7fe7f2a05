"""A column of categories, the same for every frame library and dtype."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from tidyuq._core.objects import Bools, Ints


def label_text(level: object) -> str:
    """How a level is spelt in column names. 1, 1.0 and "1" are one level."""
    if isinstance(level, float | Decimal):
        number = float(level)
        return str(int(level)) if number.is_integer() else str(number)
    # A polars date is a timestamp at midnight in pandas, and both must give the same text.
    return str(level).removesuffix(" 00:00:00") if isinstance(level, datetime) else str(level)


@dataclass(frozen=True, eq=False)
class Labels:
    """Positions into `levels`, with -1 for a missing value.

    Levels are in their declared order where the dtype declares one, and sorted otherwise.
    """

    codes: Ints
    levels: tuple[Any, ...]
    declared: bool = False
    ordered: bool = False

    @classmethod
    def constant(cls, level: object, n: int) -> Self:
        """One value, `n` times."""
        return cls(np.zeros(n, np.intp), (level,))

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        """Python values, with levels in order of appearance."""
        positions = {level: at for at, level in enumerate(dict.fromkeys(values))}
        return cls(np.array([positions[value] for value in values], np.intp), tuple(positions))

    @cached_property
    def names(self) -> list[str]:
        """The levels as text."""
        return [level if type(level) is str else label_text(level) for level in self.levels]

    @cached_property
    def spellings(self) -> frozenset[str]:
        """`names` as a set."""
        return frozenset(self.names)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Ints | Bools) -> Self:
        return self.with_codes(self.codes[rows])

    def with_codes(self, codes: Ints) -> Self:
        """Other rows with the same levels and dtype."""
        return replace(self, codes=codes)

    def counts(self) -> Ints:
        """The number of rows at each level."""
        return self._counts

    @cached_property
    def _counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def present(self) -> list[Any]:
        """The levels that some row has."""
        return list(compress(self.levels, self.counts().tolist()))

    def present_names(self) -> list[str]:
        """The levels that some row has, as text."""
        return list(compress(self.names, self.counts().tolist()))

    def recode(self, names: Sequence[str]) -> Ints:
        """Each row's position in `names`; -1 if it is missing or not among them."""
        positions = {name: at for at, name in enumerate(names)}
        lookup = np.array([positions.get(name, -1) for name in self.names] + [-1], np.intp)
        return np.take(lookup, self.codes)
