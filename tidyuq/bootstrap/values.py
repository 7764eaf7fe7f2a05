"""Whatever a statistic returns, read as named values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, Self, TypeVar

import numpy as np

from tidyuq._checks import listing, show
from tidyuq._frames import Name, Table
from tidyuq._objects import Floats
from tidyuq._parallel.attempts import recording
from tidyuq.errors import TidyuqError
from tidyuq.fitting.fit import Fit
from tidyuq.fitting.models.base import Coefficients, Trained
from tidyuq.fitting.prefit import wrap_fitted

T = TypeVar("T")

Key = tuple[tuple[Name, Any], ...]
"""What a value is: its term, and then any other key columns, as (column, value) pairs."""

_TERM_COLUMNS = ("term", ".metric")
_ESTIMATE_COLUMNS = ("estimate", ".estimate")
_ERROR_COLUMNS = ("std.error", "std_err")
# Dot-named columns that hold results, and so are no keys.
_NOT_KEYS = (*_TERM_COLUMNS, *_ESTIMATE_COLUMNS, ".lower", ".upper", ".n")

NAME_THEM = (
    "They cannot be matched between resamples. Return a dict, or a frame with a column of groups "
    'and one named "estimate".'
)


@dataclass(frozen=True, eq=False)
class Values:
    """Values by key: one for each key, or one row of them for each split."""

    keys: list[Key]
    estimates: Floats
    std_errors: Floats | None = None
    by_position: bool = False
    """Whether they came as a list with no names."""

    @classmethod
    def of_coefficients(cls, found: Coefficients) -> Self:
        columns = {name: [one.levels[at] for at in one.codes] for name, one in found.keys().items()}
        return cls(_keys(columns), found.estimates, found.std_errors)

    @classmethod
    def of(cls, value: Any, name: str) -> Self:
        """A number (whose term is `name`), a list, a dict, a Series, a tidy frame or a model."""
        if isinstance(value, Number | np.bool_):
            return cls([(("term", name),)], np.array([value], float))
        table = Table.of_result(value)
        if table is not None:
            return cls._of_table(table, name)
        if hasattr(value, "predict"):
            model = value.trained if isinstance(value, Fit) else value
            trained = model if isinstance(model, Trained) else wrap_fitted(model)
            return cls.of_coefficients(trained.coefficients())
        try:
            numbers = np.array(list(value.values()) if isinstance(value, Mapping) else value, float)
        except (TypeError, ValueError):
            numbers = np.empty((0, 0))
        if numbers.ndim > 1:
            raise TidyuqError(
                f"A statistic must be a number, a dict, a Series, a tidy frame or a fitted model, "
                f"not {show(value)}. Return one number for each name, as in `{{'mean': 1.5}}`."
            )
        numbered = [f"{name}[{at}]" for at in range(numbers.size)] if numbers.ndim else [name]
        names = value if isinstance(value, Mapping) else getattr(value, "_fields", numbered)
        terms = [str(term) for term in names]
        is_list = names is numbered and numbers.ndim == 1 and numbers.size > 0
        return cls(_keys({"term": terms}), numbers.reshape(-1), by_position=is_list)

    @classmethod
    def stacked(cls, rows: Sequence["Values | None"]) -> Self:
        """One row for each item, with NaN where it lacks a key."""
        present = [row for row in rows if row is not None]
        lengths = {len(row.keys) for row in present if row.by_position}
        if len(lengths) > 1:
            raise TidyuqError(
                f"The statistic gives from {min(lengths)} to {max(lengths)} values with no names, "
                f"as happens when a resample lacks a group. {NAME_THEM}"
            )
        fullest = max((row.keys for row in present), key=len, default=[])
        keys = list(dict.fromkeys([*fullest, *(key for row in present for key in row.keys)]))
        places = {key: at for at, key in enumerate(keys)}
        estimates, errors = np.full((2, len(rows), len(keys)), np.nan)
        for at, row in enumerate(rows):
            if row is not None:
                columns = slice(None) if row.keys == keys else [places[key] for key in row.keys]
                estimates[at, columns] = row.estimates
                errors[at, columns] = np.nan if row.std_errors is None else row.std_errors
        has_errors = any(row.std_errors is not None for row in present)
        return cls(keys, estimates, errors if has_errors else None, bool(lengths))

    def aligned(self, keys: list[Key]) -> "Values":
        """The rows of values for exactly these keys."""
        places = {key: at for at, key in enumerate(self.keys)}
        columns = [places.get(key, -1) for key in keys]

        def chosen(values: Floats) -> Floats:
            return np.column_stack([values, np.full(len(values), np.nan)])[:, columns]

        errors = None if self.std_errors is None else chosen(self.std_errors)
        return Values(keys, chosen(self.estimates), errors)

    @classmethod
    def _of_table(cls, table: Table, name: str) -> Self:
        term, estimate, error = (
            next((column for column in candidates if column in table), None)
            for candidates in (_TERM_COLUMNS, _ESTIMATE_COLUMNS, _ERROR_COLUMNS)
        )
        if estimate is None:
            if len(table) != 1:
                raise TidyuqError(
                    'A statistic\'s frame must have the columns "term" and "estimate", or one row '
                    f"of numbers, but it has {listing(table.names)}."
                )
            return cls(
                _keys({"term": [str(one) for one in table.names]}),
                table.matrix(table.names, allow_infinite=True)[0],
            )
        # A metric's `by` columns come before ".metric", as a grouped summary's do before its value.
        leading = [] if term == "term" else table.names[: table.names.index(term or estimate)]
        dotted = [one for one in table.names if str(one).startswith(".") and one not in _NOT_KEYS]
        columns: dict[Name, list[Any]] = {
            "term": table.values(term) if term else [name] * len(table)
        }
        # A number may be a group's or another result. If rows need it, the first is a group's.
        labels = [one for one in leading if term or table.kind(one) != "number"]
        for chosen in (labels, list(dict.fromkeys([*leading[:1], *labels]))):
            keys = _keys(columns | {one: table.values(one) for one in [*chosen, *dotted]})
            if len(set(keys)) == len(keys):
                break
        if len(set(keys)) < len(keys):
            raise TidyuqError(
                "A statistic's frame has several rows for one of "
                f'{listing(dict.fromkeys(columns["term"]))}. Give each its own "term", or tell '
                "them apart with a column whose name starts with a dot."
            )
        errors = None if error is None else table.numbers(error, allow_infinite=True)
        return cls(keys, table.numbers(estimate, allow_infinite=True), errors)


def quietly(job: Callable[..., T], *arguments: Any) -> T:
    """Repeat work whose warnings the user has already had."""
    with recording():
        return job(*arguments)


def _keys(columns: Mapping[Any, list[Any]]) -> list[Key]:
    return [tuple(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
