"""The rows that split conformal methods calibrate on, which the model must not have seen."""

from dataclasses import replace

import numpy as np

from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints
from tidyuq._frames import Name, Table
from tidyuq.formula.model_frame import fingerprints
from tidyuq.intervals.base import require_numeric
from tidyuq.predictions import Predictions
from tidyuq.workflows.collect import check_truth
from tidyuq.workflows.fit import Fit, FittedWorkflow, check_fit

# A sample of this many rows gives the share of training rows to within a point or two.
_ROWS_CHECKED = 5000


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


def refuse_training_rows(table: Table, fit: FittedWorkflow, training_rows: Ints | None) -> None:
    """Raise if far more of the rows were trained on than repeats in the data can explain."""
    if training_rows is None:
        return
    checked = np.arange(0, len(table), -(-len(table) // _ROWS_CHECKED))
    sample = table if len(checked) == len(table) else table.take(checked)
    rows = fingerprints(sample, fit.outcome, fit.encoder)
    trained, n = np.sort(training_rows), len(training_rows)
    share = np.mean(trained[np.minimum(trained.searchsorted(rows), n - 1)] == rows)
    is_new = np.r_[True, trained[1:] != trained[:-1], True]
    # Good and Turing: a fresh row is new about as often as a training row is unique.
    expected = (n - np.count_nonzero(is_new[1:] & is_new[:-1]) + 1) / (n + 2)
    # A small training set can lack repeats by chance, so a moderate share widens the tolerance.
    rate = expected if share > 0.5 else max(expected, (expected + share) / 2)
    spread = np.sqrt(rate * (1 - rate) * (1 / len(rows) + 2 / n))
    is_same_table = len(table) == n and np.array_equal(rows, training_rows[checked])
    if (is_same_table and is_new.sum() > 3) or share > expected + max(5 * spread, 0.2):
        raise TidyuqError(
            f"`{table.argument}` shares {share:.0%} of its rows with the training data. Errors on "
            "those are too small, so the intervals would be too narrow. Hold out other rows, or "
            "use `int_conformal_cv`."
        )
