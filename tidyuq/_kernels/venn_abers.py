"""Inductive Venn-Abers probabilities (Vovk, Petej and Fedorova 2015), without refitting."""

import numpy as np

from tidyuq._kernels.segments import CACHE_CELLS, blocks
from tidyuq._objects import Floats


def upper_steps(scores: Floats, events: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """The isotonic fit at a new score that is taken to be an event, as a step function.

    `scores` are distinct and ascending, with the weight of their events and of all their rows.
    The result is edges and values: `values[i]` holds above `edges[i - 1]`, up to `edges[i]`.
    """
    from scipy.optimize import isotonic_regression

    corners = isotonic_regression(events / totals, weights=totals).blocks
    x, y = (np.append(0, np.cumsum(one)) for one in (totals, events))
    corner_x, corner_y = x[corners], y[corners]
    onward = np.append(np.diff(corner_y) / np.diff(corner_x), np.inf)
    next_corner = np.repeat(np.arange(1, len(corners)), np.diff(corners))

    # The fit is the largest, over starts up to the new score, of the least mean of a run from
    # that start with the new event added. Such a run ends at a corner of the cumulative sum
    # diagram's convex minorant: the first after which the minorant is steeper than the run.
    means = np.ones(len(scores) + 1)
    for rows in blocks(len(scores), 4, CACHE_CELLS):
        start_x, start_y = x[rows] - 1, y[rows] - 1
        low, high = next_corner[rows], np.full(len(start_x), len(corners) - 1)
        while (low < high).any():
            middle = (low + high) // 2
            ends = onward[middle] * (corner_x[middle] - start_x) >= corner_y[middle] - start_y
            low, high = np.where(ends, low, middle + 1), np.where(ends, middle, high)
        means[rows] = (corner_y[low] - start_y) / (corner_x[low] - start_x)
    values = np.maximum.accumulate(np.minimum(means, 1))
    last_of_run = np.flatnonzero(np.diff(values))
    return scores[last_of_run], np.append(values[last_of_run], 1.0)


def lower_steps(scores: Floats, events: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """The same for a new score that is no event. `values[i]` holds from `edges[i - 1]` on."""
    edges, values = upper_steps(-scores[::-1], (totals - events)[::-1], totals[::-1])
    return -edges[::-1], 1 - values[::-1]
