"""What LinearRegression does not keep: the rank, the estimable terms and the covariance."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from tidyuq._core.checks import listing
from tidyuq._core.errors import warn
from tidyuq._core.objects import Floats
from tidyuq._linear.regression import Regression
from tidyuq._linear.solutions import Solution
from tidyuq.models.sklearn.inspection import unwrap

_MOST_DENSE_CELLS = 50_000_000


@dataclass(eq=False)
class Watched:
    """A LinearRegression, and the inputs, outcomes and weights that it was fitted on."""

    final: Any
    given: tuple[Any, Floats, Floats | None] | None = None

    def solution(self, terms: Sequence[str]) -> Solution | None:
        """The same fit with its covariance. A frozen model, fitted on other rows, has none."""
        if self.given is None:
            return None
        final, (x, y, weights) = self.final, self.given
        if hasattr(x, "toarray"):
            if math.prod(x.shape) > _MOST_DENSE_CELLS:
                return None
            x = x.toarray()
        solution = Regression(np.asarray(x, float), y, intercept=final.fit_intercept).solve(weights)
        if getattr(final, "rank_", math.inf) < solution.coordinates.rank - final.fit_intercept:
            warn(
                f"LinearRegression ignored part of {listing(terms)} because the columns' scales "
                "differ too much. Use tq.linear_reg(), or put a StandardScaler first."
            )
        return solution


@contextmanager
def watching_least_squares(estimator: Any) -> Iterator[Watched]:
    """Note what reaches the last step while `estimator`, which must be our own copy, is fitted.

    That cannot be worked out afterwards: a step such as TargetEncoder cross-fits, and gives its
    training rows other values than `transform` does.
    """
    watched = Watched(final := unwrap(estimator)[1])
    fit = final.fit

    def noting_fit(x: Any, y: Floats, sample_weight: Floats | None = None) -> Any:
        # Only a fit that makes no copy of its own overwrites its input.
        watched.given = (x if final.copy_X else copy.deepcopy(x), y, sample_weight)
        return fit(x, y, sample_weight=sample_weight)

    final.fit = noting_fit
    try:
        yield watched
    finally:
        del final.fit
