"""Adaptive conformal inference (Gibbs and Candès 2021), with outcomes that arrive late."""

import math

import numpy as np

from tidyuq._kernels.ranks import conformal_rows_needed
from tidyuq._objects import Floats, Ints


def adaptive_margins(
    errors: Floats, steps: Ints, level: float, horizon: int, window: int, rate: float
) -> Floats:
    """The margin of each row, from absolute errors (NaN if unknown) and each row's step in time.

    A step's margin is the conformal quantile of the errors of the last `window` known steps, at a
    working level. Once a step is `horizon` old, its share of misses moves that level.
    """
    distinct, place = np.unique(steps, return_inverse=True)
    known = np.flatnonzero(~np.isnan(errors))
    known = known[np.argsort(place[known], kind="stable")]
    history = errors[known]
    scored, firsts = np.unique(place[known], return_index=True)
    edges: list[int] = [*firsts.tolist(), len(history)]
    ripe = distinct[scored].searchsorted(distinct - horizon, "right").tolist()
    scored_places, needed = scored.tolist(), conformal_rows_needed(level)

    margins: list[float] = []
    # Steps before there are enough errors have NaN here, and teach the working level nothing.
    working, learnt = level, 0
    for available in ripe:
        for at in range(learnt, available):
            margin, first, last = margins[scored_places[at]], edges[at], edges[at + 1]
            if not math.isnan(margin):
                missed = np.count_nonzero(history[first:last] > margin) / (last - first)
                working += rate * (missed - (1 - level))
        learnt = available
        recent = history[edges[max(available - window, 0)] : edges[available]]
        margins.append(math.nan if len(recent) < needed else _quantile(recent, working))
    found = np.array(margins)
    return np.where(np.isnan(found), np.inf, np.maximum(found, 0))[place]


def _quantile(errors: Floats, level: float) -> float:
    """The conformal quantile. At a level of 0 or less the interval is empty, and always misses."""
    rank = math.ceil((len(errors) + 1) * level - 1e-9)
    if not 0 < rank <= len(errors):
        return math.inf if rank > 0 else -math.inf
    errors = errors.copy()
    errors.partition(rank - 1)
    return float(errors[rank - 1])
