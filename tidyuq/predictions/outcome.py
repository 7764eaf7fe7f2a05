"""What is predicted: the interface that numbers and classes share, and the numeric outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Array, Bools, Floats
from tidyuq._frames import Name, Table

type Mode = Literal["regression", "classification"]

type PredictionType = Literal[
    "numeric", "class", "prob", "score", "lower", "upper", "equivocal", "set", "spread", "quantiles"
]
type Estimates = dict[PredictionType, Array]
"""Arrays by type of prediction, each with rows on its first axis. `Predictions` lists the types."""

TRANSFORMS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "log": (np.log, np.exp),
    "log10": (np.log10, lambda values: 10.0**values),
    "log1p": (np.log1p, np.expm1),
    # Squaring a negative lower bound would turn it into a positive one.
    "sqrt": (np.sqrt, lambda values: np.square(np.maximum(values, 0))),
}


@dataclass(frozen=True, eq=False)
class Outcome(ABC):
    """A `Numeric` or `Classes`. It turns a frame's column, and a model's output, into arrays."""

    column: Name = field(default=None, kw_only=True)
    """The column of observed outcomes. A calibrator's saved file does not name it."""

    mode: ClassVar[Mode]
    types: ClassVar[tuple[PredictionType, ...]]
    """What a model can predict for such an outcome."""
    main_type: ClassVar[PredictionType]
    """The type that says the most, and that bounds are about."""
    missing_value: ClassVar[float]

    @abstractmethod
    def observed(self, table: Table) -> Array:
        """The outcomes: numbers in their own units, or class codes."""

    @abstractmethod
    def estimates(self, values: Floats, *, with_class: bool = True) -> Estimates:
        """The predictions that follow from a model's numbers or probabilities."""

    @abstractmethod
    def missing_estimates(self, types: Collection[PredictionType], n: int) -> Estimates:
        """Predictions for `n` rows that have none."""

    @abstractmethod
    def bounded(self, centre: Floats, lower: Floats, upper: Floats) -> Estimates:
        """The predictions that follow from a model's output and its bounds."""

    @abstractmethod
    def converted(self, estimates: Estimates, source: Outcome) -> Estimates:
        """Predictions of the same outcome, given on another scale or with another class order."""

    @abstractmethod
    def is_like(self, other: Outcome) -> bool:
        """Whether arrays of predictions mean the same for both."""

    def read(self, table: Table, usable: Bools | bool = True) -> Array:
        """The outcomes as a model gets them. Only `usable` rows must have a value on its scale."""
        return self.observed(table)

    def to_model_scale(self, values: Floats) -> Floats:
        """Values in the outcome's own units, transformed; not finite where that is impossible."""
        return values

    def to_own_units(self, values: Floats) -> Floats:
        """Values on the model's scale, with any transform undone."""
        return values

    @property
    def untransformed(self) -> Self:
        """This outcome in its own units, as users and metrics see it."""
        return self


@dataclass(frozen=True, eq=False)
class Numeric(Outcome):
    """A number, which a model may predict on a transformed scale."""

    transform: str | None = None

    mode = "regression"
    types = ("numeric",)
    main_type = "numeric"
    missing_value = np.nan

    def observed(self, table: Table) -> Floats:
        if table.kind(self.column) == "time":
            raise TidyuqError(
                f"The outcome {show(self.column)} holds dates or durations. Convert it to a "
                "number in the unit that you want predictions in."
            )
        return table.numbers(self.column)

    def estimates(self, values: Floats, *, with_class: bool = True) -> Estimates:
        return {"numeric": values}

    def missing_estimates(self, types: Collection[PredictionType], n: int) -> Estimates:
        return {kind: np.full(n, np.nan) for kind in types}

    def bounded(self, centre: Floats, lower: Floats, upper: Floats) -> Estimates:
        if (unknown := np.isnan(centre)).any():
            lower, upper = (np.where(unknown, np.nan, one) for one in (lower, upper))
        return {"numeric": centre, "lower": lower, "upper": upper}

    def converted(self, estimates: Estimates, source: Outcome) -> Estimates:
        if not isinstance(source, Numeric):
            raise TidyuqError("This needs predicted numbers, but the predictions are classes.")
        if source.transform == self.transform:
            return estimates
        # A spread is a distance on the old scale, and means nothing on the new one.
        points = {kind: values for kind, values in estimates.items() if kind != "spread"}
        return {kind: self.to_model_scale(source.to_own_units(one)) for kind, one in points.items()}

    def is_like(self, other: Outcome) -> bool:
        return isinstance(other, Numeric) and (self.column, self.transform) == (
            other.column,
            other.transform,
        )

    def read(self, table: Table, usable: Bools | bool = True) -> Floats:
        observed = self.observed(table)
        if self.transform is None:
            return observed
        values = self.to_model_scale(observed)
        impossible = ~np.isfinite(values) & ~np.isnan(observed)
        values[impossible] = np.nan
        impossible &= usable
        if impossible.any():
            raise TidyuqError(
                f"Column {show(self.column)} holds {observed[impossible][0]:g}, which has no "
                f"{self.transform}. Choose another transform, or remove such rows."
            )
        return values

    def to_model_scale(self, values: Floats) -> Floats:
        if self.transform is None:
            return values
        with np.errstate(all="ignore"):
            return TRANSFORMS[self.transform][0](values)

    def to_own_units(self, values: Floats) -> Floats:
        if self.transform is None:
            return values
        with np.errstate(over="ignore"):
            return TRANSFORMS[self.transform][1](values)

    @property
    def untransformed(self) -> Self:
        return self if self.transform is None else replace(self, transform=None)


def is_missing(values: Array) -> Bools:
    """Which rows of outcomes or estimates are missing. A row is missing whole, or not at all."""
    first = values
    while first.ndim > 1:
        first = first[:, 0]
    return np.asarray(first < 0 if values.dtype.kind == "i" else np.isnan(first))
