"""Whole jobs on real data, with scikit-learn pipelines."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegressionCV, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import as_pandas, values

import tidyuq as tq


def test_coefficients_of_a_scaler_and_sgd_by_name_with_their_spread_and_intervals():
    concrete = tq.datasets.concrete()
    model = make_pipeline(StandardScaler(), SGDRegressor(tol=0.5))
    fits = (
        tq.bootstraps(concrete, 1000, seed=1)
        .pipe(tq.fit_resamples, tq.workflow("compressive_strength ~ .", model), n_jobs=1)
        .mutate(coefs=tq.map(".fit", tq.tidy))
    )
    spread = fits.unnest("coefs").groupby("term")["estimate"]
    found = tq.int_pctl(fits).set_index("term")

    x, y = concrete.drop(columns="compressive_strength"), concrete["compressive_strength"]
    assert found.index.tolist() == ["(Intercept)", *x.columns]
    assert (spread.size() == 1000).all()
    np.testing.assert_allclose(found[".upper"], spread.quantile(0.975)[found.index])
    assert spread.std()["(Intercept)"] == pytest.approx(y.std() / len(y) ** 0.5, rel=0.15)
    exact = make_pipeline(StandardScaler(), LinearRegression()).fit(x, y)[-1].coef_[-1]
    assert found[".lower"]["age"] < exact < found[".upper"]["age"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_interval_for_every_persons_chance_of_leaving(backend):
    people = tq.datasets.attrition(backend=backend).head(500)
    lasso = LogisticRegressionCV(Cs=[0.05, 0.2], cv=2, l1_ratios=[1], solver="liblinear")
    leaving = tq.workflow("Attrition ~ .", make_pipeline(StandardScaler(), lasso))
    fits = tq.bootstraps(people, 19, seed=1).pipe(tq.fit_resamples, leaving, n_jobs=1)
    found = tq.int_boot_conf(fits).augment(people, level=0.9)

    assert len({fit.model[0].mean_[0] for fit in fits[".fit"]}) > 15
    lower, centre, upper = (values(found, f".pred_Yes{end}") for end in ("_lower", "", "_upper"))
    assert ((lower > 0) & (lower < upper) & (upper < 1)).all()
    assert len(found) == 500
    assert np.mean((lower < centre) & (centre < upper)) > 0.7
    left = as_pandas(people)["Attrition"] == "Yes"
    assert lower[left].mean() > lower[~left].mean()
