"""Studentised (bootstrap-t) intervals."""

from typing import Any

import numpy as np

from tidyuq._core.checks import Levels, Side
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats
from tidyuq._core.ranks import column_quantiles
from tidyuq._core.summaries import mean_of_defined
from tidyuq._frames import AnyFrame
from tidyuq.inference.confidence import (
    Bootstrapped,
    Bounds,
    ConfidenceMethod,
    confidence_intervals,
    percentile_p_values,
    shares_up_to,
    tails_of,
)
from tidyuq.inference.jackknife import Influence, unit_draws
from tidyuq.inference.options import IntervalOptions, Transform
from tidyuq.inference.statistics import Statistics
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.table.resamples import Resamples

# The jackknife inside each resample leaves out this many groups, which costs as many times the
# work and widens a 95% interval by about 5% (t with 24 degrees of freedom, against the normal).
_GROUPS = 25
# The original standard error scales the whole interval, so it is averaged over random groupings.
_GROUPINGS = 20
# Stretches of a series must be long enough to be nearly independent of each other.
_BLOCKS_PER_GROUP = 3
_FEWEST_STRETCHES = 5
_ROUNDING = 1e-7
_MOSTLY = 0.5


def _bounds(found: Bootstrapped, levels: Floats) -> Bounds:
    """Efron and Tibshirani (1993), "An Introduction to the Bootstrap", section 12.5.

    The symmetric form is Hall's (1988), "On symmetric bootstrap confidence intervals".
    """
    (error, errors), estimates = _std_errors(found), found.original.estimates
    found.warn_if_estimate_is_apart()
    # A resample of one cluster, or one that is fitted exactly, has only rounding for an error.
    errors = np.where(errors < _ROUNDING * error, 0, errors)
    with np.errstate(divide="ignore", invalid="ignore"):
        pivots = np.where(found.deviations == 0, 0, found.deviations / errors)
        observed = np.where(estimates[0] == 0, 0, estimates[0] / error)
        student = _least_p_values(found.splits.scheme, observed)
        high, low = np.split(column_quantiles(pivots, tails_of(levels)), 2)
        p_values = percentile_p_values(pivots - observed)
        if even := [at for at, key in enumerate(found.keys) if found.statistic.is_symmetric(key)]:
            sizes, least = np.abs(pivots[:, even]), _least_multiples(found.splits.scheme, levels)
            low[:, even] = np.maximum(column_quantiles(sizes, levels[:, None]), least)
            high[:, even] = -low[:, even]
            shares = shares_up_to(-sizes, -np.abs(observed[even]))
            p_values[even] = np.maximum(shares, student[even])
        lower, upper = (estimates - one * error for one in (low, high))
    counts = (~np.isnan(pivots)).sum(axis=0)

    values = found.replicates.estimates
    unusable = ~np.isfinite(np.stack([lower, upper])).all(axis=(0, 1)) | (error == 0)
    # A quantile of tied values mostly stays put, and its t says little of its rare steps.
    unusable |= ((found.deviations == 0).mean(axis=0) > _MOSTLY) & found.varies
    if (unusable & found.varies).any():
        warn(
            f"The standard error of {found.terms(unusable & found.varies)} is zero or missing, "
            "in the data or in many resamples, or most resamples give the same value. So the "
            "bootstrap-t falls back to the percentile interval, or to Student's t if that is "
            "wider. For a quantile, use `int_bca`."
        )
    plain = np.split(column_quantiles(values, tails_of(levels)), 2)
    # With two or three clusters many resamples are of one, and percentiles are far too close.
    reach = _least_multiples(found.splits.scheme, levels) * np.where(error > 0, error, np.nan)
    plain = [np.fmin(plain[0], estimates - reach), np.fmax(plain[1], estimates + reach)]
    lower, upper = np.where(unusable, plain, [lower, upper])
    counts = np.where(unusable, (~np.isnan(values)).sum(axis=0), counts)
    p_values = np.where(unusable, np.fmax(percentile_p_values(values), student), p_values)
    return Bounds(lower, upper, counts, p_values)


def _least_multiples(scheme: Scheme, levels: Floats) -> Floats:
    """Student's t, since a sample that missed the rare, extreme rows has resamples that are tame.

    Strata can rightly make the pivots smaller than that, as the errors do not allow for them.
    """
    from scipy.special import stdtrit

    if scheme.strata:
        return np.zeros((len(levels), 1))
    return np.asarray(stdtrit(_freedom(scheme), (1 + levels[:, None]) / 2))


def _least_p_values(scheme: Scheme, observed: Floats) -> Floats:
    """The inverse of `_least_multiples`."""
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(_freedom(scheme), -np.abs(observed)) * (not scheme.strata))


def _freedom(scheme: Scheme) -> int:
    return max(unit_draws(scheme).n_rows - 1, 1)


def _std_errors(found: Bootstrapped) -> tuple[Floats, Floats]:
    """On the data and on each resample: the statistic's own, or else the jackknife's."""
    original, replicates, splits = found.original, found.replicates, found.splits
    if original.std_errors is not None and replicates.std_errors is not None:
        return original.std_errors[0], replicates.std_errors
    if splits.scheme.unit == "model":
        raise TidyuqError(
            "`int_t` has no standard errors that hold for these resamples "
            f"({splits.scheme.title}). Use `int_pctl`, or a statistic whose frame has a "
            '"std.error" column that does; parametric draws also take `linear_reg`\'s own.'
        )
    n_units = unit_draws(splits.scheme).n_rows
    if n_units < 2:
        return np.full(len(found.keys), np.nan), np.full_like(replicates.estimates, np.nan)
    n_groups = min(n_units, _GROUPS)
    groupings = 1 if n_groups == n_units else _GROUPINGS
    if splits.scheme.block_length is not None:
        # The same rule in the data and in the resamples lets the bootstrap make up for the
        # standard error's own noise (Gonçalves and Vogelsang 2011).
        stretches = int(n_units / (_BLOCKS_PER_GROUP * splits.scheme.block_length))
        n_groups, groupings = min(n_groups, max(stretches, _FEWEST_STRETCHES)), 1
    on_data = Influence.in_data(found, n_groups, groupings).variance
    on_resamples = Influence.in_resamples(found, n_groups).variance
    return np.sqrt(mean_of_defined(on_data, axis=0)), np.sqrt(on_resamples)


STUDENT_T = ConfidenceMethod("student-t", _bounds, needs_std_errors=True)


def int_t(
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
    """Bootstrap-t confidence intervals, from each replicate's error in its own standard errors.

    They are the most accurate kind for means and coefficients in small samples, but can reach
    outside a statistic's range. The arguments and result are those of `int_pctl`.

    Notes
    -----
    The standard errors are, in this order:

    - the ``std.error`` or ``std_error`` column of a function's or list column's frame, as it is;
    - those of `stat_mean`, `stat_quantile` and `stat_ratio`, for rows or clusters;
    - after `fit_resamples` of an unpenalised linear or Poisson model, from any library, HC3 errors,
      or after `group_bootstraps` the cluster jackknife's; after parametric draws, the model's own;
    - those of a jackknife inside each resample, over rows, clusters or stretches of time. It
      computes the statistic up to 25 more times for each, and is refused for parametric draws.

    After `fit_resamples` on rows or clusters, and for `stat_quantile`, the interval is symmetric
    about the estimate, which holds better than equal tails where a few rows decide it. Without
    strata it is never shorter than Student's t interval with the same standard error.

    Resamples of a logistic model often separate the classes, and their t then means nothing. So
    unpenalised log odds get Firth's profile likelihood, widened where robust errors exceed the
    model's own, and so do log rates that many resamples leave unbounded. ``.method`` says so, and
    ``.n`` is 0. Where the maximum likelihood is infinite or outside those bounds, ``.estimate`` is
    Firth's too.

    A coefficient that one row or cluster alone decides gets infinite bounds, by any method.

    Examples
    --------
    >>> import tidyuq as tq
    >>> line = tq.workflow("compressive_strength ~ cement", tq.linear_reg())
    >>> fits = tq.bootstraps(tq.datasets.concrete(), seed=1).pipe(tq.fit_resamples, line)
    >>> tq.int_t(fits).tail(1).round(2)
         term  .lower  .estimate  .upper  .level    .method    .n
    1  cement    0.07       0.08    0.09    0.95  student-t  1000
    """
    options = IntervalOptions.of(level, side, simultaneous, transform)
    return confidence_intervals(STUDENT_T, resamples, statistics, options, n_jobs, kwargs)
