"""Where a scheme's seed comes from when the user gives none."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tidyuq._random import resolve_seed

_INHERITED: ContextVar[int | None] = ContextVar("inherited_seed", default=None)


def scheme_seed(seed: int | None) -> int:
    """The user's seed; else that of an enclosing `nested_cv`; else a fresh one."""
    return resolve_seed(_INHERITED.get() if seed is None else seed)


@contextmanager
def inheriting(seed: int) -> Iterator[None]:
    """Seed the unseeded schemes that a user's function makes, whatever its signature."""
    token = _INHERITED.set(seed)
    try:
        yield
    finally:
        _INHERITED.reset(token)
