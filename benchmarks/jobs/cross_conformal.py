"""CV+ and jackknife+ around least squares."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Contest, Job, columns, linear_data
from mapie.regression import CrossConformalRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, PredefinedSplit

import tidyuq as tq


def contest(n: int, folds: int | None) -> Contest:
    x, eta = linear_data(2 * n, 20, seed=1)
    y = eta + np.random.default_rng(2).normal(size=2 * n)
    train, new = columns(x[:n], y=y[:n]), columns(x[n:])
    resample = tq.loo_cv if folds is None else partial(tq.vfold_cv, v=folds, seed=3)

    def ours(train, new):
        fits = resample(train).pipe(tq.fit_resamples, tq.workflow("y ~ .", tq.linear_reg()))
        return tq.int_conformal_cv(fits).predict(new, level=0.9)

    fold_of_row = np.empty(n, int)
    for fold, split in enumerate(resample(pd.DataFrame(train))["splits"]):
        fold_of_row[split.out_id] = fold
    splitter = LeaveOneOut() if folds is None else PredefinedSplit(fold_of_row)

    def peer():
        mapie = CrossConformalRegressor(LinearRegression(), 0.9, method="plus", cv=splitter)
        return mapie.fit_conformalize(x[:n], y[:n]).predict_interval(x[n:])[1][:, :, 0].T

    def check(intervals, bounds):
        np.testing.assert_allclose(
            [intervals[".pred_lower"], intervals[".pred_upper"]], bounds, atol=1e-9
        )

    return Contest([train, new], ours, peer, check)


JOBS = [
    Job(3, "Jackknife+, 2,000 × 20, 2,000 new rows", "MAPIE", 100, partial(contest, 2000, None)),
    Job(
        4, "CV+, 10 folds, 10,000 × 20, 10,000 new rows", "MAPIE", 30, partial(contest, 10_000, 10)
    ),
]
