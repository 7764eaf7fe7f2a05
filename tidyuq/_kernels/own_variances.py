"""The variance that each resample would itself give a curve, with no further fits."""

from dataclasses import dataclass

import numpy as np

from tidyuq._objects import Floats

# A curve that rests on a row or two has almost no spread in the resamples that lack them.
_LEAST_SHARE = 0.25
_MOST_DIRECTIONS = 20


@dataclass(frozen=True, eq=False)
class _Span:
    """A few directions of the curves, and sums over the units for each pair of them."""

    directions: Floats
    by_curve: Floats
    whole: Floats

    def loadings(self, gaps: Floats, squares: Floats) -> Floats | None:
        """By Pythagoras, the directions miss nothing if they account for each point's length."""
        loadings = self.directions.T @ gaps
        is_exact = (np.square(loadings).sum(axis=0) >= (1 - 1e-13) * squares).all()
        return loadings if is_exact else None


class OwnVariances:
    """The infinitesimal jackknife (Efron 2014), from each unit's copies in each resample.

    A unit's influence is the covariance of its copies with the centred curves, and a variance is
    the sum of the squared influences of the units drawn.
    """

    def __init__(self, copies: Floats) -> None:
        self._copies, self._totals = copies, copies.sum(axis=1, keepdims=True)
        self._span: _Span | None = None

    def shares(self, gaps: Floats) -> Floats:
        """Each resample's variance over the data's (curves × points)."""
        loadings = self._loadings(gaps)
        if loadings is None or self._span is None:
            influence = self._copies.T @ gaps
            squares = influence**2
            whole, shares = squares.sum(axis=0), self._copies @ squares
            shares -= (self._copies @ influence) ** 2 / self._totals
            shares /= np.where(whole > 0, whole, 1)
        else:
            first, second = np.triu_indices(len(loadings))
            by_point = loadings[first] * loadings[second] * (1 + (first < second))[:, None]
            whole = self._span.whole @ by_point
            shares = self._span.by_curve @ (by_point / np.where(whole > 0, whole, 1))
        shares[:, ~(whole > 0)] = 1
        return np.asarray(np.maximum(shares, _LEAST_SHARE, out=shares))

    def _loadings(self, gaps: Floats) -> Floats | None:
        """The points within `_span`, if the curves have few directions, as a linear model's do."""
        if min(gaps.shape) < 10 * _MOST_DIRECTIONS:
            return None
        squares = np.einsum("ij,ij->j", gaps, gaps)
        if not np.isfinite(squares).all():
            return None
        if self._span and (loadings := self._span.loadings(gaps, squares)) is not None:
            return loadings
        self._span = self._span_of(gaps[:, :: gaps.shape[1] // (2 * _MOST_DIRECTIONS)])
        return self._span.loadings(gaps, squares) if self._span else None

    def _span_of(self, sample: Floats) -> _Span | None:
        directions, sizes, _ = np.linalg.svd(sample, full_matrices=False)
        directions = directions[:, sizes > 1e-11 * sizes[0]]
        if not 0 < directions.shape[1] <= _MOST_DIRECTIONS:
            return None
        by_unit, (first, second) = self._copies.T @ directions, np.triu_indices(directions.shape[1])
        pairs, sums = by_unit[:, first] * by_unit[:, second], self._copies @ by_unit
        by_curve = self._copies @ pairs - sums[:, first] * sums[:, second] / self._totals
        return _Span(directions, by_curve, pairs.sum(axis=0))
