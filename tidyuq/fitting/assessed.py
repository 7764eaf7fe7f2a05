"""Held-out predictions beside their outcomes: what the `collect_*` functions lay out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tidyuq._checks import counted, listing, refuse_clashes
from tidyuq._frames import Frame, Labels, Name, Names, as_names, group_rows
from tidyuq._kernels.scoring import mean_and_std_err
from tidyuq._kernels.segments import combine_codes, rows_by_code
from tidyuq._objects import Bools, Floats, Ints
from tidyuq.errors import TidyuqError, warn
from tidyuq.fitting.outcome import prediction_columns
from tidyuq.metrics.engine import Metric, metric_labels
from tidyuq.metrics.predictions import Predictions
from tidyuq.resampling.split import Splits


@dataclass(frozen=True, eq=False)
class Variant:
    """One way of predicting the held-out rows, such as before or after calibration."""

    keys: Mapping[str, str]
    predictions: Predictions


@dataclass(frozen=True, eq=False)
class Assessed:
    """The entries of all splits end to end: `sizes` says how many each split has."""

    splits: Splits
    truth: Name
    weights: Name | None
    rows: Ints
    sizes: Ints
    variants: Sequence[Variant]
    metrics: Sequence[Metric]

    @cached_property
    def owners(self) -> Ints:
        """The position of each entry's split."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def entries(self, position: int) -> slice:
        """The entries of one split."""
        return slice(self._ends[position], self._ends[position + 1])

    def take(self, positions: Ints) -> Self:
        """The entries of some of the splits."""
        parts = [np.arange(self._ends[at], self._ends[at + 1]) for at in positions]
        kept = np.concatenate([np.empty(0, np.intp), *parts])
        return replace(
            self._keeping(kept, self.sizes[positions]), splits=self.splits.take(positions)
        )

    def emptied(self, skipped: Bools) -> Self:
        """With no entries for the splits that are skipped."""
        if not skipped.any():
            return self
        return self._keeping(np.flatnonzero(~skipped[self.owners]), self.sizes * ~skipped)

    def prediction_frame(self, by: Names | None = None, *, with_ids: bool = True) -> Frame:
        """One row per entry and variant."""
        table = self.splits.table
        carried = [
            self.truth,
            *as_names(self.weights),
            *(table.require(one, "by") for one in as_names(by)),
        ]
        ids = self.splits.id_columns(self.owners) if with_ids else {}
        refuse_clashes(carried, [*ids, ".row"])
        shared: dict[Any, Any] = {
            **ids,
            ".row": self.rows,
            **{name: table.series(name, self.rows) for name in carried},
        }
        frames = [
            table.backend.build(
                {
                    **shared,
                    **prediction_columns(one.predictions.estimates, one.predictions.classes),
                    **{
                        key: Labels.constant(text, len(self.rows)) for key, text in one.keys.items()
                    },
                }
            )
            for one in self.variants
        ]
        return frames[0] if len(frames) == 1 else table.backend.stack(frames)

    def metric_frame(
        self, by: Names | None = None, *, summarize: bool = True, with_ids: bool = True
    ) -> Frame:
        """The metrics of each split, or their means."""
        lacking = [
            one.name
            for one in self.metrics
            if one.reads not in self.variants[0].predictions.estimates
        ]
        if lacking:
            raise TidyuqError(
                f"{listing(lacking)} needs probabilities, which this model does not give. Use "
                "class metrics, or calibrate its scores first."
            )
        groups = group_rows(self.splits.table, by)
        pooled = with_ids and self._is_pooled
        cells, cell_splits, cell_groups = self._cells(
            groups.codes if groups.names else None, pooled
        )
        values = np.array([self._score(one.predictions, cells) for one in self.variants])
        if with_ids:
            self._report_gaps(values, pooled)
        n_variants, _, n_metrics = values.shape
        if summarize:
            row_groups = np.unique(cell_groups)
            parts = [mean_and_std_err(values[:, cell_groups == one], axis=1) for one in row_groups]
            mean, n, std_err = np.reshape(parts, (-1, 3, n_variants * n_metrics)).transpose(1, 0, 2)
            figures = {"mean": mean.ravel(), "n": n.ravel().astype(int), "std_err": std_err.ravel()}
        else:
            row_groups, figures = cell_groups, {".estimate": values.transpose(1, 0, 2).ravel()}

        outer, variant, metric = np.indices((len(row_groups), n_variants, n_metrics)).reshape(3, -1)
        ids: dict[str, Labels] = {}
        if with_ids and not summarize:
            pooled_id = {"id": Labels.constant("Pooled", len(outer))}
            ids = pooled_id if pooled else self.splits.id_columns(cell_splits[outer])
        labels = metric_labels(self.metrics, self.variants[0].predictions)
        refuse_clashes(groups.names, [*ids, *figures])
        return self.splits.table.backend.build(
            {
                **ids,
                **groups.columns(row_groups[outer]),
                **{name: texts[metric] for name, texts in labels.items()},
                **{
                    key: Labels.of([one.keys[key] for one in self.variants])[variant]
                    for key in self.variants[0].keys
                },
                **figures,
            }
        )

    def _keeping(self, entries: Ints, sizes: Ints) -> Self:
        variants = [Variant(one.keys, one.predictions.take(entries)) for one in self.variants]
        return replace(self, rows=self.rows[entries], sizes=sizes, variants=variants)

    @cached_property
    def _ends(self) -> Ints:
        return np.r_[0, np.cumsum(self.sizes)]  # type: ignore[no-any-return]

    @property
    def _is_pooled(self) -> bool:
        """One-row assessment sets have no RMSE or AUC of their own."""
        sizes = self.sizes[self.sizes > 0]
        return self.splits.scheme.kind != "bootstrap" and len(sizes) > 0 and np.median(sizes) <= 1

    def _cells(
        self, groups: Ints | None, pooled: bool
    ) -> tuple[Sequence[Ints | slice], Ints, Ints]:
        """The entries that are scored together, and the split and group of each such cell."""
        if groups is None:
            spans = [slice(None)] if pooled else [self.entries(at) for at in range(len(self.sizes))]
            return spans, np.arange(len(spans)), np.zeros(len(spans), np.intp)
        owners, groups = self.owners * (not pooled), groups[self.rows]
        codes, examples = combine_codes([owners, groups])
        return rows_by_code(codes, len(examples)), owners[examples], groups[examples]

    def _score(self, predictions: Predictions, cells: Sequence[Ints | slice]) -> Floats:
        complete = predictions.complete()
        has_gaps = not complete.all()
        values = np.empty((len(cells), len(self.metrics)))
        for at, cell in enumerate(cells):
            part = predictions.take(cell)
            part = part.take(np.flatnonzero(complete[cell])) if has_gaps else part
            values[at] = [metric.score(part) for metric in self.metrics]
        return values

    def _report_gaps(self, values: Floats, pooled: bool) -> None:
        gaps = np.asarray(np.isnan(values).any(axis=0))
        reasons = [
            f"{metric.name} in {count:,} (no rows were assessed, or {metric.undefined_when})"
            for metric, count in zip(self.metrics, gaps.sum(axis=0), strict=True)
            if count
        ]
        if reasons:
            sets = counted(len(gaps), "pooled set" if pooled else "assessment set")
            warn(f"Of {sets}, there is no {' and no '.join(reasons)}. `n` counts the rest.")
