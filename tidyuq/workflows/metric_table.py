"""The metrics of held-out predictions, split by split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.arrays import combine_codes
from tidyuq._core.checks import counted, refuse_clashes
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.summaries import Partition, mean_and_std_err
from tidyuq._frames import AnyFrame, Groups, Labels, Names, group_rows
from tidyuq.metrics.engine import Metric, check_metrics, metric_labels
from tidyuq.workflows.fits import HeldOut
from tidyuq.workflows.results import Results


@dataclass(frozen=True, eq=False)
class MetricTable:
    """A cell is the entries that are scored together: one group's, in one split or pooled."""

    results: Results
    groups: Groups
    pooled: bool
    cells: Partition
    cell_splits: Ints
    cell_groups: Ints
    values: Floats
    """Candidates × cells × metrics."""

    @classmethod
    def of(cls, results: Results, by: Names | None = None, *, alone: bool = False) -> Self:
        """Score every cell. A split that stands `alone` is neither pooled nor warned of."""
        _check_scorable(results, alone)
        groups, sizes = group_rows(results.splits.table, by), results.held_out.sizes
        # One-row assessment sets have no RMSE or AUC of their own.
        is_bootstrap = results.splits.scheme.kind == "bootstrap"
        pooled = not (alone or is_bootstrap or np.median(sizes[sizes > 0]) > 1)
        cells, splits, cell_groups = _cells(results.held_out, groups, pooled)
        values, causes = _score(results, cells, pooled)
        if not alone:
            _report_missing(values, results.metrics, causes, pooled)
        return cls(results, groups, pooled, cells, splits, cell_groups, values)

    def frame(self, *, summarize: bool, with_ids: bool = True) -> AnyFrame:
        """The values of each cell, or their means over the splits."""
        results, values = self.results, self.values
        n_candidates, _, n_metrics = values.shape
        if summarize:
            groups = np.unique(self.cell_groups)
            with np.errstate(invalid="ignore"):  # an infinite mean has no standard error
                parts = [
                    mean_and_std_err(values[:, self.cell_groups == one], axis=1) for one in groups
                ]
            mean, n, std_err = np.reshape(parts, (-1, 3, n_candidates * n_metrics)).transpose(
                1, 0, 2
            )
            figures = {"mean": mean.ravel(), "n": n.ravel().astype(int), "std_err": std_err.ravel()}
        else:
            groups, figures = self.cell_groups, {".estimate": values.transpose(1, 0, 2).ravel()}
        outer, candidate, metric = np.indices((len(groups), n_candidates, n_metrics)).reshape(3, -1)
        ids: dict[str, Labels] = {}
        if with_ids and not summarize:
            pooled_id = {"id": Labels.constant("Pooled", len(outer))}
            ids = pooled_id if self.pooled else results.splits.id_columns(self.cell_splits[outer])
        labels = metric_labels(results.metrics, results.held_out.predictions)
        refuse_clashes(self.groups.names, [*ids, *figures])
        return results.splits.table.backend.build(
            {
                **ids,
                **self.groups.columns(groups[outer]),
                **{name: texts[metric] for name, texts in labels.items()},
                **{name: Labels.of(texts)[candidate] for name, texts in results.keys.items()},
                **figures,
            }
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


def _cells(held_out: HeldOut, groups: Groups, pooled: bool) -> tuple[Partition, Ints, Ints]:
    if not groups.names:
        sizes = held_out.sizes.sum(keepdims=True) if pooled else held_out.sizes
        return Partition(sizes), np.arange(len(sizes)), np.zeros_like(sizes)
    owners, entry_groups = held_out.owners * (not pooled), groups.codes[held_out.rows]
    codes, examples = combine_codes([owners, entry_groups])
    return Partition.by(codes, len(examples)), owners[examples], entry_groups[examples]


def _score(results: Results, cells: Partition, pooled: bool) -> tuple[Floats, list[set[str]]]:
    """The values, and for each metric the causes of those that are missing."""
    metrics = results.metrics
    values = np.empty((len(results.candidates), len(cells), len(metrics)))
    causes: list[set[str]] = [set() for _ in metrics]
    for candidate, own in zip(results.candidates, values, strict=True):
        complete = candidate.predictions.among(candidate.predictions.complete(), cells)
        for metric, column, reasons in zip(metrics, own.T, causes, strict=True):
            rows, parts = (candidate.predictions, cells) if metric.counts_missing else complete
            column[:] = metric.score_each(rows, parts)
            is_defined = ~np.isnan(column)
            missing = {f"no rows were assessed, or {metric.undefined_when}": ~is_defined}
            if metric.misleads:
                misleading = metric.misleads(rows, parts, pooled)
                missing |= {cause: where & is_defined for cause, where in misleading.items()}
            reasons.update(cause for cause, where in missing.items() if where.any())
            column[np.any(list(missing.values()), axis=0)] = np.nan
    return values, causes


def _report_missing(
    values: Floats, metrics: Sequence[Metric], causes: Sequence[set[str]], pooled: bool
) -> None:
    missing = np.asarray(np.isnan(values).any(axis=0))
    reasons = [
        f"{metric.name} in {count:,} ({'; or '.join(sorted(own))})"
        for metric, count, own in zip(metrics, missing.sum(axis=0), causes, strict=True)
        if count
    ]
    if reasons:
        sets = counted(len(missing), "pooled set" if pooled else "assessment set")
        warn(f"Of {sets}, there is no {' and no '.join(reasons)}. The others are counted and used.")
