"""Calibration tables."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from support import as_pandas, calibrated_rows, linear_columns, reference, values

import tidyuq as tq

TABLES = [tq.cal_table_breaks, tq.cal_table_windowed, tq.cal_table_logistic]


def simulated(rate, n=400):
    random = np.random.default_rng(0)
    p = random.uniform(0.01, 0.99, n)
    return pd.DataFrame({"y": (random.random(n) < rate(p)) * 1, ".pred_1": p})


def assert_same(found, expected, **options):
    pd.testing.assert_frame_equal(
        as_pandas(found).reset_index(drop=True), as_pandas(expected), check_dtype=False, **options
    )


def test_bins_equal_probably(frame):
    expected = reference("binary_table_breaks")
    found = as_pandas(tq.cal_table_breaks(frame(reference("binary_input")), "truth"))
    assert_same(found[expected.columns], expected, atol=1e-9, rtol=0)
    assert set(found[".event"]) == {"PS"}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("column", [".pred_0", ".pred_1"])
def test_a_bin_holds_its_upper_edge(column, dtype, frame):
    data = frame({"y": np.arange(11) % 2, column: (np.arange(11) / 10).astype(dtype)})
    assert values(tq.cal_table_breaks(data, "y"), "total").tolist() == [2] + [1] * 9


def test_bins_of_equal_count(frame):
    rows = simulated(np.sqrt)
    rows[".pred_1"] **= 40
    found = tq.cal_table_breaks(frame(rows), "y", num_breaks=5, binning="count")
    expected = rows.groupby(rows[".pred_1"].rank(method="first").sub(1) // 80).mean()
    assert values(found, "total").tolist() == [80] * 5
    assert values(found, "event_rate") == pytest.approx(expected["y"])
    assert values(found, "predicted_mean") == pytest.approx(expected[".pred_1"], rel=1e-6, abs=0)


def test_tied_probabilities_share_a_bin_of_equal_count(frame):
    data = frame({"y": np.arange(10) % 2, ".pred_1": [0] * 6 + [0.3, 0.4, 1, 1]})
    found = tq.cal_table_breaks(data, "y", num_breaks=5, binning="count")
    assert values(found, "total").tolist() == [6, 2, 2]


@pytest.mark.parametrize(
    ("size", "step", "count"), [(0.1, None, 21), (0.3, 0.1, 11), (0.2, 0.3, 5), (0.1, 0.01, 101)]
)
def test_windows_equal_a_plain_count(size, step, count, frame):
    rows = calibrated_rows()
    found = as_pandas(tq.cal_table_windowed(frame(rows), "y", window_size=size, step_size=step))
    assert len(found) == count
    assert (found["bin_upper"] - found["bin_lower"]).max() == pytest.approx(size)
    for window in found.itertuples():
        inside = (rows[".pred_1"] >= window.bin_lower) & (rows[".pred_1"] <= window.bin_upper)
        assert (window.total, window.events) == (inside.sum(), rows["y"][inside].sum())


def test_the_logistic_line_equals_statsmodels(frame):
    rows = simulated(np.sqrt)
    found = tq.cal_table_logistic(frame(rows), "y", smooth=False, conf_level=0.8)
    fit = sm.GLM(rows["y"], sm.add_constant(logit(rows[".pred_1"])), sm.families.Binomial()).fit(
        tol=1e-12
    )
    expected = fit.get_prediction(sm.add_constant(logit(values(found, "estimate")))).summary_frame(
        0.2
    )
    for ours, theirs in [("prob", "mean"), ("lower", "mean_ci_lower"), ("upper", "mean_ci_upper")]:
        assert values(found, ours) == pytest.approx(expected[theirs], abs=1e-6)


def test_the_smooth_curve_follows_a_bend_that_the_line_misses(frame):
    def rate(p):
        return expit(2 * np.sin(logit(p)))

    def error(smooth):
        found = tq.cal_table_logistic(frame(simulated(rate, 20_000)), "y", smooth=smooth)
        return np.abs(values(found, "prob") - rate(values(found, "estimate"))).mean()

    assert error(True) < 0.02 < 0.1 < error(False)


@pytest.mark.parametrize("smooth", [True, False])
@pytest.mark.parametrize(
    ("y", "p", "ends"),
    [
        ([1] * 3 + [0] * 7, [0.5] * 10, [0.3, 0.3]),
        ([0, 0, 1, 1], [0, 0.2, 0.8, 1], [0, 1]),
        ([0, 0, 0], [0.1, 0.2, 0.3], [0, 0]),
    ],
)
def test_degenerate_rows_give_a_curve_within_its_band(y, p, ends, smooth, frame):
    found = as_pandas(tq.cal_table_logistic(frame({"y": y, ".pred_1": p}), "y", smooth=smooth))
    assert found["prob"].iloc[[0, -1]].tolist() == pytest.approx(ends, abs=1e-3)
    assert (found["upper"] - found["lower"]).min() > 0.3


@pytest.mark.parametrize("table", [*TABLES, tq.threshold_perf])
def test_weights_are_repeats_and_groups_are_apart(table, frame):
    rows = simulated(np.sqrt).assign(w=np.arange(400) % 3, g=["a", "b"] * 200)
    rows.loc[0, "g"] = "weightless"
    found = as_pandas(table(frame(rows), "y", weights=tq.frequency_weights("w"), by="g"))
    assert found["g"].unique().tolist() == ["a", "b"]
    repeated = rows.loc[rows.index.repeat(rows["w"])].query("g == 'b'")
    assert_same(found.query("g == 'b'").drop(columns="g"), table(repeated, "y"), atol=1e-5)


@pytest.mark.parametrize("table", TABLES)
def test_each_of_several_classes_is_the_event_in_turn(table, frame):
    rows = reference("multiclass_input")
    found = as_pandas(table(frame(rows), "truth"))
    assert found[".event"].unique().tolist() == ["F", "L", "M", "VF"]
    alone = table(pd.DataFrame({"y": rows["truth"] == "M", "p": rows[".pred_M"]}), "y", "p")
    assert_same(found[found[".event"] == "M"], alone.assign(**{".event": "M"}))
    assert_same(found[found[".event"] == "M"], table(frame(rows), "truth", event="M"))


@pytest.mark.parametrize("table", TABLES)
def test_a_higher_conf_level_widens_the_bounds(table):
    narrow, wide = (table(simulated(np.sqrt), "y", conf_level=one) for one in (0.5, 0.99))
    assert (wide["upper"] - wide["lower"] > narrow["upper"] - narrow["lower"]).all()


def test_a_result_counts_each_row_once_for_each_type(frame):
    folds = tq.vfold_cv(frame(linear_columns(200)), v=4, repeats=2, seed=1)
    fits = tq.fit_resamples(folds, tq.workflow("event ~ x1 + x2", tq.logistic_reg()))
    assert values(tq.cal_table_breaks(fits, by="g"), "total").sum() == pytest.approx(200)
    found = as_pandas(tq.cal_table_breaks(tq.cal_validate_logistic(fits)))
    totals = found.groupby(".type")["total"].sum().to_dict()
    assert totals == pytest.approx({"uncalibrated": 200, "calibrated": 200})


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (tq.cal_table_breaks, {"num_breaks": 0}),
        (tq.cal_table_breaks, {"binning": "quantile"}),
        (tq.cal_table_breaks, {"conf_level": 90}),
        (tq.cal_table_windowed, {"window_size": 10}),
        (tq.cal_table_windowed, {"step_size": 0}),
        (tq.cal_table_logistic, {"smooth": "no"}),
    ],
)
def test_bad_options_are_named(table, options):
    with pytest.raises(tq.TidyuqError, match=f"`{next(iter(options))}` must be"):
        table(pd.DataFrame(calibrated_rows()), "y", **options)


def test_bins_of_equal_count_have_equal_weight(frame):
    data = frame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.2, 0.3, 0.4], "w": [3, 1, 1, 1]})
    table = tq.cal_table_breaks(
        data, "y", num_breaks=2, binning="count", weights=tq.frequency_weights("w")
    )
    assert list(table["total"]) == [3, 3]


@pytest.mark.parametrize("table", [tq.cal_table_breaks, tq.cal_table_windowed])
@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_groups_that_are_tabled_together_get_their_own_tables(frame, table, classes):
    random = np.random.default_rng(1)
    chances = random.dirichlet(np.ones(len(classes)), 400)
    data = pd.DataFrame(chances, columns=[f".pred_{one}" for one in classes]).assign(
        y=random.choice(list(classes), 400), g=np.arange(400) % 5, w=random.integers(0, 3, 400)
    )
    data.loc[data["g"] == 2, "w"] = 0
    alone = [
        table(data[data["g"] == g], "y", by="g", weights=tq.frequency_weights("w"))
        for g in (0, 1, 3, 4)
    ]
    found = as_pandas(table(frame(data), "y", by="g", weights=tq.frequency_weights("w")))
    pd.testing.assert_frame_equal(found, pd.concat(alone, ignore_index=True), check_dtype=False)


@pytest.mark.parametrize(
    ("table", "option"),
    [(tq.cal_table_breaks, {"num_breaks": 10**12}), (tq.cal_table_windowed, {"step_size": 1e-12})],
)
def test_more_bins_than_memory_holds_are_refused(table, option):
    with pytest.raises(tq.TidyuqError, match=next(iter(option))):
        table(pd.DataFrame({"y": [0, 1], ".pred_1": [0.2, 0.7]}), "y", **option)
