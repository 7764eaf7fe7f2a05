"""The block bootstrap, for rows that follow each other in time."""

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import Literal

import numpy as np

from tidyuq._core.checks import check_choice, check_count, counted, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Frame, Name, Table
from tidyuq.resampling.scheme import LastValueCache, Scheme, scheme_seed
from tidyuq.resampling.schemes.units import Units, WholeUnits, runs
from tidyuq.resampling.schemes.windows import Timeline
from tidyuq.resampling.table.resamples import Resamples, split_table

type BlockMethod = Literal["circular", "moving", "stationary"]

# Part of the definition of the draws: another value would give other splits for the same seed.
_BATCH_ROWS = 2**15
# A shorter series has too few lags to tell where its correlation ends.
FEWEST_TIMES = 11


@dataclass(frozen=True, eq=False, kw_only=True)
class Blocks(Scheme):
    """Blocks of rows are laid end to end, and the last is cut to give `n_rows` in all."""

    seed: int
    block_length: float
    method: BlockMethod
    _rows: LastValueCache[Ints] = field(default_factory=LastValueCache, init=False)

    def analysis(self, number: int) -> Ints:
        batch, place = divmod(number, self._batch_size)
        return np.asarray(self._rows.get(batch, self._draw)[place])

    @property
    def _batch_size(self) -> int:
        """Splits of a short series are drawn several at once, which spreads the overhead."""
        return max(1, _BATCH_ROWS // self.n_rows)

    def _draw(self, batch: int) -> Ints:
        """The analysis rows of a batch of splits (splits × rows)."""
        n, length, total = self.n_rows, self.block_length, self._batch_size * self.n_rows
        random, splits = generator(self.seed, Purpose.RESAMPLES, batch), np.arange(0, total, n)
        if self.method == "stationary":
            # A block begins at each row with probability 1 / length, so lengths are geometric.
            count = random.binomial(total, 1 / length)
            chosen = random.choice(total, count, replace=False, shuffle=False)
            edges = np.sort(np.concatenate([splits, chosen]))
        else:
            edges = np.add.outer(splits, np.arange(0, n, int(length))).ravel()
        places = n - int(length) + 1 if self.method == "moving" else n
        rows = runs(random.integers(0, places, len(edges)), np.diff(edges, append=total))
        rows[rows >= n] -= n  # a block that passes the last row goes on from the first
        return rows.reshape(-1, n)


@explains_habits
def block_bootstraps(
    data: Frame,
    times: int = 1000,
    *,
    index: Name | None = None,
    block_length: float | None = None,
    method: BlockMethod = "circular",
    seed: int | None = None,
) -> Resamples:
    """Draw runs of consecutive rows with replacement, which keeps a series' short-range dependence.

    The series must be stationary: take out any trend or season first, or put it in the model.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    times : int
        The number of resamples.
    index : str, optional
        A column of dates or numbers that orders the rows. Rows that share a value, as in a panel,
        are drawn together and count as one. By default the rows are taken to be in order.
    block_length : number, optional
        The number of rows in a block, or their mean number for stationary blocks. By default, the
        longest that the rule of Politis and White (2004) gives for any column, leaving aside
        those that never turn back, such as counters. The table's title shows it.
    method : {"circular", "moving", "stationary"}
        Circular blocks wrap from the last row to the first, so that all rows are equally likely.
        Moving blocks do not, and draw rows near the ends less often. Stationary blocks wrap and
        have random lengths, which makes the choice of length matter less.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> boots = tq.block_bootstraps(tq.datasets.chicago(), index="date", block_length=28, seed=1)
    >>> len(tq.analysis(boots["splits"][0]))
    5698
    """
    table = Table.of(data, keep=True)
    method = check_choice(method, "method", ["circular", "moving", "stationary"])
    timeline = Timeline.of(table, index)
    units = timeline.units()
    if block_length is None:
        block_length = _default_length(table, units, stationary=method == "stationary")
    length = _checked_length(block_length, len(units), method)
    scheme: Scheme = Blocks(
        title=f"Block bootstrap sampling with {method} blocks of {round(length, 1):g}",
        kind="bootstrap",
        n_rows=len(units),
        n_splits=check_count(times, "times"),
        prefix="Bootstrap",
        seed=scheme_seed(seed),
        structure=timeline.names,
        unit="blocks",
        block_length=length,
        method=method,
    )
    if index is not None:
        scheme = WholeUnits.of(scheme, units, time_order=timeline.order, times=units.codes)
    return split_table(table, scheme)


def _checked_length(length: float, n: int, method: BlockMethod) -> float:
    if n < 2:
        raise TidyuqError("`data` has a single time, and blocks need at least 2. Check `index`.")
    # One block as long as the series would give the same rows every time.
    if method != "stationary":
        return check_count(length, "block_length", most=n - 1)
    if not isinstance(length, Real) or not 1 <= length <= n - 1:
        raise TidyuqError(f"`block_length` must be a number from 1 to {n - 1}, not {show(length)}.")
    return float(length)


def _default_length(table: Table, units: Units, *, stationary: bool) -> float:
    lengths = []
    for name in table.names if len(units) >= FEWEST_TIMES else ():
        if name in units.names or table.kind(name) in ("time", "other"):
            continue
        try:
            series = units.means(_as_numbers(table, name))
        except TidyuqError:  # a column of lists, say, which is no series
            continue
        steps = np.diff(series[~np.isnan(series)])
        if (steps > 0).any() and (steps < 0).any():
            lengths.append(optimal_block_length(series, stationary=stationary))
    if not lengths:
        raise TidyuqError(
            f"`block_length` cannot be chosen from {counted(len(units), 'time')}: that takes at "
            f"least {FEWEST_TIMES}, and a column that both rises and falls. Give a `block_length`."
        )
    return max(1.0, *lengths) if stationary else max(1, math.ceil(max(lengths)))


def _as_numbers(table: Table, name: Name) -> Floats:
    """A column's finite numbers; for categories, whether each row has the commonest one."""
    if table.kind(name) in ("number", "boolean"):
        values = table.numbers(name, allow_infinite=True)
        return np.where(np.isinf(values), np.nan, values)
    codes = table.labels(name).codes + 1
    return np.asarray(codes == codes[np.bincount(codes)[codes].argmax()], float)


def optimal_block_length(series: Floats, *, stationary: bool) -> float:
    """Politis and White (2004), as corrected by Patton, Politis and White (2009).

    NaN counts as the mean, and so adds nothing to any autocovariance.
    """
    from scipy import fft

    n = len(series)
    centred = np.nan_to_num(series - np.nanmean(series))
    centred /= np.abs(centred).max()
    quiet_run = max(5, int(math.log10(n)))
    last_lag = min(math.ceil(math.sqrt(n)) + quiet_run, n - 2)
    size = fft.next_fast_len(n + last_lag, real=True)
    products = fft.irfft(np.abs(fft.rfft(centred, size)) ** 2, size)[: last_lag + 1]

    # The bandwidth is twice the lag at which a run of negligible correlations begins.
    squares = centred**2
    without_first, without_last = (
        np.maximum(squares.sum() - np.cumsum(end[: last_lag + 1]), 0)
        for end in (squares, squares[::-1])
    )
    threshold = 2 * math.sqrt(math.log10(n) / n)
    negligible = np.abs(products) < threshold * np.sqrt(without_first * without_last)
    quiet = np.flatnonzero(np.convolve(negligible[:-1], np.ones(quiet_run), "valid") == quiet_run)
    bandwidth = min(2 * max(int(quiet[0]), 1), last_lag) if len(quiet) else last_lag

    lags = np.arange(1, bandwidth + 1)
    tapered = 2 * np.minimum(1, 2 * (1 - lags / bandwidth)) * products[lags]
    bias, variance = lags @ tapered, products[0] + tapered.sum()
    longest = math.ceil(min(3 * math.sqrt(n), n / 3))
    if variance == 0:
        return longest
    return float(min(np.cbrt((1 if stationary else 1.5) * n * (bias / variance) ** 2), longest))
