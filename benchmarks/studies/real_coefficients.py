"""Intervals for coefficients, means and other statistics, with real tables as the populations.

The truth is the value in the whole table, so no model is taken to be right.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from populations import SIZES, population, sample
from scipy import stats
from simulation import LEVELS, Promise, Study, at_95, regression_rows

import tidyuq as tq
from studies.bootstrap_intervals import judged, of_terms, seed_from

# Fewer than the default, for speed. That adds noise to the bounds, and costs a little coverage.
TIMES = 300
MODELS = {"slope": tq.linear_reg(), "log odds": tq.logistic_reg(), "log rate": tq.poisson_reg()}
# The methods were chosen on the other tables, and then tried once on these.
UNSEEN = {"CPSSW8": "AER", "txhousing": "ggplot2", "NMES1988": "AER"}

SLOPES = [
    ("CPS1988", "wage", "education"),
    ("diamonds", "price", "carat"),
    ("ames", "Sale_Price", "Gr_Liv_Area"),
    ("flights", "arr_delay", "dep_delay"),
    ("lending_club", "funded_amnt", "annual_inc"),
    ("CPSSW8", "earnings", "education"),
    ("txhousing", "sales", "listings"),
    ("NMES1988", "visits", "income"),
]
LOG_ODDS = [
    ("CPS1988", "parttime == 'yes'", "education"),
    ("diamonds", "price > 5000", "carat"),
    ("ames", "Sale_Price > 200000", "Gr_Liv_Area"),
    ("flights", "arr_delay > 15", "dep_delay"),
    ("lending_club", "Class == 'bad'", "int_rate"),
    ("CPSSW8", "earnings > 30", "education"),
    ("NMES1988", "hospital > 0", "visits"),
]
LOG_RATES = [
    ("ames", "Fireplaces", "Gr_Liv_Area"),
    ("lending_club", "inq_last_12m", "int_rate"),
    ("NMES1988", "visits", "chronic"),
]
CLUSTERED = [
    ("ames", "Sale_Price", "Gr_Liv_Area", "Neighborhood"),
    ("flights", "arr_delay", "dep_delay", "dest"),
    ("lending_club", "int_rate", "funded_amnt", "addr_state"),
    ("diamonds", "price", "carat", "table"),
    ("txhousing", "median", "year", "city"),
]
CLUSTERED_ODDS = [
    ("ames", "Sale_Price > 200000", "Gr_Liv_Area", "Neighborhood"),
    ("flights", "arr_delay > 15", "hour", "dest"),
]
# Two columns each: the first one's mean and median are estimated, and the ratio of their totals.
AMOUNTS = [
    ("CPS1988", "wage", "education"),
    ("diamonds", "price", "carat"),
    ("ames", "Sale_Price", "Gr_Liv_Area"),
    ("flights", "arr_delay", "distance"),
    ("lending_club", "annual_inc", "funded_amnt"),
]


@cache
def table_of(name: str, outcome: str, predictor: str, *group: str) -> pd.DataFrame:
    """As `y`, `x` and any `group`. Clusters are thinned alike, to a mean of about 30 rows."""
    rows = population(name, outcome.split()[0], predictor, *group, package=UNSEEN.get(name))
    named = pd.DataFrame({"y": rows.eval(outcome) * 1, "x": rows[predictor]})
    if not group:
        return named
    named["group"] = pd.factorize(rows[group[0]])[0]
    return named.sample(30 * named["group"].nunique(), random_state=0, ignore_index=True)


@cache
def clusters_of(case: tuple) -> list[np.ndarray]:
    return list(table_of(*case).groupby("group").indices.values())


@cache
def true_slope(kind: str, case: tuple) -> float:
    return tq.tidy(tq.workflow("y ~ x", MODELS[kind]).fit(table_of(*case)))["estimate"].iloc[-1]


def of_slope(kind: str, case: tuple, draw: Callable, random, group=None) -> np.ndarray:
    """A sample whose outcomes are all alike cannot be fitted, and is drawn again."""
    while (rows := draw(random))["y"].nunique() < 2:
        pass
    options = {"model": MODELS[kind], "group": group, "level": LEVELS, "seed": seed_from(random)}
    found = tq.reg_intervals(rows, "y ~ x", times=TIMES, **options)
    return of_terms(found[found["term"] == "x"], true_slope(kind, case))


def some_rows(case: tuple, n: int, random) -> pd.DataFrame:
    return sample(random, table_of(*case), n)


def some_clusters(case: tuple, count: int, random) -> pd.DataFrame:
    clusters = clusters_of(case)
    drawn = [clusters[at] for at in random.integers(len(clusters), size=count)]
    copy = np.repeat(np.arange(count), list(map(len, drawn)))
    return table_of(*case).take(np.concatenate(drawn)).assign(group=copy)


def beside_exact(n: int, random) -> np.ndarray:
    """Coverage, and the width as a multiple of the exact t interval's."""
    rows = regression_rows(random, n, "Gaussian")
    found = tq.reg_intervals(rows, "y ~ x1 + x2", level=LEVELS, seed=seed_from(random))
    coverage, width = of_terms(found[found["term"] == "x1"], 2)
    error = tq.tidy(tq.workflow("y ~ x1 + x2", MODELS["slope"]).fit(rows))["std.error"].iloc[1]
    return np.array([coverage, width / np.diff(stats.t.interval(LEVELS, n - 3), axis=0)[0] / error])


def mean(case: tuple, n: int, random) -> np.ndarray:
    """By the jackknife, as for any function. The metric is the mean, since its estimate is 0."""
    table = table_of(*case)
    least = table["y"].min()
    rows = sample(random, table, n).assign(**{".pred": least})
    found = tq.int_t(
        tq.bootstraps(rows, TIMES, seed=seed_from(random)), tq.mae, truth="y", level=LEVELS
    )
    return of_terms(found, table["y"].mean() - least)


STATISTICS = {
    "a ratio": lambda rows: rows["y"].sum() / rows["x"].sum(),
    "a median": lambda rows: rows["y"].median(),
}


def by_bca(statistic: Callable, case: tuple, n: int, random) -> np.ndarray:
    import polars as pl  # whose small frames are several times quicker to resample

    rows = pl.DataFrame({name: one.to_numpy() for name, one in some_rows(case, n, random).items()})
    found = tq.int_bca(tq.bootstraps(rows, TIMES, seed=seed_from(random)), statistic, level=LEVELS)
    return judged(found[".lower"], found[".upper"], statistic(table_of(*case)))


def title(case: tuple) -> str:
    name, outcome, predictor, *group = case
    by = f", by {group[0]}" if group else ""
    return f"{name}{' (not tuned to)' * (name in UNSEEN)}: {outcome} ~ {predictor}{by}"


def promise_of(kind: str, name: str, n: int) -> Promise | None:
    if (kind, name) == ("log rate", "ames"):  # five huge houses decide it, and few samples have one
        return at_95(0.84)
    if kind != "slope":
        return at_95(0.9) if n >= 50 else None
    # A few huge incomes, and a few huge delays, decide those slopes, and most samples have none.
    return at_95(0.84 if name == "lending_club" else 0.9 if (name, n) == ("flights", 30) else 0.92)


def coefficient_studies() -> Iterator[Study]:
    section = "Real data: coefficients"
    for kind, cases in [("slope", SLOPES), ("log odds", LOG_ODDS), ("log rate", LOG_RATES)]:
        for case, n in product(cases, sorted([*SIZES, *[50] * (kind == "log odds")])):
            trial = partial(of_slope, kind, case, partial(some_rows, case, n))
            promise, quick = promise_of(kind, case[0], n), 40 * (case[0] == "ames" and n == 100)
            method = f"reg_intervals, {kind}"
            yield Study(section, method, title(case), n, trial, 120, promise, quick)
    for kind, cases in [("slope", CLUSTERED), ("log odds", CLUSTERED_ODDS)]:
        for case, count in product(cases, [10, 30]):
            trial = partial(
                of_slope, kind, case, partial(some_clusters, case, count), group="group"
            )
            method = f"reg_intervals, {kind}, n clusters"
            promise = None if (kind, count) == ("log odds", 10) else at_95(0.88)
            yield Study(section, method, title(case), count, trial, 100, promise)
    for n in [30, 200]:
        method, trial = "reg_intervals, width over the exact interval's", partial(beside_exact, n)
        yield Study(section, method, "Gaussian", n, trial, 100, at_95(0.93))


def on_any_table(trial: Callable, n: int, random) -> np.ndarray:
    return trial(AMOUNTS[random.integers(len(AMOUNTS))], n, random)


def statistic_studies() -> Iterator[Study]:
    trials = {"int_t, a mean": mean}
    trials |= {f"int_bca, {name}": partial(by_bca, one) for name, one in STATISTICS.items()}
    for (method, one), n in product(trials.items(), SIZES):
        trial, promise = partial(on_any_table, one, n), at_95(0.9) if n >= 100 else None
        yield Study("Real data: other statistics", method, "five tables", n, trial, 100, promise)


STUDIES = [*coefficient_studies(), *statistic_studies()]
