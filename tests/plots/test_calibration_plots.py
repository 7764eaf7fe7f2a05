"""Plots of calibration and thresholds."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from plotnine import geom_rect
from support import calibrated_rows, linear_columns, reference, values

import tidyuq as tq


def rectangles(plot):
    (layer,) = [one for one in plot.layers if isinstance(one.geom, geom_rect)]
    return layer.geom.data


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("breaks", {"num_breaks": 5, "binning": "count"}),
        ("windowed", {"window_size": 0.3, "step_size": 0.2}),
        ("logistic", {"smooth": False}),
    ],
)
def test_the_data_is_the_table(kind, options, frame):
    data = frame(reference("binary_input").assign(w=lambda rows: rows.index % 3))
    options = {**options, "conf_level": 0.8, "event": "WS", "weights": tq.frequency_weights("w")}
    plot = getattr(tq, f"cal_plot_{kind}")(data, "truth", **options)
    table = getattr(tq, f"cal_table_{kind}")(data, "truth", **options)
    assert values(plot.data, "upper") == pytest.approx(values(table, "upper"))
    assert plot.labels.x == "Predicted probability of WS"
    assert "80%" in plot.labels.caption


def test_a_validation_shows_before_and_after(texts):
    folds = tq.vfold_cv(pd.DataFrame(linear_columns(200)), v=4, seed=1)
    fits = tq.fit_resamples(folds, tq.workflow("event ~ x1", tq.logistic_reg()))
    plot = tq.cal_plot_breaks(tq.cal_validate_isotonic(fits))
    assert list(plot.data[".panel"].cat.categories) == ["uncalibrated", "calibrated (isotonic)"]
    assert "calibrated (isotonic)" in texts(plot)


def test_classes_get_panels_in_their_declared_order(frame):
    rows = reference("multiclass_input").astype(
        {"truth": pd.CategoricalDtype(["VF", "F", "M", "L"])}
    )
    panels = tq.cal_plot_windowed(frame(rows), "truth").data[".panel"].cat.categories
    assert list(panels) == ["class: VF", "class: F", "class: M", "class: L"]


def test_the_histogram_counts_predictions_below_the_curve(frame):
    data = frame({"y": [0, 1, 1], ".pred_1": [0.1, 0.1, 0.9], "w": [1, 3, 1]})
    plot = tq.cal_plot_breaks(data, "y", weights=tq.frequency_weights("w"))
    bars = rectangles(plot)
    heights = bars[".top"] - plot.coordinates.limits.y[0]
    assert ((bars[".left"] + bars[".right"]) / 2).tolist() == pytest.approx([0.1, 0.9])
    assert heights[0] / heights[1] == pytest.approx(4)
    assert (bars[".top"] < 0).all()


@pytest.mark.parametrize("plot", [tq.cal_plot_breaks, tq.cal_plot_logistic, tq.cal_plot_regression])
def test_equal_predictions_can_be_drawn(plot, texts):
    shown = texts(plot(pd.DataFrame({"y": [0, 1, 1], ".pred": 0.5}), "y"))
    assert any(text.startswith("Observed") for text in shown)


def test_the_regression_curve_is_the_mean_outcome(frame):
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 20_000)
    y = x**2 + random.normal(size=len(x))
    data = frame({"y": y, ".pred": x, "w": 2})
    plot = tq.cal_plot_regression(data, "y", weights=tq.frequency_weights("w"))
    assert values(plot.data, ".observed") == pytest.approx(plot.data[".pred"] ** 2, abs=0.15)
    assert rectangles(plot)[".rows"].sum() == 40_000
    line = tq.cal_plot_regression(data, "y", smooth=False, conf_level=0.8).data
    expected = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC3")
    expected = expected.get_prediction(sm.add_constant(line[".pred"]))
    assert line[["lower", "upper"]].to_numpy() == pytest.approx(
        expected.conf_int(alpha=0.2), abs=1e-8
    )


def test_the_least_cost_is_marked(texts):
    data = pd.DataFrame(calibrated_rows())
    costs = {"fn": 4, "fp": 1}
    performance = tq.threshold_perf(
        data, "y", thresholds=[0.1, 0.2, 1], metrics=tq.precision, costs=costs
    )
    assert {"least: 0.4 at 0.2", "mean cost per row", "precision"} <= set(
        texts(tq.plot_thresholds(performance))
    )


def test_stacked_threshold_results_need_by():
    performance = tq.threshold_perf(pd.DataFrame(calibrated_rows()), "y")
    stacked = pd.concat([performance.assign(model=name) for name in "ab"])
    with pytest.raises(tq.TidyuqError, match="several rows.*`by=`"):
        tq.plot_thresholds(stacked)
    assert set(tq.plot_thresholds(stacked, by="model").data[".panel"]) == {"model: a", "model: b"}


def test_panels_side_by_side_have_fewer_labels(frame):
    rows = {"y": [0, 1] * 4, ".pred_1": [0.2, 0.7] * 4, "g": list("aabbccdd")}
    for by, count in [(None, 5), ("g", 3)]:
        axes = tq.cal_plot_breaks(frame(rows), "y", by=by).draw().axes[-1]
        assert len(axes.get_xticks()) == count
