"""Risk control, and the martingale behind the alarm for drift."""

import numpy as np
from crepes.martingales import SimpleJumper, semi_online_p_values
from harness import Contest, Job
from mapie.risk_control import BinaryClassificationController
from scipy.special import expit

import tidyuq as tq


def risk_contest(n: int = 1_000_000) -> Contest:
    random = np.random.default_rng(1)
    p = expit(random.normal(-0.5, 1.5, n))
    y = (random.random(n) < p) * 1
    chances = np.column_stack([1 - p, p])

    def ours(frame):
        return tq.risk_control(frame, "y", metric=tq.precision, at_least=0.8).threshold

    def peer():
        controller = BinaryClassificationController(lambda rows: rows, "precision", 0.8, 0.95)
        return controller.calibrate(chances, y).best_predict_param

    def check(threshold, theirs):
        # MAPIE tries thresholds in steps of 0.01, so ours is the same or a little lower.
        assert theirs - 0.015 < threshold <= theirs
        assert p[p >= threshold].mean() >= 0.8

    return Contest([{"y": y, ".pred_1": p}], ours, peer, check)


def drift_contest(n: int = 50_000) -> Contest:
    change = n - 1000
    y = np.random.default_rng(1).normal(size=n) * np.where(np.arange(n) < change, 1, 2.5)

    def peer():
        return SimpleJumper().apply(semi_online_p_values(np.abs(y), seed=1))

    def check(watched, theirs):
        # The bets differ, so the two agree on the finding and not on the evidence.
        first = watched[".alarm"].to_numpy().argmax()
        assert change <= first < change + 50
        assert theirs[:change].max() < 100
        assert theirs[-1] > theirs[change]

    data = {"y": y, ".pred": np.zeros(n)}
    return Contest([data], lambda frame: tq.drift_test(frame, "y", seed=1), peer, check)


JOBS = [
    Job(18, "Risk control of precision, 1,000,000 rows", "MAPIE", 20, risk_contest),
    Job(22, "Drift martingale, 50,000 rows", "crepes", 20, drift_contest),
]
