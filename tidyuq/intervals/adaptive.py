"""Adaptive conformal inference (Gibbs and Candès 2021): intervals for a series that drifts."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from tidyuq._core.checks import Levels, Side, check_count, check_levels, check_side, counted, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.ranks import conformal_rows_needed
from tidyuq._frames import AnyFrame, Frame, Groups, Name, Names, Table, group_rows
from tidyuq.intervals.base import DEFAULT_LEVEL
from tidyuq.intervals.bounds import with_interval
from tidyuq.intervals.scores import excess
from tidyuq.predictions import prediction_columns, read_predictions
from tidyuq.predictions.columns import LEVEL, SIDE, WARM_UP
from tidyuq.resampling.series import series_of

# A size from fewer steps than this is too noisy to divide by.
_FIRST_STEPS = 10
# A step counts as at most this many times the running size or the step before, so that one wild
# outcome moves the size little.
_LARGEST_STEP = 4
# The size keeps above this share of the mean of all steps, or the errors that follow a calm spell
# would have huge scores.
_LEAST_SHARE = 0.5


@dataclass(frozen=True)
class Adaptation:
    """The settings of `int_conformal_adaptive`."""

    window: int
    rate: float
    memory: int | None
    side: Side

    def half_widths(self, errors: Floats, steps: Ints, horizon: int, level: float) -> Floats:
        """Each row's half-width, from the errors (NaN if unknown) and each row's step.

        A score is an error over the running size of errors when it was forecast. A half-width is
        that size times the conformal quantile of the scores of the last `window` known steps, at a
        working level. Once a step is `horizon` old, its share of misses moves that level. Steps
        before there are enough errors get NaN. For one side, both keep their sign.
        """
        distinct, place = np.unique(steps, return_inverse=True)
        known = np.flatnonzero(~np.isnan(errors))
        known = known[np.argsort(place[known], kind="stable")]
        history = excess(-errors[known], errors[known], self.side)
        scored, firsts, counts = np.unique(place[known], return_index=True, return_counts=True)
        edges: list[int] = [*firsts.tolist(), len(history)]
        ripe = distinct[scored].searchsorted(distinct - horizon, "right")
        sizes = self._running_sizes(np.add.reduceat(np.abs(history), firsts) / counts)
        scores = history / np.repeat(_divisors(sizes, ripe[scored]), counts)
        scored_places, needed = scored.tolist(), conformal_rows_needed(level)

        found: list[float] = []
        # Steps with no half-width teach the working level nothing.
        working, learnt = level, 0
        for available, size in zip(ripe.tolist(), sizes[ripe].tolist(), strict=True):
            for at in range(learnt, available):
                used, first, last = found[scored_places[at]], edges[at], edges[at + 1]
                if not math.isnan(used):
                    missed = np.count_nonzero(history[first:last] > used)
                    working += self.rate * (missed / (last - first) - (1 - level))
            learnt = available
            recent = scores[edges[max(available - self.window, 0)] : edges[available]]
            found.append(math.nan if len(recent) < needed else _half_width(recent, working, size))
        return np.maximum(found, 0 if self.side == "both" else -np.inf)[place]

    def _running_sizes(self, step_means: Floats) -> Floats:
        """The mean error after 0, 1, 2, ... steps, in which steps older than `memory` fade."""
        if self.memory is None:
            return np.ones(len(step_means) + 1)
        sizes, recent, overall, last = [0.0], 0.0, 0.0, 0.0
        for count, mean in enumerate(step_means.tolist(), 1):
            cap = _LARGEST_STEP * max(sizes[-1], last)
            capped, last = min(mean, cap) if count > _FIRST_STEPS and cap else mean, mean
            recent += (capped - recent) / min(count, self.memory)
            overall += (capped - overall) / count
            sizes.append(max(recent, _LEAST_SHARE * overall))
        return np.array(sizes)


def _divisors(sizes: Floats, known_before: Ints) -> Floats:
    """The running size at each step's forecast; if that is 0, the size after the step."""
    with_own = np.arange(1, len(sizes))
    divisors = sizes[np.maximum(known_before, np.minimum(with_own, _FIRST_STEPS))]
    divisors = np.where(divisors > 0, divisors, sizes[with_own])
    return np.where(divisors > 0, divisors, 1)


def _half_width(scores: Floats, level: float, size: float) -> float:
    """At a level of 0 or less the interval is empty, and always misses."""
    rank = math.ceil((len(scores) + 1) * level - 1e-9)
    if not 0 < rank <= len(scores):
        return math.inf if rank > 0 else -math.inf
    return size * float(np.partition(scores, rank - 1)[rank - 1])


@explains_habits
def int_conformal_adaptive(
    predictions: Frame,
    truth: Name,
    estimate: Name | None = None,
    *,
    index: Name | None = None,
    horizon: int | Name | None = None,
    window: int = 500,
    level: Levels = DEFAULT_LEVEL,
    rate: float = 0.005,
    memory: int | None = 30,
    by: Names | None = None,
    side: Side = "both",
) -> AnyFrame:
    """Intervals over time that widen after misses and narrow after hits.

    Each absolute error is divided by the running mean error at the time of its forecast. A row's
    half-width is the latest running mean times a quantile of those ratios, at a working level that
    every outcome corrects once it is known (adaptive conformal inference; Gibbs and Candès 2021).
    Rows whose outcome is still missing get intervals too.

    Nothing is assumed about the data. Over T scored steps, the share of misses is within
    (1 + `rate` × `horizon`) / (`rate` × T) of 1 - `level`, with every step counting equally. That
    is a long-run average: it promises nothing for one row or one season, and it counts on infinite
    bounds after a run of misses. The first steps also get infinite bounds, until enough errors are
    known for the level (19 for 0.95). ``.warm_up`` marks them, and `int_metrics` leaves them out.
    If that holds to the end of a series, a warning says so.

    Parameters
    ----------
    predictions : DataFrame
        Forecasts, each made without its own outcome or any of the `horizon` - 1 steps before it.
    truth, estimate : str
        The columns of outcomes and of predictions (``.pred`` by default).
    index : str, optional
        Dates or numbers that order the rows. Each distinct value is one step, however far apart
        they are, and may have several rows. By default each row is a step, in the frame's order.
    horizon : int or str, optional
        How many steps old an outcome must be before it is used. If this is a column, each of its
        values is a series of its own. By default ``.horizon``, which the predictions of
        sliding windows have, and otherwise 1.
    window : int
        How many of the latest steps with known outcomes supply the errors.
    level : float or list of float
    rate : float
        How far each step moves the working level. A higher rate follows changes sooner, and gives
        infinite bounds more often. At 0 the level stays fixed, with no guarantee.
    memory : int or None
        About how many steps the running mean error spans. It lets half-widths grow past any error
        seen so far. With None, they are quantiles of the errors themselves, which are a little
        steadier and lag behind a drift.
    by : str or list of str, optional
        Columns that mark separate series, besides any ``.type`` and ``.method``.
    side : {"both", "lower", "upper"}
        As in `int_conformal_split`.

    Returns
    -------
    DataFrame
        `predictions`, in its own order, with ``.pred_lower``, ``.pred_upper``, ``.level`` and
        ``.warm_up``.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> days = pd.DataFrame({"y": [11, 8, 13, 10, None], ".pred": 10})
    >>> tq.int_conformal_adaptive(days, "y", level=0.5).tail(2).round(1)
          y  .pred  .pred_lower  .pred_upper  .level  .warm_up
    3  10.0     10          7.0         13.0     0.5     False
    4   NaN     10          8.0         12.0     0.5     False
    """
    table, levels = Table.of(predictions, "predictions"), check_levels(level)
    window = check_count(window, "window")
    if not isinstance(rate, Real) or not 0 <= rate < 1:
        raise TidyuqError(f"`rate` must be at least 0 and below 1, not {show(rate)}.")
    memory = None if memory is None else check_count(memory, "memory")
    adaptation = Adaptation(window, float(rate), memory, check_side(side))
    read = read_predictions(table, truth, estimate, ["numeric"])
    centre = read.estimates["numeric"]
    errors = read.truth - centre
    groups = group_rows(table, by, with_result_keys=True)
    if LEVEL in table and len(table.labels(LEVEL).present()) > 1:
        raise TidyuqError('`predictions` repeats its rows for each ".level". Keep those of one.')
    series = series_of(groups, index, horizon)
    blocks, kept = [], table.select([name for name in table.names if name != SIDE])
    for one in levels:
        half_widths, warm_up = np.full(len(table), np.nan), np.zeros(len(table), bool)
        for part in series:
            rows = part.rows
            half_widths[rows] = adaptation.half_widths(errors[rows], part.steps, part.horizon, one)
            warm_up[rows] = np.isnan(half_widths[rows])
        half_widths[warm_up] = np.inf
        unbounded = {part.group for part in series if np.isinf(half_widths[part.rows]).all()}
        _warn_if_never_bounded(groups, sorted(unbounded), one, window)
        lower, upper = centre - half_widths, centre + half_widths
        bounded = with_interval(read, centre, lower, upper, one, may_tie=True, side=side)
        columns = prediction_columns(bounded.only("lower", "upper"))
        blocks.append(kept.take_over({**columns, WARM_UP: warm_up}))
    return table.in_blocks(blocks)


def _warn_if_never_bounded(groups: Groups, unbounded: list[int], level: float, window: int) -> None:
    """`unbounded` lists the groups with a series that never got a finite bound."""
    if unbounded:
        where = f" ({'; '.join(map(groups.describe, unbounded[:5]))})" if groups.names else ""
        warn(
            f"The bounds are infinite throughout a series{where}: `level={level:g}` needs "
            f"{counted(conformal_rows_needed(level), 'known outcome')} within `window={window}` "
            "steps. Add earlier rows, widen the window, or lower the level."
        )
