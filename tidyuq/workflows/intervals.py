"""The interface of everything that gives intervals for new rows."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tidyuq._checks import Levels, check_levels, refuse_clashes
from tidyuq._frames import Frame, Name, Table
from tidyuq._kernels.rounding import snapped
from tidyuq._objects import Floats, Pipeable
from tidyuq.predictions.classes import Classes
from tidyuq.predictions.leftovers import warn_of_earlier_predictions
from tidyuq.predictions.outcome import Outcome

DEFAULT_LEVEL = 0.95


class LevelPredictor(Pipeable, ABC):
    """What intervals and prediction sets share: one block of rows for each level."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """The method and its data, in one line."""

    @abstractmethod
    def columns(self, table: Table, levels: Sequence[float]) -> list[dict[str, Any]]:
        """For each level, the result columns of every row, in arrays made for this call."""

    @property
    def default_level(self) -> Levels:
        """The level that is used when none is given."""
        return DEFAULT_LEVEL

    def predict(self, new_data: Frame, *, level: Levels | None = None) -> Frame:
        """The result columns and ``.level``, for each row of `new_data`.

        `level` is 0.95 by default, or whatever a quantile method was built for. A list gives one
        block of rows for each level.
        """
        table = Table.of(new_data, "new_data", allow_empty=True)
        return self._frame(table, table.select([]), level)

    def augment(self, new_data: Frame, *, level: Levels | None = None) -> Frame:
        """`new_data` with the columns of `predict` added."""
        table = Table.of(new_data, "new_data", allow_empty=True)
        return self._frame(table, table, level)

    def _frame(self, table: Table, kept: Table, level: Levels | None) -> Frame:
        levels = check_levels(self.default_level if level is None else level)
        blocks = self.columns(table, levels)
        self._check_kept(kept, blocks[0])
        return stack_levels(kept, levels, blocks)

    def _check_kept(self, kept: Table, new: Collection[Name]) -> None:
        """Sets are made from the frame's own predictions, and so leave none behind."""


class Intervals(LevelPredictor):
    """Gives intervals for new rows. It is immutable, and pickles.

    ``predict(new_data, level=0.95)`` gives ``.pred``, ``.pred_lower``, ``.pred_upper`` and
    ``.level``, and `augment` adds them to `new_data`.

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

    def __repr__(self) -> str:
        return f"<intervals: {self.summary}>"

    def _check_kept(self, kept: Table, new: Collection[Name]) -> None:
        # Intervals for probabilities add to a fit's columns, and have no class of their own.
        of_the_fit = [] if ".pred" in new else [".pred_class", ".event", ".equivocal"]
        warn_of_earlier_predictions(kept, {*new, ".level", *of_the_fit})


def bound_columns(
    outcome: Outcome, centre: Floats, lower: Floats, upper: Floats, *, may_tie: bool = False
) -> dict[str, Any]:
    """Values on the model's scale as result columns, in the outcome's own units.

    Bounds that `may_tie` with outcomes are freed of rounding, so that they hold those outcomes.
    """
    unknown = np.isnan(centre)
    if unknown.any():
        lower, upper = (np.where(unknown, np.nan, one) for one in (lower, upper))
    centre, lower, upper = map(outcome.invert, (centre, lower, upper))
    if may_tie:
        lower, upper = snapped(lower, centre), snapped(upper, centre)
    return {".pred": centre, ".pred_lower": lower, ".pred_upper": upper}


def probability_columns(
    classes: Classes,
    centre: Floats,
    lower: Floats,
    upper: Floats,
    names: Mapping[str, Name] | None = None,
) -> dict[Any, Any]:
    """Each class's probability with its bounds, from rows × classes or else from the event's.

    `names` chooses the classes and their columns. An event that was given comes along.
    """
    names = names or dict(zip(classes.names, classes.columns, strict=True))
    refuse_clashes(names.values(), [end for name in names.values() for end in bound_names(name)])
    columns: dict[Any, Any] = {}
    for label, name in names.items():
        code, own = classes.names.index(label), [centre, lower, upper]
        if centre.ndim > 1:
            own = [one[:, code] for one in own]
        elif code != classes.event:
            own = [1 - centre, 1 - upper, 1 - lower]
        columns |= dict(zip([name, *bound_names(name)], own, strict=True))
    return columns | (classes.event_column(len(centre)) if classes.event_was_given else {})


def bound_names(name: Name) -> tuple[str, str]:
    """The columns that hold a prediction column's bounds."""
    return f"{name}_lower", f"{name}_upper"


def stack_levels(table: Table, levels: Sequence[float], blocks: Sequence[dict[str, Any]]) -> Frame:
    """The table once for each level, with that level's columns and ``.level`` added."""
    frames = [
        table.take_over({**block, ".level": np.full(len(next(iter(block.values()))), level)})
        for level, block in zip(levels, blocks, strict=True)
    ]
    return table.in_blocks(frames)
