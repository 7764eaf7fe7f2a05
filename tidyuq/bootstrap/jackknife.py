"""The jackknife of the original data or of each resample: by rows, clusters or random groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._kernels.scoring import ratio
from tidyuq._kernels.segments import blocks, run_starts
from tidyuq._objects import Floats, Ints
from tidyuq._parallel import progress
from tidyuq._random import Purpose, generator
from tidyuq.bootstrap.engine import Bootstrapped
from tidyuq.bootstrap.values import quietly
from tidyuq.resampling.bootstraps import Bootstraps
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.split import Splits
from tidyuq.resampling.units import Units, WholeUnits

# A list column may hold a whole model for each split, so only this many are made at once.
_SPLITS_AT_ONCE = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class Jackknife(Scheme):
    """The units of each parent split are dealt into groups, which are left out in turn.

    Its positions are those of units. Each copy of a unit is dealt by itself, as the independent
    draw that it stands for. Every group gets its share of every stratum, or a single unit if there
    are as many groups as units.
    """

    parents: Splits
    examples: Ints
    """One row of each unit."""
    unit_strata: Ints
    n_groups: int

    def analysis(self, number: int) -> Ints:
        parent, group = divmod(int(number), self.n_groups)
        drawn, dealt, _ = self._deal(parent)
        return np.asarray(drawn[dealt != group])

    def weights(self, numbers: Ints, rows: Ints | None = None) -> Floats:
        block = np.empty((len(numbers), self.n_rows))
        for at, number in enumerate(numbers.tolist()):
            parent, group = divmod(number, self.n_groups)
            drawn, dealt, block[at] = self._deal(parent)
            np.subtract.at(block[at], drawn[dealt == group], 1.0)
        return block if rows is None else block.take(rows, axis=1)

    def _deal(self, parent: int) -> tuple[Ints, Ints, Floats]:
        """The units that a parent drew, the group of each, and how often it drew each unit."""
        found = self._last_deal.get(parent)
        if found is None:
            numbers = self.parents.numbers[[parent]]
            counts = self.parents.scheme.weights(numbers, self.examples)[0]
            drawn = np.repeat(np.arange(self.n_rows), counts.astype(np.intp))
            order = np.arange(len(drawn))
            if len(drawn) > self.n_groups:
                generator(self.seed or 0, Purpose.METHOD, int(numbers[0])).shuffle(order)
            order = order[np.argsort(self.unit_strata[drawn[order]], kind="stable")]
            dealt = np.empty(len(drawn), np.int16)
            dealt[order] = np.arange(len(drawn)) % self.n_groups
            self._last_deal.clear()
            found = self._last_deal[parent] = drawn, dealt, counts
        return found

    @cached_property
    def _last_deal(self) -> dict[int, tuple[Ints, Ints, Floats]]:
        return {}


def count_units(scheme: Scheme) -> int:
    """The number of rows, or of clusters, that a bootstrap draws from."""
    return scheme.n_rows if scheme.clusters is None else int(scheme.clusters.max()) + 1


@dataclass(frozen=True, eq=False)
class Influence:
    """Sums of powers of the jackknife's influence values (parents × keys)."""

    variance: Floats
    acceleration: Floats
    """Efron's (1987) a; NaN where leaving a group out never changes the statistic."""

    @classmethod
    def of(cls, found: Bootstrapped, parents: Splits, n_groups: int) -> Self:
        """Compute the statistic without each of `n_groups` groups, in each of `parents`."""
        source = found.splits.scheme
        strata = _unit_strata(source)
        of_groups = np.sort(strata) if n_groups == len(strata) else np.zeros(n_groups, np.intp)
        parts = []
        with progress(len(parents), "Jackknife") as advance:
            for block in blocks(len(parents), n_groups, _SPLITS_AT_ONCE):
                chosen = parents.take(np.arange(block.start, block.stop))
                splits = Splits.of(parents.table, _jackknife(source, chosen, strata, n_groups))
                values = quietly(found.statistic.on, splits).aligned(found.keys).estimates
                parts.append(_moments(values.reshape(len(chosen), n_groups, -1), of_groups))
                advance(len(chosen))
        return cls(*np.concatenate(parts, axis=1))


def _unit_strata(source: Scheme) -> Ints:
    draws = source.draws if isinstance(source, WholeUnits) else source
    codes = draws.layers.codes if isinstance(draws, Bootstraps) else None
    if codes is None or len(codes) != count_units(source):
        return np.zeros(count_units(source), np.uint8)
    return codes


def _jackknife(source: Scheme, parents: Splits, strata: Ints, n_groups: int) -> Scheme:
    clusters = None if source.clusters is None else Units(source.clusters)
    scheme = Jackknife(
        title="Jackknife",
        kind="other",
        n_rows=len(strata),
        n_splits=len(parents) * n_groups,
        prefix="Jackknife",
        seed=source.seed,
        structure=source.structure,
        unit=source.unit,
        parents=parents,
        examples=np.arange(len(strata)) if clusters is None else clusters.listed[clusters.starts],
        unit_strata=strata,
        n_groups=n_groups,
    )
    return scheme if clusters is None else WholeUnits.of(scheme, clusters, clusters=clusters.codes)


def _moments(values: Floats, strata: Ints) -> Floats:
    """The variance and the acceleration, from parents × groups × keys and each group's stratum."""
    variance, squares, cubes = np.zeros((3, len(values), values.shape[2]))
    values = np.where(np.isfinite(values), values, np.nan)
    for part in np.split(values, run_starts(strata)[1:], axis=1):
        count = (~np.isnan(part)).sum(axis=1, keepdims=True)
        centre = ratio(np.nansum(part, axis=1, keepdims=True), count)
        # Equal values must give exactly 0, and not the rounding of their mean.
        gaps = np.where(np.abs(centre - part) > 1e-13 * np.abs(centre), centre - part, 0)
        share = (1 - 1 / np.maximum(count, 1))[:, 0]
        variance += share * np.sum(gaps**2, axis=1)
        squares += share**2 * np.sum(gaps**2, axis=1)
        cubes += share**3 * np.sum(gaps**3, axis=1)
    variance[np.isnan(values).all(axis=1)] = np.nan
    return np.stack([variance, ratio(cubes, 6 * squares**1.5)])
