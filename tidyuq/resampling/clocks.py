"""Clocks for windows to slide over: the index itself, or the periods of the calendar."""

import math
from datetime import date, datetime, timedelta
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np

from tidyuq._checks import check_choice, check_count, show
from tidyuq._frames.backend import SECONDS_PER_DAY
from tidyuq._objects import Floats, Ints
from tidyuq.errors import TidyuqError
from tidyuq.resampling.timeline import Timeline

Period: TypeAlias = Literal["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
Span: TypeAlias = float | timedelta | np.timedelta64

_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_SECONDS = {
    "week": 7 * SECONDS_PER_DAY,
    "day": SECONDS_PER_DAY,
    "hour": 3600,
    "minute": 60,
    "second": 1,
}


def index_clock(timeline: Timeline) -> Floats:
    """The times. Daily data counts days of the calendar, even where one has 23 hours."""
    if timeline.has_dates:
        seconds, offsets = timeline.seconds()
        days, time_of_day = np.divmod(seconds + offsets, SECONDS_PER_DAY)
        if np.ptp(offsets) and not np.ptp(time_of_day) and np.diff(days).all():
            return np.asarray(days, float)
    elif str(timeline.table.series(timeline.names[0]).dtype).lower() == "float32":
        # The decimals that were meant, so that 0.1 + 0.2 still reaches 0.3.
        return timeline.times.astype(np.float32).astype(str).astype(float)
    return timeline.times


def span_length(span: object, argument: str, timeline: Timeline, *, allow_zero: bool) -> float:
    """A length of time in the units of `index_clock`."""
    length = span
    if timeline.has_dates and isinstance(span, timedelta):
        length = span / timedelta(days=1)
    elif isinstance(span, np.timedelta64):
        is_fixed = np.datetime_data(span.dtype)[0] not in ("Y", "M", "generic")
        length = span / np.timedelta64(1, "D") if timeline.has_dates and is_fixed else None
    number = float(length) if isinstance(length, Real) else math.nan
    if number > 0 or (allow_zero and number == 0):
        return number
    expected = "a timedelta or a number of days" if timeline.has_dates else "a number"
    raise TidyuqError(
        f"`{argument}` must be {expected}, {'0 or more' if allow_zero else 'above 0'}, to match "
        f"the index, not {show(span)}. For months or years, use `sliding_period`."
    )


def period_clock(timeline: Timeline, period: Period, every: int, origin: date | str | None) -> Ints:
    """Each time's period, counted from `origin` in the index's own time zone."""
    check_choice(period, "period", [*_MONTHS, *_SECONDS])
    every = check_count(every, "every")
    if not isinstance(timeline.first, date):
        raise TidyuqError(
            f"Column {show(timeline.names[0])} (`index`) holds {show(timeline.first)}, but periods "
            "need dates. Convert it, or use `sliding_index`."
        )
    start = _start(origin, period)
    seconds, offsets = timeline.seconds()
    # The hour that repeats when clocks go back is an hour of its own.
    is_short = _SECONDS.get(period, SECONDS_PER_DAY) < SECONDS_PER_DAY
    local = (seconds + (offsets[0] if is_short else offsets)).astype("datetime64[s]")
    if period in _SECONDS:
        periods = (local - start).astype(np.int64) // (_SECONDS[period] * every)
    else:
        first_month = start.astype("datetime64[M]")
        months = (local - (start - first_month)).astype("datetime64[M]") - first_month
        periods = months.astype(np.int64) // (_MONTHS[period] * every)
    return np.maximum.accumulate(periods)  # clocks can go back across midnight


def _start(origin: date | str | None, period: Period) -> np.datetime64:
    if origin is None:
        origin = "1970-01-05" if period == "week" else "1970-01-01"  # the 5th was a Monday
    try:
        moment = datetime.fromisoformat(str(origin))
    except ValueError:
        raise TidyuqError(
            f'`origin` must be a date, or text such as "2020-04-01", not {show(origin)}.'
        ) from None
    return np.datetime64(moment.replace(tzinfo=None), "s")
