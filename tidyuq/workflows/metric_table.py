"""The metrics of held-out predictions: split by split, or pooled where the sets are small."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import combine_codes, rows_by_code
from tidyuq._core.checks import counted, refuse_clashes
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import (
    Partition,
    jackknife,
    mean_and_std_err,
    mean_of_defined,
    random_groups,
    weighted_counts,
)
from tidyuq._frames import AnyFrame, Groups, Labels, Names
from tidyuq.metrics.bounds import Estimate
from tidyuq.metrics.engine import Metric, check_metrics, metric_labels
from tidyuq.predictions import is_missing
from tidyuq.workflows.fits import Fits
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


@dataclass(frozen=True, eq=False)
class MetricTable:
    """The scores of each of a result's metrics."""

    results: Results
    groups: Groups
    scores: Sequence[Scores]

    @classmethod
    def of(
        cls,
        results: Results,
        by: Names | None = None,
        *,
        metrics: Sequence[Metric] | None = None,
        alone: bool = False,
    ) -> Self:
        """Score every cell. A split that stands `alone` is not warned of."""
        if results.failed.all():
            raise TidyuqError("All of these splits failed. See `collect_notes` for the cause.")
        metrics = [one.when_held_out().given(results.types) for one in metrics or results.metrics]
        check_metrics(metrics, results.types)
        groups = results.groups(by)
        sets = _Sets.of(results, groups, metrics)
        if not alone and not sets.n_entries:
            raise TidyuqError(
                f"These splits ({results.splits.scheme.title}) hold out no rows, so there is "
                'nothing to score. Map a function of your own over ".fit" instead.'
            )
        layouts, scores = {sets.cells.pooled.tobytes(): sets.cells}, []
        for at, metric in enumerate(metrics):
            pooled = are_too_small(metric, sets.sizes, sets.cells.groups, len(groups))
            if (key := pooled.tobytes()) not in layouts:
                layouts[key] = Cells.of(results, groups, pooled)
            cells = layouts[key]
            values = (
                cells.values(metric) if sets.values is None or pooled.any() else sets.values[at]
            )
            scores.append(Scores(metric, cells, values))
        if not alone:
            _report_rows(sets.unpredicted)
            _report_missing(scores)
        return cls(results, groups, scores)

    @property
    def assessed_groups(self) -> Ints:
        return np.unique(self.scores[0].cells.groups)

    def frame(
        self, *, summarize: bool, with_ids: bool = True, conf_level: float | None = None
    ) -> AnyFrame:
        """The values of each cell, or their means over the splits."""
        results, n_candidates = self.results, len(self.results.candidates)
        ids: dict[str, Labels] = {}
        if summarize:
            groups = self.assessed_groups
            with np.errstate(invalid="ignore"):  # an infinite mean has no standard error
                found = [[one.summary(group) for one in self.scores] for group in groups]
            shape = len(groups), len(self.scores), 3, n_candidates
            mean, n, std_err = np.reshape(found, shape).transpose(2, 0, 3, 1).reshape(3, -1)
            figures = {"mean": mean, "n": n.astype(int), "std_err": std_err}
            if conf_level is not None:
                figures |= self._bounds(conf_level, mean)
            places = np.indices((len(groups), n_candidates, len(self.scores))).reshape(3, -1)
            group, candidate, metric = groups[places[0]], places[1], places[2]
        else:
            (metric, candidate, group, split, pooled), values = self._listed()
            figures = {".estimate": values}
            if with_ids:
                ids = self._ids(split, pooled > 0)
        labels = metric_labels([one.metric for one in self.scores], results.specimen[0])
        refuse_clashes(self.groups.names, [*ids, *results.keys, *figures])
        return results.splits.table.backend.build(
            {
                **ids,
                **self.groups.columns(group),
                **{name: texts[metric] for name, texts in labels.items()},
                **results.key_columns(candidate),
                **figures,
            }
        )

    def _bounds(self, level: float, means: Floats) -> dict[str, Floats]:
        found = [[one.bounds(at, level) for one in self.scores] for at in self.assessed_groups]
        lower, upper = np.transpose(found, (2, 0, 3, 1)).reshape(2, -1)
        are_counts = np.resize([one.metric.counts_missing for one in self.scores], len(means))
        if count := int(np.sum(np.isnan(lower) & np.isfinite(means) & ~are_counts)):
            warn(
                f"Bounds are missing for {counted(count, 'score')}, whose held-out rows or groups "
                "are too few or too alike to show any spread. Add rows, or use a coarser `by`."
            )
        return {".lower": lower, ".upper": upper}

    def _listed(self) -> tuple[Ints, Floats]:
        """Every value, split by split and then pooled, with what it is a value of."""
        blocks = []
        for at, one in enumerate(self.scores):
            candidate, cell = np.indices(one.values.shape).reshape(2, -1)
            group, split = one.cells.groups[cell], one.cells.splits[cell]
            blocks.append(
                [np.full(len(cell), at), candidate, group, split, one.cells.pooled[group]]
            )
        metric, candidate, group, split, pooled = keys = np.hstack(blocks)
        splits = self.results.splits
        position = np.where(pooled, splits.scheme.repeat_of(splits.numbers)[split], split)
        order = np.lexsort([metric, candidate, group, position, pooled])
        return keys[:, order], np.hstack([one.values.ravel() for one in self.scores])[order]

    def _ids(self, splits: Ints, pooled: Bools) -> dict[str, Labels]:
        """The splits' ids, of which the last is "Pooled" for a whole repeat."""
        ids = self.results.splits.id_columns(splits)
        if pooled.any():
            name, own = list(ids.items())[-1]
            ids[name] = Labels(
                np.where(pooled, len(own.levels), own.codes), (*own.levels, "Pooled")
            )
        return ids


@dataclass(frozen=True, eq=False)
class _Sets:
    """What one pass over the assessment sets finds."""

    cells: Cells
    sizes: Floats
    n_entries: int
    unpredicted: Ints
    values: Floats | None = None
    """Metrics × candidates × cells, if the predictions were too many to keep."""

    @classmethod
    def of(cls, results: Results, groups: Groups, metrics: Sequence[Metric]) -> _Sets:
        apart = np.zeros(len(groups), bool)
        if len(results.pieces) == 1 or groups.table is not results.splits.table:
            cells = Cells.of(results, groups, apart)
            return cls(cells, cells.sizes, len(results.held_out.rows), _unpredicted(results))
        found, values, n_entries, unpredicted = [], [], 0, np.empty(0, np.intp)
        for positions, piece in results.in_pieces():
            cells = Cells.of(piece, groups, apart)
            found.append([positions[cells.splits], cells.groups, cells.sizes.astype(np.intp)])
            values.append([cells.values(metric) for metric in metrics])
            n_entries += len(piece.held_out.rows)
            unpredicted = np.union1d(unpredicted, _unpredicted(piece))
        splits, owners, sizes = np.hstack(found)
        cells = Cells(results, groups, apart, splits, owners)
        return cls(cells, sizes, n_entries, unpredicted, np.concatenate(values, axis=2))


def are_too_small(metric: Metric, sizes: Floats, groups: Ints, count: int) -> Bools:
    """For each group, whether it has several sets, too small for the metric to score apart.

    A score's bias goes as 1 / size, so what counts is the harmonic mean of the sizes, rounded.
    """
    groups, sizes = groups[sizes > 0], sizes[sizes > 0]
    n_sets = weighted_counts(groups, None, count)
    shortfall = weighted_counts(groups, (metric.fewest_rows - 0.5) / sizes, count)
    return np.asarray((n_sets > 1) & (shortfall > n_sets * (1 + 1e-9)))


def report_unpredicted(results: Results) -> None:
    """Count the rows that a model failed on. Those with missing inputs were counted before."""
    _report_rows(_unpredicted(results))


def _unpredicted(results: Results) -> Ints:
    found: list[Ints] = [np.empty(0, np.intp)]
    for one in results.candidates:
        if isinstance(one.source, Fits):
            rows = one.held_out.rows[~one.predictions.complete() & ~one.excused]
            found.append(rows[one.source.frame.usable[rows]])
    return np.unique(np.concatenate(found))


def _report_rows(unpredicted: Ints) -> None:
    if len(unpredicted):
        warn(
            f"The model predicts a missing value for {counted(len(unpredicted), 'held-out row')} "
            "with complete inputs. The metrics leave those out, and may flatter it; "
            "`collect_predictions` shows which they are."
        )


def _report_missing(scores: Sequence[Scores]) -> None:
    reasons: dict[str, list[str]] = {}
    for one in scores:
        applies = [one.metric.can_score(rows.estimates) for rows in one.results.specimen]
        expected = np.array(applies)[:, None] & ~one.results.lost[:, one.cells.splits]
        if count := (np.isnan(one.values) & expected).any(axis=0).sum():
            noun = "pooled set" if one.cells.pooled.all() else "assessment set"
            cause = f"no rows were assessed, or {one.metric.undefined_when}"
            sets = counted(len(one.cells.splits), noun)
            reasons.setdefault(sets, []).append(f"{one.metric.name} in {count:,} ({cause})")
    if reasons:
        lacks = (f"Of {sets}, there is no {' and no '.join(own)}." for sets, own in reasons.items())
        warn(f"{' '.join(lacks)} The others are counted and used.")
