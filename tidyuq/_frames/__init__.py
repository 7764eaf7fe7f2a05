"""The frame boundary: the only place that knows pandas from polars."""

from tidyuq._frames.backend import (
    Backend,
    Frame,
    Kind,
    Name,
    Names,
    backend_named,
    is_frame,
    named_numbers,
)
from tidyuq._frames.groups import Groups, group_rows, refuse_mixture
from tidyuq._frames.labels import Labels, label_text
from tidyuq._frames.misread import refuse_misread
from tidyuq._frames.missing import complete_rows
from tidyuq._frames.table import Table, as_names

__all__ = [
    "Backend",
    "Frame",
    "Groups",
    "Kind",
    "Labels",
    "Name",
    "Names",
    "Table",
    "as_names",
    "backend_named",
    "complete_rows",
    "group_rows",
    "is_frame",
    "label_text",
    "named_numbers",
    "refuse_misread",
    "refuse_mixture",
]
