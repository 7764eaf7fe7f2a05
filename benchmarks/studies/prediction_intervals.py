"""Coverage of prediction intervals and sets, and of the intervals of `compare_metrics`."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import softmax
from simulation import (
    AT_LEAST,
    EXACT,
    LEVELS,
    NOISE,
    SIZES,
    TWICE_THE_MISSES,
    WITHIN_TWO_POINTS,
    Promise,
    Study,
    regression_rows,
)
from sklearn.linear_model import BayesianRidge, QuantileRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import tidyuq as tq

NEW_ROWS = 500
LINE = tq.workflow("y ~ x1 + x2", tq.linear_reg())
BAYESIAN = tq.workflow("y ~ x1 + x2", BayesianRidge())
NEARLY = Promise("at most 2 points short", lambda level: (level - 0.02, 1))


def at_most_above(n, sides=1):
    """Without ties, each conformal rank overshoots the level by less than 1 / (n + 1)."""
    return Promise(
        f"the level, plus at most {sides}/{n + 1}", lambda level: (level, level + sides / (n + 1))
    )


def seed_from(random):
    return int(random.integers(2**31))


def figures(rows, truth):
    """Coverage and median width at each level."""
    lower, upper = (
        rows[name].to_numpy().reshape(len(LEVELS), -1) for name in (".pred_lower", ".pred_upper")
    )
    y = np.asarray(truth)
    return np.array([((lower <= y) & (y <= upper)).mean(axis=1), np.median(upper - lower, axis=1)])


# Each method makes intervals from `draw`, which gives n fresh rows each time that it is called.


def analytic(workflow, draw, seed):
    return tq.int_analytic(workflow.fit(draw()))


def split(score, draw, seed, workflow=LINE, **options):
    return tq.int_conformal_split(draw(), workflow.fit(draw(), seed=seed), score=score, **options)


def quantile(model, draw, seed):
    train = draw()
    return tq.int_conformal_quantile(
        draw(), LINE.fit(train), train_data=train, model=model, level=LEVELS, seed=seed
    )


def cross(resample, draw, seed, workflow=LINE, **options):
    return tq.int_conformal_cv(tq.fit_resamples(resample(draw(), seed=seed), workflow), **options)


def leave_one_out(data, seed):
    return tq.loo_cv(data)


def full(workflow, draw, seed):
    return tq.int_conformal_full(draw(), workflow, seed=seed, n_jobs=1)


def outcome_trial(method, rows, n, random, new_rows=NEW_ROWS):
    new = rows(random, new_rows)
    intervals = method(partial(rows, random, n), seed_from(random))
    return figures(intervals.predict(new, level=LEVELS), new["y"])


def at_each_level(add, workflow, train, new, **options):
    """A step keeps one level, so each level needs its own fit."""
    return pd.concat(add(workflow, level=one).fit(train, **options).augment(new) for one in LEVELS)


def step_trial(workflow, rows, n, random):
    train, new = rows(random, n), rows(random, NEW_ROWS)
    found = at_each_level(tq.add_intervals, workflow, train, new, seed=seed_from(random))
    return figures(found, new["y"])


def mean_trial(workflow, noise, n, random):
    new = regression_rows(random, NEW_ROWS, noise)
    intervals = tq.int_analytic(workflow.fit(regression_rows(random, n, noise)), type="conf_int")
    return figures(intervals.predict(new, level=LEVELS), 1 + 2 * new["x1"] - new["x2"])


def glm_trial(kind, n, random):
    x = random.normal(size=n + NEW_ROWS)
    mean = np.exp(0.5 * x) if kind == "Poisson" else 1 / (1 + np.exp(-x))
    y = random.poisson(mean) if kind == "Poisson" else random.binomial(1, mean)
    rows = pd.DataFrame({"x": x, "y": y})
    model = tq.poisson_reg() if kind == "Poisson" else tq.logistic_reg()
    intervals = tq.int_analytic(tq.workflow("y ~ x", model).fit(rows[:n]), type="conf_int")
    found = intervals.predict(rows[n:], level=LEVELS)
    return figures(found.rename(columns=lambda name: name.replace("_1_", "_")), mean[n:])


def rating_rows(random, n):
    """Scores from 0.1 to 0.5, so that errors tie."""
    x1, x2 = random.integers(2, size=(2, n))
    return pd.DataFrame({"x1": x1, "x2": x2, "y": (1 + random.binomial(4, 0.3 + 0.4 * x1)) / 10})


def clustered_rows(random, n):
    """Clusters of two rows on average, whose effects make up most of the noise."""
    sizes = random.permutation(np.resize([1, 3], n // 2))
    rows = regression_rows(random, n, "Gaussian").assign(site=np.repeat(range(n // 2), sizes))
    return rows.assign(y=rows["y"] + 2 * random.normal(size=n // 2)[rows["site"]])


def by_group_trial(n, random):
    def rows(n):
        made = regression_rows(random, n, "heteroscedastic")
        return made.assign(far=made["x1"].abs() > 0.67)

    new = rows(NEW_ROWS).query("far")
    intervals = tq.int_conformal_split(rows(2 * n), LINE.fit(rows(n)), by="far")
    return figures(intervals.predict(new, level=LEVELS), new["y"])


def conditional_trial(n, random):
    """Rows with x1 far from 0 are noisier, and overlap with the other term."""

    def rows(n):
        made = regression_rows(random, n, "heteroscedastic")
        return made.assign(far=made["x1"].abs() > 0.67)

    new = rows(200).query("far")
    intervals = tq.int_conformal_split(rows(2 * n), LINE.fit(rows(n)), conditional="~ far + x2")
    return figures(intervals.predict(new, level=LEVELS), new["y"])


def shifted_trial(options, n, random):
    def rows(n, shift):
        x = random.normal(shift, size=n)
        y = NOISE["heteroscedastic"](random, x)
        return pd.DataFrame({"y": y, ".pred": 0.0, "ratio": np.exp(0.8 * x)})

    new = rows(NEW_ROWS, 0.8)
    intervals = tq.int_conformal_split(rows(n, 0), truth="y", **options)
    return figures(intervals.predict(new, level=LEVELS), new["y"])


def adaptive_trial(noise, horizon, n, random):
    if noise == "drifting":
        time = np.linspace(0, 1, n)
        errors = lfilter([1], [1, -0.6], random.normal(size=n)) * (1 + 2 * time) + 3 * time
    else:
        errors = NOISE[noise](random, random.normal(size=n))
    days = pd.DataFrame({"y": errors, ".pred": 0.0})
    found = tq.int_conformal_adaptive(days, "y", horizon=horizon, level=LEVELS)
    # The first steps have infinite bounds, which would flatter the coverage.
    start = 19 + horizon
    return figures(found[found.index >= start], errors[start:])


def set_trial(options, distortion, n, random):
    def rows(n):
        logits = 1.5 * random.normal(size=(n, 4)) + [1, 0.5, 0, -0.5]
        columns = [f".pred_{one}" for one in range(4)]
        y = (logits + random.gumbel(size=(n, 4))).argmax(axis=1)
        return pd.DataFrame(softmax(distortion * logits, axis=1), columns=columns).assign(y=y)

    new = rows(NEW_ROWS)
    sets = tq.set_conformal(rows(n), "y", seed=seed_from(random), **options)
    new = new[new["y"] == 3] if options.get("by_class") else new
    found = tq.set_metrics(sets.augment(new, level=LEVELS), "y")
    return found[["coverage", "set_size"]].to_numpy().T


def calibrated_set_trial(is_held_out, n, random):
    """Naive Bayes is overconfident here, as it counts each predictor twice."""

    def rows(n):
        x = random.normal(size=(n, 3))
        y = (1.5 * x + random.gumbel(size=(n, 3))).argmax(axis=1)
        return pd.DataFrame(np.hstack([x, x]), columns=list("abcdef")).assign(y=y)

    model = tq.add_calibration(tq.workflow("y ~ .", GaussianNB()), "temperature")
    options = {"calibration": rows(n) if is_held_out else None, "seed": seed_from(random)}
    found = at_each_level(tq.add_sets, model, rows(n), rows(NEW_ROWS), **options)
    found = tq.set_metrics(found, "y")
    return found[["coverage", "set_size"]].to_numpy().T


def comparison_trial(resample, memory, n, random):
    """Two models that are equally good, on rows that each keep `memory` of the one before."""
    a, b, noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=(3, n)))
    splits = resample(pd.DataFrame({"a": a, "b": b, "y": a + b + noise}), seed_from(random))
    fits = {
        term: tq.fit_resamples(splits, tq.workflow(f"y ~ {term}", tq.linear_reg()), metrics=tq.mae)
        for term in "ab"
    }
    lower, upper = tq.compare_metrics(fits, level=LEVELS)[[".lower", ".upper"]].to_numpy().T
    return np.array([(lower <= 0) & (upper >= 0), upper - lower])


def regression_studies(noise, n):
    is_gaussian = noise == "Gaussian"
    bootstraps = partial(tq.bootstraps, times=50)
    # The promises of the models' own intervals assume Gaussian noise.
    methods = {
        "analytic, least squares": (partial(analytic, LINE), EXACT if is_gaussian else None),
        "analytic, BayesianRidge": (
            partial(analytic, BAYESIAN),
            WITHIN_TWO_POINTS if is_gaussian and n == 200 else None,
        ),
        "split": (partial(split, "absolute"), at_most_above(n)),
        "split, signed": (partial(split, "signed"), at_most_above(n, sides=2)),
        "split, normalized": (partial(split, "normalized"), at_most_above(n)),
        "quantile, linear": (partial(quantile, QuantileRegressor(alpha=0)), AT_LEAST),
        "quantile, boosted": (partial(quantile, None), AT_LEAST),
        "CV+": (partial(cross, tq.vfold_cv), TWICE_THE_MISSES),
        "jackknife+": (partial(cross, leave_one_out), TWICE_THE_MISSES),
        "jackknife-minmax": (partial(cross, leave_one_out, method="minmax"), AT_LEAST),
        "jackknife+-after-bootstrap": (partial(cross, bootstraps), TWICE_THE_MISSES),
        "full, least squares": (partial(full, LINE), at_most_above(n)),
    }
    slow = {"quantile, linear": 25, "quantile, boosted": 10}
    for name, (method, promise) in methods.items():
        trial = partial(outcome_trial, method, partial(regression_rows, noise=noise), n)
        trials = slow.get(name, 120 if n == 40 else 60)
        quick = 30 * (is_gaussian and n == 40 and promise is not None and name not in slow)
        yield Study("Prediction intervals", name, noise, n, trial, trials, promise, quick)


def special_studies(n):
    study = partial(Study, "Prediction intervals where rows differ, tie or drift", n=n)
    quick = 30 * (n == 200)
    tree = tq.workflow("y ~ x1 + x2", DecisionTreeRegressor())
    grouped = partial(tq.group_vfold_cv, group="site", v=10)
    for name, data, method, rows, promise in [
        ("split, tree", "ratings", partial(split, "signed", workflow=tree), rating_rows, AT_LEAST),
        ("full, least squares", "ratings", partial(full, LINE), rating_rows, AT_LEAST),
        ("CV+, grouped", "clustered", partial(cross, grouped), clustered_rows, TWICE_THE_MISSES),
    ]:
        trial = partial(outcome_trial, method, rows, n)
        yield study(name, data, trial=trial, trials=100, promise=promise, quick_trials=quick)
    trial = partial(by_group_trial, n)
    yield study(
        "split, `by`: the noisy group", "heteroscedastic", trial=trial, trials=100, promise=AT_LEAST
    )
    name, trial = "split, `conditional`: the noisy group", partial(conditional_trial, n)
    yield study(name, "heteroscedastic", trial=trial, trials=100, promise=AT_LEAST)
    trial = partial(shifted_trial, {"likelihood_ratio": "ratio"}, n)
    yield study(
        "split, `likelihood_ratio`",
        "shifted",
        trial=trial,
        trials=300,
        promise=AT_LEAST,
        quick_trials=quick,
    )
    yield study("split, no ratio", "shifted", trial=partial(shifted_trial, {}, n), trials=100)


def other_studies():
    neighbours = tq.workflow("y ~ x1 + x2", KNeighborsRegressor())
    for noise in NOISE:
        rows = partial(regression_rows, noise=noise)
        trial = partial(outcome_trial, partial(full, neighbours), rows, 40, new_rows=1)
        yield Study(
            "Prediction intervals", "full, nearest neighbours", noise, 40, trial, 40, AT_LEAST
        )
        # From 50 rows on, a spread is learnt.
        for n in (60, 200):
            trial = partial(step_trial, LINE, rows, n)
            yield Study("Prediction intervals", "add_intervals", noise, n, trial, 40, NEARLY)
    for n in SIZES:
        yield from special_studies(n)

    study = partial(Study, "Adaptive intervals over a series")
    for noise in [*NOISE, "drifting"]:
        for n, horizon in [(200, 1), (3000, 1), (3000, 14)][: 3 if noise == "drifting" else 2]:
            trial = partial(adaptive_trial, noise, horizon, n)
            quick = 3 * (horizon == 14)
            name, trials = f"adaptive, horizon {horizon}", 8 + 8000 // n
            yield study(name, noise, n, trial, trials, WITHIN_TWO_POINTS, quick)

    study = partial(Study, "Analytic intervals for a mean")
    for n in SIZES:
        large = WITHIN_TWO_POINTS if n == 200 else None
        for noise in NOISE:
            promise = AT_LEAST if noise == "Gaussian" else NEARLY
            yield study(
                "least squares", noise, n, partial(mean_trial, LINE, noise, n), 300, promise
            )
        trial = partial(mean_trial, BAYESIAN, "Gaussian", n)
        yield study("BayesianRidge", "Gaussian", n, trial, 300, large, 60 * (n == 200))
        for kind in ("logistic", "Poisson"):
            yield study(kind, kind, n, partial(glm_trial, kind, n), 300, NEARLY)


def set_studies(n):
    for name, options, promise in [
        ("LAC", {}, at_most_above(n)),
        ("APS", {"score": "aps"}, AT_LEAST),
        ("APS, randomised", {"score": "aps", "randomize": True}, at_most_above(n)),
        ("RAPS", {"score": "raps"}, AT_LEAST),
        ("RAPS, randomised", {"score": "raps", "randomize": True}, at_most_above(n)),
        ("LAC, `by_class`: the rarest class", {"by_class": True}, AT_LEAST),
    ]:
        for data, distortion in {"calibrated": 1, "overconfident": 4}.items():
            trial, quick = (
                partial(set_trial, options, distortion, n),
                20 * (n == 40 == 10 * distortion),
            )
            yield Study("Prediction sets", name, data, n, trial, 100, promise, quick)
    for name, is_held_out, promise in [
        ("a calibrator, then sets", False, NEARLY),
        ("a calibrator, then sets, with `calibration`", True, AT_LEAST),
    ]:
        trial = partial(calibrated_set_trial, is_held_out, 2 * n)
        yield Study("Prediction sets", name, "overconfident", 2 * n, trial, 60, promise)


def comparison_studies():
    def windows(assess_stop):
        return lambda data, seed: tq.sliding_window(data, lookback=99, assess_stop=assess_stop)

    for name, resample, memory, n in [
        ("10 folds", lambda data, seed: tq.vfold_cv(data, seed=seed), 0, 40),
        ("10 folds", lambda data, seed: tq.vfold_cv(data, seed=seed), 0, 200),
        ("5 × 5 folds", lambda data, seed: tq.vfold_cv(data, 5, repeats=5, seed=seed), 0, 200),
        ("bootstraps", lambda data, seed: tq.bootstraps(data, 25, seed=seed), 0, 200),
        ("leave-one-out", leave_one_out, 0, 200),
        ("one step ahead", windows(1), 0.7, 500),
        ("overlapping windows", windows(14), 0.7, 300),
    ]:
        data = "autocorrelated" if memory else "Gaussian"
        trial = partial(comparison_trial, resample, memory, n)
        yield Study(
            "Differences between models", f"compare_metrics, {name}", data, n, trial, 250, NEARLY
        )


STUDIES = sorted(
    [
        *(one for noise in NOISE for n in SIZES for one in regression_studies(noise, n)),
        *other_studies(),
        *(one for n in SIZES for one in set_studies(n)),
        *comparison_studies(),
    ],
    key=lambda study: (study.section, study.method),
)
