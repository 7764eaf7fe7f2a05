"""Batched fits where batching gains least: small splits, few splits, and wide designs.

Each faces a loop over scikit-learn on arrays, and our own loop of single fits.
"""

from functools import partial

import numpy as np
from harness import Case
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge

import tidyuq as tq
from sweeps.fitting import arrays, rows

MODELS = {
    "linear_reg": (tq.linear_reg(), LinearRegression(), "number"),
    "Ridge": (Ridge(), Ridge(), "number"),
    "logistic_reg": (tq.logistic_reg(), LogisticRegression(C=np.inf), "class"),
    "poisson_reg": (tq.poisson_reg(), PoissonRegressor(alpha=0), "count"),
}


def windows(length: int, step: int, data):
    return tq.sliding_window(data, lookback=length - 1, assess_stop=max(step, 7), step=step)


SCHEMES = {
    "daily windows of 200": partial(windows, 200, 1),
    "windows of 4,000": partial(windows, 4000, 2000),
    "10 samples of a tenth": partial(tq.mc_cv, times=10, prop=0.1, seed=1),
    "3 folds": partial(tq.vfold_cv, v=3, seed=1),
    "10 folds": partial(tq.vfold_cv, seed=1),
}


def fits(model, scheme, against, n, build, **shape):
    own, other, outcome = MODELS[model]
    data, workflow = rows(n, build, outcome=outcome, **shape), tq.workflow("y ~ .", own)
    splits = SCHEMES[scheme](data)

    def on_arrays():
        x, y, _ = arrays(data)
        predict = getattr(other, "predict_proba", other.predict)
        return [(other.fit(x[a], y[a]), predict(x[b]))[1] for a, b in splits.split()]

    def one_by_one():
        return [
            workflow.fit(tq.analysis(one)).augment(tq.assessment(one)) for one in splits["splits"]
        ]

    def ours():
        return tq.collect_predictions(tq.fit_resamples(splits, workflow))

    return ours, on_arrays if against == "scikit-learn" else one_by_one


def cases(scheme: str, detail: str, n: int, models=tuple(MODELS), **shape) -> list[Case]:
    return [
        Case(
            "fit_resamples",
            f"{model}, {scheme}, {detail}, beside {against}",
            partial(fits, model, scheme, against, **shape),
            (n,),
        )
        for model in models
        for against in ("scikit-learn", "single fits")
    ]


LINEAR = ("linear_reg", "Ridge")
CASES = [
    *cases("daily windows of 200", "4 columns", 500, p=4),
    *cases("windows of 4,000", "10 columns", 200_000),
    *cases("10 samples of a tenth", "10 columns", 100_000),
    *cases("3 folds", "100 columns", 10_000, p=100, weak=True),
    *cases("10 folds", "100 levels", 10_000, p=4, levels=100),
    *cases("10 folds", "1,500 columns", 400, LINEAR, p=1500),
    *cases("3 folds", "1,500 columns", 400, p=1500, weak=True),
]
