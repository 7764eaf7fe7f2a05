"""Signed, normalised and quantile scores for CV+, with groups and sides."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, QuantileRegressor
from support import linear_columns, values

import tidyuq as tq
from tidyuq.intervals.spread_model import Forest

X = ["x1", "x2"]
LINE = tq.workflow("y ~ x1 + x2", tq.linear_reg())


def rows(n, seed):
    data = pd.DataFrame(linear_columns(n, seed))
    return data.assign(sd=np.exp(data["x1"] / 2), w=1 + 0.5 * (data["x2"] > 0))


TRAIN, NEW = rows(90, 0), rows(7, 1)


def bounds(intervals, new, level=0.8):
    found = intervals.predict(new, level=level)
    return np.array([values(found, ".pred_lower"), values(found, ".pred_upper")])


def by_fold(splits, model):
    """For each held-out entry: its row, its prediction, and its fold's predictions of `NEW`."""
    entries, own, new = [], [], []
    for split in splits["splits"]:
        fit = model.fit(TRAIN[X].iloc[split.in_id], TRAIN["y"].iloc[split.in_id])
        entries += [*split.out_id]
        own += [*fit.predict(TRAIN[X].iloc[split.out_id])]
        new += [fit.predict(NEW[X])] * len(split.out_id)
    return TRAIN.iloc[entries], np.array(own), np.array(new)


def upper_bound(candidates, level, repeats=1):
    rank = math.ceil((len(candidates) + repeats) * Fraction(level).limit_denominator(1000))
    return np.sort(candidates, axis=0)[rank - 1]


@pytest.mark.parametrize("side", ["both", "lower", "upper"])
@pytest.mark.parametrize("score", ["absolute", "signed", "normalized"])
@pytest.mark.parametrize(("by", "repeats"), [(None, 1), ("g", 1), ("g", 2)])
def test_bounds_are_order_statistics_over_the_folds(frame, score, side, by, repeats):
    splits = tq.vfold_cv(frame(TRAIN), 5, repeats=repeats, seed=1)
    held, own, new = by_fold(splits, LinearRegression())
    errors, is_scaled = held["y"].to_numpy() - own, score == "normalized"
    is_signed = score == "signed" or side != "both"
    level = 0.9 if score == "signed" and side == "both" else 0.8
    expected = np.empty((2, len(NEW)))
    for at, row in enumerate(NEW.itertuples()):
        peers = (held["g"] == row.g).to_numpy() | (by is None)
        shifts = (errors * (row.sd / held["sd"].to_numpy() if is_scaled else 1))[peers]
        below, above = (-shifts, shifts) if is_signed else (abs(shifts), abs(shifts))
        expected[0, at] = -upper_bound(below - new[peers, at], level, repeats)
        expected[1, at] = upper_bound(above + new[peers, at], level, repeats)
    if side != "both":
        expected[int(side == "lower")] = np.inf if side == "lower" else -np.inf
    options = {"score": score, "spread": "sd" if is_scaled else None, "by": by, "side": side}
    intervals = tq.int_conformal_cv(tq.fit_resamples(splits, LINE), **options)
    np.testing.assert_allclose(bounds(intervals, frame(NEW)), expected)


def test_equal_sampling_weights_change_no_bound():
    splits, options = tq.vfold_cv(TRAIN.assign(w=0.3), 5, seed=1), {"score": "signed", "by": "g"}
    plain = tq.int_conformal_cv(tq.fit_resamples(splits, LINE), **options)
    weighted = tq.int_conformal_cv(tq.fit_resamples(splits, LINE, weights="w"), **options)
    np.testing.assert_allclose(bounds(weighted, NEW.assign(w=0.3)), bounds(plain, NEW))


@pytest.mark.parametrize("side", ["both", "upper"])
def test_quantile_scores_move_each_folds_own_quantiles(frame, side):
    splits, tail = tq.vfold_cv(frame(TRAIN), 3, seed=1), 0.1 if side == "both" else 0.2
    held, low, new_low = by_fold(splits, QuantileRegressor(quantile=tail, alpha=0))
    _, high, new_high = by_fold(splits, QuantileRegressor(quantile=1 - tail, alpha=0))
    y = held["y"].to_numpy()
    scores = np.maximum(low - y if side == "both" else -np.inf, y - high)[:, None]
    lower = -upper_bound(scores - new_low, 0.8) if side == "both" else np.full(len(NEW), -np.inf)
    options = {"level": 0.8, "model": QuantileRegressor(alpha=0), "side": side}
    intervals = tq.int_conformal_cv(tq.fit_resamples(splits, LINE), score="quantile", **options)
    expected = [lower, upper_bound(scores + new_high, 0.8)]
    np.testing.assert_allclose(bounds(intervals, frame(NEW), None), expected, 1e-6)


def test_a_small_or_unseen_group_is_infinite_or_pooled():
    fits = tq.fit_resamples(tq.vfold_cv(TRAIN.assign(g=["b"] * 3 + ["a"] * 87), seed=1), LINE)
    new = NEW[:3].assign(g=["a", "b", "z"])
    with pytest.warns(tq.TidyuqWarning, match='2 groups \\(g = "b"; g = "z"\\)'):
        apart = bounds(tq.int_conformal_cv(fits, by="g"), new)
    assert np.isinf(apart).tolist() == [[False, True, True]] * 2
    pooled = bounds(tq.int_conformal_cv(fits, by="g", small_groups="pool"), new)
    np.testing.assert_allclose(pooled[:, 0], apart[:, 0])
    np.testing.assert_allclose(pooled[:, 1:], bounds(tq.int_conformal_cv(fits), new)[:, 1:])


def test_a_level_that_is_given_at_first_is_the_default():
    fits = tq.fit_resamples(tq.vfold_cv(TRAIN, seed=1), LINE)
    expected = tq.int_conformal_cv(fits).predict(NEW, level=0.8)
    assert tq.int_conformal_cv(fits, level=0.8).predict(NEW).equals(expected)


def noisy(n, seed, sd):
    random = np.random.default_rng([seed, 1])
    data = pd.DataFrame(linear_columns(n, seed))[[*X, "g"]]
    return data.assign(y=data["x1"] + sd(data) * random.normal(size=n))


def figures(intervals, new, by=None):
    return tq.int_metrics(intervals.augment(new), "y", by=by)


@pytest.mark.parametrize("path", ["folds", "held-out rows"])
def test_a_learnt_spread_covers_easy_and_hard_rows_alike(frame, path):
    train, cal, new = (noisy(n, n, lambda d: 1 + 4 * (d["g"] == "b")) for n in (600, 601, 4000))
    model = tq.add_intervals(tq.workflow("y ~ x1 + g", tq.linear_reg()), level=0.9)
    fit = model.fit(frame(train), calibration=None if path == "folds" else frame(cal), seed=1)
    found = figures(fit, frame(new), "g")
    np.testing.assert_allclose(values(found, "coverage"), 0.9, atol=0.05)  # one width gives "b" 0.7
    np.testing.assert_allclose(values(found, "width"), 2 * 1.645 * np.array([1, 5, 1]), rtol=0.2)


def test_a_learnt_spread_costs_little_where_the_noise_is_even():
    train, new = (noisy(n, n, lambda _: 1) for n in (400, 4000))
    learnt, plain = (
        figures(tq.add_intervals(LINE, level=0.9, score=score).fit(train, seed=1), new)
        for score in ("normalized", "absolute")
    )
    assert learnt["interval_score"].item() < 1.03 * plain["interval_score"].item()


def test_a_learnt_spread_does_not_read_errors_from_leave_one_out_predictions():
    # Each held-out mean is a falling function of the row's own outcome.
    train, new = (noisy(n, n, lambda _: 1) for n in (300, 4000))
    fits = tq.fit_resamples(tq.loo_cv(train), tq.workflow("y ~ 1", tq.linear_reg()), seed=1)
    found = figures(tq.int_conformal_cv(fits, score="normalized"), new)
    assert found["coverage"].item() > 0.92


def test_a_learnt_spread_does_not_learn_a_groups_errors_by_heart():
    def sites(n, seed):
        random, site = np.random.default_rng(seed), np.repeat(np.arange(n), 10)
        x1, x2, effect = random.normal(size=(3, n))[:, site]
        y = x1 + effect + 0.1 * random.normal(size=len(site))
        return pd.DataFrame({"site": site, "x1": x1, "x2": x2, "y": y})

    fits = tq.fit_resamples(tq.group_vfold_cv(sites(100, 1), "site", 10, seed=1), LINE)
    found = figures(tq.int_conformal_cv(fits, score="normalized"), sites(1000, 2))
    assert found["coverage"].item() > 0.9


def test_a_learnt_spread_follows_the_units_and_not_the_dtypes(frame):
    train = noisy(150, 1, lambda d: np.exp(d["x1"]))
    model = tq.add_intervals(tq.workflow("y ~ x1 + g", tq.linear_reg()), level=0.8)
    expected = model.fit(train, seed=1).predict(NEW)[".pred_upper"]
    other = train.assign(y=train["y"] * 2**20, g=pd.Categorical(train["g"], ["c", "a", "b"]))
    found = values(model.fit(frame(other), seed=1).predict(frame(NEW)), ".pred_upper")
    np.testing.assert_allclose(found / 2**20, expected)


def test_the_forest_predicts_as_its_trees_do():
    from sklearn.ensemble import ExtraTreesRegressor

    x, y = np.random.default_rng(1).normal(size=(2, 200, 2)).astype(np.float32)
    peer = ExtraTreesRegressor(5, min_samples_leaf=3, random_state=1).fit(x[:100], y[:100])
    trees = [one.tree_ for one in peer.estimators_]
    found = Forest.of(trees, [tree.value[:, :, 0] for tree in trees]).predict(x)
    np.testing.assert_allclose(found.T, peer.predict(x))


def test_few_rows_share_one_spread():
    learnt, plain = (
        tq.add_intervals(LINE, level=0.8, score=score).fit(TRAIN[:49], seed=1).predict(NEW)
        for score in ("normalized", "absolute")
    )
    np.testing.assert_allclose(learnt, plain)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x1"])
@pytest.mark.parametrize("y", [0.0, "x2"], ids=["constant", "varying"])
def test_a_spread_is_learnt_from_next_to_nothing(frame, formula, y):
    data = frame(TRAIN[:50].assign(y=TRAIN.get(y, y)))
    fit = tq.add_intervals(tq.workflow(formula, tq.linear_reg()), level=0.8).fit(data, seed=1)
    assert figures(fit, data)["coverage"][0] >= 0.75
