"""Case weights: which column holds them, and what they stand for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Pipeable
from tidyuq._frames import Name, Table

type WeightKind = Literal["sampling", "importance", "frequency", "whole"]
"""`"whole"` is for a bare column of whole numbers, which could be counts or sampling weights."""


@dataclass(frozen=True, repr=False)
class Weights(Pipeable):
    """The result of `sampling_weights`, `importance_weights` or `frequency_weights`."""

    column: Name
    kind: WeightKind

    @classmethod
    def of(cls, argument: Weights | Name | None, table: Table) -> Weights | None:
        """What a function's `weights` argument stands for in this table."""
        if argument is None or isinstance(argument, Weights):
            return argument
        values = cls(argument, "sampling").read(table)
        could_be_counts = not (values % 1 > 0).any() and (values > 1).any()
        return cls(argument, "whole" if could_be_counts else "sampling")

    @classmethod
    def for_assessing(cls, argument: Weights | Name | None, table: Table) -> Weights | None:
        """As `of`, for metrics and steps, which ignore importance weights."""
        weights = cls.of(argument, table)
        if weights is not None and weights.kind == "importance":
            weights.read(table)  # checks the column all the same
            return None
        return weights

    def read(self, table: Table) -> Floats:
        """The weight of each row; NaN where it is missing."""
        values = table.numbers(table.require(self.column, "weights"))
        if (values < 0).any() or not (values > 0).any():
            raise TidyuqError(
                f"Column {show(self.column)} (`weights`) runs from {np.fmin.reduce(values):g} to "
                f"{np.fmax.reduce(values):g}. Use values of 0 or more, not all 0."
            )
        if self.kind == "frequency" and (fractions := values[values % 1 > 0]).size:
            raise TidyuqError(
                f"Column {show(self.column)} must hold counts, but holds {fractions[0]:g}. For "
                f"fractions, use {self._spelt('sampling')} or {self._spelt('importance')}."
            )
        return values

    def require_kind(self, subject: str) -> None:
        """Raise if it is not known what the weights stand for, on which `subject` depends."""
        if self.kind == "whole":
            raise TidyuqError(
                f"Column {show(self.column)} (`weights`) holds whole numbers, and {subject} depend "
                f"on what those stand for. Write {self._spelt('frequency')} if a row was seen that "
                f"many times, {self._spelt('sampling')} if it stands for that many of a "
                f"population, or {self._spelt('importance')} if they only steer the fit."
            )

    def refuse_counts(self) -> None:
        """Raise if the rows may be counts, whose members a split would keep on one side."""
        if self.kind in ("frequency", "whole"):
            holds = "counts" if self.kind == "frequency" else "whole numbers that may be counts"
            others = f"{self._spelt('sampling')} or {self._spelt('importance')}"
            otherwise = f" If they are no counts, write {others}."
            raise TidyuqError(
                f"Column {show(self.column)} (`weights`) holds {holds}, and resampling draws whole "
                f"rows. Expand the table first with `tq.uncount(data, {show(self.column)})`, and "
                f"leave out `weights`.{otherwise * (self.kind == 'whole')}"
            )

    def __repr__(self) -> str:
        return f"<{self.kind} weights: {self.column}>"

    def _spelt(self, kind: WeightKind) -> str:
        return f"`tq.{kind}_weights({show(self.column)})`"


def effective_counts(weights: Floats) -> Floats:
    """Sampling weights, scaled to add up to Kish's effective sample size, (Σw)² / Σw²."""
    shares = weights / weights.sum()
    return np.asarray(shares / (shares @ shares))


def sampling_weights(column: Name) -> Weights:
    """Weights that say how many of a population each row stands for, for any ``weights=``.

    They are those of a survey, or inverse probabilities. They count in fits, metrics, calibrators
    and conformal ranks. Rows stay the independent units: standard errors are sandwiches and error
    bars use the effective sample size, so a constant factor changes neither.

    Parameters
    ----------
    column : str

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [1.0, 2.0], ".pred": [2.0, 7.0], "w": [300, 100]})
    >>> tq.mae(rows, "y", weights=tq.sampling_weights("w"))[".estimate"].item()
    2.0
    """
    return Weights(column, "sampling")


def importance_weights(column: Name) -> Weights:
    """Weights for the model's fit alone, such as class or recency weights, for any ``weights=``.

    Metrics, calibrators and conformal methods ignore them, so that those stay true to the rows as
    they come. Standard errors are sandwiches.

    Parameters
    ----------
    column : str

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [1.0, 5.0], "w": [3, 1]})
    >>> fit = tq.workflow("y ~ 1", tq.linear_reg()).fit(rows, weights=tq.importance_weights("w"))
    >>> fit.predict(rows)[".pred"].round(6).tolist()
    [2.0, 2.0]
    """
    return Weights(column, "importance")


def frequency_weights(column: Name) -> Weights:
    """Counts of how often each row was seen, for any ``weights=``.

    Built-in fits, metrics, tables and calibrators give what the expanded table gives. Resampling
    refuses them: expand the table with `uncount` first.

    Parameters
    ----------
    column : str

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1], "n": [300, 700]})
    >>> fit = tq.workflow("y ~ 1", tq.logistic_reg()).fit(rows, weights=tq.frequency_weights("n"))
    >>> tq.tidy(fit)[["estimate", "std.error"]].round(3)
       estimate  std.error
    0     0.847      0.069
    """
    return Weights(column, "frequency")
