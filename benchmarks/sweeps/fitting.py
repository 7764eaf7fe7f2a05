"""Workflows, their fits on split tables, and reading the results."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Case, columns, linear_data
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import tidyuq as tq

LINE = tq.workflow("y ~ .", tq.linear_reg())
OUTCOMES = {
    "number": lambda eta, random: eta + random.normal(size=len(eta)),
    "class": lambda eta, random: (eta + random.logistic(size=len(eta)) > 0).astype(int),
    "count": lambda eta, random: random.poisson(np.exp(eta / 2)),
}


def rows(n, build, *, p=10, outcome="number", levels=0, weighted=False, weak=False):
    random = np.random.default_rng(2)
    x, eta = linear_data(n, p, 1)
    eta = eta / p**0.5 if weak else eta
    others = {"y": OUTCOMES[outcome](eta, random)}
    if levels:
        others["g"] = np.array([f"level {at}" for at in range(levels)])[
            random.integers(levels, size=n)
        ]
    if weighted:
        others["w"] = random.integers(1, 5, n)
    return build(columns(x, **others))


def arrays(data):
    x = pd.get_dummies(data.drop(columns=["y", "w"], errors="ignore"), drop_first=True)
    return x.to_numpy(float), data["y"].to_numpy(), data["w"].to_numpy() if "w" in data else None


def one_fit(model, plain_model, n, build, **shape):
    data, workflow = rows(n, build, **shape), tq.workflow("y ~ .", model)
    weights = tq.sampling_weights("w") if shape.get("weighted") else None

    def plain():
        x, y, w = arrays(data)
        return plain_model.fit(x, y, sample_weight=w).predict(x)

    return lambda: workflow.fit(data, weights=weights).predict(data), plain


def raw_columns(n, build):
    data, model = rows(n, build), make_pipeline(StandardScaler(), Ridge())
    workflow = tq.workflow(tq.variables("y"), model)

    def plain():
        x = data[[name for name in data.columns if name != "y"]]
        return model.fit(x, data["y"]).predict(x)

    return lambda: workflow.fit(data).predict(data), plain


def text_columns(n, build):
    random, numbers = np.random.default_rng(3), rows(n, dict, p=4)
    numbers["x0"] = np.where(random.random(n) < 0.1, np.nan, numbers["x0"])
    levels = np.array([f"level {at}" for at in range(8)])
    texts = {f"g{at}": random.choice(levels, n) for at in range(12)}
    data, names = build(numbers | texts), [name for name in numbers if name != "y"]
    coding = make_column_transformer((OneHotEncoder(), [*texts]), (SimpleImputer(), names))
    model = make_pipeline(coding, Ridge())
    workflow = tq.workflow(tq.variables("y"), model)

    def plain():
        x = data[[*names, *texts]]
        return model.fit(x, data["y"]).predict(x)

    return lambda: workflow.fit(data).predict(data), plain


def with_terms(n, build):
    import statsmodels.formula.api as smf

    data, formula = rows(n, build, p=3, levels=5), "y ~ x0 * g + bs(x1, df=5) + np.abs(x2)"
    workflow = tq.workflow(formula, tq.linear_reg())
    return lambda: workflow.fit(data).predict(
        data
    ), lambda: smf.ols(formula, data).fit().predict(data)


def coefficient_table(model, n, build):
    data, workflow = rows(n, build), tq.workflow("y ~ .", model)

    def plain():
        fit = sm.OLS(data["y"], sm.add_constant(data.drop(columns="y"))).fit()
        return pd.DataFrame({"b": fit.params, "se": fit.bse, "t": fit.tvalues, "p": fit.pvalues})

    return lambda: tq.tidy(workflow.fit(data)), plain


def fitted_elsewhere(n, build):
    data, own = rows(n, build), rows(500, pd.DataFrame)
    names = list(own.columns[:-1])
    model = Ridge().fit(own[names], own["y"])
    fit = tq.prefit(model, "y")
    add = data.assign if build is pd.DataFrame else data.with_columns
    return lambda: fit.augment(data), lambda: add(pred=model.predict(data[names]))


def plain_folds(model, data):
    x, y, w = arrays(data)
    for inside, outside in KFold(5, shuffle=True, random_state=1).split(x):
        model.fit(x[inside], y[inside], sample_weight=None if w is None else w[inside])
        yield outside, y[outside], model.predict(x[outside]), None if w is None else w[outside]


def fold_metrics(n, build, **shape):
    data, weights = (
        rows(n, build, **shape),
        tq.sampling_weights("w") if shape.get("weighted") else None,
    )

    def plain():
        scores = [
            [score(y, found, sample_weight=w) for score in (root_mean_squared_error, r2_score)]
            for _, y, found, w in plain_folds(LinearRegression(), data)
        ]
        return pd.DataFrame(scores).agg(["mean", "sem"])

    def ours():
        return tq.collect_metrics(
            tq.fit_resamples(tq.vfold_cv(data, 5, seed=1), LINE, weights=weights)
        )

    return ours, plain


def fold_predictions(n, build):
    data, workflow = rows(n, build, outcome="class"), tq.workflow("y ~ .", GaussianNB())

    def plain():
        return pd.concat(
            pd.DataFrame({"id": fold, "row": outside, "y": y, "pred": found})
            for fold, (outside, y, found, _) in enumerate(plain_folds(GaussianNB(), data))
        )

    def ours():
        fits = tq.fit_resamples(tq.vfold_cv(data, 5, seed=1), workflow)
        return tq.collect_predictions(fits), tq.collect_notes(fits)

    return ours, plain


def separated(n, build):
    rare = rows(n, pd.DataFrame, outcome="class", levels=20)
    rare.loc[rare["g"] == "level 7", "y"] = 0
    data, workflow = build(rare.to_dict("list")), tq.workflow("y ~ .", tq.logistic_reg())

    def plain():
        x, y, _ = arrays(data)
        draws = np.random.default_rng(1).integers(n, size=(100, n))
        return [UNPENALISED.fit(x[drawn], y[drawn]).coef_ for drawn in draws]

    return lambda: tq.fit_resamples(tq.bootstraps(data, 100, seed=1), workflow), plain


def tidied(splits):
    return tq.fit_resamples(splits, LINE).mutate(terms=tq.map(".fit", tq.tidy)).unnest("terms")


def permuted_predictor(n, build):
    data = rows(n, build, p=3)

    def plain():
        (x, y, _), random = arrays(data), np.random.default_rng(1)
        designs = (np.c_[np.ones(n), random.permutation(x[:, 0]), x[:, 1:]] for _ in range(50))
        return [np.linalg.lstsq(design, y)[0] for design in designs]

    return lambda: tidied(tq.permutations(data, "x0", 50, seed=1)), plain


def tidy_bootstraps(n, build):
    data = rows(n, build, p=3)

    def plain():
        x, y, _ = arrays(data)
        x, draws = np.c_[np.ones(n), x], np.random.default_rng(1).integers(n, size=(200, n))
        return pd.DataFrame([np.linalg.lstsq(x[drawn], y[drawn])[0] for drawn in draws]).melt()

    return lambda: tidied(tq.bootstraps(data, 200, seed=1)), plain


def wide_lasso(n, build):
    data, model = rows(n, build, p=1500, weak=True), Lasso(0.3)
    workflow = tq.workflow("y ~ .", model)

    def plain():
        x, y, _ = arrays(data)
        draws = np.random.default_rng(1).integers(n, size=(30, n))
        return [model.fit(x[drawn], y[drawn]).coef_ for drawn in draws]

    return lambda: tq.fit_resamples(tq.bootstraps(data, 30, seed=1), workflow, n_jobs=1), plain


UNPENALISED = LogisticRegression(C=np.inf)
least_squares = partial(one_fit, tq.linear_reg(), LinearRegression())
CASES = [
    Case("workflow linear_reg", "10 columns", least_squares),
    Case("workflow linear_reg", "1,500 columns", partial(least_squares, p=1500), (2000,)),
    Case("workflow linear_reg", "more columns than rows", partial(least_squares, p=1500), (400,)),
    Case("workflow linear_reg", "20 levels", partial(least_squares, levels=20), (500, 200_000)),
    Case("workflow linear_reg", "weights", partial(least_squares, weighted=True)),
    Case("workflow linear_reg", "interaction and spline", with_terms, (500, 100_000)),
    Case(
        "logistic_reg",
        "10 columns",
        partial(one_fit, tq.logistic_reg(), UNPENALISED, outcome="class"),
    ),
    Case(
        "poisson_reg",
        "10 columns",
        partial(one_fit, tq.poisson_reg(), PoissonRegressor(alpha=0), outcome="count"),
    ),
    Case("workflow", "Ridge", partial(one_fit, Ridge(), Ridge())),
    Case("workflow", "Ridge, 1,500 columns", partial(one_fit, Ridge(), Ridge(), p=1500), (500,)),
    Case("variables", "scaler and Ridge", raw_columns, plain_in_each_library=True),
    Case("variables", "12 text columns", text_columns, (500, 100_000), plain_in_each_library=True),
    Case("prefit", "Ridge", fitted_elsewhere, plain_in_each_library=True),
    Case("tidy", "linear_reg", partial(coefficient_table, tq.linear_reg())),
    Case("tidy", "statsmodels OLS", partial(coefficient_table, sm.OLS), (500, 200_000)),
    Case("fit_resamples collect_metrics", "5 folds", fold_metrics),
    Case(
        "fit_resamples collect_metrics",
        "5 folds, weights, 20 levels",
        partial(fold_metrics, weighted=True, levels=20),
        (500, 100_000),
    ),
    Case(
        "fit_resamples collect_predictions collect_notes",
        "5 folds, naive Bayes",
        fold_predictions,
        (500, 200_000),
    ),
    Case(
        "fit_resamples logistic_reg", "100 bootstraps, a level with no events", separated, (2000,)
    ),
    Case("fit_resamples map tidy", "200 bootstraps", tidy_bootstraps, (500, 50_000)),
    Case(
        "fit_resamples map tidy",
        "50 permutations of a predictor",
        permuted_predictor,
        (500, 100_000),
    ),
    Case("fit_resamples", "30 bootstraps of Lasso, 1,500 columns", wide_lasso, (300,)),
]
