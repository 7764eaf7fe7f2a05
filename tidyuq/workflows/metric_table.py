"""The metrics of held-out predictions: split by split, or pooled where the sets are small."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.checks import counted, refuse_clashes
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import weighted_counts
from tidyuq._frames import AnyFrame, Groups, Labels, Names
from tidyuq.metrics.engine import Metric, check_metrics, metric_labels
from tidyuq.workflows.fits import Fits
from tidyuq.workflows.results import Results
from tidyuq.workflows.scores import Cells, Scores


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
