"""A bound on one side takes all of the misses, in every method."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, QuantileRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import as_pandas, linear_columns, values, zero_model_rows

import tidyuq as tq

TRAIN, CAL, NEW = (pd.DataFrame(linear_columns(n, n)) for n in (60, 61, 4))
LINE = tq.workflow("y ~ x1", tq.linear_reg())
ENDS = {
    "lower": (".pred_lower", ".pred_upper", np.inf),
    "upper": (".pred_upper", ".pred_lower", -np.inf),
}
each_side = pytest.mark.parametrize("side", ENDS)


def boot_fits(workflow=LINE):
    return tq.fit_resamples(tq.bootstraps(TRAIN, 200, seed=1), workflow)


@each_side
@pytest.mark.parametrize(
    "make",
    [
        lambda **side: tq.int_analytic(LINE.fit(TRAIN), **side),
        lambda **side: tq.int_conformal_split(CAL, LINE.fit(TRAIN), score="signed", **side),
        lambda **side: tq.int_boot_pred(boot_fits(), **side),
        lambda **side: tq.int_boot_conf(boot_fits(), **side),
    ],
    ids=["analytic", "split", "boot_pred", "boot_conf"],
)
def test_a_bound_at_90_is_an_end_of_the_equal_tailed_interval_at_80(frame, make, side):
    own, other, limit = ENDS[side]
    found = make(side=side).predict(frame(NEW), level=0.9)
    np.testing.assert_allclose(values(found, own), make().predict(NEW, level=0.8)[own])
    assert set(values(found, other)) == {limit}
    assert set(values(found, ".level")) == {0.9}


@pytest.mark.parametrize(("side", "expected"), [("lower", [2, np.inf]), ("upper", [-np.inf, 18])])
def test_one_sided_conformal_bounds_use_signed_errors(frame, side, expected):
    rows, new = frame(zero_model_rows(19)), frame({".pred": [0.0]})
    split = tq.int_conformal_split(rows, truth="y", side=side)
    quantile = tq.int_conformal_quantile(rows, truth="y", level=0.9, side=side, **{side: ".pred"})
    for intervals in (split, quantile):
        found = intervals.predict(new, level=0.9)
        assert [found[".pred_lower"][0], found[".pred_upper"][0]] == expected


def test_the_quantile_model_aims_at_the_whole_level():
    aimed = QuantileRegressor(quantile=0.8, alpha=0).fit(TRAIN[["x1"]], TRAIN["y"])
    shift = np.sort(CAL["y"] - aimed.predict(CAL[["x1"]]))[49]  # the rank is ceil(62 * 0.8)
    options = {"model": QuantileRegressor(alpha=0), "level": 0.8, "side": "upper"}
    found = tq.int_conformal_quantile(CAL, LINE.fit(TRAIN), train_data=TRAIN, **options)
    np.testing.assert_allclose(
        found.predict(NEW)[".pred_upper"], aimed.predict(NEW[["x1"]]) + shift
    )


@each_side
@pytest.mark.parametrize("level", [0.3, 0.9])
@pytest.mark.parametrize(
    "model", [tq.linear_reg(), make_pipeline(StandardScaler(), LinearRegression())], ids=str
)
def test_a_full_conformal_bound_is_the_edge_of_the_outcomes_that_conform(model, level, side):
    intervals = tq.int_conformal_full(TRAIN, tq.workflow("y ~ x1", model), side=side)
    bound, sign = (
        intervals.predict(NEW[:1], level=level)[ENDS[side][0]].item(),
        -np.sign(ENDS[side][2]),
    )

    def conforms(candidate):
        x, y = np.append(TRAIN["x1"], NEW["x1"][0]), np.append(TRAIN["y"], candidate)
        scores = sign * (y - np.polyval(np.polyfit(x, y, 1), x))
        return (scores < scores[-1]).sum() < np.ceil(61 * level)

    assert conforms(bound - sign * 0.01)
    assert not conforms(bound + sign * 0.01)


@each_side
def test_an_adaptive_bound_misses_as_often_as_asked_of_a_biased_forecast(frame, side):
    series = frame({"y": 3 + np.random.default_rng(1).normal(size=2000), ".pred": 0.0})
    found = tq.int_conformal_adaptive(series, "y", level=0.9, side=side)
    assert tq.int_metrics(found, "y")["coverage"][0] == pytest.approx(0.9, abs=0.01)
    assert np.median(values(found, ENDS[side][0])) == pytest.approx(
        3 + 1.28 * (1 if side == "upper" else -1), abs=0.2
    )


def test_the_open_end_is_the_end_of_the_range():
    counts = tq.workflow("count ~ x1", tq.poisson_reg())
    for intervals in (
        tq.int_analytic(counts.fit(TRAIN), side="upper"),
        tq.int_conformal_split(CAL, counts.fit(TRAIN), side="upper"),
        tq.add_intervals(counts, side="upper").fit(TRAIN, seed=1),
    ):
        assert set(intervals.predict(NEW)[".pred_lower"]) == {0}
    classes = tq.workflow("event ~ x1", tq.logistic_reg()).fit(TRAIN)
    both = tq.int_analytic(classes, type="conf_int").predict(NEW, level=0.8)
    found = tq.int_analytic(classes, type="conf_int", side="lower").predict(NEW, level=0.9)
    np.testing.assert_allclose(found.filter(like="lower"), both.filter(like="lower"))
    assert (found.filter(like="upper") == 1).all(axis=None)


def test_a_one_sided_band_lies_between_the_two_sided_ones():
    grid, fits = pd.DataFrame({"x1": np.linspace(-3, 3, 20)}), boot_fits()
    one = tq.int_boot_conf(fits, simultaneous=True, side="upper").predict(grid, level=0.9)
    both = tq.int_boot_conf(fits, simultaneous=True)
    narrow, wide = (both.predict(grid, level=level)[".pred_upper"] for level in (0.8, 0.9))
    assert narrow.sum() < one[".pred_upper"].sum() < wide.sum()


def test_validation_hands_groups_and_side_to_each_method(frame):
    rows = pd.DataFrame(linear_columns(600))
    rows["y"] += 6 * (rows["g"] == "b")  # which the model cannot see
    options = {"methods": ["split", "cv_signed"], "level": 0.8, "side": "upper"}
    results = tq.int_validate(tq.vfold_cv(frame(rows), 3, seed=1), LINE, by="g", **options)
    found = as_pandas(tq.collect_metrics(results, by="g")).query("`.metric` == 'coverage'")
    np.testing.assert_allclose(found["mean"], [0.8] * 6, atol=0.09)
    assert set(values(tq.collect_predictions(results), ".pred_lower")) == {-np.inf}
    with pytest.raises(tq.TidyuqError, match="cannot calibrate groups apart"):
        tq.int_validate(tq.vfold_cv(rows, 3, seed=1), LINE, methods="analytic", by="g")


def test_an_unknown_side_is_refused():
    with pytest.raises(tq.TidyuqError, match='`side` must be one of "both"'):
        tq.add_intervals(LINE, side="left")


@each_side
@pytest.mark.parametrize("formula", ["y ~ x1", "log(size) ~ x1"])
def test_a_bound_is_scored_by_its_pinball_loss(frame, formula, side):
    """On a log scale the open lower end is 0, and so the bounds alone would not show the side."""
    rows, truth = frame(TRAIN.assign(size=np.exp(TRAIN["y"]))), "size" if "log" in formula else "y"
    folds, line = tq.vfold_cv(rows, 3, seed=1), tq.workflow(formula, tq.linear_reg())
    for results in (
        tq.fit_resamples(folds, tq.add_intervals(line, level=0.8, side=side)),
        tq.int_validate(folds, line, methods="cv", level=0.8, side=side),
    ):
        found = tq.collect_predictions(results)
        y, bound = values(found, truth), values(found, ENDS[side][0])
        loss = mean_pinball_loss(y, bound, alpha=0.8 if side == "upper" else 0.2)
        expected = [np.mean(bound - y) * (1 if side == "upper" else -1), loss / 0.2]
        names = ["width", "interval_score"]
        means = as_pandas(tq.collect_metrics(results)).set_index(".metric")["mean"]
        np.testing.assert_allclose(means[names], expected)
        for scores in map(as_pandas, (tq.int_metrics(found, truth), tq.int_metrics(results))):
            np.testing.assert_allclose(scores[[*names, "n_infinite"]], [[*expected, 0]])


def test_the_side_goes_with_its_bounds():
    fit = LINE.fit(TRAIN)
    upper = tq.int_analytic(fit, side="upper").augment(CAL)
    assert set(upper[".side"]) == {"upper"}
    both = tq.int_analytic(fit).augment(upper)
    for later in (both, fit.augment(upper), tq.int_conformal_adaptive(upper, "y")):
        assert ".side" not in later
    widths = [tq.int_metrics(one, "y")["width"].item() for one in (upper, both)]
    assert tq.int_metrics(pd.concat([upper, both]), "y")["width"].tolist() == pytest.approx(widths)
