"""Weighted summaries that metrics and tables are built from."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from tidyuq._kernels.segments import run_starts, run_sums
from tidyuq._objects import Bools, Floats

Scorer = Callable[[Floats], Floats]
"""From a block of weight vectors to one value each; NaN where the value is undefined."""


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, and NaN where bottom is 0."""
    return np.asarray(top / np.where(bottom != 0, bottom, np.nan))


def mean_of(losses: Floats) -> Scorer:
    """The weighted mean of one loss per row."""
    return lambda weights: ratio(weights @ losses, weights.sum(axis=1))


def mean_and_std_err(values: Floats, axis: int) -> tuple[Floats, Floats, Floats]:
    """The mean of the values that are not NaN, their number, and sd / sqrt(number)."""
    n = (~np.isnan(values)).sum(axis=axis)
    mean = ratio(np.nansum(values, axis=axis), n)
    squares = np.nansum(np.square(values - np.expand_dims(mean, axis)), axis=axis)
    return mean, n, np.sqrt(ratio(squares, n * (n - 1)))


def squared_correlation(x: Floats, y: Floats) -> Scorer:
    """The square of the weighted Pearson correlation."""
    x, y = x - np.median(x), y - np.median(y)
    powers = np.stack([np.ones(len(x)), x, y, x * x, y * y, x * y])

    def score(weights: Floats) -> Floats:
        total, sum_x, sum_y, xx, yy, xy = powers @ weights.T
        spread_x, spread_y = total * xx - sum_x**2, total * yy - sum_y**2
        varies = (spread_x > 1e-12 * total * xx) & (spread_y > 1e-12 * total * yy)
        return ratio((total * xy - sum_x * sum_y) ** 2, varies * spread_x * spread_y)

    return score


def area_under_roc(scores: Floats, is_event: Bools, is_other: Bools) -> Scorer:
    """The chance that an event outscores another row, ties counting half. Sorts once."""
    events, others = np.flatnonzero(is_event), np.flatnonzero(is_other)
    if not len(events) or not len(others):
        return lambda weights: np.full(len(weights), np.nan)
    events, others = events[np.argsort(scores[events])], others[np.argsort(scores[others])]
    starts = run_starts(scores[events])
    below, up_to = (
        np.searchsorted(scores[others], scores[events[starts]], side) for side in ("left", "right")
    )
    has_ties = bool((below != up_to).any())

    def score(weights: Floats) -> Floats:
        running = np.zeros((len(weights), len(others) + 1))
        np.cumsum(weights.take(others, axis=1), axis=1, out=running[:, 1:])
        beaten = running.take(below, axis=1)
        if has_ties:
            beaten = (beaten + running.take(up_to, axis=1)) / 2
        event_weights = run_sums(weights.take(events, axis=1), starts)
        pairs = event_weights.sum(axis=1) * running[:, -1]
        return ratio(np.einsum("bi,bi->b", event_weights, beaten), pairs)

    return score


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
