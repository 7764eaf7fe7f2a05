"""Fitted things that between them hold every class that a file can, and their stored files.

    python tests/saved_examples.py

adds what is missing from `storage/format_2/`: a file and its predictions for each new example, and
the fields of each new class. What is there stands for users' files, and stays. `--rewrite` starts
afresh, and is only for a format that no release has written.
"""

import inspect
import json
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from calibration_support import FORMS, estimator
from saved_values import VALUES, Holding
from scipy.special import expit
from sklearn.linear_model import LinearRegression, QuantileRegressor, RidgeCV
from storage_support import plain, read_rows, rows
from support import linear_columns

import tidyuq as tq
from tidyuq.storage.graph import record_builder
from tidyuq.storage.records import RECORDS

FOLDER = Path(__file__).parent / "storage" / "format_2"
FIELDS = FOLDER / "fields.json"
STORED_VALUES = FOLDER / "values.zip"
NUMBERS, TWO, SEVERAL, TABLE = "numbers", "two classes", "several classes", "table"
LINE = tq.workflow("y ~ x1 + g", tq.linear_reg())
INPUTS = tq.variables("y", ["x1", "x2"])

EXAMPLES = {}
"""By name: the kind of rows, and a function that makes the fitted thing from some."""


def rows_of(kind, n=60, seed=0):
    return pd.DataFrame(linear_columns(n, seed)) if kind == TABLE else rows(kind, n, seed)


def add(name, make, kind=TABLE):
    EXAMPLES[name] = kind, make


def _other_rows():
    return rows_of(TABLE, seed=5)


def _folds(data, workflow=LINE, **options):
    return tq.fit_resamples(tq.vfold_cv(data, 3, seed=1), workflow, **options)


def _resamples(data):
    return tq.fit_resamples(tq.bootstraps(data, 25, seed=1), LINE)


def _tiny_probabilities(data):
    logits = 60 * np.log(np.asarray(data[".pred_yes"]) / np.asarray(data[".pred_no"]))
    tiny = {".pred_yes": expit(logits), ".pred_no": expit(-logits)}
    return tq.cal_estimate_logistic(pd.DataFrame({"y": np.asarray(data["y"]), **tiny}), "y")


def _statsmodels():
    from statsmodels.regression.linear_model import OLS

    return tq.workflow("y ~ x1", OLS)


def _imputing_pipeline(data):
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    steps = SimpleImputer(strategy="most_frequent"), OneHotEncoder(), LinearRegression()
    return tq.workflow(tq.variables("y", ["g"]), make_pipeline(*steps)).fit(data)


def _tuned_on_copies(data):
    fits = tq.fit_resamples(tq.bootstraps(data, 2, seed=1), tq.workflow(INPUTS, RidgeCV(cv=2)))
    return fits[".fit"][0]


def _prefit_on_an_array(data):
    model = LinearRegression().fit(np.asarray(data["x1"])[:, None], np.asarray(data["y"]))
    return tq.prefit(model, "y")


def _prefit_formula(_):
    from statsmodels.formula.api import ols

    return tq.prefit(ols(FORMULA, _other_rows()).fit(), "y")


def _booster(library, data):
    from boosting_support import booster

    return tq.workflow(tq.variables("y", ["x1", "g"]), booster(library, trees=2)).fit(data, seed=1)


def _prefit_lightgbm(_):
    from boosting_support import bare

    data = _other_rows().astype({"g": "category"})
    return tq.prefit(bare("lightgbm", trees=2).fit(data[["x1", "g"]], data["y"]).booster_, "y")


def _prefit_offset(_):
    from statsmodels.discrete.discrete_model import Poisson

    data = _other_rows()
    results = Poisson(data["count"], data[["x1"]], offset=data["x2"]).fit(disp=0)
    return tq.prefit(results, "count", offset="x2")


def _many_levels(_):
    data = rows_of(TABLE, 2100).assign(
        g=np.resize(["a", "b", "c", *(f"n{at}" for at in range(1000))], 2100)
    )
    return LINE.fit(data)


def _network(make, formula, data, **options):
    from torch import nn

    module = lambda n, m: nn.Sequential(nn.Linear(n, 3), nn.Dropout(0.1), nn.Linear(3, m))  # noqa: E731
    return tq.workflow(formula, make(module, epochs=1, **options)).fit(data, seed=1)


FORMULA = "y ~ x1 + C(g)"
"""Of statsmodels, so it must be trusted."""
SAMPLING = tq.sampling_weights("w")

for name, (family, task, options) in FORMS.items():
    add(f"cal-{name}", partial(estimator(family), truth="y", **options), task)
for library in ("xgboost", "lightgbm", "catboost"):
    add(f"fit-{library}", partial(_booster, library))
add("prefit-lightgbm", _prefit_lightgbm)
add("cal-by", partial(tq.cal_estimate_beta, truth="y", by="site", event="no"), TWO)
add("cal-constant", partial(tq.cal_estimate_beta, truth="y", estimate="flat"), TWO)
add("cal-score", partial(tq.cal_estimate_logistic, truth="y", scale="score"), TWO)
add("cal-softened", _tiny_probabilities, TWO)

add(
    "fit-terms",
    tq.workflow("y ~ ns(x1,3) * g + I(scale(x2)^2) + I(g=='b'):x2", tq.linear_reg()).fit,
)
add("fit-aliased", tq.workflow("y ~ x1 + I(2 * x1)", tq.linear_reg()).fit)
add("fit-logistic", tq.workflow("event ~ x1 + g", tq.logistic_reg(), event="no").fit)
add("fit-poisson", tq.workflow("count ~ x1 + offset(x2)", tq.poisson_reg()).fit)
add("fit-weighted", partial(tq.workflow("y ~ low", tq.linear_reg()).fit, weights=SAMPLING), NUMBERS)
add("fit-sklearn", tq.workflow(INPUTS, LinearRegression()).fit)
add("fit-pipeline", _imputing_pipeline)
add("fit-tuned", _tuned_on_copies)
add("fit-statsmodels", lambda d: _statsmodels().fit(d))
add("fit-prefit", _prefit_on_an_array)
add("fit-prefit-offset", _prefit_offset)
add("fit-many-levels", _many_levels)
add("fit-prefit-formula", _prefit_formula)
add(
    "fit-ensemble",
    lambda d: tq.workflow(INPUTS, tq.ensemble(RidgeCV(), members=2, bootstrap=True)).fit(d, seed=1),
)
add("network-gaussian", partial(_network, tq.deep_ensemble, "y ~ x1", members=2))
add("network-mse", partial(_network, tq.mc_dropout, "y ~ x1", loss="mse", passes=3))
add("network-classes", partial(_network, tq.mc_dropout, "event ~ x1", passes=3))

add("split", partial(tq.int_conformal_split, truth="y", score="signed", by="site"), NUMBERS)
add("split-weighted", partial(tq.int_conformal_split, truth="y", weights=SAMPLING), NUMBERS)
add("split-fit", lambda d: tq.int_conformal_split(d, LINE.fit(_other_rows()), score="normalized"))
add(
    "quantile",
    partial(tq.int_conformal_quantile, truth="y", lower="low", upper="high", level=0.8),
    NUMBERS,
)
add(
    "quantile-models",
    lambda d: tq.int_conformal_quantile(
        d,
        LINE.fit(_other_rows()),
        train_data=_other_rows(),
        model=QuantileRegressor(alpha=0),
        level=0.8,
    ),
)
add("sets", partial(tq.set_conformal, truth="y", by_class=True, weights=SAMPLING), TWO)
add(
    "sets-raps", partial(tq.set_conformal, truth="y", score="raps", randomize=True, seed=1), SEVERAL
)
add("analytic", lambda d: tq.int_analytic(LINE.fit(d)))
add("cv", lambda d: tq.int_conformal_cv(_folds(d)))
add("cv-looped", lambda d: tq.int_conformal_cv(_folds(d, tq.workflow(INPUTS, RidgeCV()))))
add(
    "cv-counts",
    lambda d: tq.int_conformal_cv(_folds(d, tq.workflow("count ~ x1", tq.poisson_reg()))),
)
add(
    "cv-weighted",
    lambda d: tq.int_conformal_cv(
        _folds(d, tq.workflow("y ~ low", tq.linear_reg()), weights=SAMPLING)
    ),
    NUMBERS,
)
add("cv-out-of-bag", lambda d: tq.int_conformal_cv(_resamples(d)))
add("boot-outcome", lambda d: tq.int_boot_pred(_resamples(d)))
add(
    "boot-blocks",
    lambda d: tq.int_boot_conf(
        tq.fit_resamples(tq.block_bootstraps(d, 25, block_length=4, seed=1), LINE)
    ),
)
add("full", lambda d: tq.int_conformal_full(d, LINE, seed=1))
add(
    "full-sklearn",
    lambda d: tq.int_conformal_full(d, tq.workflow(INPUTS, LinearRegression()), seed=1),
)
add("full-statsmodels", lambda d: tq.int_conformal_full(d, _statsmodels(), seed=1))

LOGISTIC = tq.workflow("event ~ x1 + g", tq.logistic_reg())
CALIBRATED = tq.add_calibration(LOGISTIC, "beta")
add("steps-threshold", partial(tq.add_threshold(CALIBRATED, costs={"fn": 3, "fp": 1}).fit, seed=1))
add("steps-sets", partial(tq.add_sets(CALIBRATED, level=0.8).fit, seed=1))
add(
    "steps-range",
    partial(tq.add_range(tq.add_intervals(LINE, level=0.8), lower_limit=0).fit, seed=1),
)

add("prior", partial(tq.cal_estimate_prior, truth="y", prevalence=0.2), TWO)
add("risk", partial(tq.risk_control, truth="y", metric=tq.sens, at_least=0.5), TWO)
add("cv-by", lambda d: tq.int_conformal_cv(_folds(d), score="signed", by="g"))
add("conditional", partial(tq.int_conformal_split, truth="y", conditional="~ site + w"), NUMBERS)
add(
    "cv-quantile",
    lambda d: tq.int_conformal_cv(
        _folds(d), score="quantile", model=QuantileRegressor(alpha=0), level=0.8
    ),
)
add("cv-sets", lambda d: tq.set_conformal_cv(_folds(d, LOGISTIC)))
add("distributions", partial(tq.dist_conformal, truth="y"), NUMBERS)
add("distributions-cv", lambda d: tq.dist_conformal(_folds(d), score="normalized", seed=1))


def results_of(name, thing, new):
    """What an example adds to new rows."""
    new = new[["x1"]] if name == "fit-prefit" else new  # its model names no column
    level = {"level": 0.8} if isinstance(thing, tq.Intervals | tq.PredictionSets) else {}
    found = thing.augment(new, **level)
    return found[[one for one in found.columns if one.startswith(".")]]


def stored_rows(kind):
    return FOLDER / f"new-{kind.split()[0]}.csv"


def fields_of(record):
    """Its fields, each with whether a file may lack it."""
    parameters = inspect.signature(record_builder(record)).parameters
    return {name: one.default is not one.empty for name, one in parameters.items()}


def _store():
    FOLDER.mkdir(exist_ok=True)
    pinned = json.loads(FIELDS.read_text()) if FIELDS.exists() else {}
    for record in RECORDS:
        if record in pinned:  # older files lack whatever is new
            pinned[record] |= {one: True for one in fields_of(record) if one not in pinned[record]}
        else:
            pinned[record] = dict.fromkeys(fields_of(record), False)
    lines = (f' "{name}": {json.dumps(fields)}' for name, fields in sorted(pinned.items()))
    FIELDS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    if not STORED_VALUES.exists():
        tq.save(Holding(VALUES), STORED_VALUES)
    for name, (kind, make) in EXAMPLES.items():
        if not stored_rows(kind).exists():
            rows_of(kind, 4, seed=1).to_csv(stored_rows(kind), index=False)
        if not (FOLDER / f"{name}.tq").exists():
            made = make(rows_of(kind))
            tq.save(made, FOLDER / f"{name}.tq")
            found = results_of(name, made, read_rows(stored_rows(kind)))
            plain(found).to_csv(FOLDER / f"{name}.csv", index=False)


if __name__ == "__main__":
    if sys.argv[1:] == ["--rewrite"]:
        shutil.rmtree(FOLDER, ignore_errors=True)
    _store()
