"""A conformal test martingale: evidence that scores have grown, valid at all times at once.

While scores are exchangeable, the rank of each among those so far gives independent uniform
p-values (Vovk, Gammerman and Shafer 2005). The capital from fair bets against those starts at 1,
and by Ville's inequality has a chance of at most 1 / c of ever reaching c.
"""

import numpy as np

from tidyuq._core.arrays import run_starts
from tidyuq._core.objects import Floats, Ints

# A bet multiplies the capital by e p ** (e - 1). These suit changes from gross to slight.
_POWERS = (0.1, 0.3, 0.55, 0.75, 0.9)
_MOST_CAPITAL = 1e100
# A bet loses at most a factor of ten, so the losses of a block stay within exp(_WIDEST).
_BLOCK, _WIDEST = 128, 300.0


def online_p_values(scores: Floats, uniforms: Floats) -> Floats:
    """The share of the scores so far that are greater, with a random part of those that are equal.

    `uniforms`, above 0 and up to 1, give that part.
    """
    places = np.arange(len(scores))
    order = np.argsort(scores, kind="stable")
    starts = run_starts(scores[order])
    equal = np.empty(len(scores))
    equal[order] = places + 1 - np.repeat(starts, np.diff(starts, append=len(scores)))
    ranks = np.empty(len(scores), np.intp)
    ranks[order] = places
    return np.asarray((_earlier_and_greater(ranks) + uniforms * equal) / (places + 1))


def _earlier_and_greater(ranks: Ints) -> Ints:
    """For each value of a permutation, how many greater ones come before it.

    A stable radix sort from the top bit down moves a value forward past just those.
    """
    places = np.arange(len(ranks), dtype=np.int32)
    values, passed = ranks.astype(np.int32), np.zeros_like(places)
    for bit in reversed(range((len(ranks) - 1).bit_length())):
        is_high = (values >> bit) & 1
        # Values that share their higher bits lie together, and each earlier run is half high.
        start = values >> (bit + 1) << (bit + 1)
        highs = np.cumsum(is_high, dtype=np.int32) - is_high - (start >> 1)
        overtaken = highs * (1 - is_high)
        moved_to = places - overtaken + is_high * (start + (1 << bit) + highs - places)
        values[moved_to], passed[moved_to] = values.copy(), passed + overtaken
    return passed[ranks]


def capital(p_values: Floats) -> Floats:
    """The capital after each p-value, up to 1e100.

    It is divided among all the rows at which a change could begin, and each share starts to bet at
    its row. A calm spell therefore costs the later shares nothing. The rows from k on have
    1 / log(k - 1 + e) of it, so the delay grows only with log(k).
    """
    n = len(p_values)
    padded = np.r_[p_values, np.ones(-n % _BLOCK)]
    waiting = 1 / np.log(np.arange(len(padded) + 1) + np.e)
    log_p, log_stakes = np.log(padded), np.log(-np.diff(waiting) / len(_POWERS))
    held = sum(_staked(np.log(e) + (e - 1) * log_p, log_stakes) for e in _POWERS)
    return np.asarray(np.minimum(held + waiting[1:], _MOST_CAPITAL)[:n])


def _staked(log_gains: Floats, log_stakes: Floats) -> Floats:
    """At each row, the sum over the rows so far of their stake times all gains since."""
    growth = np.cumsum(log_gains)
    entering = (log_stakes - growth + log_gains).reshape(-1, _BLOCK)
    # Sums are plain within a block, and go from block to block as logarithms.
    first = entering[:, 0]
    within = np.exp(np.maximum(entering - first[:, None], -_WIDEST)).cumsum(axis=1)
    before = np.r_[-np.inf, np.logaddexp.accumulate(first + np.log(within[:, -1]))[:-1]]
    unit = np.maximum(first, before)[:, None]
    sums = within * np.exp(first[:, None] - unit) + np.exp(before[:, None] - unit)
    return np.asarray(sums * np.exp(np.minimum(growth.reshape(-1, _BLOCK) + unit, _WIDEST))).ravel()
