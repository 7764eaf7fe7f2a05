"""The rows that the contract tests hand to every function, and how results are compared."""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import polars as pl

import tidyuq as tq

N_ROWS = 96
PREDICTORS = (tq.Fit, tq.Intervals, tq.PredictionSets, tq.Calibrator, tq.RiskControl)


def _rows():
    # Every number is a multiple of a power of two, which float32 and Decimal hold exactly.
    random = np.random.default_rng(4)
    x, noise = np.round(random.normal(size=(2, N_ROWS)) * 256) / 256
    chance = np.clip(np.round(256 / (1 + np.exp(-x))), 8, 248) / 256
    is_event = random.random(N_ROWS) < chance
    g = random.permutation(np.resize(["a", "b", "c"], N_ROWS))
    return pd.DataFrame(
        {
            "x": x,
            "g": g,
            "y": 4 + x + (g == "b") + noise,
            "count": random.poisson(np.exp(1 + x / 2)),
            "label": np.where(is_event, "yes", "no"),
            "site": random.permutation(np.resize(["north", "south"], N_ROWS)),
            "unit": random.permutation(np.arange(N_ROWS) // 8),
            "time": random.permutation(N_ROWS),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.permutation(N_ROWS), "D"),
            "w": random.integers(0, 3, N_ROWS),
            "low": 3 + x,
            "high": 5.5 + x,
            ".pred": 4.25 + x,
            ".pred_lower": 3 + x,
            ".pred_upper": 5.5 + x,
            ".level": 0.75,
            ".pred_no": 1 - chance,
            ".pred_yes": chance,
            ".pred_class": np.where(chance >= 0.5, "yes", "no"),
        }
    )


ROWS = _rows()


@dataclass(frozen=True)
class Names:
    """How one user spells the columns and the two classes: `names.y`, `names.yes`."""

    spellings: dict = field(default_factory=dict)
    event: object = None

    def __getattr__(self, name):
        return self.spellings.get(name, name)

    def formula(self, outcome, *predictors):
        outcome, *predictors = (f"`{getattr(self, name)}`" for name in (outcome, *predictors))
        return f"{outcome} ~ {' + '.join(predictors)}"

    def spell(self, rows):
        classes = {name: getattr(self, name) for name in ("no", "yes")}
        texts = {**classes, "north": self.north, "a": self.a}
        relabelled = {
            name: rows[name].map(lambda text: texts.get(text, text))
            for name in ("label", ".pred_class", "site", "g")
            if name in rows
        }
        columns = {f".pred_{old}": f".pred_{new}" for old, new in classes.items()}
        return rows.assign(**relabelled).rename(columns=self.spellings | columns)


def frames_of(result, new_data):
    """All that a result tells its user, as frames."""
    if isinstance(result, list):
        return [frame for part in result for frame in frames_of(part, new_data)]
    if isinstance(result, tq.Resamples) and ".metrics" in result.columns:
        return [tq.collect_metrics(result), tq.collect_predictions(result)]
    if isinstance(result, tq.Resamples):
        return [tq.tidy(result), tq.analysis(result["splits"][0])]
    if isinstance(result, tq.Split):
        return [tq.tidy(result)]
    if isinstance(result, PREDICTORS):
        return [result.predict(new_data)]
    return [result.data if is_plot(result) else result]


def is_plot(result):
    return type(result).__name__ == "ggplot"


def contents(frames):
    """Each column by its frame's position and its name, as floats or else as text."""
    return {
        (position, name): _plain(column)
        for position, frame in enumerate(frames)
        for name, column in _columns(frame)
    }


def _columns(frame):
    if isinstance(frame, pl.DataFrame):
        return [(series.name, series.to_list()) for series in frame.get_columns()]
    return [(name, series.tolist()) for name, series in frame.items()]


def _plain(cells):
    sets = list | tuple | np.ndarray
    cells = [str(sorted(map(str, cell))) if isinstance(cell, sets) else cell for cell in cells]
    cells = [None if cell is pd.NA or cell != cell else cell for cell in cells]
    try:
        return np.array(cells, float)
    except TypeError, ValueError:
        return np.array([str(cell) for cell in cells])


def assert_same(found, expected, *, ignore=(), rtol=1e-6):
    """Two lists of frames have the same columns and values, whatever their dtypes."""
    found, expected = contents(found), contents(expected)
    assert {key for key in found if key[1] not in ignore} == {
        key for key in expected if key[1] not in ignore
    }
    for key, column in expected.items():
        if key[1] in ignore:
            continue
        if column.dtype.kind == "f":
            np.testing.assert_allclose(found[key], column, rtol, 1e-8, err_msg=str(key))
        else:
            np.testing.assert_array_equal(found[key], column, err_msg=str(key))


def numbers(frames):
    """The numeric columns end to end, for results whose names differ."""
    found = contents(frames).items()
    columns = [one for (_, name), one in found if one.dtype.kind == "f" and name != "term"]
    return np.concatenate([[], *columns])


def differ(first, second):
    first, second = numbers(first), numbers(second)
    return first.shape != second.shape or not np.allclose(first, second, equal_nan=True)


def warnings_of(work):
    """The result of `work()`, and the texts of the warnings of ours that it gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tq.TidyuqWarning)
        result = work()
    return result, [str(one.message) for one in caught if one.category is tq.TidyuqWarning]
