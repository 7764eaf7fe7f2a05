"""Penalised cubic splines of one variable, whose smoothness REML chooses (Wood 2011)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._linear.families import GAUSSIAN, Family, Gaussian

# Keeps the straight part of the curve finite where the classes are separated.
_RIDGE = 1e-8
_PENALTY_STEP = 2.5
# The search ends once twice the negative log REML has risen this far above its least value.
_HOPELESS = 20.0
_KNOTS = 14
# As a share of the range. Closer knots would make the penalty ill-conditioned.
_LEAST_SPACING = 1e-3
# Rows are pooled into this many bins between two knots, so that a fit costs one pass over them.
_BINS = 100


@dataclass(frozen=True, eq=False)
class Trial:
    """The fit under one strength of the penalty."""

    point: Floats
    penalty: Floats
    information: Floats
    criterion: float
    dispersion: float

    @cached_property
    def inverse(self) -> Floats:
        return np.linalg.inv(self.information)

    @property
    def degrees_of_freedom(self) -> float:
        return float(len(self.point) - np.diag(self.inverse) @ self.penalty)

    def degrees_of_freedom_under(self, penalty: Floats) -> float:
        """With another penalty, at the same fitted values."""
        information = self.information + np.diag(penalty - self.penalty)
        return replace(self, penalty=penalty, information=information).degrees_of_freedom


@dataclass(frozen=True, eq=False)
class Penalised:
    """A regression whose coefficients each have a roughness, which is 0 for the straight part."""

    design: Floats
    y: Floats
    weights: Floats
    family: Family
    roughness: Floats
    scatter: Floats
    """Where a row stands for a bin: the sum of squares within it."""
    most_df: float = np.inf
    """The degrees of freedom that a penalty may leave, as they would be at the straight fit."""

    @cached_property
    def best(self) -> Trial:
        return min(self._candidates, key=lambda one: one.criterion)

    def covariance(self) -> Floats:
        """The posterior mean square of the distance from the best coefficients.

        It averages over the strength of the penalty, with a prior that is even in the degrees of
        freedom. Given the best strength alone, a bend too slight to be chosen would be ruled out.
        """
        fits = self._candidates
        prior = (
            np.ones(1) if len(fits) == 1 else np.gradient([one.degrees_of_freedom for one in fits])
        )
        excess = np.array([one.criterion for one in fits]) - self.best.criterion
        shares = np.maximum(prior, 1e-12) * np.exp(-excess / 2)
        deviations = [one.point - self.best.point for one in fits]
        moments = [
            self._given(one) + np.outer(d, d) for one, d in zip(fits, deviations, strict=True)
        ]
        return np.asarray(np.average(moments, axis=0, weights=shares))

    def _given(self, fit: Trial) -> Floats:
        """The covariance under one strength. For numbers, it allows for unequal variances."""
        if not isinstance(self.family, Gaussian):
            return fit.inverse
        squares = self.scatter + self.weights * (self.y - self.design @ fit.point) ** 2
        noise = robust_scatter(self.design, fit.inverse, squares)
        return np.asarray(
            fit.inverse @ (noise + fit.dispersion * np.diag(fit.penalty)) @ fit.inverse
        )

    @cached_property
    def _candidates(self) -> list[Trial]:
        """The fits, from the strongest penalty to the weakest."""
        point: Floats = np.zeros(len(self.roughness))
        fits: list[Trial] = []
        least = np.inf
        for strength in self._strengths():
            penalty = np.where(self.roughness > 0, strength * self.roughness, _RIDGE)
            if fits and fits[0].degrees_of_freedom_under(penalty) > self.most_df:
                break
            point, information = self._minimise(point, penalty)
            criterion, dispersion = self._reml(point, penalty, information)
            fits.append(Trial(point, penalty, information, criterion, dispersion))
            least = min(least, criterion)
            if criterion > least + _HOPELESS:
                break
        return fits

    def _strengths(self) -> Floats:
        bent = self.roughness[self.roughness > 0]
        if not len(bent):
            return np.ones(1)
        high, low = np.log(self.weights.sum() * np.array([1e2 / bent.min(), 1e-4 / bent.max()]))
        return np.exp(np.arange(high, low, -np.log(_PENALTY_STEP)))

    def _minimise(self, point: Floats, penalty: Floats) -> tuple[Floats, Floats]:
        """Newton's method with step halving; also the penalised information."""
        for _ in range(60):
            mean = self.family.mean(self.design @ point)
            working = self.weights * self.family.variance(mean)
            information = (self.design.T * working) @ self.design + np.diag(penalty)
            score = (self.weights * (self.y - mean)) @ self.design - penalty * point
            step = np.linalg.solve(information, score)
            if score @ step < 1e-6 or isinstance(self.family, Gaussian):
                return point + step, information
            # A step that moves no row's predictor by more than 1 always gains.
            reach = np.abs(self.design @ step).max()
            while reach > 1 and self._loss(point + step, penalty) > self._loss(point, penalty):
                step, reach = step / 2, reach / 2
            point = point + step
        return point, information

    def _loss(self, point: Floats, penalty: Floats) -> float:
        """The penalised deviance, up to a constant."""
        eta = self.design @ point
        return float(
            2 * self.weights @ (self.family.cumulant(eta) - self.y * eta) + penalty @ point**2
        )

    def _reml(self, point: Floats, penalty: Floats, information: Floats) -> tuple[float, float]:
        """Twice the negative log marginal likelihood, by Laplace's method, and the dispersion."""
        complexity = float(np.linalg.slogdet(information)[1] - np.log(penalty).sum())
        loss = self._loss(point, penalty)
        if not isinstance(self.family, Gaussian):
            return loss + complexity, 1.0
        residual_df = max(float(self.weights.sum() - (self.roughness == 0).sum()), 1.0)
        squares = loss + float(self.weights @ self.y**2 + self.scatter.sum())
        dispersion = max(squares / residual_df, 1e-12)
        return residual_df * float(np.log(dispersion)) + complexity, dispersion


def robust_scatter(design: Floats, inverse: Floats, squares: Floats) -> Floats:
    """The middle of a sandwich, from each row's weighted squared residual.

    This is HC3 (MacKinnon and White 1985): a residual is taken as if its row had been left out.
    """
    leverage = np.minimum(np.vecdot(design @ inverse, design), 0.99)
    return np.asarray((design.T * (squares / (1 - leverage) ** 2)) @ design)


@dataclass(frozen=True, eq=False)
class Spline:
    """The natural cubic spline through some points, which goes on straight beyond them."""

    knots: Floats
    values: Floats

    def __call__(self, x: Floats) -> Floats:
        if len(self.knots) == 1:
            return np.asarray(np.add.outer(0 * x, self.values[0]))
        cubic = _natural_cubic(self.knots, self.values)
        inside = np.clip(x, self.knots[0], self.knots[-1])
        first, last = cubic(self.knots[[0, -1]], 1)
        beyond = x - inside
        return np.asarray(
            cubic(inside)
            + np.multiply.outer(np.minimum(beyond, 0), first)
            + np.multiply.outer(np.maximum(beyond, 0), last)
        )


@dataclass(frozen=True, eq=False)
class SplineFit:
    """A curve on the scale of the linear predictor, and how sure it is."""

    curve: Spline
    problem: Penalised
    modes: Floats
    """From the problem's coefficients to the curve's values at the knots."""

    def std_errors(self, x: Floats) -> Floats:
        """Bayesian, so they allow for the bias of smoothing."""
        design = _design(self.curve.knots, x) @ self.modes
        variances = np.vecdot(design @ self.problem.covariance(), design)
        return np.asarray(np.sqrt(np.maximum(variances, 0)))


def fit_spline(
    x: Floats,
    y: Floats,
    family: Family = GAUSSIAN,
    weights: Floats | None = None,
    *,
    most_df: float = np.inf,
) -> SplineFit:
    """Smooth `y` against `x`. Weights are frequencies, not all 0, and nothing is missing."""
    weights = np.ones(len(x)) if weights is None else weights
    kept = np.flatnonzero(weights > 0)
    kept = kept.take(np.argsort(x.take(kept), kind="stable"))
    x, y, weights = x.take(kept), y.take(kept), weights.take(kept)
    knots = _knots(x, weights)
    centre, unit = 0.0, 1.0
    if isinstance(family, Gaussian):
        centre = float(np.average(y, weights=weights))
        unit = float(np.sqrt(np.average((y - centre) ** 2, weights=weights))) or 1.0
        y = (y - centre) / unit
    roughness, modes = _bending_modes(knots)
    totals, bin_x, bin_y, squares = _binned(knots, x, y, weights)
    scatter = totals * np.maximum(squares - bin_y**2, 0)
    design = _design(knots, bin_x) @ modes
    problem = Penalised(design, bin_y, totals, family, roughness, scatter, most_df)
    curve = Spline(knots, centre + unit * (modes @ problem.best.point))
    return SplineFit(curve, problem, unit * modes)


def _knots(ascending: Floats, weights: Floats) -> Floats:
    """Half-way between even spacing and quantiles, to serve both dense regions and long tails."""
    low, high = ascending[0], ascending[-1]
    if low == high:
        return ascending[:1]
    cumulative = np.cumsum(weights)
    places = cumulative / cumulative[-1] + (ascending - low) / (high - low)
    # The small offset keeps rounding from choosing between two rows of evenly spaced data.
    wanted = np.linspace(0, 2, _KNOTS)[1:-1] - 1e-9
    knots = [low]
    for knot in ascending[np.searchsorted(places, wanted)]:
        if min(knot - knots[-1], high - knot) > _LEAST_SPACING * (high - low):
            knots.append(knot)
    return np.array([*knots, high])


def _binned(knots: Floats, x: Floats, y: Floats, weights: Floats) -> list[Floats]:
    """The weight of each bin that has rows, and its means of x, y and y²."""
    edges = np.linspace(knots[:-1], knots[1:], _BINS, endpoint=False).ravel()
    starts = np.unique(np.searchsorted(x, np.append(edges, knots[-1])))
    totals = np.add.reduceat(weights, starts)
    return [totals, *(np.add.reduceat(weights * one, starts) / totals for one in (x, y, y * y))]


def _bending_modes(knots: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues and vectors of the integrated squared second derivative, over a unit range."""
    if len(knots) < 3:
        return np.zeros(len(knots)), np.eye(len(knots))
    unit = (knots - knots[0]) / (knots[-1] - knots[0])
    bends, widths = _natural_cubic(unit, np.eye(len(knots)))(unit, 2), np.diff(unit)[:, None]
    # The second derivative is linear between knots, so its mean and rise give the integral.
    root = np.vstack([(bends[1:] + bends[:-1]) / 2, np.diff(bends, axis=0) / np.sqrt(12)])
    _, singular, modes = np.linalg.svd(root * np.sqrt(np.vstack([widths, widths])))
    return np.append(singular[:-2] ** 2, [0, 0]), modes.T


def _design(knots: Floats, x: Floats) -> Floats:
    """What the value at each knot adds to the curve at each x."""
    return Spline(knots, np.eye(len(knots)))(x)


def _natural_cubic(knots: Floats, values: Floats) -> Any:
    from scipy.interpolate import CubicSpline

    return CubicSpline(knots, values, bc_type="natural")
