"""CV+ and jackknife+ around least squares, cross-conformal sets, and predictive distributions."""

from functools import partial

import numpy as np
import pandas as pd
from crepes import ConformalPredictiveSystem
from harness import Contest, Job, columns, linear_data
from mapie.classification import CrossConformalClassifier
from mapie.regression import CrossConformalRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import LeaveOneOut, PredefinedSplit

import tidyuq as tq


def same_folds(splits: tq.Resamples, n: int) -> PredefinedSplit:
    fold_of_row = np.empty(n, int)
    for fold, split in enumerate(splits["splits"]):
        fold_of_row[split.out_id] = fold
    return PredefinedSplit(fold_of_row)


def contest(n: int, folds: int | None) -> Contest:
    x, eta = linear_data(2 * n, 20, seed=1)
    y = eta + np.random.default_rng(2).normal(size=2 * n)
    train, new = columns(x[:n], y=y[:n]), columns(x[n:])
    resample = tq.loo_cv if folds is None else partial(tq.vfold_cv, v=folds, seed=3)

    def ours(train, new):
        fits = resample(train).pipe(tq.fit_resamples, tq.workflow("y ~ .", tq.linear_reg()))
        return tq.int_conformal_cv(fits).predict(new, level=0.9)

    splitter = LeaveOneOut() if folds is None else same_folds(resample(pd.DataFrame(train)), n)

    def peer():
        mapie = CrossConformalRegressor(LinearRegression(), 0.9, method="plus", cv=splitter)
        return mapie.fit_conformalize(x[:n], y[:n]).predict_interval(x[n:])[1][:, :, 0].T

    def check(intervals, bounds):
        np.testing.assert_allclose(
            [intervals[".pred_lower"], intervals[".pred_upper"]], bounds, atol=1e-9
        )

    return Contest([train, new], ours, peer, check)


def crps_contest(n: int = 10_000) -> Contest:
    random = np.random.default_rng(1)
    centre = random.normal(size=2 * n)
    y = centre + random.gamma(2, size=2 * n)
    cal, new = ({"y": y[part], ".pred": centre[part]} for part in (slice(n), slice(n, None)))

    def ours(cal, new):
        return tq.dist_metrics(new, tq.dist_conformal(cal, truth="y"))

    def peer():
        system = ConformalPredictiveSystem().fit(y[:n] - centre[:n])
        return system.evaluate(centre[n:], y[n:], metrics=["CRPS"])["CRPS"]

    def check(scores, crps):
        np.testing.assert_allclose(scores[".estimate"][0], crps, rtol=1e-9)

    return Contest([cal, new], ours, peer, check)


def sets_contest(n: int = 10_000) -> Contest:
    x, _ = linear_data(2 * n, 10, seed=1)
    y = (x[:, :5] + np.random.default_rng(2).gumbel(size=(2 * n, 5))).argmax(axis=1)
    train, new = columns(x[:n], y=y[:n]), columns(x[n:])
    resample = partial(tq.vfold_cv, v=5, seed=3)
    splitter = same_folds(resample(pd.DataFrame(train)), n)

    def ours(train, new):
        fits = resample(train).pipe(tq.fit_resamples, tq.workflow("y ~ .", LogisticRegression()))
        return tq.set_conformal_cv(fits).predict(new, level=0.9)

    def peer():
        mapie = CrossConformalClassifier(LogisticRegression(), 0.9, cv=splitter)
        mapie.fit_conformalize(x[:n], y[:n])
        return mapie.predict_set(x[n:], agg_scores="crossval")[1][:, :, 0]

    def check(sets, members):
        found = [np.isin(range(5), list(one)) for one in sets[".pred_set"]]
        np.testing.assert_array_equal(found, members)

    return Contest([train, new], ours, peer, check)


JOBS = [
    Job(3, "Jackknife+, 2,000 × 20, 2,000 new rows", "MAPIE", 100, partial(contest, 2000, None)),
    Job(
        4, "CV+, 10 folds, 10,000 × 20, 10,000 new rows", "MAPIE", 30, partial(contest, 10_000, 10)
    ),
    Job(19, "CRPS of conformal distributions, 10,000 × 10,000 rows", "crepes", 50, crps_contest),
    Job(
        20,
        "Cross-conformal sets, 5 folds, 5 classes, 10,000 × 10,000 rows",
        "MAPIE",
        2,
        sets_contest,
    ),
]
