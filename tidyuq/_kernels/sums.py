"""Exact quantiles of sums of a prediction and a residual, from only the sums that matter."""

import numpy as np

from tidyuq._kernels.segments import CACHE_CELLS, blocks
from tidyuq._objects import Floats

_ROWS_AT_ONCE = 256


def quantile_of_sums(
    ascending: Floats, noise: Floats, probability: float, scales: Floats | None = None
) -> Floats:
    """For each row of `ascending` (rows × fits), a quantile of `row[fit] + noise[fit, draw]`.

    `scales` (rows × fits) multiply the noise. Without them, the k-th sum lies between the k-th
    noise plus the row's least value and the same plus its greatest, so any noise further from the
    k-th than the row's range is known to fall on one side, and need not be added.
    """
    order = np.argsort(noise, axis=None)
    fits, noise = order // noise.shape[1], noise.ravel()[order]
    place = probability * (len(noise) - 1)
    low, high = int(place), min(int(place) + 1, len(noise) - 1)
    ranges = ascending[:, -1] - ascending[:, 0]
    quantiles = np.full(len(ascending), np.nan)
    known = np.flatnonzero(np.isfinite(ranges))
    known = known[np.argsort(ranges[known])]
    for block in blocks(len(known), 1, max(_ROWS_AT_ONCE, CACHE_CELLS // ascending.shape[1])):
        rows = known[block]
        reach = ranges[rows[-1]] if scales is None else np.inf
        first = np.searchsorted(noise, noise[low] - reach, "left")
        near = slice(first, np.searchsorted(noise, noise[high] + reach, "right"))
        sums = ascending[rows].take(fits[near], axis=1)
        sums += noise[near] if scales is None else scales[rows][:, fits[near]] * noise[near]
        sums.sort(axis=1)
        below, above = sums[:, low - first], sums[:, high - first]
        quantiles[rows] = below + (place - low) * (above - below)
    return quantiles
