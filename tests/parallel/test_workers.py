import importlib
import io
import os
import signal
import sys
import threading
import time
import warnings
from functools import partial

import joblib
import pandas as pd
import pytest
import sklearn
from sklearn.ensemble import RandomForestRegressor
from support import linear_columns

import tidyuq as tq
from tidyuq._core import parallel
from tidyuq._core.parallel import run_each, wants_workers

DATA = pd.DataFrame(linear_columns())


def forest_predictions(**options):
    workflow = tq.workflow("y ~ x1 + g", RandomForestRegressor(3))
    return tq.collect_predictions(
        tq.fit_resamples(tq.vfold_cv(DATA, 6, seed=1), workflow, **options)
    )


@pytest.mark.parametrize("name", ["loky", "threading"])
def test_workers_give_the_serial_answer(name):
    with joblib.parallel_config(backend=name, n_jobs=2):
        found = forest_predictions()
    assert found.equals(forest_predictions(n_jobs=1))


@pytest.mark.parametrize("name", ["loky", "threading"])
def test_workers_have_scikit_learns_configuration_for_one_run(name):
    def settings():
        job = lambda _: sklearn.get_config()["transform_output"]  # noqa: E731 (pickled by value)
        with joblib.parallel_config(backend=name, n_jobs=2):
            found = {one.value for one in run_each(job, range(4), label="")}
        return found | set(parallel.on_threads(job, range(4), 2))

    with sklearn.config_context(transform_output="pandas"):
        assert settings() == {"pandas"}
    assert settings() == {"default"}


@pytest.mark.parametrize("name", ["loky", "threading"])
def test_each_items_warnings_and_errors_come_back_and_the_filters_are_kept(name):
    class Awkward(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def job(item):
        time.sleep(0.002)
        warnings.warn(f"item {item}", FutureWarning, stacklevel=1)
        if item == 3:
            raise Awkward(1, 2)
        return item

    filters = list(warnings.filters)
    with joblib.parallel_config(backend=name):
        attempts = run_each(job, range(20), label="", n_jobs=2)
    assert [one.warnings for one in attempts] == [
        ((FutureWarning, f"item {at}"),) for at in range(20)
    ]
    assert [one.value for one in attempts] == [None if at == 3 else at for at in range(20)]
    assert "Awkward: 1 and 2" in str(attempts[3].error)
    assert warnings.filters == filters


def processes(**options):
    def job(item):
        time.sleep(0.005)
        return os.getpid()

    return {one.value for one in run_each(job, range(20), label="", **options)}


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_work_spreads_by_itself_only_if_allowed_and_if_that_repays(monkeypatch):
    def set_start_up(seconds):
        monkeypatch.setattr(parallel, "_START_SECONDS", seconds)

    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")
    set_start_up(1e6)
    assert processes(may_spread=True) == {os.getpid()}
    assert os.getpid() not in processes(n_jobs=2)
    set_start_up(0)
    assert processes(may_spread=True) > {os.getpid()}
    assert processes() == processes(may_spread=True, n_jobs=1) == {os.getpid()}

    class Homesick:
        def __reduce__(self):
            return importlib.import_module, ("a_module_that_workers_lack",)

    # One does not pickle, and the other does not unpickle.
    for stuck in (threading.Lock(), Homesick()):
        job = partial(lambda held, item: time.sleep(0.01) or item, stuck)
        attempts = run_each(job, range(9), label="", may_spread=True)
        assert [one.value for one in attempts] == list(range(9))


def test_a_models_own_workers_do_not_multiply_ours():
    def threads_used(item):
        return len(
            set(
                joblib.Parallel(4, prefer="threads")(
                    joblib.delayed(threading.get_ident)() for _ in range(50)
                )
            )
            - {threading.get_ident()}
        )

    assert [one.value for one in run_each(threads_used, range(2), label="", n_jobs=2)] == [0, 0]


def test_an_interrupt_stops_the_work_at_once():
    done = []

    def job(item):
        done.append(item)
        if item == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_each(job, range(100), label="")
    assert done == [0, 1, 2]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_in_a_terminal_and_not_in_a_log(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(sys.modules["tidyuq._core.parallel"], "_QUIET_SECONDS", 0)
    forest_predictions(n_jobs=1)
    assert ("Fitting" in stream.getvalue()) == is_terminal
    assert bool(stream.getvalue()) == is_terminal


@pytest.mark.parametrize(
    ("config", "n_jobs", "expected"),
    [
        ({}, None, False),
        ({}, 2, True),
        ({"n_jobs": 2}, None, True),
        ({"n_jobs": 2}, 1, False),
        ({"backend": "threading"}, None, True),
        ({"backend": "loky"}, None, True),
        ({"backend": "sequential"}, 2, False),
    ],
)
def test_workers_are_asked_for_by_n_jobs_or_by_a_backend(config, n_jobs, expected):
    with joblib.parallel_config(**config):
        assert wants_workers(n_jobs) == expected


def test_a_killed_worker_is_explained():
    def dies(split):
        os.kill(os.getpid(), signal.SIGKILL)

    folds = tq.vfold_cv(tq.datasets.concrete(), 2, seed=1)
    with pytest.raises(tq.TidyuqError, match="killed.*out of memory"):
        folds.mutate(x=tq.map("splits", dies), n_jobs=2)
