"""Objects that users of 0.4.0 pickled, and what can be seen of each.

To write the archives in `storage/pickled/`, run this file with commit c0196f4 on the path:

    PYTHONPATH=<checkout> python3.11 tests/pickle_support.py [group ...]

Beside each pickle it records what 0.4.0 gave. `GROUPS` says which Python writes which group.
"""

import io
import json
import pickle
import sys
import tarfile
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
from support import as_pandas, make_frame

import tidyuq as tq

PICKLED = Path(__file__).parent / "storage" / "pickled"
IN_A_SCRIPT = "def largest(split): return float(tq.analysis(split)['y'].max())"


def rows(n, seed, backend):
    random = np.random.RandomState(seed)  # whose stream NumPy has frozen
    x, z, noise = random.normal(size=(3, n)).round(2)
    g, at = np.resize(["a", "b", "c"], n), np.arange(n)
    y = (8 + x + (g == "b") + noise).round(2)
    p = 1 / (1 + np.exp(-x))
    three = np.exp([x, z, 0 * x]) / np.exp([x, z, 0 * x]).sum(axis=0)
    columns = {
        "x": x,
        "z": z,
        "g": g,
        "gappy": np.where(at % 7 == 3, np.nan, z),
        "flag": z > 0,
        "rare": np.where(at == 4, "r", np.where(at % 2, "s", "t")),
        "y": y,
        "count": random.poisson(np.exp(x / 2)),
        "event": pd.Categorical(np.where(x + 2 * noise > 0, "hi", "lo"), ["lo", "hi"]),
        "kind": np.array(["u", "v", "w"])[(np.log(three) + random.gumbel(size=(3, n))).argmax(0)],
        "n": 1 + at % 3,
        "w": 0.5 + at % 4 / 3,
        "site": np.sqrt(at * 2).astype(int),
        "many": np.char.add("s", (at % 13).astype(str)),
        "whole": at % 12,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta((at * 7 % n) // 2, "D"),
        ".pred": 8 + x,
        "low": 7 + x,
        "high": 9 + x,
        "p": p,
        **{f"p_{name}": one for name, one in zip("uvw", three, strict=True)},
    }
    return make_frame(columns, backend)


def only(data, *names, **renamed):
    """Some columns, so that a split table's pickle is small."""
    columns = as_pandas(data)[[*names, *renamed]].rename(columns=renamed)
    return make_frame(columns, "pandas" if isinstance(data, pd.DataFrame) else "polars")


def of_three(data):
    return only(data, "kind", "g", p_u=".pred_u", p_v=".pred_v", p_w=".pred_w")


def of_two(data):
    return only(data, "event", "g", "w", p=".pred_hi", x=".score")


def uneven_sites():
    return pd.DataFrame({"site": np.repeat(np.arange(6), [12, 9, 2, 1, 1, 1])})


def line(formula="y ~ x + g"):
    return tq.workflow(formula, tq.linear_reg())


def neighbours(formula="y ~ x"):
    from sklearn.neighbors import KNeighborsRegressor

    return tq.workflow(formula, KNeighborsRegressor(5, algorithm="brute"))


def logistic(**options):
    return tq.workflow("event ~ x", tq.logistic_reg(), **options)


def mean_of_y(split):
    return float(np.mean(tq.analysis(split)["y"].to_numpy()))


def worst_error(truth, estimate):
    return float(np.abs(truth - estimate).max())


class SumOfColumns:
    """A model that says nothing of its inputs."""

    def predict(self, x):
        return sum(x[name].to_numpy() for name in ("x", "z") if name in x.columns)


class FailsWithoutRare:
    """A regressor that cannot be fitted on an analysis set that lacks the fifth row."""

    def get_params(self, deep=True):
        return {}

    def fit(self, x, y):
        if not (np.asarray(x) == 4).any():
            raise ValueError("the row is missing")
        self.mean_ = np.mean(y)
        return self

    def predict(self, x):
        return np.full(len(x), self.mean_)


def fits(data, held_out):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import (
        BayesianRidge,
        LinearRegression,
        LogisticRegression,
        Ridge,
        RidgeClassifier,
        SGDRegressor,
    )
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    frame = as_pandas(data)
    columns = make_column_transformer((OneHotEncoder(), ["g"]), (SimpleImputer(), ["gappy"]))
    pipeline = tq.workflow(tq.variables("y", ["g", "gappy"]), make_pipeline(columns, Ridge()))
    search = tq.workflow("y ~ x", GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=2))
    members = tq.ensemble(SGDRegressor(max_iter=50), members=3, bootstrap=True, seed=1)
    searched = tq.fit_resamples(tq.bootstraps(only(data, "x", "y"), 1, seed=1), search)
    return {
        "workflow": line("log(y) ~ poly(x, 2) + g"),
        "workflow of a pipeline": pipeline,
        "workflow of an ensemble": tq.workflow("y ~ x", members),
        "linear": line("log(y) ~ ns(x, df=3) + g * scale(z) + I(x > 0) + gappy").fit(data),
        "boolean interaction": line("y ~ flag / x").fit(data),
        "dates": line("y ~ day").fit(data),
        "counted": line().fit(data, weights="n"),
        "logistic": logistic(event="hi").fit(data),
        "poisson": tq.workflow("count ~ x", tq.poisson_reg()).fit(data),
        "least squares": tq.workflow("y ~ x + g", LinearRegression()).fit(data),
        "bayesian": tq.int_analytic(
            tq.workflow("y ~ x", BayesianRidge()).fit(data), type="conf_int"
        ),
        "three classes": tq.workflow("kind ~ x + z", LogisticRegression()).fit(data),
        "scores": tq.workflow(tq.variables("event", "x"), RidgeClassifier()).fit(data),
        "pipeline": pipeline.fit(data),
        "search": searched[".fit"][0],
        "ensemble": tq.workflow("y ~ x", members).fit(data),
        "prefit by name": tq.prefit(Ridge().fit(frame[["z", "x"]], frame["y"]), "y"),
        "prefit by position": tq.prefit(
            LogisticRegression().fit(frame[["x"]].to_numpy(), frame["kind"]), "kind", ["x"]
        ),
        "prefit of one column": tq.prefit(Ridge().fit(frame[["x"]].to_numpy(), frame["y"]), "y"),
        "prefit of any columns": tq.prefit(SumOfColumns(), "y"),
        "containers": {"chain": (logistic().fit(data), [line().fit(data)], 0.3)},
    }


def statsmodels_fits(data, held_out):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    frame = as_pandas(data)[["x", "g", "y", "w"]]
    poisson = partial(sm.GLM, family=sm.families.Poisson())
    return {
        "workflow": tq.workflow("count ~ x", poisson),
        "glm": tq.workflow("count ~ x", poisson).fit(data),
        "logit": tq.workflow("event ~ x", sm.Logit).fit(data),
        "multinomial": tq.workflow("kind ~ x", sm.MNLogit).fit(data),
        "counted": tq.int_analytic(tq.workflow("y ~ x", sm.WLS).fit(data, weights="n")),
        "formula": tq.prefit(smf.ols("y ~ center(x) + g + np.log(w)", frame).fit(), "y"),
    }


def intervals(data, held_out):
    from sklearn.linear_model import QuantileRegressor

    fit, logged = line().fit(data), line("log(y) ~ x").fit(data)
    counts = tq.workflow("count ~ x", tq.poisson_reg())
    small = only(data, "x", "y", "g", "rare", "event", "count", "site", "day", "gappy", "w")
    boots, folds = tq.bootstraps(small, 20, seed=1), tq.vfold_cv(small, 3, repeats=2, seed=1)
    blocks = tq.block_bootstraps(small, 20, index="day", block_length=4, seed=1)
    split = partial(tq.int_conformal_split, held_out)
    quantile = partial(tq.int_conformal_quantile, held_out)

    def cross(table, workflow, weights=None, **options):
        return tq.int_conformal_cv(tq.fit_resamples(table, workflow, weights=weights), **options)

    return {
        "analytic": tq.int_analytic(logged),
        "analytic probability": tq.int_analytic(logistic().fit(data), type="conf_int"),
        "split": split(logged),
        "split of counts": split(counts.fit(data)),
        "split by group": split(fit, score="signed", by="g", small_groups="pool"),
        "split with own spread": split(fit, score="normalized"),
        "split with a spread model": split(fit, score="normalized", spread=logged),
        "split of columns": split(truth="y", score="normalized", spread="w", likelihood_ratio="n"),
        "quantile": quantile(
            fit, train_data=data, model=QuantileRegressor(alpha=0), level=[0.5, 0.8]
        ),
        "quantile of columns": quantile(truth="y", lower="low", upper="high", level=0.8),
        "cv": cross(folds, line("log(y) ~ x * rare + gappy")),
        "cv with weights": cross(folds, line(), "w"),
        "cv of any model": cross(folds, neighbours(), method="minmax", center="median"),
        "cv of groups": cross(tq.group_vfold_cv(small, "site", 3, seed=1), line()),
        "jackknife": cross(tq.loo_cv(small), line()),
        "after bootstrap": cross(boots, line()),
        "full": tq.int_conformal_full(small, line("y ~ x + gappy")),
        "full by search": tq.int_conformal_full(small, neighbours(), seed=1),
        "mean": tq.int_boot_conf(tq.fit_resamples(boots, line("y ~ x + rare"))),
        "band": tq.int_boot_conf(tq.fit_resamples(boots, logistic()), simultaneous=True),
        "mean of blocks": tq.int_boot_conf(tq.fit_resamples(blocks, line())),
        "mean of a model": tq.int_boot_conf(
            tq.fit_resamples(tq.parametric_bootstraps(small, line(), 20, seed=1), line())
        ),
        "outcome": tq.int_boot_pred(tq.fit_resamples(boots, counts)),
    }


def calibrators(data, held_out):
    two, three = of_two(data), of_three(data)
    return {
        "none": tq.cal_estimate_none(two, "event"),
        "logistic": tq.cal_estimate_logistic(two, "event", smooth=False, event="hi"),
        "smooth": tq.cal_estimate_logistic(two, "event", smooth=True),
        "of scores": tq.cal_estimate_logistic(
            two, "event", scale="score", event="hi", smooth=False
        ),
        "beta": tq.cal_estimate_beta(two, "event", by="g"),
        "isotonic": tq.cal_estimate_isotonic(two, "event", weights="w"),
        "isotonic boot": tq.cal_estimate_isotonic_boot(three, "kind", times=3, seed=1),
        "venn abers": tq.cal_estimate_venn_abers(two, "event"),
        "multinomial": tq.cal_estimate_multinomial(three, "kind"),
        "temperature": tq.cal_estimate_temperature(three, "kind"),
        "line": tq.cal_estimate_linear(data, "y", smooth=False),
        "spline": tq.cal_estimate_linear(data, "y", smooth=True),
        "sets": tq.set_conformal(two, "event", by_class=True),
        "random sets": tq.set_conformal(three, "kind", score="raps", randomize=True, seed=1),
    }


def splits(data, held_out):
    small = only(data, "x", "y", "g", "event", "count", "site", "many", "whole", "day")
    repeated = only(data, "y", site=".row")
    three_way = tq.initial_validation_split(small, strata="many", seed=1)
    folds = partial(tq.vfold_cv, v=2)
    windows = partial(tq.sliding_window, index="day", lookback=3, step=5)
    simulated = partial(tq.parametric_bootstraps, small, times=2, seed=1)
    return {
        "bootstraps": tq.bootstraps(small, 3, seed=1),
        "small strata": tq.bootstraps(small, 3, strata="g", seed=1),
        "whole strata": tq.vfold_cv(small, 3, strata="whole", seed=1),
        "group bootstraps": tq.group_bootstraps(small, "whole", 3, strata="g", seed=1),
        "repeated rows": tq.vfold_cv(repeated, 3, seed=1),
        "repeated rows drawn": tq.bootstraps(repeated, 3, seed=1),
        "initial": tq.initial_split(small, strata="many", seed=1),
        "three way": three_way,
        "validation set": tq.validation_set(three_way),
        "monte carlo": tq.mc_cv(small, 3, strata="many", seed=1),
        "group initial": tq.group_initial_split(small, "site", seed=1),
        "group monte carlo": tq.group_mc_cv(uneven_sites(), "site", 8, prop=0.5, seed=1),
        "group folds": tq.group_vfold_cv(small, "site", 3, strata="event", balance="rows", seed=1),
        "leave one out": tq.loo_cv(small).head(3),
        "clusters": tq.clustering_cv(small, "x", 3, cluster_function="hclust"),
        "manual": tq.manual_rset(small, [([0, 1, 1], [5]), ([4, 2], None)]),
        "permutations": tq.permutations(small, "y", 3, seed=1),
        "permutations in strata": tq.permutations(small, ["y", "event"], 3, strata="g", seed=1),
        "few permutations": tq.permutations(small[:3], "y", 8, seed=1),
        **{
            f"{method} blocks": tq.block_bootstraps(small, 3, block_length=7, method=method, seed=1)
            for method in ("circular", "moving", "stationary")
        },
        "blocks of days": tq.block_bootstraps(small, 3, index="day", block_length=3, seed=1),
        "time": tq.initial_time_split(small, "day"),
        "windows": windows(small),
        "windows of rows": tq.sliding_window(small, lookback=5, step=15),
        "weeks": tq.sliding_period(small, "day", "week", lookback=0),
        "nested": tq.nested_cv(small, partial(tq.bootstraps, times=2), folds, seed=1),
        "nested windows": tq.nested_cv(small, folds, windows, seed=1),
        **{name: simulated(line(), method=name) for name in ("parametric", "residual", "wild")},
        "simulated classes": simulated(logistic()),
        "simulated counts": simulated(tq.workflow("count ~ x", tq.poisson_reg())),
    }


def results(data, held_out):
    small = only(data, "x", "y", "g", "rare", "event", "n", "w", "many", "whole", "day")
    boots = tq.bootstraps(small, 5, strata="g", seed=1)
    folds = tq.vfold_cv(small, 2, repeats=2, seed=1)
    fitted, classified = tq.fit_resamples(folds, line()), tq.fit_resamples(folds, logistic())
    chosen = tq.metric_set(tq.mae, tq.new_metric(worst_error))
    tidied = tq.fit_resamples(boots, line(), metrics=tq.mae).mutate(coefs=tq.map(".fit", tq.tidy))
    numbered = make_frame({"at": np.arange(12), "y": np.arange(12.0) ** 2}, "pandas")
    fragile = tq.workflow("y ~ at", FailsWithoutRare())
    return {
        "linear": tq.fit_resamples(boots, line("log(y) ~ x * rare"), metrics=chosen),
        "counted": tq.fit_resamples(folds, line(), weights="n", metrics=chosen),
        "weighted": tq.fit_resamples(folds, line(), weights="w", metrics=tq.mae),
        "classes": tq.fit_resamples(
            folds, logistic(), metrics=tq.metric_set(tq.sens, tq.kap, tq.roc_auc, tq.ece)
        ),
        "any model": tq.fit_resamples(boots, neighbours("y ~ scale(x)"), metrics=tq.mae),
        "without fits": tq.fit_resamples(folds, neighbours(), save_fits=False, metrics=tq.mae),
        "failures": tq.fit_resamples(tq.vfold_cv(numbered, 3, seed=1), fragile, metrics=tq.mae),
        "permuted": tq.fit_resamples(tq.permutations(small, "y", 3, seed=1), line()),
        "filtered": fitted.filter(id="Repeat2").mutate(note="kept", size=[1, 2]),
        "selected": tidied.select("coefs"),
        "tidied": tidied.head(4),
        "mapped": boots.mutate(average=tq.map("splits", mean_of_y)),
        "calibration of fits": tq.cal_validate(classified, methods=["beta", "isotonic"]),
        "calibration of columns": tq.cal_validate_linear(
            tq.vfold_cv(only(data, "y", ".pred", "w"), 2, seed=1), "y", smooth=False, weights="w"
        ),
        "intervals": tq.int_validate(
            folds, line("log(y) ~ x"), methods=["split", "analytic"], level=[0.5, 0.8]
        ),
        "metrics": chosen,
        "by cloudpickle": (classified, chosen, tidied),
    }


def functions(data, held_out):
    """Functions that cloudpickle stores as bytecode."""
    table = tq.bootstraps(only(data, "y"), 5, seed=1)
    for power in (1, 2):  # each column must keep its own turn's value
        function = lambda split: np.mean(tq.analysis(split)["y"].to_numpy() ** power)  # noqa: B023, E731
        table = table.mutate(**{f"moment{power}": tq.map("splits", function)})
    script = {"__name__": "__main__", "tq": tq}
    exec(IN_A_SCRIPT, script)
    named = table.select().mutate(top=tq.map("splits", script["largest"]))
    return {"lambdas": table, "named": named}


def networks(data, held_out):
    from torch import nn

    def module(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, 3), nn.Dropout(0.2), nn.Linear(3, outputs))

    deep = partial(tq.deep_ensemble, members=2, module=module, epochs=2, seed=1)
    dropout = tq.mc_dropout(module=module, passes=3, epochs=2, loss="mse", seed=1)
    return {
        "deep": tq.workflow("y ~ x", deep()).fit(data),
        "classes": tq.workflow("kind ~ x", deep()).fit(data),
        "dropout": tq.int_analytic(tq.workflow("y ~ x", dropout).fit(data)),
        "workflow": tq.workflow("y ~ x", dropout),
    }


def boosters(data, held_out):
    from lightgbm import LGBMClassifier, LGBMRegressor

    tiny = {"n_estimators": 2, "num_leaves": 3, "min_child_samples": 5, "verbose": -1}
    counts = tq.workflow("count ~ x", LGBMRegressor(objective="poisson", **tiny))
    boots = tq.bootstraps(only(data, "x", "count"), 3, seed=1)
    return {
        "classes": tq.workflow("event ~ x + g", LGBMClassifier(**tiny), event="hi").fit(data),
        "counts": tq.int_boot_pred(tq.fit_resamples(boots, counts)),
    }


# The oldest Python of 0.4.0 writes most groups. Bytecode runs only on the Python that pickled it.
GROUPS = {
    "3.11": [fits, statsmodels_fits, intervals, calibrators, splits, results, functions],
    "3.14": [functions, networks, boosters],
}


def plain(frame):
    """A frame as JSON can hold it."""
    options = {"orient": "split", "double_precision": 15, "date_format": "iso", "index": False}
    return json.loads(as_pandas(frame).to_json(**options))


def seen(use):
    with warnings.catch_warnings(action="ignore"):
        found = use()
    return found if isinstance(found, dict) else plain(found)


def record_of(x, backend):
    """What each way to use an object gives. A way that it refuses is left out."""
    found = {}
    for name, use in uses_of(x, backend).items():
        with suppress(tq.TidyuqError):
            found[name] = seen(use)
    return found


def uses_of(x, backend):
    if isinstance(x, dict | tuple | list):
        parts = [uses_of(one, backend) for one in (x.values() if isinstance(x, dict) else x)]
        return {f"{at} {name}": use for at, part in enumerate(parts) for name, use in part.items()}
    new = rows(6, 2, backend)
    shapes = {"all": new, "two": of_two(new), "three": of_three(new)}
    if isinstance(x, tq.Workflow):
        return {"fit": lambda: x.fit(rows(40, 0, backend), seed=1).predict(new)}
    if isinstance(x, tq.Fit):
        types = (None, "prob", "score", "variance", "members")
        uses = {f"predict {one}": partial(x.predict, new, type=one) for one in types}
        return uses | {
            "one column": partial(x.predict, only(new, "x")),
            "tidy": partial(tq.tidy, x),
            "history": partial(tq.training_history, x),
            "analytic": lambda: tq.int_analytic(x).predict(new),
        }
    if isinstance(x, tq.Intervals):
        return {f"at {one}": partial(x.predict, new, level=one) for one in (0.5, 0.8)}
    if isinstance(x, tq.PredictionSets):
        return {name: partial(x.predict, one, level=0.7) for name, one in shapes.items()}
    if isinstance(x, tq.Calibrator):
        return {name: partial(x.predict, one) for name, one in shapes.items()}
    if isinstance(x, tq.Split):
        return {use.__name__: partial(use, x) for use in (tq.tidy, tq.training, tq.testing)}
    if isinstance(x, tq.Resamples):
        return _uses_of_table(x, new)
    return {"metrics": partial(x, new, "y")} if callable(x) else {"value": lambda: {"data": [[x]]}}


def _uses_of_table(x, new):
    collectors = (tq.collect_metrics, tq.collect_predictions, tq.collect_notes)
    uses = {use.__name__: partial(use, x) for use in (tq.tidy, *collectors)}
    uses["analysis"] = lambda: tq.analysis(x["splits"][len(x) - 1])
    uses["inner"] = lambda: tq.tidy(x["inner_resamples"][1])
    uses["fit"] = lambda: x[".fit"][len(x) - 1].predict(new) if x[".fit"][-1] else {}
    for name in set(x.columns) - {"splits", "id", "id2", ".fit", "inner_resamples"}:
        uses[f"unnest {name}"] = partial(x.unnest, name)
        if not name.startswith("."):
            uses[f"int_pctl {name}"] = partial(tq.int_pctl, x, name, level=0.5)
    return uses


class _AsArrow:
    """polars promises nothing of its pickles across versions, so its frames go as Arrow files."""

    def reducer_override(self, value):
        if isinstance(value, pl.DataFrame):
            return pl.read_ipc, (value.write_ipc(None).getvalue(),)
        return getattr(super(), "reducer_override", lambda _: NotImplemented)(value)


class _Pickler(_AsArrow, pickle.Pickler):
    pass


class _CloudPickler(_AsArrow, cloudpickle.Pickler):
    pass


def write(group, path):
    with tarfile.open(path, "w:xz") as archive:
        for backend in ("pandas", "polars"):
            with warnings.catch_warnings(action="ignore"):
                examples = group(rows(40, 0, backend), rows(30, 1, backend))
            for name, x in examples.items():
                # Using an object fills its caches, which its pickle then holds.
                file, record = io.BytesIO(), record_of(x, backend) if backend == "pandas" else None
                (_CloudPickler if "cloudpickle" in name else _Pickler)(file, protocol=4).dump(x)
                record = json.dumps(record or record_of(x, backend)).encode()
                for suffix, content in (("pkl", file.getvalue()), ("json", record)):
                    member = tarfile.TarInfo(f"{name}, {backend}.{suffix}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    import pickle_support  # so that its classes are pickled under a name that the tests have

    assert hasattr(tq.Fit, "usual_types"), "This is not tidyuq 0.4.0."
    python = "{}.{}".format(*sys.version_info)
    for one in pickle_support.GROUPS[python]:
        if one.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            pickle_support.write(one, PICKLED / f"{one.__name__}-{python}.tar.xz")
