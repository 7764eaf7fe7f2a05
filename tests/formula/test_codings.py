"""Formulas that say the same model give the same predictions, whatever the rows hold."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression
from support import as_pandas

import tidyuq as tq

pytestmark = pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")

TWO_LINES = {
    "treated": [False] * 4 + [True] * 4,
    "dose": [0] * 4 + [2] * 4,
    "x": [0.0, 1, 2, 3] * 2,
    "y": [1.0, 5, 9, 13, 5, 6, 7, 8],
}


def held_out(splits, formula, model, **options):
    fits = tq.fit_resamples(splits, tq.workflow(formula, model), **options)
    return as_pandas(tq.collect_predictions(fits)).sort_values(".row")[".pred"].to_numpy()


@pytest.mark.parametrize(
    "terms", ["treated / x", "treated + treated:x", "I(dose > 1) / x", "treated * x"]
)
def test_a_logical_factor_with_no_reference_gets_both_levels(frame, terms):
    data = frame(TWO_LINES)
    fit = tq.workflow(f"y ~ {terms}", tq.linear_reg()).fit(data)
    np.testing.assert_allclose(fit.predict(data)[".pred"], TWO_LINES["y"])


def test_logical_terms_are_named_as_levels_only_where_both_are_coded(frame):
    fit = tq.workflow("y ~ treated / x", tq.linear_reg()).fit(frame(TWO_LINES))
    found = as_pandas(tq.tidy(fit))
    assert list(found["term"][1:]) == ["treated", "treated[False]:x", "treated[True]:x"]
    np.testing.assert_allclose(found["estimate"], [1, 4, 4, 1])


@pytest.mark.parametrize("rare", ["a", "z"])
@pytest.mark.parametrize("model", [tq.linear_reg(), LinearRegression(), sm.OLS], ids=type)
@pytest.mark.parametrize(("terms", "usual"), [("0 + g + x", "g + x"), ("g / x", "g * x")])
def test_a_level_that_a_fold_lacks_is_predicted_as_with_a_reference(
    frame, rare, model, terms, usual
):
    random = np.random.default_rng(2)
    x = 20 + random.normal(size=41)
    y = 100 + 3 * (x - 20) + np.r_[np.zeros(20), np.ones(21)] + random.normal(size=41)
    splits = tq.vfold_cv(frame({"g": ["m"] * 20 + ["n"] * 20 + [rare], "x": x, "y": y}), 5, seed=1)
    found = held_out(splits, f"y ~ {terms}", model)
    assert found[40] == pytest.approx(y[40], abs=4)
    np.testing.assert_allclose(found, held_out(splits, f"y ~ {usual}", model), atol=1e-6)
    np.testing.assert_allclose(found, held_out(splits, f"y ~ {usual}", tq.linear_reg()), atol=1e-6)


def test_stand_ins_reach_workers_and_new_rows(frame):
    y = 100 + np.random.default_rng(3).normal(size=41)
    data = frame({"g": ["a"] * 20 + ["b"] * 20 + ["c"], "y": y})
    splits = tq.vfold_cv(data, 5, seed=1)
    together = held_out(splits, "y ~ 0 + g", tq.linear_reg())
    np.testing.assert_allclose(held_out(splits, "y ~ 0 + g", sm.OLS, n_jobs=2), together)
    for model in (tq.linear_reg(), sm.OLS):
        intervals = tq.int_conformal_cv(tq.fit_resamples(splits, tq.workflow("y ~ 0 + g", model)))
        assert intervals.predict(data[40:], level=0.9)[".pred_lower"].min() > 95


@pytest.mark.parametrize("fitted", ["zoned", "naive", "duration"])
@pytest.mark.parametrize("given", ["zoned", "naive", "duration", "elsewhere"])
def test_a_kind_of_time_is_not_taken_for_another(backend, fitted, given):
    zoned = pd.date_range("2024-01-01", periods=48, freq="h", tz="Asia/Tokyo")
    times = {
        "zoned": zoned,
        "elsewhere": zoned.tz_convert("Europe/Paris"),
        "naive": zoned.tz_localize(None),
        "duration": zoned - zoned[0],
    }

    def rows(kind):
        data = pd.DataFrame({"x": times[kind], "y": np.arange(48.0)})
        return data if backend == "pandas" else pl.from_pandas(data)

    fit = tq.workflow("y ~ x", tq.linear_reg()).fit(rows(fitted))
    if given == fitted or (fitted, given) == ("zoned", "elsewhere"):
        np.testing.assert_allclose(fit.predict(rows(given))[".pred"], np.arange(48), atol=1e-6)
    else:
        with pytest.raises(tq.TidyuqError, match="when the model was fitted"):
            fit.predict(rows(given))


@pytest.mark.parametrize("scheme", [tq.loo_cv, lambda data: tq.vfold_cv(data, 8, seed=1)])
@pytest.mark.parametrize("model", [tq.linear_reg(), LinearRegression()], ids=type)
def test_a_fill_value_does_not_spoil_the_fit_that_leaves_it_out(frame, scheme, model):
    x, noise = np.random.default_rng(4).normal(size=(2, 80))
    y = np.r_[1e20, (3 * x + noise)[1:]]
    fits = tq.fit_resamples(scheme(frame({"x": x, "y": y})), tq.workflow("y ~ x", model))
    found = as_pandas(tq.collect_predictions(fits))
    left_out = found.loc[found["id"] == found.loc[found[".row"] == 0, "id"].item()]
    rest = np.setdiff1d(np.arange(80), left_out[".row"])
    expected = np.polyval(np.polyfit(x[rest], y[rest], 1), x[left_out[".row"]])
    np.testing.assert_allclose(left_out[".pred"], expected, atol=1e-9)
