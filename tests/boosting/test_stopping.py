"""Early stopping, on rows that are held out of the analysis set."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from boosting_support import LIBRARIES, booster, table
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import tidyuq as tq

every_library = pytest.mark.parametrize("library", LIBRARIES)
RANDOM = np.random.default_rng(0)
NOISE = pd.DataFrame(RANDOM.normal(size=(400, 5)), columns=list("abcdy"))
ROWS = table(200).assign(row=np.arange(200.0), shop=np.arange(200) % 20, day=np.arange(200) // 4)
NETWORK = {
    "hidden_layer_sizes": (200, 200),
    "early_stopping": True,
    "learning_rate_init": 0.01,
    "n_iter_no_change": 5,
}


def rounds(model):
    """How many a booster predicts with."""
    for name in ("best_iteration", "best_iteration_", "n_iter_", "n_estimators_"):
        if hasattr(model, name):
            return getattr(model, name)
    raise AssertionError(model)


class Spy(xgboost.XGBClassifier):
    def fit(self, x, y, sample_weight=None, **options):
        self.parts_ = [np.asarray(one)[:, 0].astype(int) for one in (x, options["eval_set"][0][0])]
        self.weights_ = sample_weight, options["sample_weight_eval_set"][0]
        return super().fit(x, y, sample_weight=sample_weight, **options)


@pytest.mark.parametrize(
    ("scheme", "unit"),
    [
        (lambda data: tq.bootstraps(data, 2, seed=1), "row"),
        (lambda data: tq.group_vfold_cv(data, "shop", 2, seed=1), "shop"),
        (lambda data: tq.group_bootstraps(data, "shop", 2, seed=1), "shop"),
        (lambda data: tq.sliding_index(data, "day", lookback=30, assess_stop=5, step=10), "day"),
    ],
)
def test_units_stay_whole_and_the_future_is_held_out(frame, scheme, unit):
    splits = scheme(frame(ROWS))
    fits = tq.fit_resamples(splits, tq.workflow("event ~ row", Spy(early_stopping_rounds=1)))
    for split, fit in zip(fits["splits"], fits[".fit"], strict=True):
        inside, outside = (ROWS[unit].to_numpy()[rows] for rows in fit.model.parts_)
        assert not set(inside) & set(outside)
        assert sorted(np.concatenate(fit.model.parts_)) == sorted(tq.analysis(split)["row"])
        assert len(set(outside)) == pytest.approx(0.1 * len({*inside, *outside}), abs=0.5)
        assert unit != "day" or inside.max() < outside.min()


def test_weights_follow_their_rows_and_the_share_can_be_set():
    flow = tq.workflow("event ~ row", Spy(early_stopping_rounds=1, validation_fraction=0.3))
    model = flow.fit(ROWS.assign(w=ROWS["row"] + 0.5), weights="w").model
    assert len(model.parts_[1]) == 60
    for rows, weights in zip(model.parts_, model.weights_, strict=True):
        np.testing.assert_array_equal(weights, rows + 0.5)


def test_a_sampler_never_sees_the_held_out_rows():
    model = make_sampling_pipeline(RandomOverSampler(), Spy(early_stopping_rounds=1))
    inside, outside = tq.workflow("event ~ row", model).fit(ROWS, seed=1).model[-1].parts_
    assert len(set(inside)) == 180 < len(inside)
    assert sorted({*range(200)} - set(inside)) == sorted(outside)


@every_library
def test_a_booster_stops_at_once_on_bootstrapped_noise(library):
    leaves = {"min_child_samples": 2} if library == "lightgbm" else {}
    model = booster(library, trees=200, early_stopping_rounds=5, **leaves)
    fits = tq.fit_resamples(tq.bootstraps(NOISE, 3, seed=1), tq.workflow("y ~ .", model))
    assert np.median([rounds(fit.model) for fit in fits[".fit"]]) < 6


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor(early_stopping=True, min_samples_leaf=2, n_iter_no_change=5),
        GradientBoostingRegressor(max_depth=6, n_iter_no_change=5),
        MLPRegressor(**NETWORK),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learn_does_not_validate_on_copies(model):
    flow = tq.workflow("y ~ .", make_pipeline(StandardScaler(), model))
    copies = tq.manual_rset(NOISE, [(np.repeat(np.arange(300), 3), None)], seed=1)
    (fit,) = tq.fit_resamples(copies, flow)[".fit"]
    # By itself, it goes on memorising, since each validation row has copies among the others.
    thrice = NOISE.loc[np.repeat(np.arange(300), 3)]
    misled = type(model)(**model.get_params() | {"random_state": 1})
    assert rounds(fit.model[-1]) < 15 < 30 < rounds(misled.fit(thrice[list("abcd")], thrice["y"]))


@pytest.mark.parametrize(
    ("outcome", "model"),
    [
        ("y", GradientBoostingRegressor(max_depth=6, n_iter_no_change=5)),
        ("y", GradientBoostingRegressor(max_depth=6, n_iter_no_change=5, loss="quantile")),
        ("sign", GradientBoostingClassifier(max_depth=6, n_iter_no_change=5)),
        ("y", MLPRegressor(**NETWORK)),
        ("sign", MLPClassifier(**NETWORK)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learn_does_not_validate_on_the_groups_that_it_trains_on(outcome, model):
    # The three rows of a group are alike, and have nothing to teach about other groups.
    data = NOISE.assign(group=range(400), sign=np.where(NOISE.y > 0, "up", "down"))
    data = pd.concat([data] * 3, ignore_index=True)
    splits = tq.group_mc_cv(data, "group", times=1, seed=1)
    (fit,) = tq.fit_resamples(splits, tq.workflow(f"{outcome} ~ a + b + c + d", model))[".fit"]
    misled = clone(model).set_params(random_state=2).fit(data[list("abcd")], data[outcome])
    assert rounds(fit.model) < 0.7 * rounds(misled)
    assert fit.model.get_params() | {"random_state": None} == model.get_params()


@pytest.mark.parametrize(
    "model", [GradientBoostingRegressor(n_iter_no_change=5), MLPRegressor(**NETWORK)], ids=str
)
def test_scikit_learn_stops_by_the_latest_rows(model):
    data = NOISE.assign(y=3 * NOISE.a + NOISE.y)
    flow, found = tq.workflow("y ~ a + b", clone(model).set_params(random_state=0)), []
    for sign in (1, -1):  # only the latest tenth of the window differs
        changed = data.assign(y=data.y * np.where(data.index >= 351, sign, 1))
        window = tq.sliding_window(changed, lookback=389, assess_stop=10)
        found += tq.fit_resamples(window, flow)[".fit"]
    steady, turned = found
    assert rounds(turned.model) < 10 < rounds(steady.model) + 3
    assert tq.rmse(steady.augment(data), "y")[".estimate"].item() < 1.15


@every_library
@pytest.mark.parametrize("outcome", ["event", "grade"])
def test_a_classifier_stops_near_its_best(frame, library, outcome):
    settings = {"learning_rate": 0.5} | (
        {"class_weight": "balanced"} if library == "lightgbm" else {}
    )
    train, test = frame(table(400)), frame(table(1000, seed=1))
    losses = []
    for patience in ({"early_stopping_rounds": 5}, {}):
        model = booster(library, "Classifier", 150, **settings, **patience)
        fit = tq.workflow(tq.variables(outcome, ["x1", "x2", "g"]), model).fit(train, seed=1)
        losses.append(tq.mn_log_loss(fit.augment(test), outcome)[".estimate"][0])
    assert losses[0] < 0.98 * losses[1]


@every_library
def test_the_steps_of_a_pipeline_know_the_levels_of_held_out_rows(library):
    data = ROWS.assign(id=[f"id {row}" for row in range(200)])
    model = make_pipeline(OneHotEncoder(), booster(library, early_stopping_rounds=2))
    fit = tq.workflow(tq.variables("y", ["id", "g"]), model).fit(data)
    assert fit.predict(data)[".pred"].notna().all()


@every_library
def test_a_class_that_only_the_latest_rows_have(library):
    data = ROWS.assign(grade=np.where(ROWS["row"].between(150, 159), "new", ROWS["grade"]))
    flow = tq.workflow("grade ~ x1", booster(library, "Classifier", early_stopping_rounds=2))
    fits = tq.fit_resamples(
        tq.sliding_window(data, lookback=159, assess_stop=40), flow, metrics=tq.brier_class
    )
    assert (tq.collect_predictions(fits)[".pred_new"] == 0).all()


@every_library
def test_a_wrapper_that_would_hide_the_rows_is_refused(library):
    model = CalibratedClassifierCV(booster(library, "Classifier", early_stopping_rounds=2))
    with pytest.raises(tq.TidyuqError, match="stops early.*CalibratedClassifierCV"):
        tq.workflow("event ~ x1", model)


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor(early_stopping=True, min_samples_leaf=2, max_iter=30),
        MLPRegressor(**NETWORK | {"hidden_layer_sizes": 20}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_winner_of_a_search_stops_as_it_would_alone(model):
    data = pd.concat([NOISE.assign(a=5 + NOISE.a, group=range(400))] * 3, ignore_index=True)
    splits = tq.group_mc_cv(data, "group", times=1, seed=1)
    alone = make_pipeline(StandardScaler(copy=False), clone(model).set_params(random_state=0))
    found = []
    for one in (alone, GridSearchCV(alone, {}, cv=2)):
        fits = tq.fit_resamples(splits, tq.workflow("y ~ a + b + c + d", one))
        found.append(tq.collect_predictions(fits)[".pred"])
    np.testing.assert_allclose(*found)


def test_a_frozen_model_is_not_fitted_again_to_stop_it():
    x = NOISE[["a"]].to_numpy()
    model = HistGradientBoostingRegressor(early_stopping=True, max_iter=5).fit(x, 9 + NOISE.b)
    repeats = NOISE.assign(**{".row": np.arange(400) // 2})
    fit = tq.workflow("y ~ a", FrozenEstimator(model)).fit(repeats)
    np.testing.assert_array_equal(fit.predict(NOISE)[".pred"], model.predict(x))
