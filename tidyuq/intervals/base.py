"""`Intervals` and `PredictionSets`, and the interface of the methods behind them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tidyuq._core.arrays import padded
from tidyuq._core.checks import Levels, check_levels, listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Pipeable
from tidyuq._frames import AnyFrame, Name, NewData, Table
from tidyuq.intervals.bounds import ENDS
from tidyuq.predictions import Numeric, Outcome, Predictions, is_missing, prediction_columns
from tidyuq.predictions.writing import without_last_prediction
from tidyuq.workflows.fit import FittedWorkflow
from tidyuq.workflows.step import FittedStep, HoldsStep

DEFAULT_LEVEL = 0.95


class LevelMethod[Rows](ABC):
    """A fitted method that gives intervals or sets at any level."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """The method and its data, in one line."""

    @abstractmethod
    def at_levels(self, rows: Rows, levels: Sequence[float], /) -> list[Predictions]:
        """The predictions of every row at each level, in arrays made for this call."""

    @property
    def default_level(self) -> Levels:
        return DEFAULT_LEVEL

    def bare_step(self) -> ConformalStep | None:
        """The step that does the same for any model's predictions, if there is one."""
        return None


LevelPredictor = LevelMethod[Table]
"""One that predicts new rows itself."""


class ConformalStep(LevelMethod[Predictions], FittedStep):
    """One that adds bounds or sets to given predictions."""

    protects = ("predictions",)

    def apply(self, predictions: Predictions) -> Predictions:
        return self.at_levels(predictions, check_levels(self.default_level))[0]

    def bare_step(self) -> ConformalStep | None:
        return self


@dataclass(frozen=True, eq=False)
class AtLevel(FittedStep):
    """In a workflow: bounds or sets at one level, beside the predictions that it is given."""

    method: ConformalStep | LevelPredictor
    level: float

    protects = ("predictions",)

    @property
    def summary(self) -> str:
        return f"{self.method.summary}, at level {self.level:g}"

    def apply(self, predictions: Predictions) -> Predictions:
        known = ~is_missing(next(iter(predictions.estimates.values())))
        if isinstance(self.method, ConformalStep):
            (found,) = self.method.at_levels(predictions, [self.level])
        else:
            # The workflow's own model has already said why it cannot predict the other rows.
            rows = predictions if known.all() else predictions.take(np.flatnonzero(known))
            (found,) = self.method.at_levels(rows.own_table, [self.level])
        added = found.only(*ENDS, "set").expressed_as(predictions.outcome).estimates
        if len(found) < len(predictions):
            added = {kind: padded(values, known) for kind, values in added.items()}
        return predictions.with_estimates(added).at_level_of(found)


class PredictionSource(Protocol):
    """A fitted workflow, or the columns in which frames bring their predictions."""

    def predictions(self, table: Table, /) -> Predictions:
        """The predictions of new rows."""


@dataclass(frozen=True, eq=False)
class Conformalised[AnyStep: "ConformalStep"](LevelPredictor):
    """A conformal step after the source of its predictions."""

    source: PredictionSource
    step: AnyStep

    @property
    def summary(self) -> str:
        return self.step.summary

    @property
    def default_level(self) -> Levels:
        return self.step.default_level

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        return self.step.at_levels(self.source.predictions(table), levels)

    def bare_step(self) -> ConformalStep | None:
        return self.step.bare_step()


@dataclass(frozen=True, eq=False)
class Floored(LevelPredictor):
    """Intervals that stop at the least outcome that their model allows."""

    predictor: LevelPredictor
    least: float

    @property
    def summary(self) -> str:
        return self.predictor.summary

    @property
    def default_level(self) -> Levels:
        return self.predictor.default_level

    def bare_step(self) -> ConformalStep | None:
        return self.predictor.bare_step()  # a workflow keeps to its own model's range

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        return [
            one.with_estimates({end: np.maximum(one.estimates[end], self.least) for end in ENDS})
            for one in self.predictor.at_levels(table, levels)
        ]


@dataclass(frozen=True, eq=False, repr=False)
class _ByLevel(Pipeable, HoldsStep):
    """What intervals and prediction sets share: one block of rows for each level."""

    _predictor: LevelPredictor

    @explains_habits
    def predict(self, new_data: NewData, *, level: Levels | None = None) -> AnyFrame:
        """The result columns and ``.level``, for each row of `new_data`.

        `level` is 0.95 by default, or whatever a quantile method was built for. A list gives one
        block of rows for each level.
        """
        table = Table.of_new(new_data)
        return self._frame(table, table.select([]), level)

    @explains_habits
    def augment(self, new_data: NewData, *, level: Levels | None = None) -> AnyFrame:
        """`new_data` with the columns of `predict` added."""
        table = Table.of_new(new_data)
        return self._frame(table, table, level)

    def _as_step(self, level: float | None, *, for_refits: bool) -> FittedStep:
        predictor = self._predictor
        method = predictor.bare_step() or predictor
        if for_refits and method is predictor:
            raise TidyuqError(
                f"This ({predictor.summary}) predicts with models of its own, which a new fit "
                "would not change. Add it to a fit, or use `add_intervals` or `add_sets`."
            )
        levels = check_levels(predictor.default_level if level is None else level)
        if len(levels) > 1:
            raise TidyuqError(f"A step serves one level. Give `level` one of {listing(levels)}.")
        return AtLevel(method, levels[0])

    def _frame(self, table: Table, kept: Table, level: Levels | None) -> AnyFrame:
        levels = check_levels(self._predictor.default_level if level is None else level)
        found = self._predictor.at_levels(table, levels)
        blocks = [self._columns(one) for one in found]
        kept = self._beside(kept, blocks[0], found[0].outcome)
        return kept.in_blocks([kept.take_over(block) for block in blocks])

    def _columns(self, predictions: Predictions) -> dict[Name, Any]:
        return prediction_columns(predictions)

    def _beside(self, table: Table, new: Mapping[Name, Any], outcome: Outcome) -> Table:
        """The columns that stay beside the new ones."""
        return without_last_prediction(table, new, outcome)


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(_ByLevel):
    """Gives intervals for new rows. It is immutable.

    ``predict(new_data, level=0.95)`` gives ``.pred``, ``.pred_lower``, ``.pred_upper`` and
    ``.level``, and `augment` adds them to `new_data`. A bound on one side also gets ``.side``.
    Bounds keep to the range that the model declares: 0 and up for a Poisson or gamma model.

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
        return f"<intervals: {self._predictor.summary}>"


@dataclass(frozen=True, eq=False, repr=False)
class PredictionSets(_ByLevel):
    """Gives a set of classes for each new row of probabilities. It is immutable.

    ``predict(new_data, level=0.95)`` gives ``.pred_set`` (tuples in pandas, lists in polars),
    ``.set_size`` and ``.level``, and `augment` adds them to `new_data`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": ["a", "b"] * 10, ".pred_a": [0.8, 0.3] * 10})
    >>> tq.set_conformal(rows, "y")
    <prediction sets: LAC for y, from 20 calibration rows>
    """

    def __repr__(self) -> str:
        return f"<prediction sets: {self._predictor.summary}>"

    def _columns(self, predictions: Predictions) -> dict[Name, Any]:
        return prediction_columns(predictions.only("set"))

    def _beside(self, table: Table, new: Mapping[Name, Any], outcome: Outcome) -> Table:
        return table  # sets are made from the frame's own predictions, so those stay valid


def predictor_of(x: Intervals | PredictionSets) -> LevelPredictor:
    """The method behind a user's object."""
    return x._predictor


def intervals_within_range(predictor: LevelPredictor, fit: FittedWorkflow | None) -> Intervals:
    """The user's object, whose bounds keep to the range that the model of `fit` declares."""
    if fit is None or np.isinf(fit.least):
        return Intervals(predictor)
    return Intervals(Floored(predictor, float(fit.outcome.to_own_units(np.array(fit.least)))))


def require_numeric(outcome: Outcome) -> None:
    """Raise if the model is a classifier."""
    if not isinstance(outcome, Numeric):
        raise TidyuqError(
            f"Prediction intervals need a numeric outcome, but the model classifies "
            f"{show(outcome.column)}. Use a regression model, or `set_conformal` for sets of "
            "classes."
        )
