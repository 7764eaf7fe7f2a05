"""Isotonic regression of an outcome on sorted scores, for many weight vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidyuq._kernels.segments import run_starts, run_sums
from tidyuq._objects import Floats, Ints

# Scores closer than this are one score, as in scikit-learn; slopes between them would overflow.
TIE = 1e-15


@dataclass(frozen=True, eq=False)
class Isotonic:
    """Scores in ascending order, with their outcomes."""

    scores: Floats
    y: Floats

    def knots(self, weights: Floats) -> tuple[Floats, Floats]:
        """The corners of the fitted curve, which is linear between them and flat outside."""
        from scipy.optimize import isotonic_regression

        scores, means = self.scores, self.y
        if not weights.all():
            kept = np.flatnonzero(weights > 0)
            scores, means, weights = scores.take(kept), means.take(kept), weights.take(kept)
        if self._has_ties:
            starts = _tie_starts(scores)
            totals = run_sums(weights, starts)
            scores, means, weights = (
                scores[starts],
                run_sums(weights * means, starts) / totals,
                totals,
            )
        fit = isotonic_regression(means, weights=weights)
        corners = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
        return scores[corners], fit.x[corners]

    @cached_property
    def _has_ties(self) -> bool:
        return bool((np.diff(self.scores) < TIE).any())


def _tie_starts(scores: Floats) -> Ints:
    """Where each pool begins. A pool holds the scores within `TIE` of its first."""
    starts = run_starts(scores)
    # An overconfident model's scores crowd into the first pool, which needs no loop.
    starts = np.append(0, starts[scores[starts] - scores[0] >= TIE])
    distinct = scores[starts]
    opens = np.ones(len(starts), bool)
    first = 0.0
    for at in np.flatnonzero(np.diff(distinct) < TIE) + 1:
        first = distinct[at - 1] if opens[at - 1] else first
        opens[at] = distinct[at] - first >= TIE
    return starts[opens]
