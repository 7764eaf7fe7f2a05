"""The files of format 1 in `storage/saved/`, which stand for users' files and never change."""

import json
from pathlib import Path

import numpy as np
import polars as pl
from calibration_support import pred_columns, predictions

SAVED = Path(__file__).parent / "storage" / "saved"
FILES = {path.stem: json.loads(path.read_text()) for path in sorted(SAVED.glob("*.json"))}


def task_of(name):
    """The kind of prediction that a file takes."""
    classes = FILES[name].get("input", {}).get("classes", [])
    return {0: "numbers", 2: "two classes"}.get(len(classes), "several classes")


def rows(task, n=120, seed=0):
    """Predictions with every column that some file reads."""
    data = predictions(task, n, seed)
    if task == "numbers":
        centre, spread = data[".pred"], 1 + data["w"]
        return data.assign(spread=spread, low=centre - spread, high=centre + spread)
    logs = {name.replace("pred", "score"): np.log(data[name]) for name in pred_columns(task)}
    return data.assign(**logs, **{".pred_class": data["y"]}, flat=0.5)


def plain(result):
    """A pandas result as CSV can hold it."""
    sets = {name: result[name].map("|".join) for name in result if name == ".pred_set"}
    classes = {name: result[name].astype(str) for name in result.select_dtypes("category")}
    return result.assign(**sets, **classes)


def read_rows(path):
    return pl.read_csv(path, infer_schema_length=None).to_pandas()


def new_rows(name):
    """The rows whose predictions are stored beside a file."""
    return read_rows(SAVED / f"new-{task_of(name).split()[0]}.csv")
