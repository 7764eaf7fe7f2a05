"""What to tell a user who gave something else than a frame, or named an absent column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tidyuq._checks import suggest
from tidyuq._frames.backend import Frame, Name, is_grouped, library_of


def instead_of_frame(value: Any) -> str:
    """How to get a frame from `value`. An object can give its own advice in `_instead_of_frame`."""
    if hasattr(type(value), "_instead_of_frame"):
        return str(value._instead_of_frame())
    if is_grouped(value):
        return "Pass the frame ungrouped, and name the groups with `by=`."
    if library_of(value, "Series") or isinstance(value, np.ndarray):
        return "Pass the whole frame, and give its columns by name."
    if isinstance(value, Mapping):
        return "Make one with `pd.DataFrame(...)` or `pl.DataFrame(...)`."
    return "Check the order of the arguments: the table comes first."


def instead_of_column(name: Name, frame: Frame, names: Sequence[Name]) -> str:
    """Where the column may be, or how to make it."""
    if name in getattr(getattr(frame, "index", None), "names", ()):
        return "It is the index: call `reset_index()`."
    for stem in ("pred", "score"):
        if str(name).startswith(f".{stem}"):
            alike = [one for one in names if str(one).lower().lstrip("._").startswith(stem)]
            if alike:
                return suggest(name, alike)
            return "Add the model's predictions first, as `fit.augment(new_data)` does."
    return suggest(name, names)
