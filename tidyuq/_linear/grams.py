"""Weighted Gram matrices, one for each of a block of weight vectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, CACHE_CELLS, blocks
from tidyuq._core.objects import Bools, Floats, Ints

# A Gram matrix with an eigenvalue below this share of its diagonal has lost rank, or many digits.
_WEAK_EIGENVALUE = 1e-7
# From this rank on, picking out the rows that have weight costs less than their products.
_WIDE = 30


@dataclass(frozen=True, eq=False)
class Vectors:
    """Orthonormal vectors (rank × rows), written Q'."""

    vectors: Floats

    def grams(self, weights: Floats, rows: slice = slice(None)) -> Floats:
        """Q' diag(w) Q over some rows, for each weight vector."""
        vectors = self.vectors[:, rows]
        rank, n = vectors.shape
        # Making the table costs about what rank / 2 separate products do.
        if not self._has_product_table and len(weights) < max(rank / 2, 4):
            return _one_by_one(vectors, weights)
        # All of the matrices come from one product with the table of products of basis vectors.
        if self._has_product_table:
            packed = weights @ self._product_table[:, rows].T
        else:
            packed = np.zeros((len(weights), rank * (rank + 1) // 2))
            for part in blocks(n, packed.shape[1], 16 * CACHE_CELLS):
                packed += weights[:, part] @ _products(vectors[:, part]).T
        return np.take(packed, self._unpacking, axis=1)

    def quadratic_forms(self, matrices: Floats) -> Floats:
        """q' M q for each symmetric matrix M and each row q, as leverages are (matrices × rows)."""
        vectors = self.vectors
        rank, n = vectors.shape
        if not self._has_product_table and len(matrices) < max(rank / 2, 4):
            return np.array([np.einsum("ij,ij->j", one @ vectors, vectors) for one in matrices])
        first, second = np.triu_indices(rank)
        packed = matrices[:, first, second] * np.where(first == second, 1, 2)
        if self._has_product_table:
            return np.asarray(packed @ self._product_table)
        parts = blocks(n, len(first), 16 * CACHE_CELLS)
        return np.hstack([packed @ _products(vectors[:, part]) for part in parts])

    def lost_directions(self, gram: Floats, weights: Floats) -> Floats | None:
        """The directions (as rows) in which the weighted rows vanish; None unless that is clear."""
        size = np.diagonal(gram).max(initial=0)
        if not size > 0:
            return None
        eigenvalues, directions = np.linalg.eigh(gram)
        directions = directions.T[eigenvalues < 2 * _WEAK_EIGENVALUE * size]
        # Dropping an outlier can make a direction small without making it zero.
        remainder = np.abs((directions @ self.vectors)[:, weights > 0]).max(initial=0)
        return np.asarray(directions) if remainder < 1e-13 else None

    def for_block(self, size: int) -> Self:
        """These vectors, with their table of products built if `size` weight vectors repay that."""
        rank, n = self.vectors.shape
        if size >= rank and rank * rank * n <= 4 * BLOCK_CELLS:
            self._product_table  # noqa: B018
        return self

    @property
    def _has_product_table(self) -> bool:
        return "_product_table" in vars(self)

    @cached_property
    def _product_table(self) -> Floats:
        return _products(self.vectors)

    @cached_property
    def _unpacking(self) -> Ints:
        rank = len(self.vectors)
        upper = np.triu_indices(rank)
        positions = np.empty((rank, rank), np.intp)
        positions[upper] = positions.T[upper] = np.arange(len(upper[0]))
        return positions


def well_conditioned(grams: Floats) -> Bools:
    """Which Gram matrices have full rank and can be inverted accurately."""
    sizes = np.einsum("bii->bi", grams).max(axis=1, initial=0)
    # The least eigenvalue exceeds a bound exactly when this difference has a Cholesky factor.
    lowered = grams - _WEAK_EIGENVALUE * sizes[:, None, None] * np.eye(grams.shape[1])
    definite = has_cholesky(lowered) or [has_cholesky(one) for one in lowered]
    return np.asarray(np.isfinite(sizes) & definite)


def solve_each(matrices: Floats, vectors: Floats) -> Floats:
    """Solve one linear system per row of `vectors`."""
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def _products(vectors: Floats) -> Floats:
    rank, n = vectors.shape
    table = np.empty((rank * (rank + 1) // 2, n))
    start = 0
    for first in range(rank):
        np.multiply(vectors[first], vectors[first:], out=table[start : start + rank - first])
        start += rank - first
    return table


def _one_by_one(vectors: Floats, weights: Floats) -> Floats:
    if len(weights) > 2 and len(vectors) >= _WIDE:
        # A fold leaves out few rows, so it is quicker to subtract those from the total.
        whole = weights.max(axis=0)
        lacking = whole - weights
        is_quicker = np.count_nonzero(lacking) + len(whole) < np.count_nonzero(weights)
        if is_quicker and weights.sum(axis=1).min() > whole.sum() / 3:
            return np.asarray(_sums(vectors, whole[None]) - _sums(vectors, lacking))
    return _sums(vectors, weights)


def _sums(vectors: Floats, weights: Floats) -> Floats:
    rank, n = vectors.shape
    grams = np.zeros((len(weights), rank, rank))
    # Parts stay in the cache, unless that would leave them with fewer rows than the matrix has.
    for part in blocks(n, rank, max(4 * CACHE_CELLS, 4 * rank**2)):
        for gram, one in zip(grams, weights[:, part], strict=True):
            if rank >= _WIDE and np.count_nonzero(one) < 0.7 * len(one):
                kept = np.flatnonzero(one)
                scaled = vectors[:, part][:, kept] * np.sqrt(one[kept])
            else:
                scaled = vectors[:, part] * np.sqrt(one)
            gram += scaled @ scaled.T
    return grams


def has_cholesky(matrices: Floats) -> bool:
    """Whether a matrix, or each of a stack, is positive definite."""
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True
