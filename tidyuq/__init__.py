"""How sure can you be of a model? Intervals and calibrated probabilities as tidy data frames."""

import lazy_loader as _lazy_loader

__version__ = "0.5.0"

# __init__.pyi lists the public names; each is imported when it is first used.
_public, __dir__, _names = _lazy_loader.attach_stub(__name__, __file__)

# A star import must leave the builtin `map` alone.
__all__ = [name for name in _names if name != "map"]


def __getattr__(name: str) -> object:
    if name in _names or name.startswith("_"):
        return _public(name)
    from tidyuq._core.r_names import no_such_name

    raise no_such_name(name, _names)
