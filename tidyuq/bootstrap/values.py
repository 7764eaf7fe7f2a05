"""The values of a statistic, by key."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from tidyuq._frames import Name
from tidyuq._objects import Floats
from tidyuq._parallel.attempts import recording
from tidyuq.errors import TidyuqError
from tidyuq.models.coefficients import Coefficients

T = TypeVar("T")

Key = tuple[tuple[Name, Any], ...]
"""What a value is: its term, and then any other key columns, as (column, value) pairs."""

NAME_THEM = (
    "They cannot be matched between resamples. Name the values: return a dict, or a frame with a "
    'column of groups and one named "estimate".'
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
        return cls(keys_of(columns), found.estimates, found.std_errors)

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
        lists = list({id(row.keys): row.keys for row in present}.values())
        fullest = max(lists, key=len, default=[])
        keys = list(dict.fromkeys([*fullest, *(key for one in lists for key in one)]))
        is_whole = {id(one): one == keys for one in lists}
        places = {key: at for at, key in enumerate(keys)}
        estimates, errors = np.full((2, len(rows), len(keys)), np.nan)
        for at, row in enumerate(rows):
            if row is not None:
                columns = (
                    slice(None) if is_whole[id(row.keys)] else [places[key] for key in row.keys]
                )
                estimates[at, columns] = row.estimates
                if row.std_errors is not None:
                    errors[at, columns] = row.std_errors
        has_errors = any(row.std_errors is not None for row in present)
        return cls(keys, estimates, errors if has_errors else None)

    def aligned(self, keys: list[Key]) -> "Values":
        """The rows of values for exactly these keys."""
        places = {key: at for at, key in enumerate(self.keys)}
        columns = [places.get(key, -1) for key in keys]

        def chosen(values: Floats) -> Floats:
            return np.column_stack([values, np.full(len(values), np.nan)])[:, columns]

        errors = None if self.std_errors is None else chosen(self.std_errors)
        return Values(keys, chosen(self.estimates), errors)


def quietly(job: Callable[..., T], *arguments: Any) -> T:
    """Repeat work whose warnings the user has already had."""
    with recording():
        return job(*arguments)


def keys_of(columns: Mapping[Any, list[Any]]) -> list[Key]:
    """A key for each row of these columns."""
    return [tuple(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
