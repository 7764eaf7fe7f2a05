"""A job's value, error and warnings as data, which a worker can send back to its parent."""

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from tidyuq._core.errors import warn

Note = tuple[type[Warning], str]


@dataclass(frozen=True)
class Attempt[T]:
    """What one item gave: a value or an error, and any warnings on the way."""

    value: T | None
    error: Exception | None = None
    warnings: tuple[Note, ...] = ()


class _Recorder:
    """Records each thread's warnings apart, which `catch_warnings` alone cannot do."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._local = threading.local()
        self._users = 0
        self._undo = ExitStack()

    @contextmanager
    def recording(self) -> Iterator[list[Note]]:
        outer = getattr(self._local, "notes", None)
        notes: list[Note] = []
        self._local.notes = notes
        with self._lock:
            if not self._users:
                self._install()
            self._users += 1
        try:
            yield notes
        finally:
            self._local.notes = outer
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()

    def _install(self) -> None:
        self._undo.enter_context(warnings.catch_warnings())
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
            notes = getattr(self._local, "notes", None)
            if notes is None:
                usual(message, category, *rest, **more)
            else:
                notes.append((category, str(message)))

        warnings.simplefilter("always")
        warnings.showwarning = show


recording = _Recorder().recording


def attempt[Item, T](job: Callable[[Item], T], item: Item) -> Attempt[T]:
    """Run the job on one item, and record its error and warnings."""
    value, error = None, None
    with recording() as notes:
        try:
            value = job(item)
        except Exception as raised:
            error = raised
    return Attempt(value, error, tuple(dict.fromkeys(notes)))


def replay_warnings(attempts: Sequence[Attempt[Any]], noun: str = "split") -> None:
    """Issue each warning once, with a count. Those that differ only in digits count as one."""
    examples: dict[Note, str] = {}
    totals: Counter[Note] = Counter()
    for (category, message), count in Counter(n for one in attempts for n in one.warnings).items():
        kind = category, "".join(letter for letter in message if not letter.isdigit())
        examples.setdefault(kind, message)
        totals[kind] += count
    for kind, message in examples.items():
        count = min(totals[kind], len(attempts))
        share = f" (in {count:,} of {len(attempts):,} {noun}s)" if len(attempts) > 1 else ""
        warn(message + share, kind[0])


def raise_if_all_failed(attempts: Sequence[Attempt[Any]]) -> None:
    """Raise the first error, if no item succeeded."""
    errors = [one.error for one in attempts if one.error is not None]
    if errors and len(errors) == len(attempts):
        raise errors[0]


def quietly[T](job: Callable[..., T], *arguments: Any) -> T:
    """Repeat work whose warnings the user has already had."""
    with recording():
        return job(*arguments)
