"""Data and small helpers that many tests share."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

REFERENCE = Path(__file__).parent / "reference"


def reference(name):
    """A table of R's inputs or results, as pandas."""
    (path,) = REFERENCE.glob(f"{name}.csv*")
    return pl.read_csv(path, infer_schema_length=None).to_pandas()


def make_frame(columns, backend):
    """A frame of one library. An ordered pandas categorical becomes a polars Enum."""
    data = pd.DataFrame(columns)
    if backend == "pandas":
        return data
    declared = {
        name: pl.Enum(list(data[name].cat.categories))
        for name in data.select_dtypes("category")
        if data[name].cat.categories.inferred_type == "string"
    }
    converted = pl.from_pandas(data)
    return converted.with_columns(
        converted[name].cast(pl.String).cast(dtype) for name, dtype in declared.items()
    )


def as_pandas(data):
    return data.to_pandas() if isinstance(data, pl.DataFrame) else data


def values(data, name):
    """A numeric column as an array, with NaN for missing values."""
    return as_pandas(data)[name].to_numpy(float, na_value=np.nan)


def by_key(data, key, name):
    """One column as a dict, keyed by another."""
    data = as_pandas(data)
    return dict(zip(data[key], data[name], strict=True))


def linear_columns(n=60, seed=0):
    """A numeric outcome `y`, a binary one `event` and a count `count`, with predictors."""
    random = np.random.default_rng(seed)
    x1, x2 = random.normal(size=(2, n))
    g = random.choice(["a", "b", "c"], n)
    eta = 0.8 * x1 - 0.5 * x2 + 0.6 * (g == "b")
    return {
        "x1": x1,
        "x2": x2,
        "g": g,
        "y": 1 + eta + random.normal(size=n),
        "event": np.where(eta + random.logistic(size=n) > 0, "yes", "no"),
        "count": random.poisson(np.exp(eta / 2)),
    }


def calibrated_rows():
    """200 calibrated rows: 20 at each of p = 0.05, ..., 0.95, with 1, 3, ..., 19 events."""
    p = np.repeat(np.arange(1, 20, 2) / 20, 20)
    y = np.concatenate([np.arange(20) < events for events in range(1, 20, 2)]).astype(int)
    return {"y": y, ".pred_1": p}


def zero_model_rows(n):
    """Predictions of 0 for the outcomes 1..n, so that a half-width is the rank used."""
    return {"y": np.arange(1.0, n + 1), ".pred": np.zeros(n)}
