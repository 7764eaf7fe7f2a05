"""How a value of a well-known type comes apart into simpler values, in order to be saved."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Form:
    """`build(*parts(value))` equals `value`, and runs nothing that the parts could choose."""

    name: str
    """Its `type` in a file, which never changes."""
    takes: Callable[[type], bool]
    parts: Callable[[Any], tuple[Any, ...]]
    build: Callable[..., Any]


def exactly(*kinds: type) -> Callable[[type], bool]:
    """A test for these types, and not their subclasses."""
    return kinds.__contains__


def derived_from(module: str, name: str) -> Callable[[type], bool]:
    """A test for a library's class and its subclasses, which does not import the library."""
    return lambda kind: issubclass(kind, getattr(sys.modules.get(module), name, ()))
