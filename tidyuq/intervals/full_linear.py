"""Full conformal bounds for least squares and ridge, with no refit (Nouretdinov et al. 2001).

Add a new row with leverage g to the fit, and let t be its residual afterwards. Its outcome is then
prediction + (1 + g) t, and training row i has the residual e[i] - h[i] t, where h[i] is the cross
leverage of the two. The outcome conforms if at least n + 1 - rank of those are as large as |t|.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.objects import Floats
from tidyuq._linear.basis import linear_predictor
from tidyuq._linear.regression import Regression
from tidyuq._linear.solutions import Solution


@dataclass(frozen=True, eq=False)
class LinearConformal:
    """One fit, with what is needed to tell how another row would move it."""

    solution: Solution
    ridge: float
    errors: Floats
    """The absolute residuals."""
    pulls: Floats
    """From a new row in the basis to each h[i] times the sign of e[i] (rank × rows)."""
    spanned: Floats
    """From a new row in the basis back to its part that the training rows span."""

    @classmethod
    def of(cls, regression: Regression) -> Self:
        solution, x, vectors = regression.solve(), regression.x, regression.basis.vectors
        errors = regression.y - linear_predictor(x, solution.coefficients, regression.intercept)
        pulls = solution.covariance @ vectors * np.where(errors < 0, -1, 1)
        return cls(solution, regression.ridge, np.abs(errors), pulls, vectors @ x)

    def __len__(self) -> int:
        return len(self.errors)

    def bounds(self, x: Floats, ranks: Sequence[int]) -> Floats:
        """The least and greatest outcomes that conform (ranks × 2 × new rows)."""
        solution = self.solution
        projected = solution.coordinates.project(x)
        reaches = np.empty((len(ranks), 2, len(x)))
        for rows in blocks(len(x), len(self), 4 * CACHE_CELLS):
            slopes = projected[rows] @ self.pulls
            reaches[:, 0, rows] = -self._reach(-slopes, ranks)
            reaches[:, 1, rows] = self._reach(slopes, ranks)
        stretch = 1 + np.einsum("ij,ij->i", projected @ solution.covariance, projected)
        if self.ridge:
            outside = x - projected @ self.spanned
            stretch += np.einsum("ij,ij->i", outside, outside) / self.ridge
        else:
            # Least squares fits any outcome of a row that brings a direction of its own.
            reaches[:, :, ~solution.coordinates.determines(x)] = [[-np.inf], [np.inf]]
        centre = linear_predictor(x, solution.coefficients, solution.coordinates.intercept)
        return np.asarray(centre + stretch * reaches)

    def _reach(self, slopes: Floats, ranks: Sequence[int]) -> Floats:
        """The greatest t at which fewer than `rank` rows have | |e| - slope t | below t."""
        gaining = 1 + slopes
        never = gaining <= 1e-10
        gaining[never] = 1
        overtaken = np.divide(self.errors, gaining, out=gaining)
        overtaken[never] = np.inf
        places = np.array(ranks, np.intp) - 1
        # One place at a time takes NumPy's vectorised selection.
        reach = np.empty((len(places), len(slopes)))
        for at, place in enumerate(places):
            reach[at] = np.partition(overtaken, place, axis=1)[:, place]
        # Far from the data, a residual can pass through 0 and outgrow t again.
        for row in np.flatnonzero(slopes.max(axis=1) > 1):
            steep = slopes[row] > 1
            returns = np.sort(self.errors[steep] / (slopes[row, steep] - 1))
            ends = np.append(np.sort(overtaken[row]), np.inf)
            below = ends.searchsorted(ends) - returns.searchsorted(ends, "right")
            reach[:, row] = [ends[below <= place][-1] for place in places]
        return reach
