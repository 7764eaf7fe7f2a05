"""Placing many values among a few edges, and interpolating between them."""

from typing import Literal

import numpy as np

from tidyuq._kernels.segments import CACHE_CELLS, blocks
from tidyuq._objects import Floats, Ints

_CELLS = 4096


def edges_below(ascending: Floats, values: Floats, side: Literal["left", "right"] = "left") -> Ints:
    """`np.searchsorted`, several times faster for many unsorted values.

    The range is cut into even cells. Values in a cell that holds no edge share one answer, so only
    the others need a binary search.
    """
    if (
        len(values) < _CELLS
        or len(ascending) < 2
        or not 1e-290 < ascending[-1] / 2 - ascending[0] / 2 < 1e290
    ):
        return np.searchsorted(ascending, values, side)
    width = (ascending[-1] - ascending[0]) / _CELLS
    low, high = ascending[0] - 1.5 * width, ascending[-1] + 1.5 * width

    def cells_of(numbers: Floats) -> Ints:
        places: Floats = np.fmin(numbers, high)  # NaN sorts last
        np.maximum(places, low, out=places)
        places -= low
        places *= 1 / width
        return places.astype(np.intp)

    counts = np.bincount(cells_of(ascending), minlength=cells_of(np.array([high]))[0] + 1)
    answers = np.where(counts > 0, -1, np.cumsum(counts))
    found = np.empty(len(values), np.intp)
    for rows in blocks(len(values), 1, CACHE_CELLS):
        own = answers.take(cells_of(values[rows]), out=found[rows], mode="clip")
        unsure = np.flatnonzero(own < 0)
        own[unsure] = np.searchsorted(ascending, values[rows][unsure], side)
    return found


def interpolate(x: Floats, knots: Floats, heights: Floats) -> Floats:
    """Linear between ascending knots and flat outside them, as `np.interp` is."""
    gaps, rises = np.append(np.diff(knots), 1), np.append(np.diff(heights), 0)
    values = np.empty(len(x))
    for rows in blocks(len(x), 1, CACHE_CELLS):
        inside = np.clip(x[rows], knots[0], knots[-1])
        at = edges_below(knots[1:], inside, "right")
        shares = (inside - knots.take(at)) / gaps.take(at)
        values[rows] = heights.take(at) + shares * rises.take(at)
    return values
