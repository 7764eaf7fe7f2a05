"""Intervals for a series whose errors drift."""

from numbers import Real

import numpy as np

from tidyuq._checks import Levels, check_count, check_levels, counted, show
from tidyuq._frames import Frame, Groups, Name, Names, Table, group_rows
from tidyuq._kernels.adaptive import Adaptation
from tidyuq._kernels.ranks import conformal_rows_needed
from tidyuq._objects import Floats, Ints
from tidyuq.errors import TidyuqError, warn
from tidyuq.intervals.base import DEFAULT_LEVEL, with_interval
from tidyuq.predictions import prediction_columns, read_predictions


def int_conformal_adaptive(
    predictions: Frame,
    truth: Name,
    estimate: Name | None = None,
    *,
    index: Name | None = None,
    horizon: int = 1,
    window: int = 500,
    level: Levels = DEFAULT_LEVEL,
    rate: float = 0.005,
    memory: int | None = 30,
    by: Names | None = None,
) -> Frame:
    """Intervals over time that widen after misses and narrow after hits.

    Each absolute error is divided by the running mean error at the time of its forecast. A row's
    margin is the latest running mean times a quantile of those ratios, at a working level that
    every outcome corrects once it is known (adaptive conformal inference; Gibbs and Candès 2021).
    Rows whose outcome is still missing get intervals too.

    Nothing is assumed about the data. Over T scored steps, the share of misses is within
    (1 + `rate` × `horizon`) / (`rate` × T) of 1 - `level`, with every step counting equally. That
    is a long-run average: it promises nothing for one row or one season, and it counts on infinite
    bounds after a run of misses. The first steps also get infinite bounds, until enough errors are
    known for the level (19 for 0.95). If that holds to the end of a series, a warning says so.

    Parameters
    ----------
    predictions : DataFrame
        Forecasts, each made without its own outcome or any of the `horizon` - 1 steps before it.
    truth, estimate : str
        The columns of outcomes and of predictions (``.pred`` by default).
    index : str, optional
        Dates or numbers that order the rows. Each distinct value is one step, whatever the gaps,
        and may have several rows. By default each row is a step, in the frame's order.
    horizon : int
        How many steps old an outcome must be before it is used.
    window : int
        How many of the latest steps with known outcomes supply the errors.
    level : float or list of float
    rate : float
        How far each step moves the working level. A higher rate follows changes sooner, and gives
        infinite bounds more often. At 0 the level stays fixed, with no guarantee.
    memory : int or None
        About how many steps the running mean error spans. It lets margins grow past any error seen
        so far. With None, margins are quantiles of the errors themselves, which are a little
        steadier and lag behind a drift.
    by : str or list of str, optional
        Columns that mark separate series, besides any ``.type`` and ``.method``.

    Returns
    -------
    DataFrame
        `predictions`, in its own order, with ``.pred_lower``, ``.pred_upper`` and ``.level``.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> days = pd.DataFrame({"y": [11, 8, 13, 10, None], ".pred": 10})
    >>> tq.int_conformal_adaptive(days, "y", level=0.5).tail(2).round(1)
          y  .pred  .pred_lower  .pred_upper  .level
    3  10.0     10          7.0         13.0     0.5
    4   NaN     10          8.0         12.0     0.5
    """
    table, levels = Table.of(predictions, "predictions"), check_levels(level)
    horizon, window = check_count(horizon, "horizon"), check_count(window, "window")
    if not isinstance(rate, Real) or not 0 <= rate < 1:
        raise TidyuqError(f"`rate` must be at least 0 and below 1, not {show(rate)}.")
    memory = None if memory is None else check_count(memory, "memory")
    adaptation = Adaptation(horizon, window, float(rate), memory)
    read = read_predictions(table, truth, estimate, ["numeric"])
    centre = read.estimates["numeric"]
    errors = np.abs(read.truth - centre)
    groups = group_rows(table, by, with_result_keys=True)
    if ".level" in table and len(table.labels(".level").present()) > 1:
        raise TidyuqError('`predictions` repeats its rows for each ".level". Keep those of one.')
    series = _series(groups, index)
    blocks = []
    for one in levels:
        margins = np.full(len(table), np.nan)
        for rows, steps in series:
            margins[rows] = adaptation.margins(errors[rows], steps, one)
        _warn_if_never_bounded(groups, [margins[rows] for rows, _ in series], one, window)
        bounded = with_interval(read, centre, centre - margins, centre + margins, one, may_tie=True)
        blocks.append(table.take_over(prediction_columns(bounded.only("lower", "upper"))))
    return table.in_blocks(blocks)


def _series(groups: Groups, index: Name | None) -> list[tuple[Ints, Ints]]:
    """The rows of each series that have a time, and their steps."""
    if index is None:
        return [(rows, np.arange(len(rows))) for rows in groups.rows]
    table = groups.table
    if table.kind(table.require(index, "index")) not in ("number", "time"):
        raise TidyuqError(
            f"Column {show(index)} (`index`) must hold dates or numbers, but holds "
            f"{show(table.series(index, np.zeros(1, np.intp)).to_list()[0])}. Convert it."
        )
    times = table.numbers(index)
    if undated := int(np.isnan(times).sum()):
        warn(
            f"Left out {counted(undated, 'row')} with a missing {show(index)}; such rows get "
            "missing bounds. Fill in their times."
        )
    dated = [rows[~np.isnan(times[rows])] for rows in groups.rows]
    return [(rows, np.unique(times[rows], return_inverse=True)[1]) for rows in dated]


def _warn_if_never_bounded(
    groups: Groups, margins: list[Floats], level: float, window: int
) -> None:
    unbounded = [at for at, one in enumerate(margins) if len(one) and np.isinf(one).all()]
    if unbounded:
        where = f" ({'; '.join(map(groups.describe, unbounded[:5]))})" if groups.names else ""
        warn(
            f"The bounds are infinite throughout{where}: `level={level:g}` needs "
            f"{counted(conformal_rows_needed(level), 'known outcome')} within `window={window}` "
            "steps. Add earlier rows, widen the window, or lower the level."
        )
