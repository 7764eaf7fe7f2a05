"""Results that a split table carries, and the columns through which it shows them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from tidyuq._checks import counted, show
from tidyuq._frames import Frame, Labels, Names
from tidyuq._objects import Ints
from tidyuq._parallel import Attempt, replay_warnings
from tidyuq.errors import TidyuqError, warn
from tidyuq.resampling.columns import ListColumn
from tidyuq.resampling.resamples import Resamples
from tidyuq.resampling.split import Splits
from tidyuq.workflows.assessed import Assessed
from tidyuq.workflows.scores import Scores


class Collectable(ABC):
    """What the `collect_*` functions read. `fit_resamples` and `cal_validate` each give one."""

    @property
    @abstractmethod
    def splits(self) -> Splits:
        """The splits that it covers."""

    @property
    @abstractmethod
    def assessed(self) -> Assessed:
        """The held-out predictions."""

    @property
    @abstractmethod
    def attempts(self) -> Sequence[Attempt[Any]]:
        """Each split's errors and warnings."""

    @abstractmethod
    def take(self, positions: Ints) -> Self:
        """The result for some of the splits."""

    def metric_frame(self, by: Names | None, *, summarize: bool) -> Frame:
        return Scores.of(self.assessed, by).frame(summarize=summarize)

    def prediction_frame(self, by: Names | None) -> Frame:
        return self.assessed.prediction_frame(by)

    def note_frame(self, *, with_ids: bool = True) -> Frame:
        notes = [
            (position, kind, text)
            for position, one in enumerate(self.attempts)
            for kind, text in _notes_of(one)
        ]
        positions = np.array([position for position, _, _ in notes], np.intp)
        return self.splits.table.backend.build(
            {
                **(self.splits.id_columns(positions) if with_ids else {}),
                "type": Labels.of([kind for _, kind, _ in notes]),
                "note": Labels.of([text for _, _, text in notes]),
            }
        )

    def cell_makers(self) -> dict[str, Callable[[int], Any]]:
        """The list columns that it adds to the table. Cells are computed when asked for."""
        return {
            ".predictions": partial(self._unless_failed, self._predictions_of),
            ".metrics": partial(self._unless_failed, self._metrics_of),
            ".notes": self._note_frame_of,
        }

    def preview(self, column: str, position: int) -> str:
        """How a cell prints."""
        notes = len(_notes_of(self.attempts[position]))
        if column == ".notes":
            return f"<DataFrame [{notes} × 2]>"
        if self.attempts[position].error is not None:
            return "None"
        return "<Fit>" if column == ".fit" else "<DataFrame>"

    def _unless_failed(self, make: Callable[[Ints], Frame], position: int) -> Frame | None:
        return make(np.array([position])) if self.attempts[position].error is None else None

    def _predictions_of(self, positions: Ints) -> Frame:
        return self.assessed.take(positions).prediction_frame(with_ids=False)

    def _to_score(self, positions: Ints) -> Assessed:
        return self.assessed.take(positions)

    def _metrics_of(self, positions: Ints) -> Frame:
        scores = Scores.of(self._to_score(positions), alone=True)
        return scores.frame(summarize=False, with_ids=False)

    def _note_frame_of(self, position: int) -> Frame:
        return self.take(np.array([position])).note_frame(with_ids=False)


@dataclass(frozen=True, eq=False)
class _Redo:
    """The recipe of a result's column."""

    redo: Callable[[Splits], Collectable]
    column: str

    def __call__(self, splits: Splits) -> ListColumn:
        if self.column != ".fit":
            raise TidyuqError(
                f"Column {show(self.column)} is about the rows left out, so neither it nor "
                "anything made from it has a value on the original data. Use `optimism`, or "
                "bootstrap held-out predictions with `statistics=` a metric."
            )
        return ListColumn(self.redo(splits).cell_makers()[self.column], np.arange(len(splits)))


def attach(
    resamples: Resamples, result: Collectable, redo: Callable[[Splits], Collectable] | None = None
) -> Resamples:
    """The table with a result and its columns, in place of any earlier result.

    `redo` does the same work on other splits of the data, such as the original data.
    """
    earlier = resamples.result.cell_makers() if isinstance(resamples.result, Collectable) else {}
    cells = {name: column for name, column in resamples.cells.items() if name not in earlier}
    for name, cell in result.cell_makers().items():
        recipe = None if redo is None else _Redo(redo, name)
        cells[name] = ListColumn(
            cell, np.arange(len(resamples)), recipe, partial(result.preview, name)
        )
    return replace(resamples, cells=cells, result=result)


def report_attempts(attempts: Sequence[Attempt[Any]], noun: str) -> None:
    """Pass on the splits' warnings, and count their failures."""
    errors = [one.error for one in attempts if one.error is not None]
    replay_warnings(attempts)
    if errors:
        warn(
            f"{len(errors):,} of {counted(len(attempts), noun)} failed, and those splits are "
            f"skipped; `collect_notes` lists them. The first error: {errors[0]}"
        )


def _notes_of(attempt: Attempt[Any]) -> list[tuple[str, str]]:
    error = attempt.error
    errors = [] if error is None else [("error", f"{type(error).__name__}: {error}")]
    return errors + [("warning", message) for _, message in attempt.warnings]
