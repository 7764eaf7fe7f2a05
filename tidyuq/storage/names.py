"""Column names, groups and classes in a file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tidyuq._checks import show
from tidyuq._frames import Labels, Name, label_text
from tidyuq.errors import TidyuqError
from tidyuq.predictions import Classes
from tidyuq.storage.reader import Entry, Json

_ORDERS = ("sorted", "declared", "ordered")


def as_scalar(value: object) -> Any:
    """The value as JSON holds it; None if it cannot."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str) or type(value) in (int, bool) else None


def write_name(name: Name | None) -> Any:
    if name is not None and as_scalar(name) is None:
        raise TidyuqError(
            f"A saved column's name must be text or a number, not {show(name)}. Rename the column."
        )
    return as_scalar(name)


def read_scalar(entry: Entry) -> Any:
    entry.expect(as_scalar(entry.value) is not None, "text or a number")
    return entry.value


def write_groups(by: Sequence[Name], keys: Sequence[Sequence[Any]], parts: Sequence[Json]) -> Json:
    groups = [{"key": list(key), **part} for key, part in zip(keys, parts, strict=True)]
    return {"by": [write_name(name) for name in by], "groups": groups}


def read_groups(
    entry: Entry, *, least: int = 1
) -> tuple[tuple[Name, ...], dict[tuple[str | None, ...], Entry]]:
    """The grouping columns, and each group's entry."""
    by = tuple(read_scalar(one) for one in entry["by"].items())
    entries = entry["groups"].items(least=least)
    groups = {
        tuple(text.optional(Entry.text) for text in one["key"].items(len(by))): one
        for one in entries
    }
    entry["groups"].expect(len(groups) == len(entries), "of different keys")
    return by, groups


def write_class_columns(classes: Classes, columns: Mapping[str, Name]) -> Json:
    template = classes.template
    return {
        "classes": list(classes.names),
        "event": classes.event_name,
        "event_given": classes.event_was_given,
        "columns": [write_name(columns.get(name)) for name in classes.names],
        "levels": [
            label_text(level) if as_scalar(level) is None else as_scalar(level)
            for level in template.levels
        ],
        "order": _ORDERS[template.declared + (template.declared and template.ordered)],
    }


def read_class_columns(entry: Entry) -> tuple[Classes, dict[str, Name]]:
    order = entry["order"].choice(_ORDERS)
    levels = tuple(read_scalar(one) for one in entry["levels"].items())
    template = Labels(np.empty(0, np.intp), levels, order != "sorted", order == "ordered")
    entry["levels"].expect(len(set(template.names)) == len(levels), "different")
    names = tuple(one.choice(template.names) for one in entry["classes"].items(least=2))
    entry["classes"].expect(len(set(names)) == len(names), "different")
    columns = {
        name: read_scalar(one)
        for name, one in zip(names, entry["columns"].items(len(names)), strict=True)
        if one.value is not None
    }
    needed = 1 if len(names) == 2 else len(names)
    is_distinct = len(set(columns.values())) == len(columns)
    entry["columns"].expect(
        len(columns) >= needed and is_distinct, "a name of its own for each class"
    )
    classes = Classes(names, names.index(entry["event"].choice(names)), template)
    # An early file does not say whether the event was given, but an unusual one must have been.
    says = "event_given" in entry.value
    was_given = entry["event_given"].flag() if says else not classes.event_is_usual
    return replace(classes, event_was_given=was_given), columns
