"""Cross-conformal sets, and sets by group."""

import numpy as np
import pandas as pd
import pytest
from mapie.classification import CrossConformalClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit
from support import as_pandas

import tidyuq as tq

X, CLASSES = ["x1", "x2"], np.array(["a", "b", "c"])
MODEL = tq.workflow("y ~ x1 + x2", LogisticRegression())


def rows(n, seed):
    random = np.random.default_rng(seed)
    x, site = random.normal(size=(n, 2)), random.choice(["north", "south"], n)
    noise = random.gumbel(size=(n, 3)) * np.where(site == "north", 0.3, 3)[:, None]
    y = CLASSES[(np.c_[2 * x, np.zeros(n)] + noise).argmax(axis=1)]
    return pd.DataFrame({"x1": x[:, 0], "x2": x[:, 1], "site": site, "y": y})


TRAIN, NEW = rows(200, 1), rows(150, 2)


def members(found):
    return np.array([np.isin(CLASSES, list(one)) for one in as_pandas(found)[".pred_set"]])


def fold_of_row(splits):
    folds = np.empty(len(TRAIN), int)
    for fold, split in enumerate(splits["splits"]):
        folds[split.out_id] = fold
    return folds


@pytest.mark.parametrize("level", [0.8, 0.9])
def test_sets_equal_mapies(frame, level):
    splits = tq.vfold_cv(frame(TRAIN), 5, seed=1)
    peer = CrossConformalClassifier(
        LogisticRegression(), level, cv=PredefinedSplit(fold_of_row(splits))
    ).fit_conformalize(TRAIN[X], TRAIN["y"])
    expected = peer.predict_set(NEW[X], agg_scores="crossval")[1][:, :, 0]
    sets = tq.set_conformal_cv(tq.fit_resamples(splits, MODEL))
    np.testing.assert_array_equal(members(sets.predict(frame(NEW), level=level)), expected)


@pytest.mark.parametrize("score", ["lac", "aps"])
def test_groups_and_classes_are_ranked_among_their_own(frame, score):
    def scores(p):
        return -p if score == "lac" else (p[:, None] * (p[:, None] > p[:, :, None])).sum(axis=2)

    splits = tq.vfold_cv(frame(TRAIN), 4, seed=1)
    folds, truth = fold_of_row(splits), CLASSES.searchsorted(TRAIN["y"])
    fits = [LogisticRegression().fit(TRAIN[X][folds != k], truth[folds != k]) for k in range(4)]
    own = np.array([scores(one.predict_proba(TRAIN[X])) for one in fits])[folds, range(200), truth]
    new = np.array([scores(one.predict_proba(NEW[X])) for one in fits])[folds]
    peers = np.equal.outer(TRAIN["site"].tolist(), NEW["site"].tolist())[:, :, None]
    peers = peers & (truth[:, None, None] == np.arange(3))
    no_smaller = (peers & (own[:, None, None] >= new)).sum(axis=0)
    expected = 4 * (no_smaller + 1) > peers.sum(axis=0) + 1  # a p-value above 1 / 4
    options = {"score": score, "by": "site", "by_class": True}
    sets = tq.set_conformal_cv(tq.fit_resamples(splits, MODEL), **options)
    np.testing.assert_array_equal(members(sets.predict(frame(NEW), level=0.75)), expected)


def test_each_group_gets_the_sets_of_its_own_rows(frame):
    fit = MODEL.fit(TRAIN)
    cal, new = fit.augment(rows(120, 3)), fit.augment(NEW)
    found = members(tq.set_conformal(frame(cal), "y", by="site").predict(frame(new), level=0.8))
    for site in ("north", "south"):
        alone = tq.set_conformal(cal[cal["site"] == site], "y").predict(new, level=0.8)
        np.testing.assert_array_equal(
            found[new["site"] == site], members(alone)[new["site"] == site]
        )


def test_a_workflow_covers_each_group():
    fit = tq.add_sets(MODEL, level=0.8, by="site").fit(rows(2000, 3), seed=1)
    found = tq.set_metrics(fit.augment(rows(4000, 4)), "y", by="site")
    np.testing.assert_allclose(found["coverage"], 0.8, atol=0.04)


def test_an_unseen_group_gets_every_class_or_the_pooled_sets():
    fits, new = tq.fit_resamples(tq.vfold_cv(TRAIN, 4, seed=1), MODEL), NEW.assign(site="east")
    with pytest.warns(tq.TidyuqWarning, match='site = "east"'):
        assert members(tq.set_conformal_cv(fits, by="site").predict(new)).all()
    pooled = tq.set_conformal_cv(fits, by="site", small_groups="pool").predict(new, level=0.6)
    assert pooled.equals(tq.set_conformal_cv(fits).predict(new, level=0.6))


def test_a_missing_predictor_gives_a_missing_set():
    sets = tq.set_conformal_cv(tq.fit_resamples(tq.vfold_cv(TRAIN, 4, seed=1), MODEL))
    found = sets.predict(NEW[:2].assign(x1=[np.nan, 0]))
    assert found[".pred_set"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("splits", "model", "message"),
    [
        (tq.bootstraps(TRAIN, 3, seed=1), MODEL, "need folds"),
        (
            tq.vfold_cv(TRAIN, 3, seed=1),
            tq.workflow("x1 ~ x2", tq.linear_reg()),
            "int_conformal_cv",
        ),
    ],
)
def test_unsuitable_fits_are_refused(splits, model, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.set_conformal_cv(tq.fit_resamples(splits, model))
