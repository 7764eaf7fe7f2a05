"""The pickles in `pickled/` were written by 0.4.0, beside a record of what it gave for each."""

import json
import pickle
import subprocess
import sys
import tarfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from pickle_support import (
    IN_A_SCRIPT,
    PICKLED,
    line,
    neighbours,
    only,
    rows,
    seen,
    uneven_sites,
    uses_of,
)
from support import values

import tidyuq as tq
from tidyuq.resampling.table.resamples import splits_of

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
PYTHON = "{}.{}".format(*sys.version_info)


@cache
def archive(group):
    with tarfile.open(PICKLED / f"{group}.tar.xz") as files:
        return {one.name: files.extractfile(one).read() for one in files}


EXAMPLES = [
    (group, name.removesuffix(".pkl"))
    for group in sorted(path.name.removesuffix(".tar.xz") for path in PICKLED.iterdir())
    for name in archive(group)
    if name.endswith(".pkl")
]


@pytest.fixture
def opened(tmp_path):
    def load(group, name):
        if group.startswith("networks"):
            pytest.importorskip("torch")
        (path := tmp_path / "old.pkl").write_bytes(archive(group)[f"{name}.pkl"])
        return tq.load(path, allow_pickle=True)

    return load


def assert_gives_its_record(x, group, name):
    # What another Python compiled cannot be called.
    is_foreign = group.startswith(("functions", "networks")) and not group.endswith(PYTHON)
    skipped = ("int_pctl", "fit") if is_foreign else ()
    record = json.loads(archive(group)[f"{name}.json"])
    uses = uses_of(x, name.rpartition(", ")[2])
    close_to = partial(pytest.approx, rel=1e-5 if "networks" in group else 1e-9, abs=1e-12)
    assert record
    for use, expected in record.items():
        if use.startswith(skipped):
            continue
        found = seen(uses[use])
        if "columns" not in expected:
            assert found == expected
            continue
        assert len(found["data"]) == len(expected["data"]), use
        for at, column in enumerate(expected["columns"]):  # today's may have more
            now = [row[found["columns"].index(column)] for row in found["data"]]
            then = [row[at] for row in expected["data"]]
            then = [close_to(one) if isinstance(one, float) else one for one in then]
            assert now == then, (use, column)


@pytest.mark.parametrize(("group", "name"), EXAMPLES)
def test_it_gives_what_it_gave(opened, group, name):
    assert_gives_its_record(opened(group, name), group, name)


@pytest.mark.parametrize(("group", "name"), [one for one in EXAMPLES if "polars" in one[1]])
def test_it_can_be_stored_again(opened, tmp_path, group, name):
    x, path = opened(group, name), tmp_path / "again"
    is_fitted = isinstance(x, tq.Fit | tq.Calibrator | tq.Intervals | tq.PredictionSets)
    if is_fitted and not name.startswith("prefit of any columns"):
        tq.save(x, path)
        again = tq.load(path, trusted=["y ~ center(x) + g + np.log(w)"])
    else:
        path.write_bytes(pickle.dumps(x))
        again = tq.load(path, allow_pickle=True)
    assert_gives_its_record(again, group, name)


def test_a_pickle_is_refused_unless_it_is_allowed(tmp_path):
    (path := tmp_path / "old.pkl").write_bytes(archive("fits-3.11")["poisson, pandas.pkl"])
    with pytest.raises(tq.TidyuqError, match="allow_pickle=True"):
        tq.load(path)


REDRAWN = {
    "small strata": partial(tq.bootstraps, times=3, strata="g"),
    "group bootstraps": partial(tq.group_bootstraps, group="whole", times=3, strata="g"),
    "monte carlo": partial(tq.mc_cv, times=3, strata="many"),
    "three way": partial(tq.initial_validation_split, strata="many"),
    "whole strata": partial(tq.vfold_cv, v=3, strata="whole"),
    "group monte carlo": lambda _, seed: tq.group_mc_cv(
        uneven_sites(), "site", 8, prop=0.5, seed=seed
    ),
    "repeated rows": lambda data, seed: tq.vfold_cv(only(data, "y", site=".row"), 3, seed=seed),
}


@pytest.mark.parametrize("name", REDRAWN)
def test_the_same_seed_draws_other_rows_today(opened, name):
    """So these examples do test that the old draws are kept."""
    today = REDRAWN[name](rows(40, 0, "pandas"), seed=1)
    assert not tq.tidy(today).equals(tq.tidy(opened("splits-3.11", f"{name}, pandas")))


@pytest.mark.parametrize("name", ["windows", "weeks", "blocks of days"])
def test_rows_of_one_day_share_a_time(opened, name):
    scheme = splits_of(opened("splits-3.11", f"{name}, polars")).scheme
    assert scheme.times.tolist() == (np.arange(40) * 7 % 40 // 2).tolist()


def test_an_old_table_takes_new_fits(opened):
    old = opened("splits-3.11", "small strata, pandas")
    fitted = tq.fit_resamples(old, line("y ~ x"))
    for split, fit in zip(old["splits"], fitted[".fit"], strict=True):
        drawn = tq.analysis(split)
        slope, intercept = np.polyfit(drawn["x"], drawn["y"], 1)
        assert values(tq.tidy(fit), "estimate") == pytest.approx([intercept, slope])


def test_old_fits_give_new_intervals(opened):
    old, new = opened("results-3.11", "without fits, pandas"), rows(6, 2, "pandas")
    with pytest.raises(tq.TidyuqError, match="save_fits"):
        tq.int_conformal_cv(old)
    old = opened("results-3.11", "any model, pandas")
    again = tq.fit_resamples(old.select(), neighbours("y ~ scale(x)"))
    then, now = (tq.int_conformal_cv(one).predict(new, level=0.5) for one in (old, again))
    assert then.equals(now)


def test_an_old_fit_still_knows_its_training_rows(opened):
    fit, data = opened("fits-3.11", "least squares, pandas"), rows(40, 0, "pandas")
    with pytest.raises(tq.TidyuqError, match="training data"):
        tq.int_conformal_split(data[5:], fit)
    tq.int_conformal_split(rows(30, 1, "pandas"), fit)


def test_a_lambda_of_another_python_says_what_to_do(opened):
    table = opened("functions-3.11", "lambdas, pandas")
    with pytest.raises(tq.TidyuqError, match="another version of Python.*Make the column"):
        tq.int_pctl(table, "moment1", level=0.5)


def test_a_named_function_of_another_python_is_found_in_the_script(opened, monkeypatch):
    table, script = opened("functions-3.11", "named, pandas"), {"tq": tq}
    with pytest.raises(tq.TidyuqError, match="Define `largest`"):
        tq.int_pctl(table, "top", level=0.5)
    exec(IN_A_SCRIPT, script)
    monkeypatch.setattr(sys.modules["__main__"], "largest", script["largest"], raising=False)
    found = tq.int_pctl(table, "top", level=0.5)
    assert found[".estimate"].item() == rows(40, 0, "pandas")["y"].max()


def test_a_statsmodels_formula_loads_at_the_top_of_a_script_without_numpy(tmp_path):
    path = tmp_path / "old.pkl"
    path.write_bytes(archive("statsmodels_fits-3.11")["formula, pandas.pkl"])
    program = "import sys, tidyuq as tq; print(tq.load(sys.argv[1], allow_pickle=True))"
    root = Path(tq.__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", program, path], cwd=root, text=True)
    assert "np.log(w)" in printed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (archive("fits-3.11")["poisson, pandas.pkl"][:-40], "damaged"),
        (b"", "damaged"),
        (b"x,y\n1,2\n", "damaged"),
        (b"ctidyuq.later\nFit\n.", "tidyuq.later.Fit, which is neither"),
        (b"cno_such_library\nModel\n.", "no_such_library.*Install or define"),
    ],
    ids=["truncated", "empty", "text", "another version", "missing library"],
)
def test_a_pickle_that_cannot_be_read_says_why(tmp_path, content, message):
    (path := tmp_path / "bad.pkl").write_bytes(content)
    with pytest.raises(tq.TidyuqError, match=message):
        tq.load(path, allow_pickle=True)
