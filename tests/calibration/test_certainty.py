"""Probabilities at and next to 0 and 1, going in and coming out."""

import numpy as np
import pandas as pd
import pytest
from calibration_support import FORMS, estimator, pred_columns, pred_matrix, predictions, validator
from numpy.testing import assert_allclose, assert_array_equal
from support import as_pandas, values

import tidyuq as tq

OF_CLASSES = {name: one for name, one in FORMS.items() if one[0] != "none" and one[1] != "numbers"}
TINY, RATES = np.array([1e-60, 1e-45, 1e-30, 1e-17]), np.array([0.1, 0.3, 0.6, 0.85])


def tiny_rows():
    p, y = np.repeat(TINY, 100), (np.arange(100) < 100 * RATES[:, None]).ravel() * 1
    return pd.DataFrame({"y": y, ".pred_0": 1 - p, ".pred_1": p})


@pytest.mark.filterwarnings("ignore:The scores separate")
@pytest.mark.parametrize(("family", "task", "options"), OF_CLASSES.values(), ids=OF_CLASSES)
def test_no_map_gives_certainty(family, task, options, frame):
    data, columns = predictions(task), pred_columns(task)
    data["y"] = data[columns].idxmax(axis=1).str.removeprefix(".pred_")
    sure = frame(pd.DataFrame(np.eye(len(columns)), columns=columns))
    found = pred_matrix(estimator(family)(frame(data), "y", **options).predict(sure), task)
    assert ((found > 0) & (found < 1)).all()
    assert_allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize("task", ["two classes", "several classes"])
def test_huge_margins_give_no_certainty(task, frame):
    data, columns = predictions(task), pred_columns(task)
    scores = [name.replace("pred", "score") for name in columns]
    data[scores] = np.log(data[columns]) / 1000
    calibrator = tq.cal_estimate_multinomial(frame(data), "y", scale="score")
    huge = pd.DataFrame(1e308 * np.eye(len(scores)), columns=scores)
    found = pred_matrix(calibrator.predict(frame(huge)), task)
    assert ((found > 0) & (found < 1)).all()


@pytest.mark.parametrize("event", [0, 1])
@pytest.mark.parametrize(
    "family", ["logistic", "multinomial", "beta", "isotonic", "isotonic_boot", "venn_abers"]
)
def test_tiny_probabilities_stay_apart_in_either_class(family, event, frame, tmp_path):
    data, options = frame(tiny_rows()), {"seed": 1} if family == "isotonic_boot" else {}
    calibrator = estimator(family)(data, "y", event=event, **options)
    found = values(calibrator.predict(data), ".pred_1")
    assert_allclose(found[::100], RATES, atol=0.05)
    tq.save(calibrator, tmp_path / "saved.json")
    assert_array_equal(values(tq.load(tmp_path / "saved.json").predict(data), ".pred_1"), found)
    folds = tq.vfold_cv(data, 4, seed=1)
    brier = values(tq.collect_metrics(validator(family)(folds, "y", event=event)), "mean")[1]
    assert brier == pytest.approx(np.mean(RATES * (1 - RATES)), abs=0.015)


@pytest.mark.parametrize("family", ["temperature", "multinomial", "beta", "isotonic"])
def test_a_huge_power_of_several_probabilities_is_undone(family, frame):
    shares = np.array([(0.7, 0.2, 0.1), (0.5, 0.3, 0.2), (0.9, 0.06, 0.04)])
    shares = np.vstack([np.roll(shares, turn, axis=1) for turn in range(3)])
    sharp = shares**80 / (shares**80).sum(axis=1, keepdims=True)
    data = pd.DataFrame(np.repeat(sharp, 3, axis=0)).add_prefix(".pred_")
    data = frame(data.assign(y=[0, 1, 2] * 9, n=(100 * shares).round().ravel()))
    calibrator = estimator(family)(data, "y", weights=tq.frequency_weights("n"))
    assert_allclose(as_pandas(calibrator.predict(data))[::3], shares, atol=0.05)
