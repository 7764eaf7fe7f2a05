"""Coverage of prediction intervals, sets and `int_boot_conf`, on samples of real tables."""

from functools import cache, partial

import numpy as np
from lightgbm import LGBMRegressor
from populations import SIZES, population, sample
from simulation import AT_LEAST, LEVELS, Study, at_95
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tidyuq as tq
from studies.prediction_intervals import (
    NEARLY,
    analytic,
    cross,
    figures,
    full,
    leave_one_out,
    outcome_trial,
    seed_from,
    split,
    step_trial,
)

NEW_ROWS = 300
# Each table's outcome, two predictors, and column of classes.
COLUMNS = {
    "CPS1988": ("wage", "education", "experience", "region"),
    "diamonds": ("price", "carat", "depth", "cut"),
    "flights": ("arr_delay", "dep_delay", "distance", "origin"),
    "lending_club": ("funded_amnt", "annual_inc", "int_rate", "verification_status"),
    "ames": ("Sale_Price", "Gr_Liv_Area", "Year_Built", "Central_Air"),
}
FORMULA = "y ~ x1 + x2"
LINE = tq.workflow(FORMULA, tq.linear_reg())
COUNTS = tq.workflow(FORMULA, tq.poisson_reg())
BOOSTED = tq.workflow(
    FORMULA,
    LGBMRegressor(n_estimators=20, learning_rate=0.2, min_child_samples=5, n_jobs=1, verbose=-1),
)
WEIGHTS = tq.sampling_weights("w")


@cache
def table(name):
    return population(name, *COLUMNS[name]).set_axis(["y", "x1", "x2", "class"], axis=1)


def drawn(name, random, n):
    return sample(random, table(name), n)


@cache
def surveyed_table(name):
    """With the weights of a survey that is three times as likely to ask the upper half."""
    rows = table(name)
    return rows.assign(w=np.where(rows["y"] > rows["y"].median(), 1.0, 3.0))


def surveyed(name, random, n):
    rows = sample(random, surveyed_table(name), 4 * n)
    return rows[random.random(len(rows)) < 1 / rows["w"]].head(n)


def quantile(draw, seed):
    train, model = draw(), QuantileRegressor(alpha=0)
    return tq.int_conformal_quantile(
        draw(), LINE.fit(train), train_data=train, model=model, level=LEVELS, seed=seed
    )


def boot_pred(workflow, draw, seed):
    return tq.int_boot_pred(tq.fit_resamples(tq.bootstraps(draw(), 100, seed=seed), workflow))


def weighted_split(draw, seed):
    return tq.int_conformal_split(draw(), LINE.fit(draw(), weights=WEIGHTS))


def weighted_cross(draw, seed):
    folds = tq.vfold_cv(draw(), seed=seed)
    return tq.int_conformal_cv(tq.fit_resamples(folds, LINE, weights=WEIGHTS))


def survey_trial(method, name, has_weights, n, random):
    """The new rows are random members of the population."""
    new = sample(random, surveyed_table(name), NEW_ROWS)
    intervals = method(partial(surveyed, name, random, n), seed_from(random))
    found = intervals.predict(new if has_weights else new.drop(columns="w"), level=LEVELS)
    return figures(found, new["y"])


@cache
def true_fit(workflow, name):
    return workflow.fit(table(name))


def mean_trial(method, workflow, name, n, random):
    """The truth is what the same model predicts when fitted to the whole population."""
    new = drawn(name, random, 50)
    intervals = method(workflow, drawn(name, random, n), seed_from(random))
    return figures(
        intervals.predict(new, level=LEVELS), true_fit(workflow, name).predict(new)[".pred"]
    )


def boot_conf(workflow, rows, seed):
    return tq.int_boot_conf(tq.fit_resamples(tq.bootstraps(rows, 400, seed=seed), workflow))


def analytic_conf(workflow, rows, seed):
    return tq.int_analytic(workflow.fit(rows), type="conf_int")


@cache
def classified(name):
    """The population, with the probabilities of a model that was fitted to a few of its rows."""
    model = make_pipeline(StandardScaler(), LogisticRegression())
    train = drawn(name, np.random.default_rng(0), 500)
    return tq.workflow("class ~ y + x1 + x2", model).fit(train).augment(table(name))


def set_trial(options, name, n, random):
    cal, new = (sample(random, classified(name), size) for size in (n, NEW_ROWS))
    sets = tq.set_conformal(cal, "class", seed=seed_from(random), **options)
    found = tq.set_metrics(sets.augment(new, level=LEVELS), "class")
    return found[["coverage", "set_size"]].to_numpy().T


def outcome_studies(name, n):
    methods = {
        "split": (partial(split, "absolute"), AT_LEAST, 30),
        "split, signed": (partial(split, "signed"), AT_LEAST, 30),
        "split, normalized": (partial(split, "normalized"), AT_LEAST, 30),
        "quantile, linear": (quantile, AT_LEAST, 20),
        "CV+": (partial(cross, tq.vfold_cv), NEARLY, 30),
        "jackknife+": (partial(cross, leave_one_out), NEARLY, 30 if n < 500 else 15),
        "jackknife+-after-bootstrap": (
            partial(cross, partial(tq.bootstraps, times=50)),
            NEARLY,
            20,
        ),
        "full, least squares": (partial(full, LINE), AT_LEAST, 30),
        "int_boot_pred": (partial(boot_pred, LINE), NEARLY, 20),
        "analytic, least squares": (partial(analytic, LINE), None, 30),
    }
    if name in ("diamonds", "ames"):
        methods["split, LightGBM"] = partial(split, "absolute", workflow=BOOSTED), AT_LEAST, 20
        methods["CV+, LightGBM"] = partial(cross, tq.vfold_cv, workflow=BOOSTED), NEARLY, 15
    if name in ("CPS1988", "ames"):
        methods["CV+, Poisson"] = partial(cross, tq.vfold_cv, workflow=COUNTS), NEARLY, 20
        methods["int_boot_pred, Poisson"] = partial(boot_pred, COUNTS), NEARLY, 20
        methods["analytic, Poisson"] = partial(analytic, COUNTS), None, 20
    study = partial(Study, "Prediction intervals on real tables", data=name, n=n)
    quick = 10 * (name == "ames" and n == 100)
    for label, (method, promise, trials) in methods.items():
        trial = partial(outcome_trial, method, partial(drawn, name), n, new_rows=NEW_ROWS)
        is_quick = promise is not None and trials == 30
        yield study(
            label, trial=trial, trials=trials, promise=promise, quick_trials=quick * is_quick
        )
    if n >= 100:  # a spread is learnt from 50 rows or more
        is_boosted = name in ("diamonds", "ames")
        trial = partial(step_trial, BOOSTED if is_boosted else LINE, partial(drawn, name), n)
        label = "add_intervals" + ", LightGBM" * is_boosted
        yield study(label, trial=trial, trials=15, promise=NEARLY)
    for label, method, has_weights, promise in [
        ("survey, split", weighted_split, True, AT_LEAST),
        ("survey, split, new rows without weights", weighted_split, False, NEARLY),
        ("survey, CV+", weighted_cross, True, NEARLY),
    ]:
        trial, trials = partial(survey_trial, method, name, has_weights, n), 30 if n < 500 else 15
        yield study(label, trial=trial, trials=trials, promise=promise, quick_trials=quick)


def mean_studies(name, n):
    study = partial(Study, "Intervals for a predicted mean on real tables", data=name, n=n)
    # A few huge incomes decide the lenders' slope, and most samples have none of them.
    promise = at_95(0.88 if name == "lending_club" else 0.92)
    methods = {
        "int_boot_conf": (boot_conf, LINE, promise),
        "analytic mean": (analytic_conf, LINE, promise),
    }
    if name == "CPS1988":
        methods["int_boot_conf, Poisson"] = boot_conf, COUNTS, promise
        methods["analytic mean, Poisson"] = analytic_conf, COUNTS, promise
    for label, (method, workflow, kept) in methods.items():
        trial, trials = partial(mean_trial, method, workflow, name, n), 100 if n < 500 else 50
        quick = 30 * (name == "ames" and n == 30)
        yield study(label, trial=trial, trials=trials, promise=kept, quick_trials=quick)


def set_studies(name, n):
    for label, options in {
        "LAC": {},
        "APS": {"score": "aps"},
        "RAPS, randomised": {"score": "raps", "randomize": True},
        "LAC, `by_class`": {"by_class": True},
    }.items():
        trial, quick = partial(set_trial, options, name, n), 10 * (name == "ames" and n == 100)
        yield Study("Prediction sets on real tables", label, name, n, trial, 40, AT_LEAST, quick)


def studies_of(names):
    kinds = (outcome_studies, mean_studies, set_studies)
    found = [one for name in names for n in SIZES for kind in kinds for one in kind(name, n)]
    return sorted(found, key=lambda study: (study.section, study.method))


STUDIES = studies_of(COLUMNS)
