"""Plots of confidence intervals, replicates, predictions, coverage and splits."""

from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from plotnine import geom_boxplot, geom_linerange, geom_point, geom_ribbon, geom_vline
from support import linear_columns, values

import tidyuq as tq


def drawn(plot, geom):
    return [one.geom for one in plot.layers if type(one.geom) is geom]


def terms(lower, upper, **keys):
    bounds = {".lower": lower, ".estimate": np.clip(0.5, lower, upper), ".upper": upper}
    return {"term": list("abc"), **bounds, **keys}


def test_infinite_bounds_pass_all_others_and_end_in_arrowheads(frame, texts):
    plot = tq.plot_intervals(frame(terms([-np.inf, -3, np.nan], [1, np.inf, np.nan])))
    heads = {one.aes_params.get("shape"): one.data for one in drawn(plot, geom_point)}
    assert heads["<"]["term"].tolist() == ["a"]
    assert heads[">"]["term"].tolist() == ["b"]
    assert -np.inf < plot.data[".lower"][0] < -3
    assert "Arrowheads mark infinite bounds. Missing: 1 interval." in texts(plot)


@pytest.mark.parametrize(
    ("widest", "scales", "panels"),
    [(2, None, 1), (500, None, 3), (500, "fixed", 1), (2, "free", 3)],
)
def test_terms_of_unlike_size_get_their_own_axes(widest, scales, panels, frame):
    plot = tq.plot_intervals(frame(terms([0, 0, 0], [1, 1, widest])), scales=scales)
    assert plot.data[".panel"].nunique() == panels


def test_zero_is_marked_only_where_it_is_in_view():
    lines = [
        drawn(tq.plot_intervals(pd.DataFrame(terms(low, 1))), geom_vline)[0] for low in (-1, 0.4)
    ]
    assert [len(one.data) > 0 for one in lines] == [True, False]


def test_stacked_methods_get_colours_and_other_stacks_need_by():
    stacked = pd.concat([pd.DataFrame(terms(0, 1, run=name)) for name in ("BCa", "t")])
    methods = tq.plot_intervals(stacked.rename(columns={"run": ".method"})).data
    assert methods[".series"].tolist() == ["BCa"] * 3 + ["t"] * 3
    assert methods[".y"].is_unique
    with pytest.raises(tq.TidyuqError, match="several rows.*`by=`"):
        tq.plot_intervals(stacked)
    assert set(tq.plot_intervals(stacked, by="run").data[".panel"]) == {"run: BCa", "run: t"}


def test_a_comparison_has_a_panel_for_each_metric(texts):
    folds = tq.vfold_cv(pd.DataFrame(linear_columns()), v=4, seed=1)
    fits = {
        x: tq.fit_resamples(folds, tq.workflow(f"y ~ {x}", tq.linear_reg())) for x in ("x1", "x2")
    }
    shown = texts(tq.plot_intervals(tq.compare_metrics(fits)))
    assert {"rmse", "rsq", "x2", 'Difference from method "x1" with 95% confidence interval'} <= set(
        shown
    )


def test_replicates_are_marked_with_the_percentile_interval(frame):
    boots = tq.bootstraps(frame(linear_columns()), 100, seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("y ~ x1", tq.linear_reg()))
    expected = tq.int_pctl(fits, level=0.8)
    bounds, original = (one.data for one in drawn(tq.plot_replicates(fits, level=0.8), geom_vline))
    assert values(bounds, ".value")[::2] == pytest.approx(values(expected, ".lower"))
    assert values(bounds, ".value")[1::2] == pytest.approx(values(expected, ".upper"))
    assert values(original, ".value") == pytest.approx(values(expected, ".estimate"))


@pytest.mark.parametrize("type", ["histogram", "box"])
def test_replicates_that_cannot_be_drawn_are_counted(type, texts):
    cells = [{"$a$": one, "flat": 7} for one in (1, 2, np.inf, np.nan)]
    boots = tq.bootstraps(pd.DataFrame({"x": [1, 2]}), 4, seed=1).mutate(given=cells)
    plot = tq.plot_replicates(boots, "given", type=type)
    shown = " ".join(texts(plot))
    assert plot.data[".value"].tolist() == [1, 2, 7, 7, 7, 7]
    assert bool(drawn(plot, geom_boxplot)) == (type == "box")
    assert r"\$a\$" in shown
    assert "1 infinite of 8" in shown
    assert "1 missing of 8" in shown


def predicted(n=4):
    days = [date(2024, 1, 1) + timedelta(days=at) for at in range(n)]
    return {"y": np.arange(n) % 4, ".pred": 1, ".pred_lower": 0, ".pred_upper": 2, "day": days}


def test_misses_are_marked_and_a_bound_itself_is_covered(frame):
    data = tq.plot_predictions(frame({**predicted(), ".level": 0.9}), "y").data
    assert data[".verdict"].tolist() == ["covered"] * 3 + ["missed"]
    assert set(data[".panel"]) == {"90% level: covers 75.0% of 4 rows"}


def test_many_rows_are_thinned_without_keeping_to_their_period(frame):
    plot = tq.plot_predictions(frame(predicted(8000)), "y", x="day", max_rows=200)
    assert len(plot.data) == 200
    assert (plot.data[".verdict"] == "missed").mean() == pytest.approx(0.25, abs=0.02)
    assert set(plot.data[".panel"]) == {"covers 75.0% of 8,000 rows"}
    assert "200 of 8,000" in plot.labels.caption


def test_a_band_along_dates_keeps_forecasts_and_shows_infinite_bounds(frame, texts):
    rows = {**predicted(), "y": [0, 1, 3, np.nan], ".pred_upper": [np.inf, 2, 2, 2]}
    plot = tq.plot_predictions(frame(pd.DataFrame(rows)[::-1]), "y", x="day")
    assert plot.data[".x"].dt.day.tolist() == [1, 2, 3, 4]
    assert {"covers 66.7% of 3 rows", "Arrowheads mark infinite bounds."} <= set(texts(plot))


def test_a_band_for_a_probability_judges_no_outcome(texts):
    bounds = {".pred_Yes": 0.5, ".pred_Yes_lower": 0.4, ".pred_Yes_upper": 0.6}
    data = pd.DataFrame({"y": ["No", "Yes"], "age": [20, 30], **bounds})
    plot = tq.plot_predictions(data, "y", ".pred_Yes", x="age")
    assert plot.data[".observed"].tolist() == [0, 1]
    assert {"probability of Yes", "missed"} & set(texts(plot)) == {"probability of Yes"}
    assert "age" in texts(tq.plot_predictions(data, estimate=".pred_Yes", x="age"))


@pytest.mark.parametrize(("tied", "n_bands"), [(2, 0), (1, 1), (1 + 1e-15, 1)])
def test_rows_that_differ_at_one_x_get_bars_and_no_band(tied, n_bands, frame, texts):
    centre = np.array([0, 1, tied, 3])
    bounds = {".pred": centre, ".pred_lower": centre - 1, ".pred_upper": centre + 1}
    plot = tq.plot_predictions(frame({"y": [0, 1, 4, 3], "x": [0, 1, 1, 2], **bounds}), "y", x="x")
    assert len(drawn(plot, geom_ribbon)) == n_bands
    assert sum(len(one.data) for one in drawn(plot, geom_linerange)) == 4 * (1 - n_bands)
    assert "missed" in texts(plot)


@pytest.mark.parametrize("truth", ["y", None])
@pytest.mark.parametrize(("extra", "event", "p"), [({}, "Yes", 0.7), ({".event": "No"}, "No", 0.3)])
def test_two_classes_are_drawn_by_the_events_probability(truth, extra, event, p, frame):
    rows = {"y": ["No", "Yes"], "age": [20, 30], ".pred_No": 0.3, ".pred_Yes": 0.7, **extra}
    plot = tq.plot_predictions(frame(rows), truth, x="age")
    assert plot.labels.y == f"probability of {event}"
    assert plot.data[".pred"].tolist() == [p, p]


def test_a_result_without_intervals_is_drawn_as_points(texts):
    folds = tq.vfold_cv(pd.DataFrame(linear_columns()), v=3, seed=1)
    plot = tq.plot_predictions(tq.fit_resamples(folds, tq.workflow("y ~ x1", tq.linear_reg())))
    assert len(plot.data) == 60
    assert {"Observed y", "missed"} & set(texts(plot)) == {"Observed y"}


@pytest.mark.parametrize(
    ("options", "message"), [({}, "Name the outcomes"), ({"x": "g"}, '"g" .* numbers or dates')]
)
def test_predictions_need_an_axis(options, message, frame):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.plot_predictions(frame({**predicted(), "g": "a"}), **options)


@pytest.mark.parametrize(
    ("levels", "axis"), [([0.8, 0.9], "Coverage"), ([0.5, 0.6, 0.8, 0.9], "Nominal level")]
)
def test_coverage_is_on_lines_or_a_curve(levels, axis, texts):
    blocks = [{**predicted(), ".level": one, ".method": "split"} for one in levels]
    blocks += [{**one, ".method": "wide", ".pred_upper": np.inf} for one in blocks]
    plot = tq.plot_coverage(tq.int_metrics(pd.concat(map(pd.DataFrame, blocks)), "y"))
    assert plot.labels.x == axis
    assert set(zip(plot.data[".estimate"], plot.data[".bounds"], strict=True)) == {
        (0.75, "finite"),
        (1, "infinite"),
    }
    assert {"split", "wide"} <= set(texts(plot))


def test_coverage_of_a_validation_is_its_mean(frame, texts):
    keys = {
        ".method": ["a", "a", "b", "b"],
        ".level": 0.9,
        ".metric": ["coverage", "n_infinite"] * 2,
    }
    plot = tq.plot_coverage(frame({**keys, "mean": [0.85, 0, 0.95, 0.2], "n": 5, "std_err": 0.1}))
    assert plot.data[".estimate"].tolist() == [0.85, 0.95]
    assert plot.data[".bounds"].tolist() == ["finite", "infinite"]
    assert {"a", "b"} <= set(texts(plot))


def rows_in_each_role(plot):
    boxes = plot.data
    areas = (boxes[".right"] - boxes[".left"]) * (boxes[".top"] - boxes[".bottom"]) / 0.8
    return areas.groupby(boxes[".role"], observed=True).sum().to_dict()


@pytest.mark.parametrize("n", [30, 30_000])
def test_the_area_of_a_role_is_its_number_of_rows(n, frame):
    boots = tq.bootstraps(frame({"x": np.arange(n)}), 50, seed=1)
    plot = tq.plot_splits(boots, max_splits=2)
    draws = np.array([np.bincount(boots["splits"][at].in_id, minlength=n) for at in (0, 49)])
    expected = {"analysis, repeated": draws > 1, "analysis": draws == 1, "assessment": draws == 0}
    assert rows_in_each_role(plot) == pytest.approx(
        {role: one.sum() for role, one in expected.items()}
    )
    assert len(plot.data) <= 300


def test_one_split_shows_its_sets_by_their_own_names(frame, texts):
    data = frame({"x": np.arange(100)})
    for split, sizes in [
        (tq.initial_split(data, seed=1), {"training": 75, "testing": 25}),
        (
            tq.initial_validation_split(data, prop=(0.6, 0.3), seed=1),
            {"training": 60, "validation": 30, "testing": 10},
        ),
        (tq.vfold_cv(data, 5, seed=1)["splits"][3], {"analysis": 80, "assessment": 20}),
    ]:
        assert rows_in_each_role(tq.plot_splits(split)) == pytest.approx(sizes)
    assert "Fold4" in texts(tq.plot_splits(split))


def test_splits_follow_their_index_or_a_chosen_order(frame):
    data = frame({"t": np.random.default_rng(0).permutation(20), "row": np.arange(20)})
    windows = tq.sliding_index(data, "t", lookback=9, assess_stop=5).head(1)
    boxes = tq.plot_splits(windows).data
    assert boxes[".role"].tolist() == ["analysis", "assessment", "unused"]
    assert boxes[".right"].tolist() == [10, 15, 20]
    assert len(tq.plot_splits(windows, order="row").data) > 3


def test_long_terms_wrap_and_too_many_need_boxes():
    boots = tq.bootstraps(pd.DataFrame({"x": [1, 2]}), 4, seed=1)
    title = tq.plot_replicates(boots, lambda rows: {"a" * 50: 1}).data[".panel"][0]
    assert title.split() == ["a" * 32, "a" * 18]
    with pytest.raises(tq.TidyuqError, match='100 values.*`type="box"`'):
        tq.plot_replicates(boots, lambda rows: np.arange(100))


def test_a_validation_of_intervals_is_plotted_as_it_is(frame):
    folds = tq.vfold_cv(frame(linear_columns(120)), v=3, seed=1)
    result = tq.int_validate(folds, tq.workflow("y ~ x1", tq.linear_reg()), level=0.8)
    coverage = tq.plot_coverage(result).data[".estimate"]
    titles = tq.plot_predictions(result).data[".panel"].cat.categories
    assert [title.split()[-4] for title in titles] == [f"{one:.1%}" for one in coverage]


def test_methods_by_many_groups_get_colours_and_fit_a_page(texts):
    rows = pd.MultiIndex.from_product([range(28), list("abcde")], names=["site", ".method"])
    plot = tq.plot_coverage(
        rows.to_frame(index=False).assign(**{".level": 0.9}, n=50, coverage=0.9)
    )
    assert set("abcde") <= set(texts(plot))
    assert plot.draw().get_size_inches()[1] < 14


def test_tick_labels_of_a_comparison_do_not_collide():
    bounds = {".lower": [-32e3, -2700, -0.1], ".estimate": 0, ".upper": [11e3, 1000, 0.3]}
    keys = {".metric": ["rmse", "mae", "rsq"], ".method": "tree", ".reference": "line"}
    figure = tq.plot_intervals(pd.DataFrame(keys | bounds)).draw()
    figure.draw_without_rendering()
    for axes in figure.axes:
        boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
        assert len(boxes) >= 2
        assert all(right.x0 - left.x1 > 5 for left, right in pairwise(boxes))


def test_narrow_panels_have_two_ticks_and_one_at_zero():
    lower, upper = [-0.0006, -0.0135, -1, 1.15, 0.9], [0.003, 0.004, 6.5, 2.85, 1.08]
    bounds = {".lower": lower, ".estimate": upper, ".upper": upper}
    plot = tq.plot_intervals(pd.DataFrame({"term": list("abcde"), **bounds}), scales="free")
    for axes, low in zip(plot.draw().axes, lower, strict=True):
        assert len(axes.get_xticks()) >= 2
        assert (0 in axes.get_xticks()) == (low < 0)


def test_a_ratio_is_set_against_one_and_a_difference_against_zero():
    bounds = {".lower": 2, ".estimate": 3, ".upper": 4}
    rows = pd.DataFrame({"term": "wage", ".contrast": ["a / b", "a - b"], **bounds})
    (line,) = drawn(tq.plot_intervals(rows), geom_vline)
    assert line.data[".no_effect"].tolist() == [1, 0]


def test_intervals_that_are_all_missing_are_counted(texts):
    rows = pd.DataFrame({"term": ["a"], ".lower": np.nan, ".estimate": np.nan, ".upper": np.nan})
    assert "Missing: 1 interval." in texts(tq.plot_intervals(rows))
