"""A list column laid out as one frame."""

from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from numbers import Number
from typing import Any

import numpy as np

from tidyuq._core.checks import refuse_clashes, show
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import AnyFrame, Backend, Table
from tidyuq.resampling.split import Splits

_SCALARS = (Number, str, bytes, np.generic, date, time, timedelta)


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
