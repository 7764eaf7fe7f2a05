"""What held-out rows count for: their case weights, and less where a row comes repeatedly."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tidyuq._core.arrays import combine_codes
from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import Name, Table, repeated_rows
from tidyuq.predictions import Predictions, Weights


@dataclass(frozen=True, eq=False)
class RowWeights:
    """Each part is None where it would be 1 throughout."""

    frequencies: Floats | None = None
    sampling: Floats | None = None
    column: Name | None = None
    copies: Ints | None = None
    """A code that the copies of a row share."""

    @classmethod
    def of(cls, table: Table, weighting: Weights | None, subject: str) -> Self:
        """From the result of `Weights.for_assessing`. `subject` is what depends on the weights."""
        copies = repeated_rows(table)
        if weighting is None:
            return cls(copies=copies)
        values = weighting.read(table)
        weighting.require_kind(subject)
        if weighting.kind == "frequency":
            return cls(values, None, weighting.column, copies)
        return cls(None, values, weighting.column, copies)

    @classmethod
    def to_calibrate(cls, held_out: Predictions) -> Self:
        found, rows = (
            cls.of(held_out.own_table, held_out.weighting, "conformal ranks"),
            held_out.rows,
        )
        # Repeated folds and bootstraps predict a row several times, and it is still one row.
        if found.copies is None and rows is not None and np.bincount(rows).max(initial=0) > 1:
            return replace(found, copies=rows)
        return found

    @property
    def values(self) -> Floats | None:
        """The case weights, of either kind."""
        return self.frequencies if self.sampling is None else self.sampling

    @property
    def sampling_column(self) -> Name | None:
        return None if self.sampling is None else self.column

    @property
    def missing(self) -> dict[Name, Bools]:
        return {} if self.values is None else {self.column: np.isnan(self.values)}

    def counts(self, rows: Ints, groups: Ints | None = None) -> Floats | None:
        """How many independent rows each of these stands for, among those of its group."""
        counts = None if self.frequencies is None else self.frequencies[rows]
        if self.copies is None:
            return counts
        codes, _ = combine_codes([self.copies[rows], *([] if groups is None else [groups[rows]])])
        return np.asarray((1 if counts is None else counts) / np.bincount(codes)[codes])


def new_weights(table: Table, column: Name | None) -> Floats | None:
    """The sampling weights of new rows; NaN in a row that has none, or one of 0."""
    if column is None or column not in table:
        return None
    values = table.numbers(column)
    if (values < 0).any():
        raise TidyuqError(
            f"Column {show(column)} (`weights`) holds {np.nanmin(values):g}. Use values of 0 or "
            "more, or leave out the column."
        )
    return np.where(values > 0, values, np.nan)
