"""One metric's held-out scores, with their standard errors and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import combine_codes, rows_by_code
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import (
    Partition,
    jackknife,
    mean_and_std_err,
    mean_of_defined,
    random_groups,
)
from tidyuq._frames import Groups
from tidyuq.metrics.bounds import Estimate
from tidyuq.metrics.engine import Metric
from tidyuq.predictions import is_missing
from tidyuq.workflows.results import Results

MOST_JACKKNIFE_GROUPS = 100
# The jackknife takes the fits as given, and overlooks that a held-out row also trains the others.
# The factor comes from simulation, in benchmarks/studies/real_scores.py.
_STRETCH = 1.15


@dataclass(frozen=True, eq=False)
class Cells:
    """A cell is the entries that are scored together: one group's, in one split or one repeat."""

    results: Results
    by: Groups
    pooled: Bools
    """For each group, whether its cells are whole repeats."""
    splits: Ints
    """Each cell's split; or, if it is pooled, one of its splits."""
    groups: Ints

    @classmethod
    def of(cls, results: Results, by: Groups, pooled: Bools) -> Self:
        held_out, splits = results.held_out, results.splits
        if not by.names and not pooled.any():
            parts = Partition(held_out.sizes)
            cells = cls(results, by, pooled, np.arange(len(parts)), np.zeros(len(parts), np.intp))
        else:
            owners, entry_groups = held_out.owners, results.entry_groups(by)
            repeats = len(splits) + splits.scheme.repeat_of(splits.numbers)
            keys = np.where(pooled[entry_groups], repeats[owners], owners)
            codes, examples = combine_codes([keys, entry_groups])
            parts = Partition.by(codes, len(examples))
            cells = cls(results, by, pooled, owners[examples], entry_groups[examples])
        vars(cells)["parts"] = parts  # fills the cache
        return cells

    @cached_property
    def parts(self) -> Partition:
        """Each cell's entries."""
        return self.of(self.results, self.by, self.pooled).parts

    @property
    def sizes(self) -> Floats:
        """How many of each cell's entries have an outcome and weight."""
        assessed = self.results.held_out.predictions
        return self.parts.sums(~is_missing(assessed.truth) & (assessed.row_weights > 0))

    def values(self, metric: Metric) -> Floats:
        """Candidates × cells. A candidate that does not predict what the metric reads has none."""
        values = np.full((len(self.results.candidates), len(self.splits)), np.nan)
        for own, candidate in zip(values, self.results.candidates, strict=True):
            if metric.can_score((rows := candidate.predictions).estimates):
                kept = rows.complete() | metric.counts_missing
                own[:] = metric.score_each(*rows.among(kept, self.parts))
        return values

    @cached_property
    def of_group(self) -> Sequence[Ints]:
        """Each group's cells."""
        return rows_by_code(self.groups, len(self.pooled))


@dataclass(frozen=True, eq=False)
class Scores:
    """One metric's values (candidates × cells)."""

    metric: Metric
    cells: Cells
    values: Floats

    @property
    def results(self) -> Results:
        return self.cells.results

    @property
    def stretch(self) -> float:
        """By how much more a score varies than its held-out rows show."""
        return _STRETCH if len(self.results.splits) > 1 else 1.0

    def mean(self, group: int) -> Floats:
        """Each candidate's score in a group."""
        return mean_of_defined(self.values[:, self.cells.of_group[group]], axis=1)

    def summary(self, group: int) -> Floats:
        """The mean, the number of sets behind it and its standard error, for each candidate."""
        _, n, std_err = mean_and_std_err(self.of_sets(group), axis=1)
        if self.cells.pooled[group]:
            has_value = ~np.isnan(self.values[:, self.cells.of_group[group]])
            sets, worked = self._sets(group), ~self.results.lost
            n = np.vecdot(has_value, np.transpose([worked[:, one].sum(axis=1) for one in sets]))
        return np.array([self.mean(group), n, std_err])

    def set_counts(self, group: int) -> Floats:
        """How many assessment sets each of a group's cells holds."""
        if not self.cells.pooled[group]:
            return np.ones(len(self.cells.of_group[group]))
        return np.array([len(one) for one in self._sets(group)], float)

    def estimates(self, group: int) -> list[Estimate | None]:
        """Each candidate's score on all of a group's held-out rows at once, where it has one."""
        metric = self.metric
        entries = np.flatnonzero(self.results.entry_groups(self.cells.by) == group)
        units, found = self.results.units(entries), list[Estimate | None]()
        are_rows = units.max(initial=-1) + 1 == len(units)
        for candidate, mean in zip(self.results.candidates, self.mean(group), strict=True):
            kept = np.flatnonzero(candidate.predictions.complete()[entries])
            rows, value = candidate.predictions.take(entries[kept]), np.nan
            if np.isfinite(mean) and not metric.counts_missing:
                value = metric.scorer(rows)(rows.row_weights[None])[0]
            estimate = Estimate(metric, rows, value, None if are_rows else units[kept])
            found.append(estimate if np.isfinite(value) else None)
        return found

    def bounds(self, group: int, level: float) -> Floats:
        """An interval for each candidate's score on new rows (2 × candidates)."""
        found = np.full((len(self.values), 2), np.nan)
        for own, estimate, mean in zip(found, self.estimates(group), self.mean(group), strict=True):
            if estimate is not None:
                # The mean over sets is not quite the score of all rows, so both get their margin.
                shifts = sorted([0, mean - estimate.value])
                own[:] = np.add(estimate.bounds(level, self.stretch), shifts)
        return np.asarray(np.clip(found.T, *self.metric.limits))

    def of_sets(self, group: int) -> Floats:
        """Values that vary as the sets' scores do (candidates × sets, or runs of many sets)."""
        cells = self.cells.of_group[group]
        if not self.cells.pooled[group]:
            return self.values[:, cells]
        return np.hstack([self._pseudo_values(cell) for cell in cells])

    def without_each(self, entries: Ints, groups: Ints, count: int) -> Floats:
        """The score of these entries without each of their groups (candidates × groups)."""
        values = np.full((len(self.results.candidates), count), np.nan)
        for own, candidate in zip(values, self.results.candidates, strict=True):
            rows = candidate.predictions.take(entries)
            kept = np.flatnonzero(rows.complete() | self.metric.counts_missing)
            if len(rows := rows.take(kept)) and self.metric.can_score(rows.estimates):
                own[:] = jackknife(self.metric.scorer(rows), rows.row_weights, groups[kept], count)
        return values

    def entries(self, cell: int) -> Ints:
        rows = self.cells.parts.rows[cell]
        return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows

    def _sets(self, group: int) -> list[Ints]:
        """The splits that each of a group's cells holds."""
        owners, entries = self.results.held_out.owners, self.cells.parts.rows
        return [np.unique(owners[entries[cell]]) for cell in self.cells.of_group[group]]

    def _pseudo_values(self, cell: int) -> Floats:
        """Tukey's, moved so that their mean is the pooled score."""
        entries = self.entries(cell)
        sets, places = np.unique(self.results.held_out.owners[entries], return_inverse=True)
        count = min(len(sets), MOST_JACKKNIFE_GROUPS)
        # Windows stay beside their neighbours. Other sets are mixed, as the table may be sorted.
        in_time = self.results.splits.scheme.time_order is not None
        groups = places * count // len(sets) if in_time else random_groups(len(sets), count)[places]
        left_out = self.without_each(entries, groups, count)
        centre = mean_of_defined(left_out, axis=1)[:, None]
        return np.asarray(self.values[:, [cell]] + (count - 1) * (centre - left_out))
