"""What holds for every plot."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from plotnine import facet_wrap, ggplot, labs, theme_bw
from support import make_frame

import tidyuq as tq

ODD, PRICES = "2nd $a_$", r"$10%-$20%"


def rows(by):
    random = np.random.default_rng(0)
    x = random.normal(size=240)
    numbers = {
        "y": x + random.normal(size=240),
        ".pred": x,
        ".pred_lower": x - 1,
        ".pred_upper": x + 1,
    }
    p = random.random(240)
    classes = {"c": random.random(240) < p, "p": p}
    keys = {by: [PRICES, "<script>", None] * 80, ".type": ["uncalibrated", "calibrated"] * 120}
    return {**numbers, **classes, **keys, ".level": 0.9}


def intervals(data, by):
    return tq.int_pctl(tq.bootstraps(data, 40, seed=1), tq.rmse, truth="y", by=by)


PLOTS = {
    "cal_plot_breaks": lambda data, by: tq.cal_plot_breaks(data, "c", "p", by=by),
    "cal_plot_windowed": lambda data, by: tq.cal_plot_windowed(data, "c", "p", by=by),
    "cal_plot_logistic": lambda data, by: tq.cal_plot_logistic(data, "c", "p", by=by),
    "cal_plot_regression": lambda data, by: tq.cal_plot_regression(data, "y", by=by),
    "plot_intervals": lambda data, by: tq.plot_intervals(intervals(data, by), by=by),
    "plot_replicates": lambda data, by: tq.plot_replicates(
        tq.bootstraps(data, 20, seed=1), tq.rmse, truth="y", by=by
    ),
    "plot_predictions": lambda data, by: tq.plot_predictions(data, "y", by=by),
    "plot_coverage": lambda data, by: tq.plot_coverage(tq.int_metrics(data, "y", by=by), by=by),
    "plot_thresholds": lambda data, by: tq.plot_thresholds(
        tq.threshold_perf(data, "c", "p", by=by, costs={"fn": 2, "fp": 1}), by=by
    ),
    "plot_decision_curve": lambda data, by: tq.plot_decision_curve(data, "c", "p", by=by),
    "plot_drift": lambda data, by: tq.plot_drift(tq.drift_test(data, "y", by=by, seed=1), by=by),
    "plot_splits": lambda data, by: tq.plot_splits(tq.vfold_cv(data, 3, seed=1), by=by),
}


def test_every_plot_is_listed_here():
    without_groups = {"cal_plot_optimism", "plot_pit", "plot_tuning"}
    assert set(PLOTS) | without_groups == {name for name in tq.__all__ if "plot_" in name}


@pytest.mark.parametrize("name", PLOTS)
def test_groups_get_panels_whose_titles_stay_text(name):
    plot = PLOTS[name](make_frame(rows(ODD), "polars"), ODD)
    assert type(plot) is ggplot
    figure = plot.draw()
    figure.savefig(io.BytesIO(), dpi=20)
    shown = " ".join(one.get_text() for one in figure.findobj(Text))
    for value in (r"\$10%-\$20%", "<script>", "missing"):
        assert rf"2nd \$a_\$: {value}" in shown


@pytest.mark.parametrize("name", sorted(set(PLOTS) - {"plot_splits"}))
def test_it_takes_a_theme_labels_and_facets(name, texts):
    plot = PLOTS[name](pd.DataFrame(rows("group")), "group")
    shown = texts(plot + theme_bw() + labs(title="Mine", x="Across") + facet_wrap(".type"))
    assert {"Mine", "Across", "uncalibrated", "calibrated"} <= set(shown)
    assert not any("group:" in text for text in shown)


@pytest.mark.parametrize("name", PLOTS)
def test_pandas_and_polars_give_one_plot(name):
    first, second = (
        PLOTS[name](make_frame(rows("g"), one), "g").data for one in ("pandas", "polars")
    )
    pd.testing.assert_frame_equal(first, second)


def test_an_integer_can_name_the_groups(texts):
    assert "0: <script>" in " ".join(
        texts(tq.cal_plot_breaks(pd.DataFrame(rows(0)), "c", "p", by=0))
    )


def test_too_many_panels_are_refused():
    with pytest.raises(tq.TidyuqError, match="240 panels.*`by`"):
        tq.plot_predictions(pd.DataFrame(rows("g")), "y", by="p")


@pytest.mark.parametrize("plot", [tq.plot_intervals, tq.plot_coverage, tq.plot_thresholds])
def test_another_kind_of_frame_is_refused(plot):
    with pytest.raises(tq.TidyuqError, match="has no column.*Give the result of"):
        plot(pd.DataFrame(rows("g")))
