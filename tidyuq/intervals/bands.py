"""Studentised confidence bands from bootstrap curves, at each point or at all of them at once."""

from dataclasses import dataclass

import numpy as np

from tidyuq._core.objects import Bools, Floats
from tidyuq._core.ranks import column_quantiles
from tidyuq._core.summaries import mean_of_defined, ratio

# The least ratio of a resample's variance to the data's. A curve that rests on a row or two has
# almost no variance in the resamples that lack them.
_LEAST_SHARE = 0.25
_MOST_DIRECTIONS = 20


@dataclass(frozen=True, eq=False)
class _Span:
    """A low-rank basis of the curves, with sums over the units for each pair of directions.

    With it a variance costs a few terms per point, in place of one for each unit.
    """

    directions: Floats
    by_curve: Floats
    whole: Floats

    def loadings(self, deviations: Floats, squares: Floats) -> Floats | None:
        """The coordinates in this basis; None if it does not span the deviations."""
        loadings = self.directions.T @ deviations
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

    def shares(self, deviations: Floats) -> Floats:
        """Each resample's variance over the data's (curves × points)."""
        loadings = self._loadings(deviations)
        if loadings is None or self._span is None:
            influence = self._copies.T @ deviations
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

    def _loadings(self, deviations: Floats) -> Floats | None:
        """Coordinates in a low-rank basis, if the curves have one, as a linear model's do."""
        if min(deviations.shape) < 10 * _MOST_DIRECTIONS:
            return None
        squares = np.einsum("ij,ij->j", deviations, deviations)
        if not np.isfinite(squares).all():
            return None
        if self._span and (loadings := self._span.loadings(deviations, squares)) is not None:
            return loadings
        self._span = self._span_of(deviations[:, :: deviations.shape[1] // (2 * _MOST_DIRECTIONS)])
        return self._span.loadings(deviations, squares) if self._span else None

    def _span_of(self, sample: Floats) -> _Span | None:
        directions, sizes, _ = np.linalg.svd(sample, full_matrices=False)
        directions = directions[:, sizes > 1e-11 * sizes[0]]
        if not 0 < directions.shape[1] <= _MOST_DIRECTIONS:
            return None
        by_unit, (first, second) = self._copies.T @ directions, np.triu_indices(directions.shape[1])
        pairs, sums = by_unit[:, first] * by_unit[:, second], self._copies @ by_unit
        by_curve = self._copies @ pairs - sums[:, first] * sums[:, second] / self._totals
        return _Span(directions, by_curve, pairs.sum(axis=0))


class Band:
    """The sup-t band (Montiel Olea and Plagborg-Møller 2019), from blocks of points.

    It is the mean ± c standard deviations, with c such that the band holds a given share of the
    curves at every point. On the "log" or "logit" scale it keeps to the range of the values; a
    point at which some curve touches the end of that range stays on the "plain" scale.

    The standard deviations are themselves estimates, and the furthest of many points tends to be
    one where they are too small. Given the `copies` of each unit in each curve's resample, the
    band allows for that, by measuring each curve in the standard deviations of its own resample.

    If not `simultaneous`, each point has its own c, which makes it a symmetric bootstrap-t
    interval (Hall 1988). If `one_sided`, each edge by itself misses half of 1 - level.
    """

    def __init__(
        self,
        scale: str,
        n_curves: int,
        levels: Floats,
        copies: Floats | None,
        *,
        simultaneous: bool,
        one_sided: bool = False,
    ) -> None:
        self._scale, self._levels = scale, levels
        self._own_multiples: list[Floats] | None = None if simultaneous else []
        self._variances = None if copies is None else OwnVariances(copies)
        self._furthest = np.zeros((1 + one_sided, n_curves))
        self._parts: list[tuple[Floats, Floats, Bools]] = []

    def add(self, values: Floats, widening: Floats | float = 1.0) -> Floats:
        """Take in the curves at more points (curves × points), with NaN where one has no value.

        `widening` multiplies their standard deviation at each. It gives the squared distances
        from the mean, in standard deviations, which are NaN at a point that lacks a curve.
        """
        rescaled: Bools = np.zeros(values.shape[1], bool)
        if self._scale != "plain":
            with np.errstate(divide="ignore", invalid="ignore"):
                linked = np.log(values / (1 - values) if self._scale == "logit" else values)
            rescaled = np.asarray(~np.isinf(linked).any(axis=0))
            values = np.where(rescaled, linked, values)
        mean, count = values.mean(axis=0), np.full(values.shape[1], len(values))
        deviations, lacking = values - mean, np.flatnonzero(np.isnan(mean))
        if len(lacking):
            some = values[:, lacking]
            mean[lacking], count[lacking] = mean_of_defined(some, 0), (~np.isnan(some)).sum(axis=0)
            deviations[:, lacking] = np.where(np.isnan(some), 0, some - mean[lacking])
        spread = np.sqrt(ratio(np.einsum("ij,ij->j", deviations, deviations), count))
        deviations *= 1 / np.where(spread > 1e-12 * np.abs(mean), spread, np.inf)
        shares = None if self._variances is None else self._variances.shares(deviations)
        sides = [deviations > 0, deviations < 0] if len(self._furthest) == 2 else [np.True_]
        squares = np.square(deviations, out=deviations)
        in_own_spread = squares if shares is None else np.divide(squares, shares, out=shares)
        if self._own_multiples is None:
            furthest = [in_own_spread.max(axis=1, where=side, initial=0) for side in sides]
            np.maximum(self._furthest, np.sqrt(furthest), out=self._furthest)
        else:
            is_absent = np.isnan(values[:, lacking])
            in_own_spread[:, lacking] = np.where(is_absent, np.nan, in_own_spread[:, lacking])
            quantiles = column_quantiles(in_own_spread, self._levels[:, None])
            self._own_multiples.append(np.sqrt(quantiles))
        self._parts.append((mean, spread * widening, rescaled))
        squares[:, lacking] = np.nan
        return np.asarray(squares)

    def holds_tails(self, squares: Floats) -> Bools:
        """The points whose percentiles lie within the band so far, and so need no sorting."""
        holds, count = np.ones(squares.shape[1], bool), len(squares)
        multiples = self._own_multiples[-1] if self._own_multiples else self._shared_multiples()
        for level, multiple in zip(self._levels, multiples, strict=True):
            within = (squares < multiple**2).sum(axis=0, dtype=np.min_scalar_type(count))
            holds &= count - within < (1 - level) / 2 * (count - 1)
        return holds

    def bounds(self, df: float = np.inf) -> Floats:
        """Lower and upper × levels × points, for variances on `df` degrees of freedom."""
        mean, spread, rescaled = map(np.concatenate, zip(*self._parts, strict=True))
        own = self._own_multiples
        reach = (np.hstack(own) if own else self._shared_multiples(df)[:, None]) * spread
        ends: Floats = np.stack([mean - reach, mean + reach])
        if self._scale == "plain":
            return ends
        with np.errstate(over="ignore"):
            unlinked = np.exp(ends) if self._scale == "log" else 1 / (1 + np.exp(-ends))
        ceiling = np.inf if self._scale == "log" else 1
        return np.asarray(np.where(rescaled, unlinked, np.clip(ends, 0, ceiling)))

    def _shared_multiples(self, df: float = np.inf) -> Floats:
        shares = self._levels if len(self._furthest) == 1 else (1 + self._levels) / 2
        multiples = np.quantile(self._furthest, shares)
        return multiples if np.isinf(df) else _hotelling(multiples, self._levels, df)


def _hotelling(multiples: Floats, levels: Floats, df: float) -> Floats:
    """The multiples for an estimated covariance: from chi-squared to Hotelling's T².

    The band acts as one in as many dimensions as make each multiple a quantile of chi.
    """
    from scipy.special import chdtri, chdtriv, fdtri

    dimensions = np.clip(np.nan_to_num(chdtriv(levels, multiples**2), nan=1), 1, max(df / 2, 1))
    left = df - dimensions + 1
    squared = dimensions * df / left * fdtri(dimensions, left, levels)
    return np.asarray(multiples * np.sqrt(squared / chdtri(dimensions, 1 - levels)))
