"""Intervals and sets beside steps, repeats, clusters and groups."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import QuantileRegressor
from support import linear_columns, values

import tidyuq as tq

TRAIN, CAL, NEW = (pd.DataFrame(linear_columns(n, seed=n)) for n in (60, 50, 8))
LINE = tq.workflow("y ~ x1 + x2", tq.linear_reg())
ODDS = tq.workflow("event ~ x1", tq.logistic_reg())
BOUNDS = [".pred_lower", ".pred_upper"]


@pytest.mark.parametrize(
    "resample",
    [
        lambda data: tq.vfold_cv(data, 7, repeats=5, seed=1),
        lambda data: tq.mc_cv(data, times=40, seed=1),
        lambda data: tq.bootstraps(data, 40, seed=1),
    ],
)
def test_a_row_that_is_held_out_many_times_counts_once(frame, resample):
    data = frame(TRAIN[:14].assign(event=["yes", "no"] * 7))
    sets = tq.add_sets(ODDS).fit(data, calibration=resample(data))
    with pytest.warns(tq.TidyuqWarning, match="14"):
        assert set(values(sets.predict(frame(NEW)), ".set_size")) == {2}
    limited = tq.add_intervals(tq.add_range(LINE, lower_limit=-99))
    with pytest.warns(tq.TidyuqWarning, match="needs 19 rows.*are 14"):
        found = limited.fit(data, calibration=resample(data)).predict(frame(NEW))
    assert np.isinf(values(found, ".pred_upper")).all()


def test_each_group_needs_enough_clusters_of_its_own(frame):
    site = np.arange(60) // 5
    data = frame(TRAIN.assign(site=site, region=np.where(site < 3, "few", "many")))
    fits = tq.fit_resamples(tq.group_vfold_cv(data, "site", seed=1), LINE)
    new = frame(NEW[:2].assign(region=["few", "many"]))
    with pytest.warns(tq.TidyuqWarning, match='"few".*needs 9 of the resampled groups'):
        apart = tq.int_conformal_cv(fits, by="region").predict(new, level=0.9)
    assert np.isinf(values(apart, ".pred_upper")).tolist() == [True, False]
    pooled = tq.int_conformal_cv(fits, by="region", small_groups="pool").predict(new, level=0.9)
    plain = tq.int_conformal_cv(fits).predict(new, level=0.9)
    expected = [values(plain, ".pred_upper")[0], values(apart, ".pred_upper")[1]]
    np.testing.assert_allclose(values(pooled, ".pred_upper"), expected)


@pytest.mark.parametrize("n_sites", [8, 9])
def test_steps_need_as_many_clusters_as_cv_plus_does(n_sites, recwarn):
    data = TRAIN.assign(site=np.arange(60) % n_sites)
    sites = tq.group_vfold_cv(data, "site", seed=1)
    limited = tq.add_intervals(tq.add_range(LINE, lower_limit=-99), level=0.9)
    bounds = limited.fit(data, calibration=sites).predict(NEW)
    sets = tq.add_sets(ODDS, level=0.9).fit(data, calibration=sites).predict([{"x1": 50}])
    is_short = n_sites < 9
    assert set(np.isinf(bounds[".pred_upper"])) == {is_short}
    assert sets[".set_size"].item() == 1 + is_short
    assert sum("needs 9 groups" in str(one.message) for one in recwarn) == 2 * is_short


def quantile_bounds(workflow, is_cross):
    options = {"model": QuantileRegressor(alpha=0), "level": 0.8}
    if is_cross:
        fits = tq.fit_resamples(tq.vfold_cv(TRAIN, 3, seed=1), workflow)
        return tq.int_conformal_cv(fits, score="quantile", **options).predict(NEW)
    fit = workflow.fit(TRAIN)
    return tq.int_conformal_quantile(CAL, fit, train_data=TRAIN, **options).predict(NEW)


@pytest.mark.parametrize("is_cross", [False, True])
def test_quantile_models_need_only_the_predictors_of_a_fit_with_steps(is_cross):
    found = quantile_bounds(tq.add_range(LINE, lower_limit=50), is_cross)
    np.testing.assert_allclose(found[BOUNDS], quantile_bounds(LINE, is_cross)[BOUNDS])
    assert set(found[".pred"]) == {50}


@pytest.mark.parametrize(
    ("plain", "stepped"),
    [
        (LINE, tq.add_intervals(LINE, level=0.5, score="absolute", side="upper")),
        (ODDS, tq.add_threshold(ODDS, 0.2)),
        (ODDS, tq.add_sets(ODDS, level=0.5)),
    ],
)
def test_steps_that_leave_the_predictions_alone_leave_their_confidence_intervals(plain, stepped):
    resamples = tq.bootstraps(TRAIN, 20, seed=1)
    found, expected = (
        tq.int_boot_conf(tq.fit_resamples(resamples, one)).predict(NEW, level=0.5)
        for one in (stepped, plain)
    )
    pd.testing.assert_frame_equal(
        found.filter(like=".pred"), expected.filter(like=".pred"), rtol=1e-4
    )


def test_a_learnt_spread_reads_dates_as_text(tmp_path):
    days = pd.date_range("2020-01-01", periods=200)
    noise = np.random.default_rng(0).normal(size=200) * np.arange(200)
    fit = tq.add_intervals(tq.workflow("y ~ day", tq.linear_reg()))
    tq.save(fit.fit(pd.DataFrame({"day": days, "y": noise}), seed=1), tmp_path / "fit.tq")
    loaded = tq.load(tmp_path / "fit.tq")
    found = loaded.predict([{"day": "2020-01-11"}, {"day": "2020-07-09"}])
    pd.testing.assert_frame_equal(found, loaded.predict(pd.DataFrame({"day": days[[10, 190]]})))
    assert np.ptp(found[BOUNDS].to_numpy()[0]) < np.ptp(found[BOUNDS].to_numpy()[1]) / 2


def test_a_class_named_set_would_lose_its_probability():
    with pytest.raises(tq.TidyuqError, match='class named "set"'):
        tq.add_sets(ODDS).fit(TRAIN.assign(event=TRAIN["event"].replace("yes", "set")))


def test_the_outcome_cannot_choose_a_rows_calibration():
    with pytest.raises(tq.TidyuqError, match=r'`by`.*"event".*by_class=True'):
        tq.add_sets(ODDS, by="event").fit(TRAIN)
    fit, cal = LINE.fit(TRAIN), CAL.assign(y=CAL["y"].abs())
    for options in [{"by": "y"}, {"spread": "y"}]:
        with pytest.raises(tq.TidyuqError, match='takes in the outcome "y"'):
            tq.int_conformal_split(cal, fit, score="normalized", **options)


def test_one_row_cannot_both_find_and_measure_a_region(frame):
    row = tq.int_conformal_split(CAL, LINE.fit(TRAIN)).augment(frame(NEW[:1]))
    with pytest.raises(tq.TidyuqError, match="only one to score"):
        tq.worst_coverage(row, "y")
