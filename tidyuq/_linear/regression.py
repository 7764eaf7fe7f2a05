"""Least squares, ridge and generalised linear models, for one weight vector or a block."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks, take_rows
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._linear.basis import Basis, is_clearly_definite, linear_predictor, orthogonalise
from tidyuq._linear.families import GAUSSIAN, Binomial, Family, Gaussian
from tidyuq._linear.grams import solve_each, well_conditioned
from tidyuq._linear.newton import Likelihood
from tidyuq._linear.solutions import Solution, Solutions, left_out_residuals, std_errors_of
from tidyuq._linear.wide import IndependentRows

# With more rows than this, Newton's method starts from a fit to a sample of them.
_ROWS_TO_START_FROM = 10_000
# An outcome of 0 or 1 within this of its fitted mean counts as fitted exactly.
_CERTAIN = 1e-7
# An outcome below this share of the largest loses six of its digits in a sum with it.
_DWARFED = 1e-6
# A penalty that shrinks some direction by more than this factor rounds the other directions away.
_MOST_SHRINKAGE = 1e7


@dataclass(frozen=True, eq=False)
class _SumOfSquares:
    """The outcomes and design of least squares. `ridge` penalises the slopes."""

    basis: Basis
    y: Floats
    ridge: float
    start: Floats
    """A first fit. Solving for the change from it reduces rounding error."""

    def minimise(self, weights: Floats) -> tuple[Floats, Floats]:
        """The fit for weights that are all positive, and its penalised Gram matrix."""
        gram = self.basis.grams(weights[None])[0] + self._penalty
        return self.minimise_each(gram[None], weights[None])[0], gram

    def minimise_each(self, grams: Floats, weights: Floats) -> Floats:
        """The fit for each weight vector, given its invertible Gram matrix."""
        return self.start + solve_each(grams, self._scores(weights))

    def minimise_path(
        self, grams: Floats, weights: Floats, further: Floats
    ) -> tuple[Floats, Bools]:
        """`minimise_each` with each `further` penalty added (penalties × fits), and where accurate.

        One change of coordinates makes a Gram matrix and the penalty both diagonal.
        """
        to_slopes = self.basis.coordinates.to_coefficients[self.basis.coordinates.intercept :]
        roots = np.linalg.inv(np.linalg.cholesky(grams)).mT
        slopes = to_slopes @ roots
        strengths, directions = np.linalg.eigh(slopes.mT @ slopes)
        axes = roots @ directions
        targets = np.vecmat(self._scores(weights) + grams @ self.start, axes)
        shrinkage = 1 + further[:, None, None] * np.maximum(strengths, 0)
        return np.matvec(axes, targets / shrinkage), shrinkage.max(axis=2) < _MOST_SHRINKAGE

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

    def dispersion(self, point: Floats, weights: Floats, residual_df: float) -> float:
        """The residual variance; NaN if no degree of freedom is left."""
        residuals = self.y - point @ self.basis.vectors
        return float((weights * residuals) @ residuals / residual_df) if residual_df > 0 else np.nan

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
    def _row_gradients(self) -> Floats:
        return np.asarray(self.basis.vectors * self._residuals)

    def _scores(self, weights: Floats) -> Floats:
        """The gradient of the penalised sum of squares at `start`."""
        vectors, residuals = self.basis.vectors, self._residuals
        # The residuals multiply whichever factor is the smaller.
        if len(weights) < len(vectors):
            products = (weights * residuals) @ vectors.T
        else:
            products = weights @ self._row_gradients.T
        return np.asarray(products - self._penalty @ self.start)


@dataclass(frozen=True, eq=False)
class Regression:
    """A model with its data. Weights are frequencies. `ridge` penalises a Gaussian's slopes."""

    x: Floats
    y: Floats
    family: Family = GAUSSIAN
    intercept: bool = True
    ridge: float = 0.0
    has_offset: bool = False
    """Whether the last column of `x` is an offset, which has no coefficient."""

    @property
    def terms(self) -> Floats:
        """The columns that have a coefficient."""
        return self.x[:, :-1] if self.has_offset else self.x

    @property
    def offset(self) -> Floats | None:
        """What a row's linear predictor has beside its part in the span of `basis`."""
        return self.x[:, -1] if self.has_offset else None

    def less_offset(self, eta: Floats) -> Floats:
        """The part of each row's linear predictor that the coefficients must give."""
        return eta if self.offset is None else eta - self.offset

    @cached_property
    def basis(self) -> Basis:
        # A basis of rows has no coordinate for the intercept alone, which ridge must leave free.
        wide = None if self.ridge else self.independent_rows
        return (wide and wide.basis()) or orthogonalise(
            self.terms, self.intercept, for_ridge=self.ridge > 0
        )

    @cached_property
    def independent_rows(self) -> IndependentRows | None:
        """The design in the form that suits it best, if it is wide and has full rank."""
        return IndependentRows.of(self.terms, self.intercept)

    def on(self, rows: Ints) -> Regression:
        """The same model with some of the rows."""
        return replace(self, x=take_rows(self.x, rows), y=self.y[rows])

    def solve(self, weights: Floats | None = None) -> Solution:
        """One fit, in a basis of the rows that have weight."""
        weights = np.ones(len(self.y)) if weights is None else weights
        if not weights.all():
            kept = np.flatnonzero(weights)
            return self.on(kept).solve(weights[kept])
        coordinates = self.basis.coordinates
        residual_df = float(weights.sum() - coordinates.rank)
        if isinstance(self.family, Gaussian):
            point, information = self._squares.minimise(weights)
            dispersion = self._squares.dispersion(point, weights, residual_df)
            converged = True
        else:
            if coordinates.rank == len(self.y):  # each row is fitted by itself
                point = self.basis.vectors @ self.less_offset(self.family.saturated(self.y))
                converged = not self._is_on_boundary.any()
            else:
                point, converged = (
                    self._full_fit
                    if (weights == 1).all()
                    else self.likelihood.maximise(weights, self._start)
                )
                if not converged and (found := self._without_certain_rows(point, weights)):
                    return replace(found, residual_df=residual_df)
            information = self.likelihood.derivatives(point[None], weights[None])[1][0]
            dispersion = 1.0
        coefficients = coordinates.to_coefficients @ point
        return Solution(coefficients, coordinates, information, dispersion, residual_df, converged)

    def solution_at(self, coefficients: Floats, rows: Ints, weights: Floats) -> Solution | None:
        """The rest of a fit whose coefficients are known; None if its rows lose a dimension."""
        coordinates, vectors = self.basis.coordinates, self.basis.vectors.take(rows, axis=1)
        mean = self.family.mean(
            linear_predictor(take_rows(self.x, rows), coefficients, self.intercept)
        )
        information = (vectors * (weights * self.family.variance(mean))) @ vectors.T
        if not is_clearly_definite(information):
            return None
        residual_df, dispersion = float(weights.sum() - coordinates.rank), 1.0
        if isinstance(self.family, Gaussian):
            squares = float(weights @ np.square(self.y[rows] - mean))
            dispersion = squares / residual_df if residual_df > 0 else np.nan
        return Solution(coefficients, coordinates, information, dispersion, residual_df, True)

    def residuals(self, coefficients: Floats) -> Floats:
        return self.y - self.family.mean(linear_predictor(self.x, coefficients, self.intercept))

    def with_sandwich(self, solution: Solution, weights: Floats) -> Solution:
        """With White's HC1 covariance, for positive weights with a mean of 1 that are no counts.

        A fit with no maximum keeps its huge errors, since its residuals are all but 0.
        """
        if not solution.converged or solution.residual_df < 0.5:
            return solution
        residuals = self.residuals(solution.coefficients)
        scores = solution.coordinates.project(self.x) * (weights * residuals)[:, None]
        root = solution.covariance @ np.transpose(np.linalg.qr(scores, mode="r"))
        return replace(solution, sandwich=root * np.sqrt(len(weights) / solution.residual_df))

    def with_jackknife(self, solution: Solution, weights: Floats, copies: Floats) -> Solution:
        """With the HC3 covariance, for rows that each stand for `copies` units of this weight."""
        residuals, rank = self.residuals(solution.coefficients), solution.coordinates.rank
        curvatures = weights * self.family.variance(self.y - residuals)
        scores, covariance = weights * np.sqrt(copies) * residuals, np.zeros((rank, rank))
        for rows in blocks(len(scores), rank, max(2 * CACHE_CELLS, rank**2)):
            influences = solution.to_standard.project(self.x[rows]).T
            leverages = curvatures[rows] * np.einsum("ij,ij->j", influences, influences)
            influences *= left_out_residuals(scores[rows], leverages)
            covariance += influences @ influences.T
        return replace(solution, jackknife=covariance)

    def solve_each(self, weights: Floats) -> Solutions:
        """A fit for each weight vector. Those that are hard to do together go to `solve`."""
        wide = self.independent_rows
        if not wide and len(self.y) and (isinstance(self.family, Gaussian) or self._has_maximum):
            fits = self._solve_together(weights)
        else:
            width = self.intercept + self.terms.shape[1]
            fits = Solutions.unsolved(len(weights), width)
        is_done = fits.converged
        if wide:
            targets = self.less_offset(self.family.saturated(self.y))
            fits.coefficients[:], is_done = wide.fit_each(targets, weights, self.ridge)
            fits.converged[:] = is_done & ~weights[:, self._is_on_boundary].any(axis=1)
        is_done = is_done & ~self._lacks_the_huge_outcomes(weights)
        for fit in np.flatnonzero(~is_done).tolist():
            if weights[fit].any():
                fits.put(fit, self.solve(weights[fit]))
            else:
                fits.coefficients[fit], fits.estimable[fit] = np.nan, False
        return fits

    def with_ridge(self, ridge: float) -> Regression:
        """A ridge regression with another penalty, which shares what is known of the design."""
        other = replace(self, ridge=ridge)
        known = vars(self).keys() & {"basis", "independent_rows"}
        vars(other).update({name: vars(self)[name] for name in known})
        return other

    def solve_path(self, weights: Floats, ridges: Floats) -> list[Solutions]:
        """`solve_each` for each of these penalties, none of which is below this one's own."""
        shape = len(ridges), len(weights)
        coefficients = np.full((*shape, self.intercept + self.terms.shape[1]), np.nan)
        solved = np.zeros(shape, bool)
        if len(self.y) and not self.independent_rows and self.basis.coordinates.rank:
            grams, usable, _ = self._squares.invertible_grams(weights)
            points, solved = self._squares.minimise_path(grams, weights, ridges - self.ridge)
            solved &= usable & ~self._lacks_the_huge_outcomes(weights)
            coefficients = points @ self.basis.coordinates.to_coefficients.T
        for own, is_done, ridge in zip(coefficients, solved, ridges.tolist(), strict=True):
            if not is_done.all():
                rest = self.with_ridge(ridge).solve_each(weights[~is_done])
                own[~is_done], is_done[~is_done] = rest.coefficients, rest.converged
        return list(map(Solutions, coefficients, ~np.isnan(coefficients), solved, strict=True))

    def _solve_together(self, weights: Floats) -> Solutions:
        coordinates = self.basis.for_block(len(weights)).coordinates
        lost: dict[int, Floats] = {}
        if isinstance(self.family, Gaussian):
            information, solved, lost = self._squares.invertible_grams(weights)
            points = self._squares.minimise_each(information, weights)
        else:
            points, solved = self.likelihood.maximise_each(self._full_fit[0], weights)

        coefficients = points @ coordinates.to_coefficients.T
        estimable = np.tile(coordinates.estimable, (len(weights), 1))
        for fit, directions in lost.items():
            coefficients[fit], estimable[fit] = coordinates.without(directions, coefficients[fit])
        return Solutions(coefficients, estimable, solved)

    def solve_outcomes(
        self, full: Solution, outcomes: Floats, weights: Floats | None, with_std_errors: bool
    ) -> Solutions:
        """The Gaussian fit to each row of `outcomes`, given the `full` fit to this model's own."""
        vectors, coordinates = self.basis.vectors, full.coordinates
        weights = np.ones(len(self.y)) if weights is None else weights
        # The fit is linear in the outcomes, and solving for the change reduces rounding error.
        shifts = ((outcomes - self.y) * weights) @ vectors.T @ full.covariance
        std_errors = None
        if with_std_errors:
            fitted = linear_predictor(self.x, full.coefficients, self.intercept) + shifts @ vectors
            squares = np.square(outcomes - fitted) @ weights
            dispersions = squares / (full.residual_df if full.residual_df > 0 else np.nan)
            std_errors = std_errors_of(coordinates, full.covariance, dispersions)
        return Solutions(
            full.coefficients + shifts @ coordinates.to_coefficients.T,
            np.tile(coordinates.estimable, (len(outcomes), 1)),
            np.ones(len(outcomes), bool),
            std_errors,
        )

    def leave_one_out(self, rows: Ints, weights: Floats | None = None) -> Solutions:
        """The Gaussian fit without each of `rows` (-1 for none), in closed form from leverages."""
        weights = np.ones(len(self.y)) if weights is None else weights
        full = self.solve(weights)
        projected = full.coordinates.project(self.x[rows])
        influences = (projected @ full.covariance) * (weights[rows] * (rows >= 0))[:, None]
        slack = 1 - np.einsum("ij,ij->i", influences, projected)
        # A row of leverage 1 takes a dimension with it, which the formula cannot express.
        closed = slack > 1e-6
        if len(huge := self._huge_outcomes) == 1:
            closed &= rows != huge[0]
        residuals = self.residuals(full.coefficients)[rows]
        shifts = influences * (residuals / np.where(closed, slack, 1))[:, None]
        fits = Solutions(
            full.coefficients - shifts @ full.coordinates.to_coefficients.T,
            np.tile(full.coordinates.estimable, (len(rows), 1)),
            closed,
        )
        others = np.flatnonzero(~closed)
        for block in blocks(len(others), len(weights) + len(full.covariance) ** 2):
            some = others[block]
            refits = self.solve_each(weights * (np.arange(len(weights)) != rows[some, None]))
            fits.coefficients[some], fits.estimable[some] = refits.coefficients, refits.estimable
            fits.converged[some] = refits.converged
        return fits

    @cached_property
    def _huge_outcomes(self) -> Ints:
        """Any rows, such as fill values, beside which most outcomes are lost to rounding."""
        sizes = np.abs(self.y)
        is_huge = sizes > _DWARFED * sizes.max(initial=0)
        dwarfs_most = 2 * np.count_nonzero(is_huge) < np.count_nonzero(sizes)
        return np.flatnonzero(is_huge) if dwarfs_most else np.empty(0, np.intp)

    def _lacks_the_huge_outcomes(self, weights: Floats) -> Bools:
        """The fits that cannot start from the fit to all rows, whose rounding would swamp them."""
        huge = self._huge_outcomes
        return np.asarray(bool(len(huge)) & ~weights[:, huge].any(axis=1))

    def _without_certain_rows(self, point: Floats, weights: Floats) -> Solution | None:
        """The maximum that an outlier hides; None if there truly is none.

        An extreme row, such as one with a code for "unknown", dominates the basis and rounds the
        others away. If it is fitted exactly, the maximum is that of the other rows.
        """
        is_certain = self._is_certain(self.likelihood.eta(point))
        if not 0 < is_certain.sum() <= len(self.y) / 2:
            return None
        others = self.on(np.flatnonzero(~is_certain))
        if others.basis.coordinates.rank < self.basis.coordinates.rank:
            return None
        found = others.solve(weights[~is_certain])
        eta = linear_predictor(self.x, found.coefficients, self.intercept)
        return found if found.converged and self._is_certain(eta)[is_certain].all() else None

    def _is_certain(self, eta: Floats) -> Bools:
        return np.asarray(
            self._is_on_boundary & (np.abs(self.y - self.family.mean(eta)) < _CERTAIN)
        )

    @property
    def _is_on_boundary(self) -> Bools:
        """The outcomes that only an infinite linear predictor fits."""
        return np.asarray(self.family.variance(self.y) == 0)

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.basis, self.y, self.family, self.offset)

    @cached_property
    def _squares(self) -> _SumOfSquares:
        return _SumOfSquares(self.basis, self.less_offset(self.y), self.ridge, self._start)

    @cached_property
    def _start(self) -> Floats:
        """A first fit to all rows, from which the solvers start."""
        vectors = self.basis.vectors
        stride = len(self.y) // _ROWS_TO_START_FROM
        if stride > 1 and not isinstance(self.family, Gaussian):
            sample = replace(self, x=self.x[::stride], y=self.y[::stride]).solve()
            if sample.converged and sample.coordinates.rank == len(vectors):
                return vectors @ linear_predictor(self.terms, sample.coefficients, self.intercept)
        return vectors @ self.less_offset(self.family.start(self.y))

    @cached_property
    def _has_maximum(self) -> bool:
        """Whether the likelihood of all rows has a maximum. If not, no full-rank subset's has."""
        # More columns than rows, or a level with one outcome, show that without a fit.
        x, is_binary = self.terms, isinstance(self.family, Binomial)
        outcomes = np.array([self.y, 1 - self.y] if is_binary else [self.y])
        if len(x) <= x.shape[1] or x[:, (outcomes @ x == 0).any(axis=0)].any():
            return False
        return self._full_fit[1]

    @cached_property
    def _full_fit(self) -> tuple[Floats, bool]:
        """The fit to all rows, which every resample's fit is near, and whether it converged."""
        return self.likelihood.maximise(np.ones(len(self.y)), self._start)
