"""Plots, made and drawn, beside the same picture from pandas and plotnine."""

from functools import partial

import matplotlib
import numpy as np
import pandas as pd
import plotnine as gg
from harness import Case

import tidyuq as tq
from sweeps.calibration import along_a_curve, in_bins, in_windows
from sweeps.metrics import predictions

matplotlib.use("Agg")


def drawn(ours, plain, source, sizes=(500, 500_000), kind="two classes", **options) -> Case:
    """`source` turns a frame of predictions into what both plots start from."""

    def prepare(n, build):
        given = source(build(predictions(n, kind)))
        return lambda: ours(given, **options).draw(), lambda: plain(given).draw()

    return Case(ours.__name__, "made and drawn", prepare, sizes)


def same(data):
    return data


def curve_over_histogram(data, x, y):
    counts, edges = np.histogram(data[".pred_1"], 25, (0, 1))
    bars = pd.DataFrame({"x": edges[:-1] + 0.02, "y": 0.15 * counts / counts.max()})
    curve = pd.DataFrame({"x": x, "y": y})
    plot = gg.ggplot(curve, gg.aes("x", "y")) + gg.geom_col(data=bars) + gg.geom_abline()
    return plot + gg.geom_line() + gg.geom_point()


def binned(data):
    table, (lower, upper) = in_bins(data)
    plot = curve_over_histogram(data, table["mean"], table["events"] / table["total"])
    return plot + gg.geom_linerange(gg.aes(ymin=list(lower), ymax=list(upper)))


def windowed(data):
    means = pd.DataFrame(in_windows(data))
    return curve_over_histogram(data, means[".pred_1"], means["y"])


def smoothed(data):
    return curve_over_histogram(data, np.linspace(0.01, 0.99, 101), along_a_curve(data))


def scatter(data):
    plot = gg.ggplot(data, gg.aes(".pred", "y")) + gg.geom_point(alpha=0.1) + gg.geom_abline()
    labels = gg.labs(x="Predicted y", y="Observed y", caption="The curve is the mean outcome.")
    return plot + gg.geom_smooth(method="lm") + gg.coord_fixed() + labels + gg.theme_light()


def with_bounds(data):
    return tq.int_conformal_split(data, truth="y").augment(data)


def error_bars(data):
    marked = data.assign(covered=data["y"].between(data[".pred_lower"], data[".pred_upper"]))
    bars = gg.geom_pointrange(gg.aes(ymin=".pred_lower", ymax=".pred_upper"))
    mapping = gg.aes("y", ".pred", colour="covered", shape="covered")
    marked["title"] = f"covers {marked['covered'].mean():.1%} of {len(marked):,} rows"
    plot = gg.ggplot(marked, mapping) + bars + gg.geom_abline() + gg.facet_wrap("title")
    return plot + gg.labs(x="Observed y", y="Predicted y") + gg.theme_light()


def ranges(term, lower, middle, upper, table):
    mapping = gg.aes(f"factor({term})", middle, ymin=lower, ymax=upper)
    return gg.ggplot(table, mapping) + gg.geom_pointrange() + gg.coord_flip()


def lines(table):
    mapping = gg.aes(".threshold", ".estimate", colour=".metric")
    return gg.ggplot(table, mapping) + gg.geom_line()


def mean_outcome(rows):
    return rows["y"].mean()


def histogram(boots):
    means = pd.DataFrame({"mean": [mean_outcome(tq.analysis(one)) for one in boots["splits"]]})
    return gg.ggplot(means, gg.aes("mean")) + gg.geom_histogram(bins=30)


def tiles(folds):
    return gg.ggplot(tq.tidy(folds), gg.aes(".row", "id", fill=".set")) + gg.geom_tile()


CASES = [
    drawn(tq.cal_plot_breaks, binned, same, truth="y"),
    drawn(tq.cal_plot_windowed, windowed, same, (500_000,), truth="y"),
    drawn(tq.cal_plot_logistic, smoothed, same, (100_000,), truth="y"),
    drawn(
        tq.cal_plot_regression, scatter, same, (500, 100_000), "numbers", truth="y", smooth=False
    ),
    drawn(tq.plot_predictions, error_bars, with_bounds, (500, 20_000), "numbers", truth="y"),
    drawn(
        tq.plot_coverage,
        partial(ranges, "g", "coverage_lower", "coverage", "coverage_upper"),
        lambda data: tq.int_metrics(with_bounds(data), "y", by="g"),
        (500,),
        "numbers",
    ),
    drawn(
        tq.plot_intervals,
        partial(ranges, "term", ".lower", ".estimate", ".upper"),
        lambda data: tq.reg_intervals(data, "y ~ .pred + g + w", times=100, seed=1),
        (500,),
        "numbers",
    ),
    drawn(tq.plot_thresholds, lines, lambda data: tq.threshold_perf(data, "y"), (500,)),
    drawn(
        tq.plot_replicates,
        histogram,
        lambda data: tq.bootstraps(data, 500, seed=1),
        (500,),
        statistics=mean_outcome,
    ),
    drawn(tq.plot_splits, tiles, lambda data: tq.vfold_cv(data, 5, seed=1), (500, 2000)),
]
