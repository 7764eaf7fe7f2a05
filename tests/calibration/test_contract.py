"""What every calibration method promises. New methods are found unaided."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from calibration_support import (
    FORMS,
    SERVES,
    estimator,
    pred_columns,
    pred_matrix,
    predictions,
    validator,
)
from numpy.testing import assert_allclose, assert_array_equal
from support import as_pandas

import tidyuq as tq


def forms(keep=lambda family, task: True):
    chosen = [pytest.param(*form, id=name) for name, form in FORMS.items() if keep(*form[:2])]
    return pytest.mark.parametrize(("family", "task", "options"), chosen)


every_form = forms()
learning_forms = forms(lambda family, task: family != "none")


def test_every_method_has_both_functions_with_the_same_options():
    for prefix in ("cal_estimate_", "cal_validate_"):
        exported = {name.removeprefix(prefix) for name in tq.__all__ if name.startswith(prefix)}
        assert exported - {"prior"} == set(SERVES)  # it is for other rows than the held-out ones
    for family in SERVES:
        estimate, validate = (
            {one.name: one.default for one in list(inspect.signature(f).parameters.values())[1:]}
            for f in (estimator(family), validator(family))
        )
        assert validate == {**estimate, "metrics": None}
        assert {"by", "weights"} <= set(estimate)


@learning_forms
def test_calibration_lowers_the_error_of_new_rows(family, task, options, frame):
    calibrator = estimator(family)(frame(predictions(task, 800)), "y", **options)
    new = frame(predictions(task, 2000, seed=1))
    metric = tq.rmse if task == "numbers" else tq.brier_class
    after = tq.cal_apply(new, calibrator)
    assert type(after) is type(new)
    assert metric(after, "y")[".estimate"][0] < 0.96 * metric(new, "y")[".estimate"][0]
    if task != "numbers":
        assert pred_matrix(after, task).min() >= 0
        assert_allclose(pred_matrix(after, task).sum(axis=1), 1)


@learning_forms
def test_weights_delete_and_repeat_rows(family, task, options, frame):
    data, new = predictions(task), frame(predictions(task, seed=1))
    repeated = data.loc[data.index.repeat(data["w"])].sample(frac=1, random_state=1)
    weighted, copied, plain = (
        pred_matrix(estimator(family)(frame(rows), "y", **options, **more).predict(new), task)
        for rows, more in [
            (data, {"weights": tq.frequency_weights("w")}),
            (repeated, {}),
            (data, {}),
        ]
    )
    assert_allclose(weighted, copied, atol=1e-6)
    assert np.abs(weighted - plain).max() > 1e-3


@learning_forms
def test_interleaved_groups_each_get_their_own_map(family, task, options, frame):
    data, new = predictions(task), predictions(task, seed=1)[::-1]
    calibrator = estimator(family)(frame(data), "y", by="site", **options)
    together = pred_matrix(tq.cal_apply(frame(new), calibrator), task)
    for site in ("north", "south"):
        alone = estimator(family)(data[data["site"] == site], "y", **options)
        rows = (new["site"] == site).to_numpy()
        assert_allclose(together[rows], pred_matrix(alone.predict(new[rows]), task), atol=1e-9)
    with pytest.raises(tq.TidyuqError, match='no map for site = "east"'):
        tq.cal_apply(frame(new.replace({"site": {"south": "east"}})), calibrator)


@every_form
def test_rows_keep_their_place_whatever_is_missing(family, task, options, frame):
    calibrator = estimator(family)(frame(predictions(task)), "y", **options)
    new = predictions(task, 30, seed=1).drop(columns="y")
    whole = pred_matrix(calibrator.augment(frame(new)), task)
    new.loc[3, pred_columns(task)] = whole[3] = np.nan
    after = calibrator.augment(frame(new[new.columns[::-1]]))
    assert_array_equal(pred_matrix(after, task), whole)
    assert as_pandas(calibrator.predict(frame(new))).iloc[3].isna().all()
    assert_array_equal(pred_matrix(calibrator.predict(frame(new[5:6])), task), whole[5:6])
    assert list(calibrator.augment(frame(new[:0])).columns) == list(
        calibrator.augment(frame(new)).columns
    )


@every_form
def test_incomplete_rows_are_left_out_with_one_warning(family, task, options, frame):
    data = predictions(task)
    gappy = data.copy()
    gappy.loc[0, "y"], gappy.loc[1, pred_columns(task)[-1]] = None, np.nan
    with pytest.warns(tq.TidyuqWarning, match="Left out 2 rows") as caught:
        calibrator = estimator(family)(frame(gappy), "y", **options)
    assert len(caught) == 1
    assert "238 rows" in repr(calibrator)
    expected = estimator(family)(data[2:], "y", **options)
    pd.testing.assert_frame_equal(calibrator.predict(data), expected.predict(data))


@every_form
def test_calibrators_pickle_and_keep_the_pandas_index(family, task, options):
    data = predictions(task).set_axis([7, 7, 3] * 80)
    original = data.copy()
    calibrator = estimator(family)(data, "y", **options)
    after = pickle.loads(pickle.dumps(calibrator)).pipe(lambda one: tq.cal_apply(data, one))
    pd.testing.assert_frame_equal(after, calibrator.augment(data), check_exact=True)
    pd.testing.assert_frame_equal(data, original)
    assert after.index.equals(data.index)


@forms(lambda family, task: task != "numbers")
def test_percentages_are_refused(family, task, options, frame):
    data = predictions(task)
    percent = frame(data.assign(**{name: 100 * data[name] for name in pred_columns(task)}))
    with pytest.raises(tq.TidyuqError, match=r'"\.pred_.*runs from.*divide by 100'):
        estimator(family)(percent, "y", **options)
    with pytest.raises(tq.TidyuqError, match="divide by 100"):
        tq.cal_apply(percent, estimator(family)(data, "y", **options))


@forms(lambda family, task: task != "numbers" and family not in ("none", "temperature"))
def test_a_group_without_a_class_is_named(family, task, options, frame):
    data = predictions(task)
    absent = pred_columns(task)[0].removeprefix(".pred_")
    data = data[(data["site"] == "north") | (data["y"] != absent)]
    options = options | ({"penalty": 0} if family == "multinomial" else {})
    with pytest.raises(tq.TidyuqError, match=f'class "{absent}" where site = "south"'):
        estimator(family)(frame(data), "y", by="site", **options)


@learning_forms
def test_equal_scores_map_to_the_average_outcome(family, task, options, frame):
    data = predictions(task)
    data[pred_columns(task)] = data.loc[0, pred_columns(task)].to_numpy(float)
    with pytest.warns(tq.TidyuqWarning, match="All scores are equal"):
        calibrator = estimator(family)(frame(data), "y", **options)
    if task == "numbers":
        expected = [data["y"].mean()]
    else:
        expected = [(".pred_" + data["y"] == name).mean() for name in pred_columns(task)]
    tolerance = 1 / len(data) if family == "venn_abers" else 1e-12
    assert_allclose(pred_matrix(calibrator.predict(data), task)[0], expected, atol=tolerance)


@every_form
def test_validation_equals_a_plain_loop(family, task, options, frame):
    shared = {"by": "site", "weights": tq.sampling_weights("w"), **options}
    splits = tq.bootstraps(frame(predictions(task, 500)), 3, seed=1)
    made = as_pandas(tq.collect_predictions(validator(family)(splits, "y", **shared)))
    looped = [
        tq.cal_apply(tq.assessment(split), estimator(family)(tq.analysis(split), "y", **shared))
        for split in splits["splits"]
    ]
    assert_allclose(
        pred_matrix(made[made[".type"] == "calibrated"], task),
        np.vstack([pred_matrix(one, task) for one in looped]),
        atol=1e-6,
    )


@pytest.mark.parametrize("task", ["two classes", "several classes", "numbers"])
def test_methods_refuse_the_predictions_that_they_do_not_serve(task, frame):
    for family in (name for name, tasks in SERVES.items() if task not in tasks):
        with pytest.raises(tq.TidyuqError, match=f'{family}.* is for .* {task}|no column ".pred"'):
            estimator(family)(frame(predictions(task)), "y")
