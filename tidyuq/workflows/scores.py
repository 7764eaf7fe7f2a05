"""The metrics of held-out predictions, split by split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._checks import counted, refuse_clashes
from tidyuq._frames import Frame, Groups, Labels, Names, group_rows
from tidyuq._kernels.partition import Partition
from tidyuq._kernels.scoring import mean_and_std_err
from tidyuq._kernels.segments import combine_codes
from tidyuq._objects import Floats, Ints
from tidyuq.errors import TidyuqError, warn
from tidyuq.metrics.engine import Metric, check_metrics, metric_labels
from tidyuq.workflows.assessed import Assessed


@dataclass(frozen=True, eq=False)
class Scores:
    """A cell is the entries that are scored together: one group's, in one split or pooled."""

    assessed: Assessed
    groups: Groups
    pooled: bool
    cells: Partition
    cell_splits: Ints
    cell_groups: Ints
    values: Floats
    """Variants × cells × metrics."""

    @classmethod
    def of(cls, assessed: Assessed, by: Names | None = None, *, alone: bool = False) -> Self:
        """Score every cell. A split that stands `alone` is neither pooled nor warned of."""
        _check_scorable(assessed, alone)
        groups = group_rows(assessed.splits.table, by)
        # One-row assessment sets have no RMSE or AUC of their own.
        is_bootstrap = assessed.splits.scheme.kind == "bootstrap"
        pooled = not (alone or is_bootstrap or np.median(assessed.sizes[assessed.sizes > 0]) > 1)
        cells, splits, cell_groups = _cells(assessed, groups, pooled)
        values, causes = _score(assessed, cells, pooled)
        if not alone:
            _report_gaps(values, assessed.metrics, causes, pooled)
        return cls(assessed, groups, pooled, cells, splits, cell_groups, values)

    def frame(self, *, summarize: bool, with_ids: bool = True) -> Frame:
        """The values of each cell, or their means over the splits."""
        assessed, values = self.assessed, self.values
        n_variants, _, n_metrics = values.shape
        if summarize:
            groups = np.unique(self.cell_groups)
            parts = [mean_and_std_err(values[:, self.cell_groups == one], axis=1) for one in groups]
            mean, n, std_err = np.reshape(parts, (-1, 3, n_variants * n_metrics)).transpose(1, 0, 2)
            figures = {"mean": mean.ravel(), "n": n.ravel().astype(int), "std_err": std_err.ravel()}
        else:
            groups, figures = self.cell_groups, {".estimate": values.transpose(1, 0, 2).ravel()}

        outer, variant, metric = np.indices((len(groups), n_variants, n_metrics)).reshape(3, -1)
        ids: dict[str, Labels] = {}
        if with_ids and not summarize:
            pooled_id = {"id": Labels.constant("Pooled", len(outer))}
            ids = pooled_id if self.pooled else assessed.splits.id_columns(self.cell_splits[outer])
        labels = metric_labels(assessed.metrics, assessed.variants[0].predictions)
        keys = {
            key: [one.keys[key] for one in assessed.variants] for key in assessed.variants[0].keys
        }
        refuse_clashes(self.groups.names, [*ids, *figures])
        return assessed.splits.table.backend.build(
            {
                **ids,
                **self.groups.columns(groups[outer]),
                **{name: texts[metric] for name, texts in labels.items()},
                **{name: Labels.of(texts)[variant] for name, texts in keys.items()},
                **figures,
            }
        )


def _check_scorable(assessed: Assessed, alone: bool) -> None:
    if not alone and not len(assessed.rows):
        raise TidyuqError(
            f"These splits ({assessed.splits.scheme.title}) hold out no rows, so there is nothing "
            'to score. Map a function of your own over ".fit" instead.'
        )
    available = set.intersection(*(set(one.predictions.estimates) for one in assessed.variants))
    check_metrics(assessed.metrics, available)


def _cells(assessed: Assessed, groups: Groups, pooled: bool) -> tuple[Partition, Ints, Ints]:
    if not groups.names:
        sizes = assessed.sizes.sum(keepdims=True) if pooled else assessed.sizes
        return Partition(sizes), np.arange(len(sizes)), np.zeros_like(sizes)
    owners, entry_groups = assessed.owners * (not pooled), groups.codes[assessed.rows]
    codes, examples = combine_codes([owners, entry_groups])
    return Partition.by(codes, len(examples)), owners[examples], entry_groups[examples]


def _score(assessed: Assessed, cells: Partition, pooled: bool) -> tuple[Floats, list[set[str]]]:
    """The values, and for each metric the causes of those that are missing."""
    metrics = assessed.metrics
    values = np.empty((len(assessed.variants), len(cells), len(metrics)))
    causes: list[set[str]] = [set() for _ in metrics]
    for variant, own in zip(assessed.variants, values, strict=True):
        rows, parts = variant.predictions.among(variant.predictions.complete(), cells)
        for metric, column, reasons in zip(metrics, own.T, causes, strict=True):
            column[:] = metric.score_each(rows, parts)
            is_defined = ~np.isnan(column)
            gaps = {f"no rows were assessed, or {metric.undefined_when}": ~is_defined}
            if metric.misleads:
                misleading = metric.misleads(rows, parts, pooled)
                gaps |= {cause: where & is_defined for cause, where in misleading.items()}
            reasons.update(cause for cause, where in gaps.items() if where.any())
            column[np.any(list(gaps.values()), axis=0)] = np.nan
    return values, causes


def _report_gaps(
    values: Floats, metrics: Sequence[Metric], causes: Sequence[set[str]], pooled: bool
) -> None:
    gaps = np.asarray(np.isnan(values).any(axis=0))
    reasons = [
        f"{metric.name} in {count:,} ({'; or '.join(sorted(own))})"
        for metric, count, own in zip(metrics, gaps.sum(axis=0), causes, strict=True)
        if count
    ]
    if reasons:
        sets = counted(len(gaps), "pooled set" if pooled else "assessment set")
        warn(f"Of {sets}, there is no {' and no '.join(reasons)}. The others are counted and used.")
