"""The operations that each frame library must supply, and how a value's library is found."""

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from tidyuq._core.checks import check_choice
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames.labels import Labels


class Frame(Protocol):
    """A pandas or polars data frame, as a user passes it."""

    @property
    def columns(self) -> Any: ...

    @property
    def dtypes(self) -> Any: ...

    def head(self) -> Any: ...


type AnyFrame = Any
"""A frame that tidyuq holds or returns. Its library is the input's, which a split table hides."""

type NewData = Frame | Sequence[Mapping[Any, Any]]
"""Rows to predict: a frame, or a dict for each row."""

type Name = Hashable
type Names = Name | Sequence[Name]
type Kind = Literal["number", "boolean", "category", "text", "time", "other"]

SECONDS_PER_DAY = 86_400
_LIBRARIES = ("pandas", "polars")


class Backend(Protocol):
    """One frame library. `columns` hold arrays, lists, `Labels` or the library's own series."""

    name: str
    group_by_types: tuple[type, ...]
    """The classes of what grouping a frame returns."""

    def snapshot(self, frame: AnyFrame) -> AnyFrame:
        """A copy that later edits of `frame` do not reach."""

    def get(self, frame: AnyFrame, name: Name) -> Any:
        """One column, as a series."""

    def names(self, frame: AnyFrame) -> list[Name]:
        """The column names, in order."""

    def kind_of(self, dtype: Any) -> Kind | None:
        """What a column of this dtype holds; None if only its values can tell."""

    def kind_of_values(self, series: Any) -> Kind:
        """What a column holds, where its dtype does not tell."""

    def floats(self, frame: AnyFrame, names: Sequence[Name], *, copy: bool = True) -> Floats:
        """Columns of numbers or booleans as a matrix, with NaN for missing values."""

    def days(self, series: Any) -> Floats:
        """Dates, times or durations as days."""

    def labels(self, series: Any) -> Labels:
        """A column as categories."""

    def lists(self, series: Any) -> Labels | None:
        """A column of lists as categories whose levels are tuples; None for any other column."""

    def as_plain_numbers(self, frame: AnyFrame, names: Sequence[Name]) -> AnyFrame:
        """A copy with floats for whichever of these numeric columns hold Decimals or objects."""

    def missing(self, series: Any) -> Bools:
        """Where a column is null or NaN."""

    def columns_with_missing(self, frame: AnyFrame, names: Sequence[Name]) -> list[Name]:
        """Which of these columns have missing values."""

    def take(self, series: Any, rows: Ints) -> Any:
        """Values of a series, by position."""

    def row_taker(self, frame: AnyFrame) -> Callable[[Ints], AnyFrame]:
        """A function that takes rows of `frame` by position. It holds no copy of the data."""

    def select(self, frame: AnyFrame, names: Sequence[Name]) -> AnyFrame:
        """Columns, by exact name."""

    def build(self, columns: Mapping[Any, Any]) -> AnyFrame:
        """A new frame. NaN becomes the library's missing value."""

    def assign(self, frame: AnyFrame, columns: Mapping[Any, Any], *, copy: bool = True) -> AnyFrame:
        """A copy with columns added or replaced. Without `copy`, it may keep the given arrays."""

    def stack(self, frames: Sequence[AnyFrame], *, keep_index: bool = False) -> AnyFrame:
        """Frames one below the other, with columns matched by name."""

    def adopt(self, frame: AnyFrame) -> AnyFrame:
        """A frame of either library as one of this library."""

    def as_tidy(self, value: Any) -> AnyFrame | None:
        """A named series as `term` and `estimate`; a frame with its index as a column."""

    def named_numbers(self, series: Any) -> tuple[list[str], Floats] | None:
        """A series' index as text, and its values; None unless numeric, with a unique index."""

    def read_csv(self, path: Path, categories: Mapping[str, Any], dates: Sequence[str]) -> AnyFrame:
        """One of the data sets that come with the package, in which no value is missing."""


def backend_named(name: str) -> Backend:
    """The backend of a library. Each library is imported on first use."""
    if check_choice(name, "backend", _LIBRARIES) == "pandas":
        from tidyuq._frames.on_pandas import PandasBackend

        return PandasBackend()
    from tidyuq._frames.on_polars import PolarsBackend

    return PolarsBackend()


def library_of(value: object, *classes: str) -> str | None:
    """The library whose class, such as `DataFrame`, `value` is an instance of. Imports neither."""
    for library in _LIBRARIES:
        module = sys.modules.get(library)
        if any(isinstance(value, getattr(module, name, ())) for name in classes):
            return library
    return None


def named_numbers(value: object) -> tuple[list[str], Floats] | None:
    """See `Backend.named_numbers`; None for anything but a series."""
    library = library_of(value, "Series")
    return None if library is None else backend_named(library).named_numbers(value)


def is_grouped(value: object) -> bool:
    """Whether `value` is a pandas or polars group-by object."""
    imported = (backend_named(library) for library in _LIBRARIES if sys.modules.get(library))
    return any(isinstance(value, backend.group_by_types) for backend in imported)


def is_frame(value: object) -> bool:
    """Whether `value` is a pandas or polars frame."""
    return library_of(value, "DataFrame", "LazyFrame") is not None
