"""Platt, isotonic and beta calibration, judged by cross-validated Brier score."""

from functools import partial

import numpy as np
import pandas as pd
from betacal import BetaCalibration
from harness import Contest, Job
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import tidyuq as tq


def contest(n: int) -> Contest:
    random = np.random.default_rng(1)
    eta = random.normal(-0.5, 1.5, n)
    y = (random.random(n) < expit(eta)) * 1
    p = expit(1.8 * eta + 0.6)
    data = {"y": y, ".pred_1": p}

    def ours(frame):
        folds = tq.vfold_cv(frame, seed=2)
        return folds.pipe(tq.cal_validate, "y", methods=["logistic", "isotonic", "beta"]).pipe(
            tq.collect_metrics
        )

    pairs = list(tq.vfold_cv(pd.DataFrame(data), seed=2).split())

    def peer():
        logits = logit(p)[:, None]
        scores = []
        for inside, outside in pairs:
            platt = LogisticRegression(alpha=0).fit(logits[inside], y[inside])
            isotonic = IsotonicRegression(out_of_bounds="clip").fit(p[inside], y[inside])
            beta = BetaCalibration().fit(p[inside, None], y[inside])
            calibrated = [
                p[outside],
                platt.predict_proba(logits[outside])[:, 1],
                isotonic.predict(p[outside]),
                beta.predict(p[outside]),
            ]
            scores.append(np.square(calibrated - y[outside]).mean(axis=1))
        return np.mean(scores, axis=0)

    def check(metrics, scores):
        # The lowest and highest isotonic steps are not scikit-learn's 0 and 1.
        tolerances = [1e-5, 1e-5, 1e-5 + 0.2 / n, 1e-5]
        np.testing.assert_array_less(np.abs(metrics["mean"].to_numpy() - scores), tolerances)

    return Contest([data], ours, peer, check)


PEER = "scikit-learn and betacal loop"
JOBS = [
    Job(
        5, "Validate three calibrators, 10 folds, 500,000 rows", PEER, 10, partial(contest, 500_000)
    ),
    Job(6, "The same, 2,000 rows", PEER, 5, partial(contest, 2000)),
]
