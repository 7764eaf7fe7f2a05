"""A column that is made again, on other splits, comes from the function that made its cells."""

import importlib
import pickle
import threading
import tracemalloc
import weakref
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import linear_columns, values

import tidyuq as tq

COLUMNS = linear_columns()
LOOP = """
for name in ("x1", "y"):
    mean = lambda split: sum([one for one in tq.analysis(split)[name]]) / 60
    boots = boots.mutate(**{name: tq.map("splits", mean)})
"""


@pytest.mark.parametrize("intervals", [tq.int_pctl, tq.int_bca])
def test_a_column_made_in_a_loop_keeps_its_own_turns_variables(frame, intervals):
    boots = tq.bootstraps(frame(COLUMNS), 100, seed=1)
    expected = values(intervals(boots, lambda rows: rows["x1"].mean(), level=0.5), ".lower")
    script = {"tq": tq, "boots": boots}
    exec(LOOP, script)
    for name in ("x1", "y"):
        mean = tq.map("splits", lambda split: tq.analysis(split)[name].mean())  # noqa: B023
        boots = boots.mutate(**{name: mean})
    for table in (boots, script["boots"]):
        found = intervals(table, "x1", level=0.5)
        assert values(found, ".estimate") == pytest.approx(COLUMNS["x1"].mean())
        assert values(found, ".lower") == pytest.approx(expected)


def test_a_mapped_function_holds_no_variable_that_it_does_not_name():
    script = {"tq": tq, "boots": tq.bootstraps(pd.DataFrame(COLUMNS), 2), "number": np.ones(9)}
    watched = weakref.ref(script["number"])
    exec(
        'boots = boots.mutate(n=tq.map("splits", lambda split: split._split.number)); del number',
        script,
    )
    assert watched() is None


def test_a_formula_in_a_mapped_function_still_reads_the_variables_around_it():
    data = pd.DataFrame(COLUMNS)
    fit = tq.map("splits", lambda split: smf.ols("y ~ np.exp(x1)", tq.analysis(split)).fit())
    found = tq.int_pctl(tq.bootstraps(data, 5, seed=1).mutate(fit=fit), "fit", level=0.5)
    np.testing.assert_allclose(found[".estimate"], smf.ols("y ~ np.exp(x1)", data).fit().params)


def test_a_variable_that_a_mapped_function_sets_once_holds_for_the_estimate(frame):
    baseline = None

    def from_baseline(split):
        nonlocal baseline
        mean = tq.analysis(split)["y"].mean()
        baseline = mean if baseline is None else baseline
        return mean - baseline

    boots = tq.bootstraps(frame({"y": np.arange(30.0)}), 200, seed=1)
    found = tq.int_pctl(boots.mutate(gap=tq.map("splits", from_baseline)), "gap", level=0.8)
    first = boots["splits"][0].in_id.mean()
    assert first != 14.5
    assert found[".estimate"][0] == pytest.approx(14.5 - first)


def quantile(split, q):
    return np.quantile(np.asarray(tq.analysis(split)["y"]), q)


def assert_is_of_the_median(table, intervals=tq.int_pctl):
    found = intervals(table, "s", level=0.5)
    expected = intervals(table, lambda rows: rows["y"].median(), level=0.5)
    assert values(found, ".estimate") == pytest.approx(np.median(COLUMNS["y"]))
    for end in (".lower", ".upper"):
        assert values(found, end) == pytest.approx(values(expected, end))


@pytest.fixture
def boots(frame):
    return tq.bootstraps(frame(COLUMNS), 40, seed=1)


@pytest.mark.parametrize("intervals", [tq.int_pctl, tq.int_bca])
@pytest.mark.parametrize("given_by", ["closure", "helper", "keyword", "partial"])
def test_a_column_does_not_change_with_later_settings(boots, intervals, given_by):
    settings = {"q": 0.5}

    def of_settings(split, given):
        return quantile(split, given["q"])

    def helper(split):
        return of_settings(split, settings)

    expressions = {
        "closure": tq.map("splits", lambda split: quantile(split, settings["q"])),
        "helper": tq.map("splits", lambda split: helper(split)),
        "keyword": tq.map("splits", of_settings, given=settings),
        "partial": tq.map("splits", partial(of_settings, given=settings)),
    }
    table = boots.mutate(s=expressions[given_by])
    settings["q"] = 0.53
    assert_is_of_the_median(table, intervals)
    assert_is_of_the_median(pickle.loads(pickle.dumps(table)), intervals)


def test_a_changed_global_of_an_imported_function_is_refused(boots, tmp_path, monkeypatch):
    (tmp_path / "own_statistics.py").write_text(
        "import tidyuq as tq\nSHIFT = 0\n"
        "def median(split): return tq.analysis(split)['y'].median() + SHIFT"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("own_statistics")
    table = boots.mutate(s=tq.map("splits", module.median))
    assert_is_of_the_median(table)
    monkeypatch.setattr(module, "SHIFT", 0.01)
    with pytest.raises(tq.TidyuqError, match='column "s" now gives other values'):
        tq.int_pctl(table, "s")


@pytest.mark.parametrize("other", [lambda: 1.0, np.random.default_rng(1).normal])
def test_a_changed_object_is_refused_in_any_column_made_from_it(boots, other):
    settings = SimpleNamespace(q=0.5)
    table = boots.mutate(
        s=tq.map("splits", lambda split: quantile(split, settings.q)),
        both=tq.map("s", lambda s: {"other": other(), "twice": 2 * s}),
    )
    settings.q = 0.53
    for name in ("s", "both"):
        with pytest.raises(tq.TidyuqError, match="now gives other values"):
            tq.int_pctl(table, name)


def test_a_function_that_cannot_be_pickled_keeps_its_variables(boots):
    lock, q = threading.Lock(), 0.5

    def locked(split):
        with lock:
            return quantile(split, q)

    table = boots.mutate(s=tq.map("splits", locked))
    q = 0.9
    assert_is_of_the_median(table)


def test_a_function_may_draw_random_numbers(boots):
    random = np.random.default_rng(1)
    noisy = tq.map("splits", lambda split: quantile(split, 0.5) + random.uniform(0, 0.01))
    table = boots.mutate(s=noisy)
    found = tq.int_pctl(table, "s", level=0.5)
    assert values(found, ".estimate") == pytest.approx(np.median(COLUMNS["y"]), abs=0.01)
    assert values(found, ".lower") == pytest.approx(np.quantile(list(table["s"]), 0.25))


def test_frames_and_tables_that_a_function_reads_are_not_copied(boots, frame):
    large, table = frame({"q": np.full(1_000_000, 0.5)}), boots

    def median(split):
        return quantile(split, large["q"][len(table)])

    table = table.mutate(s=tq.map("splits", median))
    tracemalloc.start()
    for _ in range(12):
        table = table.mutate(s=tq.map("splits", median))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6
    assert_is_of_the_median(table)
