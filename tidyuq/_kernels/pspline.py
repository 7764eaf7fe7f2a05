"""Penalised cubic splines of one variable, with the smoothness chosen from the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tidyuq._kernels.families import GAUSSIAN, Family, Gaussian
from tidyuq._kernels.penalised import Penalised
from tidyuq._objects import Floats

_KNOTS = 14
# As a share of the range. Closer knots would make the penalty ill-conditioned.
_LEAST_GAP = 1e-3
# Rows are pooled into this many bins between two knots, so that a fit costs one pass over them.
_BINS = 100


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
    x: Floats, y: Floats, family: Family = GAUSSIAN, weights: Floats | None = None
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
    problem = Penalised(_design(knots, bin_x) @ modes, bin_y, totals, family, roughness, scatter)
    curve = Spline(knots, centre + unit * (modes @ problem.best.point))
    return SplineFit(curve, problem, unit * modes)


def _knots(ascending: Floats, weights: Floats) -> Floats:
    """Half-way between even spacing and quantiles, to serve both crowds and long tails."""
    low, high = ascending[0], ascending[-1]
    if low == high:
        return ascending[:1]
    cumulative = np.cumsum(weights)
    places = cumulative / cumulative[-1] + (ascending - low) / (high - low)
    # The small offset keeps rounding from choosing between two rows of evenly spaced data.
    wanted = np.linspace(0, 2, _KNOTS)[1:-1] - 1e-9
    knots = [low]
    for knot in ascending[np.searchsorted(places, wanted)]:
        if min(knot - knots[-1], high - knot) > _LEAST_GAP * (high - low):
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
    bends, gaps = _natural_cubic(unit, np.eye(len(knots)))(unit, 2), np.diff(unit)[:, None]
    # The second derivative is linear between knots, so its mean and rise give the integral.
    root = np.vstack([(bends[1:] + bends[:-1]) / 2, np.diff(bends, axis=0) / np.sqrt(12)])
    _, singular, modes = np.linalg.svd(root * np.sqrt(np.vstack([gaps, gaps])))
    return np.append(singular[:-2] ** 2, [0, 0]), modes.T


def _design(knots: Floats, x: Floats) -> Floats:
    """What the value at each knot adds to the curve at each x."""
    return Spline(knots, np.eye(len(knots)))(x)


def _natural_cubic(knots: Floats, values: Floats) -> Any:
    from scipy.interpolate import CubicSpline

    return CubicSpline(knots, values, bc_type="natural")
