import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from support import linear_columns, values

import tidyuq as tq
from tidyuq.intervals import cv_plus
from tidyuq.intervals.score_quantiles import ConformalScores, ScoreFolds

X = ["x1", "x2"]
TRAIN = pd.DataFrame(linear_columns(48)).assign(site=np.arange(48) // 4)
NEW = pd.DataFrame(linear_columns(9, seed=1))
LINE = tq.workflow("y ~ x1 + x2", tq.linear_reg())


def bounds(intervals, new, level):
    result = intervals.predict(new, level=level)
    return np.array([values(result, ".pred_lower"), values(result, ".pred_upper")])


def plus_bounds(predictions, residuals, rank):
    """From a prediction of each new row (columns) for each residual (rows)."""
    lower, upper = (np.sort(predictions + sign * residuals[:, None], axis=0) for sign in (-1, 1))
    return np.array([lower[-rank], upper[rank - 1]])


def refits(splits):
    models = [
        LinearRegression().fit(TRAIN[X].iloc[one.in_id], TRAIN["y"].iloc[one.in_id])
        for one in splits["splits"]
    ]
    return [np.array([model.predict(data[X]) for model in models]) for data in (TRAIN, NEW)]


@pytest.mark.parametrize("model", [DummyRegressor(), tq.linear_reg()], ids=["looped", "batched"])
def test_mean_only_model_worked_by_hand(frame, model):
    data = frame({"y": [*range(8), 20]})
    folds = [(np.delete(range(9), slice(at, at + 3)), None) for at in (0, 3, 6)]
    fits = tq.fit_resamples(tq.manual_rset(data, folds), tq.workflow("y ~ 1", model))
    np.testing.assert_allclose(bounds(tq.int_conformal_cv(fits), data.head(1), 0.8), [[-2], [15]])


@pytest.mark.parametrize("method", ["plus", "minmax"])
@pytest.mark.parametrize(
    ("resample", "model"),
    [
        (lambda data: tq.vfold_cv(data, 5, seed=1), LinearRegression()),
        (lambda data: tq.vfold_cv(data, 5, seed=1), KNeighborsRegressor()),
        (lambda data: tq.group_vfold_cv(data, "site", v=4, seed=1), LinearRegression()),
        (tq.loo_cv, LinearRegression()),
    ],
    ids=["folds", "neighbours", "groups", "jackknife"],
)
def test_bounds_match_mapie(frame, resample, model, method):
    from mapie.regression import CrossConformalRegressor
    from sklearn.model_selection import PredefinedSplit

    splits, fold_of_row = resample(frame(TRAIN)), np.empty(48, int)
    for fold, split in enumerate(splits["splits"]):
        fold_of_row[split.out_id] = fold
    peer = CrossConformalRegressor(model, 0.8, method=method, cv=PredefinedSplit(fold_of_row))
    peer.fit_conformalize(TRAIN[X].to_numpy(), TRAIN["y"].to_numpy())
    fits = tq.fit_resamples(splits, tq.workflow("y ~ x1 + x2", model))
    found = bounds(tq.int_conformal_cv(fits, method=method), frame(NEW), 0.8)
    np.testing.assert_allclose(found, peer.predict_interval(NEW[X].to_numpy())[1][:, :, 0].T)


@pytest.mark.parametrize("center", ["mean", "median"])
@pytest.mark.parametrize("method", ["plus", "minmax"])
def test_after_bootstraps_equals_brute_force(frame, center, method):
    splits = tq.bootstraps(frame(TRAIN), 7, seed=1)
    own, new = refits(splits)
    left_out = np.array([np.isin(range(48), one.out_id) for one in splits["splits"]])
    rows, middle = np.flatnonzero(left_out.any(axis=0)), getattr(np, center)
    assert len(rows) < 48
    residuals = np.array([abs(TRAIN["y"][at] - middle(own[left_out[:, at], at])) for at in rows])
    predictions = np.array([middle(new[left_out[:, at]], axis=0) for at in rows])
    rank = math.ceil(0.81 * (len(rows) + 1))
    margin = np.sort(residuals)[rank - 1]
    expected = {
        "plus": plus_bounds(predictions, residuals, rank),
        "minmax": [predictions.min(axis=0) - margin, predictions.max(axis=0) + margin],
    }
    intervals = tq.int_conformal_cv(tq.fit_resamples(splits, LINE), method=method, center=center)
    np.testing.assert_allclose(bounds(intervals, frame(NEW), 0.81), expected[method])
    np.testing.assert_allclose(
        values(intervals.predict(NEW, level=0.8), ".pred"), middle(new, axis=0)
    )


@pytest.mark.parametrize("center", ["mean", "median"])
def test_after_bootstraps_matches_mapie(frame, center):
    from mapie.regression import JackknifeAfterBootstrapRegressor
    from mapie.subsample import Subsample

    x, draws = TRAIN[X].to_numpy(), Subsample(30, random_state=1)
    peer = JackknifeAfterBootstrapRegressor(
        LinearRegression(), 0.8, resampling=draws, aggregation_method=center
    ).fit_conformalize(x, TRAIN["y"].to_numpy())
    splits = tq.manual_rset(frame(TRAIN), list(draws.split(x)), kind="bootstrap")
    found = bounds(tq.int_conformal_cv(tq.fit_resamples(splits, LINE), center=center), NEW, 0.8)
    np.testing.assert_allclose(found, peer.predict_interval(NEW[X].to_numpy())[1][:, :, 0].T)


def test_repeats_are_pooled(frame):
    splits = tq.vfold_cv(frame(TRAIN), 4, repeats=2, seed=1)
    own, new = refits(splits)
    pairs = [(at, row) for at, one in enumerate(splits["splits"]) for row in one.out_id]
    owners, rows = np.transpose(pairs)
    residuals = abs(TRAIN["y"].to_numpy()[rows] - own[owners, rows])
    found = bounds(tq.int_conformal_cv(tq.fit_resamples(splits, LINE)), frame(NEW), 0.8)
    np.testing.assert_allclose(found, plus_bounds(new[owners], residuals, math.ceil(2 * 49 * 0.8)))


@pytest.mark.parametrize("sizes", [[400, 0, 700, 1], [1] * 60, [3, 1, 0, 8], [900]])
@pytest.mark.parametrize("disagreement", [0, 0.01, 3])
@pytest.mark.parametrize("grain", [1e-9, 0.1, 1, 100], ids=["no ties", "some", "many", "all"])
def test_kernel_selects_the_order_statistic(sizes, disagreement, grain):
    random = np.random.default_rng(len(sizes))
    folds = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    residuals = np.round(random.exponential(size=len(folds)) / grain) * grain
    predictions = disagreement * random.standard_t(2, (len(sizes), 30)) + np.arange(30)
    predictions = np.round(predictions / grain) * grain
    ranks = [1, len(folds) // 3, len(folds) * 9 // 10, len(folds)]
    scores = ConformalScores.of(residuals, folds=ScoreFolds(folds, 1))
    found = [cv_plus.plus_bounds(scores, predictions, np.array(rank), [-1, 1]) for rank in ranks]
    expected = [plus_bounds(predictions[folds], residuals, rank) for rank in ranks]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


def test_memory_is_far_below_a_training_by_new_matrix():
    data = pd.DataFrame(linear_columns(20_000))
    intervals = tq.int_conformal_cv(tq.fit_resamples(tq.vfold_cv(data, seed=1), LINE))
    tracemalloc.start()
    intervals.predict(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_rows_without_an_outcome_count_as_absent(frame):
    gaps = pd.concat([TRAIN, TRAIN[:5].assign(y=np.nan)])
    with pytest.warns(tq.TidyuqWarning, match="5 rows"):
        fits = tq.fit_resamples(tq.loo_cv(frame(gaps)), LINE)
    whole = tq.int_conformal_cv(tq.fit_resamples(tq.loo_cv(TRAIN), LINE))
    np.testing.assert_allclose(bounds(tq.int_conformal_cv(fits), NEW, 0.9), bounds(whole, NEW, 0.9))


def test_too_few_rows_or_groups_are_announced(frame):
    intervals = tq.int_conformal_cv(tq.fit_resamples(tq.loo_cv(frame(TRAIN)), LINE))
    with pytest.warns(tq.TidyuqWarning, match="needs 99 rows"):
        assert np.isinf(bounds(intervals, frame(NEW), 0.99)).all()
    grouped = tq.fit_resamples(tq.group_vfold_cv(frame(TRAIN), "site", v=4, seed=1), LINE)
    with pytest.warns(tq.TidyuqWarning, match="needs 19 groups.*only 12"):
        assert np.isinf(bounds(tq.int_conformal_cv(grouped), frame(NEW), 0.95)).all()
    assert np.isfinite(bounds(tq.int_conformal_cv(grouped), frame(NEW), 12 / 13)).all()


@pytest.mark.filterwarnings("ignore:`level=0.1` asks")
def test_bounds_never_cross_at_a_low_level(frame):
    intervals = tq.int_conformal_cv(tq.fit_resamples(tq.vfold_cv(frame(TRAIN), seed=1), LINE))
    lower, upper = bounds(intervals, frame(NEW.assign(x1=1000.0)), 0.1)
    wide_lower, wide_upper = bounds(intervals, frame(NEW.assign(x1=1000.0)), 0.6)
    assert ((wide_lower <= lower) & (lower == upper) & (upper <= wide_upper)).all()


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        (lambda data: tq.sliding_window(data, lookback=20), "`vfold_cv`"),
        (lambda data: tq.block_bootstraps(data, times=5, seed=1), "no guarantee"),
        (lambda data: tq.vfold_cv(data, seed=1).head(9), "every fold"),
    ],
)
def test_splits_with_no_guarantee_are_refused(frame, splits, message):
    fits = tq.fit_resamples(splits(frame(TRAIN)), LINE)
    with pytest.raises(tq.TidyuqError, match=message):
        tq.int_conformal_cv(fits)


def test_failed_or_discarded_fits_are_refused():
    folds = tq.vfold_cv(TRAIN, 5, seed=1)
    with pytest.raises(tq.TidyuqError, match="save_fits"):
        tq.int_conformal_cv(
            tq.fit_resamples(folds, tq.workflow("y ~ x1", DummyRegressor()), save_fits=False)
        )
    with pytest.warns(tq.TidyuqWarning, match="failed"):
        fits = tq.fit_resamples(folds, tq.workflow("y ~ x1", KNeighborsRegressor(39)))
    with pytest.raises(tq.TidyuqError, match="3 of 5 fits failed"):
        tq.int_conformal_cv(fits)


def test_a_group_with_no_outcomes_is_not_counted():
    data = TRAIN.assign(y=TRAIN["y"].mask(TRAIN["site"] == 0))
    with pytest.warns(tq.TidyuqWarning, match="4 rows"):
        fits = tq.fit_resamples(tq.group_vfold_cv(data, "site", v=4, seed=1), LINE)
    with pytest.warns(tq.TidyuqWarning, match="only 11"):
        tq.int_conformal_cv(fits).predict(NEW, level=12 / 13)
