"""The splits of a scikit-learn splitter."""

import copy
import warnings
from typing import Any

import numpy as np

from tidyuq._frames import Name, Table
from tidyuq._kernels.segments import combine_codes
from tidyuq._objects import Ints
from tidyuq._random import model_seed
from tidyuq.errors import TidyuqError
from tidyuq.resampling.seeds import scheme_seed
from tidyuq.resampling.strata import Strata, measurements


def is_splitter(value: object) -> bool:
    """Whether `value` follows scikit-learn's protocol for `cv=`."""
    return hasattr(value, "split") and hasattr(value, "get_n_splits")


def seeded(splitter: Any, seed: int | None) -> tuple[Any, int | None]:
    """A copy that leaves NumPy's global state alone, and the seed, drawn if it needs one."""
    if isinstance(splitter, type):
        name = splitter.__name__
        raise TidyuqError(f"`splits` is the class {name}. Give an instance, such as `{name}()`.")
    splitter = copy.deepcopy(splitter)
    if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
        seed = scheme_seed(seed)
        splitter.random_state = model_seed(seed)
    return splitter, seed


def pairs_from(
    splitter: Any, table: Table, layers: Strata, group: tuple[Name, ...], breaks: int
) -> list[Any]:
    """What the splitter gives, with the strata as its `y` and the groups as its `groups`."""
    is_binned = any(measurements(table, name, breaks) is not None for name in layers.names)
    y = layers.codes if is_binned else _sorted_codes(table, layers.names)
    try:
        with warnings.catch_warnings():
            # Whether the groups are kept whole is checked on the splits themselves.
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            return list(splitter.split(table.frame, y, _sorted_codes(table, group)))
    except (TypeError, ValueError) as error:
        raise TidyuqError(
            f"{type(splitter).__name__} (`splits`) cannot split these rows: {error} A stratified "
            "splitter needs `strata=` and a grouped one `group=`, each a column's name."
        ) from error


def _sorted_codes(table: Table, names: tuple[Name, ...]) -> Ints | None:
    """Codes in the order of the values, which gives the splits that the values themselves would."""
    columns = []
    for labels in map(table.labels, names):
        ranks = np.argsort(np.argsort(labels.levels)) if labels.declared else None
        columns.append(labels.codes + 1 if ranks is None else np.r_[ranks + 1, 0][labels.codes])
    return combine_codes(columns)[0] if columns else None
