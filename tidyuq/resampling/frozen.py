"""A user's function and its arguments as they are now, for a column that is made again later."""

import io
import pickle
from dataclasses import dataclass
from functools import partial
from types import CellType, FunctionType, NoneType
from typing import Any, Generic, Self, TypeVar, cast

from tidyuq._objects import HoldsUserCode

T = TypeVar("T")

# Any other object may be large, as a frame is, or impossible or unsafe to copy, as an open file is.
_COPIED = frozenset(
    {FunctionType, CellType, partial, dict, list, set, tuple, str, int, float, bool, NoneType}
)


@dataclass(frozen=True, eq=False)
class Frozen(HoldsUserCode, Generic[T]):
    """Functions with the variables that they name, so that a loop's lambda keeps its own turn's.

    Plain containers are copied. Other objects are shared, and an importable function is kept by
    name, so a later change inside one of those still shows.
    """

    pickled: bytes
    shared: list[Any]
    functions: list[FunctionType]

    @classmethod
    def of(cls, value: T) -> Self:
        import cloudpickle

        file, shared, functions = io.BytesIO(), list[Any](), dict[FunctionType, None]()

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, one: Any) -> int | None:
                if type(one) is FunctionType:
                    functions[one] = None
                if type(one) in _COPIED:
                    return None
                shared.append(one)
                return len(shared) - 1

        pickler = Pickler(file)
        pickler.dump(value)
        originals = list(functions)
        pickler.dump(originals)  # which load as the copies inside the value
        return cls(file.getvalue(), shared, originals)

    def thawed(self) -> T:
        """A new copy of the value."""
        shared = self.shared

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, place: int) -> Any:
                return shared[place]

        unpickler = Unpickler(io.BytesIO(self.pickled))
        value, copies = unpickler.load(), unpickler.load()
        for original, copy in zip(self.functions, copies, strict=True):
            # A formula or a query can read globals that the code does not name.
            copy.__globals__.update(original.__globals__ | copy.__globals__)
        return cast(T, value)
