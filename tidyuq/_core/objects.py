"""What tidyuq's objects share: `.pipe`, pickling, and the names of array types."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, Concatenate, Self

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Array = NDArray[Any]
"""For values whose dtype depends on the outcome: floats for numbers, and codes for classes."""


class Pipeable:
    """Gives an object the `.pipe` of a data frame."""

    def pipe[**P, R](
        self, function: Callable[Concatenate[Self, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Return ``function(self, *args, **kwargs)``."""
        return function(self, *args, **kwargs)


class HoldsUserCode:
    """Pickles even with a lambda or a local class inside, which plain pickle refuses."""

    def __getstate__(self) -> bytes:
        import cloudpickle

        return bytes(cloudpickle.dumps(vars(self)))

    def __setstate__(self, state: bytes) -> None:
        import cloudpickle

        vars(self).update(cloudpickle.loads(state))


def field_values(value: Any, kind: Any) -> dict[str, Any]:
    """The fields that `value` has as a dataclass of this `kind`, from which to make a relative."""
    return {field.name: getattr(value, field.name) for field in fields(kind)}
