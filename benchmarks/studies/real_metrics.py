"""Intervals for AUC, sensitivity and accuracy, with a real column as the score and 5% events.

A sample with no event has no AUC or sensitivity: the result is missing, with a warning. Such
samples, a fifth of those with 30 rows, are drawn again.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import pandas as pd
from populations import SIZES, population, sample
from simulation import LEVELS, Study, at_95

import tidyuq as tq

# The outcome, whose highest 5% are the events; the score; and any column of clusters.
COLUMNS = {
    "CPS1988": ("wage", "education"),
    "diamonds": ("price", "carat"),
    "flights": ("arr_delay", "dep_delay", "dest"),
    "lending_club": ("Class", "int_rate", "addr_state"),
    "ames": ("Sale_Price", "Gr_Liv_Area", "Neighborhood"),
}
CLUSTERED = [name for name, columns in COLUMNS.items() if len(columns) == 3]
MOST_CLUSTERED_ROWS = 3000
METRICS = {"roc_auc": tq.roc_auc, "sens": tq.sens, "accuracy": tq.accuracy}
SECTION = "Metrics on real data"


@cache
def scored(name: str, most_rows: int | None = None) -> pd.DataFrame:
    """The population as predictions, which flag the highest 15% of the scores."""
    rows = population(name, *COLUMNS[name])
    if most_rows and len(rows) > most_rows:
        rows = rows.sample(most_rows, random_state=0, ignore_index=True)
    outcome, score, *cluster = (rows[column] for column in COLUMNS[name])
    is_event = outcome == "bad" if outcome.name == "Class" else outcome > outcome.quantile(0.95)
    rank = score.rank(pct=True)
    columns = {"y": is_event * 1, ".pred_1": rank, ".pred_class": (rank > 0.85) * 1}
    if cluster:
        columns["cluster"] = pd.factorize(cluster[0])[0]
    return pd.DataFrame(columns)


@cache
def truth(metric: Callable, name: str, most_rows: int | None) -> float:
    return metric(scored(name, most_rows), "y")[".estimate"].item()


def independent(random, rows: pd.DataFrame, n: int):
    return sample(random, rows, n), tq.bootstraps, {}


def weighted(random, rows: pd.DataFrame, n: int):
    """The highest scores are five times as likely to be drawn as the lowest."""
    drawn = sample(random, rows, 4 * n)
    chance = 0.2 + 0.8 * drawn[".pred_1"]
    kept = drawn.assign(w=1 / chance)[random.random(len(drawn)) < chance].head(n)
    return kept, tq.bootstraps, {"weights": tq.sampling_weights("w")}


def clustered(random, rows: pd.DataFrame, n: int):
    """`n` whole clusters, of very unequal sizes."""
    codes = rows["cluster"].to_numpy()
    parts = [np.flatnonzero(codes == one) for one in random.integers(codes.max() + 1, size=n)]
    copies = np.repeat(np.arange(n), [len(part) for part in parts])
    drawn = rows.take(np.concatenate(parts)).assign(cluster=copies)
    return drawn, partial(tq.group_bootstraps, group="cluster"), {}


def trial(metric: Callable, names: list[str], design: Callable, n: int, random) -> np.ndarray:
    name = names[random.integers(len(names))]
    most_rows = MOST_CLUSTERED_ROWS if design is clustered else None
    while True:
        rows, scheme, options = design(random, scored(name, most_rows), n)
        if rows["y"].any():
            break
    boots = scheme(rows, seed=int(random.integers(2**32)))
    found = tq.int_bca(boots, metric, truth="y", level=LEVELS, **options)
    lower, upper = found[".lower"].to_numpy(), found[".upper"].to_numpy()
    value = truth(metric, name, most_rows)
    return np.array([(lower <= value) & (value <= upper), upper - lower])


def studies() -> Iterator[Study]:
    def study(metric, data, names, design, n, least, quick_trials=0):
        run = partial(trial, METRICS[metric], names, design, n)
        trials = 200 if n == 500 else 300
        return Study(
            SECTION, f"int_bca, {metric}", data, n, run, trials, at_95(least), quick_trials
        )

    everything = list(COLUMNS)
    for n in SIZES:
        for name in everything:
            yield study(
                "roc_auc", name, [name], independent, n, 0.93, 100 * (name == "ames" and n < 500)
            )
        for metric in ("sens", "accuracy"):
            yield study(metric, "all five tables", everything, independent, n, 0.93)
    for metric in METRICS:
        yield study(metric, "all five tables, sampling weights", everything, weighted, 100, 0.93)
        yield study(metric, "three tables, n clusters", CLUSTERED, clustered, 20, 0.9)


STUDIES = list(studies())
