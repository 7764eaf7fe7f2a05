"""Windows of time: the analysis set always ends before the assessment set begins."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tidyuq._checks import check_count, counted, show
from tidyuq._objects import Floats, Ints
from tidyuq.errors import TidyuqError
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.timeline import Timeline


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
            kind="other",
            n_rows=len(timeline.table),
            n_splits=len(bounds),
            prefix="Slice",
            structure=timeline.names,
            time_order=timeline.order,
            bounds=timeline.edges[bounds],
        )

    def analysis(self, number: int) -> Ints:
        return self.time_order[slice(*self.bounds[number, :2])]

    def assessment(self, number: int) -> Ints:
        return self.time_order[slice(*self.bounds[number, 2:])]

    def count_analysed(self, numbers: Ints) -> int:
        return int((self.bounds[numbers, 1] - self.bounds[numbers, 0]).sum())

    def weights(self, numbers: Ints, rows: Ints | None = None) -> Floats:
        block = np.zeros((len(numbers), self.n_rows))
        for at, number in enumerate(numbers):
            block[at, self.analysis(number)] = 1
        return block if rows is None else block.take(rows, axis=1)


@dataclass(frozen=True)
class Slide:
    """How windows lie around an origin, in the units of the clock that they slide over."""

    lookback: float
    assess_start: float
    assess_stop: float
    complete: bool
    step: int
    skip: int

    def bounds(self, clock: Floats, noun: str) -> Ints:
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
        is_new = np.r_[True, clock[1:] != clock[:-1]]
        origins = clock if is_new.all() else clock[is_new]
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
