"""Generalised linear models with thousands of dummies, which are absorbed and never expanded.

Taking each level's mean out of the other columns leaves a small regression with the same slopes
(the Frisch-Waugh-Lovell theorem). For other families, Newton's method does that at each step.
Level 0 stands for the rows that have no dummy: those of the reference level.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tidyuq._core.arrays import blocks
from tidyuq._core.objects import Bools, Floats
from tidyuq._linear.basis import Coordinates, linear_predictor
from tidyuq._linear.families import Family, Gaussian
from tidyuq._linear.solutions import left_out_residuals
from tidyuq._linear.within import Levels, Within, within_basis

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SMALL_GAIN = 1e-10
_ITERATIONS = 60
# A level of a few rows has a likelihood far from quadratic, so its own step is cut to this.
_LONGEST_STEP = 2.0
# Keeps the information positive where a probability has rounded to 0 or 1.
_LEAST_VARIANCE = 1e-16


@dataclass(frozen=True, eq=False)
class LevelCoordinates:
    """The fit as each level's value at the centre of its rows, and slopes within the levels."""

    start: int
    """The first of the dummies' columns."""
    intercept: bool
    has_rows: Bools
    """For each level. Without an intercept level 0 is fixed at 0, and needs none."""
    centres: Floats
    """Each level's weighted means of the other columns."""
    within: Coordinates

    @property
    def rank(self) -> int:
        return int(self.has_rows.sum()) - (not self.intercept) + self.within.rank

    @property
    def estimable(self) -> Bools:
        return self._determines(*self.of_coefficients())

    def determines(self, x: csr_array) -> Bools:
        """The rows whose prediction does not depend on how collinear columns share an effect."""
        found = np.empty(x.shape[0], bool)
        for rows in blocks(len(found), self.centres.shape[1]):
            found[rows] = self._determines(*self.of_rows(x[rows]))
        return found

    def of_rows(self, x: csr_array) -> tuple[csr_array, Floats]:
        """Predictions as multiples of the levels' values and of the slopes."""
        return self._multiples(x, np.ones(x.shape[0]))

    def of_coefficients(self) -> tuple[csr_array, Floats]:
        """Coefficients in the same form."""
        from scipy.sparse import eye_array

        width = len(self.centres) - 1 + self.centres.shape[1]
        units = eye_array(self.intercept + width, width, k=-self.intercept, format="csr")
        return self._multiples(units, (np.arange(units.shape[0]) < self.intercept) * 1.0)

    def _multiples(self, x: csr_array, constant: Floats) -> tuple[csr_array, Floats]:
        from scipy.sparse import csr_array, hstack

        dummies, others = _parts(x, self.start, len(self.centres) - 1, self.centres.shape[1])
        reference = csr_array((constant - dummies.sum(axis=1))[:, None])
        levels = hstack([reference, dummies], format="csr")
        return levels, others.toarray() - levels @ self.centres

    def _determines(self, levels: csr_array, slopes: Floats) -> Bools:
        return np.asarray((abs(levels) @ ~self.has_rows < 1e-9) & self.within.determines(slopes))


@dataclass(frozen=True, eq=False)
class AbsorbedSolution:
    """One fit, as `Solution` is. The levels' values are uncorrelated, which keeps it small."""

    coefficients: Floats
    coordinates: LevelCoordinates
    level_variances: Floats
    covariances: Floats
    """Of each level's value with the coordinates of the slopes."""
    slope_covariance: Floats
    dispersion: float
    residual_df: float
    converged: bool
    jackknife: AbsorbedSolution | None = None
    """The same fit with the HC3 covariance."""

    @property
    def std_errors(self) -> Floats:
        return np.sqrt(self._variances(*self.coordinates.of_coefficients()))

    def variances(self, x: csr_array) -> Floats:
        """The variance of the linear predictor at each row of `x`."""
        return self._variances(*self.coordinates.of_rows(x))

    def jackknife_variances(self, x: csr_array) -> Floats:
        """As `variances`, by the HC3 covariance; 0 if there is none."""
        return np.zeros(x.shape[0]) if self.jackknife is None else self.jackknife.variances(x)

    def _variances(self, levels: csr_array, slopes: Floats) -> Floats:
        point = self.coordinates.within.project(slopes)
        crossed = point @ self.slope_covariance + 2 * (levels @ self.covariances)
        found = (levels * levels) @ self.level_variances + np.einsum("ij,ij->i", crossed, point)
        return np.asarray(np.maximum(found, 0))


@dataclass(frozen=True, eq=False)
class AbsorbedRegression:
    """As `Regression`, for a sparse `x` in which no row has more than one of the `dummies`."""

    x: csr_array
    y: Floats
    family: Family
    intercept: bool
    dummies: range
    has_offset: bool = False

    def solve(self, weights: Floats | None = None) -> AbsorbedSolution:
        """One fit, for positive weights."""
        weights = np.ones(len(self.y)) if weights is None else weights
        eta, point, converged = self._maximise(weights)
        means = self.family.mean(eta)
        curvatures = self._curvatures(means, weights)
        shares = self._levels.reciprocal_sums(curvatures)
        coordinates = LevelCoordinates(
            self.dummies.start,
            self.intercept,
            (shares > 0) | ~self._levels.is_free,
            (self._levels.column_sums(self._columns[1], curvatures) * shares).T,
            self._basis[1],
        )
        residual_df, dispersion = float(weights.sum() - coordinates.rank), 1.0
        if isinstance(self.family, Gaussian):
            squares = float(weights @ np.square(self.y - means))
            dispersion = squares / residual_df if residual_df > 0 else np.nan
        return AbsorbedSolution(
            self._coefficients(eta, coordinates.within.to_coefficients @ point),
            coordinates,
            dispersion * shares,
            np.zeros((len(shares), len(point))),
            dispersion * _covariance(self._basis[0].weighted(curvatures)),
            dispersion,
            residual_df,
            converged,
        )

    def residuals(self, coefficients: Floats) -> Floats:
        return self.y - self.family.mean(linear_predictor(self.x, coefficients, self.intercept))

    def with_sandwich(self, solution: AbsorbedSolution, weights: Floats) -> AbsorbedSolution:
        """With White's HC1 covariance, for positive weights with a mean of 1 that are no counts."""
        if solution.residual_df < 0.5:
            return solution
        residuals = self.residuals(solution.coefficients)
        squares = np.square(weights * residuals) * len(weights) / solution.residual_df
        return self._robust(solution, self._curvatures(self.y - residuals, weights), squares)

    def with_jackknife(
        self, solution: AbsorbedSolution, weights: Floats, copies: Floats
    ) -> AbsorbedSolution:
        """As `Regression.with_jackknife`, for a solution that has the model's own covariance."""
        residuals = self.residuals(solution.coefficients)
        curvatures = self._curvatures(self.y - residuals, weights)
        within = self._basis[0].weighted(copies * curvatures)
        variances = within.quadratic_forms(solution.slope_covariance)
        variances += solution.level_variances[self._levels.codes]
        leverages = curvatures * variances / solution.dispersion
        squares = copies * np.square(left_out_residuals(weights * residuals, leverages))
        return replace(solution, jackknife=self._robust(solution, copies * curvatures, squares))

    def _robust(
        self, solution: AbsorbedSolution, curvatures: Floats, squares: Floats
    ) -> AbsorbedSolution:
        """With the sandwich covariance, from each row's squared score."""
        shares = self._levels.reciprocal_sums(curvatures)
        within = self._basis[0].weighted(curvatures)
        bread = _covariance(within)
        # A level with no maximum keeps its huge error, since its residuals are all but 0.
        robust = self._levels.sums(squares) * shares**2
        return replace(
            solution,
            level_variances=np.where(self._is_unbounded, solution.level_variances, robust),
            covariances=within.level_products(squares) @ bread * shares[:, None],
            slope_covariance=bread @ within.gram(squares) @ bread,
        )

    def _maximise(self, weights: Floats) -> tuple[Floats, Floats, bool]:
        """The linear predictor and the slopes' coordinates; also whether that is a maximum."""
        family, y, levels = self.family, self.y, self._levels
        shares = levels.reciprocal_sums(weights)
        start = family.saturated(levels.sums(weights * y) * shares) * levels.is_free
        eta = start[levels.codes] + levels.demeaned(self._offset, weights)
        point = np.zeros(self._basis[1].rank)

        def height(eta: Floats) -> float:
            return float(weights @ (y * eta - family.cumulant(eta)))

        for _ in range(_ITERATIONS):
            means = family.mean(eta)
            curvatures, scores = self._curvatures(means, weights), weights * (y - means)
            within = self._basis[0].weighted(curvatures)
            step = _covariance(within) @ within.products(scores)
            if isinstance(family, Gaussian):
                return eta + within.at(step), step, True
            own = levels.sums(scores) * levels.reciprocal_sums(curvatures) * ~self._is_unbounded
            move = within.at(step) + own.clip(-_LONGEST_STEP, _LONGEST_STEP)[levels.codes]
            reach = np.abs(move).max()
            if scores @ move < _SMALL_GAIN * weights.mean():
                # Near a maximum steps shrink. Toward infinity they go on moving a row by 1.
                return eta + move, point + step, reach < 0.5 and not self._is_unbounded.any()
            current = height(eta) if reach > 1 else 0.0  # a shorter step always gains
            while reach > 1 and not height(eta + move) >= current:
                move, step, reach = move / 2, step / 2, reach / 2
            eta, point = eta + move, point + step
        return eta, point, False

    def _coefficients(self, eta: Floats, slopes: Floats) -> Floats:
        """A level with no rows gets the reference level's value, and that one the others' mean."""
        shares = self._levels.reciprocal_sums(np.ones(len(eta)))
        values = self._levels.sums(eta - self._offset - self._columns[1] @ slopes) * shares
        reference = values[shares > 0].mean() if self.intercept and not shares[0] else values[0]
        contrasts = np.where(shares > 0, values - reference, 0)[1:]
        before, after = np.split(slopes, [self.dummies.start])
        return np.concatenate([[reference] * self.intercept, before, contrasts, after])

    def _curvatures(self, means: Floats, weights: Floats) -> Floats:
        return weights * np.maximum(self.family.variance(means), _LEAST_VARIANCE)

    @cached_property
    def _columns(self) -> tuple[csr_array, csr_array]:
        """The dummies, and the other terms."""
        count = len(self.dummies)
        return _parts(self.x, self.dummies.start, count, self.x.shape[1] - count - self.has_offset)

    @cached_property
    def _offset(self) -> Floats:
        return self.x[:, -1:].toarray()[:, 0] if self.has_offset else np.zeros(len(self.y))

    @cached_property
    def _levels(self) -> Levels:
        numbers = np.arange(len(self.dummies) + 1)
        codes = np.asarray(self._columns[0] @ numbers[1:], np.intp)
        return Levels(codes, numbers >= (not self.intercept))

    @cached_property
    def _is_unbounded(self) -> Bools:
        """The levels whose outcomes are all 0 or all 1, which only an infinite value fits."""
        counts = self._levels.sums(np.ones(len(self.y)))
        means = self._levels.sums(self.y) / np.maximum(counts, 1)
        return np.asarray((self.family.variance(means) == 0) & (counts > 0) & self._levels.is_free)

    @cached_property
    def _basis(self) -> tuple[Within, Coordinates]:
        return within_basis(self._columns[1], self._levels, self.intercept)


def _parts(x: csr_array, start: int, count: int, n_others: int) -> tuple[csr_array, csr_array]:
    """The `count` dummies from column `start`, and the first of the other columns."""
    return x[:, start : start + count], x[:, np.r_[:start, start + count : count + n_others]]


def _covariance(within: Within) -> Floats:
    """The inverse information. A direction with none, as under separation, gets a huge variance."""
    sizes, directions = np.linalg.eigh(within.gram(within.weights))
    least = max(1e-15 * sizes.max(initial=0), 1e-100)
    return np.asarray(directions / np.maximum(sizes, least) @ directions.T)
