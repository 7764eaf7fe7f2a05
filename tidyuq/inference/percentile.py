"""Percentile intervals."""

from typing import Any

import numpy as np

from tidyuq._core.attempts import quietly
from tidyuq._core.checks import Levels, Side
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats
from tidyuq._core.ranks import column_quantiles
from tidyuq._frames import AnyFrame
from tidyuq.inference.block_correction import BlockCorrection, warn_if_beyond_replicates
from tidyuq.inference.confidence import (
    Bootstrapped,
    Bounds,
    ConfidenceMethod,
    confidence_intervals,
    percentile_p_values,
    tails_of,
)
from tidyuq.inference.options import IntervalOptions, Transform
from tidyuq.inference.statistics import Statistics
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.resamples import Resamples


def _bounds(found: Bootstrapped, levels: Floats) -> Bounds:
    values = found.replicates.estimates
    if found.splits.scheme.unit == "model":
        values = centred_on(found.original.estimates, values)
    else:
        found.warn_if_estimate_is_apart()
        found.warn_if_few_clusters()
    tails = tails_of(levels)
    if (blocks := BlockCorrection.of(found.splits)) is not None:
        shorter = _on_shorter_blocks(blocks.shorter(found.splits), found)
        tails = blocks.widened(tails, blocks.widening(values, shorter))
        warn_if_beyond_replicates(tails[:, found.varies], levels, len(values))
    lower, upper = np.split(column_quantiles(values, tails), 2)
    return Bounds(lower, upper, (~np.isnan(values)).sum(axis=0), percentile_p_values(values))


def _on_shorter_blocks(shorter: Splits, found: Bootstrapped) -> Floats:
    """The statistic's values there or, if it fails on them, the replicates themselves."""
    try:
        return quietly(found.statistic.on, shorter).aligned(found.keys).estimates
    except TidyuqError as error:
        warn(
            "The statistic failed on the shorter blocks that show how much dependence blocks cut "
            f"off, so the intervals may be too short. On those: {error}"
        )
        return found.replicates.estimates


def centred_on(estimates: Floats, replicates: Floats) -> Floats:
    """The replicates, moved so that each column's median is its estimate, if it has one.

    Outcomes drawn from a fit carry its bias, and a refit adds as much again: the percentiles of a
    ridge coefficient, shrunk twice, would not even hold the estimate.
    """
    with np.errstate(invalid="ignore"):  # infinite values
        shifts = estimates - column_quantiles(replicates, np.array([[0.5]]))
    return np.asarray(replicates + np.where(np.isfinite(shifts), shifts, 0))


PERCENTILE = ConfidenceMethod("percentile", _bounds)


def int_pctl(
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
    """Confidence intervals from the quantiles of a statistic's bootstrap replicates.

    After `parametric_bootstraps`, the replicates are first centred on the estimate. After
    `block_bootstraps`, the quantiles are taken further out, to make up for the dependence that
    blocks cut off; measuring that computes the statistic on as many resamples again, of shorter
    blocks. With few clusters these intervals run short, and `int_t` is the better choice.

    A function gets every column of each resample, and copying those often costs more than the
    statistic does. For speed, select the columns that it needs before `bootstraps`.

    Parameters
    ----------
    resamples : Resamples
        Bootstrap resamples.
    statistics : str, callable or list, optional
        A list column's name, or a function of the analysis frame. Either gives a number, a dict,
        a pandas Series, a tidy frame or a fitted model. Metrics, `stat_mean`, `stat_quantile`
        and `stat_ratio` are such functions, and fast ones; the last three also go in a list.
        After `fit_resamples`, leave it out for the coefficients. The values of a
        list or an array are matched by position, so their order must not depend on the resample,
        as that of unsorted groups does. A polars Series of several values is refused: name them.
    level : float or list of float
        The confidence level.
    side : {"both", "lower", "upper"}
        One side gives that bound alone at the whole level, and the other is infinite.
    simultaneous : bool
        Whether the intervals of all terms are widened to hold at once.
    transform : callable, optional
        A function that only rises or only falls, such as `np.exp`, for the estimates and bounds.
    n_jobs : int, optional
        The number of joblib workers for a function, which is serial by default; or of threads
        for metrics, which use the cores by default on a long table.
    **kwargs
        Passed on to the function, such as a metric's `truth`.

    Returns
    -------
    DataFrame
        ``term``, any other keys, ``.lower``, ``.estimate`` (on the original data), ``.upper``,
        ``.level``, ``.method`` and ``.n`` (the replicates that gave a value).

    Examples
    --------
    >>> import tidyuq as tq
    >>> boots = tq.bootstraps(tq.datasets.concrete(), seed=1)
    >>> tq.int_pctl(boots, lambda rows: {"median age": rows["age"].median()})
             term  .lower  .estimate  .upper  .level     .method    .n
    0  median age    28.0       28.0    28.0    0.95  percentile  1000
    """
    options = IntervalOptions.of(level, side, simultaneous, transform)
    return confidence_intervals(PERCENTILE, resamples, statistics, options, n_jobs, kwargs)
