"""`Table`: a user's frame, read as checked arrays and extended with results."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, Self, cast

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.checks import listing, show, suggest
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames.backend import (
    AnyFrame,
    Backend,
    Kind,
    Name,
    NewData,
    backend_named,
    is_frame,
    is_grouped,
    library_of,
)
from tidyuq._frames.labels import Labels
from tidyuq._frames.on_records import Records, RecordsBackend

_NAME_TYPES = (str, int, float, tuple, np.generic)
_NUMERIC_KINDS = frozenset({"number", "boolean"})


def as_names(names: Any) -> list[Name]:
    """None, one column name or several, as a list."""
    if names is None:
        return []
    # A frame or series is iterable too, but is a mistake here. Kept whole, it gets a clear error.
    several = isinstance(names, Iterable) and not isinstance(names, str) and not is_frame(names)
    return list(names) if several and not library_of(names, "Series") else [names]


@dataclass(frozen=True, eq=False)
class Table:
    """A pandas or polars frame behind one interface. No method changes it."""

    frame: AnyFrame
    backend: Backend
    argument: str = "data"
    _label_cache: dict[Name, Labels] | None = field(default=None, init=False)
    """Columns already read as categories. None in a stored table, so that it stays small."""

    @classmethod
    def of(
        cls,
        data: AnyFrame,
        argument: str = "data",
        *,
        keep: bool = False,
        allow_empty: bool = False,
    ) -> Self:
        """Check a user's frame. With `keep`, copy it, so that it can be stored after the call."""
        library = library_of(data, "DataFrame", "LazyFrame")
        if library is None:
            raise TidyuqError(
                f"`{argument}` must be a pandas or polars data frame, not {show(data)}. "
                + _frame_remedy(data)
            )
        backend = backend_named(library)
        frame = data.collect() if library_of(data, "LazyFrame") else data
        table = cls(backend.snapshot(frame) if keep else frame, backend, argument)
        if len(table._positions) < len(table.names):
            repeated = [name for name, count in Counter(table.names).items() if count > 1]
            raise TidyuqError(
                f"`{argument}` has more than one column named {listing(repeated)}. "
                "Give each column its own name."
            )
        if not len(table) and not allow_empty:
            raise TidyuqError(f"`{argument}` has no rows. Check any filter that made it.")
        return table if keep else table._with_cache({})

    @classmethod
    def of_new(cls, data: NewData, results: Backend | None = None) -> Self:
        """Rows to predict. For a list of dicts, results are frames of this library, or pandas."""
        if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
            if not data:
                raise TidyuqError("`new_data` is an empty list. Give it a dict for each row.")
            backend = cast(Backend, RecordsBackend(results or backend_named("pandas")))
            return cls(Records.of(data), backend, "new_data")._with_cache({})
        if isinstance(data, Mapping):
            raise TidyuqError(
                "`new_data` must be a data frame or a list of dicts, not one dict. For one row, "
                "put it in a list; for a dict of columns, make a frame of it."
            )
        return cls.of(data, "new_data", allow_empty=True)

    @classmethod
    def of_result(cls, value: object) -> Self | None:
        """A frame or named series that a user's function returned; None for anything else."""
        library = library_of(value, "DataFrame", "Series")
        frame = None if library is None else backend_named(library).as_tidy(value)
        return None if frame is None else cls.of(frame, "the result", allow_empty=True)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    @cached_property
    def names(self) -> list[Name]:
        """The column names, in order."""
        return self.backend.names(self.frame)

    @cached_property
    def _positions(self) -> dict[Name, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def _kinds(self) -> dict[Name, Kind | None]:
        """Each column's kind. Where only the values can tell, None until `kind` is asked for it."""
        return dict(zip(self.names, map(self.backend.kind_of, self.frame.dtypes), strict=True))

    @cached_property
    def _row_taker(self) -> Callable[[Ints], AnyFrame]:
        return self.backend.row_taker(self.frame)

    def require(self, name: Any, argument: str | None = None) -> Name:
        """`name`, if there is such a column."""
        if not isinstance(name, _NAME_TYPES):
            subject = f"`{argument}`" if argument else "A column"
            raise TidyuqError(f"{subject} must be given by its column name, not as {show(name)}.")
        if name not in self._positions:
            role = f" (for `{argument}`)" if argument else ""
            remedy = _column_remedy(name, self.frame, self.names)
            raise TidyuqError(f"`{self.argument}` has no column {show(name)}{role}. {remedy}")
        return name

    def kind(self, name: Name) -> Kind:
        """What a column holds."""
        kind = self._kinds[self.require(name)]
        if kind is None:
            kind = self._kinds[name] = self.backend.kind_of_values(self.series(name))
        return kind

    def kinds(self, names: Sequence[Name]) -> list[Kind]:
        """What each of many columns holds."""
        known = self._kinds
        return [known.get(name) or self.kind(name) for name in names]

    def series(self, name: Name, rows: Ints | None = None) -> Any:
        """A column, or some rows of it, in its own dtype: for placing in a result."""
        series = self.backend.get(self.frame, self.require(name))
        return series if rows is None else self.backend.take(series, rows)

    def values(self, name: Name) -> list[Any]:
        """A short column as Python values, with None for missing ones."""
        values = self.series(name).to_list()
        if all(isinstance(value, str) for value in values):
            return list(values)
        pairs = zip(values, self.missing(name), strict=True)
        return [None if absent else one for one, absent in pairs]

    def labels(self, name: Name) -> Labels:
        """A column as categories."""
        cache = {} if self._label_cache is None else self._label_cache
        try:
            if self.require(name) not in cache:
                cache[name] = self.backend.labels(self.series(name))
                cache[name].codes.flags.writeable = False
            return cache[name]
        except TypeError as error:
            raise TidyuqError(
                f"Column {show(name)} cannot be read as categories ({error}). Make it text."
            ) from error

    def lists(self, name: Name) -> Labels:
        """A column of lists as categories, whose levels are tuples."""
        lists = self.backend.lists(self.series(name))
        if lists is None:
            raise TidyuqError(
                f"Column {show(name)} must hold lists, but holds {show(self.values(name)[0])}. "
                "A CSV file turns lists into text; Parquet keeps them."
            )
        return lists

    def missing(self, name: Name) -> Bools:
        """Where a column is null or NaN."""
        return self.backend.missing(self.series(name))

    def missing_by_column(self, names: Sequence[Name]) -> dict[Name, Bools]:
        """A mask of the missing values, for each of these columns that has any."""
        distinct = list(dict.fromkeys(map(self.require, names)))
        return {
            name: self.missing(name)
            for name in self.backend.columns_with_missing(self.frame, distinct)
        }

    def numbers(self, name: Name, *, allow_infinite: bool = False) -> Floats:
        """A column as floats, with NaN for missing values."""
        return self.matrix([self.require(name)], allow_infinite=allow_infinite)[:, 0]

    def matrix(self, names: Sequence[Name], *, allow_infinite: bool = False) -> Floats:
        """Columns as a new matrix of floats. Dates count days from 1970, as in R."""
        values = _as_floats(self, names, copy=True)
        if not allow_infinite:
            _find_missing(values, names)
        return values

    def matrix_in_place(self, names: Sequence[Name]) -> tuple[Floats, dict[Name, Bools]]:
        """`matrix` and `missing_by_column`, with no copy where the frame's own memory will do.

        The array is read-only. Do not store it, since the user may later edit the frame.
        """
        values = _as_floats(self, names, copy=False).view()
        values.flags.writeable = False
        return values, _find_missing(values, names)

    def missing_in_numbers(self, names: Sequence[Name]) -> dict[Name, Bools]:
        """`missing_by_column`, with the checks of `matrix` but in bounded memory."""
        found = (
            _find_missing(values, names[piece]) for piece, values in _column_blocks(self, names)
        )
        return {name: mask for masks in found for name, mask in masks.items()}

    def numbers_in_place(self, name: Name) -> tuple[Floats, Bools]:
        """One column as `matrix_in_place` gives it, and where it is missing."""
        values, missing = self.matrix_in_place([self.require(name)])
        return values[:, 0], missing[name] if missing else np.zeros(len(self), bool)

    def fingerprints(self, names: Sequence[Name]) -> Ints:
        """A hash of each row's values in these columns, the same for any library and dtype.

        It is the sum of the cells' bits, times a random odd number for each column.
        """
        keys, kinds = np.random.PCG64(0).random_raw(len(names)) | np.uint64(1), self.kinds(names)
        numeric = [at for at, kind in enumerate(kinds) if kind in ("number", "boolean", "time")]
        hashes = np.zeros(len(self), np.uint64)
        for piece, values in _column_blocks(self, [names[at] for at in numeric]):
            _add_hashes(hashes, values, keys[numeric][piece])
        for name, kind, key in zip(names, kinds, keys, strict=True):
            if kind in ("text", "category"):
                labels = self.labels(name)
                checksums = [zlib.crc32(text.encode()) for text in [*labels.names, ""]]
                hashes += (np.array(checksums, np.uint64) * key)[labels.codes]
        return hashes

    def take(self, rows: Ints) -> Table:
        """Rows by position, with their pandas index; if any repeats, row numbers are new."""
        return Table(self._row_taker(rows), self.backend, self.argument)

    def select(self, names: Sequence[Name]) -> Table:
        """Columns by name."""
        frame = self.backend.select(self.frame, [self.require(name) for name in names])
        return Table(frame, self.backend, self.argument)._with_cache(self._label_cache)

    def assign(self, columns: Mapping[Any, Any]) -> AnyFrame:
        """The frame with columns added or replaced."""
        return self.backend.assign(self.frame, columns)

    def take_over(self, columns: Mapping[Any, Any]) -> AnyFrame:
        """As `assign`, but the frame keeps the arrays themselves, unless they are read-only."""
        own = {name: one.copy() if _is_read_only(one) else one for name, one in columns.items()}
        return self.backend.assign(self.frame, own, copy=False)

    def beside(self, columns: Mapping[Any, Any]) -> AnyFrame:
        """Only these columns, with this frame's pandas index."""
        return self.select([]).assign(columns)

    def in_blocks(self, frames: Sequence[AnyFrame]) -> AnyFrame:
        """Several results for these rows, one below the other, each with the pandas index."""
        return frames[0] if len(frames) == 1 else self.backend.stack(frames, keep_index=True)

    def _with_cache(self, cache: dict[Name, Labels] | None) -> Self:
        object.__setattr__(self, "_label_cache", cache)
        return self


def _is_read_only(values: Any) -> bool:
    return isinstance(values, np.ndarray) and not values.flags.writeable


def _as_floats(table: Table, names: Sequence[Name], *, copy: bool) -> Floats:
    """A column-major matrix. Without `copy`, it may share the frame's memory."""
    kinds = table.kinds(names)
    if names and _NUMERIC_KINDS.issuperset(kinds):
        return np.asfortranarray(table.backend.floats(table.frame, names, copy=copy))
    values = np.empty((len(table), len(names)), order="F")
    plain = [one in _NUMERIC_KINDS for one in kinds]
    if any(plain):
        values[:, plain] = _as_floats(table, list(compress(names, plain)), copy=False)
    for at in np.flatnonzero(np.logical_not(plain)).tolist():
        values[:, at] = _converted_to_floats(table, names[at])
    return values


def _column_blocks(table: Table, names: Sequence[Name]) -> Iterator[tuple[slice, Floats]]:
    """The columns as floats, a few at a time to bound memory. They must not be written to."""
    for piece in blocks(len(names), len(table)):
        yield piece, _as_floats(table, names[piece], copy=False)


def _find_missing(values: Floats, names: Sequence[Name]) -> dict[Name, Bools]:
    """A mask of the NaNs, for each column that has any. Infinite values are refused."""
    missing = {}
    for at in np.flatnonzero(~np.isfinite(values).all(axis=0)).tolist():
        column = values[:, at]
        if np.isinf(column).any():
            row = np.isinf(column).argmax()
            raise TidyuqError(
                f"Column {show(names[at])} holds {column[row]} (row {row}). "
                "Replace infinite values with finite or missing ones."
            )
        missing[names[at]] = np.isnan(column)
    return missing


def _converted_to_floats(table: Table, name: Name) -> Floats:
    """Times as days, and text or categories as the numbers that they spell."""
    if table.kind(name) == "time":
        return table.backend.days(table.series(name))
    labels = table.labels(name)
    numbers = np.full(len(labels.levels) + 1, np.nan)
    for at in np.flatnonzero(labels.counts()):
        try:
            numbers[at] = float(labels.levels[at])
        except TypeError, ValueError:
            raise TidyuqError(
                f"Column {show(name)} must hold numbers, but holds {show(labels.levels[at])}. "
                "Convert it to numbers; for a file with decimal commas or words for missing "
                "values, tell the reader so."
            ) from None
    return np.take(numbers, labels.codes)


def _frame_remedy(value: Any) -> str:
    """How to get a frame from `value`. An object can give its own advice in `_instead_of_frame`."""
    if hasattr(type(value), "_instead_of_frame"):
        return str(value._instead_of_frame())
    if is_grouped(value):
        return "Pass the frame ungrouped, and name the groups with `by=`."
    if library_of(value, "Series") or isinstance(value, np.ndarray):
        return "Pass the whole frame, and give its columns by name."
    if isinstance(value, Mapping):
        return "Make one with `pd.DataFrame(...)` or `pl.DataFrame(...)`."
    return "Check the order of the arguments: the table comes first."


def _column_remedy(name: Name, frame: AnyFrame, names: Sequence[Name]) -> str:
    """Advice for a column that is absent: where it may be, or how to make it."""
    if name in getattr(getattr(frame, "index", None), "names", ()):
        return "It is the index: call `reset_index()`."
    for stem in ("pred", "score"):
        if str(name).startswith(f".{stem}"):
            alike = [one for one in names if str(one).lower().lstrip("._").startswith(stem)]
            if alike:
                return suggest(name, alike)
            return "Add the model's predictions first, as `fit.augment(new_data)` does."
    return suggest(name, names)


def _add_hashes(hashes: Ints, values: Floats, keys: Ints) -> None:
    """Add to each row's hash. Single precision makes it the same for any dtype."""
    for rows in blocks(len(values), len(keys), CACHE_CELLS):
        with np.errstate(over="ignore"):
            cells = values[rows].astype(np.float32)
        cells += 0  # -0.0 becomes 0.0
        cells[np.isnan(cells)] = np.nan  # which has many bit patterns
        hashes[rows] += (cells.view(np.uint32) * keys).sum(axis=1)
