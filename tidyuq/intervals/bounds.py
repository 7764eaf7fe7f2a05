"""How every method's bounds become predictions: their side, their units and their rounding."""

from dataclasses import replace

import numpy as np

from tidyuq._core.checks import Side
from tidyuq._core.objects import Floats
from tidyuq.predictions import Predictions, PredictionType

# A bound is snapped to a decimal of about this many digits, if it is relatively this close to one.
_DIGITS, _ROUNDING = 9, 1e-13
_EXACT_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])
ENDS: tuple[PredictionType, ...] = ("lower", "upper")


def with_interval(
    predictions: Predictions,
    centre: Floats,
    lower: Floats,
    upper: Floats,
    level: float,
    *,
    may_tie: bool = False,
    side: Side = "both",
    least: float = -np.inf,
) -> Predictions:
    """Give the rows an interval on their scale, and convert all to the outcome's own units.

    If a bound `may_tie` with an outcome, its rounding error is removed so that it covers. With
    one `side`, the other bound is the end of the range, which for numbers begins at `least`.
    """
    outcome = predictions.outcome
    estimates = outcome.bounded(centre, lower, upper)
    if side != "both":
        limits = (least, np.inf) if outcome.mode == "regression" else (0.0, 1.0)
        other = int(side == "lower")
        estimates[ENDS[other]] = np.where(np.isnan(estimates[side]), np.nan, limits[other])
    bounded = replace(predictions, estimates=estimates, level=level, side=side, columns=None)
    bounded = bounded.expressed_as(outcome.untransformed)
    if not may_tie:
        return bounded
    found = bounded.estimates
    lower, upper = (snapped(ends, found["numeric"]) for ends in (found["lower"], found["upper"]))
    return bounded.with_estimates({"lower": lower, "upper": upper})


def central_level(level: float, side: Side) -> float:
    """The level of the equal-tailed interval with the same bound; below 0 if that is inside out."""
    return level if side == "both" else round(2 * level - 1, 15)


def side_phrase(side: Side) -> str:
    """What a summary says of it."""
    return "" if side == "both" else f", {side} bound only"


def snapped(bounds: Floats, centres: Floats) -> Floats:
    """The bounds, with any that is a short decimal but for rounding made exactly that decimal.

    Where outcomes and predictions repeat, as ratings do under a tree, a bound is itself an outcome:
    3.7 - |1 - 3.7| stands for 1. Landing on 1.0000000000000002 would miss every such row.
    """
    size = np.abs(bounds) + np.abs(centres)
    power = _EXACT_POWERS_OF_TEN.take(_DIGITS - np.frexp(size)[1] * 3 // 10, mode="clip")
    nearest = np.rint(bounds * power) / power + 0.0
    with np.errstate(invalid="ignore"):  # infinite bounds
        return np.where(np.abs(nearest - bounds) <= _ROUNDING * size, nearest, bounds)


def without_bounds(n_levels: int, n_rows: int) -> Floats:
    """Infinite bounds (levels × 2 × rows), for a method to fill in where it has finite ones."""
    return np.full((n_levels, 2, n_rows), [[-np.inf], [np.inf]])
