"""The only place that knows pandas from polars.

Other code wraps a user's frame in a `Table`, reads its columns as NumPy arrays or `Labels`, and
builds results through it. A `Table` passes each operation to the `Backend` of the frame's library.
"""

from tidyuq._frames.backend import (
    AnyFrame,
    Backend,
    Frame,
    Kind,
    Name,
    Names,
    NewData,
    backend_named,
    is_frame,
    named_numbers,
)
from tidyuq._frames.groups import (
    Groups,
    group_rows,
    has_several_fits,
    refuse_mixture,
    repeated_rows,
)
from tidyuq._frames.labels import Labels, label_text
from tidyuq._frames.screening import complete_rows, in_formula, refuse_misread, screened_labels
from tidyuq._frames.table import Table, as_names

__all__ = [
    "AnyFrame",
    "Backend",
    "Frame",
    "Groups",
    "Kind",
    "Labels",
    "Name",
    "Names",
    "NewData",
    "Table",
    "as_names",
    "backend_named",
    "complete_rows",
    "group_rows",
    "has_several_fits",
    "in_formula",
    "is_frame",
    "label_text",
    "named_numbers",
    "refuse_misread",
    "refuse_mixture",
    "repeated_rows",
    "screened_labels",
]
