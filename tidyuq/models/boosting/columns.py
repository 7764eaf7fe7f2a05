"""Raw columns as a booster takes them: numbers, and categories coded as they were in training."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._frames import AnyFrame, Labels, Name, Table, backend_named, is_frame
from tidyuq.formula.encoding import (
    Encoded,
    RawColumns,
    Unseen,
    codes_among,
    kinds_of_time,
    with_fitted_times,
)


@dataclass(frozen=True, eq=False)
class BoosterColumns(RawColumns):
    """A matrix with each category's code, which is quick to predict; with a `backend`, a frame."""

    names: tuple[str, ...] = ()
    """The columns as the library spells them."""
    known: Mapping[Name, Labels] = field(default_factory=dict)
    """For each category, its levels in training. These have no rows."""
    units: Mapping[Name, str | None] = field(default_factory=dict)
    """For other columns, their kind of time, if they are one."""
    predicts_unseen: bool = False
    """Whether a level that is not among those `known` is left to the library."""

    @classmethod
    def of(
        cls,
        table: Table,
        columns: Sequence[Name],
        names: Sequence[str],
        also: Collection[Name] = (),
    ) -> Self:
        """Text and categorical columns are categories, and so are those in `also`."""
        levels = {
            name: known_levels(table.labels(name))
            for name, kind in zip(columns, table.kinds(columns), strict=True)
            if kind in ("text", "category") or name in also
        }
        units = kinds_of_time(table, [name for name in columns if name not in levels])
        return cls.named(columns, names=tuple(names), known=levels, units=units)

    @classmethod
    def named(cls, columns: Sequence[Name], **fields: Any) -> Self:
        terms = tuple(map(str, columns))
        fields = {"names": terms, "backend": None} | fields
        return cls(tuple(columns), terms, takes_missing=frozenset(columns), **fields)

    @property
    def categories(self) -> set[Name]:
        return set(self.known)

    @property
    def levels(self) -> dict[Name, Sequence[str]]:
        return {name: labels.names for name, labels in self.known.items()}

    def in_frames(self) -> Self:
        return replace(self, backend=backend_named("pandas"))

    def encode(self, table: Table) -> Encoded:
        table = with_fitted_times(self.units, table)
        x = np.empty((len(table), len(self.columns)), order="F")
        unseen: Unseen = {}
        x[:, list(self._numbers)] = table.matrix_in_place(list(self._numbers.values()))[0]
        for at, name in enumerate(self.columns):
            if name in self.known:
                codes = codes_among(self.known[name].names, table.labels(name), name, unseen)
                x[:, at] = np.where(codes < 0, np.nan, codes)
        made = x if self.backend is None else Table(self.frame(x), self.backend)
        return Encoded(made, {}, {} if self.predicts_unseen else unseen)

    def frame(self, x: Floats) -> AnyFrame:
        """A matrix of these columns as a pandas frame, from which a library learns the levels."""
        columns: dict[str, Any] = dict(zip(self.names, x.T, strict=True))
        for name, column in zip(self.names, self.columns, strict=True):
            if column in self.known:
                codes = np.nan_to_num(columns[name], nan=-1).astype(np.intp)
                columns[name] = self.known[column].with_codes(codes)
        return backend_named("pandas").build(columns)

    def is_matrix(self, x: Any) -> bool:
        """Whether `x` is a matrix of these columns, of which `frame` can make a frame."""
        return bool(self.columns) and isinstance(x, np.ndarray)

    @cached_property
    def _numbers(self) -> dict[int, Name]:
        return {at: name for at, name in enumerate(self.columns) if name not in self.known}


def known_levels(labels: Labels) -> Labels:
    """The levels alone, as text unless all are integers, since XGBoost takes no other kind."""
    are_integers = all(type(level) is int for level in labels.levels)
    # It also needs one level at least, even in a column that has only missing values.
    levels = (labels.levels if are_integers else tuple(labels.names)) or ("",)
    return replace(levels_of(levels), ordered=labels.ordered)


def levels_of(values: Sequence[Any]) -> Labels:
    """A category with these levels, and no rows."""
    return Labels(np.empty(0, np.intp), tuple(values), declared=True)


def readable(x: Any) -> Any:
    """An input as the libraries take it. A categorical column of polars can abort the process."""
    if hasattr(x, "tocsr"):
        from scipy.sparse import csr_matrix

        return csr_matrix(x)
    return backend_named("pandas").adopt(x) if is_frame(x) else x


def text_levels(x: Any) -> dict[Name, Labels]:
    """The levels of any columns of text that a pipeline's steps have passed on."""
    if not is_frame(x):
        return {}
    table = Table.of(x)
    return {
        name: known_levels(table.labels(name)) for name in table.names if table.kind(name) == "text"
    }


def with_levels(x: Any, levels: Mapping[Name, Labels]) -> Any:
    """With these columns as categories, in which any other level is missing."""
    if not levels:
        return x
    table = Table.of(readable(x))
    return table.assign(
        {name: one.with_codes(table.labels(name).recode(one.names)) for name, one in levels.items()}
    )


def with_categories(x: Any) -> Any:
    """`readable`, with any text that a pipeline's steps have passed on as categories."""
    if not is_frame(x := readable(x)):
        return x
    table = Table.of(x)
    texts = [name for name in table.names if table.kind(name) == "text"]
    numbers = [name for name in table.names if table.kind(name) == "number"]
    frame = table.backend.as_plain_numbers(table.frame, numbers)
    return table.backend.assign(
        frame, {one: replace(table.labels(one), declared=True) for one in texts}
    )
