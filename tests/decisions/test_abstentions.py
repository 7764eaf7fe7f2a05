"""Rows on which a rule abstains are counted as such, and are not missing."""

import numpy as np
import pandas as pd
import pytest
from support import as_pandas, calibrated_rows, values

import tidyuq as tq

ROWS = pd.DataFrame(calibrated_rows()).assign(g=np.resize(["a", "b"], 200))
DECIDED = tq.make_class_pred(ROWS, buffer=0.2)
SURE = ROWS[abs(ROWS[".pred_1"] - 0.5) > 0.2].pipe(tq.make_class_pred)


def test_classes_are_scored_where_decided_and_probabilities_everywhere(frame):
    decided = tq.make_class_pred(frame(ROWS), buffer=0.2)
    found = tq.metric_set(tq.accuracy, tq.sens, tq.brier_class)(decided, "y", by="g")
    expected = [
        values(metric(rows[rows["g"] == group], "y"), ".estimate")[0]
        for group in "ab"
        for metric, rows in [(tq.accuracy, SURE), (tq.sens, SURE), (tq.brier_class, ROWS)]
    ]
    assert values(found, ".estimate") == pytest.approx(expected)
    assert values(found, "n_equivocal").tolist() == [40] * 6


def test_a_missing_probability_is_still_missing(frame):
    decided = tq.make_class_pred(frame({"y": [0, 1, 1], ".pred_1": [0.1, 0.5, None]}), buffer=0.1)
    with pytest.warns(tq.TidyuqWarning, match="Left out 1 row of 3"):
        assert values(tq.accuracy(decided, "y"), "n_equivocal").tolist() == [1]


def test_counts_weigh_the_abstentions():
    found = tq.accuracy(DECIDED.assign(n=3), "y", weights=tq.frequency_weights("n"))
    assert found["n_equivocal"].item() == 240


def test_a_bootstrap_scores_the_decided_rows_of_each_resample(frame):
    boots = tq.bootstraps(tq.make_class_pred(frame(ROWS), buffer=0.2), 100, seed=1)
    found = tq.int_pctl(boots, tq.accuracy, truth="y")
    by_hand = tq.int_pctl(
        boots, lambda rows: float(as_pandas(rows).dropna().eval("y == `.pred_class`").mean())
    )
    for name in (".lower", ".estimate", ".upper"):
        assert values(found, name) == pytest.approx(values(by_hand, name))


def test_a_score_interval_rests_on_the_decided_rows():
    found, expected = (
        tq.int_pctl(tq.bootstraps(rows, 100, seed=1), tq.sens, truth="y")
        for rows in (DECIDED, SURE)
    )
    assert found[".method"].item() == "Wilson"
    assert found[".lower"].item() == pytest.approx(expected[".lower"].item())


@pytest.mark.parametrize("rule", [{"threshold": 0.2}, {"buffer": 0.1}])
def test_validation_warns_that_calibration_drops_a_rule(rule):
    model = tq.workflow("class ~ fiber_width_ch_1", tq.logistic_reg())
    folds = tq.vfold_cv(tq.datasets.cells(), 3, seed=1)
    fits = tq.fit_resamples(folds, tq.add_threshold(model, **rule))
    with pytest.warns(tq.TidyuqWarning, match="lack their likeliest class"):
        tq.cal_validate_beta(fits, metrics=tq.accuracy)
    tq.cal_validate_beta(fits)
    tq.cal_validate_beta(tq.fit_resamples(folds, model), metrics=tq.accuracy)
