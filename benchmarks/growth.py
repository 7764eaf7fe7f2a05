"""Check the limits on memory and growth, each at full size and at a tenth of it.

Usage: python benchmarks/growth.py
"""

import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import best_time, columns, linear_data, peak_megabytes, table_head, table_row
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import tidyuq as tq

LINE = tq.workflow("y ~ .", tq.linear_reg())


def rows(n: int, seed: int = 1) -> pd.DataFrame:
    x, eta = linear_data(n, 20, seed)
    return pd.DataFrame(columns(x, y=eta + np.random.default_rng(0).normal(size=n)))


def cross_conformal(n: int, resample=tq.vfold_cv):
    train, new = rows(n), rows(n, seed=2)
    return lambda: tq.int_conformal_cv(tq.fit_resamples(resample(train), LINE)).predict(new)


def holding(n: int):
    data = pd.DataFrame({"x": np.arange(float(n))})
    return lambda: tq.bootstraps(data, 10_000)


def fitting(n: int, times: int = 1000):
    data = rows(n)
    return lambda: tq.int_pctl(tq.fit_resamples(tq.bootstraps(data, times), LINE))


def scoring(n: int):
    data, line = rows(n)[["x0", "y"]], tq.workflow("y ~ x0", tq.linear_reg())
    return lambda: tq.collect_metrics(tq.fit_resamples(tq.bootstraps(data, 1000), line))


def postcodes(n: int, n_levels: int = 5000) -> pd.DataFrame:
    random = np.random.default_rng(0)
    codes, (x, effects, noise) = random.integers(n_levels, size=n), random.normal(size=(3, n))
    eta, years = 0.3 * x + 0.3 * effects[codes], random.uniform(1, 9, n)
    zips, claims = np.char.add("z", codes.astype(str)), random.poisson(years * np.exp(eta))
    return pd.DataFrame({"y": eta + noise, "x": x, "zip": zips, "years": years, "claims": claims})


def with_levels(n: int, model=None, formula: str = "y ~ x + zip"):
    data, flow = postcodes(n), tq.workflow(formula, model or tq.linear_reg())
    return lambda: flow.fit(data).predict(data)


def resampling_levels(n: int):
    data, flow = postcodes(n), tq.workflow("y ~ x + zip", tq.linear_reg())
    return lambda: tq.int_pctl(tq.fit_resamples(tq.bootstraps(data, 100), flow))


def refusal(data: pd.DataFrame, formula: str, model):
    def work():
        try:
            tq.workflow(formula, model).fit(data)
        except tq.TidyuqError:
            return
        raise AssertionError(f"{formula} was not refused")

    return work


def identifier(n: int):
    return refusal(rows(n).assign(id=[f"p{at}" for at in range(n)]), "y ~ .", tq.linear_reg())


def too_dense(n: int):
    """The matrix would take 800 GB, and 80 GB at a tenth of the rows."""
    return refusal(postcodes(n, 50_000), "y ~ x + zip", HistGradientBoostingRegressor())


CHECKS = [
    ("CV+, as many new rows as training rows", cross_conformal, 200_000),
    ("Jackknife+, which is quadratic", partial(cross_conformal, resample=tq.loo_cv), 20_000),
    ("Holding 10,000 bootstraps of one column", holding, 1_000_000),
    ("1,000 bootstraps of least squares, by rows", fitting, 200_000),
    ("The same on 3,000 rows, by resamples", partial(fitting, 3000), 20_000),
    ("`collect_metrics` after 1,000 bootstraps of `y ~ x`", scoring, 1_000_000),
    ("`y ~ x + zip` with 5,000 levels, by `linear_reg`", with_levels, 200_000),
    ("The same by `Ridge`", partial(with_levels, model=Ridge()), 200_000),
    (
        "The same by `poisson_reg`, with an offset",
        partial(
            with_levels, model=tq.poisson_reg(), formula="claims ~ x + zip + offset(log(years))"
        ),
        200_000,
    ),
    ("100 bootstraps of `y ~ x + zip`, by `linear_reg`", resampling_levels, 200_000),
    ("Refusing an identifier under `.`", identifier, 20_000),
    ("Refusing a dense matrix of 50,000 levels", too_dense, 2_000_000),
]


def main() -> None:
    warnings.simplefilter("ignore", tq.TidyuqWarning)  # of levels with few rows
    print(table_head("Job", "Size", "Time", "Against a tenth", "Peak memory", "At a tenth"))
    for title, prepare, size in CHECKS:
        works = [prepare(size), prepare(size // 10)]
        full, tenth = (best_time(work)[0] for work in works)
        memory = (f"{peak_megabytes(work):.0f} MB" for work in works)
        print(
            table_row(title, f"{size:,}", f"{full:.3g} s", f"{full / tenth:.1f}×", *memory),
            flush=True,
        )
    program = "import time; t = time.perf_counter(); import tidyuq; print(time.perf_counter() - t)"
    seconds = float(subprocess.check_output([sys.executable, "-c", program]))
    print(f"\n`import tidyuq` takes {seconds:.3f} s.")


if __name__ == "__main__":
    main()
