"""Rows divided into parts, such as groups or assessment sets, that are summed all at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from tidyuq._kernels.scoring import ratio
from tidyuq._kernels.segments import rows_by_code, spans_of, starts_of
from tidyuq._objects import Bools, Floats, Ints

_LONG_RUN = 5000


@dataclass(frozen=True, eq=False)
class Partition:
    """Each row is in one part. A part may be empty."""

    sizes: Ints
    scattered: Ints | None = None
    """Each row's part; None where the parts are runs, end to end."""

    @classmethod
    def whole(cls, n_rows: int) -> Self:
        return cls(np.array([n_rows]))

    @classmethod
    def by(cls, codes: Ints, count: int) -> Self:
        if count == 1:
            return cls.whole(len(codes))
        return cls(np.bincount(codes, minlength=count), codes)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def suits_a_loop(self) -> bool:
        """Whether the parts can be read in place, and each has the rows to repay a call."""
        return self.scattered is None and (len(self) == 1 or self.sizes.mean() > _LONG_RUN)

    @cached_property
    def codes(self) -> Ints:
        """Each row's part."""
        if self.scattered is not None:
            return self.scattered
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def rows(self) -> Sequence[Ints | slice]:
        """Each part's rows."""
        if self.scattered is not None:
            return rows_by_code(self.scattered, len(self))
        return spans_of(self.sizes.tolist())

    def among(self, kept: Bools) -> "Partition":
        """The same parts of some of the rows."""
        scattered = None if self.scattered is None else self.scattered[kept]
        return Partition(self.sums(kept).astype(np.intp), scattered)

    def sums(self, values: Floats) -> Floats:
        """Each part's sum."""
        if self.scattered is not None:
            return np.bincount(self.scattered, values, len(self))
        sums, has_rows = np.zeros(len(self)), self.sizes > 0
        sums[has_rows] = np.add.reduceat(values, starts_of(self.sizes)[has_rows], dtype=float)
        return sums

    def means(self, values: Floats, weights: Floats | None) -> Floats:
        """Each part's mean; NaN where it has no weight."""
        if weights is None:
            return ratio(self.sums(values), self.sizes)
        return ratio(self.sums(values * weights), self.sums(weights))

    def centres(self, values: Floats, weights: Floats | None) -> Floats:
        """For each row, its part's mean."""
        return self.means(values, weights).take(self.codes)


class ScoresParts(Protocol):
    """A scorer that needs no call for each part."""

    def in_parts(self, parts: Partition, weights: Floats | None) -> Floats:
        """The score of each part."""
