"""Opens pickles, and turns those of release 0.4.0 into today's objects.

Nothing outside this package knows how 0.4.0 laid its objects out. `upgrades` is the mechanism,
and `fits`, `splits`, `results`, `intervals`, `calibrators` and `networks` say what each old class
becomes. What a pickle holds (rows, coefficients, scores) is kept, and nothing is fitted again.
"""

import os
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq.storage.pickles import calibrators, fits, intervals, results, splits  # noqa: F401
from tidyuq.storage.pickles.other_pythons import PortableUnpickler
from tidyuq.storage.pickles.upgrades import UnknownName, Upgrader


def load_pickle(path: str | os.PathLike[str]) -> Any:
    """What a pickle of this release or of 0.4.0 holds. Like any pickle, it can run code."""
    source, name = Path(path).expanduser(), show(str(path))
    try:
        try:
            return _read(source, _Current)
        except UnknownName:
            # Some names are in both releases, but each object of 0.4.0 has one that is gone.
            return _read(source, Upgrader)
    except UnknownName as error:
        raise TidyuqError(
            f"{name} holds {error}, which is neither in this tidyuq nor in 0.4.0. A pickle serves "
            "one version only: open it with the one that wrote it, and use `tq.save`."
        ) from error
    except OSError as error:
        raise TidyuqError(
            f"Cannot read {name}: {error.strerror or error}. Check `path`."
        ) from error
    except (pickle.UnpicklingError, EOFError) as error:
        raise TidyuqError(
            f"{name} is damaged, or was not written by `pickle.dump` ({error}). Restore it; or, "
            "if `joblib.dump` wrote it, load it as before and write it with `pickle.dump`."
        ) from error
    except Exception as error:
        raise TidyuqError(
            f"Cannot open the pickle {name} ({type(error).__name__}: {error}). It needs the "
            "libraries that it was written with, at versions that can read it, and any class or "
            "function of your own that it names. Install or define those first."
        ) from error


class _Current(PortableUnpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except ImportError, AttributeError:
            if module.partition(".")[0] == "tidyuq":
                raise UnknownName(f"{module}.{name}") from None
            raise


def _read(source: Path, unpickler: type[PortableUnpickler]) -> Any:
    # statsmodels parses its formula again, and looks up functions in the scope that calls `load`.
    scope = {"np": np} | vars(sys.modules["__main__"])
    with source.open("rb") as file:
        return eval("_unpickler.load()", scope, {"_unpickler": unpickler(file)})
