"""The rule for missing values: leave the rows out, and say so once."""

from collections.abc import Mapping

import numpy as np

from tidyuq._checks import counted, listing
from tidyuq._frames.backend import Name
from tidyuq._objects import Bools
from tidyuq.errors import TidyuqError, warn


def complete_rows(missing: Mapping[Name, Bools], n_rows: int) -> Bools:
    """The rows that are missing in none of these columns, with a warning that counts the rest."""
    gaps = {name: mask for name, mask in missing.items() if mask.any()}
    if not gaps:
        return np.ones(n_rows, bool)
    complete: Bools = ~np.logical_or.reduce(list(gaps.values()))
    if not complete.any():
        raise TidyuqError(
            f"Every row has a missing value in {listing(gaps)}. Fill them in, or leave out the "
            "column that is empty."
        )
    warn(
        f"Left out {counted(int((~complete).sum()), 'row')} of {n_rows:,} with missing "
        f"values in {listing(gaps)}. Fill them in or drop them beforehand to choose otherwise."
    )
    return complete
