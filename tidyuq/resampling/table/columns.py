"""The list columns of a split table, which remember how they were made and unnest to frames."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from numbers import Number
from typing import Any, Self, overload

import numpy as np

from tidyuq._core.checks import refuse_clashes, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints
from tidyuq._frames import AnyFrame, Backend, Table
from tidyuq.resampling.split import Split, Splits

_SCALARS = (Number, str, bytes, np.generic, date, time, timedelta)

Recipe = Callable[[Splits], Sequence[Any]]
"""Makes a column afresh on other splits of the same data, such as the original data."""


@dataclass(frozen=True, eq=False, repr=False)
class ListColumn(Sequence[Any]):
    """A read-only list whose cells may be computed on demand."""

    cell: Callable[[int], Any]
    keys: Ints
    recipe: Recipe | None = None
    preview: Callable[[int], str] | None = None
    """Describes a cell that is too costly to compute just for printing."""
    footer: Callable[[Ints], list[str]] | None = None
    """From its keys to lines that sum it up, below the printed table."""

    @classmethod
    def of(cls, values: Sequence[Any], recipe: Recipe | None = None) -> Self:
        return cls(tuple(values).__getitem__, np.arange(len(values)), recipe)

    def __len__(self) -> int:
        return len(self.keys)

    @overload
    def __getitem__(self, position: int) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> Self: ...
    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return replace(self, keys=self.keys[position])
        if not isinstance(position, int | np.integer):
            raise TidyuqError(
                f"A column is indexed by position or by a slice, not by {show(position)}. To pick "
                'splits, use the table\'s `filter`, as in `filter(id="Fold01")`.'
            )
        return self.cell(int(self.keys[int(position)]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        shown = self.described(5) + ["…"] * (len(self) > 5)
        return f"[{', '.join(shown)}]"

    def described(self, most: int) -> list[str]:
        """The first cells, each in a few characters."""
        if self.preview is not None:
            return [self.preview(key) for key in self.keys[:most]]
        return [_describe(cell) for cell in self[:most]]

    def on(self, splits: Splits, name: str) -> ListColumn:
        """The same column for other splits of the data."""
        if self.recipe is None:
            raise TidyuqError(
                f"Column {show(name)} was given as a list, so it cannot be computed on the "
                "original data. Make it with `tq.map`, or pass the function as `statistics`."
            )
        made = self.recipe(splits)
        return made if isinstance(made, ListColumn) else ListColumn.of(made)

    def take(self, positions: Ints) -> Self:
        return replace(self, keys=self.keys[positions])


def split_column(splits: Splits) -> ListColumn:
    """The `splits` column."""
    return ListColumn(splits.cell, np.arange(len(splits)), split_column)


@dataclass(frozen=True)
class IdColumn:
    """The recipe of `id` or `id2`."""

    name: str

    def __call__(self, splits: Splits) -> ListColumn:
        labels = splits.ids.get(self.name, splits.ids["id"])
        return ListColumn(labels.levels.__getitem__, labels.codes, self)


@dataclass(frozen=True)
class ConstantColumn:
    """The recipe of a column that has one value throughout."""

    value: Any

    def __call__(self, splits: Splits) -> ListColumn:
        return ListColumn.of([self.value] * len(splits), self)


def _describe(cell: Any) -> str:
    if isinstance(cell, float | np.floating):
        return f"{cell:.4g}"
    if is_scalar(cell):
        text = " ".join(str(cell).split())
        return text if len(text) <= 30 else text[:29] + "…"
    if isinstance(cell, Split):
        return repr(cell)
    shape = getattr(cell, "shape", (len(cell),) if isinstance(cell, list | tuple | dict) else ())
    size = f" [{' × '.join(map(str, shape))}]" if isinstance(shape, tuple) and shape else ""
    return f"<{type(cell).__name__}{size}>"


def is_scalar(value: object) -> bool:
    """Whether `value` fits in one cell of a frame."""
    return value is None or isinstance(value, _SCALARS)


def unnest_cells(splits: Splits, name: str, cells: Sequence[Any]) -> AnyFrame:
    """The cells one below the other, each beside its split's ids. None gives no rows."""
    backend = splits.table.backend
    kept = {
        position: cell._asdict() if hasattr(cell, "_asdict") else cell  # SciPy's results, say
        for position, cell in enumerate(cells)
        if cell is not None
    }
    records = [cell if isinstance(cell, Mapping) else {name: cell} for cell in kept.values()]
    if all(record and all(map(is_scalar, record.values())) for record in records):
        # One frame for all the cells is a hundred times quicker than one for each.
        keys = dict.fromkeys(key for record in records for key in record) or {name: None}
        columns = {key: [record.get(key) for record in records] for key in keys}
        sizes, stacked = [1] * len(kept), backend.build(columns)
    else:
        frames = [_as_frame(backend, name, cell) for cell in kept.values()]
        sizes = [len(frame) for frame in frames]
        # An empty list has no dtype of its own, and would spoil that of the others.
        stacked = backend.stack([frame for frame in frames if len(frame)] or frames[:1])
    body = Table(stacked, backend)
    ids = splits.id_columns(np.repeat(np.array(list(kept), np.intp), sizes))
    refuse_clashes(body.names, ids)
    return backend.build({**ids, **{column: body.series(column) for column in body.names}})


def _as_frame(backend: Backend, name: str, cell: Any) -> AnyFrame:
    table = Table.of_result(cell)
    if table is not None:
        return backend.adopt(table.frame)
    named = cell if isinstance(cell, Mapping) else {name: cell}
    columns = {key: _as_column(values) for key, values in named.items()}
    lengths = {-1 if values is None else len(values) for values in columns.values()} - {1}
    if len(lengths) > 1 or -1 in lengths:
        raise TidyuqError(
            f"Column {show(name)} holds {show(cell)}, which cannot be laid out as rows. "
            "Map it to frames, dicts, lists or numbers first, for instance with `tq.tidy`."
        )
    length = max(lengths, default=1)
    return backend.build(
        {key: one if len(one) == length else [one[0]] * length for key, one in columns.items()}
    )


def _as_column(values: Any) -> Any:
    """A scalar or a flat run of them, as a list or an array; None for anything else."""
    if is_scalar(values):
        return [values]
    if hasattr(values, "__array__"):
        values = np.atleast_1d(values)
        if values.dtype != object:
            return values if values.ndim == 1 else None
    is_flat = isinstance(values, Sequence | np.ndarray) and all(map(is_scalar, values))
    return list(values) if is_flat else None
