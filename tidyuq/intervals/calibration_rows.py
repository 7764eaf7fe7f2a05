"""The rows that split conformal methods calibrate on, which the model must not have seen."""

from dataclasses import replace

from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Name, Table
from tidyuq.intervals.base import require_numeric
from tidyuq.predictions import Predictions
from tidyuq.workflows.calibration_rows import refuse_training_rows
from tidyuq.workflows.fit import Fit, FittedWorkflow, check_fit
from tidyuq.workflows.result_columns import check_truth


def fit_to_calibrate(table: Table, fit: Fit | None, truth: Name | None) -> FittedWorkflow | None:
    """The fitted workflow, checked against `table`; None if there is `truth` and no `fit`."""
    if fit is None:
        if truth is None:
            raise TidyuqError("Give either `fit`, or `truth` to name the column of outcomes.")
        table.require(truth, "truth")
        return None
    if isinstance(fit, str):
        raise TidyuqError(f'`fit` must be a fitted workflow. For a column, write `truth="{fit}"`.')
    workflow = check_fit(fit)
    require_numeric(workflow.outcome)
    check_truth(truth, workflow.outcome.column)
    refuse_training_rows(table, workflow, workflow.training_rows)
    return workflow


def with_outcomes(predictions: Predictions) -> Predictions:
    """Predictions of a table's rows, beside the outcomes that the table has."""
    return replace(predictions, truth=predictions.outcome.read(predictions.own_table))
