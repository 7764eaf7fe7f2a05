"""Strata: the sets of rows, or of groups, within which a scheme samples."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import combine_codes, stable_order, starts_of
from tidyuq._core.checks import check_count, listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import Name, Names, Table, as_names
from tidyuq.resampling.schemes.units import Units, row_classes

# A numeric column with no more values than this holds classes, not measurements.
_MOST_NUMERIC_CLASSES = 10
_USUAL_BREAKS = 4
# With more strata than this, the way in which their shares are rounded shapes the sample.
_FEW_STRATA = 10
MOST_ALONE = 0.1
"""The share of rows that may be alone in their strata, and so are left to no chance."""


@dataclass(frozen=True, eq=False)
class Strata:
    """A stratum for each row. Rare classes and missing values keep strata of their own."""

    names: tuple[Name, ...]
    sizes: Ints
    codes: Ints | None = None
    """None where there is one stratum, so that an unstratified scheme holds nothing per row."""
    binned: tuple[Name, ...] = ()
    """The columns that hold measurements, and were cut at quantiles."""

    @classmethod
    def of(
        cls, table: Table, strata: Names | None, breaks: int | None, units: Units | None = None
    ) -> Self:
        """A stratum for each row, or for each of `units`, within which the columns may vary.

        Measurements are cut at `breaks` quantiles. With no `breaks`, whole numbers are labels if
        nearly all of them are shared.
        """
        names = tuple(table.require(name, "strata") for name in as_names(strata))
        n_bins = _USUAL_BREAKS if breaks is None else check_count(breaks, "breaks", least=2)
        numbers = {
            name: values
            for name in names
            if (values := _measurements(table, name, n_bins)) is not None
        }

        fractional = {name: values for name, values in numbers.items() if np.nansum(values % 1)}
        if breaks is None and len(fractional) < len(numbers):
            as_labels = cls._binning(fractional, table, names, n_bins, units)
            if as_labels.singleton_share <= MOST_ALONE:
                return as_labels
        return cls._binning(numbers, table, names, n_bins, units)

    @classmethod
    def of_rows(
        cls, table: Table, strata: Names | None, breaks: int | None, copies: Units | None = None
    ) -> Self:
        """As `of`, for a scheme that samples rows, each with any copies that it has."""
        return cls.of(table, strata, breaks, copies).refuse_singletons("row")

    @classmethod
    def _binning(
        cls,
        measured: Mapping[Name, Floats],
        table: Table,
        names: tuple[Name, ...],
        breaks: int,
        units: Units | None,
    ) -> Self:
        columns = [_codes(table, name, measured.get(name), breaks, units) for name in names]
        return replace(cls._crossed(names, columns, len(units or table)), binned=tuple(measured))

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
        taken: Ints = np.array([math.floor(len(chosen) * share)])
        if self.codes is not None:
            taken = self._apportion(share, int(taken[0]), random)
        # Drawing only the smaller part is quicker than shuffling all the rows.
        is_most = 2 * share.numerator > share.denominator
        counts = self.sizes - taken if is_most else taken
        for start, size, count in zip(self.starts, self.sizes, counts, strict=True):
            places = random.choice(size, count, replace=False, shuffle=False)
            chosen[places if self.codes is None else self.members[start + places]] = True
        return ~chosen if is_most else chosen

    def _apportion(self, share: Fraction, total: int, random: np.random.Generator) -> Ints:
        """Each stratum's whole share; the rows left over go by the remainders."""
        parts = [divmod(size * share.numerator, share.denominator) for size in self.sizes.tolist()]
        taken, remainders = (np.array(values) for values in zip(*parts, strict=True))
        claims, left_over = remainders.astype(float), total - taken.sum()
        if len(taken) <= _FEW_STRATA:
            taken[np.lexsort((random.random(len(taken)), -claims))[:left_over]] += 1
        elif left_over:
            # The largest remainders would put every rare value on the same side. Systematic
            # sampling gives each stratum a chance in proportion to its remainder (Madow 1949).
            order = random.permutation(len(taken))
            points = (random.random() + np.arange(left_over)) * claims.sum() / left_over
            taken[order[np.searchsorted(claims[order].cumsum(), points, "right")]] += 1
        return taken


def refuse_varying(table: Table, strata: Sequence[Name], groups: Units) -> None:
    """Raise if a stratum column takes several values within a group."""
    for name in strata:
        if groups.vary_in(table, name):
            raise TidyuqError(
                f"Column {show(name)} (`strata`) varies within groups of {listing(groups.names)}, "
                "so whole groups cannot be drawn within its values. If the groups' ids start again "
                "in each stratum, add it to `group`. Otherwise use a column that describes each "
                "group, or leave out `strata`."
            )


def _measurements(table: Table, name: Name, breaks: int) -> Floats | None:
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


def _codes(
    table: Table, name: Name, values: Floats | None, breaks: int, groups: Units | None
) -> Ints:
    """One column's strata: bins of its `values` if those are given, and otherwise its classes.

    Groups go by their mean measurement, or by their rarest class and its share of their rows.
    """
    if values is not None:
        return _bins(values if groups is None else groups.means(values), breaks)
    if groups is None:
        return row_classes(table, name)
    classes, _ = combine_codes([row_classes(table, name)])
    rarity = np.argsort(np.argsort(np.bincount(classes), kind="stable"))[classes]
    rarest = np.minimum.reduceat(rarity[groups.listed], groups.starts)
    shares = groups.means((rarity == rarest[groups.codes]).astype(float))
    bins = np.ones(len(groups), np.intp)
    for one in np.unique(rarest[shares < 1]):
        bins[rarest == one] = _bins(shares[rarest == one], breaks)
    return combine_codes([rarest, bins])[0]
