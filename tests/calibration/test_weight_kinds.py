"""What each kind of weight, and a repeated `.row`, means to calibrators and their tables."""

import numpy as np
import pandas as pd
import pytest
from calibration_support import FORMS, estimator, pred_matrix, predictions
from numpy.testing import assert_allclose
from support import as_pandas, values

import tidyuq as tq

LEARNING = {name: form for name, form in FORMS.items() if form[0] != "none"}
TABLES = [tq.cal_table_breaks, tq.cal_table_windowed, tq.cal_table_logistic]


def twice(data):
    return pd.concat([data.assign(**{".row": np.arange(len(data))})] * 2)


@pytest.mark.parametrize(("family", "task", "options"), LEARNING.values(), ids=LEARNING)
def test_calibrators_follow_the_kind_of_weight(family, task, options, frame):
    data = predictions(task)

    def result(rows, weights=None):
        calibrator = estimator(family)(frame(rows), "y", weights=weights, **options)
        return pred_matrix(calibrator.predict(data), task)

    sampled = result(data, tq.sampling_weights("w"))
    scaled = result(data.assign(w=1024 * data["w"]), tq.sampling_weights("w"))
    assert_allclose(scaled, sampled, atol=1e-6)
    assert_allclose(result(data, tq.importance_weights("w")), result(data))
    assert_allclose(result(twice(data)), result(data), atol=1e-6)
    counted = result(data, tq.frequency_weights("w"))
    if np.allclose(sampled, counted, atol=1e-6, rtol=0) and "smooth" not in options:
        assert_allclose(result(data, "w"), sampled, atol=1e-6)
    else:
        with pytest.raises(tq.TidyuqError, match="holds whole numbers"):
            result(data, "w")


def test_platts_targets_count_the_effective_rows(frame):
    data = frame({"y": [0, 0, 1, 1], ".pred_1": [0.2, 0.2, 0.7, 0.7], "w": [100, 300] * 2})
    with pytest.warns(tq.TidyuqWarning, match="smoothed targets"):
        calibrator = tq.cal_estimate_logistic(data, "y", weights=tq.sampling_weights("w"))
    assert values(calibrator.predict(data), ".pred_1")[0] == pytest.approx(1 / (16 / 10 + 2))
    with pytest.raises(tq.TidyuqError, match="holds whole numbers"):
        tq.cal_estimate_logistic(data, "y", weights="w")


@pytest.mark.parametrize("weights", ["w", tq.frequency_weights("w")])
def test_validation_refuses_counts(weights, frame):
    folds = tq.vfold_cv(frame(predictions("two classes")), 3, seed=1)
    with pytest.raises(tq.TidyuqError, match="uncount"):
        tq.cal_validate(folds, "y", weights=weights)


@pytest.mark.parametrize("table", TABLES)
def test_tables_follow_the_kind_of_weight(table, frame):
    data = predictions("two classes")
    plain = as_pandas(table(frame(data), "y"))
    for same in (
        table(frame(data.assign(w=500)), "y", weights=tq.sampling_weights("w")),
        table(frame(data), "y", weights=tq.importance_weights("w")),
        table(frame(twice(data)), "y"),
    ):
        pd.testing.assert_frame_equal(as_pandas(same), plain, atol=1e-6)
    with pytest.raises(tq.TidyuqError, match="holds whole numbers"):
        table(frame(data), "y", weights="w")


def test_each_bin_has_its_own_effective_size(frame):
    data = frame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.1, 0.9, 0.9], "w": [30, 10, 2, 2]})
    table = tq.cal_table_breaks(data, "y", weights=tq.sampling_weights("w"))
    assert_allclose(values(table, "total"), [40**2 / (30**2 + 10**2), 2])
    assert_allclose(values(table, "event_rate"), [0.25, 0.5])
