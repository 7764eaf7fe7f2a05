"""The interface of everything that gives intervals for new rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from tidyuq._checks import Levels, check_levels
from tidyuq._frames import Frame, Table
from tidyuq._objects import Floats, Pipeable
from tidyuq.fitting.outcome import Outcome

DEFAULT_LEVEL = 0.95


class Intervals(Pipeable, ABC):
    """Gives intervals for new rows. It is immutable, and pickles.

    Examples
    --------
    >>> import tidyuq as tq
    >>> data = tq.datasets.concrete()
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> fits = tq.fit_resamples(tq.loo_cv(data), least_squares)
    >>> tq.int_conformal_cv(fits).predict(data.head(1), level=[0.8, 0.9]).round(1)
       .pred  .pred_lower  .pred_upper  .level
    0   53.5         40.2         66.7     0.8
    0   53.5         36.0         70.9     0.9
    """

    @property
    @abstractmethod
    def summary(self) -> str:
        """The method and its data, in one line."""

    @abstractmethod
    def columns(self, table: Table, levels: Sequence[float]) -> list[dict[str, Any]]:
        """For each level, the prediction and bound columns of every row."""

    @property
    def default_level(self) -> float:
        """The level that is used when none is given."""
        return DEFAULT_LEVEL

    def predict(self, new_data: Frame, *, level: Levels | None = None) -> Frame:
        """``.pred``, ``.pred_lower``, ``.pred_upper`` and ``.level`` for each row of `new_data`.

        `level` is 0.95 by default. A list gives one block of rows for each level.
        """
        table = Table.of(new_data, "new_data", allow_empty=True)
        return _stacked(table, [table.beside(block) for block in self._blocks(table, level)])

    def augment(self, new_data: Frame, *, level: Levels | None = None) -> Frame:
        """`new_data` with the columns of `predict` added."""
        table = Table.of(new_data, "new_data", allow_empty=True)
        return _stacked(table, [table.assign(block) for block in self._blocks(table, level)])

    def __repr__(self) -> str:
        return f"<intervals: {self.summary}>"

    def _blocks(self, table: Table, level: Levels | None) -> list[dict[str, Any]]:
        levels = check_levels(self.default_level if level is None else level)
        return [
            {**block, ".level": np.full(len(table), one)}
            for one, block in zip(levels, self.columns(table, levels), strict=True)
        ]


def bound_columns(outcome: Outcome, centre: Floats, lower: Floats, upper: Floats) -> dict[str, Any]:
    """Values on the model's scale as result columns, in the outcome's own units."""
    bounds = (np.where(np.isnan(centre), np.nan, bound) for bound in (lower, upper))
    names = (".pred", ".pred_lower", ".pred_upper")
    return dict(zip(names, map(outcome.invert, (centre, *bounds)), strict=True))


def _stacked(table: Table, frames: list[Frame]) -> Frame:
    return frames[0] if len(frames) == 1 else table.backend.stack(frames, keep_index=True)
