"""Undoing the rounding that can move a bound just past the outcome that it stands for."""

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.objects import Floats

_DIGITS = 9
_ROUNDING = 1e-13
_EXACT_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])


def snapped(bounds: Floats, centres: Floats) -> Floats:
    """The bounds, with any that is a short decimal but for rounding made exactly that decimal.

    Where outcomes and predictions repeat, as ratings do under a tree, a bound is itself an outcome:
    3.7 - |1 - 3.7| stands for 1. Landing on 1.0000000000000002 would miss every such row.
    """
    result = np.empty(len(bounds))
    for rows in blocks(len(bounds), 1, CACHE_CELLS):
        values = bounds[rows]
        size = np.abs(values) + np.abs(centres[rows])
        decimals = _DIGITS - np.frexp(size)[1] * 3 // 10
        power = _EXACT_POWERS_OF_TEN.take(decimals, mode="clip")
        nearest = np.rint(values * power) / power + 0.0
        with np.errstate(invalid="ignore"):  # infinite bounds
            result[rows] = np.where(np.abs(nearest - values) <= _ROUNDING * size, nearest, values)
    return result
