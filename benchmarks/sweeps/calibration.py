"""Calibrators, their tables and decisions, beside scikit-learn, statsmodels and pandas."""

import os
import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Case
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logit, softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import brier_score_loss, roc_curve
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

import tidyuq as tq
from sweeps.metrics import PROBABILITIES, on_predictions, predictions

FOUR = "four classes"


# Each plain calibrator learns from one frame, and gives its predictions for another.
def platt(data, new, weights=None):
    model = LogisticRegression(C=np.inf).fit(logit(data[[".pred_1"]]), data["y"], weights)
    return model.predict_proba(logit(new[[".pred_1"]]))[:, 1]


def platt_by_group(data, new):
    own = data.groupby("g")
    parts = [(own.get_group(key), rows) for key, rows in new.groupby("g")]
    return [platt(rows, new_rows, rows["w"]) for rows, new_rows in parts]


def spline(data, new):
    model = make_pipeline(SplineTransformer(n_knots=10), LogisticRegression())
    model.fit(logit(data[[".pred_1"]]), data["y"])
    return model.predict_proba(logit(new[[".pred_1"]]))[:, 1]


def beta(data, new):
    x, new_x = (np.log([one[".pred_1"], 1 - one[".pred_1"]]).T for one in (data, new))
    return LogisticRegression(C=np.inf).fit(x, data["y"]).predict_proba(new_x)[:, 1]


def isotonic(data, new):
    model = IsotonicRegression(out_of_bounds="clip").fit(data[".pred_1"], data["y"])
    return model.predict(new[".pred_1"])


def isotonic_boot(data, new):
    samples = (data.sample(frac=1, replace=True, random_state=seed) for seed in range(25))
    return np.mean([isotonic(one, new) for one in samples], axis=0)


def venn_abers(data, new):
    rows, bounds = data[["y", ".pred_1"]], []
    for p in new[".pred_1"]:
        added = [pd.DataFrame({"y": [label], ".pred_1": [p]}) for label in (0, 1)]
        bounds.append([isotonic(pd.concat([rows, one]), one)[0] for one in added])
    lower, upper = np.transpose(bounds)
    return upper / (1 - lower + upper)


def multinomial(data, new):
    model = LogisticRegression(C=np.inf).fit(np.log(data[PROBABILITIES]), data["y"])
    return model.predict_proba(np.log(new[PROBABILITIES]))


def temperature(data, new):
    logits, own = np.log(data[PROBABILITIES].to_numpy()), (np.arange(len(data)), data["y"])
    best = minimize_scalar(
        lambda t: -log_softmax(logits * np.exp(t), axis=1)[own].mean(), bounds=(-10, 10)
    )
    return softmax(np.log(new[PROBABILITIES]) * np.exp(best.x), axis=1)


def linear(data, new):
    return LinearRegression().fit(data[[".pred"]], data["y"]).predict(new[[".pred"]])


def estimated(family, plain, kind="two classes", sizes=(500, 500_000), new_rows=None, **options):
    def ours(data, truth, **options):
        calibrator = getattr(tq, f"cal_estimate_{family}")(data, truth, **options)
        return tq.cal_apply(data[:new_rows], calibrator)

    name = f"cal_estimate_{family} cal_apply"
    return on_predictions(
        ours, lambda data: plain(data, data[:new_rows]), kind, sizes, name=name, **options
    )


def validated(family, plains, kind="two classes", sizes=(500, 50_000)):
    name = f"cal_validate_{family}".rstrip("_")

    def ours(data, truth):
        return tq.collect_metrics(getattr(tq, name)(tq.vfold_cv(data, 5, seed=1), truth))

    def loop(data):
        scores = []
        for inside, outside in KFold(5, shuffle=True, random_state=1).split(data):
            rows, new = data.iloc[inside], data.iloc[outside]
            truth = np.eye(4)[new["y"]] if kind == FOUR else new["y"]
            scores.append([np.mean(np.square(plain(rows, new) - truth)) for plain in plains])
        return np.mean(scores, axis=0)

    return on_predictions(ours, loop, kind, sizes, name=name, detail="5 folds")


def in_bins(data):
    from statsmodels.stats.proportion import proportion_confint

    bins = data.groupby(pd.cut(data[".pred_1"], np.linspace(0, 1, 11)), observed=True)
    table = bins.agg(mean=(".pred_1", "mean"), events=("y", "sum"), total=("y", "size"))
    return table, proportion_confint(table["events"], table["total"], 0.1, "wilson")


def in_windows(data):
    windows = (data[".pred_1"].between(at - 0.05, at + 0.05) for at in np.linspace(0, 1, 21))
    return [data.loc[rows, ["y", ".pred_1"]].mean() for rows in windows]


def along_a_curve(data):
    return spline(data, pd.DataFrame({".pred_1": np.linspace(0.01, 0.99, 101)}))


def decided(data, truth):
    return tq.reportable_rate(tq.make_class_pred(data, truth, threshold=0.3, buffer=0.05))


def decided_by_hand(data):
    p = data[".pred_1"]
    unsure = p.between(0.25, 0.35)
    result = data.assign(guess=(p >= 0.3).astype("Int64").mask(unsure), unsure=unsure, event="1")
    return result["guess"].notna().mean()


def saved(n, build):
    data = predictions(n)
    calibrator = tq.cal_estimate_isotonic(build(data), "y")
    model = IsotonicRegression().fit(data[".pred_1"], data["y"])

    def in_a_folder(work):
        with tempfile.TemporaryDirectory() as folder:
            return work(Path(folder) / "calibrator")

    def ours(path):
        tq.save(calibrator, path)
        return tq.load(path)

    def plain(path):
        with path.open("wb") as file:
            pickle.dump(model, file)
            file.flush()
            os.fsync(file.fileno())
        return pickle.loads(path.read_bytes())

    return partial(in_a_folder, ours), partial(in_a_folder, plain)


CASES = [
    estimated("logistic", platt),
    estimated("logistic", platt, "1,500 columns", (500,)),
    estimated("logistic", platt_by_group, by="g", weights=tq.sampling_weights("w")),
    estimated("logistic", spline, sizes=(500, 100_000), smooth=True),
    estimated("beta", beta),
    estimated("isotonic", isotonic),
    estimated("isotonic_boot", isotonic_boot, sizes=(500, 50_000), seed=1),
    estimated("venn_abers", venn_abers, sizes=(500, 20_000), new_rows=20),
    estimated("multinomial", multinomial, FOUR, (500, 200_000)),
    estimated("temperature", temperature, FOUR, (500, 200_000)),
    estimated("linear", linear, "numbers"),
    estimated("none", lambda data, new: new.copy()),
    validated("", [platt, isotonic, beta]),
    validated("logistic", [platt]),
    validated("beta", [beta]),
    validated("isotonic", [isotonic]),
    validated("isotonic_boot", [isotonic_boot], sizes=(500, 10_000)),
    validated("venn_abers", [venn_abers], sizes=(100,)),
    validated("multinomial", [multinomial], FOUR),
    validated("temperature", [temperature], FOUR),
    validated("linear", [linear], "numbers"),
    validated("none", [lambda data, new: brier_score_loss(new["y"], new[".pred_1"])]),
    on_predictions(tq.cal_table_breaks, in_bins),
    on_predictions(tq.cal_table_windowed, in_windows),
    on_predictions(tq.cal_table_logistic, along_a_curve, sizes=(500, 100_000)),
    on_predictions(tq.threshold_perf, lambda data: roc_curve(data["y"], data[".pred_1"])),
    on_predictions(decided, decided_by_hand, name="make_class_pred reportable_rate"),
    on_predictions(
        lambda data, truth: tq.bound_prediction(data, lower_limit=0),
        lambda data: data.assign(**{".pred": data[".pred"].clip(lower=0)}),
        "numbers",
        name="bound_prediction",
    ),
    Case("save load", "isotonic map, beside pickle", saved),
]
