"""Too many splits are refused before any memory is taken."""

import pytest

import tidyuq as tq

DATA = tq.datasets.concrete()


@pytest.mark.parametrize(
    "call",
    [
        lambda: tq.bootstraps(DATA, 10**9),
        lambda: tq.group_bootstraps(DATA, "age", 10**9),
        lambda: tq.block_bootstraps(DATA, 10**9, block_length=5),
        lambda: tq.mc_cv(DATA, times=10**9),
        lambda: tq.vfold_cv(DATA, repeats=10**9),
        lambda: tq.permutations(DATA, "age", times=10**9),
        lambda: tq.reg_intervals(DATA, "age ~ cement", times=10**9),
    ],
)
def test_too_many_splits(call):
    with pytest.raises(tq.TidyuqError, match="limit is 10,000,000"):
        call()


def test_more_predictions_than_memory_holds_are_refused(monkeypatch):
    fits = tq.fit_resamples(
        tq.bootstraps(DATA, 100, seed=1), tq.workflow("age ~ 1", tq.linear_reg())
    )
    monkeypatch.setattr("tidyuq.workflows.fits.memory_limit", lambda: 10**6)
    with pytest.raises(tq.TidyuqError, match="held-out predictions at once"):
        tq.collect_metrics(fits, conf_level=0.95)
