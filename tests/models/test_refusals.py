import pytest
from support import linear_columns

import tidyuq as tq

LINE = tq.workflow("y ~ x1", tq.linear_reg())


def test_a_bootstrap_fit_refuses_to_calibrate_on_its_rows_but_not_on_the_others(frame):
    data = frame(linear_columns(200))
    fits = tq.fit_resamples(tq.bootstraps(data, 2, seed=1), LINE)
    tq.int_conformal_split(tq.assessment(fits["splits"][0]), fits[".fit"][0])
    with pytest.raises(tq.TidyuqError, match="of its rows with the training data"):
        tq.int_conformal_split(data, fits[".fit"][0])


def test_predictions_never_overwrite_a_column_that_is_carried_along(frame):
    fits = tq.fit_resamples(tq.vfold_cv(frame({**linear_columns(), ".pred": 0.0}), seed=1), LINE)
    with pytest.raises(tq.TidyuqError, match=r'Your column "\.pred"'):
        tq.collect_predictions(fits, by=".pred")


def test_a_comparison_says_that_class_metrics_do_not_suit_numbers(frame):
    fits = tq.fit_resamples(tq.vfold_cv(frame(linear_columns()), seed=1), LINE)
    with pytest.raises(tq.TidyuqError, match="the model predicts numbers"):
        tq.compare_metrics({"a": fits, "b": fits}, metrics=tq.accuracy)
