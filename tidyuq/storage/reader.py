"""Checked access to the parts of a JSON document, and the tags that say what a part is."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tidyuq._checks import listing, show
from tidyuq._objects import Floats

T = TypeVar("T")
Json = dict[str, Any]
_LARGEST = sys.float_info.max


class Damaged(Exception):
    """A part of a file is not what the format says."""


class UnknownType(Damaged):
    """A part is of a type that is wrong there, or that a later release added."""


@dataclass(frozen=True)
class Entry:
    """A value in a document, with the way to it."""

    value: Any
    place: str = ""

    def __getitem__(self, key: str) -> "Entry":
        self.expect(isinstance(self.value, dict), "an object")
        place = f"{self.place}.{key}" if self.place else key
        if key not in self.value:
            raise Damaged(f"`{place}` is missing")
        return Entry(self.value[key], place)

    def expect(self, holds: object, wanted: str) -> None:
        if not holds:
            raise Damaged(f"`{self.place}` must be {wanted}")

    def optional(self, read: Callable[["Entry"], T]) -> T | None:
        return None if self.value is None else read(self)

    def items(self, length: int | None = None, *, least: int = 0) -> list["Entry"]:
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
    return (f" from {low:g}" if low > -_LARGEST else "") + (
        f" up to {high:g}" if high < _LARGEST else ""
    )
