"""The saved forms of frames and their parts. A library is imported only to build its own."""

import io
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tidyuq._core.forms import Form, derived_from
from tidyuq._frames.backend import backend_named


def _of_pandas(name: str, parts: Callable[[Any], tuple[Any, ...]], build: Any = None) -> Form:
    """A class that is called with its parts, unless `build` is, with pandas before them."""

    def built(*given: Any) -> Any:
        pd = import_module("pandas")
        return getattr(pd, name)(*given) if build is None else build(pd, *given)

    return Form(f"pandas.{name}", derived_from("pandas", name), parts, built)


def _values(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _pandas_frame(pd: Any, columns: list[Any], index: Any, names: Any) -> Any:
    # Without its dtype, an array of objects would be inspected and perhaps converted.
    series = {at: pd.Series(one, dtype=one.dtype) for at, one in enumerate(columns)}
    frame = pd.DataFrame(series, index=pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(names, axis="columns")


def _timestamp(pd: Any, in_utc: np.datetime64, zone: Any) -> Any:
    return pd.Timestamp(in_utc) if zone is None else pd.Timestamp(in_utc, tz="UTC").tz_convert(zone)


def _as_arrow(frame: Any) -> bytes:
    return bytes(frame.write_ipc(None, compression="uncompressed").getvalue())


def _from_arrow(content: bytes) -> Any:
    return import_module("polars").read_ipc(io.BytesIO(content))


# The first that takes a type is used, so subclasses come before their bases.
FRAME_FORMS = (
    Form(
        "backend",
        lambda kind: (
            derived_from("tidyuq._frames.on_pandas", "PandasBackend")(kind)
            or derived_from("tidyuq._frames.on_polars", "PolarsBackend")(kind)
        ),
        lambda backend: (backend.name,),
        backend_named,
    ),
    _of_pandas(
        "DataFrame",
        lambda x: ([_values(one) for _, one in x.items()], x.index, x.columns),
        _pandas_frame,
    ),
    _of_pandas("Series", lambda x: (_values(x), x.index, x.dtype, x.name)),
    _of_pandas(
        "RangeIndex",
        lambda x: (x.start, x.stop, x.step, x.name),
        lambda pd, start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    _of_pandas(
        "MultiIndex",
        lambda x: (list(x.levels), list(x.codes), list(x.names)),
        lambda pd, levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    _of_pandas(
        "Index",
        lambda x: (_values(x), x.name),
        lambda pd, values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    ),
    _of_pandas(
        "Categorical",
        lambda x: (x.codes, x.dtype),
        lambda pd, codes, dtype: pd.Categorical.from_codes(codes, dtype=dtype),
    ),
    _of_pandas("CategoricalDtype", lambda x: (x.categories, x.ordered)),
    _of_pandas("Timestamp", lambda x: (x.to_datetime64(), x.tzinfo), _timestamp),
    _of_pandas("Timedelta", lambda x: (x.to_timedelta64(),)),
    _of_pandas("Interval", lambda x: (x.left, x.right, x.closed)),
    _of_pandas(
        "Period",
        lambda x: (x.ordinal, x.freqstr),
        lambda pd, ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    Form(
        "pandas.array",
        derived_from("pandas.api.extensions", "ExtensionArray"),
        lambda x: (np.asarray(x, object), x.dtype),
        lambda values, dtype: import_module("pandas").array(values, dtype),
    ),
    Form(
        "pandas.dtype",
        derived_from("pandas.api.extensions", "ExtensionDtype"),
        lambda dtype: (str(dtype),),
        lambda name: import_module("pandas.api.types").pandas_dtype(name),
    ),
    Form(
        "pandas.NA",
        derived_from("pandas.api.typing", "NAType"),
        lambda _: (),
        lambda: import_module("pandas").NA,
    ),
    Form(
        "pandas.NaT",
        derived_from("pandas.api.typing", "NaTType"),
        lambda _: (),
        lambda: import_module("pandas").NaT,
    ),
    Form(
        "polars.DataFrame",
        derived_from("polars", "DataFrame"),
        lambda frame: (_as_arrow(frame),),
        _from_arrow,
    ),
    Form(
        "polars.Series",
        derived_from("polars", "Series"),
        lambda series: (_as_arrow(series.to_frame()),),
        lambda content: _from_arrow(content).to_series(),
    ),
)
