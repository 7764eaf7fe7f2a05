"""A list column laid out as one frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tidyuq._checks import refuse_clashes, show
from tidyuq._frames import Frame, Table
from tidyuq.errors import TidyuqError
from tidyuq.resampling.split import Splits


def unnest_cells(splits: Splits, name: str, cells: Sequence[Any]) -> Frame:
    """The cells one below the other, each beside its split's ids. None gives no rows."""
    backend = splits.table.backend
    kept = {position: cell for position, cell in enumerate(cells) if cell is not None}
    if all(np.isscalar(cell) for cell in kept.values()):
        sizes, stacked = [1] * len(kept), backend.build({name: list(kept.values())})
    else:
        frames = [_as_frame(splits, name, cell) for cell in kept.values()]
        sizes, stacked = [len(frame) for frame in frames], backend.stack(frames)
    body = Table(stacked, backend)
    ids = splits.id_columns(np.repeat(np.array(list(kept), np.intp), sizes))
    refuse_clashes(body.names, ids)
    return backend.build({**ids, **{column: body.series(column) for column in body.names}})


def _as_frame(splits: Splits, name: str, cell: Any) -> Frame:
    backend = splits.table.backend
    table = Table.of_result(cell)
    if table is not None:
        return backend.adopt(table.frame)
    named = cell if isinstance(cell, Mapping) else {name: cell}
    arrays = [np.atleast_1d(values) for values in named.values()]
    lengths = {len(values) for values in arrays} - {1}
    if len(lengths) > 1 or any(one.ndim > 1 or one.dtype == object for one in arrays):
        raise TidyuqError(
            f"Column {show(name)} holds {show(cell)}, which cannot be laid out as rows. "
            "Map it to frames, dicts, lists or numbers first, for instance with `tq.tidy`."
        )
    return backend.build(dict(zip(named, np.broadcast_arrays(*arrays), strict=True)))
