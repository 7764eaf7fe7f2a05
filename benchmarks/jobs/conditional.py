"""Conformal bounds that hold over the terms of a formula."""

import numpy as np
from harness import Contest, Job, columns, linear_data
from mapie.conditional_conformal_prediction import ConditionalSplitConformalRegressor
from sklearn.linear_model import LinearRegression

import tidyuq as tq


def contest(n: int = 2000) -> Contest:
    x, eta = linear_data(3 * n, 5, seed=1)
    y = eta + np.exp(x[:, 0] / 3) * np.random.default_rng(2).normal(size=3 * n)
    (train, cal, new), (y_train, y_cal, _) = np.split(x, 3), np.split(y, 3)
    model = LinearRegression().fit(train, y_train)
    fit = tq.prefit(model, "y", list(columns(x)))

    def ours(cal, new):
        return tq.int_conformal_split(cal, fit, conditional="~ .").predict(new, level=0.9)

    def peer():
        mapie = ConditionalSplitConformalRegressor(lambda x: np.c_[np.ones(len(x)), x], model)
        return mapie.conformalize(cal, y_cal).predict_interval(new)[1][:, :, 0]

    def check(found, expected):
        bounds = np.column_stack([found[".pred_lower"], found[".pred_upper"]])
        # Where its fitted score is below 0, MAPIE's bounds cross. Ours stop at the least score.
        kept = expected[:, 0] <= expected[:, 1]
        assert kept.mean() > 0.99
        np.testing.assert_allclose(bounds[kept], expected[kept], atol=1e-3)

    return Contest([columns(cal, y=y_cal), columns(new)], ours, peer, check)


JOBS = [Job(21, "Conditional conformal, 2,000 × 2,000, 6 terms", "MAPIE", 2, contest)]
