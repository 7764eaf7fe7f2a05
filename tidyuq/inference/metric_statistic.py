"""Metrics as a statistic: prepared once, and then scored on blocks of weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.summaries import Scorer
from tidyuq._frames import AnyFrame, group_rows
from tidyuq.inference.score_bounds import dependent_units, score_bounds
from tidyuq.inference.values import DirectBounds, Key, Statistic, ValueReader, Values, in_blocks
from tidyuq.metrics.bounds import Estimate
from tidyuq.metrics.custom import UserFunction
from tidyuq.metrics.engine import Metric, metrics_of, types_to_read
from tidyuq.predictions import Predictions, Weights, read_predictions
from tidyuq.resampling.split import Splits

_METRIC_ARGUMENTS = frozenset({"truth", "estimate", "event", "weights", "by"})


@dataclass(frozen=True, eq=False)
class _Group:
    """The usable rows of one `by` group (None for all rows), ready for each metric."""

    rows: Ints | None
    predictions: Predictions
    scorers: Sequence[Scorer]

    def scores(self, copies: Floats) -> list[Floats]:
        weights = copies if self.rows is None else copies.take(self.rows, axis=1)
        if self.predictions.weights is not None:
            weights = weights * self.predictions.weights
        return [score(weights) for score in self.scorers]


@dataclass(frozen=True, eq=False)
class OfMetrics(Statistic):
    """Metrics from each split's weights, equal to calling them on its analysis frame."""

    splits: Splits
    function: Callable[..., AnyFrame]
    kwargs: Mapping[str, Any]
    n_jobs: int | None
    by_frames: Statistic | None
    """The route for a set with a user's own code, which may fail, warn or be slow."""

    @classmethod
    def in_place_of(
        cls,
        by_frames: Statistic,
        splits: Splits,
        function: Any,
        kwargs: Mapping[str, Any],
        n_jobs: int | None,
    ) -> Statistic:
        """For metrics that `by_frames` calls on each analysis frame: the most that weights can do.

        Raises for a table of counts, which no route can resample.
        """
        if weighting := Weights.of(kwargs.get("weights"), splits.table):
            weighting.refuse_counts()
        are_ours = [not isinstance(one.prepare, UserFunction) for one in metrics_of(function)]
        if not any(are_ours) or kwargs.keys() - _METRIC_ARGUMENTS or splits.scheme.alters_data:
            return by_frames
        return cls(splits, function, kwargs, n_jobs, None if all(are_ours) else by_frames)

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return self.on(self.splits)

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        if self.by_frames is not None:
            return self.by_frames.on(splits)
        keys, groups = self._keys, self._groups

        def score(numbers: Ints) -> Floats:
            copies = splits.scheme.weights(numbers)
            return np.transpose([values for group in groups for values in group.scores(copies)])

        # Blocks are sized so that each group's weights fit the cache.
        return Values(keys, in_blocks(score, splits, 2 * CACHE_CELLS * len(groups), self.n_jobs))

    def direct_bounds(
        self, original: Values, levels: Floats, method: str
    ) -> dict[Key, DirectBounds]:
        """Score intervals, for the values that rest on few successes or failures."""
        found, units = {}, dependent_units(self.splits.scheme)
        values = zip(original.keys, original.estimates[0], strict=True)
        for group in self._groups:
            rows = group.predictions
            own = units if units is None or group.rows is None else units[group.rows]
            for metric in metrics_of(self.function):
                key, value = next(values)
                estimate = Estimate(metric, rows, value, own)
                if not np.isnan(value) and (bounds := score_bounds(estimate, levels)):
                    found[key] = bounds
        return found

    @cached_property
    def _keys(self) -> list[Key]:
        """The metric's own result checks the arguments, gives any warnings and names the values."""
        found = ValueReader("metric")(self.function(self.splits.table.frame, **self.kwargs))
        return found.keys if found else []

    @cached_property
    def _groups(self) -> list[_Group]:
        table, given, metrics = self.splits.table, self.kwargs.get, metrics_of(self.function)
        types = types_to_read(metrics, table, given("estimate"))
        named = {"event": given("event"), "weights": given("weights")}
        predictions = read_predictions(table, given("truth"), given("estimate"), types, **named)
        usable = predictions.complete()
        groups = group_rows(table, given("by"), with_result_keys=True)
        if len(groups) == 1 and usable.all():
            return [_prepared(metrics, predictions, None)]
        kept = (rows[usable[rows]] for rows in groups.rows)
        return [_prepared(metrics, predictions.take(rows), rows) for rows in kept]


def _prepared(metrics: Sequence[Metric], predictions: Predictions, rows: Ints | None) -> _Group:
    scorers = [one.scorer(predictions) if len(predictions) else _undefined for one in metrics]
    return _Group(rows, predictions, scorers)


def _undefined(weights: Floats) -> Floats:
    return np.full(len(weights), np.nan)
