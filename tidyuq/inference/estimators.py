"""Weighted ratios and quantiles of some rows, for a block of resamples, with standard errors."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidyuq._core.objects import Floats, Ints
from tidyuq._core.summaries import ratio, sums_by_code, weighted_counts

_ROUNDING = 1e-7


@dataclass(frozen=True, eq=False)
class Estimator(ABC):
    """Its methods take the `copies` of each of its `rows` in each resample (resamples × rows)."""

    rows: Ints
    sizes: Floats
    """How much each row counts."""

    @abstractmethod
    def estimates(self, copies: Floats) -> Floats:
        """One for each resample; NaN where it has none of the rows."""

    @abstractmethod
    def influences(self, copies: Floats, estimates: Floats) -> Floats:
        """How far one more copy of each row would move each estimate, to first order."""

    def with_variances(self, copies: Floats) -> tuple[Floats, Floats]:
        """The estimates, and their variances for independent rows. A plain mean's is s² / n."""
        estimates, counts = self.estimates(copies), copies.sum(axis=1)
        squares = np.vecdot(np.square(self.influences(copies, estimates)), copies)
        return estimates, ratio(squares * counts, counts - 1)

    def by_cluster(self, copies: Floats, estimates: Floats, clusters: Ints) -> Floats:
        """A term for each resample and cluster, whose squares add up to the variance.

        A large cluster pulls the estimate toward itself, which the division undoes (Bell and
        McCaffrey 2002).
        """
        own, count = clusters[self.rows], int(clusters.max()) + 1
        sums = sums_by_code(own, count, self.influences(copies, estimates) * np.sqrt(copies))
        sizes = np.abs(self.sizes)
        slack = 1 - ratio(weighted_counts(own, sizes, count), (copies @ sizes)[:, None])
        is_drawn = sums_by_code(own, count, copies) > 0
        return np.where(is_drawn, sums / np.sqrt(np.where(slack > _ROUNDING, slack, np.nan)), 0)


@dataclass(frozen=True, eq=False)
class Ratio(Estimator):
    """The total of `tops` over that of `sizes`. A mean is the ratio to the weights."""

    tops: Floats

    def estimates(self, copies: Floats) -> Floats:
        return ratio(copies @ self.tops, copies @ self.sizes)

    def influences(self, copies: Floats, estimates: Floats) -> Floats:
        return ratio(self.tops - estimates[:, None] * self.sizes, (copies @ self.sizes)[:, None])

    def with_variances(self, copies: Floats) -> tuple[Floats, Floats]:
        """The same with the square multiplied out, so that one product gives all the sums."""
        counts, tops, sizes, squares, products, size_squares = (copies @ self._terms.T).T
        estimates = ratio(tops, sizes)
        shifts = estimates - self._centre
        left = squares - 2 * shifts * products + shifts**2 * size_squares
        left[left < 1e-13 * squares] = 0  # only rounding is left
        return estimates, ratio(left * counts, (counts - 1) * sizes**2)

    @cached_property
    def _centre(self) -> float:
        """Deviations from the ratio of all rows are small, which avoids cancellation."""
        return float(np.nan_to_num(self.estimates(np.ones((1, len(self.rows))))[0]))

    @cached_property
    def _terms(self) -> Floats:
        sizes, rest = self.sizes, self.tops - self._centre * self.sizes
        return np.array([np.ones_like(sizes), self.tops, sizes, rest**2, rest * sizes, sizes**2])


@dataclass(frozen=True, eq=False)
class Quantile(Estimator):
    """The default quantile of R and NumPy, where each row spans as many ranks as its weight.

    Weights are scaled to a mean of 1 in each resample.
    """

    ascending: Floats
    probability: float

    def estimates(self, copies: Floats) -> Floats:
        return self._quantiles(copies, np.full((len(copies), 1), self.probability))[:, 0]

    def influences(self, copies: Floats, estimates: Floats) -> Floats:
        """Those of the share below, times the slope of the quantiles around it (Woodruff 1952)."""
        p, totals = self.probability, (copies @ self.sizes)[:, None]
        reach = 1.96 * np.sqrt(p * (1 - p) / np.maximum(copies.sum(axis=1, keepdims=True), 1))
        ends = np.clip(p + reach * [-1, 1], 0, 1)
        slopes = ratio(np.diff(self._quantiles(copies, ends)), np.diff(ends) * totals)
        above = np.sign(self.ascending - estimates[:, None]) * (self.sizes / 2)
        above -= ratio(np.vecdot(above, copies)[:, None], totals) * self.sizes
        return np.asarray(above * slopes)

    def _quantiles(self, copies: Floats, probabilities: Floats) -> Floats:
        """A rank is sought among the totals of runs of rows, and then within one run.

        That is several times quicker than a running total of all the rows.
        """
        length = math.isqrt(len(self.rows))
        weights = copies if self._are_equal else copies * self.sizes
        starts = np.arange(0, len(self.rows), length)
        runs = np.add.reduceat(weights, starts, axis=1)
        totals = runs.cumsum(axis=1)
        counts = totals[:, -1:] if self._are_equal else copies.sum(axis=1, keepdims=True)
        ranks, fractions = np.divmod(probabilities * (counts - 1), 1)
        ranks = np.concatenate([ranks, np.minimum(ranks + 1, counts - 1)], axis=1)
        # The weight that lies below the middle of each rank.
        targets = (ranks + 0.5 + _ROUNDING) * ratio(totals[:, -1:], counts)

        each = np.arange(len(copies))[:, None]
        run = (totals[:, None, :-1] <= targets[..., None]).sum(axis=2)
        places = np.minimum(starts[run][..., None] + np.arange(length), len(self.rows) - 1)
        left = targets - (totals[each, run] - runs[each, run])
        within = (weights[each[..., None], places].cumsum(axis=2) <= left[..., None]).sum(axis=2)
        values = self.ascending.take(starts[run] + within, mode="clip")
        low, high = values[:, : fractions.shape[1]], values[:, fractions.shape[1] :]
        return np.where(counts > 0, low + fractions * (high - low), np.nan)

    @cached_property
    def _are_equal(self) -> bool:
        return bool(np.ptp(self.sizes) == 0)
