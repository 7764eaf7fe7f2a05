"""Whatever a statistic returns, read as named values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np

from tidyuq._checks import listing, show
from tidyuq._frames import Name, Table, named_numbers
from tidyuq._frames.backend import library_of
from tidyuq.bootstrap.values import NAME_THEM, Key, Values, keys_of
from tidyuq.errors import TidyuqError
from tidyuq.models.prefit import wrap_fitted
from tidyuq.models.protocol import FittedModel
from tidyuq.workflows.fit import Fit, check_fit

_TERM_COLUMNS = ("term", ".metric")
_ESTIMATE_COLUMNS = ("estimate", ".estimate")
_ERROR_COLUMNS = ("std.error", "std_err")
# Dot-named columns that hold results, and so are no keys.
_NOT_KEYS = (*_TERM_COLUMNS, *_ESTIMATE_COLUMNS, ".lower", ".upper", ".n")


@dataclass(eq=False)
class Reader:
    """Reads one statistic's results. Most have the keys of the last, and then share that list."""

    name: str
    """The term of a value that has none."""
    _last: tuple[Mapping[Any, list[Any]], list[Key]] | None = None
    _numbered: list[Key] = field(default_factory=list)

    def __call__(self, value: Any) -> Values | None:
        """A number, a list, a dict, a Series, a tidy frame or a model; None for None."""
        if value is None:
            return None
        if isinstance(value, Number | np.bool_):
            return Values(self._keys({"term": [self.name]}), np.array([value], float))
        if (named := named_numbers(value)) is not None:
            return Values(self._keys({"term": named[0]}), named[1])
        if (table := Table.of_result(value)) is not None:
            return self._of_table(table)
        if library_of(value, "Series") == "polars" and len(value) > 1:
            raise TidyuqError(
                f"The statistic gives a polars Series of {len(value):,} values with no names, "
                f"whose order can change, as it does after `group_by`. {NAME_THEM}"
            )
        if hasattr(value, "predict"):
            model = check_fit(value).fitted if isinstance(value, Fit) else value
            trained = model if isinstance(model, FittedModel) else wrap_fitted(model)
            return Values.of_coefficients(trained.coefficients())
        return self._of_collection(value)

    def _of_collection(self, value: Any) -> Values:
        try:
            numbers = np.array(list(value.values()) if isinstance(value, Mapping) else value, float)
        except (TypeError, ValueError):
            numbers = np.empty((0, 0))
        if numbers.ndim > 1:
            raise TidyuqError(
                f"A statistic must be a number, a dict, a Series, a tidy frame or a fitted model, "
                f"not {show(value)}. Return one number for each name, as in `{{'mean': 1.5}}`."
            )
        names = value if isinstance(value, Mapping) else getattr(value, "_fields", None)
        if names is not None or not numbers.ndim:
            terms = [self.name] if names is None else list(map(str, names))
            return Values(self._keys({"term": terms}), numbers.reshape(-1))
        if len(numbered := self._numbered) != len(numbers):
            terms = [f"{self.name}[{at}]" for at in range(len(numbers))]
            numbered = self._numbered = keys_of({"term": terms})
        return Values(numbered, numbers, by_position=len(numbers) > 0)

    def _of_table(self, table: Table) -> Values:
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
            return Values(
                self._keys({"term": [str(one) for one in table.names]}),
                table.matrix(table.names, allow_infinite=True)[0],
            )
        # A metric's `by` columns come before ".metric", as a grouped summary's do before its value.
        leading = [] if term == "term" else table.names[: table.names.index(term or estimate)]
        dotted = [one for one in table.names if str(one).startswith(".") and one not in _NOT_KEYS]
        columns: dict[Name, list[Any]] = {
            "term": table.values(term) if term else [self.name] * len(table)
        }
        # A number may be a group's or another result. If rows need it, the first is a group's.
        labels = [one for one in leading if term or table.kind(one) != "number"]
        for chosen in (labels, list(dict.fromkeys([*leading[:1], *labels]))):
            keys = self._keys(columns | {one: table.values(one) for one in [*chosen, *dotted]})
            if len(set(keys)) == len(keys):
                break
        if len(set(keys)) < len(keys):
            raise TidyuqError(
                "A statistic's frame has several rows for one of "
                f'{listing(dict.fromkeys(columns["term"]))}. Give each its own "term", or tell '
                "them apart with a column whose name starts with a dot."
            )
        errors = None if error is None else table.numbers(error, allow_infinite=True)
        return Values(keys, table.numbers(estimate, allow_infinite=True), errors)

    def _keys(self, columns: Mapping[Any, list[Any]]) -> list[Key]:
        last = self._last
        if last is None or list(last[0].items()) != list(columns.items()):
            last = self._last = columns, keys_of(columns)
        return last[1]
