"""How far probabilities are from the event rates that they promise."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.objects import Bools, Floats
from tidyuq._core.summaries import Scorer, ratio, sums_by_code
from tidyuq._linear.clipping import ClipLimits, Ends, extremes, logit
from tidyuq._linear.families import BINOMIAL
from tidyuq._linear.regression import Regression

# Twice the largest logit, and so beyond any shift that balances the events.
_WIDEST_SHIFT = 100.0


def slack(cuts: Floats, probabilities: Floats) -> Floats:
    """How far rounding error alone can put a probability from each cut.

    In floating point 1 - 0.9 is below 0.1, and a float32 0.1 is above it.
    """
    is_single = (probabilities.astype(np.float32) == probabilities).all(axis=0).any()
    return np.asarray(np.minimum(6e-8 if is_single else 1e-15, 1e-3 * np.minimum(cuts, 1 - cuts)))


def binned_error(probabilities: Floats, outcomes: Bools, inner_edges: Floats) -> Scorer:
    """The mean distance from a bin's event rate to its mean probability, weighted by its size."""
    bins, differences = np.searchsorted(inner_edges, probabilities), outcomes - probabilities

    def score(weights: Floats) -> Floats:
        sums = sums_by_code(bins, len(inner_edges) + 1, weights * differences)
        return ratio(np.abs(sums).sum(axis=1), weights.sum(axis=1))

    return score


def calibration_slope(probabilities: Floats, outcomes: Bools) -> Scorer:
    """The slope of a logistic regression on logit(p) (Cox 1958); NaN if classes do not overlap."""

    def prepare(logits: Floats) -> Scorer:
        line = Regression(logits[:, None], outcomes.astype(float), BINOMIAL)
        sides = [np.flatnonzero(side) for side in (outcomes, ~outcomes)]
        sides = [rows[np.argsort(logits[rows])] for rows in sides]

        def score(weights: Floats) -> Floats:
            (low, high), (other_low, other_high) = (
                extremes(logits[rows], (weights > 0).take(rows, axis=1)) for rows in sides
            )
            overlap = (low < other_high) & (other_low < high)
            slopes = np.full(len(weights), np.nan)
            if overlap.any():
                fits = line.solve_each(weights if overlap.all() else weights[overlap])
                slopes[overlap] = np.where(fits.estimable[:, 1], fits.coefficients[:, 1], np.nan)
            return slopes

        return score

    return _on_logits(probabilities, prepare)


def calibration_intercept(probabilities: Floats, outcomes: Bools) -> Scorer:
    """The shift of logit(p) that makes the expected number of events the observed one."""
    by_class = np.column_stack([outcomes, ~outcomes]).astype(float)

    def prepare(logits: Floats) -> Scorer:
        odds_against = np.exp(-logits)

        def score(weights: Floats) -> Floats:
            counts = weights @ by_class
            shifts = np.full(len(weights), np.nan)
            mixed = np.flatnonzero(counts.all(axis=1))
            for block in blocks(len(mixed), len(logits), CACHE_CELLS):
                at = mixed[block]
                shifts[at] = _balancing_shift(odds_against, weights[at], counts[at, 0])
            return shifts

        return score

    return _on_logits(probabilities, prepare)


def _balancing_shift(odds_against: Floats, weights: Floats, events: Floats) -> Floats:
    """Newton's method, which halves its bracket where a step would leave it."""
    shift = np.zeros(len(weights))
    low, high = shift - _WIDEST_SHIFT, shift + _WIDEST_SHIFT
    for _ in range(100):
        shifted = 1 / (1 + np.exp(-shift)[:, None] * odds_against)
        weighted = weights * shifted
        excess = weighted.sum(axis=1) - events
        low, high = np.where(excess < 0, shift, low), np.where(excess > 0, shift, high)
        proposed = shift - ratio(excess, np.vecdot(weighted, 1 - shifted))
        inside = (low <= proposed) & (proposed <= high)
        previous, shift = shift, np.where(inside, proposed, (low + high) / 2)
        if np.abs(shift - previous).max() < 1e-6:
            break
    return shift


def _on_logits(probabilities: Floats, prepare: Callable[[Floats], Scorer]) -> Scorer:
    """A scorer of logits that are clipped at the limits of each weight vector's own rows."""
    ends = Ends.of(probabilities)

    @lru_cache(maxsize=16)
    def scorer_for(limits: ClipLimits) -> Scorer:
        return prepare(logit(probabilities, limits))

    def score(weights: Floats) -> Floats:
        values = np.empty(len(weights))
        for limits, vectors in ends.limits(weights).items():
            own = weights if len(vectors) == len(weights) else weights[vectors]
            values[vectors] = scorer_for(limits)(own)
        return values

    return score
