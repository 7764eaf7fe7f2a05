"""The ways to name a statistic, each of which can be computed on any splits of the data."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, CACHE_CELLS, blocks
from tidyuq._core.attempts import quietly, raise_if_all_failed, replay_warnings
from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.parallel import on_threads, progress, run_each, wants_workers
from tidyuq._core.summaries import Scorer
from tidyuq._frames import AnyFrame, group_rows
from tidyuq._linear.sandwich import cluster_std_errors
from tidyuq.inference.values import Key, ValueReader, Values, stacked_contrasts
from tidyuq.metrics.custom import UserFunction
from tidyuq.metrics.engine import Metric, metrics_of
from tidyuq.predictions import Predictions, read_predictions
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.columns import ListColumn, Recipe
from tidyuq.resampling.table.resamples import Resamples, splits_of
from tidyuq.workflows.batched import BatchedFits
from tidyuq.workflows.fits import Fits
from tidyuq.workflows.result_columns import FIT, results_in

# How many cells of a column are computed again, and how often if they differ from the stored ones.
_CELLS_CHECKED = 10
_REPEATS = 3
_METRIC_ARGUMENTS = frozenset({"truth", "estimate", "event", "weights", "by"})
_ROWS_FOR_THREADS = 10_000


class Statistic(Protocol):
    """Something that gives one row of values for each split."""

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        """On the table's own splits."""

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        """On other splits of the same data, such as the original data."""


def statistic_of(
    resamples: Resamples, statistics: object, n_jobs: int | None, kwargs: Mapping[str, Any]
) -> Statistic:
    """What the `statistics` argument names."""
    splits = splits_of(resamples)
    wants_workers(n_jobs)  # checks it
    if callable(statistics):
        # functools.wraps copies a metric's mark to a function that does something else.
        is_metric = hasattr(statistics, "metrics") and not hasattr(statistics, "__wrapped__")
        if is_metric and "truth" not in kwargs:
            raise TidyuqError(
                "A metric needs `truth=`, the column of outcomes in a frame of predictions. After "
                "`fit_resamples`, use `optimism`, or bootstrap the frame of `collect_predictions`."
            )
        if is_metric and _OfMetrics.suits(statistics, kwargs, splits):
            return _OfMetrics(splits, statistics, kwargs, n_jobs)
        _check_arguments(statistics, kwargs)
        return _OfFunction(splits, statistics, kwargs, n_jobs)
    if kwargs:
        raise TidyuqError(
            f"The arguments {listing(kwargs)} are not known. Extra arguments go to `statistics` "
            "only when it is a function."
        )
    statistics = FIT if statistics is None and FIT in resamples else statistics
    if isinstance(statistics, str):
        if statistics == FIT and (results := results_in(resamples, FIT)):
            return _OfCoefficients(results.fits)
        return _OfColumn(splits, resamples[statistics], statistics)
    raise TidyuqError(
        f"`statistics` must be a function of the analysis frame or a list column's name, not "
        f"{show(statistics)}. It can be left out only after `fit_resamples`."
    )


def _check_arguments(function: Callable[..., Any], kwargs: Mapping[str, Any]) -> None:
    try:
        inspect.signature(function, follow_wrapped=False).bind_partial(None, **kwargs)
    except ValueError:  # some built-in functions do not tell their arguments
        return
    except TypeError as error:
        raise TidyuqError(
            f"`statistics` cannot be called on a frame with these arguments ({error}). Extra ones "
            "go to your function: group rows inside it, and give the confidence as `level=`."
        ) from None


@dataclass(frozen=True, eq=False)
class _OfColumn:
    """The cells of a list column, whose recipe makes them for other splits."""

    splits: Splits
    column: ListColumn
    name: str

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return self._read(self.column, self.splits)

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        return self._read(self._checked.on(splits, self.name), splits)

    @cached_property
    def _checked(self) -> ListColumn:
        """The column, if its recipe still gives the stored cells."""
        if quietly(self._has_changed, partial(self.column.on, name=self.name)):
            raise TidyuqError(
                f"The function that made column {show(self.name)} now gives other values for the "
                "same splits, so its estimate would not match its replicates. Something that it "
                "reads has changed: make the column again, or pass settings as in `tq.map(column, "
                "fn, q=0.5)`. If it draws random numbers, seed them inside it."
            )
        return self.column

    def _has_changed(self, recipe: Recipe) -> bool:
        """Whether a value differs from the stored one, and not because it is random."""
        first = self.splits.take(np.arange(min(len(self.splits), _CELLS_CHECKED)))
        remade = self._read(recipe(first), first)
        stored = self._read(self.column[: len(first)], first)

        def numbers(values: Values) -> Floats:
            found = values.aligned(stored.keys)
            errors = found.estimates * np.nan if found.std_errors is None else found.std_errors
            return np.hstack([found.estimates, errors])

        def differs(one: Floats, other: Floats) -> Bools:
            # A solver's last digits depend on which splits it fits together.
            return ~np.isclose(one, other, rtol=1e-9, atol=tolerance, equal_nan=True)

        expected, again = numbers(stored), numbers(remade)
        finite = np.where(np.isfinite(expected), expected, np.nan)
        spread = np.fmax.reduce(finite) - np.fmin.reduce(finite)
        tolerance = np.fmax(1e-4 * spread, 1e-12)
        is_changed = differs(again, expected).any(axis=0)
        if not is_changed.any():
            return False
        places = np.tile(np.arange(len(first)), _REPEATS)
        repeated = first.take(places)
        is_random = differs(numbers(self._read(recipe(repeated), repeated)), again[places])
        return bool((is_changed & ~is_random.any(axis=0)).any())

    def _read(self, cells: Sequence[Any], splits: Splits) -> Values:
        return stacked_contrasts(list(map(ValueReader(self.name), cells)), splits)


@dataclass(frozen=True, eq=False)
class _OfFunction:
    """A function of the analysis frame."""

    splits: Splits
    function: Callable[..., Any]
    kwargs: Mapping[str, Any]
    n_jobs: int | None

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return self.on(self.splits)

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        name = getattr(self.function, "__name__", "")
        read = ValueReader(name if name.isidentifier() else "statistic")
        job = partial(_compute, self.function, self.kwargs, read, splits)
        attempts = run_each(job, splits.numbers.tolist(), label="Resampling", n_jobs=self.n_jobs)
        raise_if_all_failed(attempts)
        replay_warnings(attempts)
        errors = [one.error for one in attempts if one.error is not None]
        if errors:
            warn(
                f"The statistic failed in {len(errors):,} of {len(attempts):,} resamples; "
                f"`.n` counts the rest. First came {type(errors[0]).__name__}: {errors[0]}"
            )
        return stacked_contrasts([one.value for one in attempts], splits)


def _compute(
    function: Callable[..., Any],
    kwargs: Mapping[str, Any],
    read: ValueReader,
    splits: Splits,
    number: int,
) -> Values | None:
    return read(function(splits.scheme.analysis_frame(splits.table, number), **kwargs))


@dataclass(frozen=True, eq=False)
class _OfCoefficients:
    """The coefficients of the fits of `fit_resamples`."""

    fits: Fits

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return self._read(self.fits, with_std_errors)

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        return self._read(self.fits.refit(splits), with_std_errors)

    def _read(self, fits: Fits, with_std_errors: bool) -> Values:
        scheme = self.fits.splits.scheme
        # A model's own standard errors take the rows to be independent.
        own = with_std_errors and scheme.unit in ("rows", "model")
        found = fits.coefficients(with_std_errors=own)
        errors = found.std_errors if own else None
        if with_std_errors and errors is None and scheme.unit in ("rows", "clusters"):
            errors = _solver_std_errors(fits, scheme)
        return Values.of_coefficients(replace(found, std_errors=errors))


def _solver_std_errors(fits: Fits, source: Scheme) -> Floats | None:
    """Standard errors for an unpenalised linear model, even if it was fitted split by split."""
    if fits.solver is None or fits.solver.regression.ridge:
        return None
    frame, regression = fits.frame, fits.solver.regression
    solved = fits.solutions.coefficients if isinstance(fits, BatchedFits) else None
    rows = np.flatnonzero(frame.usable)
    frequencies = np.ones(len(rows)) if frame.weights is None else frame.weights[rows]
    parts: list[Floats] = []
    for copies in fits.splits.weight_blocks(rows):
        if source.clusters is None:
            errors = regression.solve_each(copies * frequencies, with_std_errors=True).std_errors
        else:
            coefficients = (
                regression.solve_each(copies * frequencies).coefficients
                if solved is None
                else solved[sum(map(len, parts)) :][: len(copies)]
            )
            clusters = source.clusters[rows]
            errors = cluster_std_errors(regression, coefficients, copies, frequencies, clusters)
        parts.append(np.asarray(errors))
    return np.concatenate(parts)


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
class _OfMetrics:
    """Metrics from each split's weights, equal to calling them on its analysis frame."""

    splits: Splits
    function: Callable[..., AnyFrame]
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
        keys, groups, n_rows = self._keys, self._groups, len(splits.table)
        # Blocks are sized so that each group's weights fit the cache.
        cells = min(2 * CACHE_CELLS * len(groups), BLOCK_CELLS)

        def score(run: slice) -> Floats:
            numbers, parts = splits.numbers[run], []
            for block in blocks(len(numbers), n_rows, cells):
                copies = splits.scheme.weights(numbers[block])
                parts.append([values for group in groups for values in group.scores(copies)])
            return np.concatenate(parts, axis=1).T

        runs, parts = list(blocks(len(splits), n_rows)), []
        with progress(len(splits), "Resampling") as advance:
            for part in self._map(score, runs):
                parts.append(part)
                advance(len(part))
        return Values(keys, np.concatenate(parts))

    def _map(self, score: Callable[[slice], Floats], runs: list[slice]) -> Iterable[Floats]:
        """On threads if the table is long, since NumPy then spends most time without the GIL."""
        if len(runs) == 1 or len(self.splits.table) < _ROWS_FOR_THREADS:
            return map(score, runs)
        return on_threads(score, runs, self.n_jobs)

    @cached_property
    def _keys(self) -> list[Key]:
        """The metric's own result checks the arguments, gives any warnings and names the values."""
        found = ValueReader("metric")(self.function(self.splits.table.frame, **self.kwargs))
        return found.keys if found else []

    @cached_property
    def _groups(self) -> list[_Group]:
        table, given, metrics = self.splits.table, self.kwargs.get, metrics_of(self.function)
        types = {metric.reads for metric in metrics}
        named = {"event": given("event"), "weights": given("weights")}
        predictions = read_predictions(table, given("truth"), given("estimate"), types, **named)
        usable = predictions.complete()
        groups = group_rows(table, given("by"), with_result_keys=True)
        if len(groups) == 1 and usable.all():
            return [_prepared(metrics, predictions, None)]
        kept = (rows[usable[rows]] for rows in groups.rows)
        return [_prepared(metrics, predictions.take(rows), rows) for rows in kept]


def _prepared(metrics: Sequence[Metric], predictions: Predictions, rows: Ints | None) -> _Group:
    scorers = [one.prepare(predictions) if len(predictions) else _undefined for one in metrics]
    return _Group(rows, predictions.weights, scorers)


def _undefined(weights: Floats) -> Floats:
    return np.full(len(weights), np.nan)
