"""How an object of 0.4.0 becomes one of today's, while its pickle is read.

A pickle makes an empty object, reads its parts, and then hands it their values. Each old class
has a stand-in that at that moment builds today's object, and turns into it. So parts are upgraded
before their owners, and whatever holds the object, such as a user's dict, need not be searched.
"""

import annotationlib
import importlib
import inspect
import io
from collections.abc import Callable
from dataclasses import fields
from types import SimpleNamespace
from typing import Any

import tidyuq
from tidyuq.storage.pickles.other_pythons import PortableUnpickler

NAMES: dict[str, Any] = {}
"""What stands for each class and function of 0.4.0, by its full name there."""

# Their other names serve only caches and the insides of built-in metrics, which are not kept.
_DISCARDED = ("tidyuq._kernels.", "tidyuq.metrics.")
# These have no attributes and have not moved. Importing them would import both frame libraries.
_UNCHANGED = ("tidyuq._frames.on_pandas", "tidyuq._frames.on_polars", "tidyuq.datasets")


class UnknownName(Exception):
    """A class or function of tidyuq that the release being tried does not have."""


class Upgrader(PortableUnpickler):
    """Reads a pickle of 0.4.0."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "tidyuq" or module in _UNCHANGED:
            return super().find_class(module, name)
        if module.startswith("tidyuq.ensembles.neural."):
            importlib.import_module("tidyuq.storage.pickles.networks")
        if (known := NAMES.get(f"{module}.{name}")) is not None:
            return known
        if "." in name:  # cloudpickle names a bound method's function, as in "Fit.predict"
            return _method(name.rpartition(".")[2])
        if inspect.isfunction(public := getattr(tidyuq, name, None)):
            return public
        if module.startswith(_DISCARDED):
            return Old
        raise UnknownName(f"{module}.{name}")


class Old:
    """The bare attributes of an object that has no like today. Its owner reads or drops them."""

    def __setstate__(self, state: dict[str, Any] | bytes) -> None:
        vars(self).update(attributes(state))


def attributes(state: dict[str, Any] | bytes) -> dict[str, Any]:
    """An object that could hold a lambda kept its attributes as a pickle within the pickle."""
    return dict(Upgrader(io.BytesIO(state)).load() if isinstance(state, bytes) else state)


def alias(name: str, value: object) -> None:
    """For a function, or a class whose objects have no attributes to upgrade."""
    NAMES[f"tidyuq.{name}"] = value


def record(name: str, *methods: str) -> type[Any]:
    """Keep a class's objects as `Old` ones.

    `methods` are those that a pickle can hold bound. They are never called: one only leads to its
    object.
    """
    kind = type(name.rpartition(".")[2], (Old,), {one: _method(one) for one in methods})
    alias(name, kind)
    return kind


def upgrades[T](name: str) -> Callable[[Callable[[Any], T]], Callable[[Any], T]]:
    """Register a function from an old object's attributes to an instance of its return type."""

    def register(build: Callable[[Any], T]) -> Callable[[Any], T]:
        _stand_in(name, annotationlib.get_annotations(build)["return"], build)
        return build

    return register


def moved(name: str, kind: type[Any], **old_names: str) -> None:
    """Register a dataclass whose fields kept their meaning. `old_names` are of those renamed."""
    _stand_in(
        name,
        kind,
        lambda old: rebuilt(
            kind, old, **{new: getattr(old, was) for new, was in old_names.items()}
        ),
    )


def rebuilt[T](kind: type[T], old: object, /, **changes: Any) -> T:
    """A dataclass from the attributes that it shares with `old`. Any other field has a default."""
    shared = [one.name for one in fields(kind) if one.init and one.name in vars(old)]  # type: ignore[arg-type]
    return kind(**{name: getattr(old, name) for name in shared} | changes)


def _method(name: str) -> Callable[..., Any]:
    """A function that, once bound to an upgraded object, calls that object's method."""

    def call(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, name)(*args, **kwargs)

    call.__name__ = name
    return call


def _stand_in(name: str, base: type[Any], build: Callable[[Any], object]) -> None:
    def become(self: object, state: dict[str, Any] | bytes) -> None:
        new = build(SimpleNamespace(**attributes(state)))
        object.__setattr__(self, "__class__", type(new))
        vars(self).update(vars(new))

    # Python changes an object's class only to one of the same layout, hence the shared base.
    kind: Any = type(base.__name__, (base,), {"__setstate__": become})
    kind.__abstractmethods__ = frozenset()
    alias(name, kind)
