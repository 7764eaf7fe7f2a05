"""An interval for a metric, from one set of predictions and with no resampling."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tidyuq._core.objects import Floats, Ints
from tidyuq._core.summaries import ratio, weighted_counts
from tidyuq.metrics.engine import Metric
from tidyuq.metrics.jackknife import Jackknife
from tidyuq.metrics.shares import Shares
from tidyuq.predictions import Predictions

# A bootstrap of fewer clusters than this runs short, however many rows they have.
_FEW_UNITS = 30


@dataclass(frozen=True, eq=False)
class Estimate:
    """A metric's value on complete rows, and how far it may lie from that of all such rows.

    Weights and clusters shrink the sample to its effective size, by the design effect that a
    jackknife finds and by its degrees of freedom (Korn and Graubard 1998). Where a sample has no
    failures to show that effect, each cluster counts as one row. The same jackknife widens a
    variance that is only approximate, such as AUC's, where the sample belies it.
    """

    metric: Metric
    predictions: Predictions
    value: float
    units: Ints | None
    """Each row's cluster; None if the rows are independent."""

    @cached_property
    def jackknife(self) -> Jackknife:
        rows = np.flatnonzero(self.predictions.row_weights)
        units = rows if self.units is None else self.units[rows]
        left_out = self.metric.without_each(self.predictions.take(rows), units)
        n_rows = self._effective_size(self.predictions.positions).item()
        return Jackknife(self.value, left_out, self.metric.perfect, n_rows)

    @cached_property
    def shares(self) -> Shares | None:
        """The shares that the value is made of, if it is."""
        return self._shares_among(None)

    @property
    def rests_on_few(self) -> bool:
        """Whether it is made of shares with too few successes, failures or units to bootstrap."""
        if self.shares is None or not self.shares.are_few(self.shares.sizes / self._unit_sizes):
            return False
        has_few_units = self.units is not None and (self._unit_sizes < _FEW_UNITS).any()
        return bool(has_few_units or self.shares.are_few(self._inflation(1.0)))

    def bounds(self, level: float, stretch: float = 1.0) -> tuple[float, float]:
        """The interval, with the standard error times `stretch`. NaN if the rows show no spread."""
        from scipy.special import ndtri, stdtrit

        z = ndtri(tail := (1 + level) / 2)
        t = stdtrit(np.maximum(self._unit_sizes - 1, 1), tail)
        if self.shares is not None:
            lower, upper = self.shares.bounds(stretch * z, self._inflation((t / z) ** 2))
        else:
            lower, upper = self._around(stretch * t.item(), z)
        return (lower, upper) if lower < upper else (np.nan, np.nan)

    def _around(self, t: float, z: float) -> tuple[float, float]:
        value, (low, high) = self.value, self.metric.limits
        ends = self.metric.interval(self.jackknife, t)
        if np.isfinite([low, high]).all():
            # Wilson's bound on the share of a kind of row that the sample happens to lack.
            unseen = z**2 / (self._unit_sizes.item() + z**2)
            ends = np.r_[ends, value + unseen * (np.array([low, high]) - value)]
        return max(float(ends.min()), low), min(float(ends.max()), high)

    def _shares_among(self, units: Ints | None) -> Shares | None:
        sizes = partial(_effective_sizes, self.predictions.row_weights, units)
        return self.metric.shares_of(self.predictions, self.value, sizes)

    def _effective_size(self, units: Ints | None) -> Floats:
        weights = self.predictions.row_weights
        return _effective_sizes(weights, units, np.zeros(len(weights), np.intp), 1)

    @cached_property
    def _unit_sizes(self) -> Floats:
        """The effective number of units behind each share, or else behind the value."""
        if self.shares is None:
            return self._effective_size(self.units)
        by_unit = None if self.units is None else self._shares_among(self.units)
        return (by_unit or self.shares).sizes

    @cached_property
    def _design_effect(self) -> float:
        """The jackknife's variance over that of independent rows; 0 where it finds none."""
        assert self.shares is not None
        weights = self.predictions.row_weights
        if self.units is None and not np.ptp(weights[weights > 0]) and self.shares.is_binomial:
            return 1.0
        error, variance = self.jackknife.std_error, self.shares.variance
        return error**2 / variance if error > 1e-12 and variance else 0.0

    def _inflation(self, widening: Floats | float) -> Floats:
        """What each share's variance is multiplied by."""
        assert self.shares is not None
        effect, worst = self._design_effect, self.shares.sizes / self._unit_sizes
        is_shown = (self.shares.estimates % 1 > 0) & (self._unit_sizes > 1 + 1e-9) & (effect > 0)
        found = np.maximum(np.minimum(effect * widening, worst), max(effect, 1))
        return np.where(is_shown, found, worst)


def _effective_sizes(weights: Floats, units: Ints | None, codes: Ints, count: int) -> Floats:
    """Kish's (Σw)² / Σw² at each code, where the rows of a unit are one."""
    if units is not None:
        cells, places = np.unique(units.astype(np.intp) * count + codes, return_inverse=True)
        codes, weights = cells % count, weighted_counts(places, weights, len(cells))
    totals = weighted_counts(codes, weights, count)
    return np.nan_to_num(ratio(totals**2, weighted_counts(codes, weights**2, count)))
