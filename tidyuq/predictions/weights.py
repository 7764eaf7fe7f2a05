"""Case weights: which column holds them, and what they stand for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._frames import Name, Table


@dataclass(frozen=True)
class Weights:
    """A column of frequencies: a row of weight 2 counts twice, and one of weight 0 is left out."""

    column: Name

    @classmethod
    def of(cls, argument: Name | None) -> Self | None:
        """What a function's `weights` argument stands for."""
        return None if argument is None else cls(argument)

    def read(self, table: Table) -> Floats:
        """The weight of each row; NaN where it is missing."""
        values = table.numbers(table.require(self.column, "weights"))
        if (values < 0).any() or not (values > 0).any():
            raise TidyuqError(
                f"Column {show(self.column)} (`weights`) runs from {np.fmin.reduce(values):g} to "
                f"{np.fmax.reduce(values):g}. Weights count rows: use values of 0 or more, "
                "not all 0."
            )
        return values
