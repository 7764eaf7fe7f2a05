"""Rows grouped by the values of some columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tidyuq._core.arrays import combine_codes, first_rows, rows_by_code
from tidyuq._core.checks import listing, refuse_clashes, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints
from tidyuq._frames.backend import AnyFrame, Name, Names
from tidyuq._frames.labels import Labels
from tidyuq._frames.screening import screened_labels
from tidyuq._frames.table import Table, as_names

# Columns that tell apart several predictions for the same rows, which must never be pooled.
RESULT_KEYS = (".config", ".type", ".method", ".level", ".side")


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups that occur in a table. A missing value is a group of its own."""

    table: Table
    names: tuple[Name, ...]
    codes: Ints
    examples: Ints
    """One row of each group."""
    values: Sequence[Labels]
    """For each column, each group's value."""

    def __len__(self) -> int:
        return len(self.examples)

    @cached_property
    def keys(self) -> list[tuple[str | None, ...]]:
        """Each group's values as text, by which groups of different frames are matched."""
        texts = [np.array([*one.names, None], object)[one.codes].tolist() for one in self.values]
        return list(zip(*texts, strict=True)) if texts else [()]

    @cached_property
    def rows(self) -> list[Ints]:
        """The row positions of each group."""
        return rows_by_code(self.codes, len(self))

    def columns(self, groups: Ints) -> dict[Name, Any]:
        """The grouping columns for a result whose rows belong to these groups."""
        return {name: self.table.series(name, self.examples[groups]) for name in self.names}

    def describe(self, group: int) -> str:
        """A group as it appears in a message, such as `site = "north"`."""
        values = ("missing" if text is None else show(text) for text in self.keys[group])
        return ", ".join(f"{name} = {text}" for name, text in zip(self.names, values, strict=True))

    def frame(self, groups: Ints, columns: Mapping[Any, Any]) -> AnyFrame:
        """A result whose rows belong to these groups, with the grouping columns first."""
        refuse_clashes(self.names, columns)
        return self.table.backend.build({**self.columns(groups), **columns})


def group_rows(table: Table, by: Names | None, *, with_result_keys: bool = False) -> Groups:
    """Group by the `by` columns, and on request by whichever result keys the table has."""
    asked = [table.require(name, "by") for name in as_names(by)]
    keys = [name for name in RESULT_KEYS if with_result_keys and name in table]
    names = tuple(dict.fromkeys([*asked, *keys]))
    columns = [screened_labels(table, name) for name in names]
    if names:
        codes, examples = combine_codes(list(map(_ranks, names, columns, strict=True)))
    else:
        codes, examples = np.zeros(len(table), np.intp), np.zeros(1, np.intp)
    return Groups(table, names, codes, examples, [one[examples] for one in columns])


def _ranks(name: Name, labels: Labels) -> Ints:
    """A column's sort keys. Missing values come last; result keys go by first appearance."""
    codes = np.where(labels.codes < 0, len(labels.levels), labels.codes)
    return first_rows(codes) if name in RESULT_KEYS else codes


def refuse_mixture(table: Table, by: Names | None) -> None:
    """Raise if calibration data mixes several types, methods or levels of prediction."""
    for name in RESULT_KEYS:
        values = table.labels(name).present() if name in table and name not in as_names(by) else []
        if len(values) > 1:
            raise TidyuqError(
                f"Column {show(name)} holds {listing(values)}, and one calibration cannot serve a "
                "mixture. Keep the rows of one of them."
            )


def has_several_fits(table: Table) -> bool:
    """Whether these are the predictions of several splits, as `collect_predictions` marks them."""
    return ".row" in table and "id" in table and 1 < len(group_rows(table, "id")) < len(table)


def repeated_rows(table: Table) -> Ints | None:
    """Where ``.row`` repeats, as among the predictions of repeated folds, a code for each value."""
    if ".row" not in table:
        return None
    groups = group_rows(table, ".row")
    return groups.codes if len(groups) < len(table) else None
