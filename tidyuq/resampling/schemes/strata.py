"""Strata: the sets of rows, or of groups, within which a scheme samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import combine_codes, first_rows, stable_order, starts_of
from tidyuq._core.checks import check_count, listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import Name, Names, Table, as_names
from tidyuq.resampling.schemes.units import Units, row_classes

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
        names, breaks = _checked(table, strata, breaks)
        columns = [_row_codes(table, name, breaks) for name in names]
        return cls._crossed(names, columns, len(table)).refuse_singletons("row")

    @classmethod
    def of_blocks(cls, table: Table, strata: Names | None, breaks: int) -> Self:
        """As `of`, but whole numbers are the ids of blocks, if nearly all of them repeat."""
        names, breaks = _checked(table, strata, breaks)
        columns = [_row_codes(table, name, breaks, keep_whole=True) for name in names]
        found = cls._crossed(names, columns, len(table))
        return found if found.singleton_share <= 0.1 else cls.of(table, strata, breaks)

    @classmethod
    def of_groups(cls, table: Table, strata: Names | None, breaks: int, groups: Units) -> Self:
        """A stratum for each group, from columns that may vary within groups."""
        names, breaks = _checked(table, strata, breaks)
        columns = [_group_codes(table, name, breaks, groups) for name in names]
        return cls._crossed(names, columns, len(groups))

    @classmethod
    def _crossed(cls, names: tuple[Name, ...], columns: Sequence[Ints], count: int) -> Self:
        if not names:
            return cls((), np.array([count]))
        codes, _ = combine_codes(columns)
        sizes = np.bincount(codes)
        return cls(names, sizes, codes.astype(np.min_scalar_type(len(sizes))))

    @property
    def singleton_share(self) -> float:
        """The share of rows that are alone in their stratum."""
        return float((self.sizes == 1).sum() / self.sizes.sum())

    def refuse_singletons(self, noun: str) -> Self:
        """These strata, if they leave something to chance."""
        if self.names and self.singleton_share > 0.5:
            raise TidyuqError(
                f"`strata` ({listing(self.names)}) puts most {noun}s in a stratum of their own, "
                "which leaves nothing to sample. Use columns with fewer values, or fewer `breaks`."
            )
        return self

    @property
    def suffix(self) -> str:
        """What a scheme adds to its title."""
        return " using stratification" if self.names else ""

    @cached_property
    def starts(self) -> Ints:
        """Where each stratum begins, when rows are listed stratum by stratum."""
        return starts_of(self.sizes)

    @cached_property
    def members(self) -> Ints:
        """All rows, stratum by stratum."""
        return self.listed(np.arange(self.sizes.sum(), dtype=np.int32))

    def among(self, rows: Ints) -> Self:
        """The strata of some of the rows."""
        columns = [] if self.codes is None else [self.codes[rows].astype(np.intp)]
        return self._crossed(self.names, columns, len(rows))

    def listed(self, rows: Ints) -> Ints:
        """`rows`, reordered stratum by stratum."""
        if self.codes is None:
            return rows
        return rows[stable_order(self.codes[rows], len(self.sizes))]

    def shuffled(self, random: np.random.Generator) -> Ints:
        """All rows, stratum by stratum, in random order within each."""
        return self.listed(random.permutation(int(self.sizes.sum())))

    def sample(self, share: Fraction, random: np.random.Generator) -> Bools:
        """Marks a share of the rows: exact in total and as near as can be in every stratum."""
        chosen = np.zeros(self.sizes.sum(), bool)
        taken = np.array([math.floor(len(chosen) * share)])
        if self.codes is not None:
            taken = self._apportion(share, taken[0], random)
        # Drawing only the smaller part is quicker than shuffling all the rows.
        is_most = 2 * share.numerator > share.denominator
        counts = self.sizes - taken if is_most else taken
        for start, size, count in zip(self.starts, self.sizes, counts, strict=True):
            places = random.choice(size, count, replace=False, shuffle=False)
            chosen[places if self.codes is None else self.members[start + places]] = True
        return ~chosen if is_most else chosen

    def _apportion(self, share: Fraction, total: int, random: np.random.Generator) -> Ints:
        """Each stratum's whole share; the rows left over go to the largest remainders."""
        parts = [divmod(size * share.numerator, share.denominator) for size in self.sizes.tolist()]
        taken, remainders = (np.array(values) for values in zip(*parts, strict=True))
        order = np.lexsort((random.random(len(taken)), -remainders.astype(float)))
        taken[order[: total - taken.sum()]] += 1
        return taken


def refuse_varying(table: Table, strata: Sequence[Name], groups: Units) -> None:
    """Raise if a stratum column takes several values within a group."""
    for name in strata:
        codes = table.labels(name).codes
        if (codes != codes[first_rows(groups.codes)]).any():
            raise TidyuqError(
                f"Column {show(name)} (`strata`) varies within groups of {listing(groups.names)}, "
                "so whole groups cannot be drawn within its values. Use a column that describes "
                "each group, or leave out `strata`."
            )


def _checked(table: Table, strata: Names | None, breaks: int) -> tuple[tuple[Name, ...], int]:
    names = tuple(table.require(name, "strata") for name in as_names(strata))
    return names, check_count(breaks, "breaks", least=2)


def measurements(table: Table, name: Name, breaks: int) -> Floats | None:
    """A column's values, unless it holds classes."""
    if table.kind(name) not in ("number", "time"):
        return None
    values = table.numbers(name)
    n_distinct = len(np.unique(values[~np.isnan(values)]))
    return values if n_distinct > max(breaks, _MOST_NUMERIC_CLASSES) else None


def _bins(values: Floats, breaks: int) -> Ints:
    """Quantile bins, with one more for NaN."""
    known = values[~np.isnan(values)]
    cuts = np.quantile(known, np.arange(1, breaks) / breaks, method="lower")
    bins = np.searchsorted(cuts, values)
    # A value so common that it would leave the bin above it empty takes that bin.
    for value in np.unique(cuts[cuts == np.r_[cuts[1:], known.max()]]):
        bins[values == value] += 1
    return np.where(np.isnan(values), breaks, bins)


def _row_codes(table: Table, name: Name, breaks: int, *, keep_whole: bool = False) -> Ints:
    values = measurements(table, name, breaks)
    if values is None or (keep_whole and not np.nansum(values % 1)):
        return row_classes(table, name)
    return _bins(values, breaks)


def _group_codes(table: Table, name: Name, breaks: int, groups: Units) -> Ints:
    """Groups go by their mean measurement, or by their rarest class and its share of their rows."""
    values = measurements(table, name, breaks)
    if values is not None:
        return _bins(groups.means(values), breaks)
    classes, _ = combine_codes([row_classes(table, name)])
    rarity = np.argsort(np.argsort(np.bincount(classes), kind="stable"))[classes]
    rarest = np.minimum.reduceat(rarity[groups.listed], groups.starts)
    shares = groups.means((rarity == rarest[groups.codes]).astype(float))
    bins = np.empty(len(groups), np.intp)
    for one in np.unique(rarest):
        bins[rarest == one] = _bins(shares[rarest == one], breaks)
    return combine_codes([rarest, bins])[0]
