"""The names of prediction columns, and the place of a frame's predictions among its columns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._frames import Name, Table
from tidyuq.predictions.classes import Classes
from tidyuq.predictions.outcome import Numeric, Outcome, PredictionType
from tidyuq.predictions.predictions import Predictions

NUMBER, CLASS, SCORE, SET = ".pred", ".pred_class", ".score", ".pred_set"
EVENT, EQUIVOCAL, LEVEL, SET_SIZE = ".event", ".equivocal", ".level", ".set_size"
WARM_UP, CONFIG, SIDE = ".warm_up", ".config", ".side"
PREFIX = ".pred_"
"""Before a class's name, it makes the name of that class's probability column."""

# Lets through float32 and probabilities that were rounded for a file.
_ROUNDING_OF_ONE = 1e-6
_ROUNDING_PER_CLASS = 0.0051


def bound_names(name: Name) -> tuple[str, str]:
    """The columns that hold a prediction column's bounds."""
    return f"{name}_lower", f"{name}_upper"


BOUNDS = bound_names(NUMBER)


@dataclass(frozen=True, eq=False)
class Columns(ABC):
    """Where a frame keeps one type of prediction. A fitted step reads new frames through it."""

    type: ClassVar[PredictionType]

    @property
    @abstractmethod
    def outcome(self) -> Outcome:
        """What the columns predict."""

    @property
    @abstractmethod
    def names(self) -> list[Name]:
        """The columns."""

    @abstractmethod
    def read(self, table: Table) -> Floats:
        """The checked values. They may be the frame's own memory, which nothing may keep."""

    def within(self, table: Table) -> Self:
        """The columns that serve in another table."""
        return self

    def predictions(self, table: Table) -> Predictions:
        """The predictions in a table of new rows."""
        own = self.within(table)
        return replace(
            Predictions.of_new_rows(self.outcome, {self.type: own.read(table)}, table), columns=own
        )


@dataclass(frozen=True, eq=False)
class NumberColumn(Columns):
    """The predictions of a regression."""

    name: Name
    truth: Name = None

    type = "numeric"

    @property
    def outcome(self) -> Numeric:
        return Numeric(column=self.truth)

    @property
    def names(self) -> list[Name]:
        return [self.name]

    def read(self, table: Table) -> Floats:
        return table.numbers_in_place(self.name)[0]


@dataclass(frozen=True, eq=False)
class QuantileColumns(Columns):
    """A low and a high quantile from any system."""

    lower: Name
    upper: Name
    truth: Name = None

    type = "quantiles"

    @property
    def outcome(self) -> Numeric:
        return Numeric(column=self.truth)

    @property
    def names(self) -> list[Name]:
        return [self.lower, self.upper]

    def read(self, table: Table) -> Floats:
        """Rows × 1 level × 2."""
        names = [table.require(self.lower, "lower"), table.require(self.upper, "upper")]
        return table.matrix_in_place(names)[0][:, None]

    def predictions(self, table: Table) -> Predictions:
        """With the table's own numbers, or else the quantiles' midpoints."""
        found = super().predictions(table)
        if NUMBER in table:
            return found.with_estimates({"numeric": table.numbers_in_place(NUMBER)[0]})
        return found.with_estimates({"numeric": found.estimates["quantiles"][:, 0].mean(axis=1)})


@dataclass(frozen=True, eq=False)
class ClassColumns(Columns):
    """A column for each class. Of two classes, one may have none."""

    classes: Classes
    by_class: Mapping[str, Name]

    @property
    def outcome(self) -> Classes:
        return self.classes

    @property
    def names(self) -> list[Name]:
        return list(self.by_class.values())

    @property
    def depends_on_event(self) -> bool:
        """Whether only the event says which class the column is about."""
        return len(self.names) == 1 and not str(*self.names).startswith(PREFIX)

    def in_class_order(self) -> Self:
        """The same columns, whatever their order in the frame."""
        labels = [label for label in self.classes.names if label in self.by_class]
        return replace(self, by_class={label: self.by_class[label] for label in labels})


@dataclass(frozen=True, eq=False)
class ScoreColumns(ClassColumns):
    """Unbounded scores, such as a support vector machine's."""

    type = "score"

    def read(self, table: Table) -> Floats:
        """The event's score or, for several classes, all of theirs."""
        labels, values = list(self.by_class), table.matrix(self.names)
        values[np.isnan(values).any(axis=1)] = np.nan
        if len(self.classes) > 2:
            return values[:, [labels.index(label) for label in self.classes.names]]
        # A workflow says in `.event` which class its `.score` is for.
        if self.names == [SCORE] and (owner := inherited_event(table, None)) is not None:
            labels = [self.classes.with_event(owner).event_name]
        signs = [1.0 if label == self.classes.event_name else -1.0 for label in labels]
        return np.asarray(values @ signs)


@dataclass(frozen=True, eq=False)
class ProbabilityColumns(ClassColumns):
    """The probabilities of classes."""

    type = "prob"

    @classmethod
    def usual(cls, classes: Classes) -> Self:
        """The columns that a fit gives: ``.pred_<class>``."""
        return cls(classes, {name: PREFIX + name for name in classes.names})

    def within(self, table: Table) -> Self:
        """Of two usual columns, another table may have either or both."""
        usual = self.usual(self.classes).by_class
        is_usual = all(name == usual[label] for label, name in self.by_class.items())
        present = {label: name for label, name in usual.items() if name in table}
        if is_usual and len(present) >= len(usual) - (len(usual) == 2):
            return replace(self, by_class=present)
        return self

    def read(self, table: Table) -> Floats:
        """The probabilities (rows × classes); a row with any missing is all NaN."""
        names, order = self.names, self.classes.names
        if not any(str(name).startswith(PREFIX) or name in names for name in table.names):
            raise TidyuqError(
                f"`{table.argument}` has no column {listing(names, 3)}. Add the model's "
                "probabilities first, as `fit.augment(new_data)` does."
            )
        if len(names) < len(order):
            probabilities = np.empty((len(table), 2), order="F")
            given, values = order.index(next(iter(self.by_class))), table.matrix_in_place(names)[0]
            _check_range(names, values)
            np.clip(values[:, 0], 0, 1, out=probabilities[:, given])
            np.subtract(1, probabilities[:, given], out=probabilities[:, 1 - given])
            return probabilities
        in_order = [self.by_class[label] for label in order]
        values = table.matrix_in_place(in_order)[0]
        _check_range(in_order, values)
        probabilities = np.clip(values, 0, 1)
        totals = probabilities.sum(axis=1)
        wrong = np.flatnonzero(np.abs(totals - 1) > _ROUNDING_PER_CLASS * len(names))
        if len(wrong):
            raise TidyuqError(
                f"Columns {listing(names)} must sum to 1, but sum to {totals[wrong[0]]:g} in "
                f"row {wrong[0]}. Give one probability column for each class, and no others."
            )
        probabilities[np.flatnonzero(np.isnan(totals))] = np.nan
        return probabilities


def inherited_event(table: Table, event: object) -> object:
    """The caller's event, or else the one that a workflow left in the `.event` column."""
    if event is not None or EVENT not in table:
        return event
    events = table.labels(EVENT).present()
    if len(events) > 1:
        raise TidyuqError(f'Column ".event" holds {listing(events)}. Choose one with `event=`.')
    return events[0] if events else None


def _check_range(names: Sequence[Name], values: Floats) -> None:
    lows, highs = np.fmin.reduce(values, initial=1), np.fmax.reduce(values, initial=0)
    is_outside = (lows < -_ROUNDING_OF_ONE) | (highs > 1 + _ROUNDING_OF_ONE)
    if is_outside.any():
        at = is_outside.argmax()
        name, low, high = names[at], np.nanmin(values[:, at]), np.nanmax(values[:, at])
        remedy = "If these are percentages, divide by 100."
        if low < -_ROUNDING_OF_ONE:
            remedy = (
                'If they are unbounded scores, use `cal_estimate_logistic(scale="score")` first.'
            )
        raise TidyuqError(
            f"Column {show(name)} must hold probabilities, but runs from {low:g} to {high:g}. "
            + remedy
        )
