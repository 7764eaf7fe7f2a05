"""Plots of thresholds, net benefit and drift."""

import numpy as np
import pandas as pd
from support import calibrated_rows, values

import tidyuq as tq

MEAN = tq.workflow("y ~ 1", tq.linear_reg())
GROWING = {"y": np.random.default_rng(0).normal(size=400) * np.repeat([1, 4], 200)}


def test_the_alarm_of_folds_is_drawn_at_its_row_of_the_data(frame):
    watched = tq.drift_test(tq.fit_resamples(tq.vfold_cv(frame(GROWING), 4, seed=1), MEAN), seed=1)
    drawn = tq.plot_drift(watched).data
    assert drawn[".x"].tolist() == values(watched, ".row").tolist()
    assert 200 < drawn[".x"][drawn[".alarm"]].min() < 230


def test_the_alarm_of_windows_is_drawn_at_its_origin(frame):
    windows = tq.sliding_window(frame(GROWING), lookback=20, assess_stop=3)
    drawn = tq.plot_drift(tq.drift_test(tq.fit_resamples(windows, MEAN), seed=1)).data
    assert 200 < drawn[".x"][drawn[".alarm"]].min() < 260


def test_drift_is_drawn_in_the_time_zone_of_the_index(texts):
    hours = pd.date_range("2024-01-01", periods=400, freq="h", tz="Asia/Tokyo")
    rows = pd.DataFrame({**GROWING, ".pred": 0, "hour": hours})
    plot = tq.plot_drift(tq.drift_test(rows, "y", index="hour", seed=1), index="hour")
    assert plot.data[".x"].dt.hour.tolist() == hours.hour.tolist()
    assert "hour" in texts(plot)


def test_one_confident_false_positive_does_not_flatten_net_benefit():
    rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.6, 1 - 1e-9, 0.9]})
    drawn = tq.plot_thresholds(tq.threshold_perf(rows, "y", metrics=tq.net_benefit)).data
    assert -0.5 <= drawn[".estimate"].min() < 0
    assert drawn[".estimate"].max() == 0.5


def test_each_of_many_models_has_its_own_decision_curve():
    rows = pd.concat(pd.DataFrame(calibrated_rows()).assign(**{".config": c}) for c in "abcdefghi")
    (axes,) = tq.plot_decision_curve(rows, "y").draw().axes
    assert len({line.get_color() for line in axes.get_lines()}) == 9 + 2
