"""One example of everything that can be saved.

Run this file to add the fixtures of new examples to `storage/saved/`. It changes none that exist:
those stand for users' files, which every later version must read.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from calibration_support import FORMS, estimator, pred_columns, predictions
from scipy.special import expit

import tidyuq as tq

SAVED = Path(__file__).parent / "storage" / "saved"


def rows(task, n=120, seed=0):
    """Predictions with every column that some example reads."""
    data = predictions(task, n, seed)
    if task == "numbers":
        centre, spread = data[".pred"], 1 + data["w"]
        return data.assign(spread=spread, low=centre - spread, high=centre + spread)
    logs = {name.replace("pred", "score"): np.log(data[name]) for name in pred_columns(task)}
    return data.assign(**logs, **{".pred_class": data["y"]}, flat=0.5)


def _calibrator(family, options, data):
    return estimator(family)(data, "y", **options)


def _with_a_given_event(data):
    """The event is the first declared, so only the file can say that it was given."""
    grade = pd.Categorical(np.where(np.asarray(data["y"]) == "yes", "lo", "hi"), ["lo", "hi"])
    given = pd.DataFrame({"grade": grade, "flat": np.asarray(data["flat"])})
    return tq.cal_estimate_beta(given, "grade", "flat", event="lo")


def _of_tiny_probabilities(data):
    logits = 60 * np.log(np.asarray(data[".pred_yes"]) / np.asarray(data[".pred_no"]))
    tiny = {".pred_yes": expit(logits), ".pred_no": expit(-logits)}
    return tq.cal_estimate_logistic(pd.DataFrame({"y": np.asarray(data["y"]), **tiny}), "y")


def _split(**options):
    return "numbers", partial(tq.int_conformal_split, truth="y", **options)


def _sets(task, **options):
    return task, partial(tq.set_conformal, truth="y", **options)


_CALIBRATORS = {
    **FORMS,
    "beta-two-by": ("beta", "two classes", {"by": "site"}),
    "beta-two-constant": ("beta", "two classes", {"estimate": "flat"}),
    "logistic-two-score": ("logistic", "two classes", {"scale": "score", "estimate": ".score_no"}),
    "logistic-two-score-smooth": ("logistic", "two classes", {"scale": "score", "smooth": True}),
    "multinomial-several-score": ("multinomial", "several classes", {"scale": "score"}),
}
EXAMPLES = {
    **{
        name: (task, partial(_calibrator, family, options))
        for name, (family, task, options) in _CALIBRATORS.items()
    },
    "beta-two-event-given": ("two classes", _with_a_given_event),
    "logistic-two-softened": ("two classes", _of_tiny_probabilities),
    "split": _split(),
    "split-weighted": _split(weights=tq.sampling_weights("w")),
    "split-signed-by": _split(score="signed", by="site"),
    "split-pooled": _split(by=["site", "w"], small_groups="pool"),
    "split-normalized-shifted": _split(score="normalized", spread="spread", likelihood_ratio="w"),
    "quantile": (
        "numbers",
        partial(tq.int_conformal_quantile, truth="y", lower="low", upper="high", level=0.8),
    ),
    "sets-lac": _sets("two classes", by_class=True),
    "sets-weighted": _sets("two classes", weights=tq.sampling_weights("w")),
    "sets-aps": _sets("several classes", score="aps"),
    "sets-raps": _sets("several classes", score="raps", penalty=0.05, randomize=True, seed=1),
}
"""By name: the kind of prediction, and a function that makes the object from `rows` of it."""


def plain(result):
    """A pandas result as CSV can hold it."""
    sets = {name: result[name].map("|".join) for name in result if name == ".pred_set"}
    classes = {name: result[name].astype(str) for name in result.select_dtypes("category")}
    return result.assign(**sets, **classes)


def read_rows(path):
    return pl.read_csv(path, infer_schema_length=None).to_pandas()


if __name__ == "__main__":
    for name, (task, make) in EXAMPLES.items():
        new_rows = SAVED / f"new-{task.split()[0]}.csv"
        if not new_rows.exists():
            rows(task, 12, seed=1).to_csv(new_rows, index=False)
        if not (SAVED / f"{name}.json").exists():
            made = make(rows(task))
            tq.save(made, SAVED / f"{name}.json")
            plain(made.predict(read_rows(new_rows))).to_csv(SAVED / f"{name}.csv", index=False)
