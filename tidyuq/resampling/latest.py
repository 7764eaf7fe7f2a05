"""What the last split left, since its other set or the next split is usually asked for next."""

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

    def put(self, key: int, value: T) -> None:
        self._entry = key, value

    def pop(self, key: int) -> T | None:
        """The value, if it is for this key. Either way it is forgotten."""
        entry, self._entry = self._entry, None
        return entry[1] if entry is not None and entry[0] == key else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Latest, ()
