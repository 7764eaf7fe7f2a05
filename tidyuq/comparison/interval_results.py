"""The result of `int_validate`, as the `collect_*` functions read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._checks import refuse_clashes
from tidyuq._frames import Frame, Labels, Names, as_names, group_rows
from tidyuq._kernels.scoring import mean_and_std_err
from tidyuq._kernels.segments import combine_codes
from tidyuq._objects import Floats, Ints
from tidyuq._parallel import Attempt
from tidyuq.errors import TidyuqError
from tidyuq.fitting.assessed import Assessed
from tidyuq.fitting.outcome import Outcome
from tidyuq.fitting.results import Collectable
from tidyuq.intervals.metrics import BOUNDS, Tally, interval_figures
from tidyuq.resampling.split import Splits

COLUMNS = (".pred", *BOUNDS)


@dataclass(frozen=True, eq=False)
class IntervalResult(Collectable):
    """Each split's intervals for its assessment rows (methods × levels × `COLUMNS` × rows)."""

    outer: Splits
    outcome: Outcome
    methods: tuple[str, ...]
    levels: tuple[float, ...]
    results: Sequence[Attempt[Floats]]

    @property
    def splits(self) -> Splits:
        return self.outer

    @property
    def attempts(self) -> Sequence[Attempt[Any]]:
        return self.results

    @property
    def assessed(self) -> Assessed:
        raise TidyuqError(
            "This needs the result of `fit_resamples`, not of `int_validate`. Read that with "
            "`collect_metrics` or `collect_predictions`."
        )

    def take(self, positions: Ints) -> Self:
        results = [self.results[at] for at in positions]
        return replace(self, outer=self.outer.take(positions), results=results)

    def prediction_frame(self, by: Names | None, *, with_ids: bool = True) -> Frame:
        table, (rows, owners, values) = self.outer.table, self._entries()
        method, level, entry = np.indices((*values.shape[:2], len(rows))).reshape(3, -1)
        carried = [self.outcome.name, *(table.require(one, "by") for one in as_names(by))]
        ids = self.outer.id_columns(owners[entry]) if with_ids else {}
        found = {name: values[:, :, at].ravel() for at, name in enumerate(COLUMNS)}
        found |= self._keys(method, level)
        refuse_clashes(carried, [*ids, ".row", *found])
        own = {name: table.series(name, rows[entry]) for name in carried}
        return table.backend.build({**ids, ".row": rows[entry], **own, **found})

    def metric_frame(self, by: Names | None, *, summarize: bool, with_ids: bool = True) -> Frame:
        table, (rows, owners, values) = self.outer.table, self._entries()
        if not len(rows):
            raise TidyuqError("These splits hold out no rows, so there is nothing to score.")
        groups, y = group_rows(table, by), self.outcome.observed(table)[rows]
        # As in every result, one-row assessment sets are scored together.
        pooled = (
            self.outer.scheme.kind != "bootstrap" and np.median(np.bincount(owners)[owners]) <= 1
        )
        cells, examples = combine_codes([owners * (not pooled), groups.codes[rows]])
        names, scores = self._scores(cells, len(examples), y, values)
        row_groups = groups.codes[rows[examples]]
        if summarize:
            present = np.unique(row_groups)
            with np.errstate(invalid="ignore"):  # an infinite mean has no standard error
                parts = [mean_and_std_err(scores[row_groups == one], axis=0) for one in present]
            mean, n, std_err = (np.ravel(one) for one in zip(*parts, strict=True))
            row_groups, figures = present, {"mean": mean, "n": n.astype(int), "std_err": std_err}
        else:
            figures = {".estimate": scores.ravel()}
        outer, method, level, metric = np.indices((len(row_groups), *scores.shape[1:])).reshape(
            4, -1
        )
        ids: dict[str, Labels] = {}
        if with_ids and not summarize:
            pooled_id = {"id": Labels.constant("Pooled", len(outer))}
            ids = pooled_id if pooled else self.outer.id_columns(owners[examples][outer])
        found = {
            ".metric": Labels(metric, names),
            ".estimator": Labels.constant("standard", len(outer)),
            **self._keys(method, level),
            **figures,
        }
        refuse_clashes(groups.names, [*ids, *found])
        return table.backend.build({**ids, **groups.columns(row_groups[outer]), **found})

    def _predictions_of(self, position: int) -> Frame | None:
        if self.results[position].error is not None:
            return None
        return self.take(np.array([position])).prediction_frame(None, with_ids=False)

    def _metrics_of(self, position: int) -> Frame | None:
        if self.results[position].error is not None:
            return None
        return self.take(np.array([position])).metric_frame(None, summarize=False, with_ids=False)

    def _keys(self, method: Ints, level: Ints) -> dict[str, Any]:
        return {".method": Labels(method, self.methods), ".level": np.take(self.levels, level)}

    def _entries(self) -> tuple[Ints, Ints, Floats]:
        """The assessed rows end to end, the position of each one's split, and their intervals."""
        made = {at: one.value for at, one in enumerate(self.results) if one.value is not None}
        if not made:
            raise TidyuqError("None of these splits has intervals. See `collect_notes` for why.")
        rows, sizes = self.outer.scheme.assessments(self.outer.numbers[list(made)])
        return rows, np.repeat(list(made), sizes), np.concatenate(list(made.values()), axis=3)

    def _scores(
        self, cells: Ints, n_cells: int, y: Floats, values: Floats
    ) -> tuple[tuple[str, ...], Floats]:
        """The metrics' names, and their values (cells × methods × levels × metrics)."""
        figures = [
            interval_figures(
                Tally(cells, n_cells, ~(np.isnan(y) | np.isnan(lower))),
                y,
                lower,
                upper,
                level,
            )
            for method in values
            for level, (_, lower, upper) in zip(self.levels, method, strict=True)
        ]
        scores = np.array([list(one.values()) for one in figures], float)
        shape = (*values.shape[:2], len(figures[0]), n_cells)
        return tuple(figures[0]), np.moveaxis(scores.reshape(shape), 3, 0)
