"""Where a function that scores predictions finds them: in a frame, or in a resampling result."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any, Protocol

from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Frame, Name, Names, Table
from tidyuq.predictions.weights import Weights


class _Result(Protocol):
    def unnest(self, column: str, /) -> Any: ...


type Predicted = Frame | _Result
"""A frame of predictions, or a split table that has them."""


@dataclass(frozen=True, eq=False)
class PredictionTable:
    """A table of predictions with its outcome and weight columns."""

    table: Table
    truth: Name
    weights: Weights | Name | None


@singledispatch
def prediction_table(
    data: Any,
    truth: Name | None,
    by: Names | None,
    weights: Weights | Name | None,
    argument: str = "data",
) -> PredictionTable:
    """A frame as it is. `workflows/result_columns.py` adds a result's held-out predictions."""
    table = Table.of(data, argument)
    if truth is None:
        raise TidyuqError("`truth` is missing. Name the column of observed outcomes.")
    return PredictionTable(table, table.require(truth, "truth"), weights)
