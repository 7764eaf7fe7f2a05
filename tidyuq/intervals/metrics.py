"""How well intervals and sets did on rows whose outcomes are known."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from tidyuq._core.checks import Side, check_proportion, check_side, listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Array, Bools, Floats, Ints
from tidyuq._core.summaries import Partition, Scorer, ratio, wilson_interval
from tidyuq._frames import (
    AnyFrame,
    Frame,
    Labels,
    Name,
    Names,
    Table,
    complete_rows,
    group_rows,
    label_text,
)
from tidyuq.intervals.row_weights import RowWeights
from tidyuq.metrics.engine import Metric
from tidyuq.metrics.shares import Shares, Sizes
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.classes import match_class
from tidyuq.predictions.columns import BOUNDS, LEVEL, SET, SIDE, WARM_UP
from tidyuq.predictions.source import prediction_table
from tidyuq.resampling.table.resamples import Resamples

_UNDEFINED_WHEN = "none has bounds and an outcome"


class Tally:
    """Counts and means over the complete rows of each group."""

    def __init__(
        self,
        table: Table,
        by: Names | None,
        missing: Mapping[Name, Bools],
        weights: Weights | Name | None,
        scored: Bools | bool = True,
    ) -> None:
        weighting = Weights.for_assessing(weights, table)
        self._weights = found = RowWeights.of(table, weighting, "the bounds on coverage")
        self.groups = group_rows(table, by, with_result_keys=True)
        self._parts = Partition.by(self.groups.codes, len(self.groups))
        self._complete = complete_rows({**missing, **found.missing}, len(table))
        self._usable = self._complete & scored
        if found.values is not None:
            self._usable &= found.values > 0
        self._total = self._sums(self._usable, found.values)

    def count(self, marks: Bools) -> Ints:
        return self._sums(marks, self._weights.frequencies).astype(np.intp)

    def mean(self, values: Array) -> Floats:
        return ratio(self._sums(values, self._weights.values), self._total)

    def frame(self, conf_level: float, figures: dict[str, Array]) -> AnyFrame:
        """The figures, with the counts of rows and an interval around their "coverage"."""
        n, coverage, size = self.count(self._usable), figures["coverage"], self.effective_size()
        conf_level = check_proportion(conf_level, "conf_level")
        lower, upper = wilson_interval(coverage * size, size, conf_level)
        first = {"n": n, "coverage": coverage, "coverage_lower": lower, "coverage_upper": upper}
        frequencies = self._weights.frequencies
        each = np.ones(1) if frequencies is None else np.nan_to_num(frequencies, nan=1)
        n_missing = self._parts.sums(~self._complete * each).astype(np.intp)
        return self.groups.frame(np.arange(len(n)), {**first, **figures, "n_missing": n_missing})

    def effective_size(self) -> Floats:
        """Each group's independent rows; with sampling weights, Kish's (Σw)² / Σw²."""
        sampling, counts = self._weights.sampling, self._usable.astype(float)
        rows = np.flatnonzero(self._usable)
        if (found := self._weights.counts(rows, self.groups.codes)) is not None:
            counts[rows] = found
        if sampling is None:
            return self._parts.sums(counts)
        return ratio(self._sums(counts, sampling) ** 2, self._sums(counts, sampling**2))

    def _sums(self, values: Array, weights: Floats | None) -> Floats:
        kept = np.where(self._usable, values, 0)
        return self._parts.sums(kept if weights is None else kept * np.nan_to_num(weights))


def row_figures(
    y: Floats, lower: Floats, upper: Floats, level: Floats | float, side: Array | Side
) -> dict[str, Floats]:
    """Each row's coverage, width and interval score (Gneiting and Raftery 2007).

    The outcome stands in for an open end. Each bound then adds its pinball loss to the score, over
    the share of the outcomes that it may miss.
    """
    lower, upper = np.where(side == "upper", y, lower), np.where(side == "lower", y, upper)
    width, miss = upper - lower, np.maximum(np.maximum(lower - y, y - upper), 0)
    score = width + np.where(side == "both", 2, 1) / (1 - level) * miss
    return {"coverage": miss == 0, "width": width, "interval_score": score}


def _figures_of(rows: Predictions) -> dict[str, Floats]:
    assert rows.level is not None
    lower, upper = rows.estimates["lower"], rows.estimates["upper"]
    return row_figures(rows.truth, lower, upper, rows.level, rows.side)


def _mean_figure(name: str, rows: Predictions) -> Scorer:
    values = _figures_of(rows)[name]
    infinite = np.isinf(values)
    finite = np.where(infinite, 0.0, values)
    return lambda weights: np.where(
        weights @ infinite > 0, np.inf, ratio(weights @ finite, weights.sum(axis=1))
    )


def _mean_metric(name: str) -> Metric:
    prepare, limits = partial(_mean_figure, name), (0, np.inf)
    return Metric(
        name, "lower", prepare, undefined_when=_UNDEFINED_WHEN, better="lower", limits=limits
    )


def _share_covered(rows: Predictions, sizes: Sizes, value: float) -> Shares:
    return Shares("Wilson", np.array([value]), sizes(np.zeros(len(rows), np.intp), 1))


def _count_infinite(rows: Predictions) -> Scorer:
    marked = np.isinf(_figures_of(rows)["width"]) & rows.complete()
    return lambda weights: np.asarray(weights @ marked)


def _count_missing(rows: Predictions) -> Scorer:
    marked = ~rows.complete()
    return lambda weights: np.asarray(weights @ marked)


# The same figures as metrics, so that a validation is summarised and compared as any other is.
INTERVAL_SCORES = (
    replace(_mean_metric("coverage"), better=None, limits=(0, 1), shares=_share_covered),
    _mean_metric("width"),
    _mean_metric("interval_score"),
)
INTERVAL_METRICS = (
    *INTERVAL_SCORES,
    Metric("n_infinite", "lower", _count_infinite, counts_missing=True),
    Metric("n_missing", "lower", _count_missing, counts_missing=True),
)


def _mean_of_sets(name: str, rows: Predictions) -> Scorer:
    members = rows.estimates["set"] > 0
    covers = members[np.arange(len(rows)), rows.truth]
    values = covers if name == "coverage" else members.sum(axis=1)
    return lambda weights: ratio(weights @ values, weights.sum(axis=1))


SET_METRICS = (
    Metric(
        "coverage", "set", partial(_mean_of_sets, "coverage"), shares=_share_covered, limits=(0, 1)
    ),
    Metric(
        "set_size", "set", partial(_mean_of_sets, "set_size"), better="lower", limits=(0, np.inf)
    ),
)


def int_metrics(
    data: Frame | Resamples,
    truth: Name | None = None,
    *,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    conf_level: float = 0.95,
) -> AnyFrame:
    """Coverage and width of prediction intervals.

    Parameters
    ----------
    data : DataFrame or Resamples
        Rows with outcomes, ``.pred_lower``, ``.pred_upper`` and ``.level``, as `Intervals.augment`
        gives them; or a result whose predictions have them.
    truth : str, optional
        The column of outcomes, which a result knows.
    by : str or list of str, optional
        Columns to score apart, besides ``.level`` and any ``.type`` and ``.method``.
    weights : Weights or str, optional
        `sampling_weights` weigh the means, and `frequency_weights` the counts of rows too.
    conf_level : float
        The level of the Wilson interval around the coverage. It rests on the effective sample size,
        in which rows that share a ``.row`` count as one.

    Returns
    -------
    DataFrame
        ``n`` (rows scored), ``coverage`` with ``coverage_lower`` and ``coverage_upper``, the mean
        ``width`` and ``interval_score`` (width, plus 2 / (1 - level) times any miss),
        ``n_infinite`` and ``n_missing``. An infinite interval covers, and makes the means infinite.
        Rows that `int_conformal_adaptive` marks in ``.warm_up`` are not scored.

        Where ``.side`` marks a bound on one side, ``width`` is its mean margin over the outcome.
        The score adds 1 / (1 - level) times any miss, which makes it the bound's pinball loss over
        1 - level.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [1, 5], ".pred_lower": 0, ".pred_upper": 4, ".level": 0.5})
    >>> tq.int_metrics(rows, "y")[[".level", "n", "coverage", "width", "interval_score"]]
       .level  n  coverage  width  interval_score
    0     0.5  2       0.5    4.0             6.0
    """
    source = prediction_table(data, truth, by, weights)
    rows, missing = interval_rows(source.table, source.truth)
    tally = Tally(source.table, by, missing, source.weights, past_warm_up(source.table))
    means = {name: tally.mean(values) for name, values in rows.items()}
    return tally.frame(conf_level, {**means, "n_infinite": tally.count(np.isinf(rows["width"]))})


def set_metrics(
    data: Frame | Resamples,
    truth: Name | None = None,
    *,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    conf_level: float = 0.95,
) -> AnyFrame:
    """Coverage and size of prediction sets.

    Parameters
    ----------
    data : DataFrame or Resamples
        Rows with outcomes, ``.pred_set`` and ``.level``, as `PredictionSets.augment` gives them;
        or a result whose predictions have them.
    truth : str, optional
        The column of classes, which a result knows.
    by : str or list of str, optional
        Columns to score apart, besides ``.level`` and any ``.type`` and ``.method``. Name `truth`
        here for the coverage of each class.
    weights : Weights or str, optional
        `sampling_weights` weigh the means, and `frequency_weights` the counts of rows too.
    conf_level : float
        The level of the Wilson interval around the coverage. It rests on the effective sample size,
        in which rows that share a ``.row`` count as one.

    Returns
    -------
    DataFrame
        ``n`` (rows scored), ``coverage`` with ``coverage_lower`` and ``coverage_upper``, the mean
        ``set_size``, ``n_empty`` and ``n_missing``.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": ["a", "b"], ".pred_set": [("a", "b"), ("a",)], ".level": 0.5})
    >>> tq.set_metrics(rows, "y")[[".level", "n", "coverage", "set_size"]]
       .level  n  coverage  set_size
    0     0.5  2       0.5       1.5
    """
    source = prediction_table(data, truth, by, weights)
    rows, missing = set_rows(source.table, source.truth)
    tally = Tally(source.table, by, missing, source.weights)
    means = {name: tally.mean(values) for name, values in rows.items()}
    return tally.frame(conf_level, {**means, "n_empty": tally.count(rows["set_size"] == 0)})


def interval_rows(table: Table, truth: Name) -> tuple[dict[str, Array], dict[Name, Bools]]:
    """The `row_figures` of a frame's intervals, and where each of their columns is missing."""
    _check_results(table, BOUNDS, "intervals")
    (y, _), (level, _) = map(table.numbers_in_place, (truth, LEVEL))
    lower, upper = table.matrix(BOUNDS, allow_infinite=True).T
    if (lower > upper).any():
        row = int((lower > upper).argmax())
        raise TidyuqError(
            f'".pred_lower" ({lower[row]:g}) is above ".pred_upper" ({upper[row]:g}) in row {row}. '
            "Are the two swapped?"
        )
    missing = dict(zip([truth, *BOUNDS], map(np.isnan, [y, lower, upper]), strict=True))
    side: Array | Side = "both"
    if SIDE in table:
        labels = table.labels(SIDE)
        side = np.array([*map(check_side, labels.names), "both"])[labels.codes]
    return row_figures(y, lower, upper, level, side), missing


def set_rows(table: Table, truth: Name) -> tuple[dict[str, Array], dict[Name, Bools]]:
    """As `interval_rows`, for sets."""
    _check_results(table, [SET], "sets")
    classes, sets = table.labels(truth), table.lists(SET)
    rows = {
        "coverage": _membership(sets, classes, truth)[sets.codes, classes.codes],
        "set_size": np.array([*map(len, sets.levels), 0])[sets.codes],
    }
    return rows, {truth: classes.codes < 0, SET: sets.codes < 0}


def past_warm_up(table: Table) -> Bools | bool:
    """The rows that adaptive intervals have not marked as too early to score."""
    return WARM_UP not in table or np.asarray(table.numbers_in_place(WARM_UP)[0] != 1)


def _check_results(table: Table, columns: Iterable[str], noun: str) -> None:
    absent = [name for name in (*columns, LEVEL) if name not in table]
    if absent:
        raise TidyuqError(
            f'`data` has no column "{absent[0]}". Add {noun} with `{noun}.augment(data)`.'
        )
    level, _ = table.numbers_in_place(LEVEL)
    for extreme in (level.min(), level.max()):
        check_proportion(extreme, LEVEL)


def _membership(sets: Labels, classes: Labels, truth: Name) -> Bools:
    """Which set holds which class, with a last row and column for missing values."""
    names = classes.names
    members = {member for one in sets.levels for member in one}
    matches = {member: match_class(member, names) for member in members}
    spellings = {name.strip().lower() for name in names if name not in matches.values()}
    strays = sorted(label_text(member) for member, name in matches.items() if name is None)
    if any(stray.strip().lower() in spellings for stray in strays) or (
        len(strays) == len(members) > 1 and len(names) > 1
    ):
        raise TidyuqError(
            f"Column {show(truth)} has the classes {listing(names)}, but the sets hold "
            f"{listing(strays)}. Spell them the same."
        )
    places = {name: at for at, name in enumerate(names)}
    holds = np.zeros((len(sets.levels) + 1, len(names) + 1), bool)
    for at, one in enumerate(sets.levels):
        holds[at, [places.get(matches[member] or "", -1) for member in one]] = True
    return holds
