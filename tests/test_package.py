import inspect
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import as_pandas

import tidyuq as tq

ROOT = Path(__file__).parents[1]


def test_importing_loads_no_heavy_library():
    program = (
        "import sys, tidyuq; print({'numpy', 'pandas', 'polars', 'sklearn'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "set()\n"
    )


def test_a_star_import_keeps_the_builtin_map():
    names = {}
    exec("from tidyuq import *", names)
    assert "bootstraps" in names
    assert "map" not in names


@pytest.mark.parametrize(
    "name", [name for name in tq.__all__ if inspect.isfunction(getattr(tq, name))]
)
def test_every_public_function_is_typed_and_has_an_example(name):
    function = getattr(tq, name)
    parameters = inspect.signature(function).parameters.values()
    assert all(one.annotation is not one.empty for one in parameters)
    assert ">>>" in function.__doc__


@pytest.mark.parametrize("name", tq.datasets.__all__)
def test_data_sets_are_complete_and_the_same_in_both_libraries(name):
    in_pandas = getattr(tq.datasets, name)()
    in_polars = as_pandas(getattr(tq.datasets, name)(backend="polars"))
    assert not in_pandas.isna().any(axis=None)
    for column in in_pandas.select_dtypes("category"):
        assert list(in_pandas[column].cat.categories) == list(in_polars[column].cat.categories)
        in_polars[column] = in_polars[column].astype(in_pandas[column].dtype)
    pd.testing.assert_frame_equal(in_polars, in_pandas, check_dtype=False)


def test_the_quickstart_gives_all_three_kinds_of_answer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = runpy.run_path(str(ROOT / "vignettes" / "quickstart.py"))
    assert (made["coefficients"][".lower"] < made["coefficients"][".estimate"]).all()
    assert 0.86 < made["coverage"]["coverage"].item() < 0.97
    before, *after = tq.collect_metrics(made["validated"])["mean"]
    assert len(after) == 3
    assert max(after) < before - 0.02
    assert (tmp_path / "calibration.png").stat().st_size > 10_000
