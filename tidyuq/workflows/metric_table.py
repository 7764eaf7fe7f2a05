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
    weighted_counts,
)
from tidyuq._frames import AnyFrame, Groups, Labels, Names, group_rows
from tidyuq.metrics.engine import Metric, check_metrics, metric_labels
from tidyuq.predictions import is_missing
from tidyuq.workflows.fits import Fits
from tidyuq.workflows.results import Results

MOST_JACKKNIFE_GROUPS = 100


@dataclass(frozen=True, eq=False)
class Cells:
    """A cell is the entries that are scored together: one group's, in one split or one repeat."""

    parts: Partition
    splits: Ints
    """Each cell's split; or, if it is pooled, one of its splits."""
    groups: Ints
    pooled: Bools
    """For each group, whether its cells are whole repeats."""

    @classmethod
    def of(cls, results: Results, groups: Groups, pooled: Bools) -> Self:
        held_out, splits = results.held_out, results.splits
        if not groups.names and not pooled.any():
            sizes = held_out.sizes
            return cls(Partition(sizes), np.arange(len(sizes)), np.zeros_like(sizes), pooled)
        owners, entry_groups = held_out.owners, groups.codes[held_out.rows]
        repeats = len(splits) + splits.scheme.repeat_of(splits.numbers)
        keys = np.where(pooled[entry_groups], repeats[owners], owners)
        codes, examples = combine_codes([keys, entry_groups])
        parts = Partition.by(codes, len(examples))
        return cls(parts, owners[examples], entry_groups[examples], pooled)

    @cached_property
    def of_group(self) -> Sequence[Ints]:
        """Each group's cells."""
        return rows_by_code(self.groups, len(self.pooled))


@dataclass(frozen=True, eq=False)
class Scores:
    """One metric's values (candidates × cells)."""

    results: Results
    metric: Metric
    cells: Cells
    values: Floats

    def mean(self, group: int) -> Floats:
        """Each candidate's score in a group."""
        return mean_of_defined(self.values[:, self.cells.of_group[group]], axis=1)

    def summary(self, group: int) -> Floats:
        """The mean, the number of sets behind it and its standard error, for each candidate."""
        _, n, std_err = mean_and_std_err(self.of_sets(group), axis=1)
        if self.cells.pooled[group]:
            has_value = ~np.isnan(self.values[:, self.cells.of_group[group]])
            n = has_value @ self.set_counts(group)
        return np.array([self.mean(group), n, std_err])

    def set_counts(self, group: int) -> Floats:
        """How many assessment sets each of a group's cells holds."""
        cells = self.cells.of_group[group]
        if not self.cells.pooled[group]:
            return np.ones(len(cells))
        owners, entries = self.results.held_out.owners, self.cells.parts.rows
        return np.array([len(np.unique(owners[entries[cell]])) for cell in cells], float)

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
            if len(rows := rows.take(kept)):
                own[:] = jackknife(self.metric.scorer(rows), rows.row_weights, groups[kept], count)
        return values

    def entries(self, cell: int) -> Ints:
        rows = self.cells.parts.rows[cell]
        return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows

    def _pseudo_values(self, cell: int) -> Floats:
        """Tukey's, moved so that their mean is the pooled score."""
        entries = self.entries(cell)
        sets, places = np.unique(self.results.held_out.owners[entries], return_inverse=True)
        count = min(len(sets), MOST_JACKKNIFE_GROUPS)
        # Windows stay beside their neighbours. Other sets are dealt, as the table may be sorted.
        in_time = self.results.splits.scheme.time_order is not None
        groups = places * count // len(sets) if in_time else places % count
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
    def of(cls, results: Results, by: Names | None = None, *, alone: bool = False) -> Self:
        """Score every cell. A split that stands `alone` is not warned of."""
        _check_scorable(results, alone)
        groups = group_rows(results.splits.table, by)
        sets = Cells.of(results, groups, np.zeros(len(groups), bool))
        assessed = results.held_out.predictions
        sizes = sets.parts.sums(~is_missing(assessed.truth) & (assessed.row_weights > 0))
        layouts, scores = {sets.pooled.tobytes(): sets}, []
        for metric in results.metrics:
            pooled = are_too_small(metric, sizes, sets.groups, len(groups))
            if (key := pooled.tobytes()) not in layouts:
                layouts[key] = Cells.of(results, groups, pooled)
            scores.append(_score(results, metric.when_held_out(), layouts[key]))
        if not alone:
            report_unpredicted(results)
            _report_missing(scores)
        return cls(results, groups, scores)

    @property
    def assessed_groups(self) -> Ints:
        return np.unique(self.scores[0].cells.groups)

    def frame(self, *, summarize: bool, with_ids: bool = True) -> AnyFrame:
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
            places = np.indices((len(groups), n_candidates, len(self.scores))).reshape(3, -1)
            group, candidate, metric = groups[places[0]], places[1], places[2]
        else:
            (metric, candidate, group, split, pooled), values = self._listed()
            figures = {".estimate": values}
            if with_ids:
                ids = self._ids(split, pooled > 0)
        labels = metric_labels(results.metrics, results.held_out.predictions)
        refuse_clashes(self.groups.names, [*ids, *figures])
        return results.splits.table.backend.build(
            {
                **ids,
                **self.groups.columns(group),
                **{name: texts[metric] for name, texts in labels.items()},
                **{name: Labels.of(texts)[candidate] for name, texts in results.keys.items()},
                **figures,
            }
        )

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
    for candidate in results.candidates:
        if isinstance(candidate.source, Fits):
            rows = candidate.held_out.rows[~candidate.predictions.complete()]
            if len(rows := np.unique(rows[candidate.source.frame.usable[rows]])):
                warn(
                    f"The model predicts a missing value for {counted(len(rows), 'held-out row')} "
                    "with complete inputs. The metrics leave those out, and may flatter it; "
                    "`collect_predictions` shows which they are."
                )


def _check_scorable(results: Results, alone: bool) -> None:
    if results.failed.all():
        raise TidyuqError("All of these splits failed. See `collect_notes` for the cause.")
    if not alone and not len(results.held_out.rows):
        raise TidyuqError(
            f"These splits ({results.splits.scheme.title}) hold out no rows, so there is nothing "
            'to score. Map a function of your own over ".fit" instead.'
        )
    check_metrics(results.metrics, results.types)


def _score(results: Results, metric: Metric, cells: Cells) -> Scores:
    values = [
        metric.score_each(*rows.among(rows.complete() | metric.counts_missing, cells.parts))
        for rows in (candidate.predictions for candidate in results.candidates)
    ]
    return Scores(results, metric, cells, np.array(values))


def _report_missing(scores: Sequence[Scores]) -> None:
    reasons: dict[str, list[str]] = {}
    for one in scores:
        if count := np.isnan(one.values).any(axis=0).sum():
            noun = "pooled set" if one.cells.pooled.all() else "assessment set"
            cause = f"no rows were assessed, or {one.metric.undefined_when}"
            sets = counted(len(one.cells.parts), noun)
            reasons.setdefault(sets, []).append(f"{one.metric.name} in {count:,} ({cause})")
    if reasons:
        lacks = (f"Of {sets}, there is no {' and no '.join(own)}." for sets, own in reasons.items())
        warn(f"{' '.join(lacks)} The others are counted and used.")
