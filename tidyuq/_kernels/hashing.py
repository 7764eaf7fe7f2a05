"""Hashes by which a row is recognised in another frame.

A row's hash is the sum of its cells' bits times a random odd number for each column. Sums over
different columns can be added.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from tidyuq._kernels.segments import CACHE_CELLS, blocks
from tidyuq._objects import Floats, Ints


def column_keys(count: int) -> Ints:
    """The multipliers of the first `count` columns."""
    return np.asarray(np.random.PCG64(0).random_raw(count) | np.uint64(1))


def hash_numbers(values: Floats, keys: Ints) -> Ints:
    """Each row's hash. Single precision makes it the same for any dtype."""
    hashes = np.empty(len(values), np.uint64)
    for rows in blocks(len(values), len(keys), 4 * CACHE_CELLS):
        with np.errstate(over="ignore"):
            cells = values[rows].astype(np.float32)
        cells += 0  # -0.0 becomes 0.0
        cells[np.isnan(cells)] = np.nan  # which has many bit patterns
        hashes[rows] = (cells.view(np.uint32) * keys).sum(axis=1)
    return hashes


def hash_texts(texts: Sequence[str], key: np.uint64) -> Ints:
    """The hash of each text."""
    return np.asarray(np.array([zlib.crc32(text.encode()) for text in texts], np.uint64) * key)
