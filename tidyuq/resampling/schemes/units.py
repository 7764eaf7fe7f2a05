"""Sets of rows that are drawn together: a cluster, a date, or the copies of one row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import combine_codes, first_rows, stable_order, starts_of
from tidyuq._core.checks import listing, refuse_clashes
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.summaries import ratio, weighted_counts
from tidyuq._frames import Name, Names, Table, as_names, repeated_rows, screened_labels
from tidyuq.resampling.scheme import CLUSTER, COPY, Scheme


def row_classes(table: Table, name: Name) -> Ints:
    """Numbered by first appearance, so that a draw does not depend on the order of the levels."""
    return first_rows(screened_labels(table, name).codes + 1)


def runs(starts: Ints, sizes: Ints) -> Ints:
    """Runs of consecutive numbers, end to end."""
    numbers: Ints = np.repeat(starts - starts_of(sizes), sizes)
    numbers += np.arange(len(numbers))
    return numbers


@dataclass(frozen=True, eq=False)
class Units:
    """Each row's unit, from 0; -1 for a row that belongs to none."""

    codes: Ints
    names: tuple[Name, ...] = ()

    @classmethod
    def of_groups(cls, table: Table, group: Names | None) -> Self:
        """The clusters that columns define. Rows with a missing label make one cluster."""
        names = tuple(table.require(name, "group") for name in as_names(group))
        if not names:
            raise TidyuqError("`group` names no column. Give the one that identifies the groups.")
        codes, _ = combine_codes([row_classes(table, name) for name in names])
        if not codes.any():
            raise TidyuqError(
                f"`group` ({listing(names)}) has one value, and at least 2 groups are needed. "
                "Choose a column that tells the groups apart."
            )
        return cls(codes, names)

    @classmethod
    def of_copies(cls, table: Table) -> Self | None:
        """The rows that share a value of `.row`; None if none do."""
        codes = repeated_rows(table)
        return None if codes is None else cls(codes, (".row",))

    @classmethod
    def of_draws(cls, table: Table) -> Self | None:
        """As `of_copies`, but a row that a bootstrap drew twice is two independent draws."""
        copies = cls.of_copies(table)
        if copies is None or COPY not in table:
            return copies
        codes, examples = combine_codes([copies.codes, row_classes(table, COPY)])
        return cls(codes, copies.names) if len(examples) < len(table) else None

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Ints:
        """The number of rows in each unit."""
        return np.bincount(self.codes + 1)[1:]

    @cached_property
    def starts(self) -> Ints:
        """Where each unit begins in `listed`."""
        return starts_of(self.sizes)

    @cached_property
    def listed(self) -> Ints:
        """The rows, unit by unit."""
        return stable_order(self.codes + 1, len(self) + 1)[len(self.codes) - self.sizes.sum() :]

    def rows_of(self, units: Ints) -> Ints:
        """The rows of these units, in the units' order."""
        if len(self) == len(self.listed):
            return np.take(self.listed, units)
        return np.take(self.listed, runs(self.starts[units], self.sizes[units]))

    def rows_in(self, units: Ints) -> Ints:
        """The rows of these units, in the table's order."""
        is_chosen = np.zeros(len(self) + 1, bool)  # the last is for rows with no unit
        is_chosen[units] = True
        return np.flatnonzero(is_chosen.take(self.codes))

    def vary_in(self, table: Table, name: Name) -> bool:
        """Whether a column takes several values within some unit."""
        codes = table.labels(name).codes
        return bool((codes != codes[first_rows(self.codes)]).any())

    def means(self, values: Floats) -> Floats:
        """Each unit's mean of the values that are not NaN; NaN if there are none."""
        known = ~np.isnan(values) & (self.codes >= 0)
        codes = self.codes[known]
        return ratio(*(weighted_counts(codes, one, len(self)) for one in (values[known], None)))


def refuse_cluster_column(table: Table, groups: Units) -> None:
    """Raise if marking the copies of clusters would overwrite a column other than the group."""
    if groups.names != (CLUSTER,):
        refuse_clashes(table.names, [CLUSTER])


@dataclass(frozen=True, eq=False, kw_only=True)
class WholeUnits(Scheme):
    """Another scheme draws units, and each brings all of its rows."""

    units: Units
    draws: Scheme

    @classmethod
    def of(
        cls,
        draws: Scheme,
        units: Units,
        *,
        clusters: Ints | None = None,
        time_order: Ints | None = None,
        times: Ints | None = None,
    ) -> Self:
        """The scheme of rows that `draws` describes, with the facts that are given row by row."""
        facts = draws.facts(
            n_rows=len(units.codes), clusters=clusters, time_order=time_order, times=times
        )
        return cls(**facts, units=units, draws=draws)

    def analysis(self, number: int) -> Ints:
        return self.units.rows_of(self.draws.analysis(number))

    def assessment(self, number: int) -> Ints:
        return self.units.rows_in(self.draws.assessment(number))

    def weights(self, numbers: Ints, rows: Ints | None = None) -> Floats:
        codes = self.units.codes if rows is None else self.units.codes.take(rows)
        block = self.draws.weights(numbers).take(codes, axis=1)
        block[:, np.flatnonzero(codes < 0)] = 0
        return block

    def cluster_copies(self, number: int) -> Ints:
        drawn = self.draws.analysis(number)
        is_nested = self.draws.clusters is not None
        copies = self.draws.cluster_copies(number) if is_nested else np.arange(len(drawn))
        return np.repeat(copies, self.units.sizes[drawn])


@dataclass(frozen=True, eq=False, kw_only=True)
class _PartedUnits(WholeUnits):
    """Units that are drawn without replacement, so that their rows keep the table's order."""

    def analysis(self, number: int) -> Ints:
        return self.units.rows_in(self.draws.analysis(number))

    def parts(self, number: int) -> dict[str, Ints]:
        return {name: self.units.rows_in(one) for name, one in self.draws.parts(number).items()}


def with_copies(draws: Scheme, copies: Units | None) -> Scheme:
    """A scheme of distinct rows, in which each brings its copies, as a cluster does its rows."""
    if copies is None:
        return draws
    draws = replace(draws, title=f"{draws.title} by .row", unit="clusters", marks_clusters=False)
    whole = WholeUnits if draws.kind == "bootstrap" else _PartedUnits
    return whole.of(draws, copies, clusters=copies.codes)


def draws_of(scheme: Scheme) -> Scheme:
    """The scheme whose positions are units."""
    return draws_of(scheme.draws) if isinstance(scheme, WholeUnits) else scheme


def with_draws(source: Scheme, draws: Scheme) -> Scheme:
    """Other draws of the same units, in which each brings its rows as it does in `source`."""
    if not isinstance(source, WholeUnits):
        return draws
    inner = replace(with_draws(source.draws, draws), marks_clusters=source.marks_clusters)
    return WholeUnits.of(
        inner,
        source.units,
        clusters=source.clusters,
        time_order=source.time_order,
        times=source.times,
    )
