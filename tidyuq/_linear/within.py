"""What columns have left within the levels of a category, in a basis that is never expanded.

Taking out the levels' means would fill in the dummies of a second category. So those stay as they
are, and the means are taken out of their sums of products.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from tidyuq._core.arrays import blocks
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._linear.basis import Coordinates, centred, orthogonalise

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A column with less than this share of its spread left within levels is constant within them.
_FLAT = 1e-7
# A mixture of dummies with less than this share of its sum of squares left is rounding.
_SPANNED = 1e-9
# A dummy is kept sparse if it marks less than this share of the rows.
_RARE = 0.1


@dataclass(frozen=True, eq=False)
class Levels:
    """Each row's level."""

    codes: Ints
    is_free: Bools
    """The levels that have a value of their own."""

    def sums(self, values: Floats) -> Floats:
        """Over each level's rows, along the last axis."""
        return np.asarray(values @ self._membership)

    def column_sums(self, x: csr_array, weights: Floats) -> Floats:
        """Weighted, as columns × levels."""
        return np.asarray((x.T @ (self._membership * weights[:, None])).toarray())

    def reciprocal_sums(self, weights: Floats) -> Floats:
        """1 over each level's total; 0 if it has no rows, or no value of its own."""
        totals = self.sums(weights) * self.is_free
        return np.asarray(1 / np.where(totals > 0, totals, np.inf))

    def demeaned(self, values: Floats, weights: Floats) -> Floats:
        means = self.sums(values * weights) * self.reciprocal_sums(weights)
        return np.asarray(values - means.take(self.codes, axis=-1))

    @cached_property
    def _membership(self) -> csr_array:
        from scipy.sparse import csr_array

        n = len(self.codes)
        return csr_array((np.ones(n), self.codes, np.arange(n + 1)), (n, len(self.is_free)))


@dataclass(frozen=True, eq=False)
class Within:
    """Mixtures of some dense vectors and sparse dummies, less each level's weighted mean."""

    levels: Levels
    dense: Floats
    """Vectors × rows, with the means taken out already."""
    dummies: csr_array
    mixtures: Floats
    """The dense vectors, then the dummies × the mixtures."""
    weights: Floats

    def weighted(self, weights: Floats) -> Self:
        return replace(self, dense=self.levels.demeaned(self.dense, weights), weights=weights)

    def at(self, point: Floats) -> Floats:
        """Each row's value of this combination of the mixtures."""
        of_dense, of_dummies = np.split(self.mixtures @ point, [len(self.dense)])
        return of_dense @ self.dense + self.levels.demeaned(self.dummies @ of_dummies, self.weights)

    def products(self, values: Floats) -> Floats:
        """Of each mixture with one value for each row."""
        of_dummies = values @ self.dummies - self._means @ self.levels.sums(values)
        return np.asarray(np.r_[self.dense @ values, of_dummies] @ self.mixtures)

    def level_products(self, values: Floats) -> Floats:
        """The same within each level (levels × mixtures)."""
        sums = [self.levels.sums(self.dense * values), self._dummy_sums(values)]
        return np.asarray(np.vstack(sums).T @ self.mixtures)

    def gram(self, weights: Floats) -> Floats:
        """The mixtures' weighted sums of products."""
        levels, dummies, means = self.levels, self.dummies, self._means
        weighted = self.dense * weights
        across = weighted @ dummies - levels.sums(weighted) @ means.T
        shift = (self._dummy_sums(weights) + means * levels.sums(weights) / 2) @ means.T
        among = (dummies.T @ (dummies * weights[:, None])).toarray() - shift - shift.T
        whole = np.block([[weighted @ self.dense.T, across], [across.T, among]])
        return np.asarray(self.mixtures.T @ whole @ self.mixtures)

    def quadratic_forms(self, matrix: Floats) -> Floats:
        """Each row's v' `matrix` v, where v holds its value of each mixture."""
        dense, codes, means = self.dense.T, self.levels.codes, self._means.T
        whole = self.mixtures @ matrix @ self.mixtures.T
        first, rest = slice(len(self.dense)), slice(len(self.dense), None)
        across = self.levels.demeaned((self.dummies @ whole[rest, first]).T, self.weights).T
        of_means = means @ whole[rest, rest]
        found = np.einsum("ij,ij->i", dense @ whole[first, first] + 2 * across, dense)
        found += np.einsum("ij,ij->i", of_means, means)[codes]
        for rows in blocks(len(found), self.dummies.shape[1]):
            some = self.dummies[rows]
            products = some @ whole[rest, rest] - 2 * of_means[codes[rows]]
            found[rows] += (some * products).sum(axis=1)
        return np.asarray(found)

    def _dummy_sums(self, values: Floats) -> Floats:
        levels = self.levels
        return levels.column_sums(self.dummies, values) - self._means * levels.sums(values)

    @cached_property
    def _means(self) -> Floats:
        """Dummies × levels."""
        sums = self.levels.column_sums(self.dummies, self.weights)
        return sums * self.levels.reciprocal_sums(self.weights)


def within_basis(x: csr_array, levels: Levels, intercept: bool) -> tuple[Within, Coordinates]:
    """Orthonormal mixtures that span what `x` has left within the levels, and their slopes."""
    (n, p), counts = x.shape, (x != 0).sum(axis=0)
    is_dummy, ones = ((x == 1).sum(axis=0) == counts) & (counts < _RARE * n), np.ones(n)
    left = x[:, ~is_dummy].toarray(order="F").T
    spreads, is_flat = np.ones(p), np.zeros(p, bool)
    spreads[~is_dummy] = centred(left.T, intercept)[2]
    left = levels.demeaned(left, ones)
    is_flat[~is_dummy] = np.linalg.norm(left, axis=1) <= _FLAT * spreads[~is_dummy]
    left[is_flat[~is_dummy]] = 0
    dense = orthogonalise(left.T, False).vectors
    rank, width = len(dense), len(dense) + int(is_dummy.sum())
    parts = Within(levels, dense, x[:, is_dummy], np.eye(width), ones)

    # The columns as mixtures of the parts, and then as a few rows with the same sums of products.
    columns = np.zeros((width, p))
    columns[:rank, ~is_dummy], columns[rank:, is_dummy] = dense @ left.T, np.eye(width - rank)
    gram = parts.gram(ones)
    is_flat[is_dummy] = gram.diagonal()[rank:] <= _SPANNED * counts[is_dummy]
    scales = np.sqrt(np.r_[np.ones(rank), np.maximum(counts[is_dummy], 1)])
    sizes, directions = np.linalg.eigh(gram / np.outer(scales, scales))
    root = np.sqrt(np.where(sizes > _SPANNED, sizes, 0))[:, None] * directions.T * scales
    rows = np.zeros((p + 1, p))
    rows[:width] = root @ columns * ~is_flat
    coordinates = orthogonalise(rows, False).coordinates
    if (span := coordinates.span) is not None:
        span = replace(span, scales=np.where(is_flat, spreads, span.scales))
    mixtures = columns @ coordinates.to_coefficients
    return replace(parts, mixtures=mixtures), replace(coordinates, span=span)
