"""Which splits lack a level of a category."""

import numpy as np

from tidyuq._core.arrays import starts_of
from tidyuq._core.objects import Bools
from tidyuq._frames import Labels
from tidyuq.resampling.schemes.bootstraps import Bootstraps
from tidyuq.resampling.split import Splits

# A bootstrap of rows misses a level that this many rows have at most once in 10^9 draws.
_NEVER_MISSED = 30


def absent_levels(splits: Splits, labels: Labels) -> Bools:
    """Which splits have no row at each level that the data has (splits × levels)."""
    counts = labels.counts()
    draws_rows = isinstance(splits.scheme, Bootstraps)  # a user's own may draw them in any way
    at_risk = (counts > 0) & ((counts < _NEVER_MISSED) | (not draws_rows))
    absent = np.zeros((len(splits), len(counts)), bool)
    rows = np.flatnonzero(np.r_[at_risk, False][labels.codes])
    if len(rows):
        rows = rows[np.argsort(labels.codes[rows], kind="stable")]
        starts = starts_of(counts[at_risk])
        sums = (np.add.reduceat(block, starts, axis=1) for block in splits.weight_blocks(rows))
        absent[:, at_risk] = np.vstack(list(sums)) == 0
    return absent
