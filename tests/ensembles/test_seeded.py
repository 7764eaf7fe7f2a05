"""Ensembles of scikit-learn models."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeRegressor
from support import as_pandas, linear_columns, values

import tidyuq as tq

COLUMNS = linear_columns(400)


def variances(model, data, formula="y ~ x1 + x2 + g", **options):
    fit = tq.workflow(formula, model).fit(data, seed=1, **options)
    return as_pandas(fit.predict(data, type="variance"))


def test_bootstrapped_least_squares_has_the_variances_of_theory(frame):
    found = variances(tq.ensemble(LinearRegression(), members=100, bootstrap=True), frame(COLUMNS))
    x = np.column_stack([COLUMNS["x1"], COLUMNS["x2"], pd.get_dummies(COLUMNS["g"])])
    noise = np.linalg.lstsq(x, COLUMNS["y"])[1][0] / (400 - 5)
    assert found[".var_noise"][0] == pytest.approx(noise, rel=0.04)
    assert found[".var_model"].mean() == pytest.approx(noise * 5 / 400, rel=0.2)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_the_noise_is_the_error_on_new_rows_even_when_rows_have_copies(frame, bootstrap):
    trees = tq.workflow("y ~ x1 + x2", tq.ensemble(ExtraTreeRegressor(), bootstrap=bootstrap))
    copies = tq.manual_rset(frame(COLUMNS), [(np.arange(399).repeat(3), [399])])
    fit = tq.fit_resamples(copies, trees, seed=1)[".fit"][0]
    new = linear_columns(4000, seed=1)
    found = fit.predict(frame(new), type="variance")
    error = np.mean((new["y"] - values(found, ".pred")) ** 2)
    assert values(found, ".var_noise")[0] == pytest.approx(error, rel=0.2)


def test_weights_reach_the_members_and_the_noise(frame):
    y = np.tile([0.0, 10], 200)
    data = frame({"y": y, "w": np.where(y > 0, 4.5, 0.5)})
    model = tq.ensemble(LinearRegression(), members=20, bootstrap=True)
    found = variances(model, data, "y ~ 1", weights="w")
    assert found[".pred"][0] == pytest.approx(9, abs=0.1)
    assert found[".var_noise"][0] == pytest.approx(9, rel=0.1)


def test_importance_weights_steer_the_members_and_not_the_noise(frame):
    y = np.tile([0.0, 10], 200)
    data = frame({"y": y, "w": np.where(y > 0, 9, 1)})
    model = tq.ensemble(LinearRegression(), members=20, bootstrap=True)
    found = variances(model, data, "y ~ 1", weights=tq.importance_weights("w"))
    assert found[".pred"][0] == pytest.approx(9, abs=0.1)
    assert found[".var_noise"][0] == pytest.approx((9**2 + 1**2) / 2, rel=0.1)


@pytest.mark.filterwarnings("ignore:The seed makes no difference")
def test_counts_steady_the_noise_and_sampling_weights_do_not(frame):
    data, model = frame({"y": np.arange(10.0), "w": np.full(10, 50)}), tq.ensemble(Ridge())
    counted, sampled = (
        variances(model, data, "y ~ 1", weights=kind("w"))[".var_noise"][0]
        for kind in (tq.frequency_weights, tq.sampling_weights)
    )
    assert sampled / counted == pytest.approx((10 / 8) / (500 / 498))  # variances of Student's t


@pytest.mark.parametrize("make", [partial(tq.ensemble, Ridge()), tq.deep_ensemble])
def test_members_do_not_bootstrap_counts(make):
    workflow = tq.workflow("y ~ x1", make(bootstrap=True))
    with pytest.raises(tq.TidyuqError, match="uncount"):
        workflow.fit(pd.DataFrame(COLUMNS).assign(n=3), weights=tq.frequency_weights("n"))


def test_a_seed_inside_a_pipeline_is_set_anew_and_the_users_model_is_untouched(frame):
    steps = make_pipeline(StandardScaler(copy=False), ExtraTreeRegressor(random_state=0))
    data = frame({**COLUMNS, "x1": 100 + 10 * COLUMNS["x1"]})
    fit = tq.workflow("y ~ x1 + x2", tq.ensemble(steps, members=3)).fit(data, seed=1)
    assert len({member[-1].random_state for member in fit.model}) == 3
    assert steps[-1].random_state == 0
    # Each member has seen all the rows, and a full-grown tree reproduces those.
    np.testing.assert_allclose(values(fit.predict(data), ".pred"), COLUMNS["y"])


def test_raw_columns_reach_the_members_and_a_fold_that_fails_is_counted(frame):
    encoder = make_column_transformer((OneHotEncoder(), ["g"]), remainder=StandardScaler())
    model = tq.ensemble(make_pipeline(encoder, ExtraTreeRegressor(max_depth=5)), members=2)
    data = frame({**COLUMNS, "g": ["rare", *COLUMNS["g"][1:]]})
    with pytest.warns(tq.TidyuqWarning, match="2 fits on folds.*unknown categories"):
        found = variances(model, data, tq.variables("y", ["g", "x1", "x2"]))
    assert 0.8 < found[".var_noise"][0] < 2


def test_workers_give_the_same_answer():
    import joblib

    data = pd.DataFrame(COLUMNS)
    with joblib.parallel_config(backend="threading"):
        spread = variances(tq.ensemble(ExtraTreeRegressor(), n_jobs=2), data)
    assert spread.equals(variances(tq.ensemble(ExtraTreeRegressor(), n_jobs=1), data))


@pytest.mark.parametrize("formula", ["y ~ x1", tq.variables("y", ["x1", "x2"])])
def test_a_seed_that_makes_no_difference_is_reported(frame, formula):
    with pytest.warns(tq.TidyuqWarning, match="members are alike.*bootstrap=True"):
        variances(tq.ensemble(Ridge()), frame(COLUMNS), formula)


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (LinearRegression(), {}, "no `random_state`.*bootstrap=True"),
        (tq.linear_reg(), {}, "must be a scikit-learn estimator"),
        (FrozenEstimator(Ridge().fit([[0], [1]], [0, 1])), {}, "FrozenEstimator"),
        (Ridge(), {"members": 1}, "`members`"),
        (Ridge(), {"n_jobs": 0}, "`n_jobs`"),
        (LinearSVC(), {}, "LinearSVC gives none"),
    ],
)
def test_bad_settings_are_named(estimator, options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        variances(tq.ensemble(estimator, **options), pd.DataFrame(COLUMNS), "count ~ x1")


@pytest.mark.parametrize("bootstrap", [False, True])
def test_on_grouped_splits_the_noise_is_that_of_new_groups(bootstrap):
    x, z, y = np.random.default_rng(0).normal(size=(3, 200)).repeat(5, axis=1)
    data = pd.DataFrame({"x": x, "z": z, "y": y, "shop": np.arange(1000) // 5})
    flow = tq.workflow("y ~ x + z", tq.ensemble(ExtraTreeRegressor(), bootstrap=bootstrap))
    for fit in tq.fit_resamples(tq.group_vfold_cv(data, "shop", 2, seed=1), flow)[".fit"]:
        # A tree that has seen another row of the same shop makes no error at all.
        assert fit.predict(data, type="variance")[".var_noise"][0] > 0.9


LINES = tq.ensemble(LinearRegression(), members=3, bootstrap=True, seed=1)
ODDS = tq.workflow(
    "event ~ x1", tq.ensemble(LogisticRegression(), members=3, bootstrap=True, seed=1)
)


@pytest.mark.parametrize("kind", ["variance", "members"])
def test_a_range_and_intervals_leave_the_variances_as_they_are(frame, kind):
    data = frame(pd.DataFrame(COLUMNS).assign(y=lambda rows: np.exp(rows["y"])))
    plain = tq.workflow("log(y) ~ x1 + x2", LINES)
    stepped = plain.pipe(tq.add_range, upper_limit=3).pipe(tq.add_intervals, score="absolute")
    own, found = (as_pandas(one.fit(data).predict(data, type=kind)) for one in (plain, stepped))
    assert own[".pred"].max() > 3
    pd.testing.assert_frame_equal(found, own.assign(**{".pred": own[".pred"].clip(upper=3)}))


def test_entropies_come_with_the_classes_of_a_threshold(frame):
    data = frame(COLUMNS)
    fits = ODDS.fit(data), tq.add_threshold(ODDS, 0.2).fit(data)
    own, found = (as_pandas(one.predict(data, type="variance")) for one in fits)
    assert (found[".pred_class"] == "yes").equals(own[".pred_yes"] >= 0.2)
    numbers = own.drop(columns=".pred_class")
    pd.testing.assert_frame_equal(found[numbers.columns], numbers)


def test_a_calibrated_ensemble_has_no_entropies():
    data = pd.DataFrame(COLUMNS)
    with pytest.raises(tq.TidyuqError, match='"variance".*own predictions, which a step replaces'):
        tq.add_calibration(ODDS, "logistic").fit(data).predict(data, type="variance")
