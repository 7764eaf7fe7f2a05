"""Permutation tests, the wild cluster bootstrap, average effects and medians by group."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Contest, Job, columns, linear_data
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

import tidyuq as tq

DRAWS = 9999


def check_p_value(found, expected: float) -> None:
    """The two sides draw their own resamples. A doubled tail has the larger standard error."""
    error = np.sqrt(2 * expected * (2 - expected) / DRAWS)
    np.testing.assert_allclose(found["p.value"].to_numpy(), expected, atol=4 * error)


def permutation() -> Contest:
    arm = np.arange(20_000) % 2
    y = np.random.default_rng(1).exponential(size=len(arm)) + 0.02 * arm

    def ours(frame):
        shuffles = tq.permutations(frame, "arm", DRAWS, seed=2)
        return shuffles.pipe(tq.p_value, tq.stat_mean, column="y", by="arm", reference=0)

    def difference(treated, control, axis):
        return treated.mean(axis) - control.mean(axis)

    def peer():
        samples = y[arm == 1], y[arm == 0]
        found = stats.permutation_test(samples, difference, n_resamples=DRAWS, batch=100, rng=2)
        return found.pvalue

    return Contest([{"arm": arm, "y": y}], ours, peer, check_p_value)


def wild() -> Contest:
    from wildboottest.wildboottest import wildboottest  # its numba needs an older NumPy

    x, eta = linear_data(100_000, 10, seed=1)
    random = np.random.default_rng(2)
    firm = random.integers(50, size=len(x))
    x[:, 0] += random.normal(size=50)[firm]
    y = eta + 0.4 * x[:, 0] + random.normal(size=50)[firm]
    data = columns(x, y=y + random.normal(size=len(x)), firm=firm)
    whole = pd.DataFrame(data)

    def ours(frame):
        options = {"group": "firm", "method": "wild", "terms": "x0", "times": DRAWS, "seed": 3}
        return tq.reg_intervals(frame, "y ~ . - firm", **options)

    def peer():
        model = sm.OLS(whole["y"], whole.drop(columns=["y", "firm"]).assign(constant=1.0))
        # Its parallel form is compiled afresh in each call, and takes three times as long.
        options = {"param": "x0", "seed": 3, "show": False, "parallel": False}
        found = wildboottest(model, DRAWS, cluster=whole["firm"], **options)
        return found["p-value"].item()

    return Contest([data], ours, peer, check_p_value)


def effect() -> Contest:
    x, eta = linear_data(5000, 10, seed=1)
    x[:, 0] = x[:, 0] > 0
    y = (eta + np.random.default_rng(2).logistic(size=len(x)) > 0) * 1
    data = columns(x, y=y)

    def ours(frame):
        boots = tq.bootstraps(frame, seed=3)
        fits = boots.pipe(tq.fit_resamples, tq.workflow("y ~ .", tq.logistic_reg()))
        return fits.pipe(tq.avg_effects, "x0")

    # The peer is handed the same rows, and is not charged for drawing them.
    draws = [split.in_id for split in tq.bootstraps(pd.DataFrame(data), seed=3)["splits"]]

    def peer():
        model, effects = LogisticRegression(alpha=0, warm_start=True), []
        for rows in draws:
            own = x[rows]
            slopes = model.fit(own, y[rows]).coef_[0]
            untreated = model.intercept_ + own[:, 1:] @ slopes[1:]
            effects.append(np.mean(special.expit(untreated + slopes[0]) - special.expit(untreated)))
        return np.quantile(effects, [0.025, 0.975])

    def check(found, bounds):
        # scikit-learn's fit stops at a gradient of 1e-4.
        np.testing.assert_allclose(np.r_[found[".lower"], found[".upper"]], bounds, atol=1e-3)

    return Contest([data], ours, peer, check)


def medians() -> Contest:
    random = np.random.default_rng(1)
    group, y = random.integers(20, size=1_000_000), random.lognormal(size=1_000_000)

    def ours(frame):
        boots = tq.bootstraps(frame, 300, seed=2)
        return boots.pipe(tq.int_pctl, tq.stat_quantile, column="y", by="group")

    def peer():
        options = {"n_resamples": 300, "batch": 10, "method": "percentile", "rng": 2}
        found = (stats.bootstrap((y[group == one],), np.median, **options) for one in range(20))
        return np.transpose([one.confidence_interval for one in found])

    def check(found, bounds):
        # Each side draws its own 300 resamples, so bounds differ with an sd of 6% of the width.
        misses = np.abs([found[".lower"], found[".upper"]] - bounds)
        np.testing.assert_array_less(misses / np.ptp(bounds, axis=0), 0.25)

    return Contest([{"group": group, "y": y}], ours, peer, check)


JOBS = [
    Job(
        14, "Permutation test of a mean, 20,000 rows, 9,999 shuffles", "scipy.stats", 2, permutation
    ),
    Job(
        15,
        "Wild cluster test and interval, 100,000 × 10, 50 clusters, 9,999 draws",
        "wildboottest, with no interval",
        5,
        wild,
    ),
    Job(
        16,
        "Average effect in a logistic model, 5,000 × 10, 1,000 bootstraps",
        "scikit-learn loop",
        10,
        effect,
    ),
    Job(17, "Medians of 20 groups, 1,000,000 rows, 300 bootstraps", "scipy.stats", 3, medians),
]
