"""The result of `int_validate`, as the `collect_*` functions read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._frames import Frame, Labels, Names
from tidyuq._objects import Floats, Ints
from tidyuq._parallel import Attempt
from tidyuq.comparison.interval_metrics import COUNTS, MEANS, Scored
from tidyuq.errors import TidyuqError
from tidyuq.intervals.metrics import BOUNDS
from tidyuq.predictions.outcome import Outcome
from tidyuq.resampling.split import Splits
from tidyuq.workflows.assessed import Assessed, Variant, entry_frame
from tidyuq.workflows.results import Collectable
from tidyuq.workflows.scores import Scores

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
            "`collect_metrics`, `collect_predictions` or `compare_metrics`."
        )

    def take(self, positions: Ints) -> Self:
        results = [self.results[at] for at in positions]
        return replace(self, outer=self.outer.take(positions), results=results)

    def prediction_frame(self, by: Names | None, *, with_ids: bool = True) -> Frame:
        rows, owners, values = self._entries()
        method, level, entry = np.indices((*values.shape[:2], len(rows))).reshape(3, -1)
        found: dict[str, Any] = {name: values[:, :, at].ravel() for at, name in enumerate(COLUMNS)}
        found |= {".method": Labels(method, self.methods), ".level": np.take(self.levels, level)}
        ids = owners[entry] if with_ids else None
        return entry_frame(self.outer, rows[entry], ids, [self.outcome.name], by, [found])

    def metric_frame(self, by: Names | None, *, summarize: bool) -> Frame:
        scored = self.scored(self.levels)
        # Splits that failed were counted when they did.
        made = np.flatnonzero([one.error is None for one in self.results])
        scores = Scores.of(scored if len(made) == len(self.results) else scored.take(made), by)
        with np.errstate(invalid="ignore"):  # an infinite mean has no standard error
            return scores.frame(summarize=summarize)

    def scored(self, levels: Sequence[float], *, with_counts: bool = True) -> Assessed:
        """Each method at each of these levels, as variants that metrics can score."""
        rows, owners, values = self._entries()
        y = self.outcome.observed(self.outer.table)[rows]
        variants = []
        for method, blocks in zip(self.methods, values, strict=True):
            for level in levels:
                keys: dict[str, Any] = {".method": method, ".level": level}
                bounds = blocks[self.levels.index(level), 1:]
                variants.append(Variant(keys, Scored.of(y, bounds, level, keeps_gaps=with_counts)))
        sizes = np.bincount(owners, minlength=len(self.outer))
        metrics = MEANS + COUNTS * with_counts
        return Assessed(self.outer, self.outcome.name, None, rows, sizes, variants, metrics)

    def _predictions_of(self, positions: Ints) -> Frame:
        return self.take(positions).prediction_frame(None, with_ids=False)

    def _to_score(self, positions: Ints) -> Assessed:
        return self.take(positions).scored(self.levels)

    def _entries(self) -> tuple[Ints, Ints, Floats]:
        """The assessed rows end to end, the position of each one's split, and their intervals."""
        made = {at: one.value for at, one in enumerate(self.results) if one.value is not None}
        if not made:
            raise TidyuqError("None of these splits has intervals. See `collect_notes` for why.")
        rows, sizes = self.outer.scheme.assessments(self.outer.numbers[list(made)])
        return rows, np.repeat(list(made), sizes), np.concatenate(list(made.values()), axis=3)
