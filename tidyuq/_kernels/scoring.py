"""Weighted summaries that metrics and tables are built from."""

from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from tidyuq._objects import Floats, Ints

# Below this, one count over a whole block beats a count for each weight vector.
_FEW_ROWS = 200

Scorer = Callable[[Floats], Floats]
"""From a block of weight vectors to one value each; NaN where the value is undefined."""


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, and NaN where bottom is 0."""
    return np.asarray(top / np.where(bottom != 0, bottom, np.nan))


def mean_of_defined(values: Floats, axis: int) -> Floats:
    """The mean of the values that are not NaN."""
    return ratio(np.nansum(values, axis=axis), (~np.isnan(values)).sum(axis=axis))


def mean_score(scorers: Sequence[Scorer]) -> Scorer:
    """The mean of those scores that are defined."""
    return lambda weights: mean_of_defined(np.array([one(weights) for one in scorers]), axis=0)


def sums_by_code(codes: Ints, count: int, weights: Floats) -> Floats:
    """Each weight vector's total at each code (vectors × codes)."""
    if len(codes) < _FEW_ROWS:
        cells = np.add.outer(np.arange(len(weights)) * count, codes).ravel()
        return np.bincount(cells, weights.ravel(), len(weights) * count).reshape(-1, count)
    return np.reshape([np.bincount(codes, one, count) for one in weights], (len(weights), count))


def mean_and_std_err(values: Floats, axis: int) -> tuple[Floats, Floats, Floats]:
    """The mean of the values that are not NaN, their number, and sd / sqrt(number)."""
    n = (~np.isnan(values)).sum(axis=axis)
    mean = mean_of_defined(values, axis)
    squares = np.nansum(np.square(values - np.expand_dims(mean, axis)), axis=axis)
    return mean, n, np.sqrt(ratio(squares, n * (n - 1)))


def wilson_interval(events: Floats, total: Floats, conf_level: float) -> tuple[Floats, Floats]:
    """Wilson's interval for a proportion, with the continuity correction of R's prop.test."""
    z = NormalDist().inv_cdf((1 + conf_level) / 2)
    # prop.test never corrects by more than the distance to one half.
    correction = np.minimum(0.5, np.abs(events - total / 2))

    def bound(sign: int) -> Floats:
        rate = np.clip(ratio(events + sign * correction, total), 0, 1)
        spread = z * np.sqrt(total * rate * (1 - rate) + z**2 / 4)
        return np.asarray(np.clip((total * rate + z**2 / 2 + sign * spread) / (total + z**2), 0, 1))

    return bound(-1), bound(1)
