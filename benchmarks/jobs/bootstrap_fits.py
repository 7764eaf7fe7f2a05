"""Bootstrap intervals for regression coefficients."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Contest, Job, columns, linear_data
from sklearn.linear_model import LinearRegression, LogisticRegression

import tidyuq as tq


def contest(times: int, logistic: bool) -> Contest:
    x, eta = linear_data(3000, 20, seed=1)
    random = np.random.default_rng(2)
    y = (
        (eta + random.logistic(size=len(x)) > 0) * 1
        if logistic
        else eta + random.normal(size=len(x))
    )
    model = tq.logistic_reg() if logistic else tq.linear_reg()
    estimator = LogisticRegression(alpha=0) if logistic else LinearRegression()
    data = columns(x, y=y)

    def ours(frame):
        boots = tq.bootstraps(frame, times, seed=3)
        return boots.pipe(tq.fit_resamples, tq.workflow("y ~ .", model)).pipe(tq.int_pctl)

    # The peer is handed the same rows, and is not charged for drawing them.
    draws = [split.in_id for split in tq.bootstraps(pd.DataFrame(data), times, seed=3)["splits"]]

    def peer():
        fits = (estimator.fit(x[rows], y[rows]) for rows in draws)
        coefficients = [np.r_[fit.intercept_, fit.coef_.ravel()] for fit in fits]
        return np.quantile(coefficients, [0.025, 0.975], axis=0)

    def check(intervals, bounds):
        # scikit-learn's logistic fit stops at a gradient of 1e-4.
        found = [intervals[".lower"], intervals[".upper"]]
        np.testing.assert_allclose(found, bounds, atol=2e-3 if logistic else 1e-9)

    return Contest([data], ours, peer, check)


JOBS = [
    Job(
        1,
        "2,000 bootstraps of least squares, 3,000 × 20",
        "scikit-learn loop",
        20,
        partial(contest, 2000, False),
    ),
    Job(
        2,
        "1,000 bootstraps of logistic regression, 3,000 × 20",
        "scikit-learn loop",
        20,
        partial(contest, 1000, True),
    ),
]
