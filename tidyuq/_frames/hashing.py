"""Hashes by which a row is recognised in another frame.

A row's hash is the sum of its cells' bits times a random odd number for each column. Sums over
different columns can be added.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.objects import Floats, Ints


def column_keys(count: int) -> Ints:
    """The multipliers of the first `count` columns."""
    return np.asarray(np.random.PCG64(0).random_raw(count) | np.uint64(1))


def add_hashes(hashes: Ints, values: Floats, keys: Ints) -> None:
    """Add to each row's hash. Single precision makes it the same for any dtype."""
    for rows in blocks(len(values), len(keys), 2 * CACHE_CELLS):
        with np.errstate(over="ignore"):
            cells = values[rows].astype(np.float32)
        cells += 0  # -0.0 becomes 0.0
        cells[np.isnan(cells)] = np.nan  # which has many bit patterns
        terms = cells.view(np.uint32) * keys
        hashes[rows] += terms[:, 0] if len(keys) == 1 else terms.sum(axis=1)


def hash_texts(texts: Sequence[str], key: np.uint64) -> Ints:
    """The hash of each text."""
    return np.asarray(np.array([zlib.crc32(text.encode()) for text in texts], np.uint64) * key)
