from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support import as_pandas, values, zero_model_rows

import tidyuq as tq


def fan(n, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(0.1, 2, n)
    return pd.DataFrame(
        {"x": x, "g": np.where(x > 1, "wide", "narrow"), "y": x + x * random.normal(size=n)}
    )


TRAIN, CAL, NEW = fan(400, 0), fan(299, 1), fan(2000, 2)
FIT = tq.workflow("y ~ x", tq.linear_reg()).fit(TRAIN)


def bounds(result):
    return np.array([values(result, ".pred_lower"), values(result, ".pred_upper")])


def from_columns(cal, level, **options):
    return tq.int_conformal_quantile(cal, truth="y", lower="a", upper="b", level=level, **options)


def test_bounds_match_mapie(frame):
    from mapie.regression import ConformalizedQuantileRegressor

    model = QuantileRegressor(alpha=0)
    peer = ConformalizedQuantileRegressor(model, 0.8).fit(TRAIN[["x"]], TRAIN["y"])
    peer.conformalize(CAL[["x"]], CAL["y"])
    expected = peer.predict_interval(NEW[["x"]], symmetric_correction=True)[1][:, :, 0].T
    intervals = tq.int_conformal_quantile(
        frame(CAL), FIT, train_data=frame(TRAIN), model=model, level=0.8
    )
    np.testing.assert_allclose(bounds(intervals.predict(frame(NEW))), expected)


def forest():
    from quantile_forest import RandomForestQuantileRegressor

    return RandomForestQuantileRegressor(10, min_samples_leaf=30, max_samples_leaf=None)


@pytest.mark.parametrize(
    "model",
    [
        lambda: None,
        lambda: GradientBoostingRegressor(n_estimators=25, max_depth=2),
        lambda: make_pipeline(StandardScaler(), QuantileRegressor(alpha=0)),
        forest,
    ],
    ids=["default", "boosted", "pipeline", "forest"],
)
def test_widths_follow_the_noise_and_cover(model):
    intervals = tq.int_conformal_quantile(
        CAL, FIT, train_data=TRAIN, model=model(), level=0.8, seed=1
    )
    result = intervals.augment(NEW)
    narrow, wide = tq.int_metrics(result, "y", by="g")["width"]
    assert wide > 1.6 * narrow
    assert tq.int_metrics(result, "y")["coverage"].item() == pytest.approx(0.8, abs=0.06)
    np.testing.assert_allclose(result[".pred"], FIT.predict(NEW)[".pred"])


def test_one_seed_gives_one_answer():
    model = GradientBoostingRegressor(n_estimators=3, subsample=0.5)
    first, again, other = (
        tq.int_conformal_quantile(CAL, FIT, train_data=TRAIN, model=model, seed=seed).predict(NEW)
        for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_learner_sees_the_pipelines_own_preprocessing(frame):
    steps = make_column_transformer((OneHotEncoder(), ["g"]), sparse_threshold=1)
    fit = tq.workflow(tq.variables("y"), make_pipeline(steps, Ridge())).fit(frame(TRAIN))
    intervals = tq.int_conformal_quantile(
        frame(CAL), fit, train_data=frame(TRAIN), model=QuantileRegressor(alpha=0)
    )
    result = as_pandas(intervals.augment(frame(NEW)))
    assert result[".pred_upper"].nunique() == 2


def test_crossed_columns_are_put_in_order(frame):
    cal = frame({"y": range(1, 20), "a": [4, 16] * 9 + [4], "b": [16, 4] * 9 + [16]})
    result = from_columns(cal, 0.8).predict(frame({"a": [30, 50, np.nan], "b": [50, 30, 1]}))
    np.testing.assert_equal(bounds(result), [[28, 28, np.nan], [52, 52, np.nan]])


def test_narrowing_stops_where_the_bounds_meet(frame):
    cal = frame({**zero_model_rows(19), "a": -100, "b": 100})
    result = from_columns(cal, 0.9).predict(frame({"a": [-90, 0], "b": [90, 10], ".pred": [1, 2]}))
    assert bounds(result).tolist() == [[-8, 5], [8, 5]]
    assert values(result, ".pred").tolist() == [1, 2]


def test_groups_get_their_own_margins(frame):
    cal = frame({**zero_model_rows(19), "a": 0, "b": 0, "g": ["p"] * 9 + ["q"] * 10})
    new = frame({"a": 0, "b": 0, "g": ["q", "p", "r"]})
    result = from_columns(cal, 0.9, by="g", small_groups="pool").predict(new)
    assert bounds(result)[1].tolist() == [19, 9, 18]


def test_only_its_own_level_is_served(frame):
    cal = frame({**zero_model_rows(19), "a": 0, "b": 0})
    with pytest.raises(tq.TidyuqError, match="built for level 0.8, not 0.9"):
        from_columns(cal, 0.8).predict(cal, level=0.9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_data": None}, "`train_data` is missing"),
        ({"train_data": CAL}, "shares 100%"),
        ({"model": Ridge()}, "must learn quantiles.* Ridge"),
        ({"model": RandomForestRegressor()}, "must learn quantiles"),
        ({"lower": "x"}, "not both"),
        ({"fit": None, "truth": "y"}, "need `fit`"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.int_conformal_quantile(CAL, **{"fit": FIT, "train_data": TRAIN, **options})


def test_a_higher_level_holds_a_lower_one_though_each_has_its_own_models():
    intervals = tq.int_conformal_quantile(CAL, FIT, train_data=TRAIN, level=[0.85, 0.8], seed=1)
    high, low = (bounds(intervals.predict(NEW, level=one)) for one in (0.85, 0.8))
    assert ((high[0] <= low[0]) & (low[1] <= high[1])).all()
    alone = tq.int_conformal_quantile(CAL, FIT, train_data=TRAIN, level=0.8, seed=1)
    np.testing.assert_array_equal(low, bounds(alone.predict(NEW)))


@pytest.mark.parametrize("imputes", [False, True])
def test_gaps_that_the_learner_cannot_take_are_imputed_by_the_fit_or_left_out(frame, imputes):
    train, new = (one.assign(x=one["x"].mask(one.index < 2)) for one in (TRAIN, NEW[:3]))
    tree = DecisionTreeRegressor(max_depth=2)
    model = make_pipeline(SimpleImputer(), tree) if imputes else tree
    fit = tq.workflow("y ~ x", model).fit(frame(train))
    with nullcontext() if imputes else pytest.warns(tq.TidyuqWarning, match="Left out 2 rows"):
        intervals = tq.int_conformal_quantile(
            frame(CAL), fit, train_data=frame(train), model=QuantileRegressor()
        )
    assert np.isnan(bounds(intervals.predict(frame(new)))[0]).sum() == (0 if imputes else 2)


def test_a_model_with_no_predictors_gets_quantiles_of_the_outcome():
    fit = tq.workflow("y ~ 1", tq.linear_reg()).fit(TRAIN)
    intervals = tq.int_conformal_quantile(CAL, fit, train_data=TRAIN, level=0.8)
    lower, upper = bounds(intervals.predict(CAL))
    assert np.ptp(lower) == 0
    assert CAL["y"].between(lower - 1e-9, upper + 1e-9).sum() == 240


def test_a_level_that_is_not_asked_for_gives_no_warning():
    intervals = tq.int_conformal_quantile(
        CAL[:30], FIT, train_data=TRAIN, model=QuantileRegressor(), level=[0.8, 0.99]
    )
    assert np.isfinite(bounds(intervals.predict(NEW, level=0.8))).all()
