"""Intervals from `collect_metrics`, and the correction of `selection_bias`.

The truth is the score, on the whole population, of the workflow fitted to the sample. Regressions
predict a table's outcome, and classifiers whether it is in the upper half or the highest tenth.
"""

import warnings
import zlib
from collections.abc import Iterator
from functools import cache, partial
from itertools import product, repeat

import numpy as np
import pandas as pd
from harness import table_head, table_row
from lightgbm import LGBMClassifier, LGBMRegressor
from populations import population, sample
from simulation import LEVELS, Study, at_95
from sklearn.neighbors import KNeighborsClassifier

import tidyuq as tq
from studies import real_metrics
from studies.prediction_intervals import seed_from
from studies.real_predictions import COLUMNS, FORMULA

MOST_ROWS = 20_000
_TREES = {"n_estimators": 20, "n_jobs": 1, "verbose": -1}
_BOOSTED = {**_TREES, "learning_rate": 0.2, "min_child_samples": 5}
_FOREST = {
    **_TREES,
    "boosting_type": "rf",
    "subsample": 0.63,
    "subsample_freq": 1,
    "min_child_samples": 2,
}
MODELS = {
    "linear": (tq.linear_reg(), tq.logistic_reg()),
    "boosted": (LGBMRegressor(**_BOOSTED), LGBMClassifier(**_BOOSTED)),
    "forest": (LGBMRegressor(**_FOREST), LGBMClassifier(**_FOREST)),
}
EVENTS = {"numbers": None, "half": 0.5, "tenth": 0.9}
OF_NUMBERS = tq.metric_set(tq.mae, tq.rmse, tq.rsq)
OF_CLASSES = tq.metric_set(tq.accuracy, tq.brier_class, tq.roc_auc)


@cache
def rows_of(name: str, outcome: str) -> pd.DataFrame:
    rows = population(name, *COLUMNS[name], *real_metrics.COLUMNS[name][2:])
    rows = rows.set_axis(["y", "x1", "x2", "class", "group"][: rows.shape[1]], axis=1)
    rows = rows.sample(min(len(rows), MOST_ROWS), random_state=0, ignore_index=True)
    if share := EVENTS[outcome]:
        rows["y"] = (rows["y"] > rows["y"].quantile(share)) * 1
    return rows


@cache
def in_groups(name: str, outcome: str) -> pd.DataFrame:
    """At most 30 rows of each destination, state or neighbourhood."""
    return rows_of(name, outcome).groupby("group", observed=True).head(30)


def fitted(design: str, model: str, outcome: str, name: str, n: int, random):
    """A result, and the true scores. With groups, `n` counts those."""
    workflow = tq.workflow(FORMULA, MODELS[model][outcome != "numbers"])
    metrics, seed = OF_NUMBERS if outcome == "numbers" else OF_CLASSES, seed_from(random)
    everyone = (in_groups if design == "groups" else rows_of)(name, outcome)
    while True:
        if design == "groups":
            members = list(everyone.groupby("group", observed=True).indices.values())
            parts = [members[at] for at in random.integers(len(members), size=n)]
            rows = everyone.take(np.concatenate(parts))
            rows["group"] = np.repeat(np.arange(n), list(map(len, parts)))
        else:
            rows = sample(random, everyone, 2 * n if design == "test rows" else n)
        if outcome == "numbers" or rows["y"].head(len(rows) // 2).nunique() > 1:
            break
    if design == "test rows":
        result = tq.last_fit(tq.initial_split(rows, prop=0.5, seed=seed), workflow, metrics=metrics)
        fit = tq.extract_fit(result)
    else:
        scheme = partial(tq.group_vfold_cv, group="group") if design == "groups" else tq.vfold_cv
        folds = scheme(rows, v=10, seed=seed)
        result = tq.fit_resamples(folds, workflow, metrics=metrics, n_jobs=1, save_fits=False)
        fit = workflow.fit(rows, seed=seed)
    return result, metrics(fit.augment(everyone), "y")[".estimate"].to_numpy()


def covers(found: pd.DataFrame, truth: np.ndarray) -> np.ndarray:
    return ((found[".lower"] <= truth) & (truth <= found[".upper"])).to_numpy()


def trial(outcome: str, random) -> np.ndarray:
    """Coverage and width of the interval for MAE or accuracy, on a table chosen at random."""
    result, truth = fitted("folds", "linear", outcome, random.choice(list(COLUMNS)), 100, random)
    found = pd.concat([tq.collect_metrics(result, conf_level=one).head(1) for one in LEVELS])
    return np.array([covers(found, truth[0]), found[".upper"] - found[".lower"]])


def studies() -> Iterator[Study]:
    for metric, outcome in [("mae", "numbers"), ("accuracy", "half")]:
        method, run = f"collect_metrics, {metric}", partial(trial, outcome)
        yield Study(real_metrics.SECTION, method, "all five tables", 100, run, 400, at_95(0.93), 40)


# The design, the model, n, and the trials for each table and outcome.
CASES = [
    ("folds", "linear", 100, 150),
    ("folds", "linear", 500, 100),
    ("folds", "boosted", 100, 150),
    ("folds", "boosted", 500, 75),
    ("folds", "forest", 100, 150),
    ("folds", "forest", 500, 75),
    ("groups", "linear", 20, 60),
    ("groups", "boosted", 20, 12),
    ("groups", "forest", 20, 12),
    ("test rows", "linear", 100, 60),
]
SHOWN = ["mae", "accuracy", "brier_class", "roc_auc", "rmse", "rsq"]


def coverage_report() -> str:
    lines = [
        "Coverage in percent at 95%: the mean over the tables, and in brackets the lowest table's. "
        "Trials are for each table, and metrics of classes have twice as many.\n",
        table_head("Held out", "Model", "n", "Trials", *SHOWN),
    ]
    for design, model, n, trials in CASES:
        rows = []
        for outcome, name, number in product(
            EVENTS, real_metrics.CLUSTERED if design == "groups" else COLUMNS, range(trials)
        ):
            case = design, model, outcome, name, n
            random = np.random.default_rng([zlib.crc32(repr(case).encode()), number])
            with warnings.catch_warnings(action="ignore"):
                result, truth = fitted(*case, random)
                found = tq.collect_metrics(result, conf_level=0.95)
            rows += zip(found[".metric"], repeat(name), covers(found, truth))
        covered = pd.DataFrame(rows, columns=["metric", "table", "covered"])
        rates = 100 * covered.pivot_table("covered", index="table", columns="metric")
        figures = (f"{rates[one].mean():.1f} ({rates[one].min():.0f})" for one in SHOWN)
        lines.append(table_row(design, model, n, trials, *figures))
    return "\n".join(lines)


def selection_report() -> str:
    """Twenty candidates on 100 rows of noise, where every model's true accuracy is 0.5."""
    names = [f"x{at}" for at in range(20)]
    one_each = {name: tq.workflow(f"y ~ {name}", tq.logistic_reg()) for name in names}
    neighbours = tq.workflow("y ~ .", KNeighborsClassifier(algorithm="brute"))
    searches = {
        "logistic, one predictor each": lambda folds: tq.fit_resamples(folds, one_each),
        "1 to 39 nearest neighbours": lambda folds: tq.tune_grid(
            folds, neighbours, {"n_neighbors": range(1, 40, 2)}, n_jobs=1
        ),
    }
    lines, trials = [table_head("Candidates", "Trials", "Metric", "best", "corrected")], 100
    for title, search in searches.items():
        random, found = np.random.default_rng(1), []
        for seed in range(trials):
            noise = pd.DataFrame(random.normal(size=(100, 20)), columns=names)
            folds = tq.vfold_cv(noise.assign(y=random.integers(2, size=100)), 5, seed=seed)
            found.append(tq.selection_bias(search(folds), metrics=["accuracy", "roc_auc"]))
        for metric, own in pd.concat(found).groupby(".metric"):
            figures = (
                f"{own[one].mean():.3f} ± {own[one].sem():.3f}" for one in ("best", "corrected")
            )
            lines.append(table_row(title, trials, metric, *figures))
    return "\n".join(lines)


STUDIES = list(studies())
REPORTS = [
    ("Intervals for a model's score", coverage_report),
    ("The winner's score on pure noise", selection_report),
]
