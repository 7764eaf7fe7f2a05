"""A grid of ridge penalties."""

import numpy as np
import pandas as pd
from harness import Contest, Job, columns, linear_data
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

import tidyuq as tq

GRID = {"alpha": np.geomspace(1e-2, 1e5, 50)}


def ridge_grid() -> Contest:
    x, eta = linear_data(20_000, 50, seed=1)
    y = eta + np.random.default_rng(2).normal(size=len(x))
    rows = columns(x, y=y)
    folds = list(tq.vfold_cv(pd.DataFrame(rows), seed=3).split())

    def ours(data):
        ridge = tq.workflow("y ~ .", Ridge())
        tuned = tq.tune_grid(tq.vfold_cv(data, seed=3), ridge, GRID, metrics=tq.rmse)
        return tq.collect_metrics(tuned, summarize=False)

    def peer():
        scoring = "neg_root_mean_squared_error"
        search = GridSearchCV(Ridge(), GRID, scoring=scoring, cv=folds, n_jobs=2, refit=False)
        found = search.fit(x, y).cv_results_
        return -np.ravel([found[f"split{at}_test_score"] for at in range(len(folds))])

    def check(scores, expected):
        np.testing.assert_allclose(scores[".estimate"], expected, rtol=1e-9)

    return Contest([rows], ours, peer, check)


JOBS = [Job(12, "Ridge, 50 penalties × 10 folds, 20,000 × 50", "GridSearchCV", 30, ridge_grid)]
