"""A pipeline's coefficients keep their names, and one meaning across resamples."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.tree import ExtraTreeRegressor
from support import as_pandas, linear_columns

import tidyuq as tq
from tidyuq.workflows.result_columns import fitted_results

DATA = pd.DataFrame(linear_columns(60))
RARE = DATA.assign(g=["a", *"bc" * 29, "a"], h=[*"bbcc" * 15])


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("save_fits", [True, False])
@pytest.mark.parametrize("before", [[], [SimpleImputer(strategy="most_frequent")]])
def test_a_resample_without_the_dropped_level_gives_no_contrasts(frame, before, save_fits):
    encoder = make_pipeline(*before, OneHotEncoder(drop="first", handle_unknown="ignore"))
    steps = make_column_transformer((encoder, ["g", "h"]), remainder="passthrough")
    ours = tq.workflow(
        tq.variables("y", ["g", "h", "x1"]), make_pipeline(steps, LinearRegression())
    )
    boots = tq.bootstraps(frame(RARE), 20, seed=1)
    found = fitted_results(tq.fit_resamples(boots, ours, save_fits=save_fits)).fits.coefficients()
    formula = tq.workflow("y ~ g + h + x1", tq.linear_reg())
    expected = fitted_results(tq.fit_resamples(boots, formula)).fits.coefficients().estimates
    terms = ["(Intercept)", "pipeline__g_b", "pipeline__g_c", "pipeline__h_c", "remainder__x1"]
    assert 0 < np.isnan(expected[:, 2]).sum() < 20
    np.testing.assert_allclose(found.estimates[:, [found.terms.index(t) for t in terms]], expected)


@pytest.mark.filterwarnings("ignore:Found unknown categories")
def test_a_slope_that_interacts_with_the_dropped_level_is_lost_with_it(frame):
    encoder = OneHotEncoder(drop="first", handle_unknown="ignore")
    steps = make_column_transformer((encoder, ["g"]), remainder="passthrough")
    model = make_pipeline(steps, PolynomialFeatures(include_bias=False), Ridge())
    splits = tq.manual_rset(frame(RARE), [(np.arange(1, 59), [0]), (np.arange(59), [59])])
    fits = tq.fit_resamples(splits, tq.workflow(tq.variables("y", ["g", "x1"]), model))
    found = fitted_results(fits).fits.coefficients()
    lacking, whole = found.estimates
    assert np.isfinite(whole).all()
    assert np.array(found.terms)[np.isfinite(lacking)].tolist() == ["remainder__x1^2"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_set_output_keeps_the_terms(frame, library, is_nested):
    def tidied(transform):
        steps = [SimpleImputer(), PolynomialFeatures(include_bias=False), StandardScaler()]
        model = make_pipeline(*([make_pipeline(*steps)] if is_nested else steps), Ridge())
        fit = tq.workflow("y ~ x2 + x1 + g", model.set_output(transform=transform)).fit(frame(DATA))
        return as_pandas(tq.tidy(fit))

    found = tidied(library)
    assert found["term"].tolist()[:4] == ["(Intercept)", "x2", "x1", "g[T.b]"]
    pd.testing.assert_frame_equal(found, tidied("default"))


def test_an_ensemble_says_that_it_has_no_coefficients(frame):
    fit = tq.workflow("y ~ x1 + x2", tq.ensemble(ExtraTreeRegressor(), members=2)).fit(frame(DATA))
    with pytest.raises(tq.TidyuqError, match="An ensemble has no coefficients"):
        tq.tidy(fit)


def test_a_pipeline_with_no_terms_has_the_mean_for_its_intercept(frame):
    pipeline = make_pipeline(SimpleImputer(), LinearRegression())
    found = tq.tidy(tq.workflow("y ~ 1", pipeline).fit(frame({"y": [1.0, 2.0, 6.0]})))
    assert (list(found["term"]), list(found["estimate"])) == (["(Intercept)"], [3])


def test_a_branch_that_names_no_columns_is_named_with_the_remedy(frame):
    branches = make_column_transformer((FunctionTransformer(np.abs), ["x"]))
    workflow = tq.workflow(tq.variables("y"), make_pipeline(branches, LinearRegression()))
    with pytest.raises(tq.TidyuqError, match=r"functiontransformer.*one-to-one"):
        tq.tidy(workflow.fit(frame({"x": [1.0, -2, 4], "y": [1.0, 2, 6]})))
