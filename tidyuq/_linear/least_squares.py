"""The normal equations in an orthonormal basis, for one weight vector or a block."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._linear.basis import Basis
from tidyuq._linear.grams import solve_each, well_conditioned


@dataclass(frozen=True, eq=False)
class SumOfSquares:
    """The outcomes and design of least squares. `ridge` penalises the slopes."""

    basis: Basis
    y: Floats
    ridge: float
    start: Floats
    """A first fit. Solving for the change from it keeps more digits."""

    def minimise(self, weights: Floats) -> tuple[Floats, Floats]:
        """The fit for weights that are all positive, and its penalised Gram matrix."""
        gram = self.basis.grams(weights[None])[0] + self._penalty
        return self.minimise_each(gram[None], weights[None])[0], gram

    def minimise_each(self, grams: Floats, weights: Floats) -> Floats:
        """The fit for each weight vector, given its invertible Gram matrix."""
        return self.start + solve_each(grams, self._scores(weights))

    def invertible_grams(self, weights: Floats) -> tuple[Floats, Bools, dict[int, Floats]]:
        """The penalised Gram matrices, which of them can be used, and the directions each lost.

        Adding a lost direction's projection makes a matrix invertible, and changes no fitted value.
        """
        grams = self.basis.grams(weights)
        usable = well_conditioned(grams)
        grams += self._penalty
        if self.ridge and not usable.all():
            usable |= well_conditioned(grams) & weights.any(axis=1)
        lost = {}
        for fit in () if self.ridge else np.flatnonzero(~usable).tolist():
            directions = self.basis.lost_directions(grams[fit], weights[fit])
            if directions is not None:
                grams[fit] += directions.T @ directions * weights[fit].mean()
                usable[fit], lost[fit] = True, directions
        grams[~usable] = np.eye(grams.shape[1])
        return grams, usable, lost

    def dispersions(self, points: Floats, weights: Floats, ranks: Ints | int) -> Floats:
        """Each fit's residual variance; NaN where no degree of freedom is left."""
        residuals = self.y - points @ self.basis.vectors
        residual_df = weights.sum(axis=1) - ranks
        squares = np.einsum("bi,bi,bi->b", weights, residuals, residuals)
        return np.asarray(squares / np.where(residual_df > 0, residual_df, np.nan))

    @cached_property
    def _penalty(self) -> Floats:
        coordinates = self.basis.coordinates
        to_slopes = coordinates.to_coefficients[coordinates.intercept :]
        rank = to_slopes.shape[1]
        return self.ridge * (to_slopes.T @ to_slopes) if self.ridge else np.zeros((rank, rank))

    @cached_property
    def _residuals(self) -> Floats:
        return np.asarray(self.y - self.start @ self.basis.vectors)

    @cached_property
    def _pulls(self) -> Floats:
        return np.asarray(self.basis.vectors * self._residuals)

    def _scores(self, weights: Floats) -> Floats:
        """The gradient of the penalised sum of squares at `start`."""
        vectors, residuals = self.basis.vectors, self._residuals
        # The residuals multiply whichever factor is the smaller.
        if len(weights) < len(vectors):
            products = (weights * residuals) @ vectors.T
        else:
            products = weights @ self._pulls.T
        return np.asarray(products - self._penalty @ self.start)
