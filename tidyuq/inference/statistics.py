"""The ways to name a statistic, each of which can be computed on any splits of the data."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from tidyuq._core.attempts import quietly, raise_if_all_failed, replay_warnings
from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.habits import refuse_habits
from tidyuq._core.objects import Bools, Floats
from tidyuq._core.parallel import run_each, wants_workers
from tidyuq.inference.coefficients import OfCoefficients
from tidyuq.inference.metric_statistic import OfMetrics
from tidyuq.inference.summary_statistic import OfSummaries
from tidyuq.inference.values import Statistic, ValueReader, Values, stacked_contrasts
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.columns import ListColumn, Recipe
from tidyuq.resampling.table.resamples import Resamples, splits_of
from tidyuq.workflows.result_columns import FIT, results_in

# How many cells of a column are computed again, and how often if they differ from the stored ones.
_CELLS_CHECKED = 10
_REPEATS = 3

type Statistics = str | Callable[..., Any] | Sequence[Callable[..., Any]] | None


def statistic_of(
    resamples: Resamples, statistics: object, n_jobs: int | None, kwargs: Mapping[str, Any]
) -> Statistic:
    """What the `statistics` argument names."""
    splits = splits_of(resamples)
    wants_workers(n_jobs)  # checks it
    if isinstance(statistics, Statistic):
        return statistics
    if summaries := OfSummaries.of(splits, statistics, kwargs, n_jobs):
        return summaries
    if callable(statistics):
        # functools.wraps copies a metric's mark to a function that does something else.
        is_metric = hasattr(statistics, "metrics") and not hasattr(statistics, "__wrapped__")
        if is_metric and "truth" not in kwargs:
            raise TidyuqError(
                "A metric needs `truth=`, the column of outcomes in a frame of predictions. After "
                "`fit_resamples`, use `optimism`, or bootstrap the frame of `collect_predictions`."
            )
        _check_arguments(statistics, kwargs)
        found = _OfFunction(splits, statistics, kwargs, n_jobs)
        return (
            OfMetrics.in_place_of(found, splits, statistics, kwargs, n_jobs) if is_metric else found
        )
    if kwargs:
        refuse_habits(kwargs)
        raise TidyuqError(
            f"The arguments {listing(kwargs)} are not known. Extra arguments go to `statistics` "
            "only when it is a function."
        )
    statistics = FIT if statistics is None and FIT in resamples else statistics
    if isinstance(statistics, str):
        if statistics == FIT and (results := results_in(resamples, FIT)):
            return OfCoefficients(results.fits.splits, results.fits)
        return _OfColumn(splits, resamples[statistics], statistics)
    raise TidyuqError(
        f"`statistics` must be a function of the analysis frame or a list column's name, not "
        f"{show(statistics)}. It can be left out only after `fit_resamples`, and a list can hold "
        "only `stat_mean`, `stat_quantile` and `stat_ratio`."
    )


def _check_arguments(function: Callable[..., Any], kwargs: Mapping[str, Any]) -> None:
    try:
        inspect.signature(function, follow_wrapped=False).bind_partial(None, **kwargs)
    except ValueError:  # some built-in functions do not tell their arguments
        return
    except TypeError as error:
        refuse_habits(kwargs.keys() - inspect.signature(function).parameters.keys())
        raise TidyuqError(
            f"`statistics` cannot be called on a frame with these arguments ({error}). Extra ones "
            "go to your function: group rows inside it, and give the confidence as `level=`."
        ) from None


@dataclass(frozen=True, eq=False)
class _OfColumn(Statistic):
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
class _OfFunction(Statistic):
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
