"""Metrics as a statistic: prepared once, and then scored on blocks of weights."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np

from tidyuq._frames import Frame, Groups, group_rows
from tidyuq._kernels.means import Means
from tidyuq._kernels.partition import Partition, ScoresParts
from tidyuq._kernels.scoring import Scorer
from tidyuq._kernels.segments import CACHE_CELLS, blocks
from tidyuq._objects import Bools, Floats, Ints
from tidyuq._parallel import on_threads, progress
from tidyuq.bootstrap.reading import Reader
from tidyuq.bootstrap.values import Key, Values, quietly
from tidyuq.metrics.custom import UserFunction
from tidyuq.metrics.engine import Metric, metrics_of
from tidyuq.predictions.predictions import Predictions, read_predictions
from tidyuq.resampling.split import Splits

_METRIC_ARGUMENTS = frozenset({"truth", "estimate", "event", "weights", "by"})
_ROWS_FOR_THREADS = 10_000
# Sums cost a pass over all rows for each term of each group, so with more, weights are quicker.
_MOST_SUMS = 16
# With fewer groups or rows, a call for each group and block beats one for each resample.
_MANY_GROUPS = 30
_ROWS_FOR_PARTS = 2000


@dataclass(frozen=True, eq=False)
class _Group:
    """The usable rows of one `by` group (None for all rows), ready for each metric."""

    rows: Ints | None
    frequencies: Floats | None
    scorers: Sequence[Scorer]

    def scores(self, copies: Floats) -> list[Floats]:
        weights = copies if self.rows is None else copies.take(self.rows, axis=1)
        if self.frequencies is not None:
            weights = weights * self.frequencies
        return [score(weights) for score in self.scorers]


@dataclass(frozen=True, eq=False)
class _Parted:
    """Many groups, which each metric scores all at once."""

    rows: Ints | slice
    frequencies: Floats | None
    scorers: Sequence[ScoresParts]
    parts: Partition

    def scores(self, copies: Floats) -> Floats:
        weights = copies[:, self.rows] * (1 if self.frequencies is None else self.frequencies)
        found = [[one.in_parts(self.parts, own) for one in self.scorers] for own in weights]
        return np.transpose(found).reshape(-1, len(copies))


@dataclass(frozen=True, eq=False)
class _Sums:
    """Metrics that need only sums over the analysis rows, which a scheme may find quickly."""

    values: Floats
    """For each group its weights, and then each metric's weighted terms (all rows × sets)."""
    scorers: list[list[Means]]

    @classmethod
    def of(cls, groups: Sequence[_Group], n_rows: int) -> Self | None:
        scorers = [[one for one in group.scorers if isinstance(one, Means)] for group in groups]
        if any(len(own) < len(group.scorers) for own, group in zip(scorers, groups, strict=True)):
            return None
        count = len(groups) + sum(len(one.whole_terms) for own in scorers for one in own)
        if count > _MOST_SUMS:
            return None
        values = np.zeros((n_rows, count))
        sets = iter(values.T)
        for group, own in zip(groups, scorers, strict=True):
            rows = slice(None) if group.rows is None else group.rows
            weights = 1.0 if group.frequencies is None else group.frequencies
            next(sets)[rows] = weights
            for term in (term for one in own for term in one.whole_terms):
                next(sets)[rows] = term * weights
        return cls(values, scorers)

    def scores(self, totals: Floats) -> Floats:
        sums, scores = iter(totals.T), []
        for own in self.scorers:
            weights = next(sums)
            scores += [one.of_sums([next(sums) for _ in one.whole_terms], weights) for one in own]
        return np.transpose(scores)


@dataclass(frozen=True, eq=False)
class OfMetrics:
    """See `Statistic`. It gives what calling the metric on each analysis frame would."""

    splits: Splits
    function: Callable[..., Frame]
    kwargs: Mapping[str, Any]
    n_jobs: int | None

    @staticmethod
    def suits(function: object, kwargs: Mapping[str, Any], splits: Splits) -> bool:
        """Whether weights alone decide the values. A user's own code may fail, warn or be slow."""
        is_ours = not any(isinstance(one.prepare, UserFunction) for one in metrics_of(function))
        return is_ours and kwargs.keys() <= _METRIC_ARGUMENTS and not splits.scheme.alters_data

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return self.on(self.splits)

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        keys, n_rows, parted = self._keys, len(splits.table), self._parted
        groups, sums = ([parted], None) if parted else (self._groups, self._sums)
        family = 1 if sums is None else splits.scheme.family_size
        totals = None if sums is None else splits.scheme.totals_of(sums.values)

        def score(run: slice) -> Floats:
            numbers, parts = splits.numbers[run.start * family : run.stop * family], []
            if sums and totals:
                return sums.scores(totals(numbers))
            for block in blocks(len(numbers), n_rows, 2 * CACHE_CELLS):
                copies = splits.scheme.weights(numbers[block])
                parts.append([values for group in groups for values in group.scores(copies)])
            return np.concatenate(parts, axis=1).T

        runs, parts = list(blocks(-(-len(splits) // family), n_rows)), []
        with progress(len(splits), "Resampling") as advance:
            for part in self._map(score, runs):
                parts.append(part)
                advance(len(part))
        return Values(keys, np.concatenate(parts))

    def _map(self, score: Callable[[slice], Floats], runs: list[slice]) -> Iterable[Floats]:
        """On threads where rows are many, since NumPy's loops are then long and run unlocked."""
        if len(runs) == 1 or len(self.splits.table) < _ROWS_FOR_THREADS:
            return map(score, runs)
        return on_threads(score, runs, self.n_jobs)

    @cached_property
    def _keys(self) -> list[Key]:
        """The metric's own result checks the arguments, gives any warnings and names the values."""
        found = Reader("metric")(self.function(self.splits.table.frame, **self.kwargs))
        return found.keys if found else []

    @cached_property
    def _sums(self) -> _Sums | None:
        return _Sums.of(self._groups, len(self.splits.table))

    @cached_property
    def _input(self) -> tuple[Predictions, Bools, Groups]:
        """The predictions, which of them are usable, and their groups."""
        table, given, metrics = self.splits.table, self.kwargs.get, metrics_of(self.function)
        read = partial(read_predictions, event=given("event"), weights=given("weights"))
        types = {metric.reads for metric in metrics}
        predictions, usable = quietly(read, table, given("truth"), given("estimate"), types)
        return predictions, usable, group_rows(table, given("by"), with_result_keys=True)

    @cached_property
    def _parted(self) -> _Parted | None:
        (predictions, usable, groups), metrics = self._input, metrics_of(self.function)
        if len(groups) < _MANY_GROUPS or len(predictions) < _ROWS_FOR_PARTS:
            return None
        kept, parts = predictions.among(usable, Partition.by(groups.codes, len(groups)))
        if not all(metric.suits(kept, parts) for metric in metrics):
            return None
        scorers = [cast(ScoresParts, metric.prepare(kept)) for metric in metrics]
        rows = slice(None) if usable.all() else np.flatnonzero(usable)
        return _Parted(rows, kept.weights, scorers, parts)

    @cached_property
    def _groups(self) -> list[_Group]:
        (predictions, usable, groups), metrics = self._input, metrics_of(self.function)
        if len(groups) == 1 and usable.all():
            return [_prepared(metrics, predictions, None)]
        kept = (rows[usable[rows]] for rows in groups.rows)
        return [_prepared(metrics, predictions.take(rows), rows) for rows in kept]


def _prepared(metrics: Sequence[Metric], predictions: Predictions, rows: Ints | None) -> _Group:
    scorers = [one.prepare(predictions) if len(predictions) else _undefined for one in metrics]
    return _Group(rows, predictions.weights, scorers)


def _undefined(weights: Floats) -> Floats:
    return np.full(len(weights), np.nan)
