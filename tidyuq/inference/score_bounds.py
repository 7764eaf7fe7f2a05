"""When a metric's score interval takes the bootstrap's place, and what clusters do to it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tidyuq._core.errors import warn
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.summaries import Scorer, jackknife, mean_and_std_err, ratio, weighted_counts
from tidyuq.inference.values import DirectBounds
from tidyuq.metrics.shares import Shares, Sizes
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.schemes.units import draws_of

_MOST_JACKKNIFE_GROUPS = 200
# A bootstrap of fewer clusters than this runs short, however many rows they have.
_FEW_UNITS = 30


def dependent_units(scheme: Scheme) -> Ints | None:
    """Each row's cluster, or its stretch of a block's length; None if rows are independent."""
    if scheme.block_length is None:
        return scheme.clusters
    order = np.arange(scheme.n_rows) if scheme.time_order is None else scheme.time_order
    count = max(int(draws_of(scheme).n_rows / scheme.block_length), 1)
    stretches = np.zeros(scheme.n_rows, np.intp)
    stretches[order] = np.arange(len(order)) * count // len(order)
    return stretches


def score_bounds(
    shares_of: Callable[[Sizes], Shares | None],
    score: Scorer,
    weights: Floats,
    units: Ints | None,
    levels: Floats,
) -> DirectBounds | None:
    """The score interval, or None if there are enough successes and failures for the bootstrap.

    Weights and clusters shrink the sample to its effective size, by the design effect that a
    jackknife finds and by its degrees of freedom (Korn and Graubard 1998). Where a sample has no
    failures to show that effect, each cluster counts as one row. The same jackknife widens a
    variance that is only approximate, such as AUC's, where the sample belies it.
    """
    shares = shares_of(partial(_effective_sizes, weights, None))
    if shares is None:
        return None
    by_unit = None if units is None else shares_of(partial(_effective_sizes, weights, units))
    unit_sizes = (by_unit or shares).sizes
    worst = shares.sizes / unit_sizes
    if not shares.are_few(worst):
        return None
    effect = 1.0
    if units is not None or np.ptp(weights[weights > 0]) > 0 or not shares.is_binomial:
        effect = _design_effect(shares, score, weights, units)
    is_shown = (shares.estimates % 1 > 0) & (unit_sizes > 1 + 1e-9) & (effect > 0)

    def inflation(widening: Floats | float) -> Floats:
        found = np.maximum(np.minimum(effect * widening, worst), max(effect, 1))
        return np.where(is_shown, found, worst)

    has_few_units = (unit_sizes < _FEW_UNITS).any() and units is not None
    if not (has_few_units or shares.are_few(inflation(1.0))):
        return None
    from scipy.special import ndtri, stdtrit

    bounds = []
    for tail in (1 + levels) / 2:
        z, t = ndtri(tail), stdtrit(np.maximum(unit_sizes - 1, 1), tail)
        bounds.append(shares.bounds(z, inflation((t / z) ** 2)))
    lower, upper = np.transpose(bounds)
    if (lower == upper).all():
        warn("A metric has missing bounds, since it depends on a class that no row has. Add rows.")
        lower = upper = np.full(len(levels), np.nan)
    return DirectBounds(shares.method, lower, upper)


def _effective_sizes(weights: Floats, units: Ints | None, codes: Ints, count: int) -> Floats:
    """Kish's (Σw)² / Σw² at each code, where the rows of a unit are one."""
    if units is not None:
        cells, places = np.unique(units.astype(np.intp) * count + codes, return_inverse=True)
        codes, weights = cells % count, weighted_counts(places, weights, len(cells))
    totals = weighted_counts(codes, weights, count)
    return np.nan_to_num(ratio(totals**2, weighted_counts(codes, weights**2, count)))


def _design_effect(shares: Shares, score: Scorer, weights: Floats, units: Ints | None) -> float:
    """The jackknife's variance over that of independent rows; 0 where it finds none."""
    rows = np.flatnonzero(weights)
    distinct, places = np.unique(rows if units is None else units[rows], return_inverse=True)
    count, groups = min(len(distinct), _MOST_JACKKNIFE_GROUPS), np.zeros(len(weights), np.intp)
    groups[rows] = places % count
    _, n, spread = mean_and_std_err(jackknife(score, weights, groups, count), axis=0)
    variance = float(spread * (n - 1)) ** 2
    return variance / shares.variance if variance > 1e-24 and shares.variance else 0.0
