"""Models of other libraries: fitted by us from their class, or fitted elsewhere."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import as_pandas, linear_columns, values

import tidyuq as tq
from tidyuq.workflows.result_columns import fitted_results

DATA = pd.DataFrame(linear_columns(120)).assign(hit=lambda d: (d["event"] == "yes") * 1)
DATA["spread"] = DATA["count"] ** 2
X = DATA[["x1", "x2"]]
WITH_ONES = sm.add_constant(X)


@pytest.mark.parametrize(
    ("outcome", "model", "column"),
    [
        ("y", sm.RLM, ".pred"),
        ("y", sm.QuantReg, ".pred"),
        ("y", sm.GLS, ".pred"),
        ("spread", sm.NegativeBinomialP, ".pred"),
        ("count", partial(sm.GLM, family=sm.families.Tweedie(var_power=1.5)), ".pred"),
        ("hit", sm.Probit, ".pred_1"),
        (
            "hit",
            partial(sm.GLM, family=sm.families.Binomial(sm.families.links.CLogLog())),
            ".pred_1",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
def test_a_statsmodels_class_and_its_results_give_their_own_numbers(frame, outcome, model, column):
    results = model(DATA[outcome], WITH_ONES).fit()
    for fit in (
        tq.workflow(f"{outcome} ~ x1 + x2", model).fit(frame(DATA)),
        tq.prefit(results, outcome),
    ):
        np.testing.assert_allclose(
            values(fit.augment(frame(DATA)), column), results.predict(), 1e-5
        )
        np.testing.assert_allclose(values(tq.tidy(fit), "estimate"), results.params, 1e-5)


def test_multinomial_probabilities_and_coefficients_go_by_class(frame):
    declared = frame(DATA.astype({"g": pd.CategoricalDtype(["c", "a", "b"])}))
    results = sm.MNLogit(DATA["g"], WITH_ONES).fit(disp=False)
    for fit in (tq.workflow("g ~ x1 + x2", sm.MNLogit).fit(declared), tq.prefit(results, "g")):
        found = as_pandas(fit.predict(declared, type="prob"))
        np.testing.assert_allclose(found[[".pred_a", ".pred_b", ".pred_c"]], results.predict())
    found = tq.tidy(results).set_index([".class", "term"])["estimate"]
    assert found["c", "x2"] == pytest.approx(results.params.loc["x2", 1])


def test_weights_reach_statsmodels_as_frequencies(frame):
    data = DATA.assign(w=np.arange(len(DATA)) % 3 + 1)
    expected = tq.tidy(sm.GLM(DATA["y"], WITH_ONES, freq_weights=data["w"]).fit())
    for model in (sm.WLS, sm.GLM):
        fit = tq.workflow("y ~ x1 + x2", model).fit(frame(data), weights=tq.frequency_weights("w"))
        np.testing.assert_allclose(values(tq.tidy(fit), "estimate"), expected["estimate"])
        np.testing.assert_allclose(values(tq.tidy(fit), "std.error"), expected["std.error"])


@pytest.mark.parametrize("argument", ["exposure", "freq_weights"])
def test_an_array_bound_to_a_model_is_refused(argument):
    with pytest.raises(tq.TidyuqError, match=f'"{argument}".*cannot follow the rows'):
        tq.workflow("count ~ x1", partial(sm.GLM, **{argument: DATA["count"] + 1}))


def test_a_resample_that_lacks_a_class_gives_no_multinomial_coefficients():
    rows = np.arange(len(DATA))
    splits = tq.manual_rset(DATA, [(rows[DATA["g"] != "a"], None), (rows[1:], None)])
    fits = tq.fit_resamples(splits, tq.workflow("g ~ x1", LogisticRegression()))
    lacking, whole = fitted_results(fits).fits.coefficients().estimates
    assert np.isnan(lacking).all()
    expected = LogisticRegression().fit(X[["x1"]][1:], DATA["g"][1:])
    np.testing.assert_allclose(whole, np.c_[expected.intercept_, expected.coef_].ravel())


def test_columns_without_names_are_never_guessed(frame):
    backwards = X[["x2", "x1"]].to_numpy()
    for model in (
        sm.OLS(DATA["y"], sm.add_constant(backwards)).fit(),
        Ridge(0).fit(backwards, DATA["y"]),
    ):
        for predictors in (None, ["x1"]):
            with pytest.raises(tq.TidyuqError, match="2 columns without names"):
                tq.prefit(model, "y", predictors)
        found = tq.prefit(model, "y", ["x2", "x1"]).predict(frame(DATA))
        np.testing.assert_allclose(
            values(found, ".pred"), sm.OLS(DATA["y"], WITH_ONES).fit().predict()
        )


def test_one_column_without_a_name_is_the_only_other_one(frame):
    model = LinearRegression().fit(X[["x1"]].to_numpy(), DATA["y"])
    fit = tq.prefit(model, "y")
    found = values(fit.predict(frame(DATA[["y", "x1"]])), ".pred")
    np.testing.assert_allclose(found, model.predict(X[["x1"]].to_numpy()))
    with pytest.raises(tq.TidyuqError, match="in order, in `predictors`"):
        fit.predict(frame(DATA))


def test_columns_with_names_keep_the_models_order(frame):
    results = sm.OLS(DATA["y"], WITH_ONES).fit()
    found = tq.prefit(results, "y", ["x2", "x1"]).predict(frame(DATA))
    np.testing.assert_allclose(values(found, ".pred"), results.predict())
    with pytest.raises(tq.TidyuqError, match="Leave `predictors` out"):
        tq.prefit(results, "y", ["x1", "count"])


@pytest.mark.parametrize(("column", "level"), [("g", "z"), ("count", 99)])
def test_a_level_that_a_statsmodels_formula_has_not_seen_gets_no_prediction(frame, column, level):
    results = smf.ols("y ~ g + C(count)", DATA).fit()
    new_data = DATA.head(3).copy()
    new_data.loc[1, column] = level
    with pytest.warns(tq.TidyuqWarning, match=f'"{column}" has "?{level}'):
        found = values(tq.prefit(results, "y").predict(frame(new_data)), ".pred")
    np.testing.assert_allclose(found, results.predict()[:3] * [1, np.nan, 1])


def test_results_that_cannot_predict_from_columns_alone_are_refused():
    exposed = smf.poisson("count ~ x1", DATA, exposure=DATA["hit"] + 1).fit(disp=False)
    with pytest.raises(tq.TidyuqError, match="offset or exposure"):
        tq.prefit(exposed, "count")
    assert len(tq.tidy(exposed)) == 2
    ordinal = OrderedModel(DATA["count"].clip(0, 2), X).fit(disp=False, method="bfgs")
    with pytest.raises(tq.TidyuqError, match="OrderedModel models several classes"):
        tq.prefit(ordinal, "count").predict(DATA)


def test_coefficients_of_an_asymmetric_link_stay_about_the_class_that_it_models():
    results = smf.glm(
        "event ~ x1", DATA, family=sm.families.Binomial(sm.families.links.CLogLog())
    ).fit()
    found = tq.tidy(results)
    assert set(found[".event"]) == {"no"}
    np.testing.assert_allclose(found["estimate"], results.params)


def test_a_resample_without_the_reference_class_gives_no_contrasts_with_it():
    data = DATA.assign(four=np.resize(list("abcd"), len(DATA)))
    splits = tq.manual_rset(data, [(np.flatnonzero(data["four"] != "a"), None)])
    fits = tq.fit_resamples(splits, tq.workflow("four ~ x1", sm.MNLogit))
    assert np.isnan(fitted_results(fits).fits.coefficients().estimates).all()
