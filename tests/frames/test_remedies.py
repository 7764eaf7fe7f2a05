"""What is said of things that are no frame, and of predictions that are not there."""

import pytest
from support import linear_columns, zero_model_rows

import tidyuq as tq


def test_what_is_no_frame_gets_its_own_remedy(frame, backend):
    data = frame(linear_columns())
    folds = tq.vfold_cv(data, seed=1)
    remedies = {
        "collect_predictions": tq.fit_resamples(folds, tq.workflow("y ~ x1", tq.linear_reg())),
        "fit_resamples": folds,
        "training": tq.initial_split(data, seed=1),
        "DataFrame": linear_columns(),
        "whole frame": data["y"],
        "by=": data.groupby("g") if backend == "pandas" else data.group_by("g"),
    }
    for remedy, value in remedies.items():
        with pytest.raises(tq.TidyuqError, match=f"must be a pandas or polars.*{remedy}"):
            tq.bound_prediction(value)


def test_grouped_series_and_lazy_frames_are_told_to_use_by(frame, backend):
    data = frame(linear_columns())
    grouped = data.groupby("g")["y"] if backend == "pandas" else data.lazy().group_by("g")
    with pytest.raises(tq.TidyuqError, match="by="):
        tq.rmse(grouped, "y")


@pytest.mark.parametrize("name", ["Split", "Resamples", "MyGroupBy"])
def test_a_class_is_not_known_by_its_name(name):
    with pytest.raises(tq.TidyuqError, match="the table comes first"):
        tq.rmse(type(name, (), {})(), "y")


@pytest.mark.parametrize(("other", "remedy"), [("price", "augment"), ("pred", 'mean "pred"')])
def test_absent_predictions_are_not_taken_for_another_column(other, remedy, frame):
    intervals = tq.int_conformal_split(frame(zero_model_rows(30)), truth="y")
    with pytest.raises(tq.TidyuqError, match=f'no column ".pred".*{remedy}'):
        intervals.predict(frame({other: [1.0]}))
