"""Classes of scikit-learn and statsmodels, for `isinstance`, without the cost of importing them."""

import sys
from importlib import import_module
from typing import Any


def loaded(module: str, *names: str) -> tuple[type[Any], ...]:
    """These public classes of a module, or none if it is not imported, so that none is in use."""
    if module not in sys.modules:
        return ()
    return tuple(getattr(import_module(module), name) for name in names)
