"""The wild cluster bootstrap of least squares, with the null imposed (Cameron et al. 2008).

Each draw multiplies every cluster's residuals under the null by one random number. Those residuals
are linear in the null value, so a draw's t is a line over the root of a quadratic, whose five
coefficients come from sums by cluster (Roodman et al. 2019). No draw touches the rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidyuq._core.arrays import blocks, combine_codes
from tidyuq._core.objects import Floats, Ints
from tidyuq._linear.sandwich import Sandwich

# With fewer clusters, random signs have too few patterns for a test at 5%, and Webb's (2023) six
# values take their place.
_FEWEST_FOR_SIGNS = 8
_SIGNS = np.array([1.0, -1.0])
_WEBB = np.sqrt([0.5, 1, 1.5]).repeat(2) * np.tile(_SIGNS, 3)
# A draw that gives every cluster the same number repeats the data's t, but for rounding.
_TIE = 1 - 1e-9
# A bound is bracketed among these multiples of the standard error, and then found by bisection.
_BRACKETS = np.r_[0, 2.0 ** np.arange(14)]
_BISECTIONS = 24


@dataclass(frozen=True, eq=False)
class WildTest:
    """One coefficient's draws, as polynomials in the estimate's distance from the null value."""

    estimate: float
    std_error: float
    """Cluster-robust, without the small-sample factor, which the draws would share."""
    shifts: Floats
    """The change in the coefficient (2 × draws)."""
    variances: Floats
    """Its squared standard error (3 × draws)."""
    counts_data: bool
    """Whether the data must be counted beside the draws, since those are random."""

    def p_value(self, distance: float) -> float:
        """The share of draws whose |t| is at least the data's."""
        powers = np.array([1, distance, distance**2])
        squares = np.square(self.std_error * powers[:2] @ self.shifts)
        beyond = np.count_nonzero(squares >= (_TIE * distance**2 * powers) @ self.variances)
        return float((beyond + self.counts_data) / (self.shifts.shape[1] + self.counts_data))

    def bounds(self, level: float) -> tuple[float, float]:
        """The least and the greatest null value that the test does not reject."""
        return self.estimate - self._reach(1, level), self.estimate + self._reach(-1, level)

    def _reach(self, sign: int, level: float) -> float:
        def holds(distance: float) -> bool:
            return self.p_value(sign * distance) > 1 - level + 1e-12

        # With few treated clusters the p-value can rise again, so the search starts far out.
        distances = self.std_error * _BRACKETS
        last = next(at for at in reversed(range(len(distances))) if holds(distances[at]))
        if last == len(distances) - 1:
            return np.inf if self.std_error else 0.0
        inside, outside = distances[last : last + 2].tolist()
        for _ in range(_BISECTIONS):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if holds(middle) else (inside, middle)
        return float(inside + outside) / 2


@dataclass(frozen=True, eq=False)
class Wild:
    """A regression with its weights and clusters, and the draws that all of its terms share."""

    plain: Sandwich
    times: int
    random: np.random.Generator

    @property
    def n_clusters(self) -> int:
        return int(self._clusters.max()) + 1

    def tests(self, terms: Ints) -> list[WildTest]:
        """For coefficients that the data determines."""
        basis, weights = self.plain.regression.basis, self.plain.weights
        covariance, point, scores = self._fit
        parts, estimates, errors = [], [], []
        for mapping in basis.coordinates.to_coefficients[terms]:
            direction = covariance @ mapping
            # Moving the null value away adds the fit along `direction` to the residuals.
            pulls = self._sums(weights * (direction @ basis.vectors))
            both = np.stack([scores, pulls / (mapping @ direction)])
            parts.append((both @ direction, both, covariance @ pulls.T))
            estimates.append(float(mapping @ point))
            errors.append(float(np.linalg.norm(scores @ direction)))

        count, is_listed = self._count
        found = np.empty((len(terms), 5, count))
        for block in blocks(count, self.n_clusters, 2**16):
            draws = self._draws(block)
            for own, (influences, sums, refit) in zip(found, parts, strict=True):
                # Each cluster's influence, less what the refit takes out of its residuals.
                left = draws * influences[:, None] - draws @ sums @ refit
                own[:2, block] = influences @ draws.T
                own[2:, block] = [np.vecdot(left[i], left[j]) for i, j in ((0, 0), (0, 1), (1, 1))]
        found[:, 3] *= 2
        return [
            WildTest(estimate, error, own[:2], own[2:], not is_listed)
            for estimate, error, own in zip(estimates, errors, found, strict=True)
        ]

    @property
    def _values(self) -> Floats:
        return _SIGNS if self.n_clusters >= _FEWEST_FOR_SIGNS else _WEBB

    @property
    def _count(self) -> tuple[int, bool]:
        """The number of draws, and whether they are all the patterns of signs.

        A pattern and its negative have the same |t|, so half of them will do.
        """
        patterns = 2 ** (self.n_clusters - 1)
        is_listed = self._values is _SIGNS and patterns <= self.times
        return (patterns if is_listed else self.times), is_listed

    def _draws(self, block: slice) -> Floats:
        if self._count[1]:
            numbers = np.arange(block.start, block.stop)[:, None]
            return np.asarray(_SIGNS[(numbers >> np.arange(self.n_clusters)) & 1])
        uniforms = self.random.random((block.stop - block.start, self.n_clusters))
        return np.take(self._values, (uniforms * len(self._values)).astype(np.intp))

    @cached_property
    def _fit(self) -> tuple[Floats, Floats, Floats]:
        """In the basis: the inverse Gram matrix, the fit, and each cluster's score."""
        regression, weights = self.plain.regression, self.plain.weights
        vectors, y = regression.basis.vectors, regression.less_offset(regression.y)
        covariance = np.linalg.inv(regression.basis.grams(weights[None])[0])
        point = covariance @ (vectors @ (weights * y))
        return covariance, point, self._sums(weights * (y - point @ vectors))

    def _sums(self, values: Floats) -> Floats:
        """Each cluster's total of the basis times a value for each row (clusters × rank)."""
        vectors = self.plain.regression.basis.vectors
        return np.column_stack([np.bincount(self._clusters, one * values) for one in vectors])

    @cached_property
    def _clusters(self) -> Ints:
        """Numbered without gaps, since a cluster may have no usable row."""
        assert self.plain.clusters is not None
        return combine_codes([self.plain.clusters])[0]
