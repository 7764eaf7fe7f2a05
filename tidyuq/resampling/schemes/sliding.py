"""Schemes for time series, which never fit on rows later than those they assess."""

from datetime import date

import numpy as np

from tidyuq._core.checks import check_count, check_proportion, counted
from tidyuq._core.errors import TidyuqError
from tidyuq._core.ranks import share_of
from tidyuq._frames import Frame, Name, Table
from tidyuq.resampling.schemes.windows import (
    Period,
    Slide,
    Span,
    Timeline,
    Windows,
    count_or_infinite,
    index_clock,
    period_clock,
    span_length,
)
from tidyuq.resampling.split import OneSplit, Split
from tidyuq.resampling.table.resamples import Resamples, split_table


def initial_time_split(data: Frame, index: Name | None = None, *, prop: float = 0.75) -> Split:
    """Train on the earliest rows, and test on the rest.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    index : str, optional
        A column of dates or numbers. By default the rows are taken to be in order.
    prop : float
        The share of rows for training, as near as can be with no time in both sets.

    Returns
    -------
    Split
        Read it with `training` and `testing`. Rows come in order of time.

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.initial_time_split(tq.datasets.chicago(), "date", prop=0.9)
    <split [5128/570]>
    """
    timeline = Timeline.of(Table.of(data, keep=True), index)
    wanted = share_of(len(timeline.order), check_proportion(prop, "prop"))
    if len(timeline) < 2 or not wanted:
        raise TidyuqError(
            f"`prop={prop}` of {counted(len(timeline), 'time')} leaves one of the two sets empty. "
            "Use more rows or a finer `index`, or a `prop` nearer 0.5."
        )
    cut = 1 + np.abs(timeline.edges[1:-1] - wanted).argmin()
    bounds = np.array([[0, cut, cut, len(timeline)]])
    return Split(OneSplit(timeline.table, Windows.of("Initial time split", timeline, bounds)))


def sliding_window(
    data: Frame,
    *,
    index: Name | None = None,
    lookback: float,
    assess_start: int = 1,
    assess_stop: float = 1,
    complete: bool = True,
    step: int = 1,
    skip: int = 0,
) -> Resamples:
    """Slide over the rows: fit on each row and some before it, and assess on some after it.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    index : str, optional
        A column of dates or numbers that orders the rows; those that share a value count as one.
        By default the rows are taken to be in order.
    lookback : int or math.inf
        How many earlier rows to analyse as well. Infinity gives a growing window,
        whose first and smallest ones `skip` drops.
    assess_start, assess_stop : int
        The first and last row to assess, counted from the last one analysed.
    complete : bool
        Whether to leave out the first windows, which cannot look back in full.
    step : int
        Keep only every `step`-th window.
    skip : int
        How many windows to drop from the start, before stepping.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> slices = tq.sliding_window(tq.datasets.chicago(), lookback=999, assess_stop=28, step=2000)
    >>> slices["splits"]
    [<split [1000/28]>, <split [1000/28]>, <split [1000/28]>]
    """
    timeline = Timeline.of(Table.of(data, keep=True), index)
    slide = _counted_slide(lookback, assess_start, assess_stop, complete, step, skip)
    bounds = slide.bounds(np.arange(len(timeline), dtype=float), "row" if index is None else "time")
    return split_table(timeline.table, Windows.of("Sliding window resampling", timeline, bounds))


def sliding_index(
    data: Frame,
    index: Name,
    *,
    lookback: Span,
    assess_start: Span | None = None,
    assess_stop: Span = 1,
    complete: bool = True,
    step: int = 1,
    skip: int = 0,
) -> Resamples:
    """Slide over the values of an index, so that windows span equal times even if some are absent.

    Each distinct value is the origin of one window. Windows with nothing to assess are dropped.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame, in any order.
    index : str
        A column of dates or numbers. For dates, a length is a timedelta or a number of days.
    lookback : number or timedelta
        How far before the origin the analysis set begins. Infinity gives a growing window,
        whose first and smallest ones `skip` drops.
    assess_start, assess_stop : number or timedelta
        How far after the origin the assessment set begins and ends, both included. By default it
        begins with the next value.
    complete : bool
        Whether to leave out the first windows, which cannot look back in full.
    step : int
        Keep only every `step`-th window.
    skip : int
        How many windows to drop from the start, before stepping.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> from datetime import timedelta
    >>> rides = tq.datasets.chicago()
    >>> tq.sliding_index(rides, "date", lookback=timedelta(weeks=52), assess_stop=7)["splits"][0]
    <split [365/7]>
    """
    timeline = _indexed(data, index)
    start = 0.0
    if assess_start is not None:
        start = span_length(assess_start, "assess_start", timeline, allow_zero=False)
    slide = Slide(
        span_length(lookback, "lookback", timeline, allow_zero=True),
        start,
        span_length(assess_stop, "assess_stop", timeline, allow_zero=False),
        complete,
        step,
        skip,
    )
    bounds = slide.bounds(index_clock(timeline), "day" if timeline.has_dates else "unit")
    return split_table(timeline.table, Windows.of("Sliding index resampling", timeline, bounds))


def sliding_period(
    data: Frame,
    index: Name,
    period: Period,
    *,
    lookback: float,
    assess_start: int = 1,
    assess_stop: float = 1,
    complete: bool = True,
    step: int = 1,
    skip: int = 0,
    every: int = 1,
    origin: date | str | None = None,
) -> Resamples:
    """Slide over the calendar: fit on each period and some before it, and assess on some after it.

    Periods follow the index's own time zone. Windows with nothing to assess are dropped.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame, in any order.
    index : str
        A column of dates.
    period : {"year", "quarter", "month", "week", "day", "hour", "minute", "second"}
    lookback : int or math.inf
        How many earlier periods to analyse as well. Infinity gives a growing window,
        whose first and smallest ones `skip` drops.
    assess_start, assess_stop : int
        The first and last period to assess, counted from the last one analysed.
    complete : bool
        Whether to leave out the first windows, which cannot look back in full.
    step : int
        Keep only every `step`-th window.
    skip : int
        How many windows to drop from the start, before stepping.
    every : int
        How many periods count as one.
    origin : date or str, optional
        The start of some period, such as a financial year. By default periods count from the start
        of 1970, and weeks begin on Monday.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.sliding_period(tq.datasets.chicago(), "date", "year", lookback=1)["splits"][1]
    <split [730/366]>
    """
    timeline = _indexed(data, index)
    slide = _counted_slide(lookback, assess_start, assess_stop, complete, step, skip)
    clock = period_clock(timeline, period, every, origin)
    bounds = slide.bounds(clock, period if every == 1 else "period")
    return split_table(timeline.table, Windows.of("Sliding period resampling", timeline, bounds))


def _indexed(data: Frame, index: Name) -> Timeline:
    table = Table.of(data, keep=True)
    return Timeline.of(table, table.require(index, "index"))


def _counted_slide(
    lookback: float, assess_start: int, assess_stop: float, complete: bool, step: int, skip: int
) -> Slide:
    return Slide(
        count_or_infinite(lookback, "lookback", 0),
        check_count(assess_start, "assess_start"),
        count_or_infinite(assess_stop, "assess_stop", 1),
        complete,
        step,
        skip,
    )
