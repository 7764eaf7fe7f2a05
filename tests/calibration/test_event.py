"""An event that was given travels along a chain."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import LinearSVC
from support import as_pandas, linear_columns, values

import tidyuq as tq


def graded(order=None):
    data = pd.DataFrame(linear_columns(200))
    grade = np.where(data["event"] == "yes", "good", "poor")
    return data.assign(grade=grade if order is None else pd.Categorical(grade, order))


def event_of(data):
    (event,) = set(as_pandas(data)[".event"])
    return event


def test_intervals_for_probabilities_carry_the_workflows_event(frame):
    data = frame(graded())
    model = tq.workflow("grade ~ x1", tq.logistic_reg(), event="poor")
    fits = tq.fit_resamples(tq.bootstraps(data, 1000, seed=1), model)
    expected = values(tq.pr_auc(model.fit(data).augment(data), "grade"), ".estimate")
    for intervals in (tq.int_boot_conf(fits), tq.int_analytic(model.fit(data), type="conf_int")):
        scored = tq.pr_auc(intervals.augment(data), "grade")
        assert event_of(scored) == "poor"
        assert_allclose(values(scored, ".estimate"), expected)


@pytest.mark.parametrize("family", ["beta", "venn_abers", "none"])
@pytest.mark.parametrize("inherited", [None, "good"])
def test_a_calibrator_hands_on_its_event_even_from_a_file(family, inherited, frame, tmp_path):
    data = frame(graded())
    rows = tq.workflow("grade ~ x1", tq.logistic_reg(), event=inherited).fit(data).augment(data)
    calibrator = getattr(tq, f"cal_estimate_{family}")(rows, "grade", event="poor")
    tq.save(calibrator, tmp_path / "saved.json")
    for one in (calibrator, tq.load(tmp_path / "saved.json")):
        assert event_of(one.predict(rows)) == "poor"
        decided = as_pandas(tq.make_class_pred(tq.cal_apply(rows, one), threshold=0.2))
        assert ((decided[".pred_class"] == "poor") == (decided[".pred_poor"] >= 0.2)).all()


def test_the_usual_event_replaces_another_only_if_it_was_given(frame):
    data = frame(graded())
    rows = tq.workflow("grade ~ x1", tq.logistic_reg(), event="poor").fit(data).augment(data)
    bare = frame(as_pandas(rows).drop(columns=".event"))
    assert event_of(tq.cal_estimate_beta(rows, "grade", event="good").augment(rows)) == "good"
    assert event_of(tq.cal_estimate_beta(bare, "grade").augment(rows)) == "poor"
    assert ".event" not in tq.cal_estimate_beta(bare, "grade").augment(bare).columns


def test_the_event_of_a_margin_that_stays_is_not_changed(frame):
    data = frame(graded())
    rows = tq.workflow("grade ~ x1", LinearSVC()).fit(data).augment(data)
    calibrator = tq.cal_estimate_logistic(rows, "grade", event="poor")
    with pytest.warns(tq.TidyuqWarning, match='".score" is a score for "good".*event="poor"'):
        once = calibrator.augment(rows)
    assert event_of(once) == "good"
    assert event_of(calibrator.predict(rows)) == "poor"
    assert_allclose(values(calibrator.predict(once), ".pred_poor"), values(once, ".pred_poor"))


@pytest.mark.parametrize("event", [None, "poor"])
def test_a_saved_calibrator_hands_on_an_event_that_the_names_would_lose(event, frame, tmp_path):
    data = frame(graded(["poor", "good"]))
    rows = tq.workflow("grade ~ x1", tq.logistic_reg()).fit(data).augment(data)
    calibrator = tq.cal_estimate_beta(rows, "grade", event=event)
    tq.save(calibrator, tmp_path / "saved.json")
    bare = rows[[".pred_poor", ".pred_good"]]
    found = as_pandas(tq.cal_apply(bare, tq.load(tmp_path / "saved.json")))
    pd.testing.assert_frame_equal(found, as_pandas(tq.cal_apply(bare, calibrator)))
    assert event_of(found) == "poor"
