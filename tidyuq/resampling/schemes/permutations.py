"""Permutations: the data as it might look if some columns had nothing to do with the others."""

import math
from abc import abstractmethod
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tidyuq._core.arrays import combine_codes
from tidyuq._core.checks import check_count, listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Bools, Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Frame, Name, Names, Table, as_names
from tidyuq.resampling.scheme import Altering, scheme_seed
from tidyuq.resampling.schemes.strata import Strata, refuse_varying
from tidyuq.resampling.schemes.units import Units, row_classes
from tidyuq.resampling.table.resamples import Resamples, split_table

# In most tables, this many units already have too many arrangements, and the rest need no reading.
_FIRST_UNITS = 200
# With fewer units, a whole shuffle is about as quick as choosing one of two arms.
_UNITS_FOR_ARMS = 5000


@dataclass(frozen=True, eq=False, kw_only=True)
class Shuffles(Altering):
    """The altered columns move together to other rows of the same stratum."""

    copies: Units | None
    """Rows that share their values in the altered columns, and get their new ones together."""

    @property
    def n_units(self) -> int:
        return self.n_rows if self.copies is None else len(self.copies)

    @abstractmethod
    def unit_sources(self, number: int) -> Ints:
        """For each row, or each of `copies`, the one whose values it gets."""

    def sources(self, number: int) -> Ints:
        sources = self.unit_sources(number)
        if self.copies is None:
            return sources
        return np.take(self.copies.listed[self.copies.starts[sources]], self.copies.codes)

    def moved_codes(self, codes: Ints, numbers: Ints) -> Ints:
        """The new codes (splits × rows), where `codes` stand for the altered columns' values."""
        return np.array([codes.take(self.sources(number)) for number in numbers.tolist()])


@dataclass(frozen=True, eq=False, kw_only=True)
class Permutations(Shuffles):
    """Random shuffles."""

    seed: int
    layers: Strata

    def unit_sources(self, number: int) -> Ints:
        sources = self.layers.shuffled(generator(self.seed, Purpose.RESAMPLES, number))
        if self.layers.codes is not None:
            sources[self.layers.members] = sources.copy()
        return sources


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoArms(Shuffles):
    """Random shuffles of two distinct values, for which it is enough to choose who gets which."""

    seed: int
    examples: Ints
    """A unit with each value, the rarer one last."""
    n_rarer: int

    def unit_sources(self, number: int) -> Ints:
        return self.examples.take(self._gets_rarer(np.array([number]))[0])

    def moved_codes(self, codes: Ints, numbers: Ints) -> Ints:
        if self.copies is not None:
            return super().moved_codes(codes, numbers)
        # Arithmetic on small codes is many times quicker than looking each one up.
        common, rarer = codes[self.examples]
        gets_rarer = self._gets_rarer(numbers)
        return gets_rarer * rarer + ~gets_rarer * common

    def _gets_rarer(self, numbers: Ints) -> Bools:
        """Splits × units. Each unit draws a lot, and the lowest lots get the rarer value."""
        # The splits share one stream, so that a run of them is one draw. A word holds two lots.
        words = -(-self.n_units // 2)
        drawn = [
            generator(
                self.seed, Purpose.RESAMPLES, skip=int(run[0]) * words
            ).bit_generator.random_raw((len(run), words))
            for run in np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
        ]
        return lowest(np.concatenate(drawn).view(np.uint32)[:, : self.n_units], self.n_rarer)


def lowest(lots: Ints, count: int) -> Bools:
    """Marks the `count` lowest of each row. Of equal lots, the first are taken."""
    ranked = np.partition(lots, count, axis=1)
    chosen = lots < ranked[:, count, None]
    for row in np.flatnonzero(ranked[:, :count].max(axis=1) == ranked[:, count]):
        chosen[row, np.argsort(lots[row], kind="stable")[:count]] = True
    return chosen


@dataclass(frozen=True, eq=False, kw_only=True)
class Arrangements(Shuffles):
    """Every distinct shuffle once. A split's number says where each class of like values goes."""

    classes: list[list[Ints]]
    """For each stratum that has several, the units of each class, with the largest class last."""

    def unit_sources(self, number: int) -> Ints:
        sources, rest = np.arange(self.n_units), int(number)
        for classes in self.classes:
            free = np.sort(np.concatenate(classes))
            for units in classes[:-1]:
                rest, rank = divmod(rest, math.comb(len(free), len(units)))
                places = _combination(rank, len(free), len(units))
                sources[free[places]], free = units, np.delete(free, places)
            sources[free] = classes[-1]
        return sources


def _combination(rank: int, n: int, size: int) -> list[int]:
    """The subset of `range(n)` with this rank: the one whose C(c1, 1) + C(c2, 2) + … is `rank`."""
    if not size:
        return []
    top = bisect_right(range(n), rank, key=lambda one: math.comb(one, size)) - 1
    return [*_combination(rank - math.comb(top, size), top, size - 1), top]


def _few_arrangements(
    values: Table, rows: Ints, layers: Strata, most: int
) -> tuple[list[list[Ints]], int] | None:
    """The `classes` of `Arrangements` and their number, unless that is above `most`.

    `rows` has one row of `values` for each unit.
    """
    from scipy.special import gammaln

    for units in (np.arange(min(len(rows), _FIRST_UNITS)), np.arange(len(rows))):
        strata = np.zeros_like(units) if layers.codes is None else layers.codes[units]
        some = values.take(rows[units])
        cells, examples = combine_codes([strata, *(row_classes(some, one) for one in some.names)])
        sizes = np.bincount(cells)
        count = gammaln(np.bincount(strata) + 1).sum() - gammaln(sizes + 1).sum()
        if count > math.log(most) + 1:
            return None
    classes: list[list[Ints]] = []
    total = 1
    for stratum in np.flatnonzero(np.bincount(strata[examples]) > 1).tolist():
        own = np.flatnonzero(strata[examples] == stratum)
        classes.append(sorted((np.flatnonzero(cells == cell) for cell in own), key=len))
        free = int(layers.sizes[stratum])
        for members in classes[-1]:
            total, free = total * math.comb(free, len(members)), free - len(members)
    return (classes, total) if total <= most else None


def _units(table: Table, names: tuple[Name, ...], group: Names | None) -> Units | None:
    """The rows that get their new values together."""
    units = Units.of_copies(table) if group is None else Units.of_groups(table, group)
    varying = [name for name in names if units is not None and units.vary_in(table, name)]
    if varying and group is not None:
        raise TidyuqError(
            f"Column {show(varying[0])} (`permute`) varies within groups of "
            f"{listing(as_names(group))}, so a whole group has no value to pass on. Permute a "
            "column that describes each group, such as its treatment. To shuffle within the "
            "groups, name them in `strata`."
        )
    return None if varying else units


@explains_habits
def permutations(
    data: Frame,
    permute: Names,
    times: int = 1000,
    *,
    group: Names | None = None,
    strata: Names | None = None,
    breaks: int | None = None,
    seed: int | None = None,
) -> Resamples:
    """Shuffle some columns, which gives a statistic's distribution when they are irrelevant.

    Each analysis set has all the rows, in order, and there is no assessment set. Rows that share
    a ``.row`` and their values of `permute`, as predictions do their outcome, get one new value.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    permute : str or list of str
        The columns to shuffle. Several are shuffled together, and keep their own relations.
    times : int
        The number of permutations. If the values have at most this many distinct arrangements,
        each is listed once instead, which makes `p_value` exact.
    group : str or list of str, optional
        Columns that identify clusters, where whole clusters were given a treatment. The permuted
        columns, and any strata, must be constant in each.
    strata : str or list of str, optional
        Columns within whose values to shuffle, such as the blocks or pairs of an experiment.
    breaks : int, optional
        The number of quantile bins for a numeric stratum. By default, whole numbers are the ids of
        blocks if nine rows in ten share theirs; other numbers are cut into 4 bins.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> shuffles = tq.permutations(tq.datasets.concrete(), "compressive_strength", seed=1)
    >>> shuffled = tq.analysis(shuffles["splits"][0])
    >>> bool(abs(shuffled["compressive_strength"].corr(shuffled["cement"])) < 0.1)
    True
    """
    table = Table.of(data, keep=True)
    names = tuple(dict.fromkeys(table.require(name, "permute") for name in as_names(permute)))
    if not 0 < len(names) < len(table.names):
        raise TidyuqError(
            f"`permute` names {'every' if names else 'no'} column, which breaks no relation. "
            "Name some of them, such as the outcome."
        )
    copies = _units(table, names, group)
    layers = Strata.of(table, strata, breaks, copies)
    layers.refuse_singletons("row" if group is None else "group")
    if copies is not None and group is not None:
        refuse_varying(table, layers.names, copies)
    if both := [name for name in names if name in layers.names]:
        raise TidyuqError(
            f"{listing(both)} is in both `permute` and `strata`, so it would be shuffled only "
            "among like values. Remove it from `strata`."
        )
    structure = () if copies is None or group is None else copies.names
    scheme: Shuffles = Permutations(
        title=f"{'Group p' if structure else 'P'}ermutation sampling of {listing(names)}"
        + layers.suffix,
        n_rows=len(table),
        n_splits=check_count(times, "times"),
        prefix="Permutations",
        seed=scheme_seed(seed),
        strata=layers.names,
        structure=structure,
        unit="rows" if copies is None else "clusters",
        clusters=None if copies is None else copies.codes,
        marks_clusters=False,
        altered=names,
        layers=layers,
        copies=copies,
    )
    rows = np.arange(len(table)) if copies is None else copies.listed[copies.starts]
    with suppress(TidyuqError):  # values such as lists cannot be compared, but can be shuffled
        if few := _few_arrangements(table.select(names), rows, layers, scheme.n_splits):
            title = f"{scheme.title}: every arrangement"
            facts = scheme.facts(title=title, n_splits=few[1])
            scheme = Arrangements(**facts, altered=names, copies=copies, classes=few[0])
        elif not layers.names and (arms := _two_arms(table.select(names), rows)):
            scheme = TwoArms(
                **scheme.facts(), altered=names, copies=copies, examples=arms[0], n_rarer=arms[1]
            )
    return split_table(table, scheme)


def _two_arms(values: Table, rows: Ints) -> tuple[Ints, int] | None:
    """For many units with two distinct values, one unit with each, and how many have the rarer."""
    if len(rows) < _UNITS_FOR_ARMS:
        return None
    for some in map(values.take, (rows[:_FIRST_UNITS], rows)):
        cells, examples = combine_codes([row_classes(some, name) for name in some.names])
        if len(examples) > 2:
            return None
    sizes = np.bincount(cells)
    return (examples[np.argsort(-sizes)], int(sizes.min())) if len(sizes) == 2 else None
