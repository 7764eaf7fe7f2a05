"""Thousands of groups, hundreds of classes, and statistics of many values."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Case, columns
from scipy.special import softmax
from sklearn.metrics import log_loss

import tidyuq as tq
from sweeps.calibration import platt
from sweeps.metrics import predictions
from sweeps.prediction_intervals import LEVEL, around, margin_of

TAILS = [0.025, 0.975]


def case(functions: str, detail: str, data, ours, plain, n: int, in_each=False) -> Case:
    def prepare(n, build):
        frame = build(data(n))
        return partial(ours, frame), partial(plain, frame)

    return Case(functions, detail, prepare, (n,), in_each)


def in_groups(count: int, kind: str, n: int):
    codes = np.random.default_rng(3).integers(count, size=n)
    return predictions(n, kind) | {"g": np.char.add("site ", codes.astype(str))}


def of_classes(count: int, n: int):
    logits = (random := np.random.default_rng(4)).normal(0, 2, (count, n))
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=0)
    return {f".pred_{at}": one for at, one in enumerate(softmax(logits, axis=0))} | {"y": y}


def wide(n: int):
    return columns(np.random.default_rng(5).normal(size=(n, 1500)))


def resampled(statistic, data, times=200):
    random, rows = np.random.default_rng(1), getattr(data, "iloc", data)
    return [statistic(rows[random.integers(len(data), size=len(data))]) for _ in range(times)]


def percentiles(statistic, data, times=200, **options):
    return tq.int_pctl(tq.bootstraps(data, times, seed=1), statistic, **options)


def errors_by_group(data):
    return ((data["y"] - data[".pred"]) ** 2).groupby(data["g"]).mean() ** 0.5


def binned_by_group(data):
    bins = data.groupby(["g", pd.cut(data[".pred_1"], np.linspace(0, 1, 11))], observed=True)
    return bins.agg(mean=(".pred_1", "mean"), events=("y", "sum"), total=("y", "size"))


def margins_by_group(data):
    errors = (data["y"] - data[".pred"]).abs()
    return around(data[".pred"], data["g"].map(errors.groupby(data["g"]).agg(margin_of)))


def plain_sets(data):
    chances = data[data.columns[:-1]].to_numpy()
    least = -margin_of(-chances[np.arange(len(data)), data["y"]])
    return type(data)({"set": [tuple(np.flatnonzero(row).tolist()) for row in chances >= least]})


def windows(data):
    return tq.sliding_window(data, lookback=1999, assess_stop=1000, step=1000)


def platt_in_windows(data):
    pairs = ((data.iloc[a], data.iloc[b]) for a, b in windows(data).split())
    return [np.mean((platt(rows, new) - new["y"]) ** 2) for rows, new in pairs]


def group_means(rows):
    if isinstance(rows, pd.DataFrame):
        return rows.groupby("g")["y"].mean()
    return rows.select("g", estimate="y").group_by("g").mean()


def column_means(rows):
    return rows.to_numpy().mean(axis=0)


NUMBERS = partial(in_groups, 5000, "numbers")
CASES = [
    case(
        "rmse",
        "5,000 groups",
        NUMBERS,
        partial(tq.rmse, truth="y", by="g"),
        errors_by_group,
        200_000,
    ),
    case(
        "int_pctl",
        "RMSE of 500 groups",
        partial(in_groups, 500, "numbers"),
        partial(percentiles, tq.rmse, times=40, truth="y", by="g"),
        lambda data: pd.DataFrame(resampled(errors_by_group, data, 40)).quantile(TAILS),
        50_000,
    ),
    case(
        "cal_table_breaks",
        "500 groups",
        partial(in_groups, 500, "two classes"),
        partial(tq.cal_table_breaks, truth="y", by="g"),
        binned_by_group,
        200_000,
    ),
    case(
        "int_conformal_split",
        "5,000 groups",
        NUMBERS,
        lambda data: tq.int_conformal_split(data, truth="y", by="g").predict(data, level=LEVEL),
        margins_by_group,
        200_000,
    ),
    case(
        "cal_validate_logistic",
        "100 windows",
        predictions,
        lambda data: tq.collect_metrics(tq.cal_validate_logistic(windows(data), "y")),
        platt_in_windows,
        102_000,
    ),
    case(
        "mn_log_loss",
        "1,000 classes",
        partial(of_classes, 1000),
        partial(tq.mn_log_loss, truth="y"),
        lambda data: log_loss(data["y"], data.drop(columns="y"), labels=range(1000)),
        10_000,
    ),
    case(
        "set_conformal",
        "100 classes",
        partial(of_classes, 100),
        lambda data: tq.set_conformal(data, "y").predict(data, level=LEVEL),
        plain_sets,
        50_000,
        in_each=True,
    ),
    case(
        "int_pctl",
        "a function that gives 20 groups' means",
        partial(in_groups, 20, "numbers"),
        partial(percentiles, group_means),
        lambda data: pd.DataFrame(resampled(group_means, data)).quantile(TAILS),
        500,
    ),
    case(
        "int_pctl",
        "a function that gives 1,500 means",
        wide,
        partial(percentiles, column_means),
        lambda data: np.quantile(resampled(column_means, data), TAILS, axis=0),
        500,
        in_each=True,
    ),
]
