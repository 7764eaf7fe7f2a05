"""Checked access to the parts of a JSON document, and the parts that every kind of file has."""

import math
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._frames import Labels, Name, label_text
from tidyuq.predictions import Classes

Json = dict[str, Any]
_LARGEST = sys.float_info.max
_ORDERS = ("sorted", "declared", "ordered")


class Damaged(Exception):
    """A part of a file is not what the format says."""


class UnknownType(Damaged):
    """A part is of a type that is wrong there, or that a later release added."""


@dataclass(frozen=True)
class Entry:
    """A value in a document, with its path for error messages."""

    value: Any
    place: str = ""

    def __getitem__(self, key: str) -> Entry:
        self.expect(isinstance(self.value, dict), "an object")
        place = f"{self.place}.{key}" if self.place else key
        if key not in self.value:
            raise Damaged(f"`{place}` is missing")
        return Entry(self.value[key], place)

    def expect(self, holds: object, wanted: str) -> None:
        if not holds:
            raise Damaged(f"`{self.place}` must be {wanted}")

    def optional[T](self, read: Callable[[Entry], T]) -> T | None:
        return None if self.value is None else read(self)

    def items(self, length: int | None = None, *, least: int = 0) -> list[Entry]:
        self._expect_list(length, least)
        return [Entry(one, f"{self.place}[{at}]") for at, one in enumerate(self.value)]

    def text(self) -> str:
        self.expect(isinstance(self.value, str), "text")
        return str(self.value)

    def choice(self, choices: Collection[str]) -> str:
        self.expect(self.text() in choices, f"one of {listing(choices, 20)}")
        return self.text()

    def flag(self) -> bool:
        self.expect(isinstance(self.value, bool), "true or false")
        return bool(self.value)

    def count(self, least: int = 0) -> int:
        self.expect(type(self.value) is int and self.value >= least, f"a whole number from {least}")
        return int(self.value)

    def number(self, low: float = -_LARGEST, high: float = _LARGEST) -> float:
        holds = type(self.value) in (int, float) and low <= self.value <= high
        self.expect(holds, f"a number{_range(low, high)}")
        return float(self.value)

    def numbers(
        self,
        length: int | None = None,
        *,
        least: int = 0,
        low: float = -_LARGEST,
        high: float = _LARGEST,
    ) -> Floats:
        self._expect_list(length, least)
        holds = all(type(one) in (int, float) and low <= one <= high for one in self.value)
        self.expect(holds, f"numbers{_range(low, high)}")
        return np.array(self.value, float)

    def ascending(self, *, least: int = 0, strictly: bool = True) -> Floats:
        values = self.numbers(least=least)
        rises = values[1:] > values[:-1] if strictly else values[1:] >= values[:-1]
        self.expect(rises.all(), "in ascending order")
        return values

    def _expect_list(self, length: int | None, least: int) -> None:
        self.expect(isinstance(self.value, list), "a list")
        self.expect(length in (None, len(self.value)), f"a list of {length}")
        self.expect(len(self.value) >= least, f"a list of at least {least}")


@dataclass(frozen=True)
class Codec:
    """How one kind of object is written and read. `tag` is its `type` in the file."""

    tag: str
    kind: type
    write: Callable[[Any], Json]
    read: Callable[..., Any]


def write_tagged(value: object, codecs: Sequence[Codec]) -> Json:
    (codec,) = (one for one in codecs if type(value) is one.kind)
    return {"type": codec.tag, **codec.write(value)}


def read_tagged(entry: Entry, codecs: Sequence[Codec], *context: object) -> Any:
    by_tag = {one.tag: one for one in codecs}
    tag = entry["type"]
    if tag.text() not in by_tag:
        raise UnknownType(
            f"`{tag.place}` is {show(tag.value)}, and not one of {listing(by_tag, 20)}"
        )
    return by_tag[tag.text()].read(entry, *context)


def _range(low: float, high: float) -> str:
    start = f" from {low:g}" if low > -_LARGEST else ""
    return start + (f" up to {high:g}" if high < _LARGEST else "")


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
    # `event_given` is optional. Without it, only an unusual event is known to have been given.
    says = "event_given" in entry.value
    was_given = entry["event_given"].flag() if says else not classes.event_is_usual
    return replace(classes, event_was_given=was_given), columns
