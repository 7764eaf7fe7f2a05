"""A function gets fewer columns only where it could not tell."""

import numpy as np
import pandas as pd
import pytest
from pandas import eval as evaluate
from support import values

import tidyuq as tq
from tidyuq._frames import Table
from tidyuq.bootstrap.columns_read import columns_read

DATA = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 4)), columns=["x", "y", "z", "size"])
DATA.loc[::5, "z"] = np.nan

EXPRESSION = "rows.y"


def ratio(rows, power=1):
    """Of the rows."""
    top = rows["y"].sum()
    return (top / rows.x.abs().sum()) ** power


def reassigning(rows):
    first = rows["x"].mean()
    rows = rows.dropna()
    return first + rows["x"].mean()


def adding(rows):
    rows["y"] = 1
    return rows["y"].mean()


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda rows: rows["y"].mean(), ["y"]),
        (lambda x: x["x"].mean(), ["x"]),
        (lambda rows: np.polyfit(rows.y, rows["size"], 1), ["y", "size"]),
        (ratio, ["x", "y"]),
        (reassigning, None),
        (adding, None),
        (lambda rows: rows["x"].mean() * rows.size, None),
        (lambda rows: rows.dropna()["x"].mean(), None),
        (lambda rows: rows["x"].mean() * rows.shape[1], None),
        (lambda rows: rows["x"].mean() * len(rows.columns), None),
        (lambda rows: rows["x"].mean() * (lambda: rows["y"].mean())(), None),
        (lambda rows: rows["x"].mean() * evaluate("rows.y").mean(), None),
        (lambda rows: rows["x"].mean() * len(next(iter(locals().values())).columns), None),
        (lambda rows: rows["x"].mean() * getattr(rows, "y").mean(), None),  # noqa: B009
        (lambda rows: rows["x"].mean() * evaluate(EXPRESSION).mean(), None),
        (lambda rows: rows["x"].mean() * evaluate("ROWS.Y".lower()).mean(), ["x"]),
        (lambda *given: given[0]["x"].mean(), None),
    ],
)
def test_the_bounds_are_those_from_whole_frames(function, expected):
    assert columns_read(function, {}, Table.of(DATA)) == expected
    boots = tq.bootstraps(DATA, 30, seed=1)
    whole = np.array([function(tq.analysis(one)) for one in boots["splits"]])
    found = tq.int_pctl(boots, function, level=0.5)
    np.testing.assert_allclose(values(found, ".lower"), np.quantile(whole, 0.25, axis=0))


def test_clusters_and_misspelt_names_still_show(frame):
    boots = tq.group_bootstraps(frame(DATA.assign(g=np.arange(40) // 4)), "g", 50, seed=1)
    found = tq.int_pctl(boots, lambda rows: len(set(rows[".cluster"])) + 0 * rows["x"].sum())
    assert values(found, ".lower") == 10
    with pytest.raises(Exception, match="why"):
        tq.int_pctl(boots, lambda rows: rows["x"].mean() + rows["why"].mean())
