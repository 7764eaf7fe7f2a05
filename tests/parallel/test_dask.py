"""A real cluster of two worker processes on this machine."""

import io
import logging
import os
import re
import signal
import sys
import threading
import time
import warnings
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from distributed import Client, LocalCluster
from sklearn.linear_model import SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support import linear_columns
from tqdm import tqdm

import tidyuq as tq

pytestmark = pytest.mark.xdist_group("dask")

DATA = pd.DataFrame(linear_columns(200))
WORKFLOW = tq.workflow("y ~ x1 + g", make_pipeline(StandardScaler(), SGDRegressor()))


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def everything():
    boots = tq.bootstraps(DATA, 40, seed=1)
    return [
        tq.int_pctl(tq.fit_resamples(boots, WORKFLOW)),
        tq.collect_predictions(
            tq.tune_grid(boots.head(4), WORKFLOW, {"sgdregressor__alpha": [1e-4, 0.1, 1]})
        ),
        boots.mutate(n=tq.map("splits", lambda split: len(tq.assessment(split)))).unnest("n"),
        tq.int_bca(boots, lambda rows: rows["y"].mean(), level=0.5),
        tq.collect_metrics(
            tq.int_validate(tq.vfold_cv(DATA, 2, seed=1), WORKFLOW, methods=["split"])
        ),
    ]


def with_steps():
    labelled = DATA.assign(y=DATA["y"] > DATA["y"].median())
    tree = tq.workflow("y ~ x1 + g", DecisionTreeClassifier(max_features=1, min_samples_leaf=9))
    calibrated = tq.add_calibration(tree, "logistic")
    deciding = {
        "cheapest": tq.add_threshold(calibrated, costs={"fn": 3, "fp": 1}),
        "wary": tq.add_risk_control(calibrated, metric=tq.sens, at_least=0.5),
    }
    tuned = tq.tune_grid(tq.vfold_cv(labelled, 2, seed=1), deciding, {"max_depth": [2, 3]})
    bounded = tq.add_intervals(WORKFLOW, level=0.8, score="absolute")
    return [
        tq.collect_predictions(tuned),
        tq.selection_bias(tuned, times=20),
        tq.select_best(tuned).fit(labelled, seed=1).predict(labelled),
        tq.collect_predictions(tq.fit_resamples(tq.vfold_cv(DATA, 2, seed=1), bounded)),
        tq.collect_predictions(tq.last_fit(tq.initial_split(DATA, seed=1), bounded)),
    ]


def test_workers_have_scikit_learns_configuration(client):
    setting = tq.map("splits", lambda _: sklearn.get_config()["transform_output"])
    with joblib.parallel_config(backend="dask"), sklearn.config_context(transform_output="pandas"):
        found = tq.bootstraps(DATA, 4, seed=1).mutate(setting=setting)
    assert set(found["setting"]) == {"pandas"}


@pytest.mark.parametrize("job", [everything, with_steps])
def test_results_equal_the_serial_ones(client, job):
    with joblib.parallel_config(backend="dask"):
        found = job()
    for on_cluster, serial in zip(found, job(), strict=True):
        pd.testing.assert_frame_equal(on_cluster, serial, check_exact=True)


def test_a_grid_runs_on_the_workers_and_survives_a_failure(client):
    def tell(x):
        warnings.warn(f"in process {os.getpid()}", stacklevel=1)
        return x

    model = tq.workflow("y ~ x1", make_pipeline(FunctionTransformer(tell), SGDRegressor()))
    with joblib.parallel_config(backend="dask"), pytest.warns(Warning, match="process|failed"):
        tuned = tq.tune_grid(tq.vfold_cv(DATA, 3), model, {"sgdregressor__alpha": [0.1, -1]})
    notes = tq.collect_notes(tuned)
    assert list(notes[notes["type"] == "error"][".config"]) == ["Model2"] * 3
    assert notes["note"].str.startswith("in process").any()
    assert f"in process {os.getpid()}" not in set(notes["note"])


def test_warnings_and_failures_come_back(client):
    def statistic(rows):
        warnings.warn(f"from process {os.getpid()}", FutureWarning, stacklevel=1)
        return 1 / int(rows.index[0] % 5 != 3)

    boots = tq.bootstraps(DATA.rename_axis("row"), 100, seed=1)
    failures = sum(split.in_id[0] % 5 == 3 for split in boots["splits"])
    with joblib.parallel_config(backend="dask"), pytest.warns(Warning, match=".") as caught:
        assert tq.int_pctl(boots, statistic)[".n"].item() == 100 - failures
    messages = " ".join(str(one.message) for one in caught)
    assert "(in 100 of 100 splits)" in messages
    assert f"process {os.getpid()} (in 100" not in messages
    assert f"failed in {failures} of 100" in messages


def test_the_data_reaches_each_worker_once(client):
    def where_the_data_is(split):
        table = split._split.table
        time.sleep(0.01)
        return os.getpid(), vars(table).setdefault("mark", np.random.default_rng().random())

    boots = tq.bootstraps(pd.DataFrame({"x": np.arange(200_000.0)}), 64, seed=1)
    with joblib.parallel_config(backend="dask"):
        copies = set(boots.mutate(copy=tq.map("splits", where_the_data_is))["copy"])
    assert len(copies) == len({process for process, _ in copies})


@pytest.fixture
def interruptible():
    """A process that a shell starts in the background ignores Ctrl-C."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("name", ["dask", "loky", "threading"])
def test_an_interrupt_stops_the_workers_too(client, tmp_path, name):
    def leave_a_mark(split):
        (tmp_path / str(split._split.number)).touch()
        time.sleep(0.1)

    def marks():
        return len(list(tmp_path.iterdir()))

    def press_ctrl_c():
        while marks() < 4:
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    boots = tq.bootstraps(DATA, 4000, seed=1)
    threading.Thread(target=press_ctrl_c, daemon=True).start()
    with joblib.parallel_config(backend=name, n_jobs=2), pytest.raises(KeyboardInterrupt):
        boots.mutate(mark=tq.map("splits", leave_a_mark))
    settled = 0
    while settled < (settled := marks()):
        time.sleep(0.5)
    assert settled < 100


def test_progress_moves_while_the_cluster_works(client, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(sys.modules["tidyuq._core.parallel"], "_QUIET_SECONDS", 0)
    monkeypatch.setattr("tqdm.tqdm", partial(tqdm, mininterval=0, miniters=1))
    with joblib.parallel_config(backend="dask"):
        tq.fit_resamples(tq.bootstraps(DATA, 40, seed=1), WORKFLOW)
    counts = {int(one) for one in re.findall(r"(\d+)/40", stream.getvalue())}
    assert counts > {0, 40}


def test_the_work_finishes_when_a_worker_stops_mid_run(client, tmp_path):
    def stop_once(split):
        if split._split.number == 0 and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            os._exit(1)
        return int(split.in_id.sum())

    boots = tq.bootstraps(DATA, 40, seed=1)
    with joblib.parallel_config(backend="dask"):
        found = boots.mutate(total=tq.map("splits", stop_once))["total"]
    assert (tmp_path / "stopped").exists()
    assert found == [split.in_id.sum() for split in boots["splits"]]
