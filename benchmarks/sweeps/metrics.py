"""Metrics, beside scikit-learn's."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Case
from scipy.special import expit, logit, softmax
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

import tidyuq as tq

PROBABILITIES = [".pred_0", ".pred_1", ".pred_2", ".pred_3"]


def predictions(n: int, kind: str = "two classes") -> dict[str, np.ndarray]:
    """Overconfident predictions of `y`, with 20 groups `g` and weights `w`."""
    random = np.random.default_rng(n)
    rest = {"g": random.integers(0, 20, n), "w": random.integers(1, 4, n).astype(float)}
    eta = random.normal(-0.3, 1.3, n)
    if kind == "numbers":
        return {"y": eta + random.normal(size=n), ".pred": 1.5 * eta, **rest}
    if kind == "four classes":
        logits = random.normal(size=(4, n))
        y = (logits + random.gumbel(size=(4, n))).argmax(axis=0)
        columns = dict(zip(PROBABILITIES, softmax(2 * logits, axis=0), strict=True))
        return {"y": y, **columns, ".pred_class": logits.argmax(axis=0), **rest}
    y, p = (random.random(n) < expit(eta)) * 1, expit(1.8 * eta + 0.4)
    if kind == "text classes":
        names = np.array(["no", "yes"])
        return {"y": names[y], ".pred_yes": p, ".pred_class": names[(p >= 0.5) * 1], **rest}
    wide = {f"x{at}": p for at in range(1500 * (kind == "1,500 columns"))}
    return {"y": y, ".pred_1": p, ".pred_class": (p >= 0.5) * 1, **rest, **wide}


def on_predictions(
    ours, plain, kind="two classes", sizes=(500, 500_000), *, name=None, detail=None, **options
) -> Case:
    """`ours(frame, "y", **options)` beside `plain(frame)`."""

    def prepare(n, build):
        data = build(predictions(n, kind))
        return partial(ours, data, "y", **options), partial(plain, data)

    # The sweep picks cases by the file that they come from.
    prepare.__module__ = plain.__module__
    words = [kind, *([detail] if detail else options)]
    return Case(name or ours.__name__, ", ".join(words), prepare, sizes)


def of(function, column, **options):
    return lambda data: function(data["y"], data[column], **options)


def area_under_precision_recall(y, p):
    precision, recall, _ = sk.precision_recall_curve(y, p)
    return sk.auc(recall, precision)


def expected_error(y, p):
    return (y - p).groupby(pd.cut(p, np.linspace(0, 1, 11)), observed=True).sum().abs().sum() / len(
        y
    )


def slope(y, p):
    return LogisticRegression(C=np.inf).fit(logit(p).to_frame(), y).coef_


def intercept(y, p):
    from statsmodels.api import GLM, families

    return GLM(y, np.ones(len(y)), families.Binomial(), offset=logit(p)).fit().params


def three_metrics(data):
    functions = (sk.roc_auc_score, sk.brier_score_loss, sk.log_loss)
    return [function(data["y"], data[".pred_1"]) for function in functions]


CASES = [
    on_predictions(tq.rmse, of(sk.root_mean_squared_error, ".pred"), "numbers"),
    on_predictions(tq.mae, of(sk.mean_absolute_error, ".pred"), "numbers"),
    on_predictions(tq.rsq, lambda data: data["y"].corr(data[".pred"]) ** 2, "numbers"),
    on_predictions(tq.rsq_trad, of(sk.r2_score, ".pred"), "numbers"),
    on_predictions(
        tq.rmse,
        lambda data: data.groupby("g").apply(
            lambda part: sk.root_mean_squared_error(
                part["y"], part[".pred"], sample_weight=part["w"]
            )
        ),
        "numbers",
        by="g",
        weights="w",
    ),
    on_predictions(tq.brier_class, of(sk.brier_score_loss, ".pred_1")),
    on_predictions(tq.brier_class, of(sk.brier_score_loss, ".pred_1"), "1,500 columns", (500,)),
    on_predictions(tq.mn_log_loss, of(sk.log_loss, PROBABILITIES), "four classes"),
    on_predictions(tq.roc_auc, of(sk.roc_auc_score, ".pred_1")),
    on_predictions(
        tq.roc_auc,
        of(sk.roc_auc_score, PROBABILITIES, multi_class="ovo"),
        "four classes",
        (500, 100_000),
    ),
    on_predictions(tq.pr_auc, of(area_under_precision_recall, ".pred_1")),
    on_predictions(tq.ece, of(expected_error, ".pred_1")),
    on_predictions(tq.cal_slope, of(slope, ".pred_1")),
    on_predictions(tq.cal_intercept, of(intercept, ".pred_1"), sizes=(500, 100_000)),
    on_predictions(tq.accuracy, of(sk.accuracy_score, ".pred_class")),
    on_predictions(
        tq.accuracy, of(sk.accuracy_score, ".pred_class"), "text classes", (500, 100_000)
    ),
    on_predictions(tq.sens, of(sk.recall_score, ".pred_class")),
    on_predictions(tq.spec, of(sk.recall_score, ".pred_class", pos_label=0)),
    on_predictions(tq.precision, of(sk.precision_score, ".pred_class")),
    on_predictions(tq.f_meas, of(sk.f1_score, ".pred_class", average="macro"), "four classes"),
    on_predictions(tq.j_index, of(sk.balanced_accuracy_score, ".pred_class", adjusted=True)),
    on_predictions(tq.mcc, of(sk.matthews_corrcoef, ".pred_class")),
    on_predictions(tq.kap, of(sk.cohen_kappa_score, ".pred_class")),
    on_predictions(
        tq.metric_set(tq.roc_auc, tq.brier_class, tq.mn_log_loss), three_metrics, name="metric_set"
    ),
    on_predictions(
        tq.new_metric(sk.median_absolute_error),
        of(sk.median_absolute_error, ".pred"),
        "numbers",
        name="new_metric",
    ),
]
