"""Percentile intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tidyuq._core.attempts import quietly
from tidyuq._core.checks import Levels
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
    tails_of,
)
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.resamples import Resamples


def _bounds(found: Bootstrapped, levels: Floats) -> Bounds:
    values = found.replicates.estimates
    if found.splits.scheme.unit == "model":
        values = centred_on(found.original.estimates, values)
    else:
        found.warn_if_estimate_is_apart()
    tails = tails_of(levels)
    if (blocks := BlockCorrection.of(found.splits)) is not None:
        shorter = _on_shorter_blocks(blocks.shorter(found.splits), found)
        tails = blocks.widened(tails, blocks.widening(values, shorter))
        warn_if_beyond_replicates(tails[:, found.varies], levels, len(values))
    lower, upper = np.split(column_quantiles(values, tails), 2)
    return Bounds(lower, upper, (~np.isnan(values)).sum(axis=0))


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


def int_pctl(
    resamples: Resamples,
    statistics: str | Callable[..., Any] | None = None,
    *,
    level: Levels = 0.95,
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
    statistics : str or callable, optional
        A list column's name, or a function of the analysis frame. Either gives a number, a dict,
        a pandas Series, a tidy frame or a fitted model. A metric or metric set is such a function,
        and a fast one. After `fit_resamples`, leave it out for the coefficients. The values of a
        list or an array are matched by position, so their order must not depend on the resample,
        as that of unsorted groups does. A polars Series of several values is refused: name them.
    level : float or list of float
        The confidence level.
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
    method = ConfidenceMethod("percentile", _bounds)
    return confidence_intervals(method, resamples, statistics, level, n_jobs, kwargs)
