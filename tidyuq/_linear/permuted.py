"""Least squares in which some columns move to other rows together, for a block of such moves."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._linear.basis import Coordinates, orthogonalise
from tidyuq._linear.grams import well_conditioned
from tidyuq._linear.regression import Regression
from tidyuq._linear.solutions import Solutions


@dataclass(frozen=True, eq=False)
class Permuted:
    """Permuting rows keeps a basis orthonormal, so that of the moving columns is found once."""

    regression: Regression
    moves: Bools
    weights: Floats | None
    """Case weights, which stay with their rows."""

    def solve_each(self, sources: Ints) -> Solutions:
        """The fits where row i has the moving values of `sources[:, i]`."""
        fixed, moving, coordinates = self._bases
        start, left, fixed_gram = self._fixed_fit
        weights, count = self._weights, len(fixed)
        moved = moving.take(sources, axis=1).transpose(1, 0, 2)
        weighted = moved if self.weights is None else moved * weights
        grams = np.empty((len(sources), coordinates.rank, coordinates.rank))
        grams[:, :count, :count] = fixed_gram
        grams[:, count:, :count] = weighted @ fixed.T
        grams[:, :count, count:] = grams[:, count:, :count].mT
        grams[:, count:, count:] = weighted @ moved.mT
        solved = well_conditioned(grams)
        grams[~solved] = np.eye(coordinates.rank)

        covariances = np.linalg.inv(grams)
        points = (covariances[:, :, count:] @ (weighted @ left)[..., None])[..., 0]
        points[:, :count] += start
        fits = Solutions(
            points @ coordinates.to_coefficients.T,
            np.tile(coordinates.estimable, (len(sources), 1)),
            solved,
        )
        for fit in np.flatnonzero(~solved).tolist():
            x = np.where(self.moves, self.regression.x[sources[fit]], self.regression.x)
            fits.put(fit, replace(self.regression, x=x).solve(weights))
        return fits

    @cached_property
    def _weights(self) -> Floats:
        return np.ones(len(self.regression.y)) if self.weights is None else self.weights

    @cached_property
    def _fixed_fit(self) -> tuple[Floats, Floats, Floats]:
        """The fit to the columns that stay: its point, its residuals and its Gram matrix."""
        fixed, y = self._bases[0], self.regression.y
        weighted = fixed * self._weights
        gram = weighted @ fixed.T
        start = np.linalg.solve(gram, weighted @ y)
        return start, y - start @ fixed, gram

    @cached_property
    def _bases(self) -> tuple[Floats, Floats, Coordinates]:
        """The vectors that stay, with any intercept's; those that move; and the map from both."""
        x, intercept = self.regression.x, self.regression.intercept
        fixed, moving = (orthogonalise(x[:, one], intercept) for one in (~self.moves, self.moves))
        first, second = fixed.coordinates, moving.coordinates
        in_first, in_second = (
            np.r_[[True] * intercept, one] > 0 for one in (~self.moves, self.moves)
        )
        mapping = np.zeros((len(in_first), first.rank + second.rank - intercept))
        mapping[in_first, : first.rank] = first.to_coefficients
        mapping[in_second, first.rank :] = second.to_coefficients[:, intercept:]
        estimable = np.ones(len(in_first), bool)
        estimable[in_first] = first.estimable
        estimable[in_second] &= second.estimable
        return fixed.vectors, moving.vectors[intercept:], Coordinates(mapping, estimable, intercept)
