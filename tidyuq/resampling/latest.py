"""A scheme's most recent draw, since the two sets of a split are asked for one after the other."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Latest(threading.local, Generic[T]):
    """Remembers one value for each thread, and pickles as empty."""

    _entry: tuple[int, T] | None = None

    def get(self, key: int, make: Callable[[int], T]) -> T:
        """`make(key)`, which is called only if the last key was another."""
        entry = self._entry
        if entry is None or entry[0] != key:
            entry = self._entry = (key, make(int(key)))
        return entry[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Latest, ()
