"""Miscalibrated predictions of each kind, and the calibration methods as users meet them."""

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.isotonic import IsotonicRegression
from support import as_pandas

import tidyuq as tq
from tidyuq.calibration.compare import METHODS

CLASSES = {"two classes": ["yes", "no"], "several classes": ["low risk", "2+", "high"]}
SERVES = {kind.family: kind.serves for kind in METHODS.values()}
_OPTIONS = {
    "logistic": [{}, {"smooth": True}, {"scale": "probability"}],
    "linear": [{}, {"smooth": True}],
    "isotonic_boot": [{"seed": 1, "times": 4}],
}
FORMS = {
    "-".join([family, task.split()[0], *(options if "seed" not in options else [])]): (
        family,
        task,
        options,
    )
    for family, tasks in SERVES.items()
    for task in tasks
    for options in _OPTIONS.get(family, [{}])
}
"""Every method, with each kind of prediction that it serves."""


def estimator(family):
    return getattr(tq, f"cal_estimate_{family}")


def validator(family):
    return getattr(tq, f"cal_validate_{family}")


def predictions(task, n=240, seed=0):
    """Overconfident predictions of `y`, with a `site` that shifts them and weights `w`."""
    random = np.random.default_rng(seed)
    site = np.resize(["north", "south"], n)
    rest = {"site": site, "w": random.integers(0, 4, n)}
    shift = 0.8 * (site == "north")
    if task == "numbers":
        x = random.normal(size=n)
        y = x + np.sin(2 * x) + random.normal(0, 0.5, n)
        return pd.DataFrame({"y": y, ".pred": 2.5 * x + shift, **rest})
    names = CLASSES[task]
    logits = random.normal(0, 1.0, (n, len(names)))
    y = np.take(names, (logits + random.gumbel(size=logits.shape)).argmax(axis=1))
    logits[:, 0] += shift
    columns = dict(zip(pred_columns(task), softmax(3 * logits, axis=1).T, strict=True))
    return pd.DataFrame({"y": y, **columns, **rest})


def isotonic_peer(p, y, new):
    """scikit-learn's map, with its steps at 0 and 1 moved as `cal_estimate_isotonic` documents."""
    peer = IsotonicRegression().fit(p, y)
    fitted, steps = peer.predict(p), peer.y_thresholds_
    low = 1 / ((fitted == 0).sum() + 2 / steps[steps > 0].min())
    high = 1 - 1 / ((fitted == 1).sum() + 2 / (1 - steps[steps < 1].max()))
    return np.interp(
        new, peer.X_thresholds_, np.select([steps == 0, steps == 1], [low, high], steps)
    )


def pred_columns(task):
    return [".pred"] if task == "numbers" else [f".pred_{name}" for name in CLASSES[task]]


def pred_matrix(data, task):
    return as_pandas(data)[pred_columns(task)].to_numpy(float, na_value=np.nan, copy=True)
