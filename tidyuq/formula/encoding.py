"""How a table's predictors reach a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from tidyuq._core.arrays import take_rows
from tidyuq._core.checks import counted, listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import Backend, Labels, Name, Table, is_frame, screened_labels

type Unseen = dict[Name, tuple[Bools, list[Any]]]
"""For each column that has levels that a model has not seen, where and which."""


@dataclass(frozen=True, eq=False)
class Encoded:
    """A model's input: a matrix, or a table of raw columns. It may share the table's memory.

    Any offset is the last column, so that whatever takes rows of the input takes theirs with them.
    """

    x: Floats | Table
    missing: dict[Name, Bools]
    """For each column that has missing values, where.

    If a model takes missing values in some columns only, those are left out.
    """
    unseen: Unseen = field(default_factory=dict)
    incomplete: Bools | None = None
    """Any rows that lack a value which even a model that accepts missing ones needs: an offset."""
    source: tuple[Encoder, Table] | None = None
    """What it was made by and from, if rows with unseen levels are to get the known ones' mean."""

    def __len__(self) -> int:
        return len(self.x) if isinstance(self.x, Table) else int(self.x.shape[0])

    def rows(self, rows: Ints | None = None) -> Any:
        """A fresh copy of some rows or of all, which a model is free to overwrite."""
        return rows_of(self.x, rows)

    @property
    def in_place(self) -> Any:
        """All rows, for a model that only reads them."""
        return self.x.frame if isinstance(self.x, Table) else self.x

    def predictable(self, accepts_missing: bool) -> Bools:
        """The rows that a model can predict."""
        masks = [mask for mask, _ in self.unseen.values()]
        masks += [] if accepts_missing else list(self.missing.values())
        masks += [] if self.incomplete is None else [self.incomplete]
        return ~np.logical_or.reduce(masks) if masks else np.ones(len(self), bool)


class Encoder(ABC):
    """Turns any table that has `columns` into the same model input."""

    columns: tuple[Name, ...]
    terms: tuple[str, ...]
    """The names of the model's inputs."""
    intercept: bool
    averages_unseen: bool = False
    """Whether the workflow has `unseen="typical"`."""

    @abstractmethod
    def encode(self, table: Table) -> Encoded:
        """The model's input for every row."""

    def encode_new(self, table: Table) -> Encoded:
        """`encode`, with what `fill_typical` needs where that applies."""
        encoded = self.encode(table)
        if not (self.averages_unseen and encoded.unseen) or encoded.unseen.keys() - self.levels:
            return encoded
        return replace(encoded, source=(self, table.select(self.columns)))

    @property
    def has_offset(self) -> bool:
        """Whether the input has a column after those of `terms`, which holds the offset."""
        return False

    @property
    def is_sparse(self) -> bool:
        """Whether the input is a SciPy `csr_array`."""
        return False

    def absorbable(self, n_rows: int) -> range:
        """For a fit on so many rows of a sparse input, the dummies that it need not expand."""
        raise NotImplementedError

    @property
    def learns(self) -> bool:
        """Whether it must `learn` from each analysis set."""
        return False

    @property
    def is_fit_specific(self) -> bool:
        """Whether it holds anything of one fit's rows, so that other fits cannot share it."""
        return self.learns

    def learn(self, table: Table) -> Self:
        """This encoder with its means, knots and the like taken from these rows."""
        return self

    def check_comparisons(self, table: Table) -> None:
        """Raise or warn of text that seems misspelt: among a column's levels, or in a term."""
        for name, kind in zip(self.columns, table.kinds(self.columns), strict=True):
            if kind == "text":
                screened_labels(table, name)

    @property
    def columns_of_terms(self) -> list[frozenset[Name]]:
        """For each of `terms`, the columns that it is made from."""
        return [frozenset([name]) for name in self.columns]

    @property
    def categories(self) -> set[Name]:
        """The columns that it codes as categories, whatever their dtype."""
        return set()

    @cached_property
    def levels(self) -> Mapping[Name, Sequence[str]]:
        """For each column in which it finds unseen levels, the known ones."""
        return {}

    @property
    def dummies(self) -> list[Ints]:
        """For each categorical main effect with a reference level, its positions in `terms`."""
        return []


@dataclass(frozen=True, eq=False)
class RawColumns(Encoder):
    """The columns as they are: in a frame of the given library, or else as a matrix."""

    columns: tuple[Name, ...]
    terms: tuple[str, ...]
    backend: Backend | None
    intercept: bool = True
    takes_missing: frozenset[Name] = frozenset()
    """The columns in which the model takes missing values."""
    averages_unseen: bool = field(default=False, kw_only=True)

    @property
    def takes_all_missing(self) -> bool:
        return self.takes_missing.issuperset(self.columns)

    def encode(self, table: Table) -> Encoded:
        if self.backend is None:
            return Encoded(*table.matrix_in_place(self.columns))
        chosen, kinds = table.select(self.columns), table.kinds(self.columns)
        is_numeric = dict(zip(self.columns, (kind == "number" for kind in kinds), strict=True))
        numeric = list(compress(self.columns, is_numeric.values()))
        missing = table.missing_in_numbers(numeric)
        missing |= table.missing_by_column([name for name in self.columns if not is_numeric[name]])
        frame = table.backend.as_plain_numbers(chosen.frame, numeric)
        x = Table(self.backend.adopt(frame), self.backend)
        if not self.takes_all_missing:
            missing = {
                name: mask for name, mask in missing.items() if name not in self.takes_missing
            }
        return Encoded(x, missing)


def rows_of(x: Any, rows: Ints | None) -> Any:
    """A fresh copy of some rows, or of all, of a matrix or a frame; of a table, as a frame."""
    if isinstance(x, np.ndarray):
        return x.copy(order="K") if rows is None else take_rows(x, rows)
    x = Table.of(x) if is_frame(x) else x
    if not isinstance(x, Table):
        return x.copy() if rows is None else x[rows]
    taken = x.frame if rows is None else x.take(rows).frame
    # pandas answers a take of every row in order with the same memory.
    return x.backend.snapshot(taken) if len(taken) == len(x) else taken


def codes_among(known: Sequence[str], labels: Labels, name: Name, unseen: Unseen) -> Ints:
    """Each row's position among the known levels, or -1. Other levels are recorded in `unseen`."""
    codes = labels.recode(known)
    if codes.min(initial=0) < 0 and (rows := (codes < 0) & (labels.codes >= 0)).any():
        unseen[name] = rows, labels[rows].present()
    return codes


def warn_of_unseen(encoded: Encoded) -> None:
    """One warning that names each column's unseen levels, unless they get the known ones' mean."""
    found = [
        f"column {show(name)} has {listing(levels)} in {counted(int(mask.sum()), 'row')}"
        for name, (mask, levels) in encoded.unseen.items()
    ]
    if found and encoded.source is None:
        warn(
            f"Rows with a level that the model has not seen get missing predictions: "
            f"{'; '.join(found)}. Merge such levels into known ones, refit with them, or "
            'give the workflow `unseen="typical"`.'
        )


def kinds_of_time(table: Table, names: Sequence[Name]) -> dict[Name, str | None]:
    """What each column holds, in words, if that is times."""
    found: dict[Name, str | None] = dict.fromkeys(names)
    for name in compress(names, (kind == "time" for kind in table.kinds(names))):
        values = table.select([name]).take(np.flatnonzero(~table.missing(name))[:1]).values(name)
        if any(isinstance(one, timedelta) for one in values):
            found[name] = "durations"
        else:
            has_zone = any(getattr(one, "tzinfo", None) for one in values)
            found[name] = f"dates {'with a' if has_zone else 'with no'} time zone"
    return found


def with_parsed_dates(fitted: Mapping[Name, str | None], table: Table) -> Table:
    """The table with dates in place of ISO text, as JSON has, where the model had dates."""
    for name, kind in fitted.items():
        if kind and kind.startswith("dates") and table.kind(name) == "text":
            with suppress(ValueError):  # other text stays as it is
                labels = table.labels(name)
                dates = map(datetime.fromisoformat, labels.names)
                levels = tuple(one.astimezone(UTC) if one.tzinfo else one for one in dates)
                if len({one.tzinfo for one in levels}) == 1:
                    parsed = table.assign({name: replace(labels, levels=levels)})
                    table = Table.of(parsed, table.argument)
    return table


def with_fitted_times(fitted: Mapping[Name, str | None], table: Table) -> Table:
    """The table with its times as the model had them.

    Times are read as days, so another kind, or a number in their place, would pass unnoticed.
    """
    table = with_parsed_dates(fitted, table)
    for name, kind in kinds_of_time(table, list(fitted)).items():
        # A column with no values has whatever dtype its library guesses.
        if kind != fitted[name] and (found := table.labels(name).present()):
            raise TidyuqError(
                f"Column {show(name)} held {fitted[name] or 'no dates or durations'} when the "
                f"model was fitted, but in `{table.argument}` it holds {kind or show(found[0])}; "
                "convert it to what it was."
            )
    return table
