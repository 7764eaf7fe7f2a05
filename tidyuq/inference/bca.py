"""Bias-corrected and accelerated intervals."""

from typing import Any

import numpy as np

from tidyuq._core.checks import Levels, Side
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats
from tidyuq._core.ranks import column_quantiles, resamples_needed
from tidyuq._core.summaries import ratio
from tidyuq._frames import AnyFrame
from tidyuq.inference.confidence import (
    Bootstrapped,
    Bounds,
    ConfidenceMethod,
    confidence_intervals,
    shares_up_to,
    tails_of,
)
from tidyuq.inference.jackknife import Influence, unit_draws
from tidyuq.inference.options import IntervalOptions, Transform
from tidyuq.inference.statistics import Statistics
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.table.resamples import Resamples

_MOST_SINGLE_UNITS = 1000
# Dealing units into G random groups adds noise of about 0.4 / G to the acceleration.
_GROUPS = 200


def _check_scheme(scheme: Scheme) -> None:
    if scheme.unit not in ("rows", "clusters"):
        raise TidyuqError(
            "BCa intervals rest on leaving out independent rows or clusters, which does not "
            f"describe these resamples ({scheme.title}). Use `int_pctl`."
        )


def _bounds(found: Bootstrapped, levels: Floats) -> Bounds:
    """Efron (1987), "Better bootstrap confidence intervals"."""
    from scipy.special import ndtr, ndtri

    values, deviations = found.replicates.estimates, found.deviations
    counts = (~np.isnan(values)).sum(axis=0)
    below = (deviations < 0).sum(axis=0) + (deviations == 0).sum(axis=0) / 2
    bias = ndtri(ratio(below, counts))
    acceleration = _acceleration(found)
    found.warn_if_few_clusters()
    varies = found.varies
    one_sided, flat = ~np.isfinite(bias), np.isnan(acceleration)
    if (varies & one_sided).any():
        warn(
            f"The estimate of {found.terms(varies & one_sided)} is missing or lies outside all "
            "of its replicates, so BCa cannot correct for bias and falls back to "
            "percentiles. The bootstrap may not suit this statistic: see `plot_replicates`."
        )
    if (varies & flat & ~one_sided).any():
        warn(
            f"The jackknife finds no variation in {found.terms(varies & flat & ~one_sided)}, "
            "as is usual for a quantile of tied values, so BCa falls back to correcting for "
            "bias alone. Compare it with `int_pctl`."
        )
    bias = np.where(one_sided, 0, bias)
    acceleration = np.where(one_sided | flat, 0, acceleration)

    shifted = bias + ndtri(tails_of(levels))
    # Past its pole the formula would wrap round to the other tail.
    tails = ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 1e-12))
    extreme = (np.minimum(tails, 1 - tails) * (counts + 1) < 1 - 1e-9).any(axis=0)
    extreme &= varies & (counts >= resamples_needed(float(levels.max())))
    if extreme.any():
        warn(
            f"BCa moves a bound of {found.terms(extreme)} out to the most extreme replicate, "
            "so the interval may be too short on that side. Raise `times`."
        )
    lower, upper = np.split(column_quantiles(values, tails), 2)

    # The same formula backward, from the share of the replicates on either side of 0.
    moved = ndtri([shares_up_to(values, 0.0), 1 - shares_up_to(-values, 0.0)]).clip(-9, 9) - bias
    below, above = moved / np.maximum(1 + acceleration * moved, 1e-12) - bias
    return Bounds(lower, upper, counts, np.minimum(2 * ndtr(np.minimum(below, -above)), 1))


def _acceleration(found: Bootstrapped) -> Floats:
    n_units = unit_draws(found.splits.scheme).n_rows
    if n_units < 2:
        return np.full(len(found.keys), np.nan)
    n_groups = n_units if n_units <= _MOST_SINGLE_UNITS else _GROUPS
    return np.asarray(Influence.in_data(found, n_groups).acceleration[0])


BCA = ConfidenceMethod("BCa", _bounds, check=_check_scheme)


def int_bca(
    resamples: Resamples,
    statistics: Statistics = None,
    *,
    level: Levels = 0.95,
    side: Side = "both",
    simultaneous: bool = False,
    transform: Transform | None = None,
    n_jobs: int | None = None,
    **kwargs: Any,
) -> AnyFrame:
    """Bias-corrected and accelerated (BCa) confidence intervals.

    These are quantiles of the replicates, moved to allow for a statistic's bias and skewness.
    Replicates that tie with the estimate count half. The skewness comes from a jackknife, which
    leaves out each row in turn, or each cluster after `group_bootstraps`; above 1,000 of them, it
    leaves out 200 random groups. Block and parametric bootstraps are refused.

    A metric that rests on fewer than 15 successes or failures gets a score interval instead, and
    ``.method`` says so. The arguments and result are those of `int_pctl`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> cells = tq.datasets.cells()
    >>> fit = tq.workflow("class ~ total_inten_ch_2", tq.logistic_reg()).fit(cells.head(1000))
    >>> scored = fit.augment(cells.tail(1000))
    >>> auc = tq.bootstraps(scored, seed=1).pipe(tq.int_bca, tq.roc_auc, truth="class")
    >>> auc[["term", ".lower", ".estimate", ".upper"]].round(1)
          term  .lower  .estimate  .upper
    0  roc_auc     0.8        0.8     0.8
    """
    options = IntervalOptions.of(level, side, simultaneous, transform)
    return confidence_intervals(BCA, resamples, statistics, options, n_jobs, kwargs)
