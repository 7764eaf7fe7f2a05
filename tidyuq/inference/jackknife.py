"""The jackknife of the original data or of each resample: by rows, clusters or groups of them."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tidyuq._core.arrays import blocks
from tidyuq._core.attempts import quietly
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.parallel import progress
from tidyuq._core.seeds import Purpose, generator
from tidyuq._core.summaries import ratio
from tidyuq.inference.confidence import Bootstrapped
from tidyuq.resampling.scheme import LastValueCache, Scheme
from tidyuq.resampling.schemes.units import Units, WholeUnits, draws_of, with_draws
from tidyuq.resampling.split import Splits

# A list column may hold a whole model for each split, so only this many are made at once.
_SPLITS_AT_ONCE = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class Jackknife(Scheme):
    """The units that each parent split drew are dealt into groups, which are left out in turn.

    Its positions are those of units. Each copy of a unit is dealt by itself, as the independent
    draw that it stands for. Every group gets its share of every stratum, or a single unit if there
    are as many groups as units. The groups of a series are stretches of time.
    """

    draws: Scheme
    parents: Ints
    """The numbers of splits of `draws`; or, if `of_data`, of groupings of the original data."""
    of_data: bool
    n_groups: int
    _dealt: LastValueCache[Ints] = field(default_factory=LastValueCache, init=False)
    _copies: LastValueCache[Floats] = field(default_factory=LastValueCache, init=False)

    def analysis(self, number: int) -> Ints:
        parent, group = divmod(int(number), self.n_groups)
        drawn = self._dealt.get(parent, self._deal)
        is_kept = np.ones(len(drawn), bool)
        is_kept[self._places(group, len(drawn))] = False
        return drawn[is_kept]

    def weights(self, numbers: Ints, rows: Ints | None = None) -> Floats:
        block = np.empty((len(numbers), self.n_rows))
        parents, groups = np.divmod(numbers, self.n_groups)
        for parent in np.unique(parents).tolist():
            drawn, own = self._dealt.get(parent, self._deal), np.flatnonzero(parents == parent)
            block[own] = self._copies.get(parent, self._count)
            if len(drawn) == self.n_groups:  # each group is one unit
                block[own, drawn[groups[own]]] -= 1
                continue
            for at, group in zip(own.tolist(), groups[own].tolist(), strict=True):
                np.subtract.at(block[at], drawn[self._places(group, len(drawn))], 1.0)
        return block if rows is None else block.take(rows, axis=1)

    def _places(self, group: int, count: int) -> slice:
        if self.unit == "blocks":
            return slice(group * count // self.n_groups, (group + 1) * count // self.n_groups)
        return slice(group, count, self.n_groups)

    def _deal(self, parent: int) -> Ints:
        """A parent's units in the order in which they are dealt."""
        number, strata = int(self.parents[parent]), self.draws.drawn_within
        drawn = np.arange(self.n_rows) if self.of_data else self.draws.analysis(number)
        is_shuffled = self.draws.is_shuffled and not self.of_data
        if self.unit != "blocks" and not is_shuffled and len(drawn) > self.n_groups:
            drawn = generator(self.seed or 0, Purpose.METHOD, number).permutation(drawn)
        return drawn if strata is None else strata.listed(drawn)

    def _count(self, parent: int) -> Floats:
        return np.bincount(self._dealt.get(parent, self._deal), minlength=self.n_rows).astype(float)


@dataclass(frozen=True, eq=False, kw_only=True)
class _DrawnClusters(Scheme):
    """The clusters in splits that were given row by row."""

    given: Scheme
    examples: Ints
    """One row of each cluster."""

    def analysis(self, number: int) -> Ints:
        copies = self.given.weights(np.array([number]), self.examples)[0]
        return np.repeat(np.arange(self.n_rows), copies.astype(np.intp))


def unit_draws(scheme: Scheme) -> Scheme:
    """The same splits, as positions of the rows, clusters or times that a bootstrap draws from."""
    return draws_of(_by_units(scheme))


@dataclass(frozen=True, eq=False)
class Influence:
    """Sums of powers of the jackknife's influence values (parents × keys)."""

    variance: Floats
    acceleration: Floats
    """Efron's (1987) a; NaN where leaving a group out never changes the statistic."""

    @classmethod
    def in_data(cls, found: Bootstrapped, n_groups: int, groupings: int = 1) -> Self:
        """From the statistic without each of `n_groups` groups of the original data."""
        return cls._of(found, np.arange(groupings), n_groups, of_data=True)

    @classmethod
    def in_resamples(cls, found: Bootstrapped, n_groups: int) -> Self:
        """From the statistic without each of `n_groups` groups of each resample."""
        return cls._of(found, found.splits.numbers, n_groups, of_data=False)

    @classmethod
    def _of(cls, found: Bootstrapped, parents: Ints, n_groups: int, *, of_data: bool) -> Self:
        source = _by_units(found.splits.scheme)
        draws = draws_of(source)
        ends, kept = np.array([n_groups]), np.ones(1)
        if draws.drawn_within is not None and n_groups == draws.n_rows:
            ends = np.cumsum(draws.drawn_within.sizes)
            kept = np.broadcast_to(draws.spread_kept, len(ends))
        parts = []
        with progress(len(parents), "Jackknife") as advance:
            for block in blocks(len(parents), n_groups, _SPLITS_AT_ONCE):
                chosen = parents[block]
                scheme = Jackknife(
                    title="Jackknife",
                    kind="other",
                    n_rows=draws.n_rows,
                    n_splits=len(chosen) * n_groups,
                    prefix="Jackknife",
                    seed=source.seed,
                    structure=source.structure,
                    unit=source.unit,
                    draws=draws,
                    parents=chosen,
                    of_data=of_data,
                    n_groups=n_groups,
                )
                splits = Splits.of(found.splits.table, with_draws(source, scheme))
                values = quietly(found.statistic.on, splits).aligned(found.keys).estimates
                values = values.reshape(len(chosen), n_groups, -1)
                parts.append(_moments(values, ends, np.ones(len(ends)) if of_data else kept))
                if not kept.all():  # a resampled stratum of two has no variance, so pool the strata
                    parts[-1][0] = _moments(values, ends[-1:], np.ones(1))[0]
                advance(len(chosen))
        return cls(*np.concatenate(parts, axis=1))


def _by_units(scheme: Scheme) -> Scheme:
    """The same splits, as draws of whole clusters if there are clusters."""
    if isinstance(scheme, WholeUnits) or scheme.clusters is None:
        return scheme
    units = Units(scheme.clusters)
    facts = scheme.facts(n_rows=len(units), clusters=None)
    draws = _DrawnClusters(**facts, given=scheme, examples=units.listed[units.starts])
    return WholeUnits.of(draws, units, clusters=scheme.clusters)


def _moments(values: Floats, ends: Ints, kept: Floats) -> Floats:
    """The variance and the acceleration, from parents × groups × keys and where strata end."""
    variance, squares, cubes = np.zeros((3, len(values), values.shape[2]))
    values = np.where(np.isfinite(values), values, np.nan)
    for part, spread in zip(np.split(values, ends[:-1], axis=1), kept, strict=True):
        count = (~np.isnan(part)).sum(axis=1, keepdims=True)
        centre = ratio(np.nansum(part, axis=1, keepdims=True), count)
        # Equal values must give exactly 0, and not the rounding of their mean.
        deviations = np.where(np.abs(centre - part) > 1e-13 * np.abs(centre), centre - part, 0)
        share = (1 - 1 / np.maximum(count, 1))[:, 0]
        variance += share * np.sum(deviations**2, axis=1) / (spread or 1)
        squares += share**2 * np.sum(deviations**2, axis=1)
        cubes += share**3 * np.sum(deviations**3, axis=1)
    variance[np.isnan(values).all(axis=1)] = np.nan
    return np.stack([variance, ratio(cubes, 6 * squares**1.5)])
