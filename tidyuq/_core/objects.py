"""What tidyuq's objects share: `.pipe`, pickling, and the names of array types."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
"""For values whose dtype depends on the outcome: floats for numbers, and codes for classes."""

P = ParamSpec("P")
R = TypeVar("R")


class Pipeable:
    """Gives an object the `.pipe` of a data frame."""

    def pipe(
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
