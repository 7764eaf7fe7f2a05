"""The three ways to name a statistic, each of which can be computed on any splits of the data."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from tidyuq._checks import listing, show
from tidyuq._parallel import raise_if_all_failed, replay_warnings, run_each
from tidyuq.bootstrap.values import Values
from tidyuq.errors import TidyuqError, warn
from tidyuq.fitting.fit import Fit
from tidyuq.fitting.resample_fits import FitResult
from tidyuq.resampling.columns import ListColumn
from tidyuq.resampling.resamples import Resamples
from tidyuq.resampling.split import Split, Splits, analysis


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
    if callable(statistics):
        return _OfFunction(resamples.splits, statistics, kwargs, n_jobs)
    if kwargs:
        raise TidyuqError(
            f"The arguments {listing(kwargs)} are not known. Extra arguments go to `statistics` "
            "only when it is a function."
        )
    if isinstance(statistics, str):
        return _OfColumn(resamples[statistics], statistics)
    if statistics is None and isinstance(resamples.result, FitResult):
        return _OfCoefficients(resamples.result)
    raise TidyuqError(
        f"`statistics` must be a function of the analysis frame or a list column's name, not "
        f"{show(statistics)}. It can be left out only after `fit_resamples`."
    )


@dataclass(frozen=True, eq=False)
class _OfCoefficients:
    result: FitResult

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return Values.of_coefficients(
            self.result.fits.coefficients(with_std_errors=with_std_errors)
        )

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        return _OfCoefficients(self.result.on(splits)).replicates(with_std_errors=with_std_errors)


@dataclass(frozen=True, eq=False)
class _OfColumn:
    column: ListColumn
    name: str

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return _stacked([self._read(cell) for cell in self.column])

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        if self.column.recipe is None:
            raise TidyuqError(
                f"Column {show(self.name)} was given as a list, so it cannot be computed on the "
                "original data. Make it with `tq.map`, or pass the function as `statistics`."
            )
        return _stacked([self._read(cell) for cell in self.column.recipe(splits)])

    def _read(self, cell: Any) -> Values | None:
        if isinstance(cell, Fit):
            return Values.of_coefficients(cell.trained.coefficients())
        return None if cell is None else Values.of(cell, self.name)


@dataclass(frozen=True, eq=False)
class _OfFunction:
    splits: Splits
    function: Callable[..., Any]
    kwargs: Mapping[str, Any]
    n_jobs: int | None

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return self.on(self.splits)

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        items = [splits[position] for position in range(len(splits))]
        attempts = run_each(self._compute, items, label="Resampling", n_jobs=self.n_jobs)
        raise_if_all_failed(attempts)
        replay_warnings(attempts)
        errors = [one.error for one in attempts if one.error is not None]
        if errors:
            warn(
                f"The statistic failed in {len(errors):,} of {len(attempts):,} resamples; "
                f"`.n` counts the rest. First came {type(errors[0]).__name__}: {errors[0]}"
            )
        return _stacked([one.value for one in attempts])

    def _compute(self, split: Split) -> Values | None:
        value = self.function(analysis(split), **self.kwargs)
        name = getattr(self.function, "__name__", "")
        return (
            None
            if value is None
            else Values.of(value, name if name.isidentifier() else "statistic")
        )


def _stacked(rows: list[Values | None]) -> Values:
    """The rows as one array, without those whose formula silently changed its reference level.

    A formula library that is given text takes the first level that it sees as the reference. If
    the contrast of the second level is absent, the true reference may be what was missing.
    """
    stacked = Values.stacked(rows)
    fullest = max((row.keys for row in rows if row is not None), key=len, default=[])
    first_contrasts: dict[str, str] = {}
    for key in fullest:
        if match := re.fullmatch(r"([^:]*)\[T\.[^:]*\]", str(key[0][1])):
            first_contrasts.setdefault(match[1], match[0])
    needed = set(first_contrasts.values())
    for at, row in enumerate(rows if needed else ()):
        if row is not None and not needed <= {key[0][1] for key in row.keys}:
            stacked.estimates[at] = float("nan")
    return stacked
