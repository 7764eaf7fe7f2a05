"""Firth's (1993) penalised likelihood, and its profile bounds (Heinze and Schemper 2002).

The penalty is half of the log determinant of the information. It removes most of the bias of log
odds and log rates, and keeps them finite where predictors separate the outcomes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidyuq._core.arrays import blocks
from tidyuq._core.objects import Floats, Ints
from tidyuq._linear.families import Binomial
from tidyuq._linear.regression import Regression

_ITERATIONS = 200
# A climb ends when about this much log-likelihood is left to gain.
_SMALL_GAIN = 1e-9
# A bound is found when it is within about this many standard errors.
_SMALL_MISS = 1e-5
# Far out the likelihood is all but flat, and a full step would move the linear predictor by
# thousands. This is the most that a first try moves it, as a root mean square.
_LONGEST_STEP = 3.0


@dataclass(frozen=True, eq=False)
class _Points:
    """Places in the basis, each with its penalised log-likelihood, score and Wald covariance."""

    places: Floats
    heights: Floats
    scores: Floats
    covariances: Floats

    def take(self, chosen: Ints) -> _Points:
        return _Points(*(values[chosen] for values in vars(self).values()))

    def put(self, chosen: Ints, new: _Points) -> None:
        for name, values in vars(self).items():
            values[chosen] = getattr(new, name)


@dataclass(frozen=True, eq=False)
class Firth:
    """A logistic or Poisson regression whose rows count as `counts` observations each."""

    regression: Regression
    counts: Floats

    @property
    def coefficients(self) -> Floats:
        return np.asarray(self._to_coefficients @ self._top.places[0])

    @property
    def wald_variances(self) -> Floats:
        mapping = self._to_coefficients
        return np.asarray(np.sum(mapping @ self._top.covariances[0] * mapping, axis=1))

    def bounds(self, terms: Ints, roots: Floats) -> Floats:
        """For each term, the value at which the signed root of the profile deviance is `roots`."""
        rank, n = self.regression.basis.for_block(len(terms)).vectors.shape
        parts = blocks(len(terms), n + rank**2)
        return np.concatenate([self._bounds(terms[part], roots[part]) for part in parts])

    def roots_at_zero(self, terms: Ints) -> Floats:
        """For each term, the root of the profile deviance at a coefficient of 0."""
        rank, n = self.regression.basis.for_block(len(terms)).vectors.shape
        return np.concatenate(
            [self._roots(terms[part]) for part in blocks(len(terms), n + rank**2)]
        )

    def _roots(self, terms: Ints) -> Floats:
        """The ridge is followed outward in stages, as in `_bounds`."""
        errors, coefficients = np.sqrt(self.wald_variances[terms]), self.coefficients[terms]
        normals = (
            self._to_coefficients[terms] * (np.where(coefficients > 0, -1, 1) / errors)[:, None]
        )
        points, targets = (
            self._top.take(np.zeros(len(terms), np.intp)),
            np.abs(coefficients) / errors,
        )
        reached, active = 0.0, np.arange(len(terms))
        while len(active):
            last, normal, further = points.take(active), normals[active], 3 * reached + 3
            steps = np.minimum(targets[active], further) - reached
            moved = last.places + _along(last.covariances, normal) * steps[:, None]
            points.put(active, self._climb(self._at(moved), normal))
            reached = further
            active = active[(targets[active] > reached) & np.isfinite(points.heights[active])]
        return np.asarray(np.sqrt(2 * np.maximum(self._top.heights - points.heights, 0)))

    def _bounds(self, terms: Ints, roots: Floats) -> Floats:
        """Newton's method on the root of the deviance, which is nearly linear, within a bracket."""
        normals = self._to_coefficients[terms] * np.sign(roots)[:, None]
        normals /= np.sqrt(self.wald_variances[terms])[:, None]
        points, targets = self._top.take(np.zeros(len(terms), np.intp)), np.abs(roots)
        # Distances from the top are in Wald standard errors.
        inside, outside = np.zeros(len(terms)), np.full(len(terms), np.inf)
        # The search goes outward from the last point inside, since the profile is a ridge that a
        # climb from far beside it could miss.
        tries, active = np.minimum(targets, 3), np.arange(len(terms))
        for _ in range(_ITERATIONS):
            last, normal, distance = points.take(active), normals[active], tries[active]
            ridge = _along(last.covariances, normal)
            moved = last.places + ridge * (distance - inside[active])[:, None]
            found = self._climb(self._at(moved), normal)
            root = np.sqrt(2 * np.maximum(self._top.heights - found.heights, 0))
            miss = targets[active] - root
            is_inside = miss > 0
            points.put(active[is_inside], found.take(np.flatnonzero(is_inside)))
            inside[active[is_inside]] = distance[is_inside]
            outside[active[~is_inside]] = distance[~is_inside]

            fall = -np.sum(found.scores * _along(found.covariances, normal), axis=1)
            with np.errstate(divide="ignore", invalid="ignore"):
                newton = distance + miss * root / fall
            low, high = inside[active], np.minimum(outside[active], 3 * inside[active] + 3)
            is_sound = (low <= newton) & (newton <= high)
            tries[active] = np.where(is_sound, newton, (low + high) / 2)
            active = active[np.abs(tries[active] - distance) > _SMALL_MISS]
            if not len(active):
                break
        errors = np.sqrt(self.wald_variances[terms])
        return np.asarray(self.coefficients[terms] + np.sign(roots) * tries * errors)

    @property
    def _to_coefficients(self) -> Floats:
        return self.regression.basis.coordinates.to_coefficients

    @cached_property
    def _top(self) -> _Points:
        regression = self.regression
        start = regression.basis.vectors @ regression.less_offset(
            regression.family.start(regression.y)
        )
        return self._climb(self._at(start[None]))

    def _climb(self, points: _Points, normals: Floats | None = None) -> _Points:
        """Fisher scoring with step halving, at right angles to any `normals`."""
        active, shares = np.flatnonzero(np.isfinite(points.heights)), np.ones(len(points.heights))
        for _ in range(_ITERATIONS):
            now = points.take(active)
            steps = (now.covariances @ now.scores[..., None])[..., 0]
            if normals is not None:
                excess = np.sum(steps * normals[active], axis=1, keepdims=True)
                steps -= excess * _along(now.covariances, normals[active])
            sizes = np.linalg.norm(steps, axis=1) / np.sqrt(len(self.counts))
            steps *= (shares[active] / np.maximum(sizes / _LONGEST_STEP, 1))[:, None]
            gains = np.sum(steps * now.scores, axis=1)
            going = np.flatnonzero(gains > _SMALL_GAIN)
            if not len(going):
                break
            active, new = active[going], self._at(now.places[going] + steps[going])
            # The penalty adds curvature that the steps ignore, so each must earn part of its gain.
            is_better = new.heights > now.heights[going] + gains[going] / 4
            points.put(active[is_better], new.take(np.flatnonzero(is_better)))
            shares[active] = np.minimum(shares[active] * np.where(is_better, 1.5, 0.5), 1)
        return points

    def _at(self, places: Floats) -> _Points:
        basis, family, y = self.regression.basis, self.regression.family, self.regression.y
        eta = self.regression.likelihood.eta(places)
        means = family.mean(eta)
        curvatures = self.counts * family.variance(means)
        sizes, directions = np.linalg.eigh(basis.grams(curvatures))
        is_regular = sizes[:, 0] > 1e-15 * sizes[:, -1] + 1e-100
        sizes[~is_regular] = 1
        covariances = directions / sizes[:, None] @ directions.transpose(0, 2, 1)
        heights = (y * eta - family.cumulant(eta)) @ self.counts + np.log(sizes).sum(axis=1) / 2
        leverages = curvatures * basis.quadratic_forms(covariances)
        # Half of the slope of the log variance in the linear predictor.
        pull = 0.5 - means if isinstance(family, Binomial) else 0.5
        scores = (self.counts * (y - means) + leverages * pull) @ basis.vectors.T
        return _Points(places, np.where(is_regular, heights, -np.inf), scores, covariances)


def _along(covariances: Floats, normals: Floats) -> Floats:
    """The move that raises `normals @ place` by 1 at the least cost in likelihood."""
    moves = (covariances @ normals[..., None])[..., 0]
    return np.asarray(moves / np.sum(moves * normals, axis=1, keepdims=True))
