"""Metrics by blocks of weights, against calling them on each analysis frame."""

import numpy as np
import pandas as pd
import pytest
from support import as_pandas, linear_columns, values

import tidyuq as tq


def predictions(n=60):
    columns = linear_columns(n)
    p = 1 / (1 + np.exp(-columns["x1"].round(1)))
    return columns | {
        ".pred": columns["x1"],
        ".pred_yes": p,
        ".pred_class": np.where(p > 0.5, "yes", "no"),
        "w": np.arange(n) % 3,
        "site": np.arange(n) % 12,
        "half": np.where(np.arange(n) % 2, "odd", "even"),
    }


def assert_both_routes_agree(intervals, boots, metric, **options):
    fast = intervals(boots, metric, level=0.5, **options)
    plain = intervals(boots, lambda rows: metric(rows, **options), level=0.5)
    pd.testing.assert_frame_equal(as_pandas(fast), as_pandas(plain))
    return fast


@pytest.mark.parametrize(
    "options", [{}, {"weights": tq.sampling_weights("w")}, {"by": "half"}, {"event": "no"}], ids=str
)
def test_class_metrics(frame, options):
    boots = tq.bootstraps(frame(predictions(600)), 20, seed=1)
    metrics = tq.metric_set(tq.roc_auc, tq.brier_class, tq.sens)
    found = assert_both_routes_agree(tq.int_pctl, boots, metrics, truth="event", **options)
    assert list(found["term"])[:3] == ["roc_auc", "brier_class", "sens"]


@pytest.mark.parametrize("intervals", [tq.int_bca, tq.int_t])
def test_the_cluster_jackknife(intervals):
    boots = tq.group_bootstraps(pd.DataFrame(predictions()), "site", 20, seed=1)
    assert_both_routes_agree(intervals, boots, tq.metric_set(tq.rmse, tq.rsq), truth="y")


def test_blocks_and_draws_that_change_the_outcome(frame):
    data = frame(predictions())
    line = tq.workflow("y ~ x1", tq.linear_reg())
    for boots in (
        tq.block_bootstraps(data, times=20, seed=1),
        tq.parametric_bootstraps(data, line, times=20, seed=1),
    ):
        found = assert_both_routes_agree(tq.int_pctl, boots, tq.rmse, truth="y")
        assert found[".lower"][0] < found[".upper"][0]


def test_a_long_table_on_threads():
    y = np.random.default_rng(1).exponential(size=50_000)
    boots = tq.bootstraps(pd.DataFrame({"y": y, ".pred": 0.0}), 100, seed=1)
    found = tq.int_pctl(boots, tq.mae, truth="y", n_jobs=2)
    expected = np.quantile([y[split.in_id].mean() for split in boots["splits"]], [0.025, 0.975])
    assert [found[".lower"][0], found[".upper"][0]] == pytest.approx(expected)


def test_a_users_metric_that_fails_in_some_resamples_is_counted(frame):
    fragile = tq.new_metric(lambda truth, estimate: 1 / int(truth.min() == 0), "fragile")
    boots = tq.bootstraps(frame({"y": np.arange(30.0), ".pred": 0.0}), 80, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="of 80 resamples"):
        found = tq.int_pctl(boots, fragile, truth="y")
    assert found[".n"][0] == sum(0 in split.in_id for split in boots["splits"])


def test_missing_values_are_left_out_with_one_warning(frame):
    columns = predictions()
    columns["y"][:5] = np.nan
    boots = tq.bootstraps(frame(columns), 200, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="Left out 5 rows") as caught:
        found = tq.int_bca(boots, tq.mae, truth="y", level=0.5)
    assert len(caught) == 1
    errors = np.abs(columns["y"] - columns[".pred"])
    expected = tq.int_bca(
        tq.bootstraps(frame({"e": errors}), 200, seed=1),
        lambda rows: np.nanmean(rows["e"].to_numpy()),
        level=0.5,
    )
    assert found[".upper"][0] == pytest.approx(expected[".upper"][0])


def test_result_keys_stay_apart(frame):
    columns = predictions()
    boots = tq.bootstraps(frame(columns | {".method": columns["half"]}), 20, seed=1)
    found = assert_both_routes_agree(tq.int_pctl, boots, tq.rmse, truth="y")
    assert list(found[".term.method"]) == ["even", "odd"]


@pytest.mark.parametrize("intervals", [tq.int_t, tq.int_bca])
def test_the_jackknife_with_weights_and_groups(frame, intervals):
    """65 rows leave some over when they are dealt into groups or cut into stretches."""
    data, options = (
        frame(predictions(65)),
        {"truth": "y", "weights": tq.sampling_weights("w"), "by": "half"},
    )
    tables = [tq.bootstraps(data, 20, seed=1)]
    if intervals is tq.int_t:
        tables.append(tq.block_bootstraps(data, 20, block_length=2, seed=1))
    for boots in tables:
        assert_both_routes_agree(intervals, boots, tq.rmse, **options)


@pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")
@pytest.mark.parametrize("metrics", [(tq.rmse, tq.rsq), (tq.accuracy, tq.f_meas, tq.kap)])
def test_many_groups_get_the_intervals_of_their_own_frames(frame, metrics):
    random, n = np.random.default_rng(1), 24_000
    y, guess = random.integers(3, size=(2, n)).astype(float)
    y[::50] = np.nan
    columns = {"y": y, "guess": guess, "g": np.arange(n) % 40, "w": random.integers(0, 3, n)}
    boots, both = tq.bootstraps(frame(columns), 6, seed=1), tq.metric_set(*metrics)
    options = {"truth": "y", "estimate": "guess", "by": "g", "weights": tq.sampling_weights("w")}
    found = tq.int_pctl(boots, both, level=0.5, **options)
    expected = tq.int_pctl(boots, lambda rows: both(rows, **options), level=0.5)
    for name in (".lower", ".estimate", ".upper"):
        np.testing.assert_allclose(values(found, name), values(expected, name), atol=1e-12)
