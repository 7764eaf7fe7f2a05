"""Ranks and split sizes, in exact arithmetic: 100 * 0.55 exceeds 55 in floating point."""

import math
from fractions import Fraction

import numpy as np

from tidyuq._core.objects import Floats


def exact(proportion: float | Fraction) -> Fraction:
    """The fraction that the user meant, such as 2/3 for 0.6666666666666666."""
    if isinstance(proportion, Fraction):
        return proportion
    simple = Fraction(proportion).limit_denominator(10**6)
    return simple if 0 < simple < 1 and abs(simple - proportion) < 1e-7 else Fraction(proportion)


def share_of(n: int, proportion: float) -> int:
    """How many of `n` rows a proportion takes, rounded down."""
    return math.floor(n * exact(proportion))


def conformal_rank(n: int, level: float | Fraction, repeats: int = 1) -> int:
    """Rank of the score that bounds a new one with probability `level` (Lei et al. 2018).

    Each of `n` rows gives `repeats` scores. A rank above their number means no finite bound.
    """
    top, bottom = exact(level).as_integer_ratio()
    return -(-int(repeats) * (int(n) + 1) * top // bottom)


def conformal_rows_needed(level: float) -> int:
    """The fewest scores for which `conformal_rank` gives a finite bound."""
    return math.ceil(exact(level) / (1 - exact(level)))


def resamples_needed(level: float) -> int:
    """The fewest resamples that put one in each tail: (times + 1)(1 - level) / 2 >= 1."""
    return math.ceil(2 / (1 - exact(level))) - 1


def column_quantiles(values: Floats, probabilities: Floats) -> Floats:
    """Quantiles of each column's values that are not NaN, interpolated linearly as R's are.

    `probabilities` has one row for each quantile, and one column or one for each of `values`.
    """
    ascending = np.sort(values.T, axis=1).T
    last = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    places = np.nan_to_num(probabilities) * last
    below = places.astype(np.intp)
    low = np.take_along_axis(ascending, below, axis=0)
    high = np.take_along_axis(ascending, np.minimum(below + 1, last), axis=0)
    share = places - below
    with np.errstate(invalid="ignore"):  # infinite replicates
        between = np.where((share == 0) | (low == high), low, (1 - share) * low + share * high)
    return np.where(np.isnan(probabilities), np.nan, between)
