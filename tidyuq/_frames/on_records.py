"""The `Backend` for a list of dicts, as a server gets its rows.

Making and reading a frame takes longer than a model needs for a few rows, so they are read as they
are. Results are frames of a real library.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np

from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames.backend import AnyFrame, Backend, Kind, Name, backend_named
from tidyuq._frames.labels import Labels, label_text


class Cells(list[Any]):
    """One column, with None for each missing value."""

    def to_list(self) -> list[Any]:
        return list(self)


@dataclass(frozen=True, eq=False)
class Records:
    """The rows, by column."""

    columns: dict[Name, Cells]
    n_rows: int

    @classmethod
    def of(cls, rows: Sequence[Mapping[Any, Any]]) -> Self:
        """A key that only some rows have is missing in the others."""
        names = dict.fromkeys(name for row in rows for name in row)
        return cls(
            {name: Cells([_cell(row.get(name)) for row in rows]) for name in names}, len(rows)
        )

    def __len__(self) -> int:
        return self.n_rows

    @property
    def dtypes(self) -> list[Kind]:
        return list(map(_kind, self.columns.values()))


@dataclass(frozen=True)
class RecordsBackend:
    """See `Backend`. What it lacks comes from the library of the results."""

    results: Backend

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "results"), name)

    def snapshot(self, frame: Records) -> Records:
        return frame

    def get(self, frame: Records, name: Name) -> Cells:
        return frame.columns[name]

    def names(self, frame: Records) -> list[Name]:
        return list(frame.columns)

    def kind_of(self, dtype: Kind) -> Kind:
        return dtype

    def floats(self, frame: Records, names: Sequence[Name], *, copy: bool = True) -> Floats:
        return np.array([frame.columns[name] for name in names], float).T

    def days(self, series: Cells) -> Floats:
        pandas = backend_named("pandas")
        return pandas.days(pandas.get(pandas.build({0: list(series)}), 0))

    def labels(self, series: Cells) -> Labels:
        if len(set(map(type, series)) - {type(None)}) > 1:  # 1 and "1" are one level
            series = Cells([one if one is None else label_text(one) for one in series])
        levels = sorted(set(series) - {None})
        places = {level: at for at, level in enumerate(levels)}
        return Labels(np.array([places.get(one, -1) for one in series], np.intp), tuple(levels))

    def as_plain_numbers(self, frame: Records, names: Sequence[Name]) -> AnyFrame:
        real = self.assign(frame, {})
        return self.results.as_plain_numbers(real, names)

    def missing(self, series: Cells) -> Bools:
        return np.array([one is None for one in series], bool)

    def columns_with_missing(self, frame: Records, names: Sequence[Name]) -> list[Name]:
        return [name for name in names if any(one is None for one in frame.columns[name])]

    def take(self, series: Cells, rows: Ints) -> Cells:
        return Cells([series[row] for row in rows.tolist()])

    def row_taker(self, frame: Records) -> Callable[[Ints], Records]:
        return partial(self._rows, frame)

    def select(self, frame: Records, names: Sequence[Name]) -> Records:
        return Records({name: frame.columns[name] for name in names}, len(frame))

    def assign(self, frame: Records, columns: Mapping[Any, Any], *, copy: bool = True) -> AnyFrame:
        own = {name: list(cells) for name, cells in frame.columns.items()}
        return self.results.build({**own, **columns})

    def _rows(self, frame: Records, rows: Ints) -> Records:
        columns = {name: self.take(cells, rows) for name, cells in frame.columns.items()}
        return Records(columns, len(rows))


def _cell(value: Any) -> Any:
    """A plain Python value; None for NaN and for pandas' missing values."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else value
    pandas = backend_named("pandas")
    return None if pandas.missing(pandas.get(pandas.build({0: [value]}), 0))[0] else value


def _kind(cells: Cells) -> Kind:
    types = set(map(type, cells)) - {type(None)}
    if types == {bool}:
        return "boolean"
    if all(issubclass(one, float | int | Real | Decimal) for one in types):
        return "number"
    is_time = all(issubclass(one, date | timedelta | np.datetime64) for one in types)
    return "time" if is_time else "text"
