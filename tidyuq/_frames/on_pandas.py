"""The `Backend` for pandas."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames.backend import AnyFrame, Kind, Name
from tidyuq._frames.labels import Labels, label_text

_FEW_COLUMNS = 16
_KIND_OF_DTYPE: dict[str, Kind] = {
    "b": "boolean",
    "i": "number",
    "u": "number",
    "f": "number",
    "M": "time",
    "m": "time",
    "U": "text",
}
_KIND_OF_OBJECTS: dict[str, Kind] = {
    "boolean": "boolean",
    "integer": "number",
    "floating": "number",
    "decimal": "number",
    "mixed-integer-float": "number",
    "empty": "number",
    "date": "time",
    "datetime": "time",
    "string": "text",
    "mixed": "text",
    "mixed-integer": "text",
}


class PandasBackend:
    """See `Backend`."""

    name = "pandas"
    group_by_types: tuple[type, ...] = (DataFrameGroupBy, SeriesGroupBy)

    def snapshot(self, frame: AnyFrame) -> AnyFrame:
        return frame.copy(deep=True)

    def get(self, frame: AnyFrame, name: Name) -> Any:
        return frame[name]

    def names(self, frame: AnyFrame) -> list[Name]:
        return list(frame.columns.tolist())

    def kind_of(self, dtype: Any) -> Kind | None:
        return _KIND_OF_DTYPE.get(dtype.kind)

    def kind_of_values(self, series: Any) -> Kind:
        if isinstance(series.dtype, pd.CategoricalDtype) or _is_arrow_dictionary(series.dtype):
            return "category"
        return _KIND_OF_OBJECTS.get(pd.api.types.infer_dtype(series, skipna=True), "other")

    def floats(self, frame: AnyFrame, names: Sequence[Name], *, copy: bool = True) -> Floats:
        chosen = frame[names[0]] if len(names) == 1 else self.select(frame, names)
        try:
            values = chosen.to_numpy(dtype=float, copy=copy)
        except TypeError, ValueError:  # pd.NA cannot be converted to a float
            values = chosen.astype(object).where(chosen.notna(), np.nan).to_numpy(float, copy=True)
        return np.reshape(values, (len(frame), len(names)))

    def days(self, series: Any) -> Floats:
        if series.dtype.kind != "m":
            series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC")
        return np.asarray((series / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan))

    def labels(self, series: Any) -> Labels:
        if isinstance(series.dtype, pd.CategoricalDtype):
            levels = tuple(series.cat.categories.tolist())
            codes = series.array.codes.astype(np.intp)
            return Labels(codes, levels, declared=True, ordered=bool(series.cat.ordered))
        if _is_arrow_dictionary(series.dtype):
            # An unordered Arrow dictionary declares no order of levels, so its values are sorted.
            decoded = series.array.__arrow_array__().to_pandas()
            return self.labels(decoded if decoded.cat.ordered else decoded.astype(object))
        if series.dtype.kind == "f":  # Arrow floats can hold NaN beside null
            series = series.astype(float)
        codes, uniques = pd.factorize(series, sort=True)
        is_mixed = uniques.inferred_type.startswith("mixed")
        if is_mixed and any(isinstance(one, str) for one in uniques):
            # `read_csv` infers types chunk by chunk, so one level can occur as both 1 and "1".
            return self.labels(pd.Series([*map(label_text, uniques), None]).take(codes))
        return Labels(codes, tuple(uniques.tolist()))

    def lists(self, series: Any) -> Labels | None:
        cells = series.astype(object)
        if not set(map(type, cells.dropna())) <= {tuple, list, set, frozenset, np.ndarray}:
            return None
        codes, uniques = pd.factorize(cells.map(tuple, na_action="ignore").to_numpy())
        return Labels(codes, tuple(uniques))

    def as_plain_numbers(self, frame: AnyFrame, names: Sequence[Name]) -> AnyFrame:
        dtypes = dict(zip(self.names(frame), frame.dtypes, strict=True))
        boxed = [name for name in names if dtypes[name].kind == "O"]
        return self.assign(frame, {name: self.floats(frame, [name])[:, 0] for name in boxed})

    def missing(self, series: Any) -> Bools:
        if _is_extension_float(series.dtype):
            return np.asarray(np.isnan(series.to_numpy(float, na_value=np.nan)))
        return np.array(pd.isna(series.array))

    def columns_with_missing(self, frame: AnyFrame, names: Sequence[Name]) -> list[Name]:
        chosen = self.select(frame, names)
        found = zip(names, chosen.isna().to_numpy().any(axis=0), chosen.dtypes, strict=True)
        return [
            name
            for name, has_null, dtype in found
            # Arrow and nullable floats can hold NaN beside null.
            if has_null or (_is_extension_float(dtype) and self.missing(frame[name]).any())
        ]

    def take(self, series: Any, rows: Ints) -> Any:
        return pd.Series(series.array.take(rows), dtype=series.dtype, copy=False)

    def row_taker(self, frame: AnyFrame) -> Callable[[Ints], AnyFrame]:
        return _RowTaker(frame)

    def select(self, frame: AnyFrame, names: Sequence[Name]) -> AnyFrame:
        return frame.iloc[:, list(map(frame.columns.get_loc, names))]

    def build(self, columns: Mapping[Any, Any]) -> AnyFrame:
        return pd.DataFrame({name: _array(values) for name, values in columns.items()})

    def assign(self, frame: AnyFrame, columns: Mapping[Any, Any], *, copy: bool = True) -> AnyFrame:
        result = frame.assign()  # a copy, which is lazy under copy-on-write
        new: dict[Name, Any] = {}
        for name, values in columns.items():
            array = _array(values)
            if name in frame.columns:
                dtype = getattr(array, "dtype", None)
                result[name] = array if copy else pd.Series(array, frame.index, dtype, copy=False)
            else:
                new[name] = array
        if not new:
            return result
        # pandas warns of a fragmented frame if many columns are inserted singly, or not copied.
        added = pd.DataFrame(new, index=frame.index, copy=copy or len(new) > _FEW_COLUMNS)
        result = pd.concat([result, added], axis=1) if len(frame.columns) else added
        result.attrs = frame.attrs
        return result

    def stack(self, frames: Sequence[AnyFrame], *, keep_index: bool = False) -> AnyFrame:
        return pd.concat(frames, ignore_index=not keep_index)

    def adopt(self, frame: AnyFrame) -> AnyFrame:
        if isinstance(frame, pd.DataFrame):
            return frame
        import polars as pl

        # For thousands of columns, one NumPy array is many times quicker than going through Arrow.
        if set(frame.dtypes) == {pl.Float64()}:
            return pd.DataFrame(frame.to_numpy(writable=True), columns=frame.columns, copy=False)
        return frame.to_pandas()

    def as_tidy(self, value: Any) -> AnyFrame | None:
        if isinstance(value, pd.Series):
            return self.build({"term": [str(term) for term in value.index], "estimate": value})
        if any(name is not None and name not in value.columns for name in value.index.names):
            return value.reset_index()
        if "term" not in value.columns and value.index.inferred_type == "string":
            return value.reset_index(names="term")
        return value

    def named_numbers(self, series: Any) -> tuple[list[str], Floats] | None:
        if not isinstance(series.dtype, np.dtype) or series.dtype.kind not in "biuf":
            return None
        labels = list(map(str, series.index.tolist()))
        is_named = len(set(labels)) == len(labels)
        return (labels, np.array(series.to_numpy(), float)) if is_named else None

    def read_csv(self, path: Path, categories: Mapping[str, Any], dates: Sequence[str]) -> AnyFrame:
        dtypes = {
            name: pd.CategoricalDtype(declared["levels"], declared["ordered"])
            for name, declared in categories.items()
        }
        return pd.read_csv(path, dtype=dtypes, parse_dates=list(dates), keep_default_na=False)


class _RowTaker:
    """Takes rows by position. It dominates the time of a simple statistic."""

    def __init__(self, frame: AnyFrame) -> None:
        self.frame = frame
        # Rows of a frame that is one array are taken in half the time.
        self.matrix = frame.to_numpy().T if _is_plain_matrix(frame) else None
        self.has_row_numbers = frame.index.name is None and frame.index.dtype.kind in "iu"

    def __call__(self, rows: Ints) -> AnyFrame:
        frame, index = self.frame, None
        if self.has_row_numbers and _has_repeats(rows, len(frame)):
            index = pd.RangeIndex.from_range(
                range(self._unused_label, self._unused_label + len(rows))
            )
        if self.matrix is not None:
            index = frame.index.take(rows) if index is None else index
            values = self.matrix.take(rows, axis=1).T
            return pd.DataFrame(values, index, frame.columns.view(), copy=False)
        part = frame.take(rows)
        if index is not None:
            part.index = index
        if part.columns is frame.columns:  # pandas 2 shares the axis, and so any change of its name
            part.columns = frame.columns.view()
        return part

    @cached_property
    def _unused_label(self) -> int:
        """The first of a run of labels that the frame lacks, so that a lookup by them fails."""
        largest = self.frame.index.max()
        # Hashes can fill the integers to the top, but are too sparse to meet a run elsewhere.
        return -(2**62) if pd.isna(largest) or largest > 2**62 else int(largest) + 1

    def __reduce__(self) -> tuple[Any, ...]:
        return _RowTaker, (self.frame,)  # `matrix` is a view, which pickle would store again


def _has_repeats(rows: Ints, n_rows: int) -> bool:
    # A bootstrap nearly always repeats a row this early, as birthdays repeat in a small class.
    for part in (rows[: 3 * math.isqrt(n_rows)], rows):
        if np.count_nonzero(part[1:] <= part[:-1]):
            is_taken = np.zeros(n_rows, bool)
            is_taken[part] = True
            if np.count_nonzero(is_taken) < len(part):
                return True
    return False


def _is_plain_matrix(frame: AnyFrame) -> bool:
    """Whether a frame is just its labels and one column-major NumPy array of numbers."""
    if type(frame) is not pd.DataFrame or frame.attrs or not frame.flags.allows_duplicate_labels:
        return False
    dtypes = set(frame.dtypes)
    if len(dtypes) != 1 or not all(
        isinstance(one, np.dtype) and one.kind in "biuf" for one in dtypes
    ):
        return False
    # If the columns are stored apart, each `to_numpy` copies them. One row shows that cheaply.
    row = frame.iloc[:1]
    is_one_array = np.may_share_memory(row.to_numpy(), row.to_numpy())
    return bool(is_one_array and frame.to_numpy().flags.f_contiguous)


def _is_extension_float(dtype: Any) -> bool:
    return not isinstance(dtype, np.dtype) and dtype.kind == "f"


def _is_arrow_dictionary(dtype: Any) -> bool:
    if not isinstance(dtype, pd.ArrowDtype):
        return False
    import pyarrow

    return isinstance(dtype.pyarrow_dtype, pyarrow.DictionaryType)


def _array(values: Any) -> Any:
    """Values without an index, so that pandas places them by position."""
    if isinstance(values, pd.Series):
        return values.array
    if not isinstance(values, Labels):
        return values
    if values.declared:
        return pd.Categorical.from_codes(values.codes, values.levels, ordered=values.ordered)
    has_missing = bool((values.codes < 0).any())
    levels = pd.Series(values.levels, dtype=None if values.levels else str)
    if has_missing and levels.dtype.kind in "bi":
        masked = pd.arrays.BooleanArray if levels.dtype.kind == "b" else pd.arrays.IntegerArray
        return masked(levels.to_numpy().take(values.codes), values.codes < 0)
    return levels.array.take(values.codes, allow_fill=has_missing)
