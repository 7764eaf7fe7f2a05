"""Standard errors that trust neither a model's form nor its variance, for a block of fits.

They are the jackknife's, from one Newton step without each unit, which is exact for least squares:
HC3 for rows (MacKinnon and White 1985), and CV3 for clusters (MacKinnon, Nielsen and Webb 2023).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks, run_starts, run_sums
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._linear.basis import linear_predictor
from tidyuq._linear.grams import Vectors, solve_each
from tidyuq._linear.regression import Regression

# Each cluster that is left out costs a system of equations. Those beyond the ones with most
# leverage hold so little of the information that it counts as unchanged without them.
_MOST_LEFT_OUT = 100
# A unit that alone decides a term has no residual there. This keeps its 0 / 0 at 0.
_SLACK = 1e-10
_ALL = 1 - _SLACK


@dataclass(frozen=True, eq=False)
class Sandwich:
    """A regression with its rows' own weights, whose scale does not matter, and any clusters."""

    regression: Regression
    weights: Floats
    clusters: Ints | None = None

    def std_errors(self, coefficients: Floats, copies: Floats) -> Floats:
        """For each fit and term. Every one of a unit's `copies` (fits × rows) is a unit itself."""
        regression, family = self.regression, self.regression.family
        basis, errors = regression.basis.for_block(len(copies)), np.empty(coefficients.shape)
        variances = self._of_rows if self.clusters is None else self._of_clusters
        # Few terms make the elementwise passes the cost, and those are quicker within the cache.
        cells = 2 * CACHE_CELLS * max(len(basis.vectors), 2) ** 2
        for fits in blocks(len(copies), copies.shape[1], cells):
            known = np.nan_to_num(coefficients[fits])
            means = family.mean(linear_predictor(regression.x, known, regression.intercept))
            # Rows that were not drawn can have means so large that their squares would overflow.
            means *= copies[fits] > 0
            curvatures = self.weights * family.variance(means)
            residuals = self.weights * (regression.y - means)
            information = basis.grams(copies[fits] * curvatures)
            found = variances(information, curvatures, residuals, copies[fits])
            errors[fits] = np.sqrt(np.maximum(found, 0))
        return errors

    def terms_of_one_unit(self) -> Bools:
        """The terms that are lost with some one row or cluster, whose noise no residual shows."""
        basis = self.regression.basis
        vectors, to_coefficients = basis.vectors, basis.coordinates.to_coefficients
        leverages = np.einsum("ij,ij->j", vectors, vectors)
        if self.clusters is None:
            lost = vectors[:, leverages > _ALL]
        else:
            lost = np.empty((len(vectors), 0))
            for cluster in np.flatnonzero(np.bincount(self.clusters, leverages) > _ALL).tolist():
                own = vectors[:, self.clusters == cluster]
                directions, sizes, _ = np.linalg.svd(own, full_matrices=False)
                lost = np.c_[lost, directions[:, sizes**2 > _ALL]]
        moves = np.linalg.norm(to_coefficients @ lost, axis=1)
        is_moved = moves > 1e-6 * np.linalg.norm(to_coefficients, axis=1)
        return np.asarray(is_moved & basis.coordinates.estimable)

    def _of_rows(
        self, information: Floats, curvatures: Floats, residuals: Floats, copies: Floats
    ) -> Floats:
        basis, inverses = self.regression.basis, _inverses(information)
        slack = 1 - curvatures * basis.quadratic_forms(inverses)
        slack[slack < _SLACK] = np.inf
        bread = basis.coordinates.to_coefficients @ inverses
        meat = basis.grams(copies * np.square(residuals / slack))
        return np.asarray(np.sum(bread @ meat * bread, axis=2))

    def _of_clusters(
        self, information: Floats, curvatures: Floats, residuals: Floats, copies: Floats
    ) -> Floats:
        order, starts, basis = self._by_cluster
        vectors, to_coefficients = basis.vectors, self.regression.basis.coordinates.to_coefficients
        curvatures, residuals = curvatures.take(order, axis=1), residuals.take(order, axis=1)
        copies, ends = copies.take(order[starts], axis=1), np.r_[starts[1:], len(order)]
        sizes = np.einsum("bii->b", information)[:, None, None]
        definite = information + _SLACK * sizes * np.eye(len(vectors))

        variances = np.zeros((len(copies), len(to_coefficients)))
        for cluster in self._left_out.tolist():
            rows, fits = slice(starts[cluster], ends[cluster]), np.flatnonzero(copies[:, cluster])
            others = definite[fits] - basis.grams(curvatures[fits, rows], rows)
            shifts = solve_each(others, residuals[fits, rows] @ vectors[:, rows].T)
            variances[fits] += copies[fits, cluster, None] * np.square(shifts @ to_coefficients.T)
        if len(starts) > _MOST_LEFT_OUT:
            copies[:, self._left_out] = 0
            for fit, bread in enumerate(to_coefficients @ _inverses(information)):
                shifts = bread @ run_sums(vectors * residuals[fit], starts)
                variances[fit] += np.square(shifts) @ copies[fit]
        return variances

    @cached_property
    def _by_cluster(self) -> tuple[Ints, Ints, Vectors]:
        """The rows cluster by cluster, where each cluster starts, and the basis in that order."""
        assert self.clusters is not None
        order = np.argsort(self.clusters, kind="stable")
        vectors = self.regression.basis.vectors.take(order, axis=1)
        return order, run_starts(self.clusters[order]), Vectors(vectors)

    @cached_property
    def _left_out(self) -> Ints:
        order, starts, basis = self._by_cluster
        leverages = run_sums(self.weights[order] * np.square(basis.vectors).sum(axis=0), starts)
        return np.argsort(-leverages, kind="stable")[:_MOST_LEFT_OUT]


def dummies_of_one_unit(x: Any, units: Ints, categories: Sequence[Ints]) -> tuple[Bools, bool]:
    """For a sparse design: the columns that are lost with one unit, and whether the intercept is.

    `units` has each row's cluster, or its own number, and `categories` the columns of each that
    has a reference level.
    """
    rows, columns = x.nonzero()
    least, most = np.full(x.shape[1], len(units) + units.max()), np.full(x.shape[1], -1)
    np.minimum.at(least, columns, units[rows])
    np.maximum.at(most, columns, units[rows])
    is_lost, loses_intercept = least == most, False
    for dummies in categories:
        if len(np.unique(units[x[:, dummies].sum(axis=1) == 0])) == 1:
            is_lost[dummies] = loses_intercept = True
    return is_lost, loses_intercept


def _inverses(information: Floats) -> Floats:
    """A resample may have lost a dimension, which leaves the other terms' errors as they are."""
    return np.linalg.pinv(information, 1e-12, hermitian=True)
