"""Whole jobs with a booster, on real tables."""

import numpy as np
import pandas as pd
import pytest
from boosting_support import LIBRARIES, booster
from lightgbm import LGBMRegressor
from support import values
from xgboost import XGBClassifier

import tidyuq as tq


def test_xgboost_on_cells_from_folds_to_a_saved_file(tmp_path):
    split = tq.initial_split(tq.datasets.cells(), strata="class", seed=1)
    trees = XGBClassifier(n_estimators=500, early_stopping_rounds=5, max_depth=3, max_bin=32)
    boosted = tq.workflow("class ~ .", trees)
    fits = tq.training(split).pipe(tq.vfold_cv, 5, seed=2).pipe(tq.fit_resamples, boosted)
    fit = boosted.pipe(tq.add_calibration).fit(tq.training(split), seed=3)
    tq.save(fit, tmp_path / "cells.tq")
    found = tq.load(tmp_path / "cells.tq").augment(tq.testing(split))

    pd.testing.assert_frame_equal(found, fit.augment(tq.testing(split)))
    assert all(one.model.best_iteration < 100 for one in fits[".fit"])
    assert tq.collect_metrics(fits).set_index(".metric")["mean"]["roc_auc"] > 0.87
    assert tq.roc_auc(found, "class")[".estimate"][0] > 0.87
    assert 0.75 < tq.cal_slope(found, "class")[".estimate"][0] < 1.25


def test_lightgbm_quantiles_on_polars_ames_cover(tmp_path):
    split = tq.initial_validation_split(tq.datasets.ames(backend="polars"), seed=1)
    train, trees = tq.training(split), LGBMRegressor(num_leaves=8)
    fit = tq.workflow(tq.variables("Sale_Price"), trees).fit(train, seed=1)
    intervals = tq.int_conformal_quantile(
        tq.validation(split), fit, train_data=train, model=trees, level=0.9
    )
    found = intervals.augment(tq.testing(split))

    assert len(fit.model.booster_.pandas_categorical) > 30
    summary = tq.int_metrics(found, "Sale_Price")
    assert summary["n"][0] == len(found)
    assert 0.86 < summary["coverage"][0] < 0.94
    widths = values(found, ".pred_upper") - values(found, ".pred_lower")
    assert np.corrcoef(widths, found[".pred"])[0, 1] > 0.5
    tq.save(intervals, tmp_path / "ames.tq")
    assert tq.load(tmp_path / "ames.tq").augment(tq.testing(split)).equals(found)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("model", [None, *LIBRARIES])
def test_any_booster_learns_quantiles_beside_any_other(frame, library, model):
    random = np.random.default_rng(0)
    sd = random.choice([1, 5], 3000)
    data = frame({"g": np.where(sd > 1, "wide", "narrow"), "y": random.normal(0, sd)})
    fit = tq.workflow(tq.variables("y", ["g"]), booster(library)).fit(data[:2000])
    learner = model and booster(model, trees=100, early_stopping_rounds=20)
    intervals = tq.int_conformal_quantile(
        data[2000:], fit, train_data=data[:2000], model=learner, level=0.8, seed=1
    )
    found = intervals.predict(frame({"g": ["narrow", "wide"]}))
    for column, sign in ((".pred_lower", -1), (".pred_upper", 1)):
        np.testing.assert_allclose(values(found, column), sign * 1.2816 * np.r_[1, 5], rtol=0.2)


@pytest.mark.parametrize("library", LIBRARIES)
def test_quantiles_across_folds(library):
    random = np.random.default_rng(0)
    sd = random.choice([1, 5], 2000)
    data = pd.DataFrame({"g": np.where(sd > 1, "wide", "narrow"), "y": random.normal(0, sd)})
    flow = tq.workflow(tq.variables("y", ["g"]), booster(library))
    fits = tq.fit_resamples(tq.vfold_cv(data, 2, seed=1), flow)
    intervals = tq.int_conformal_cv(fits, score="quantile", model=booster(library, trees=200))
    found = intervals.predict([{"g": "narrow"}, {"g": "wide"}], level=0.95)
    np.testing.assert_allclose(found[".pred_upper"], 1.96 * np.r_[1, 5], rtol=0.2)
