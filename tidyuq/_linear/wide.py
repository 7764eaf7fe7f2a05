"""Fits with more columns than rows, through the products of rows (the dual form).

Independent rows can each be fitted exactly, so a fit is one system as large as its rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._linear.basis import (
    Basis,
    Coordinates,
    Span,
    centred,
    inverse_root,
    is_clearly_definite,
)

# A known coefficient that comes back within this of its true value may be estimable.
_RECOVERED = 1e-7
# With more rows, a quarter of them is tried first, which shows a low rank at little cost.
_MANY_ROWS = 300


@dataclass(frozen=True, eq=False)
class IndependentRows:
    """A design in which no row is near the span of the others, which then holds for any subset."""

    x: Floats
    """Centred, if there is an intercept."""
    centre: Floats
    scales: Floats
    intercept: bool
    products: Floats
    """Of each pair of rows; with an intercept, plus a constant that changes no fit."""

    @classmethod
    def of(cls, x: Floats, intercept: bool) -> Self | None:
        n, p = x.shape
        if not 1 < n <= p or (n > _MANY_ROWS and not cls.of(x[::4], intercept)):
            return None
        x, centre, scales, varies = centred(x, intercept)
        x[:, ~varies] = 0
        products = x @ x.T
        if intercept:  # centred rows add up to 0, and this gives that direction an eigenvalue
            products += np.trace(products) / n**2
        is_independent = is_clearly_definite(products)
        return cls(x, centre, scales, intercept, products) if is_independent else None

    def basis(self) -> Basis | None:
        """The rows themselves as a basis; None if the data may determine a slope."""
        (n, p), root = self.x.shape, inverse_root(self.products)
        directions = self.x.T @ root
        mapping = np.empty((self.intercept + p, n))
        to_slopes = np.matmul(directions, root.T, out=mapping[self.intercept :])
        if not self._recovers_no_slope(to_slopes @ self._trial[1]):
            return None
        span = Span(self.centre, np.full(p, np.sqrt(np.trace(self.products) / p)), directions)
        estimable = np.zeros(len(mapping), bool)
        if self.intercept:
            mapping[0] = 1 / n - self.centre @ to_slopes
            estimable[0] = span.holds(np.zeros((1, p)))[0]
        return Basis(np.eye(n), Coordinates(mapping, estimable, self.intercept, span))

    def fit_each(self, targets: Floats, weights: Floats, ridge: float) -> tuple[Floats, Bools]:
        """The coefficients of each weight vector, and which fits surely determine none of them.

        Without `ridge`, they are those of least norm that give each weighted row its target.
        """
        known, made_up = self._trial
        sides = np.array([targets] if ridge else [targets, made_up])
        multiples = np.zeros((len(sides), *weights.shape))
        constants = np.full(multiples.shape[:2], np.nan)
        for fit, own in enumerate(weights):
            if len(rows := np.flatnonzero(own)):
                found = self._solve(rows, sides[:, rows], ridge / own[rows])
                multiples[:, fit, rows], constants[:, fit] = found
        slopes = (multiples.reshape(-1, len(self.x)) @ self.x).reshape(*constants.shape, -1)
        intercepts = constants - slopes @ self.centre
        is_clear = ~np.isnan(constants[0])
        if not ridge:
            is_clear &= self._recovers_no_slope(slopes[1])
        if not self.intercept:
            return slopes[0], is_clear
        if not ridge:
            size = 1 + np.abs(known) @ np.abs(self.centre)
            is_clear &= np.abs(intercepts[1] + known @ self.centre) > _RECOVERED * size
        return np.column_stack([intercepts[0], slopes[0]]), is_clear

    def _solve(self, rows: Ints, sides: Floats, penalties: Floats) -> tuple[Floats, Floats]:
        """For each side: the multiple of each row that makes up the slopes, and the constant."""
        system = self.products.take(rows, axis=0).take(rows, axis=1)
        system[np.diag_indices(len(rows))] += penalties
        if not self.intercept:
            return np.linalg.solve(system, sides.T).T, np.zeros(len(sides))
        # The constant is the one that makes the multiples add up to 0.
        means = sides.mean(axis=1)
        shifted = np.column_stack([(sides - means[:, None]).T, np.ones(len(rows))])
        *solved, ones = np.linalg.solve(system, shifted).T
        constants = np.sum(solved, axis=1) / ones.sum()
        return solved - constants[:, None] * ones, means + constants

    def _recovers_no_slope(self, slopes: Floats) -> Bools:
        return np.asarray(np.abs((slopes - self._trial[0]) * self.scales).min(axis=-1) > _RECOVERED)

    @cached_property
    def _trial(self) -> tuple[Floats, Floats]:
        """Arbitrary slopes, all of one size in standard units, and the outcomes that they give.

        A coefficient is estimable exactly when a fit to those outcomes recovers it.
        """
        known = np.random.default_rng(0).uniform(1, 2, len(self.scales)) / self.scales
        return known, self.x @ known
