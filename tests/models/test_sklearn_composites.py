"""Stacks, votes and searches, with weights and groups."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from support import linear_columns, values

import tidyuq as tq

DATA = pd.DataFrame(linear_columns(60)).assign(site=np.arange(60) // 5, w=np.linspace(0.5, 2, 60))
X = DATA[["x1", "x2"]].to_numpy()
MEMBERS = [("a", Ridge()), ("b", Lasso(0.1))]
GRID = {"alpha": [0.1, 10]}


@pytest.mark.parametrize(
    "model",
    [StackingRegressor(MEMBERS), make_pipeline(StandardScaler(), StackingRegressor(MEMBERS))],
)
def test_a_stack_with_the_default_last_model_is_fitted(frame, model):
    fit = tq.workflow("y ~ x1 + x2", model).fit(frame(DATA))
    expected = clone(model).fit(X, DATA["y"]).predict(X)
    np.testing.assert_allclose(values(fit.predict(frame(DATA)), ".pred"), expected)


def test_a_stack_of_classifiers_gives_probabilities(frame):
    model = StackingClassifier([("a", LogisticRegression())])
    fit = tq.workflow("event ~ x1 + x2", model).fit(frame(DATA))
    expected = model.fit(X, DATA["event"]).predict_proba(X)[:, 1]
    np.testing.assert_allclose(values(fit.augment(frame(DATA)), ".pred_yes"), expected)


@pytest.mark.parametrize("model", [StackingRegressor(MEMBERS), VotingRegressor(MEMBERS)])
def test_stacks_and_votes_take_weights(frame, model):
    fit = tq.workflow("y ~ x1 + x2", model).fit(frame(DATA), weights="w")
    expected = clone(model).fit(X, DATA["y"], sample_weight=DATA["w"]).predict(X)
    np.testing.assert_allclose(values(fit.predict(frame(DATA)), ".pred"), expected)


@pytest.mark.parametrize("cv", [GroupKFold(3), LeaveOneGroupOut()])
def test_an_inner_group_splitter_gets_the_tables_groups(frame, cv):
    search = GridSearchCV(Ridge(), GRID, cv=cv)
    folds = tq.group_vfold_cv(frame(DATA), "site", 2, seed=1)
    fits = tq.fit_resamples(folds, tq.workflow("y ~ x1 + x2", search))
    for split, fit in zip(fits["splits"], fits[".fit"], strict=True):
        rows = split.in_id
        search.fit(X[rows], DATA["y"][rows], groups=DATA["site"][rows])
        scores = (one.cv_results_["mean_test_score"] for one in (fit.model, search))
        np.testing.assert_allclose(*scores)


def test_a_group_drawn_twice_stays_on_one_side_of_the_inner_folds(frame):
    workflow = tq.workflow("y ~ x1 + x2", GridSearchCV(Ridge(), GRID, cv=GroupKFold(2)))
    fits = tq.fit_resamples(tq.group_bootstraps(frame(DATA), "site", 1, seed=1), workflow)
    rows = fits["splits"][0].in_id
    sites = DATA["site"].to_numpy()[rows]
    for inside, outside in fits[".fit"][0].model.cv.split(X[rows]):
        assert set(sites[inside]).isdisjoint(sites[outside])


@pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")
def test_the_groups_reach_the_original_fit_and_the_jackknife(frame):
    boots = tq.group_bootstraps(frame(DATA), "site", 20, seed=1)
    search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=GroupKFold(2))
    found, expected = (
        tq.int_bca(tq.fit_resamples(boots, tq.workflow("y ~ x1", model)), level=0.8)
        for model in (search, Ridge())
    )
    np.testing.assert_allclose(values(found, ".lower"), values(expected, ".lower"))


def test_a_group_splitter_without_groups_names_the_remedy(frame):
    workflow = tq.workflow("y ~ x1", GridSearchCV(Ridge(), GRID, cv=GroupKFold(3)))
    with pytest.raises(tq.TidyuqError, match="GroupKFold needs groups.*group_vfold_cv"):
        workflow.fit(frame(DATA))


def test_a_search_keeps_together_the_rows_that_share_their_row_number(frame):
    thrice = pd.concat([DATA.assign(**{".row": np.arange(60)})] * 3, ignore_index=True)
    search = GridSearchCV(KNeighborsRegressor(1), {}, cv=3)
    fit = tq.workflow("y ~ x1 + x2", search).fit(frame(thrice))
    assert fit.model.best_score_ == pytest.approx(search.fit(X, DATA["y"]).best_score_)


def test_an_encoder_inside_a_search_finds_the_copies_among_text(frame):
    # Each text has one row, so only that row's copies could tell the encoder about it.
    data = DATA.assign(name=[f"n{at}" for at in range(60)])
    steps = make_pipeline(SimpleImputer(strategy="most_frequent"), TargetEncoder(), Ridge())
    flow = tq.workflow(tq.variables("y", ["name"]), GridSearchCV(steps, {}, cv=2))
    copies = tq.manual_rset(frame(data), [(np.repeat(np.arange(50), 3), None)], seed=1)
    (fit,) = tq.fit_resamples(copies, flow)[".fit"]
    encoder = fit.model.best_estimator_[1]
    x = np.repeat(data[["name"]].to_numpy(object)[:40], 3, axis=0)
    for inside, outside in encoder.cv.split(x):
        assert set(x[inside, 0]).isdisjoint(x[outside, 0])
