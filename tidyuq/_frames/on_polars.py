"""The `Backend` for polars."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from polars.dataframe.group_by import DynamicGroupBy, GroupBy, RollingGroupBy
from polars.lazyframe.group_by import LazyGroupBy

from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames.backend import SECONDS_PER_DAY, AnyFrame, Kind, Name
from tidyuq._frames.labels import Labels


class PolarsBackend:
    """See `Backend`. Series are handled without their names: polars reads `^a$` as a pattern."""

    name = "polars"
    group_by_types: tuple[type, ...] = (GroupBy, DynamicGroupBy, RollingGroupBy, LazyGroupBy)

    def snapshot(self, frame: AnyFrame) -> AnyFrame:
        # A polars column can share its memory with the NumPy array that it was made from.
        return frame[np.arange(len(frame))]

    def get(self, frame: AnyFrame, name: Name) -> Any:
        return frame.get_column(name).alias("")

    def names(self, frame: AnyFrame) -> list[Name]:
        return list(frame.columns)

    def kind_of(self, dtype: Any) -> Kind:
        return _kind(dtype.base_type())

    def kind_of_values(self, series: Any) -> Kind:
        return self.kind_of(series.dtype)

    def floats(self, frame: AnyFrame, names: Sequence[Name], *, copy: bool = True) -> Floats:
        chosen = self.select(frame, list(dict.fromkeys(names)))
        # These dtypes convert all at once, which is many times quicker for a wide frame.
        is_plain = set(map(type, chosen.dtypes)) <= {pl.Float64, pl.Int64, pl.Int32}
        if is_plain and chosen.width == len(names):
            return np.asarray(chosen.to_numpy(order="fortran", writable=copy), float)
        values = np.empty((len(frame), len(names)), order="F")
        for at, name in enumerate(names):
            values[:, at] = self.get(frame, name).cast(pl.Float64).to_numpy()
        return values

    def days(self, series: Any) -> Floats:
        if series.dtype == pl.Duration:
            ticks = series.dt.total_microseconds()
        else:
            ticks = series.dt.epoch("us")
        return np.asarray(ticks.cast(pl.Float64).to_numpy() / (SECONDS_PER_DAY * 1e6))

    def labels(self, series: Any) -> Labels:
        if isinstance(series.dtype, pl.Enum):
            levels = tuple(series.dtype.categories.to_list())
            return Labels(_codes(series.to_physical()), levels, declared=True)
        if series.dtype.is_float():
            series = series.fill_nan(None)
        if series.dtype == pl.Categorical:  # it declares no order of levels, so sort it as text
            series = series.cast(pl.String)
        uniques = series.drop_nulls().unique().sort()
        if series.dtype == pl.String:
            codes = _codes(series.cast(pl.Enum(uniques)).to_physical())
        else:
            places = _codes(uniques.search_sorted(series)) if len(uniques) else -1
            codes = np.where(series.is_null().to_numpy(), -1, places)
        return Labels(codes, tuple(uniques.to_list()))

    def lists(self, series: Any) -> Labels | None:
        if series.dtype not in (pl.List, pl.Array):
            return None
        hashes = series.hash()
        firsts = hashes.is_first_distinct() & series.is_not_null()
        examples, known = series.filter(firsts), hashes.filter(firsts)
        codes = hashes.replace_strict(known, range(len(known)), default=-1, return_dtype=pl.Int64)
        return Labels(
            np.where(self.missing(series), -1, _codes(codes)), tuple(map(tuple, examples.to_list()))
        )

    def as_plain_numbers(self, frame: AnyFrame, names: Sequence[Name]) -> AnyFrame:
        dtypes = dict(zip(frame.columns, map(type, frame.dtypes), strict=True))
        boxed = [name for name in names if dtypes[name] in {pl.Decimal, pl.Null}]
        return self.assign(frame, {name: self.floats(frame, [name])[:, 0] for name in boxed})

    def missing(self, series: Any) -> Bools:
        series = series.fill_nan(None) if series.dtype.is_float() else series
        return np.asarray(series.is_null().to_numpy())

    def columns_with_missing(self, frame: AnyFrame, names: Sequence[Name]) -> list[Name]:
        return [name for name in names if _has_missing(frame.get_column(name))]

    def take(self, series: Any, rows: Ints) -> Any:
        return series.gather(rows)

    def row_taker(self, frame: AnyFrame) -> Callable[[Ints], AnyFrame]:
        return partial(operator.getitem, frame)

    def select(self, frame: AnyFrame, names: Sequence[Name]) -> AnyFrame:
        return frame[list(names)] if names else pl.DataFrame()

    def build(self, columns: Mapping[Any, Any]) -> AnyFrame:
        return pl.DataFrame([_series(values).alias(str(name)) for name, values in columns.items()])

    def assign(self, frame: AnyFrame, columns: Mapping[Any, Any], *, copy: bool = True) -> AnyFrame:
        new = [_series(values, copy).alias(str(name)) for name, values in columns.items()]
        if not frame.width:
            return pl.DataFrame(new)
        result = frame.clone()
        for series in new:
            if series.name in result:
                result.replace_column(result.get_column_index(series.name), series)
            else:
                result.hstack([series], in_place=True)
        return result

    def stack(self, frames: Sequence[AnyFrame], *, keep_index: bool = False) -> AnyFrame:
        alike = all(frame.schema == frames[0].schema for frame in frames)
        return pl.concat(frames, how="vertical" if alike else "diagonal_relaxed")

    def adopt(self, frame: AnyFrame) -> AnyFrame:
        return frame if isinstance(frame, pl.DataFrame) else pl.from_pandas(frame)

    def as_tidy(self, value: Any) -> AnyFrame | None:
        return None if isinstance(value, pl.Series) else value

    def named_numbers(self, series: Any) -> None:
        return None

    def read_csv(self, path: Path, categories: Mapping[str, Any], dates: Sequence[str]) -> AnyFrame:
        dtypes: dict[str, Any] = {name: pl.Enum(one["levels"]) for name, one in categories.items()}
        dtypes |= dict.fromkeys(dates, pl.Date)
        return pl.read_csv(path, schema_overrides=dtypes, infer_schema_length=None)


@cache
def _kind(dtype: Any) -> Kind:
    if dtype.is_numeric() or dtype == pl.Null:
        return "number"
    if dtype == pl.Boolean:
        return "boolean"
    if dtype == pl.String:
        return "text"
    if dtype in (pl.Categorical, pl.Enum):
        return "category"
    return "time" if dtype in (pl.Date, pl.Datetime, pl.Duration) else "other"


def _has_missing(series: pl.Series) -> bool:
    # A NaN makes the sum NaN. On a wide frame, sums are far quicker than `is_nan`.
    may_hold_nan = series.dtype.is_float() and math.isnan(series.sum())
    return bool(series.null_count() or (may_hold_nan and series.alias("").is_nan().any()))


def _codes(series: Any) -> Ints:
    return np.asarray(series.cast(pl.Int64).fill_null(-1).to_numpy(), np.intp)


def _lists_and_null(cells: Sequence[tuple[Any, ...]]) -> pl.Series:
    """These lists and then a null. It uses Arrow, since polars would make a series of each list."""
    import pyarrow

    items = pl.Series(list(chain.from_iterable(cells))).to_arrow()
    lists = pyarrow.LargeListArray.from_arrays(np.cumsum([0, *map(len, cells)]), items)
    column = pyarrow.concat_arrays([lists, pyarrow.nulls(1, lists.type)])
    # polars 1.37 and earlier crash on lists of text from a bare Arrow array, but not from a table.
    return pl.DataFrame(pyarrow.table({"lists": column})).to_series()


def _series(values: Any, copy: bool = True) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, Labels) and values.levels and isinstance(values.levels[0], tuple):
        return _lists_and_null(values.levels).gather(values.codes)
    if isinstance(values, Labels):
        all_text = all(isinstance(level, str) for level in values.levels)
        text_dtype = pl.Enum(values.levels) if values.declared else pl.String
        levels = pl.Series([*values.levels, None], dtype=text_dtype if all_text else None)
        # A position of -1 counts from the end, where the null is.
        return levels.gather(values.codes)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pl.Series(values.copy() if copy else values, nan_to_null=True)
    series = pl.Series(list(values), strict=False)
    return series.fill_nan(None) if series.dtype.is_float() and _has_missing(series) else series
