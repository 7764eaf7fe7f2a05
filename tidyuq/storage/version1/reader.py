"""Checked access to the parts of a JSON document, and the parts that every kind of file has."""

import math
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.objects import Floats
from tidyuq._frames import Labels, Name
from tidyuq.predictions import Classes
from tidyuq.storage.errors import Damaged, UnknownType

type Readers = Mapping[str, Callable[..., Any]]
"""By the `type` of a part, the function that reads it."""
_LARGEST = sys.float_info.max
_ORDERS = ("sorted", "declared", "ordered")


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


def read_tagged(entry: Entry, by_tag: Readers, *context: object) -> Any:
    tag = entry["type"]
    if tag.text() not in by_tag:
        raise UnknownType(
            f"`{tag.place}` is {show(tag.value)}, and not one of {listing(by_tag, 20)}"
        )
    return by_tag[tag.text()](entry, *context)


def _range(low: float, high: float) -> str:
    start = f" from {low:g}" if low > -_LARGEST else ""
    return start + (f" up to {high:g}" if high < _LARGEST else "")


def read_scalar(entry: Entry) -> Any:
    value = entry.value
    is_scalar = math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int)
    entry.expect(is_scalar, "text or a number")
    return value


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
