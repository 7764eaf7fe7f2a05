"""Columns as a checked matrix of floats."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from tidyuq._checks import show
from tidyuq._frames.backend import Name
from tidyuq._kernels.segments import blocks
from tidyuq._objects import Bools, Floats
from tidyuq.errors import TidyuqError

if TYPE_CHECKING:
    from tidyuq._frames.table import Table

_PLAIN = frozenset({"number", "boolean"})


def as_floats(table: "Table", names: Sequence[Name], *, copy: bool) -> Floats:
    """The columns, one after another in memory. Without `copy`, that may be the frame's own."""
    kinds = table.kinds(names)
    if names and _PLAIN.issuperset(kinds):
        return np.asfortranarray(table.backend.floats(table.frame, names, copy=copy))
    values, plain = np.empty((len(table), len(names)), order="F"), [one in _PLAIN for one in kinds]
    if any(plain):
        values[:, plain] = as_floats(table, list(compress(names, plain)), copy=False)
    for at in np.flatnonzero(np.logical_not(plain)).tolist():
        values[:, at] = _converted(table, names[at])
    return values


def in_pieces(table: "Table", names: Sequence[Name]) -> Iterator[tuple[slice, Floats]]:
    """Some of the columns at a time, to be read only. Alone, a long one needs no copy."""
    for piece in blocks(len(names), len(table)):
        yield piece, as_floats(table, names[piece], copy=False)


def gaps_in(values: Floats, names: Sequence[Name]) -> dict[Name, Bools]:
    """For each column that has missing values, where. Infinite values are refused."""
    gaps = {}
    for at in np.flatnonzero(~np.isfinite(values).all(axis=0)).tolist():
        column = values[:, at]
        if np.isinf(column).any():
            row = np.isinf(column).argmax()
            raise TidyuqError(
                f"Column {show(names[at])} holds {column[row]} (row {row}). "
                "Replace infinite values with finite or missing ones."
            )
        gaps[names[at]] = np.isnan(column)
    return gaps


def _converted(table: "Table", name: Name) -> Floats:
    if table.kind(name) == "time":
        return table.backend.days(table.series(name))
    labels = table.labels(name)
    numbers = np.full(len(labels.levels) + 1, np.nan)
    for at in np.flatnonzero(labels.counts()):
        try:
            numbers[at] = float(labels.levels[at])
        except (TypeError, ValueError):
            raise TidyuqError(
                f"Column {show(name)} must hold numbers, but holds {show(labels.levels[at])}. "
                "Convert it to numbers; for a file with decimal commas or words for missing "
                "values, tell the reader so."
            ) from None
    return np.take(numbers, labels.codes)
