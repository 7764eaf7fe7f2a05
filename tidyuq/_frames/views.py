"""Reading a column without copying it, for work that is one pass over the rows."""

import numpy as np

from tidyuq._frames.backend import Name
from tidyuq._frames.table import Table
from tidyuq._objects import Bools, Floats


def numbers_in_place(table: Table, name: Name) -> tuple[Floats, Bools]:
    """`table.numbers(name)`, and where it is missing.

    The array may be the frame's own memory, so it is read-only, and nothing that lasts may hold it.
    """
    if table.kind(name) == "number":
        values = table.series(name).to_numpy().view()
        if values.dtype == np.float64 and np.isfinite(values).all():
            values.flags.writeable = False
            return values, np.zeros(len(values), bool)
    values = table.numbers(name)
    return values, np.isnan(values)
