"""Conformal bounds that hold over a linear class of shifts (Gibbs, Cherian and Candès 2025).

A new row's bound is its fitted value in a quantile regression of the scores, which takes in that
row with an infinite score. One more row moves the fit by only a few pivots of the dual simplex, so
all new rows start from the fit without them, and pivot together.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.objects import Floats, Ints

# Ties could make the simplex cycle, so it runs on scores with this much noise, of their range.
_JITTER = 1e-9
_TOLERANCE = 1e-10
# Where the fit is not unique, a level just below takes the least bound, as conformal ranks do.
_SLACK = 1e-8
_FIRST_NEIGHBOURS = 128


@dataclass(frozen=True, eq=False)
class Vertex:
    """For each of several regressions, the rows that it passes through, and where the rest lie."""

    through: Ints
    """Regressions × terms."""
    sides: Floats
    """Regressions × rows: 1 above the fit, -1 below it and 0 on it."""


@dataclass(frozen=True, eq=False)
class QuantileFit:
    """The weighted quantile regression of scores on a basis of orthonormal columns."""

    basis: Floats
    scores: Floats
    jittered: Floats
    masses: Floats
    level: float
    through: Ints
    sides: Floats

    @classmethod
    def of(cls, basis: Floats, scores: Floats, masses: Floats, level: float) -> Self:
        from scipy.linalg import qr
        from scipy.optimize import linprog

        noise = np.random.default_rng(0).random(len(scores)) * _JITTER
        jittered = (scores - scores.min()) / (np.ptp(scores) or 1) + noise
        limits = np.outer(masses, [level - 1, level])
        zeros = np.zeros(basis.shape[1])
        dual = linprog(-jittered, A_eq=basis.T, b_eq=zeros, bounds=limits, method="highs-ipm")
        # That solver is only as exact as its tolerance, so its nearest rows are a first vertex.
        distances = np.abs(jittered + basis @ dual.eqlin.marginals)
        pivots = qr(basis.T / (distances + _JITTER), mode="r", pivoting=True)[1]
        through = pivots[: basis.shape[1]]
        residuals = jittered - basis @ np.linalg.solve(basis[through], jittered[through])
        sides = np.where(residuals > 0, 1.0, -1.0)
        sides[through] = 0
        first = cls(basis, scores, jittered, masses, level, through, sides)
        found = first._pivoted(zeros[None], np.arange(len(scores)))
        return cls(basis, scores, jittered, masses, level, found.through[0], found.sides[0])

    def bounds(self, new: Floats, new_masses: Floats) -> Floats:
        """The bound of each new row, which is infinite if too few rows are like it."""
        pulls, places = np.unique(new * new_masses[:, None], axis=0, return_inverse=True)
        coefficients = np.full(pulls.shape, np.nan)
        own = self._coefficients(self.through[None], self.jittered)[0]
        lengths = np.linalg.norm(self.basis, axis=1) + _TOLERANCE
        distances = np.abs((self.jittered - self.basis @ own) * self.sides) / lengths
        distances[self.through] = -1
        order, left = np.argsort(distances), np.arange(len(pulls))
        count = _FIRST_NEIGHBOURS + 4 * len(own)
        # Only the rows nearest to the fit are searched, and more if it then moves past another.
        while len(left):
            reach = distances[order[count]] if count < len(order) else np.inf
            is_settled = np.zeros(len(left), bool)
            for part in blocks(len(left), min(count, len(order)) + len(own) ** 2, CACHE_CELLS):
                pull = pulls[left[part]] * (self.level - _SLACK)
                through = self._pivoted(pull, order[:count]).through
                moved = np.linalg.norm(self._coefficients(through, self.jittered) - own, axis=1)
                is_settled[part] = (moved < reach) | np.isinf(reach)
                coefficients[left[part]] = self._coefficients(through, self.scores)
            left, count = left[~is_settled], 4 * count
        found = np.einsum("ij,ij->i", new, coefficients[places])
        return np.where(np.isnan(found), np.inf, found)

    def _coefficients(self, through: Ints, scores: Floats) -> Floats:
        """Those of each fit; NaN for one that has no bound."""
        is_bounded, found = through[:, 0] >= 0, np.full(through.shape, np.nan)
        rows = through[is_bounded]
        found[is_bounded] = np.linalg.solve(self.basis[rows], scores[rows][..., None])[..., 0]
        return found

    def _pivoted(self, pulls: Floats, near: Ints) -> Vertex:
        """The best vertex under each pull of a new row, by pivots among the `near` rows.

        A fit is best when its own rows can balance the pull of all others within their masses. One
        that can rise for ever passes through the rows -1.
        """
        level, count = self.level, len(pulls)
        basis, scores, masses = self.basis[near], self.jittered[near], self.masses[near]
        pulls = pulls + (_slopes(self.sides, level) * self.masses) @ self.basis
        start = np.argsort(near)[np.sort(near).searchsorted(self.through)]
        through, sides = np.tile(start, (count, 1)), np.tile(self.sides[near], (count, 1))
        inverses = np.tile(np.linalg.inv(basis[start]), (count, 1, 1))
        active, is_unbounded = np.arange(count), np.zeros(count, bool)
        while True:
            rows = through[active]
            balance = -np.einsum("ijk,ij->ik", inverses, pulls[active]) / masses[rows]
            excess = np.abs(balance - (level - 0.5)) - 0.5
            goes_on = (excess.max(axis=1) > _TOLERANCE) & ~is_unbounded[active]
            if not goes_on.any():
                return Vertex(np.where(is_unbounded[:, None], -1, near[through]), sides)
            active, inverses, rows = active[goes_on], inverses[goes_on], rows[goes_on]
            each, place = np.arange(len(active)), excess[goes_on].argmax(axis=1)
            side = np.sign(balance[goes_on][each, place])

            # The fit leaves that row behind, and turns until it meets another.
            column, own_sides = inverses[each, :, place], sides[active]
            turn = column * (-side / np.linalg.norm(column, axis=1))[:, None]
            nearing = own_sides * (turn @ basis.T) - _TOLERANCE
            fitted = np.einsum("ijk,ik->ij", inverses, scores[rows]) @ basis.T
            met = (nearing / np.maximum(own_sides * (scores - fitted), 1e-18)).argmax(axis=1)
            is_unbounded[active] = stuck = nearing[each, met] <= 0
            left = rows[each, place]
            met = np.where(stuck, left, met)

            gained = _slopes(side, level) * masses[left]
            lost = _slopes(sides[active, met], level) * masses[met]
            pulls[active] += gained[:, None] * basis[left] - lost[:, None] * basis[met]
            sides[active, left], sides[active, met], through[active, place] = side, 0, met
            change = np.einsum("ij,ijk->ik", basis[met], inverses)
            pivot = change[each, place].copy()
            change[each, place] -= 1
            inverses -= column[:, :, None] * (change / pivot[:, None])[:, None, :]


def _slopes(sides: Floats, level: float) -> Floats:
    """Those of the pinball loss, above and below the fit."""
    return np.asarray(np.abs(sides) * (level - 0.5) + sides / 2)
