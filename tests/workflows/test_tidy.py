"""`tidy`'s intervals, and `glance`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge
from support import as_pandas, linear_columns, reference

import tidyuq as tq

ROWS = pd.DataFrame(linear_columns()).assign(
    won=lambda rows: 1 * (rows["event"] == "yes"), n=np.arange(60) % 3, o=np.linspace(0, 1, 60)
)
FAMILIES = [
    ("won", tq.logistic_reg(), sm.families.Binomial()),
    ("count", tq.poisson_reg(), sm.families.Poisson()),
]


def test_intervals_of_least_squares_are_students(frame):
    fit, theirs = (
        tq.workflow("y ~ x1", tq.linear_reg()).fit(frame(ROWS)),
        smf.ols("y ~ x1", ROWS).fit(),
    )
    for model in (fit, theirs):
        found = as_pandas(tq.tidy(model, conf_level=0.9))
        np.testing.assert_allclose(found[[".lower", ".upper"]], theirs.conf_int(0.1))


def test_odds_ratios_keep_the_errors_of_their_logarithms():
    theirs = smf.logit("won ~ x1", ROWS).fit(disp=0)
    fit = tq.workflow("won ~ x1", tq.logistic_reg()).fit(ROWS)
    found = tq.tidy(fit, conf_level=0.95, exponentiate=True)
    expected = np.c_[np.exp(theirs.params), np.exp(theirs.conf_int()), theirs.bse]
    np.testing.assert_allclose(found[["estimate", ".lower", ".upper", "std.error"]], expected, 1e-6)


def test_glance_of_least_squares_is_rs(frame):
    cars = reference("bootstrap_input")
    found = as_pandas(tq.glance(tq.workflow("mpg ~ wt + hp", tq.linear_reg()).fit(frame(cars))))
    theirs = smf.ols("mpg ~ wt + hp", cars).fit()
    # R counts the variance as a parameter, and statsmodels does not.
    criteria = [theirs.llf, theirs.aic + 2, theirs.bic + np.log(32)]
    expected = [
        theirs.rsquared,
        theirs.rsquared_adj,
        theirs.scale**0.5,
        *criteria,
        theirs.ssr,
        29,
        32,
    ]
    np.testing.assert_allclose(found.iloc[0], expected)
    assert tq.glance(theirs)["AIC"].item() == theirs.aic


@pytest.mark.parametrize(("outcome", "model", "family"), FAMILIES)
def test_glance_of_a_glm_takes_offsets_and_counts(outcome, model, family):
    workflow = tq.workflow(f"{outcome} ~ x1 + offset(o)", model)
    found = tq.glance(workflow.fit(ROWS, weights=tq.frequency_weights("n")))
    rows = tq.uncount(ROWS, "n")
    theirs = smf.glm(f"{outcome} ~ x1", rows, family=family, offset=rows["o"]).fit()
    expected = [theirs.llf, theirs.aic, theirs.bic_llf, theirs.deviance, 58, 60]
    np.testing.assert_allclose(found.iloc[0], expected)


def test_a_resamples_fit_has_its_own_measures():
    line, weights = tq.workflow("y ~ x1 + offset(o)", tq.linear_reg()), tq.sampling_weights("n")
    fits = tq.fit_resamples(tq.bootstraps(ROWS, 2, seed=1), line, weights=weights)
    rows = tq.analysis(fits["splits"][1])
    found = tq.glance(fits[".fit"][1])
    pd.testing.assert_frame_equal(found, tq.glance(line.fit(rows, weights=weights)))
    theirs = smf.wls("I(y - o) ~ x1", rows, weights=rows["n"]).fit()
    assert found["r.squared"].item() == pytest.approx(theirs.rsquared)
    assert found["AIC"].isna().all()


def test_what_a_model_cannot_give_is_refused():
    fit = tq.workflow("y ~ x1", Ridge()).fit(ROWS)
    with pytest.raises(tq.TidyuqError, match="no standard errors.*reg_intervals"):
        tq.tidy(fit, conf_level=0.95)
    with pytest.raises(tq.TidyuqError, match="conf_level=0.95"):
        tq.tidy(fit, conf_int=True)
    with pytest.raises(tq.TidyuqError, match="Ridge holds no measures"):
        tq.glance(fit)
