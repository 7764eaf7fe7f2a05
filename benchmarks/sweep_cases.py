"""The sweep's tables and cases. A case's size counts rows, unless its title says what it counts."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import columns
from lightgbm import LGBMClassifier
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, Ridge
from xgboost import XGBRegressor

import tidyuq as tq

type Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    title: str
    size: int
    columns: Callable[[int], Columns]
    work: Callable[[Any], Any]
    given: Callable[[Any], Any] = lambda frame: frame
    """From the frame to what `work` takes. It is not timed."""


def text(prefix: str, codes: np.ndarray) -> np.ndarray:
    return np.char.add(prefix, codes.astype(str))


def customers(n: int, n_sites: int = 20, n_numbers: int = 5) -> Columns:
    """Numbers and text, with an outcome of each kind."""
    random = np.random.default_rng(1)
    x, site = random.normal(size=(n, n_numbers)), random.integers(n_sites, size=n)
    arm, years = random.integers(2, size=n), random.uniform(1, 9, n)
    eta = x[:, 0] - x[:, 1] / 2 + np.sin(site) / 2 + arm / 10
    return columns(
        x,
        site=text("site ", site),
        arm=text("arm ", arm),
        plan=text("plan ", random.integers(6, size=n)),
        years=years,
        y=eta + np.exp(x[:, 2] / 2) * random.normal(size=n),
        left=np.where(random.random(n) < expit(eta - 1), "yes", "no"),
        grade=text("grade ", np.digitize(eta + random.normal(size=n), [-1, 0, 1])),
        claims=random.poisson(years * np.exp(eta / 3)),
    )


def forecasts(n: int, n_sites: int = 20) -> Columns:
    """Predictions of `y`, with bounds."""
    rows = customers(n, n_sites)
    made = {".pred": rows["x0"], ".pred_lower": rows["x0"] - 2, ".pred_upper": rows["x0"] + 2}
    return rows | made | {".level": np.full(n, 0.9)}


def risks(n: int, n_sites: int = 20) -> Columns:
    """Probabilities of `left`, which are too bold."""
    rows = customers(n, n_sites)
    chances = expit(1.5 * rows["x0"] - 1)
    return rows | {".pred_no": 1 - chances, ".pred_yes": chances}


def labels(n: int, n_classes: int = 10) -> Columns:
    random = np.random.default_rng(1)
    logits = random.normal(0, 2, (n_classes, n))
    y = (0.7 * logits + random.gumbel(size=logits.shape)).argmax(axis=0)
    return {f".pred_{at}": one for at, one in enumerate(softmax(logits, axis=0))} | {"y": y}


def by_sites(table: Callable[..., Columns], rows_each: int = 50) -> Callable[[int], Columns]:
    return lambda n_sites: table(rows_each * n_sites, n_sites)


def wide(n_numbers: int) -> Columns:
    return customers(2000, n_numbers=n_numbers)


def ratings(n: int) -> Columns:
    """Two crossed categories, of many levels each."""
    rows = customers(n, n // 25)
    return rows | {"item": text("item ", np.random.default_rng(2).integers(n // 70, size=n))}


TERMS = "x0 + x1 + x2 + x3 + x4 + site + arm + plan"
LINE = tq.workflow(f"y ~ {TERMS}", tq.linear_reg())
WIDE_LINE = tq.workflow("y ~ . - left - grade - claims", tq.linear_reg())
SHORT_LINE = tq.workflow("y ~ x0 + x1", tq.linear_reg())
LOG_LINE = tq.workflow("log(years) ~ x0", tq.linear_reg())
LOGISTIC = tq.workflow(f"left ~ {TERMS}", tq.logistic_reg())
GRADES = tq.workflow(f"grade ~ {TERMS}", LogisticRegression())
DECIDING = tq.add_threshold(tq.add_calibration(LOGISTIC), costs={"fn": 5, "fp": 1})
ARMS = {"by": "arm", "reference": "arm 0"}


def fitted(flow: tq.Workflow) -> Callable[[Any], Any]:
    return lambda data: flow.fit(data, seed=1).augment(data)


def folded(flow: Any) -> Callable[[Any], Any]:
    return lambda data: tq.fit_resamples(tq.vfold_cv(data, seed=1), flow, seed=1)


def bootstrapped(flow: tq.Workflow) -> Callable[[Any], Any]:
    return lambda data: tq.fit_resamples(tq.bootstraps(data, 200, seed=1), flow)


def tuned(data: Any) -> Any:
    grid = {"alpha": np.geomspace(0.1, 1e4, 10).tolist()}
    return tq.tune_grid(tq.vfold_cv(data, 5, seed=1), tq.workflow(f"y ~ {TERMS}", Ridge()), grid)


def saved_and_loaded(fit: tq.Fit) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        tq.save(fit, path := Path(folder) / "fit.tq")
        return tq.load(path)


def with_records(data: Any) -> tuple[tq.Fit, list[dict[str, Any]]]:
    rows = [dict(zip(data.columns, row, strict=True)) for row in data.to_numpy().tolist()]
    return DECIDING.fit(data[:2000], seed=1), rows


def bounded(**options: Any) -> Callable[[Any], Any]:
    return lambda data: tq.int_conformal_split(data, truth="y", **options).predict(data)


def intervals_of(statistic: Any, *, method: Any = tq.int_bca, **options: Any) -> Any:
    return lambda data: method(tq.bootstraps(data, 200, seed=1), statistic, **options)


def permuted(statistic: Any, **options: Any) -> Callable[[Any], Any]:
    return lambda data: tq.p_value(tq.permutations(data, "arm", 200, seed=1), statistic, **options)


CASES = [
    # Models and steps
    Case(
        "LightGBM on text",
        100_000,
        customers,
        fitted(tq.workflow(f"left ~ {TERMS}", LGBMClassifier(n_estimators=5, verbose=-1))),
    ),
    Case(
        "XGBoost, by levels",
        4000,
        by_sites(customers, 25),
        fitted(tq.workflow(f"y ~ {TERMS}", XGBRegressor(n_estimators=5))),
    ),
    Case(
        "Poisson with an offset, by levels",
        4000,
        by_sites(customers, 25),
        fitted(tq.workflow("claims ~ x0 + site + offset(log(years))", tq.poisson_reg())),
    ),
    Case(
        "Two large categories",
        40_000,
        ratings,
        fitted(tq.workflow("y ~ x0 + site + item", tq.linear_reg())),
    ),
    Case("`add_calibration`, then `add_threshold`", 50_000, customers, fitted(DECIDING)),
    Case("A step in `fit_resamples`", 5000, customers, folded(tq.add_calibration(LOGISTIC))),
    Case(
        "`add_calibration`, then `add_sets`, of four classes",
        2000,
        customers,
        fitted(tq.add_sets(tq.add_calibration(GRADES))),
    ),
    Case(
        "`add_risk_control`",
        200_000,
        customers,
        fitted(tq.add_risk_control(LOGISTIC, metric=tq.sens, at_least=0.8)),
    ),
    Case("`add_intervals`", 10_000, customers, fitted(tq.add_intervals(LINE))),
    Case("`add_intervals`, by columns", 50, wide, fitted(tq.add_intervals(WIDE_LINE))),
    Case(
        "`save` and `load` with intervals",
        5000,
        customers,
        saved_and_loaded,
        partial(tq.add_intervals(LINE).fit, seed=1),
    ),
    Case(
        "`predict` on dicts",
        20_000,
        customers,
        lambda both: both[0].predict(both[1]),
        with_records,
    ),
    # Choosing a model
    Case("`tune_grid` and `show_best`", 50_000, customers, lambda data: tq.show_best(tuned(data))),
    Case("`selection_bias`", 10_000, customers, partial(tq.selection_bias, seed=1), tuned),
    Case(
        "`collect_metrics(conf_level=)`",
        100_000,
        customers,
        partial(tq.collect_metrics, conf_level=0.95),
        folded(LOGISTIC),
    ),
    Case(
        "`collect_metrics(conf_level=)` after bootstraps",
        30_000,
        customers,
        partial(tq.collect_metrics, conf_level=0.95),
        bootstrapped(SHORT_LINE),
    ),
    Case(
        "`collect_metrics(conf_level=, by=)`, by groups",
        300,
        by_sites(customers),
        partial(tq.collect_metrics, conf_level=0.95, by="site"),
        folded(SHORT_LINE),
    ),
    # Calibration and decisions
    Case(
        "Isotonic calibration, by groups",
        2000,
        by_sites(risks),
        lambda data: tq.cal_estimate_isotonic(data, "left", by="site").predict(data),
    ),
    Case(
        "Multinomial calibration", 50_000, labels, partial(tq.cal_estimate_multinomial, truth="y")
    ),
    Case(
        "Multinomial calibration, by classes, which is not linear",
        30,
        partial(labels, 5000),
        partial(tq.cal_estimate_multinomial, truth="y"),
    ),
    Case(
        "`cal_estimate_prior`",
        100_000,
        labels,
        lambda data: tq.cal_estimate_prior(data, "y", new_data=data),
    ),
    Case("`cal_decompose`", 100_000, risks, partial(tq.cal_decompose, truth="left", seed=1)),
    Case(
        "`cal_decompose`, by groups",
        100,
        by_sites(risks),
        partial(tq.cal_decompose, truth="left", by="site", seed=1),
    ),
    Case("`threshold_perf`", 500_000, risks, partial(tq.threshold_perf, truth="left")),
    Case(
        "`threshold_perf`, by groups",
        500,
        by_sites(risks),
        partial(tq.threshold_perf, truth="left", by="site"),
    ),
    Case(
        "`risk_control`",
        500_000,
        risks,
        partial(tq.risk_control, truth="left", metric=tq.precision, at_least=0.5),
    ),
    Case("`drift_test`", 500_000, forecasts, partial(tq.drift_test, truth="y", seed=1)),
    Case(
        "`drift_test`, by groups",
        1000,
        by_sites(forecasts),
        partial(tq.drift_test, truth="y", by="site", seed=1),
    ),
    # Intervals, sets and distributions
    Case("Conditional bounds", 20_000, forecasts, bounded(conditional="~ x2 + plan")),
    Case(
        "Conditional bounds, by levels, which is not linear",
        50,
        by_sites(forecasts),
        bounded(conditional="~ x2 + site"),
    ),
    Case(
        "`set_conformal_cv`",
        50_000,
        customers,
        lambda both: tq.set_conformal_cv(both[0]).predict(both[1]),
        lambda data: (folded(GRADES)(data), data),
    ),
    Case(
        "`dist_metrics`",
        100_000,
        forecasts,
        lambda data: tq.dist_metrics(data, tq.dist_conformal(data, truth="y")),
    ),
    Case(
        "`dist_metrics`, by groups",
        500,
        by_sites(forecasts),
        lambda data: tq.dist_metrics(
            data, tq.dist_conformal(data, truth="y", by="site"), by="site"
        ),
    ),
    Case(
        "`dist_metrics` of a logarithm",
        20_000,
        customers,
        lambda data: tq.dist_metrics(data, tq.dist_conformal(data[50:], LOG_LINE.fit(data[:50]))),
    ),
    Case(
        "`dist_metrics` across folds",
        10_000,
        customers,
        lambda data: tq.dist_metrics(data, tq.dist_conformal(folded(LINE)(data))),
    ),
    Case(
        "`dist_metrics` of a Poisson fit",
        20_000,
        customers,
        lambda data: tq.dist_metrics(
            data, tq.int_analytic(tq.workflow("claims ~ x0", tq.poisson_reg()).fit(data))
        ),
    ),
    Case(
        "`worst_coverage`",
        200_000,
        partial(forecasts, n_sites=1000),
        partial(tq.worst_coverage, truth="y", seed=1),
    ),
    # Tests and effects
    Case("BCa of `stat_mean`", 200_000, customers, intervals_of(tq.stat_mean, column="y", **ARMS)),
    Case(
        "BCa of `stat_quantile`",
        200_000,
        customers,
        intervals_of(tq.stat_quantile, column="y", **ARMS),
    ),
    Case(
        "BCa of `stat_ratio`, by groups",
        1000,
        by_sites(customers),
        intervals_of(tq.stat_ratio, numerator="claims", denominator="years", by="site"),
    ),
    Case(
        "`p_value` of `stat_mean`", 100_000, customers, permuted(tq.stat_mean, column="y", **ARMS)
    ),
    Case(
        "Wild bootstrap, by clusters",
        2000,
        by_sites(customers),
        partial(
            tq.reg_intervals, formula="y ~ x0 + arm + plan", group="site", method="wild", seed=1
        ),
    ),
    Case(
        "Wild bootstrap with the clusters' effects, by clusters",
        200,
        by_sites(customers),
        partial(
            tq.reg_intervals,
            formula="y ~ x0 + arm + site",
            group="site",
            method="wild",
            terms=["x0"],
            seed=1,
        ),
    ),
    Case("`avg_effects`", 5000, customers, tq.avg_effects, bootstrapped(LOGISTIC)),
]
