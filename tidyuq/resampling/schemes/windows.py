"""Rows in order of time, and windows over them whose analysis set ends before assessment begins."""

import math
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from numbers import Real
from typing import Any, Literal, Self

import numpy as np

from tidyuq._core.arrays import run_starts
from tidyuq._core.checks import check_choice, check_count, counted, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._frames import Name, Table, complete_rows
from tidyuq._frames.backend import SECONDS_PER_DAY
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.schemes.units import Units
from tidyuq.resampling.series import HORIZON, ORIGIN

type Period = Literal["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
type Span = float | timedelta | np.timedelta64

_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_SECONDS = {
    "week": 7 * SECONDS_PER_DAY,
    "day": SECONDS_PER_DAY,
    "hour": 3600,
    "minute": 60,
    "second": 1,
}
# Time zones change their offset only at whole quarters of an hour.
_QUARTER_HOUR = 900


@dataclass(frozen=True, eq=False)
class Timeline:
    """The distinct times, ascending, and the rows at each. Dates count days from 1970."""

    table: Table
    names: tuple[Name, ...]
    times: Floats
    order: Ints
    """The rows that have a time, earliest first."""
    edges: Ints
    """Where each time's rows begin in `order`, and where the last one's end."""

    @classmethod
    def of(cls, table: Table, index: Name | None) -> Self:
        """By a column of dates or numbers; with no `index`, by the rows' own order."""
        if index is None:
            edges = np.arange(len(table) + 1)
            return cls(table, (), edges[:-1].astype(float), edges[:-1], edges)
        if table.kind(table.require(index, "index")) not in ("number", "time"):
            raise TidyuqError(
                f"Column {show(index)} (`index`) must hold dates or numbers, but holds "
                f"{show(table.series(index, np.arange(1)).to_list()[0])}. Convert it, for instance "
                "with pandas' `to_datetime` or `dt.to_timestamp`, or polars' `str.to_date`."
            )
        values = table.numbers(index)
        known = np.flatnonzero(complete_rows({index: np.isnan(values)}, len(table)))
        order = known[np.argsort(values[known], kind="stable")]
        starts = run_starts(values[order])
        return cls(table, (index,), values[order[starts]], order, np.r_[starts, len(order)])

    def __len__(self) -> int:
        return len(self.times)

    @property
    def has_dates(self) -> bool:
        """Whether the index holds dates or durations."""
        return any(self.table.kind(name) == "time" for name in self.names)

    @property
    def first(self) -> object:
        """The earliest value of the index, in its own type."""
        return self.table.series(self.names[0], self.order[:1]).to_list()[0]

    def units(self) -> Units:
        """Each row's time, from 0."""
        codes = np.full(len(self.table), -1)
        codes[self.order] = np.repeat(np.arange(len(self)), np.diff(self.edges))
        return Units(codes, self.names)

    def seconds(self) -> tuple[Ints, Ints]:
        """Each date as whole seconds from 1970, and what its time zone adds to them."""
        microseconds = np.round(self.times * (SECONDS_PER_DAY * 1e6)).astype(np.int64)
        seconds = microseconds // 10**6
        zone = getattr(self.first, "tzinfo", None)
        if zone is None:
            return seconds, np.zeros_like(seconds)
        quarters, places = np.unique(seconds // _QUARTER_HOUR, return_inverse=True)
        offsets = [
            datetime.fromtimestamp(quarter * _QUARTER_HOUR, zone).utcoffset()
            for quarter in quarters.tolist()
        ]
        return seconds, np.array(offsets, "timedelta64[s]").astype(np.int64)[places]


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Windows(Scheme):
    """Both sets are runs of the rows in order of time."""

    time_order: Ints
    bounds: Ints
    """For each split, where its analysis rows start and stop in that order, then its assessed."""

    @classmethod
    def of(cls, title: str, timeline: Timeline, bounds: Ints) -> Self:
        """From bounds that count the timeline's distinct times."""
        return cls(
            title=title,
            n_rows=len(timeline.table),
            n_splits=len(bounds),
            prefix="Slice",
            structure=timeline.names,
            time_order=timeline.order,
            times=timeline.units().codes,
            bounds=timeline.edges[bounds],
        )

    def analysis(self, number: int) -> Ints:
        return self.time_order[slice(*self.bounds[number, :2])]

    def assessment(self, number: int) -> Ints:
        return self.time_order[slice(*self.bounds[number, 2:])]

    def assessment_columns(self, table: Table, numbers: Ints, rows: Ints) -> dict[str, Any]:
        """The last time that was analysed, and how many distinct times later each row is."""
        assert self.times is not None
        last = self.time_order[self.bounds[numbers, 1] - 1]
        origins = table.series(self.structure[0], last) if self.structure else last
        return {ORIGIN: origins, HORIZON: self.times[rows] - self.times[last]}

    def count_analysed(self, numbers: Ints) -> int:
        return int((self.bounds[numbers, 1] - self.bounds[numbers, 0]).sum())


@dataclass(frozen=True)
class Slide:
    """How windows lie around an origin, in the units of the clock that they slide over."""

    lookback: float
    assess_start: float
    assess_stop: float
    complete: bool
    step: int
    skip: int

    def bounds(self, clock: Floats | Ints, noun: str) -> Ints:
        """The windows around each distinct reading of an ascending clock."""
        step, skip = check_count(self.step, "step"), check_count(self.skip, "skip", least=0)
        if not isinstance(self.complete, bool | np.bool_):
            raise TidyuqError(f"`complete` must be True or False, not {show(self.complete)}.")
        if self.assess_start > self.assess_stop:
            raise TidyuqError(
                f"`assess_start` ({self.assess_start:g}) is after `assess_stop` "
                f"({self.assess_stop:g}). Raise `assess_stop`."
            )
        clock = np.asarray(clock, float)
        origins = clock[run_starts(clock)]
        # Hours are fractions of a day, whose sums are not exact.
        slack = 4 * np.spacing(max(abs(clock[0]), abs(clock[-1])))
        if self.assess_stop < math.inf:
            origins = origins[: origins.searchsorted(clock[-1] + slack - self.assess_stop, "right")]
        if self.complete and self.lookback < math.inf:
            origins = origins[origins.searchsorted(clock[0] - slack + self.lookback) :]
        origins = origins[skip::step]
        present = np.searchsorted(clock, origins, "right")
        bounds = np.column_stack(
            [
                np.searchsorted(clock, origins - self.lookback - slack),
                present,
                np.maximum(np.searchsorted(clock, origins + self.assess_start - slack), present),
                np.searchsorted(clock, origins + self.assess_stop + slack, "right"),
            ]
        )
        bounds = bounds[bounds[:, 3] > bounds[:, 2]]
        if not len(bounds):
            raise TidyuqError(
                f"No window with `lookback={self.lookback:g}`, `assess_stop={self.assess_stop:g}` "
                f"and `skip={skip}` has rows to assess, in data that spans "
                f"{counted(math.floor(clock[-1] - clock[0] + 1), noun)}. Shorten the windows, or "
                "raise `assess_stop` if it falls between the times."
            )
        return np.asarray(bounds)


def count_or_infinite(value: Any, argument: str, least: int) -> float:
    """`value`, if it is a whole number of at least `least`, or infinity."""
    is_infinite = isinstance(value, float | np.floating) and value == math.inf
    return math.inf if is_infinite else check_count(value, argument, least)
