"""Average effects."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor
from support import as_pandas, linear_columns, values

import tidyuq as tq

ROWS = pd.DataFrame(linear_columns(200)).assign(
    won=lambda rows: 1 * (rows["event"] == "yes"),
    treated=np.arange(200) % 2,
    w=np.linspace(0.5, 3, 200),
    size=lambda rows: np.exp(3 * rows["x1"]),
)


def fitted(formula, model, rows=ROWS, times=40, **options):
    return tq.fit_resamples(
        tq.bootstraps(rows, times, seed=1), tq.workflow(formula, model), **options
    )


@pytest.mark.parametrize(
    ("outcome", "model", "theirs"),
    [
        ("won", tq.logistic_reg(), smf.logit),
        ("won", LogisticRegression(alpha=0, tol=1e-10), smf.logit),
        ("count", tq.poisson_reg(), smf.poisson),
    ],
)
def test_effects_are_statsmodels_margins(frame, outcome, model, theirs):
    formula = f"{outcome} ~ treated + x1 + x2"
    expected = theirs(formula, ROWS).fit(disp=0).get_margeff(dummy=True).margeff
    found = as_pandas(tq.avg_effects(fitted(formula, model, frame(ROWS))))
    assert found[".contrast"].tolist() == ["1 - 0", "derivative", "derivative"]
    np.testing.assert_allclose(found[".estimate"], expected, rtol=1e-5)


def test_the_interval_has_the_width_of_the_delta_methods():
    margins = smf.logit("won ~ treated + x1", ROWS).fit(disp=0).get_margeff(dummy=True)
    found = tq.avg_effects(fitted("won ~ treated + x1", tq.logistic_reg(), times=1000))
    np.testing.assert_allclose(
        found[".upper"] - found[".lower"], 3.92 * margins.margeff_se, rtol=0.12
    )


@pytest.mark.parametrize("kind", [tq.sampling_weights, tq.importance_weights])
def test_each_resample_is_averaged_over_its_own_rows(frame, kind):
    fits = fitted("event ~ g * x1 + treated", tq.logistic_reg(), frame(ROWS), weights=kind("w"))

    def by_hand(fit, split):
        rows = as_pandas(tq.analysis(split)).query("treated == 1")
        weights = rows["w"] if kind is tq.sampling_weights else None
        risks = [fit.predict(rows.assign(g=one), type="prob")[".pred_yes"] for one in "ca"]
        return np.divide(*np.average(risks, axis=1, weights=weights))

    expected = np.quantile(
        list(map(by_hand, fits[".fit"], fits["splits"], strict=True)), [0.025, 0.975]
    )
    found = as_pandas(tq.avg_effects(fits, "g", by="treated", contrast="ratio")).iloc[-1]
    assert found[["treated", ".contrast", ".event"]].tolist() == [1, "c / a", "yes"]
    np.testing.assert_allclose(found[[".lower", ".upper"]].astype(float), expected)


def test_a_derivative_passes_through_terms_and_the_outcomes_transform():
    rows = ROWS.assign(y=np.exp(ROWS["y"]))
    fit = smf.ols("np.log(y) ~ np.log(size)", rows).fit()
    expected = np.mean(np.exp(fit.fittedvalues) * fit.params.iloc[1] / rows["size"])
    found = tq.avg_effects(fitted("log(y) ~ log(size)", tq.linear_reg(), rows))
    assert found[".estimate"].item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("decimals", [0, 9])
def test_a_tree_gets_its_slope_over_a_wide_step(decimals):
    x = np.random.default_rng(1).uniform(0, 12, 600).round(decimals)
    fits = fitted("y ~ x", DecisionTreeRegressor(), pd.DataFrame({"x": x, "y": 3 * x}), 10)
    found = tq.avg_effects(fits, level=0.5)
    assert found[".estimate"].item() == pytest.approx(3, rel=0.01)
    assert found[".contrast"].item().startswith("slope over ±")


def test_the_effects_on_several_classes_add_up_to_0():
    found = tq.avg_effects(fitted("g ~ y", LogisticRegression(), times=10), level=0.5)
    assert found[".class"].tolist() == ["a", "b", "c"]
    assert found[".estimate"].sum() == pytest.approx(0, abs=1e-9)
    assert found[".estimate"][1] > 0.02


def test_a_linear_effect_is_the_coefficient_against_the_formulas_reference(frame):
    fits = fitted("y ~ factor(g, ref='b') + x1", tq.linear_reg(), frame(ROWS))
    found = tq.avg_effects(fits, method="BCa", level=0.6)
    assert as_pandas(found)[".contrast"].tolist() == ["a - b", "c - b", "derivative"]
    expected = values(tq.int_bca(fits, level=0.6), ".lower")[1:]
    np.testing.assert_allclose(values(found, ".lower"), expected, rtol=1e-6)


def test_a_resample_without_a_level_says_nothing_of_it():
    rows = ROWS.assign(treated=np.arange(200) < 2, y=ROWS["y"] + 50 * (np.arange(200) < 2))
    with pytest.warns(tq.TidyuqWarning, match="give no value"):
        found = tq.avg_effects(fitted("y ~ treated", tq.linear_reg(), rows, 100))
    assert found[".lower"].item() > 40


def test_collinear_predictors_have_no_effect_of_their_own():
    fits = fitted("y ~ x1 + x2 + x3", tq.linear_reg(), ROWS.assign(x3=2 * ROWS["x1"]))
    with pytest.warns(tq.TidyuqWarning, match='No resample gives a value for "x1", "x3"'):
        assert tq.avg_effects(fits)[".estimate"].isna().tolist() == [True, False, True]


def test_mistakes_are_named():
    fits = fitted("y ~ x1", tq.linear_reg())
    with pytest.raises(tq.TidyuqError, match='does not read column "x2"'):
        tq.avg_effects(fits, "x2")
    with pytest.raises(tq.TidyuqError, match="compares levels"):
        tq.avg_effects(fits, contrast="ratio")
    with pytest.raises(tq.TidyuqError, match="need bootstrap resamples"):
        tq.avg_effects(tq.fit_resamples(tq.vfold_cv(ROWS), tq.workflow("y ~ x1", tq.linear_reg())))


def test_rows_that_lack_a_number_do_not_dilute_its_slope(frame):
    x = np.linspace(0, 1, 400)
    rows = frame({"y": 2 * x, "x": np.where(np.arange(400) % 2, x, np.nan)})
    found = tq.avg_effects(fitted("y ~ x", DecisionTreeRegressor(), rows))
    assert values(found, ".estimate") == pytest.approx([2], abs=0.05)
