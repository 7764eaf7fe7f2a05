"""Strata: the groups of rows within which a scheme samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._checks import check_count, listing
from tidyuq._frames import Name, Names, Table, as_names
from tidyuq._kernels.ranks import exact, share_of
from tidyuq._kernels.segments import combine_codes, first_rows, stable_order, starts_of
from tidyuq._objects import Ints
from tidyuq.errors import TidyuqError

# A numeric column with no more values than this holds classes, not measurements.
_MOST_NUMERIC_CLASSES = 10


@dataclass(frozen=True, eq=False)
class Strata:
    """A stratum for each row. Rare classes and missing values keep strata of their own."""

    names: tuple[Name, ...]
    sizes: Ints
    codes: Ints | None = None
    """None where there is one stratum, so that an unstratified scheme holds nothing per row."""

    @classmethod
    def of(cls, table: Table, strata: Names | None, breaks: int) -> Self:
        """Strata from columns, with measurements cut at `breaks` quantiles."""
        breaks = check_count(breaks, "breaks", least=2)
        names = tuple(table.require(name, "strata") for name in as_names(strata))
        if not names:
            return cls((), np.array([len(table)]))
        codes, _ = combine_codes([_column_codes(table, name, breaks) for name in names])
        sizes = np.bincount(codes)
        if 2 * (sizes == 1).sum() > len(table):
            raise TidyuqError(
                f"`strata` ({listing(names)}) puts most rows in a stratum of their own, which "
                "leaves nothing to sample. Use columns with fewer values, or fewer `breaks`."
            )
        return cls(names, sizes, codes.astype(np.min_scalar_type(len(sizes))))

    @property
    def suffix(self) -> str:
        """What a scheme adds to its title."""
        return " using stratification" if self.names else ""

    @cached_property
    def starts(self) -> Ints:
        """Where each stratum begins, when rows are listed stratum by stratum."""
        return starts_of(self.sizes)

    def listed(self, rows: Ints) -> Ints:
        """`rows`, reordered stratum by stratum."""
        if self.codes is None:
            return rows
        return rows[stable_order(self.codes[rows], len(self.sizes))]

    def shuffled(self, random: np.random.Generator) -> Ints:
        """All rows, stratum by stratum, in random order within each."""
        return self.listed(random.permutation(int(self.sizes.sum())))

    def sample(self, proportion: float, random: np.random.Generator) -> Ints:
        """A proportion of the rows, exact in total and as near as can be in every stratum."""
        share = exact(proportion)
        parts = [divmod(int(size) * share.numerator, share.denominator) for size in self.sizes]
        taken, remainders = (np.array(values) for values in zip(*parts, strict=True))
        spare = share_of(int(self.sizes.sum()), proportion) - taken.sum()
        taken[np.lexsort((random.random(len(taken)), -remainders))[:spare]] += 1
        rows = self.shuffled(random)
        return np.sort(rows[np.arange(len(rows)) < np.repeat(self.starts + taken, self.sizes)])


def _column_codes(table: Table, name: Name, breaks: int) -> Ints:
    if table.kind(name) in ("number", "time"):
        values = table.numbers(name)
        known = values[~np.isnan(values)]
        if len(np.unique(known)) > max(breaks, _MOST_NUMERIC_CLASSES):
            cuts = np.quantile(known, np.arange(1, breaks) / breaks, method="lower")
            return np.where(np.isnan(values), breaks, np.searchsorted(cuts, values))
    # Numbered by first appearance, so that the draw does not depend on the order of the levels.
    return first_rows(table.labels(name).codes + 1)
