"""Bootstrap intervals for a metric, a user's function and any pipeline."""

import joblib
import numpy as np
import pandas as pd
import rapidstats
from harness import Contest, Job, columns, linear_data
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tidyuq as tq


def check(intervals, bounds) -> None:
    """The two sides draw their own resamples, so their bounds differ by chance.

    With 1,000 resamples, that difference has a standard deviation of 3% of the width.
    """
    found, expected = (
        np.array([intervals[".lower"], intervals[".upper"]]),
        np.reshape(bounds, (2, -1)),
    )
    np.testing.assert_array_less(np.abs(found - expected) / np.ptp(expected, axis=0), 0.12)


def auc() -> Contest:
    random = np.random.default_rng(1)
    p = stats.logistic.cdf(random.normal(0, 1.5, 50_000))
    y = random.uniform(size=len(p)) < p

    def ours(frame):
        return tq.bootstraps(frame, seed=2).pipe(tq.int_pctl, tq.roc_auc, truth="y", estimate="p")

    def peer():
        bootstrap = rapidstats.Bootstrap(
            1000, method="percentile", sampling_method="poisson", seed=2, chunksize=50
        )
        lower, _, upper = bootstrap.roc_auc(y, p)
        return lower, upper

    return Contest([{"y": y, "p": p}], ours, peer, check)


def function() -> Contest:
    x = np.random.default_rng(1).exponential(size=20_000)

    def ours(frame):
        return tq.bootstraps(frame, 2000, seed=2).pipe(tq.int_bca, lambda rows: rows["x"].mean())

    def peer():
        found = stats.bootstrap((x,), np.mean, n_resamples=2000, batch=50, rng=2)
        return found.confidence_interval

    return Contest([{"x": x}], ours, peer, check)


def pipeline() -> Contest:
    x, eta = linear_data(506, 13, seed=1)
    data = columns(x, y=eta + np.random.default_rng(2).normal(size=len(x)))
    model = make_pipeline(StandardScaler(), SGDRegressor())
    whole = pd.DataFrame(data)

    def ours(frame):
        boots = tq.bootstraps(frame, seed=3)
        return boots.pipe(tq.fit_resamples, tq.workflow("y ~ .", model), n_jobs=2).pipe(tq.int_pctl)

    def refit(seed):
        rows = whole.sample(frac=1, replace=True, random_state=seed)
        unfitted = clone(model).set_params(sgdregressor__random_state=seed)
        fit = unfitted.fit(rows.drop(columns="y"), rows["y"])[-1]
        return np.r_[fit.intercept_, fit.coef_]

    def peer():
        fits = joblib.Parallel(n_jobs=2)(joblib.delayed(refit)(seed) for seed in range(1000))
        return np.quantile(fits, [0.025, 0.975], axis=0)

    return Contest([data], ours, peer, check)


JOBS = [
    Job(7, "AUC interval, 1,000 bootstraps, 50,000 rows", "rapidstats", 7, auc),
    Job(8, "BCa of a function, 2,000 bootstraps, 20,000 rows", "scipy.stats", 2, function),
    Job(9, "1,000 bootstraps of a scaler and SGD, 506 × 13", "joblib loop", 2, pipeline),
]
